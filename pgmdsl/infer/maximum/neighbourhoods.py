"""Local search whose moves are exact: fix most targets, and let the junction tree maximise over the rest.

Whatever is summed stays summed, and a FUNCTION's child follows its parents, so no move can lead to a zero.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Ints, Mask, offsets
from pgmdsl.infer.maximum.scores import Scores
from pgmdsl.infer.plan import first_plan, fits, seconds_for
from pgmdsl.infer.problem import NO_TARGETS, Goal, Problem, reduce
from pgmdsl.infer.propagate import Propagation
from pgmdsl.kernels import clock
from pgmdsl.network.factors import Role

_PATIENCE = 24  # moves in a row that gain nothing
_MOVE_SECONDS, _PLACE_SECONDS, _TREE_SECONDS = 2e-3, 4e-7, 0.03
_RESTARTS = 12  # likewise
_LARGEST_RADIUS = 20


class Guide(NamedTuple):
    is_best: Callable[[float], bool]  # whether a score is known to be the best
    doubts: Callable[[Ints], Mask] | None = None  # the variables around which some states fall short of the bound
    another: Callable[[], Ints | None] | None = None  # other states of positive weight, to start again from


class Neighbourhoods:
    """Time is estimated from sizes, so that a seed decides the answer unless the deadline comes."""

    def __init__(
        self, problem: Problem, scores: Scores, memory: int | None, seed: int, seconds: float, deadline: float
    ) -> None:
        self._seconds, self._deadline, self._shares = seconds, deadline, dict[int, float]()
        self._problem, self._scores, self._memory = problem, scores, memory
        self._random = np.random.default_rng(seed)
        graph, roles = problem.graph, np.full_like(problem.factors.role, Role.DELETED)
        roles[problem.source] = problem.factors.role[problem.source]
        self._factors = problem.factors._replace(role=roles)
        summed = np.diff(offsets(~graph.is_maximised[graph.scope[: graph.bounds[-1]]])[graph.bounds])
        follows = np.append(summed == 0, False)[graph.definition]
        self._is_movable = (graph.is_maximised & ~follows)[graph.variables]
        self._move_seconds = _MOVE_SECONDS + _PLACE_SECONDS * len(problem.factors.scope)
        self.moves = 0

    def scored(self, states: Ints) -> tuple[Ints, float] | None:
        """The states with the FUNCTIONs followed, and their score with the rest summed out, if that can be done."""
        return self._moved(states, np.zeros(len(states), bool), np.inf)

    def improved(self, states: Ints, score: float, guide: Guide) -> tuple[Ints, float]:
        """Climb from these states, and then from others while that has lately paid."""
        best, idle = self._climbed(states, score, guide), 0
        while idle < _RESTARTS and guide.another and self._goes_on(best[1], guide):
            start = guide.another()
            found = start is not None and self.scored(start)
            found = found and self._climbed(*found, guide)
            best, idle = (found, 0) if found and _is_gain(found[1], best[1]) else (best, idle + 1)
        return best

    def _goes_on(self, score: float, guide: Guide) -> bool:
        return self._seconds > self._move_seconds and clock() < self._deadline and not guide.is_best(score)

    def _climbed(self, states: Ints, score: float, guide: Guide) -> tuple[Ints, float]:
        """Each style of move frees a share of the variables, which grows while the junction tree copes."""
        styles = [lambda share: self._random.random(len(states)) < share, self._patches]
        if (doubts := guide.doubts) is not None:
            styles.append(lambda share: self._grown(doubts(states), share))
            self._shares.setdefault(2, min(12 * np.count_nonzero(doubts(states)) / len(states), 0.5))
        idle = turn = 0
        while idle < _PATIENCE and self._goes_on(score, guide):
            progress.report(f"improving the best state: log score {score:.8g}")
            turn -= 1
            share = self._shares.get(style := turn % len(styles), 0.4)
            found = self._moved(states, styles[style](share), _TREE_SECONDS + 3 * self._move_seconds)
            self._shares[style] = share * 0.8 if found is None else min(share + 0.3 * share * (1 - share), 0.98)
            if found is not None:
                self.moves += 1
                idle = 0 if _is_gain(found[1], score) else idle + 1
                states, score = found
        return states, score

    def _patches(self, share: float) -> Mask:
        count = len(self._is_movable)
        seeds = self._random.random(count) < share / self._random.choice([10, 100, 1000])
        seeds[self._random.integers(count)] = True
        return self._grown(seeds, share)

    def _grown(self, seeds: Mask, share: float) -> Mask:
        """Along the factors, so that variables which can only move together are free together."""
        scores, count, factor_of = self._scores, len(seeds), self._scores.factor_of_place
        is_free = seeds & (self._random.random(count) * np.count_nonzero(seeds) < share * count)
        for _ in range(_LARGEST_RADIUS):
            is_near = np.zeros(count, bool)
            is_near[scores.variable[(scores.by_factor(is_free[scores.variable].view(np.int8)) > 0)[factor_of]]] = True
            rim, room = np.flatnonzero(is_near & ~is_free), int(share * count) - np.count_nonzero(is_free)
            is_free[self._random.permutation(rim)[: max(room, 0)]] = True
            if not 0 < len(rim) < room:
                break
        return is_free

    def _moved(self, states: Ints, is_free: Mask, most_seconds: float) -> tuple[Ints, float] | None:
        whole, variables = self._problem, self._problem.graph.variables
        evidence = whole.states.clip(min=0)
        evidence[variables] = np.where(self._is_movable & ~is_free, states, -1)
        problem = reduce(self._factors, evidence, variables, Goal.MASS)  # which keeps every factor for the score
        is_maximised = whole.graph.is_maximised
        problem = problem._replace(is_target=is_maximised, graph=problem.graph._replace(is_maximised=is_maximised))
        plan = first_plan(problem.graph, cell_limit=1e9 * most_seconds)
        self._seconds -= self._move_seconds
        if plan.tree is None or not fits(plan, self._memory) or seconds_for(plan.tree) > most_seconds:
            return None
        run = Propagation(problem, plan.tree, NO_TARGETS)
        run.collect()
        run.distribute()
        self._seconds -= seconds_for(plan.tree)
        return run.results.states[variables], run.log_mass + self._scores.constant


def _is_gain(score: float, earlier: float) -> bool:
    return score > earlier + 1e-12 * (1 + abs(earlier))
