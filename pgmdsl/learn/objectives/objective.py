"""`loglik()` as a signed sum of log masses: that of all the evidence, less the normalisers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Ints, Mask, owners, runs
from pgmdsl.infer.counts import fixed_cells
from pgmdsl.infer.relevance import component_labels
from pgmdsl.learn.objectives.counters import Counter
from pgmdsl.learn.objectives.exact import fixed_counter
from pgmdsl.learn.objectives.masses import counter_of, is_affordable, normalised_counter
from pgmdsl.learn.objectives.piecewise import piecewise_terms
from pgmdsl.learn.objectives.pseudo import pseudo_terms
from pgmdsl.learn.objectives.traced import Term
from pgmdsl.learn.sources import Traits
from pgmdsl.learn.tracing.graph import Untraceable
from pgmdsl.learn.tracing.known import UNSCORED_WHEN_GIVEN
from pgmdsl.learn.tracing.tracer import Trace
from pgmdsl.network.factors import Factors, Role, cpd_of_each, cpds_of, without
from pgmdsl.query.pieces import Pieces, find_pieces
from pgmdsl.query.relevance import needed_variables
from pgmdsl.query.settings import Settings
from pgmdsl.query.situation import Situation

AUTO_FOR_TRIALS = "auto for trials"  # in cross-validation, which fits many times
_FITS = {"auto": 1, AUTO_FOR_TRIALS: 30}
_NONE = np.empty(0, np.int64)


class Batched(NamedTuple):
    """A table of cases over one network. `counter` plans, and gives what `masses.counter_of` does, summed."""

    count: int  # type: ignore[assignment]
    observed: Mask  # (named variable,): whether some case has a value
    counter: Callable[[Factors, Ints], Counter]
    is_complete: bool = False  # whether every case has a value for all of those


class Objective:
    def __init__(self, trace: Trace, size: int, settings: Settings, wanted: str, cases: Batched | None) -> None:
        self._trace, self._settings, self._wanted, self._cases = trace, settings, wanted, cases
        self._copies = cases.count if cases else 1
        self._sweeps = 10 + 2 * size**0.5  # about how many L-BFGS takes for so many values
        self.terms: list[Term] = []
        self.constant = 0.0
        self._has_em = True
        self._replaced: list[tuple[Factors, Ints, Ints]] = []  # networks whose mass a pseudo-likelihood stands for
        is_complete = self._add_terms(*self._situations()) and not trace.has_hidden_draws
        substitute = "piecewise likelihood" if wanted == "piecewise" else "pseudo-likelihood"
        name = substitute if self._replaced else "likelihood"
        self.traits = Traits(self._has_em and not self._replaced, is_complete, trace.is_latent, name)

    def _add_terms(self, whole: Situation, given: Situation) -> bool:
        """Returns whether nothing had to be summed out."""
        if self._cases and whole.network.components:
            raise Untraceable
        pieces = _pieces(whole)
        if pieces and self._trace.are_components_given and (given_pieces := _pieces(given)):
            if len(given_pieces.parents):
                self._add_normalised(whole, pieces, 1)
                self._add_normalised(given, given_pieces, -1)
                return False
            pieces = None  # The normalisers are the same on both sides.
        elif pieces:
            given = _without_components(given, pieces)
        self._subtract(given.factors, given.states, whole.states, np.arange(len(given.factors.role)), given)
        if pieces and len(pieces.parents):
            self._add_normalised(whole, pieces, 1)
            self._subtract_replaced()
            return False
        if pieces:
            clamped = np.where(pieces.is_inside, whole.states[pieces.originals], pieces.states).astype(np.int32)
            self._subtract(pieces.factors, pieces.states, clamped, pieces.original_factors, None)
            self.constant -= float(np.log(whole.factors.sizes[pieces.untouched]).sum())
        return self._add_evidence(whole)

    def _subtract_replaced(self) -> None:
        self.terms += [Term(-1, counter_of(each, states, self._settings)) for each, states, _ in self._replaced]

    def _situations(self) -> tuple[Situation, Situation]:
        """With all the evidence, and with the `given` evidence; without the factors that would cancel."""
        whole = self._trace.situation
        given, factors, network = whole.only({"given"}), whole.factors, whole.network
        if whole.grounding.template.kind != "bayesian" or (given.states >= 0).any():
            bounds = network.part_bounds
            parts = np.flatnonzero([part.name == UNSCORED_WHEN_GIVEN for part in network.parts])
            unscored = runs(bounds[parts], np.diff(bounds)[parts])
            given = given._replace(factors=without(given.factors, unscored[factors.role[unscored] == Role.POTENTIAL]))
            held = np.concatenate([_NONE, *(each.factors for each in network.components)])
            idle = fixed_cells(given.factors, given.states)[0]
            idle = idle[~np.isin(idle, held, kind="table")]
            if not self._cases and _has_potentials(given.factors):
                idle = np.append(idle, _unobserved_parts(whole, given))
            factors, given = without(factors, idle), given._replace(factors=without(given.factors, idle))
        return whole._replace(factors=factors), given

    def _add_normalised(self, situation: Situation, pieces: Pieces, sign: int) -> None:
        self._has_em = False
        self.terms.append(Term(sign, normalised_counter(situation, pieces, self._settings)))

    def _subtract(
        self, factors: Factors, given: Ints, states: Ints, originals: Ints, situation: Situation | None
    ) -> None:
        """The normaliser of these factors, or else their pseudo-likelihood in place of their likelihood."""
        is_child = cpd_of_each(factors) >= 0
        if not _has_potentials(factors) and not (is_child & (given >= 0)).any():
            self.constant -= self._copies * float(np.log(factors.sizes[~is_child & (given < 0)]).sum())
        elif self._keeps_likelihood(factors, given, states):
            counter = counter_of(factors, given, self._settings, situation)
            first = counter(factors.cells)
            if any(first.counts[part.places].any() for part in self._trace.cells.parts):
                self.terms.append(Term(-self._copies, counter))
                self._has_em = False
            else:
                self.constant -= self._copies * first.value
        else:
            self._replace(factors, given, states, originals, situation)

    def _replace(
        self, factors: Factors, given: Ints, states: Ints, originals: Ints, situation: Situation | None
    ) -> None:
        if self._cases:
            raise Untraceable
        if situation and (factors.role <= Role.FUNCTION).any():
            # What only follows from these variables keeps its true likelihood.
            is_barren = ~needed_variables(situation, _NONE)
            factors = without(factors, cpds_of(factors, np.flatnonzero(is_barren)))
            states = np.where(is_barren, given.clip(min=0), states).astype(np.int32)
            given = np.where(is_barren, states, given).astype(np.int32)
        if self._wanted == "piecewise":
            self.terms += piecewise_terms(factors, given, states)
        else:
            self.terms += pseudo_terms(factors, given, states, self._settings, self._sweeps)
        self._replaced.append((factors, states, originals[factors.role != Role.DELETED]))

    def _keeps_likelihood(self, factors: Factors, given: Ints, states: Ints) -> bool:
        """A field that is wholly hidden has no pseudo-likelihood."""
        read = factors.scope[np.repeat(factors.role == Role.POTENTIAL, np.diff(factors.scope_start))]
        if not self._cases and len(read) and (states[read] == given[read]).all():
            return True
        if self._wanted not in _FITS:
            return self._wanted == "likelihood"
        return self._settings.method != "auto" or is_affordable(factors, given, self._sweeps, _FITS[self._wanted])

    def _add_evidence(self, whole: Situation) -> bool:
        """The mass of all the evidence. Returns whether nothing had to be summed out."""
        factors, states = whole.factors, whole.states
        if self._cases:
            self.terms.append(Term(1, self._cases.counter(factors, states)))
            seen = np.flatnonzero(self._cases.observed)
            states = states.copy()
            states[seen] = 0
            return self._cases.is_complete and _is_settled(whole._replace(states=states))
        rest = without(factors, np.concatenate([_NONE, *(covered for _, _, covered in self._replaced)]))
        if is_settled := _is_settled(whole._replace(factors=rest)):
            self.terms.append(Term(1, fixed_counter(rest, states)))
            is_free = (states < 0) & (cpd_of_each(factors) < 0)
            self.constant += 0 if self._replaced else float(np.log(factors.sizes[is_free]).sum())
        else:
            self.terms.append(Term(1, counter_of(factors, states, self._settings, whole)))
            self._subtract_replaced()
        return is_settled and not self._replaced


def _pieces(situation: Situation) -> Pieces | None:
    if not situation.network.components:
        return None
    return find_pieces(situation.network, situation.factors, situation.states, situation.evidence.forced)


def _without_components(situation: Situation, pieces: Pieces) -> Situation:
    """Nothing in the situation depends on them, and they sum to one."""
    inside, states = np.concatenate([each.variables for each in situation.network.components]), situation.states.copy()
    states[inside] = states[inside].clip(min=0)
    return situation._replace(factors=without(situation.factors, pieces.potentials()), states=states)


def _has_potentials(factors: Factors) -> bool:
    return bool((factors.role == Role.POTENTIAL).any())


def _is_settled(situation: Situation) -> bool:
    """Whether every potential, and the CPD of every observed variable, reads only observed variables."""
    factors, is_open = situation.factors, situation.states < 0
    last = factors.scope[(factors.scope_start[1:] - 1).clip(min=0)] if len(factors.scope) else _NONE
    is_observed = ~is_open[last] if len(last) else np.zeros(len(factors.role), bool)
    if (is_observed & (factors.role == Role.FUNCTION)).any():
        return False  # It may contradict the evidence, which only an engine finds.
    matters = (factors.role == Role.POTENTIAL) | (is_observed & (factors.role == Role.CPD))
    return not (is_open[factors.scope] & np.repeat(matters, np.diff(factors.scope_start))).any()


def _unobserved_parts(whole: Situation, given: Situation) -> Ints:
    """The potentials of the parts of the network where nothing is observed, which add the same to both sides."""
    factors, is_scored = whole.factors, (whole.states >= 0) & (given.states < 0)
    labels = component_labels(factors, factors.role != Role.DELETED, given.states)
    factor = owners(np.diff(factors.scope_start))
    is_scored[factors.scope[(factors.role != given.factors.role)[factor]]] = True
    is_part_scored = np.zeros(len(labels), bool)
    is_part_scored[labels[is_scored & (given.states < 0)]] = True
    is_kept = factors.role != Role.POTENTIAL
    is_kept[factor[is_part_scored[labels[factors.scope]]]] = True
    return np.flatnonzero(~is_kept & (factors.role == given.factors.role))
