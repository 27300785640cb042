"""Entropy and cross entropy, in nats, from the factors.

With p the product of the factors, H = log Z - E[log p], and E[log p] needs only the posterior of each factor's scope.
Variables that are not asked about, helpers among them, are summed out of the factors first. Where that would take too
large a table, the part of E[log p] that holds them is estimated from exact samples.
"""

from contextlib import suppress
from math import inf, log
from typing import TypeAlias

import numpy as np

from pgmdsl import progress
from pgmdsl.analysis.potentials import TooWide, logarithm
from pgmdsl.arrays import Floats, Ints, offsets, runs, sums_by
from pgmdsl.infer.counts import expected_counts
from pgmdsl.infer.errors import NotConverged, PlanTooLarge
from pgmdsl.infer.indexing import scopes_of
from pgmdsl.infer.provenance import Provenance, merged
from pgmdsl.information.laws import Law, Parted, padded, parted, summed_out
from pgmdsl.information.pairing import beside, is_alike, table_roles
from pgmdsl.information.sampled import sampled_logs
from pgmdsl.network.factors import Factors, Role, without
from pgmdsl.query.settings import Settings

Nats: TypeAlias = float | Floats  # an array holds independent estimates; they add and subtract like numbers

BIT = log(2)
MOST_JOINT_CELLS = 2**16  # A joint with no more is tabulated, which is quicker than summing out the rest.
_ROUNDING = 1e-13  # of a difference, in proportion to its terms


