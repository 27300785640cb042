"""Local search whose moves are exact: fix most targets, and let the junction tree maximise over the rest.

Whatever is summed stays summed, and a FUNCTION's child follows its parents, so no move can lead to a zero.
"""

import time
from collections.abc import Callable

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Ints, Mask, offsets
from pgmdsl.infer.plan import first_plan, fits, seconds_for
from pgmdsl.infer.problem import Goal, Problem, reduce
from pgmdsl.infer.propagate import Propagation
from pgmdsl.infer.scores import Scores
from pgmdsl.network.factors import Role

_PATIENCE = 24  # moves in a row that gain nothing
_MOVE_SECONDS, _PLACE_SECONDS, _TREE_SECONDS = 2e-3, 4e-7, 0.03
_NO_TARGETS = np.empty(0, np.int64)


class Neighbourhoods:
    """Time is estimated from sizes, so that a seed decides the answer unless the deadline comes."""

    def __init__(self, problem: Problem, scores: Scores, memory: int | None, seed: int) -> None:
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
        return self._moved(states, np.zeros(len(states), bool), np.inf)[0]

    def improved(
        self, states: Ints, score: float, is_done: Callable[[float], bool], seconds: float, deadline: float
    ) -> tuple[Ints, float]:
        shares, idle, turn = [0.5, 0.5], 0, 0
        while idle < _PATIENCE and seconds > self._move_seconds and time.monotonic() < deadline and not is_done(score):
            progress.report(f"improving the best state: log score {score:.8g}")
            turn, style = turn + 1, turn % 2
            is_free = self._patches(shares[style]) if style else self._random.random(len(states)) < shares[style]
            found, spent = self._moved(states, is_free, _TREE_SECONDS + 3 * self._move_seconds)
            seconds -= self._move_seconds + spent
            shares[style] = shares[style] * 0.8 if found is None else min(shares[style] * 1.08, 0.98)
            if found is not None:
                self.moves += 1
                idle = 0 if found[1] > score + 1e-12 * (1 + abs(score)) else idle + 1
                states, score = found
        return states, score

    def _patches(self, share: float) -> Mask:
        """Grown from random seeds along the factors, so that variables which can only move together are free together."""
        scores, count = self._scores, len(self._is_movable)
        is_free, factor_of = (
            self._random.random(count) < share / self._random.choice([10, 100, 1000]),
            scores.factor_of_place,
        )
        is_free[self._random.integers(count)] = True
        for _ in range(100):
            is_near = np.zeros(count, bool)
            is_near[scores.variable[(scores.by_factor(is_free[scores.variable].view(np.int8)) > 0)[factor_of]]] = True
            rim, room = np.flatnonzero(is_near & ~is_free), int(share * count) - np.count_nonzero(is_free)
            is_free[self._random.permutation(rim)[: max(room, 0)]] = True
            if not 0 < len(rim) < room:
                break
        return is_free

    def _moved(self, states: Ints, is_free: Mask, most_seconds: float) -> tuple[tuple[Ints, float] | None, float]:
        whole, variables = self._problem, self._problem.graph.variables
        evidence = whole.states.clip(min=0)
        evidence[variables] = np.where(self._is_movable & ~is_free, states, -1)
        problem = reduce(self._factors, evidence, variables, Goal.MASS)  # which keeps every factor for the score
        is_maximised = whole.graph.is_maximised
        problem = problem._replace(is_target=is_maximised, graph=problem.graph._replace(is_maximised=is_maximised))
        plan = first_plan(problem.graph, cell_limit=1e9 * most_seconds)
        if plan.tree is None or not fits(plan, self._memory) or seconds_for(plan.tree) > most_seconds:
            return None, self._move_seconds
        run = Propagation(problem, plan.tree, _NO_TARGETS)
        run.collect()
        run.distribute()
        return (run.states[variables], run.log_mass + self._scores.constant), seconds_for(plan.tree)
