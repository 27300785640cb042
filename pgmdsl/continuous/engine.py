"""The engine for networks with numbers: exact where they are observed or conditionally Gaussian, else approximate."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.continuous.conflicts import HybridConflict
from pgmdsl.continuous.polynomials import NotExact
from pgmdsl.continuous.questions import Estimate, Findings, Question
from pgmdsl.diagnostics import PgmError, error
from pgmdsl.ground.builder import TooLarge
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.infer.provenance import Provenance, merged
from pgmdsl.network.factors import numbered
from pgmdsl.query.engines import Engine
from pgmdsl.query.likelihoods import Needs, likelihoods, needs_of, with_tables
from pgmdsl.query.settings import Settings
from pgmdsl.query.situation import Situation

if TYPE_CHECKING:
    from pgmdsl.continuous.mixtures import Mixture

_T = TypeVar("_T")
_NO_TARGETS = np.empty(0, np.int64)
_MOST_JOINT_STATES = 256  # for `map` by sampling


class HybridEngine(Engine):
    def __init__(self, settings: Settings, may_sample: bool = True) -> None:
        super().__init__(settings)
        self._settings = settings
        self._records: list[Provenance] = []
        self._has_finite_part = self._is_sum = False
        self.may_sample = may_sample  # if not, `NotExact` is raised

    @property
    def provenance(self) -> Provenance:
        finite = [super().provenance] if self._has_finite_part or not self._records else []
        return merged([*self._records, *finite], self._is_sum)

    def marginals(self, situation: Situation, targets: Ints) -> Floats:
        return self.findings(situation, Question(finite=targets)).marginals

    def findings(self, situation: Situation, question: Question) -> Findings:
        needs = needs_of(situation, question.variables)
        found = self._exactly(situation, needs, lambda: self._exact_findings(situation, needs, question))
        return found or self._estimate(situation, needs, question).findings

    def log_mass(self, situation: Situation) -> float:
        needs, self._is_sum = needs_of(situation, _NO_TARGETS), True
        found = self._exactly(situation, needs, lambda: Engine.log_mass(self, self._finite(needs)))
        return self._estimate(situation, needs, None).log_mass if found is None else found

    def most_probable(self, situation: Situation, targets: Ints) -> Ints:
        needs, sizes = needs_of(situation, targets), situation.factors.sizes[targets].tolist()
        try:
            return super().most_probable(self._finite(needs), targets)
        except ImpossibleEvidence:
            raise self._conflict(situation) from None
        except NotExact as failure:
            if self._settings.method == "exact" or prod(sizes) > _MOST_JOINT_STATES:
                message = f"`map` of so many variables needs exact inference, and {failure.reason}"
                raise error(failure.span, message, "ask for a few variables, or for `P` of each") from None
        factors, states, joint = numbered(situation.factors, situation.states, targets[None])
        chances = self.marginals(situation._replace(factors=factors, states=states), joint)
        return np.array(np.unravel_index(chances.argmax(), sizes), np.int64)

    def _exactly(self, situation: Situation, needs: Needs, exactly: Callable[[], _T]) -> _T | None:
        """None if it is to be approximated."""
        method = self._settings.method
        try:
            if needs.is_finite or method not in ("gibbs", "importance"):
                return exactly()
        except ImpossibleEvidence:
            raise self._conflict(situation) from None
        except NotExact as failure:
            if not self.may_sample:
                raise
            if method in ("exact", "bp"):
                message = f"the method `{method}` needs linear Gaussians, and {failure.reason}"
                raise error(failure.span, message, "leave the method out, and it is answered approximately") from None
        return None

    def _estimate(self, situation: Situation, needs: Needs, question: Question | None) -> Estimate:
        from pgmdsl.continuous.sampling import Sampling

        with faults_as_errors():
            found = Sampling(situation, needs, self._settings, self.chooser.deadline).estimate(question)
        self._records.append(found.provenance)
        return found

    def _conflict(self, situation: Situation) -> PgmError:
        return HybridConflict(situation, lambda part: self._finite(needs_of(part, _NO_TARGETS))).as_error(None)

    def _mixture(self, needs: Needs, groups: list[Ints], is_loose: Mask | None = None) -> "Mixture":
        from pgmdsl.continuous.mixtures import Mixture

        with self._tabulating(needs):
            mixture = Mixture(needs, self._settings, groups, is_loose)
            _ = mixture.situation
        self._records.append(Provenance("Gaussian" if mixture.is_plain else "Gaussian mixture"))
        return mixture

    @contextmanager
    def _tabulating(self, needs: Needs) -> Iterator[None]:
        try:
            with faults_as_errors():
                yield
        except TooLarge as failure:
            raise NotExact(failure.diagnostics[0].span, failure.diagnostics[0].message) from None
        is_open = needs.is_needed & np.isnan(needs.known) & (needs.situation.factors.sizes > 1)
        self._has_finite_part |= bool(is_open.any())

    def _finite(self, needs: Needs) -> Situation:
        """With the numbers integrated out."""
        if not needs.is_finite:
            return self._mixture(needs, []).situation
        with self._tabulating(needs):
            return with_tables(needs.situation, likelihoods(needs, needs.live))

    def _exact_findings(self, situation: Situation, needs: Needs, question: Question) -> Findings:
        groups = [*question.groups, question.signs[:, None]]
        if needs.is_finite:
            marginals = super().marginals(self._finite(needs), question.finite)
            moments = [(needs.known[group], np.zeros((*group.shape, group.shape[1]))) for group in question.groups]
            return Findings(marginals, moments, 1.0 * (np.sign(needs.known[groups[-1]]) == np.arange(-1, 2)))
        has_exact_shape = needs_of(situation, np.append(question.finite, question.signs)).is_needed
        mixture = self._mixture(needs, groups, ~has_exact_shape)
        marginals, (*components, signed) = mixture.posterior(question.finite, groups, super().marginals)
        return Findings(marginals, [each.moments() for each in components], signed.signs())
