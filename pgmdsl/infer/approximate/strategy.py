"""Which approximations to try on one part of a network, and which of their answers to give."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from pgmdsl.infer import exact
from pgmdsl.infer.approximate import passing
from pgmdsl.infer.approximate.budget import Budget
from pgmdsl.infer.approximate.conditioning import by_conditioning
from pgmdsl.infer.approximate.gibbs import Chains, by_gibbs
from pgmdsl.infer.approximate.importance import by_importance
from pgmdsl.infer.approximate.passing import FEW_TARGETS, GOOD_ENOUGH
from pgmdsl.infer.approximate.question import Estimate, Question
from pgmdsl.infer.errors import NotConverged, PlanTooLarge

_FEW_FACTORS = 1_500  # With fewer, belief propagation is always checked by a stronger method.
_FAIR = 0.02  # An estimate with less doubt is not worth trying Gibbs sampling as well.
_POOR = 0.1  # With more doubt, and no sampler's word, importance sampling gets a last try,
_LAST_TRY = 4  # of so many times the usual seconds.
_CHECKING_BYTES = 1 << 20  # Clusters in less memory are hardly larger than the factors, and check nothing.
_LEAST_GIBBS_SWEEPS, _SWEEP_SECONDS_PER_PLACE = 100, 1.5e-7
_DOUBTS = {"fixed_points", "misses_fixed_points", "ignores_correlation", "negative_entropy"}
_UNCHECKED = "belief propagation converged, but may be far off where no sampler can confirm it"
_UNCHECKED_HINT = "allow more `--time` or `--memory`, or ask for its unchecked answer with `--method bp`"
_HINTS = {
    "auto": "allow more `--time` or `--memory`, observe more variables, or weaken the strongest ties",
    "bp": "allow more `--memory` or `--time` for larger clusters, or leave the method out so that others are tried",
    "gibbs": "allow more `--time`, or leave the method out so that others are tried",
    "importance": "allow more `--memory` or `--time`, or leave the method out so that others are tried",
}


class Strategy:
    """`usual_seconds` go into improving an answer. The rest of the budget is only for reaching one at all."""

    def __init__(self, question: Question, budget: Budget, usual_seconds: float) -> None:
        self._question, self._budget, self._usual = question, budget, min(usual_seconds, budget.nominal)
        self._failures: list[str] = []
        self._is_small = len(question.residue.factors.role) < _FEW_FACTORS

    def follow(self, method: str) -> Estimate:
        ways = {"auto": self._auto, "bp": self._passing, "gibbs": self._gibbs, "importance": self._importance}
        found = ways[method]()
        is_poor = found is None or (found.doubt > _POOR and "sampler_checked" in found.diagnostics)
        if is_poor and method in ("auto", "importance") and self._budget.nominal > self._usual:
            self._question = self._question._replace(order=None)  # Another order gives another proposal.
            found = self._importance(_LAST_TRY) or found
        if found is None:
            self.is_known_possible()  # Evidence that cannot hold is the likelier cause, and the better message.
            reasons = "; ".join(dict.fromkeys(self._failures))
            message = f"no method reached an answer: {reasons}" if method == "auto" else reasons
            raise NotConverged(message, _UNCHECKED_HINT if _UNCHECKED in self._failures else _HINTS[method])
        if found.method == "bp" and not self.is_known_possible():
            return found._replace(diagnostics={**found.diagnostics, "evidence_checked": False})
        return found

    def _tried(self, job: Callable[[], Estimate | None]) -> Estimate | None:
        try:
            return job()
        except NotConverged as failure:
            self._failures.append(failure.message)
            return None

    def _part(self, share: float) -> Budget:
        return self._budget.part(share * self._usual)

    def _plain(self) -> tuple[Estimate | None, bool]:
        """The answer of plain belief propagation, and whether it is good enough."""
        budget = self._budget.share(0.1 if self._is_small else 0.5)
        plain = self._tried(lambda: passing.by_plain_messages(self._question, budget))
        if plain is None or self._is_small or _DOUBTS & set(plain.diagnostics):
            return plain, False
        return plain, plain.diagnostics.get("local_error", 1) < GOOD_ENOUGH

    def _passing(self) -> Estimate | None:
        if whole := by_conditioning(self._question, self._part(0.7)):
            return Estimate("bp", whole.values, 0.0, {"converged": True, "estimated_error": 0.0})
        plain, is_good = self._plain()
        is_blind = plain and "ignores_correlation" in plain.diagnostics and len(self._question.targets) <= FEW_TARGETS
        if is_blind and (sampled := self._importance(0.4) or self._gibbs(self._part(0.5))):
            return sampled  # Messages do not carry the spread of a wide count, whatever the clusters.
        return plain if is_good else self._clusters(plain, 1.0) or plain

    def _clusters(self, plain: Estimate | None, share: float) -> Estimate | None:
        return passing.by_clusters(self._question, self._part(share), plain)

    def _importance(self, share: float = 1.0) -> Estimate | None:
        return self._tried(lambda: by_importance(self._question, self._part(share)))

    def _gibbs(self, budget: Budget | None = None) -> Estimate | None:
        return self._tried(lambda: by_gibbs(self._question, budget or self._budget, self._usual / 2))

    def _auto(self) -> Estimate | None:
        if whole := by_conditioning(self._question, self._part(0.7)):
            return whole
        plain, is_good = self._plain()
        if is_good:
            return plain
        sampled = self._importance(0.6)
        if sampled and sampled.doubt < _FAIR:
            return _better(plain, sampled)
        passed = self._refined(plain)
        is_checked = passed is not plain and (sampled or self._question.memory >= _CHECKING_BYTES)
        is_settled = passed and is_checked and passed.doubt < GOOD_ENOUGH
        budget = self._part(0.5) if passed or sampled else self._budget
        sweep_seconds = _SWEEP_SECONDS_PER_PLACE * len(self._question.residue.factors.scope)
        if not (is_settled or self._question.wants_mass) and budget.nominal > _LEAST_GIBBS_SWEEPS * sweep_seconds:
            sampled = min(filter(None, (sampled, self._gibbs(budget))), key=lambda each: each.doubt, default=None)
            if passed and not sampled and self._needs_a_sampler(passed):
                self._failures.append(_UNCHECKED)
                return None
        if passed and not sampled:
            return passed._replace(diagnostics={**passed.diagnostics, "sampler_checked": False})
        return _better(passed, sampled)

    def _refined(self, plain: Estimate | None) -> Estimate | None:
        """By clusters, if any fit. Where they agree with messages of negative entropy, they share that fault."""
        passed = self._clusters(plain, 0.4) or plain
        if plain and passed and "negative_entropy" in plain.diagnostics and passed.distance_to(plain) < _POOR:
            figures = {**passed.diagnostics, "negative_entropy": True}
            return passed._replace(doubt=max(passed.doubt, plain.doubt), diagnostics=figures)
        return passed

    def _needs_a_sampler(self, passed: Estimate) -> bool:
        """Chains that fail show that there are separate modes. Messages are trusted with those only on a large network
        or where they weighed several, and never where zeros keep the modes apart."""
        has_weighed = "fixed_points" in passed.diagnostics and passed.doubt < _POOR
        is_suspect = "negative_entropy" in passed.diagnostics or (self._is_small and not has_weighed)
        return is_suspect or not self.is_known_possible()

    def is_known_possible(self) -> bool:
        """Messages can agree although no state satisfies every zero. Raises `ImpossibleEvidence` if that is proved."""
        residue = self._question.residue
        if not (residue.spreads[residue.factors.table_start[residue.is_core_factor]] == np.inf).any():
            return True
        with suppress(PlanTooLarge):
            exact.require_possible(residue.factors, self._question.no_evidence, self._question.memory)
            return True
        chains = Chains(residue, 1e300, 1, np.random.default_rng(self._question.seed))
        if chains.program.is_complete:
            chains.advance(1)
        return chains.start(self._part(0.2))


def _better(passed: Estimate | None, sampled: Estimate | None) -> Estimate | None:
    """A sampler's error is measured and that of messages only guessed, so messages must also agree with it."""
    if passed is None or sampled is None:
        return passed or sampled
    return passed if passed.doubt < sampled.doubt and passed.distance_to(sampled) < 2 * sampled.doubt else sampled
