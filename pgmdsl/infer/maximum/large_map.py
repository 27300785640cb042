"""The most probable state of a network that is too wide for a junction tree.

The answer always has a weight above zero. Its score is the logarithm of the product of the factors that bear on it.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.infer.errors import NotConverged
from pgmdsl.infer.maximum import decoding, dual
from pgmdsl.infer.maximum.neighbourhoods import Guide, Neighbourhoods
from pgmdsl.infer.maximum.scores import Scores, dual_of, scores_of, steps_per_pass
from pgmdsl.infer.problem import Goal, Problem, reduce
from pgmdsl.kernels import clock
from pgmdsl.network.factors import Factors

_MANY_VARIABLES = 5_000
_SECONDS = 8.0  # for each stage, by an estimate from sizes
_STEP_SECONDS = 1.5e-9
_CUT_SECONDS = 8e-9
_MOST_PASSES = 2_000
_TOLERANCE = 1e-10


class Best(NamedTuple):
    states: Ints  # of the targets
    score: float
    bound: float | None
    is_optimal: bool
    method: str
    diagnostics: Mapping[str, Any]


def is_worth_trying_first(factors: Factors) -> bool:
    """Whether a minimum cut may apply, to a network so large that even planning a junction tree takes longer."""
    is_large = len(factors.sizes) >= _MANY_VARIABLES and len(factors.role) >= 1.2 * len(factors.sizes)
    return bool(is_large and np.diff(factors.scope_start).max() <= 3)


def by_min_cut(factors: Factors, evidence: Ints, targets: Ints, deadline: float | None = None) -> Best | None:
    """None unless the variables left are binary, joined in pairs that attract, and all maximised."""
    problem = _reduced(factors, evidence, targets)
    if _sums(problem) or (problem.graph.sizes[problem.graph.variables] != 2).any():
        return None
    found = _cut(scores_of(problem), deadline or math.inf)
    return found and _best(problem, found, "min-cut", {})


def most_probable(
    factors: Factors,
    evidence: Ints,
    targets: Ints,
    *,
    memory: int | None = None,
    deadline: float | None = None,
    seed: int = 0,
) -> Best:
    """`deadline` is a value of `kernels.clock()`."""
    problem, end = _reduced(factors, evidence, targets), deadline or math.inf
    scores, seconds = scores_of(problem), _SECONDS if deadline is None else (deadline - clock()) / 2
    method, notes, doubts, another = "min-cut", dict[str, Any](), None, None
    if (found := _cut(scores, end)) is None:
        descent = _Descent(problem, scores, seed, end)
        method, found = "dual decomposition", descent.run(seconds)
        notes["iterations"], doubts, another = descent.passes, descent.doubts, descent.another
    if not _sums(problem) and (found.is_optimal or method == "min-cut"):
        return _best(problem, found, method, notes)
    search = Neighbourhoods(problem, scores, memory, seed, seconds, end)
    if _sums(problem):
        if (summed := search.scored(found.states)) is None:
            notes["other_variables"] = "maximised too, as summing them out is too wide"
            return _best(problem, found._replace(bound=None), method, notes)
        found, doubts = _Found(*summed, None), None
    guide = Guide(partial(_meets, bound=found.bound), doubts, another)
    found = _Found(*search.improved(found.states, found.score, guide), found.bound)
    return _best(problem, found, f"{method}, local search", {**notes, "moves": search.moves})


class _Found(NamedTuple):
    states: Ints  # of the open variables
    score: float
    bound: float | None

    @property
    def is_optimal(self) -> bool:
        return _meets(self.score, self.bound)


def _meets(score: float, bound: float | None) -> bool:
    return bound is not None and bound - score <= _TOLERANCE * (1 + abs(bound))


def _reduced(factors: Factors, evidence: Ints, targets: Ints) -> Problem:
    problem = reduce(factors, evidence, np.array(targets, np.int64), Goal.MAXIMUM)
    problem.check_constants()
    return problem


def _sums(problem: Problem) -> bool:
    return not problem.graph.is_maximised[problem.graph.variables].all()


def _best(problem: Problem, found: _Found, method: str, notes: Mapping[str, Any]) -> Best:
    states, (_, score, bound) = problem.states.copy(), found
    states[problem.graph.variables] = found.states
    bound = None if bound is None else max(bound, score)
    diagnostics = {"score": score, **({} if bound is None else {"bound": bound}), **notes}
    return Best(states[problem.targets], score, bound, found.is_optimal, method, diagnostics)


def _cut(scores: Scores, deadline: float) -> _Found | None:
    """The library cannot be stopped, so it is not started if a hard case of this size would pass the deadline."""
    is_in_time = clock() + _CUT_SECONDS * len(scores.start) ** 1.5 < deadline
    if not (len(scores.sizes) and is_in_time) or (scores.sizes != 2).any():
        return None
    from pgmdsl.infer.maximum.min_cut import best_cut  # scipy is slow to import

    if (cut := best_cut(scores, deadline)) is None or (score := scores.of(cut.states)) == -math.inf:
        return None
    return _Found(cut.states, score, score + cut.gap)


class _Descent:
    """Lowers the bound, and now and then looks for a state that comes close to it."""

    def __init__(self, problem: Problem, scores: Scores, seed: int, deadline: float) -> None:
        self._problem, self._scores, self._deadline = problem, scores, deadline
        self._dual, self._search = dual_of(scores), decoding.search_of(scores)
        self._steps, self._random = steps_per_pass(scores), np.random.default_rng(seed)
        self._found = _Found(self._search.states, -math.inf, math.inf)
        self.passes = 0

    def run(self, seconds: float) -> _Found:
        most, due = min(seconds / (self._steps * _STEP_SECONDS + 1e-5), _MOST_PASSES), 2
        earlier = math.inf
        while True:
            bound = self._pass()
            is_last = self.passes >= most or clock() > self._deadline
            if is_last or self.passes >= due:
                self._decode(most_failures=100)
                gap = bound - self._found.score if self._found.score > -math.inf else 1.0
                if is_last or self._found.is_optimal or earlier - bound < 0.01 * gap:
                    break
                due, earlier = due + 1 + 2 * (due // 4), bound
        self._insist(4 * seconds)
        return self._found

    def doubts(self, states: Ints) -> Mask:
        return dual.doubts(self._scores, self._dual, states)

    def another(self) -> Ints | None:
        noise = self._random.gumbel(size=len(self._scores.unary))
        is_found = self._search_in(self._random.permutation(len(self._search.order)), 1000, noise)
        return self._search.states.copy() if is_found else None

    def _pass(self) -> float:
        self.passes += 1
        bound = dual.sweep.sized(20 * self._steps)(self._scores, self._dual, 1 if self.passes % 2 else -1)
        if bound == -math.inf:
            is_empty = ~np.logical_or.reduceat(self._dual.is_open, self._scores.first_state[:-1])
            raise self._problem.impossible(self._problem.graph.variables[is_empty][:1])
        progress.report(f"maximising: log score {self._found.score:.8g}, at most {bound:.8g}")
        self._found = self._found._replace(bound=bound)
        return bound

    def _decode(self, most_failures: int, order: Ints | None = None) -> None:
        """By default it goes against the last pass, which left at each variable what those before it prefer."""
        order = np.arange(len(self._search.order))[:: -1 if self.passes % 2 else 1] if order is None else order
        if (
            self._search_in(order, most_failures)
            and (score := self._scores.of(self._search.states)) > self._found.score
        ):
            self._found = self._found._replace(states=self._search.states.copy(), score=score)

    def _search_in(self, order: Ints, most_failures: int, noise: Floats | float = 0.0) -> bool:
        scores, search = self._scores._replace(unary=self._scores.unary + noise), self._search
        search.order[:] = order
        trial = self._dual._replace(is_open=self._dual.is_open.copy())
        outcome = decoding.decode.sized(20 * self._steps)(scores, trial, search, most_failures)
        if outcome == decoding.NONE_EXISTS:
            raise self._problem.impossible(self._problem.graph.variables[search.failures > 0])
        return outcome == decoding.FOUND

    def _insist(self, seconds: float) -> None:
        """Restart with the variables first that failed most, until some state has weight."""
        failures, most_failures, end = self._search.failures, 100, min(self._deadline, clock() + seconds)
        while self._found.score == -math.inf:
            if clock() > end:
                message = (
                    "no state that satisfies all the constraints and the evidence was found, nor shown not to exist"
                )
                raise NotConverged(message, "allow longer with `--time`, or state some constraints as a `feature`")
            progress.report("looking for a state that satisfies the constraints")
            self._decode(
                most_failures, np.argsort(-failures * self._random.uniform(1, 2, len(failures)), kind="stable")
            )
            most_failures = min(most_failures + most_failures // 4, 50_000)
