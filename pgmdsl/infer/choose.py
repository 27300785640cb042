"""Choosing the engine for a query: the junction tree if it fits, and else one for each part of the network."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.infer import exact
from pgmdsl.infer.errors import NotConverged, PlanTooLarge
from pgmdsl.infer.plan import memory_limit
from pgmdsl.infer.problem import NO_TARGETS, Goal, Problem, reduce
from pgmdsl.infer.provenance import Provenance, merged
from pgmdsl.kernels import clock
from pgmdsl.network.factors import Factors, numbered

if TYPE_CHECKING:
    from pgmdsl.infer.approximate.parts import Parts

_T = TypeVar("_T")
_TREE = Provenance("junction tree")
_BYTES_PER_SECOND = 1.25e8  # A plan that counts so many bytes is swept in about a second: see `tree.cost_of`.
_LEAST_TIMED_BYTES = 1 << 26
_MANY_FACTORS = 1_000  # With fewer, the junction tree is tried before a minimum cut.
_MOST_JOINT = 1_024  # states of the targets of `map`, for their joint posterior to be approximated
_SENSIBLE_SECONDS = 150.0  # for `auto` to spend on an exact answer


class _Diverted(Exception):
    """Ends a job whose alternative has answered: see `Chooser.unless_refused`."""


class Chooser:
    """Answers calls as `infer.exact` does, within one budget of time, and keeps a record of how."""

    def __init__(
        self,
        method: str = "auto",
        memory: int | None = None,
        time_limit: float | None = None,
        seed: int = 0,
        memo: exact.Memo | None = None,
    ) -> None:
        self.method, self.memory, self.time_limit, self.seed, self._memo = method, memory, time_limit, seed, memo
        self.deadline = math.inf if time_limit is None else clock() + time_limit
        self.on_refusal: Callable[[], None] = lambda: None  # called before approximating
        self.calls_left = 1  # among which the time that is left is to be shared
        self._records: list[Provenance] = []
        self._is_sum = False

    @property
    def provenance(self) -> Provenance:
        return merged(self._records or [_TREE], self._is_sum)

    def record(self, provenance: Provenance) -> None:
        self._records.append(provenance)

    def unless_refused(self, job: Callable[[], _T], instead: Callable[[], _T | None]) -> _T:
        """The job's result. When it first meets a junction tree that is too large, `instead` may answer in its place.

        If that gives None, the job goes on from where it was, so no planning is done twice.
        """
        outer = self.on_refusal

        def divert() -> None:
            self.on_refusal = outer
            if (found := instead()) is not None:
                raise _Diverted(instead, found)
            outer()

        self.on_refusal = divert
        try:
            return job()
        except _Diverted as diverted:
            if diverted.args[0] is not instead:
                raise
            return diverted.args[1]
        finally:
            self.on_refusal = outer

    @cached_property
    def tree_memory(self) -> int | None:
        """The limit for a junction tree, which also bounds its time."""
        if self.time_limit is None and (self.method == "exact" or self.memory is None):
            return self.memory
        timed = (self.time_limit or _SENSIBLE_SECONDS) * _BYTES_PER_SECOND
        return min(memory_limit(self.memory), max(int(timed), _LEAST_TIMED_BYTES))

    def marginals(self, factors: Factors, states: Ints, targets: Ints) -> Floats:
        return self._answer(
            (factors, states, np.array(targets, np.int64), Goal.MARGINALS),
            lambda problem: exact.marginals_of(problem, self.tree_memory, self._memo),
            lambda parts: parts.marginals(),
        )

    def log_partition(self, factors: Factors, states: Ints) -> float:
        if self.method == "gibbs":
            raise NotConverged("Gibbs sampling gives no `logZ` or `loglik`", "use `auto`, `bp` or `importance`")
        self._is_sum = True
        return self._answer(
            (factors, states, NO_TARGETS, Goal.MASS),
            lambda problem: exact.collected(problem, self.tree_memory).log_mass,
            lambda parts: parts.log_mass(),
        )

    def expected_counts(self, factors: Factors, states: Ints, targets: Ints = NO_TARGETS) -> tuple[float, Floats]:
        """As `counts.expected_counts`. Parts that are too wide get those of plain belief propagation."""
        from pgmdsl.infer.counts import expected_counts

        return self._answer(
            (factors, states, targets, Goal.MASS),
            lambda _: expected_counts(factors, states, self.tree_memory, targets),
            lambda parts: parts.expected_counts(),
        )

    def most_probable(self, factors: Factors, states: Ints, targets: Ints) -> Ints:
        if self.method in ("gibbs", "importance"):
            raise NotConverged(f"the method `{self.method}` does not answer `map`", "use `auto`, `exact` or `bp`")
        best, deadline = None, None if self.time_limit is None else self.deadline
        if self.method != "bp" and len(factors.role) > _MANY_FACTORS:
            from pgmdsl.infer.maximum.large_map import by_min_cut, is_worth_trying_first

            best = by_min_cut(factors, states, targets, deadline) if is_worth_trying_first(factors) else None
        if best is None or not best.is_optimal:
            if self.method != "bp":
                found = self._exactly(lambda: exact.most_probable(factors, states, targets, self.tree_memory))
                if not isinstance(found, PlanTooLarge):
                    return found
            if 0 < len(targets) <= _MOST_JOINT and math.prod(factors.sizes[targets].tolist()) <= _MOST_JOINT:
                return self._peak_of_joint(factors, states, targets)
            from pgmdsl.infer.maximum.large_map import most_probable

            best = most_probable(factors, states, targets, memory=self.memory, deadline=deadline, seed=self.seed)
        self.record(Provenance(best.method, best.is_optimal, best.diagnostics))
        return best.states

    def _peak_of_joint(self, factors: Factors, states: Ints, targets: Ints) -> Ints:
        """So that the other variables are summed out, which maximising them all would not do."""
        chances = self.marginals(*numbered(factors, states, targets[None]))
        return np.array(np.unravel_index(chances.argmax(), factors.sizes[targets].tolist()))

    def _exactly(self, job: Callable[[], _T]) -> _T | PlanTooLarge:
        """The job's result, or why it is to be approximated."""
        try:
            found = job()
        except PlanTooLarge as failure:
            refusal = failure.with_traceback(None)
        else:
            self.record(_TREE)
            return found
        self.on_refusal()
        if self.method != "exact":
            return refusal
        if refusal.cost.complete and refusal.cost.bytes <= memory_limit(self.memory) and self.time_limit:
            message = f"exact inference would take longer than {self.time_limit:g} s"
            raise NotConverged(message, "allow more `--time`, or leave the method out")
        raise refusal

    def _answer(
        self,
        asked: tuple[Factors, Ints, Ints, Goal],
        exactly: Callable[[Problem], _T],
        in_parts: Callable[["Parts"], _T],
    ) -> _T:
        problem, refusal = reduce(*asked), None
        problem.check_constants()
        if self.method in ("auto", "exact"):
            found = self._exactly(lambda: exactly(problem))
            if not isinstance(found, PlanTooLarge):
                return found
            refusal = found
        from pgmdsl.infer.approximate.parts import Parts

        return in_parts(Parts(self, problem, refusal))