class Meter:
    """Measures laws within one budget, and keeps a record of how."""

    def __init__(self, settings: Settings) -> None:
        self.chooser = settings.new_chooser()
        self._sample_count = 0
        self._spread = 0.0  # of the logarithms in each table whose posterior was estimated, added up
        self._sampling: list[Provenance] = []
        self._counted: tuple[Law, Ints, tuple[float, Floats]] | None = None

    @property
    def provenance(self) -> Provenance:
        """Its `estimated_error` is in bits: what it comes to if every posterior errs in the same direction."""
        found = derived(self.chooser.provenance)
        errors = [value for name, value in found.diagnostics.items() if name.endswith("_error")]
        if errors and self._spread:
            figures = {**found.diagnostics, "estimated_error": max(errors) * self._spread / BIT}
            found = found._replace(diagnostics=figures)
        return merged([found, *self._sampling])

    def joint(self, law: Law, variables: Ints) -> Floats:
        """The posterior of distinct variables, end to end in C order."""
        law, joints = law.numbered(variables[None])
        return self.chooser.marginals(*law, joints)

    def entropy(self, law: Law, variables: Ints) -> Nats:
        parts, unknown = parted(law, variables), variables[law.states[variables] < 0]
        if len(parts.hidden) and law.cell_count(unknown) <= MOST_JOINT_CELLS:
            return entropy_of(self.joint(law, unknown))
        try:
            law = summed_out(parts)
        except TooWide:
            return self._sampled_cross_entropy(law, variables, parts, variables)
        log_mass, found = self._counts(law, variables)
        return log_mass - weighted_logs(law.factors, found)

    def cross_entropy(self, law: Law, variables: Ints, other: Law, others: Ints) -> Nats:
        """-E[log Q] under `law`, where Q is the marginal of `others`, which stand for `variables`."""
        parts = parted(other, others)
        if not len(parts.hidden) and np.array_equal(variables, others) and is_alike(law, parts.law):
            counts = self._counts(law, variables)[1]
            return self.chooser.log_partition(*other) - weighted_logs(other.factors, counts)
        try:
            other = summed_out(parts)
        except TooWide:
            return self._sampled_cross_entropy(law, variables, parts, others)
        return self.chooser.log_partition(*other) - self._expected_logs(*beside(law, variables, other, others))

    def _counts(self, law: Law, variables: Ints) -> tuple[float, Floats]:
        """The log mass, and the expected count of each cell. A relative entropy asks twice for the same."""
        if not (self._counted and self._counted[0] is law and np.array_equal(self._counted[1], variables)):
            self._counted = law, variables, self._new_counts(law, variables)
        return self._counted[2]

    def _new_counts(self, law: Law, variables: Ints) -> tuple[float, Floats]:
        """The Bethe entropy can be far out even where `bp` converges, so `auto` takes estimates that are checked."""
        chooser = self.chooser
        if chooser.method in ("exact", "bp"):
            return chooser.expected_counts(*law, variables)
        with suppress(PlanTooLarge):
            if chooser.method == "auto":
                return expected_counts(*law, chooser.tree_memory, variables)
        chooser.calls_left += 1
        return chooser.log_partition(*law), self.counts_under(law, law.factors)

    def counts_under(self, law: Law, terms: Factors) -> Floats:
        """The expected count of each cell of some other CPDs and potentials over the law's variables."""
        chosen = np.flatnonzero((terms.role == Role.CPD) | (terms.role == Role.POTENTIAL))
        law, joints = law.numbered(padded(*scopes_of(terms, chosen)))
        chances = self.chooser.marginals(*law, joints)
        sizes = law.factors.sizes[joints]
        cells = runs(terms.table_start[chosen], sizes)
        if len(cells) and not self.chooser.provenance.exact:
            logs, starts = np.where(chances > 0, _logs(terms, cells), np.nan), offsets(sizes)[:-1]
            logs[np.isinf(logs)] = np.nan
            self._spread += float(np.nansum(np.fmax.reduceat(logs, starts) - np.fmin.reduceat(logs, starts)))
        return sums_by(cells, chances, len(terms.cells))

    def _expected_logs(self, law: Law, terms: Factors) -> float:
        return weighted_logs(terms, self.counts_under(law, terms))

    def _sampled_cross_entropy(self, law: Law, variables: Ints, parts: Parted, others: Ints) -> Nats:
        if self.chooser.method == "exact":
            message = "summing out the other variables, or the unnamed draws, takes too large a table"
            raise NotConverged(message, "ask about fewer variables, or leave the method out for an estimate")
        visible = parts.law._replace(factors=without(parts.law.factors, parts.touching))
        known = self.chooser.log_partition(*parts.law) - self._expected_logs(*beside(law, variables, visible, others))
        if known == inf:
            return inf
        progress.report("sampling, as the sum is too wide to be exact")
        logs, self._sample_count = sampled_logs(law, variables, parts, others, self.chooser)
        return known - logs if np.isfinite(logs).all() else inf

    def bits(self, *terms: Nats, is_signed: bool = False) -> float:
        """The sum of the terms. The error of an estimate goes on record."""
        total = np.asarray(sum(terms)) / BIT
        if total.ndim and np.isfinite(total).all():
            error = float(total.std(ddof=1) / np.sqrt(len(total)))
            self._sampling.append(
                Provenance("sampling", False, {"samples": self._sample_count, "standard_error": error})
            )
        bits = float(total.mean())
        return bits if is_signed else not_negative(bits, *(float(np.mean(term)) for term in terms))


def derived(provenance: Provenance) -> Provenance:
    """Of a number worked out from some posteriors. The errors on record are theirs, and are named so."""
    figures = provenance.diagnostics.items()
    return provenance._replace(diagnostics={"posterior_" * name.endswith("_error") + name: v for name, v in figures})


def not_negative(total: float, *terms: float) -> float:
    """A sum of terms that cannot be negative: zero if it is within their rounding error of that."""
    return total if total == inf or total > _ROUNDING * sum(map(abs, terms)) else 0.0


def entropy_of(chances: Floats) -> float:
    positive = chances[chances > 0]
    return float(-positive @ np.log(positive))


def weighted_logs(factors: Factors, weights: Floats) -> float:
    """The logarithms of the CPDs' and potentials' cells, added up with these weights."""
    used = np.flatnonzero(weights)
    return float(weights[used] @ _logs(factors, used))


def _logs(factors: Factors, cells: Ints) -> Floats:
    values, is_cpd = factors.cells[cells], table_roles(factors)[cells] == Role.CPD
    values[is_cpd] = logarithm(values[is_cpd])
    return values
