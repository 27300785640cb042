"""Posteriors in batches, for targets that are easy apart and hard together.

A target that is no ancestor of the evidence ties its parents together only in a plan that includes it.
"""

import math
from contextvars import copy_context
from typing import NamedTuple

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints
from pgmdsl.infer import indexing, relevance
from pgmdsl.infer.plan import Plan, best_plan, first_plan, fits, improve, memory_limit
from pgmdsl.infer.problem import Goal, Problem, reduce
from pgmdsl.infer.propagate import Propagation
from pgmdsl.infer.tree import Tree
from pgmdsl.kernels import thread_count
from pgmdsl.network.factors import Factors

_BATCH_CELLS = 100_000  # A batch takes as long to plan as this many cells take to sweep,
_VARIABLE_CELLS = 100  # and this many more for each of its variables.
_VARIABLE_BYTES = 300  # what a waiting batch holds
_WORTH_SPLITTING = 50  # A plan is split only if it costs this many times more than planning does,
_EVIDENCE_SHARE = 16  # and this many times more than the evidence alone.
_FAN_OUT = 4
_LEAST_THREADED_WORK = 1e6  # A batch with less is mostly Python,
_MOST_THREADED_WORK = 1e9  # and one with more would keep Ctrl-C waiting.


class _Part(NamedTuple):
    """A network and targets in it."""

    factors: Factors
    evidence: Ints
    targets: Ints

    def reduced(self) -> Problem:
        return reduce(*self, Goal.MARGINALS)


class Batch(NamedTuple):
    part: _Part  # reduced again when its turn comes, as a problem is several times as large
    tree: Tree


def is_costly(problem: Problem, plan: Plan, memory: int | None) -> bool:
    return not fits(plan, memory) or plan.cost.cells > _WORTH_SPLITTING * _overhead(problem)


def split(problem: Problem, whole: Plan, memory: int | None, budget: float = math.inf) -> list[Batch] | None:
    """Batches that cover the targets in order, or None if they cost more cells than the whole plan or the budget.

    They leave out the components without targets, so they say nothing of whether the evidence is possible.
    """
    if len(problem.targets) < 2:
        return None
    core = _without_barren_targets(problem)
    if len(core.graph.variables) == len(problem.graph.variables):
        return None
    budget = whole.cost.cells if fits(whole, memory) else budget
    base = improve(core.graph, first_plan(core.graph), memory, whole.steps / 4 if budget < math.inf else budget)
    if not fits(base, memory) or base.cost.cells * _EVIDENCE_SHARE > budget:
        return None
    progress.report("splitting the targets into batches")
    # What the evidence forces counts as evidence, since it cuts the network apart. A lone state is no evidence.
    evidence = np.where(problem.factors.sizes > 1, core.states, problem.evidence)
    return _search(_Part(problem.factors, evidence, problem.targets), base, budget, memory)


def posteriors(batches: list[Batch], memory: int | None) -> Floats:
    """Of all their targets. Batches of a middle size run side by side."""
    from concurrent.futures import ThreadPoolExecutor

    def run(batch: Batch) -> Floats:
        return Propagation(batch.part.reduced(), batch.tree, batch.part.targets).both_ways()

    most_work, most_bytes = max(each.tree.work for each in batches), max(each.tree.cost.bytes for each in batches)
    threads = min(thread_count(), memory_limit(memory) // max(most_bytes, 1))
    if threads < 2 or not _LEAST_THREADED_WORK < most_work < _MOST_THREADED_WORK:
        return np.concatenate(list(map(run, batches)))
    first, context = run(batches[0]), copy_context()  # The first may compile the kernels.
    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate([first, *pool.map(lambda batch: context.copy().run(run, batch), batches[1:])])


def _search(whole: _Part, base: Plan, budget: float, memory: int | None) -> list[Batch] | None:
    """Divide the targets until each part is cheap. Gives up past `budget` cells, or at a single hard target."""
    room, last_size = memory_limit(None), len(whole.targets)
    batches: list[Batch] = []
    waiting = _divide(whole)
    while waiting and budget >= 0 and room >= 0:
        part = _trim(waiting.pop())
        if len(part.targets) > 2 * _FAN_OUT * last_size:  # Far larger than the last batch, so unlikely to be cheap.
            waiting += _divide(part)
            continue
        batch = part.reduced()
        budget -= _overhead(batch)
        if tree := _cheap_tree(batch, base, memory):
            batches.append(Batch(part, tree))
            budget, room = budget - tree.cost.cells, room - _VARIABLE_BYTES * len(part.evidence)
            last_size = len(part.targets)
        elif len(part.targets) > 1:
            waiting += _divide(part)
        else:
            return None
    return None if waiting or budget < 0 else batches[::-1]


def _cheap_tree(batch: Problem, base: Plan, memory: int | None) -> Tree | None:
    """A tree that costs little more than that of the evidence alone; for a single target, any that fits."""
    if len(batch.targets) == 1:
        plan = best_plan(batch.graph, memory, passes=1)
        return plan.tree if fits(plan, memory) else None
    allowed = 4 * base.cost.cells + _overhead(batch)
    plan = first_plan(batch.graph, float(allowed))
    if base.cost.cells > _overhead(batch):
        plan = improve(batch.graph, plan, memory, base.steps)
    return plan.tree if fits(plan, memory) and plan.cost.cells <= allowed else None


def _overhead(problem: Problem) -> int:
    return _BATCH_CELLS + _VARIABLE_CELLS * len(problem.graph.variables)


def _without_barren_targets(problem: Problem) -> Problem:
    factors = problem.factors
    barren = relevance.drop_barren(factors, factors.role != indexing.DELETED, problem.evidence >= 0)
    is_target = problem.is_target.copy()
    # The barren targets' ancestors among the rest stand in for them.
    is_target[problem.graph.variables] = True
    is_target[indexing.children_of(factors, barren)] = False
    return reduce(factors, problem.evidence, np.flatnonzero(is_target), Goal.MARGINALS)


def _divide(part: _Part) -> list[_Part]:
    pieces = np.array_split(part.targets, min(_FAN_OUT, len(part.targets)))
    return [part._replace(targets=targets) for targets in pieces]


def _trim(part: _Part) -> _Part:
    """Keep only what bears on the targets, numbered afresh, so that later work is in proportion to that."""
    factors, evidence, targets = part
    kept, is_target = factors.role != indexing.DELETED, np.zeros(len(evidence), np.bool_)
    is_target[targets] = True
    relevance.drop_barren(factors, kept, is_target | (evidence >= 0))
    chosen = np.flatnonzero(kept & ~relevance.cut_off(factors, kept, evidence.astype(np.int64), is_target))
    is_used = is_target.copy()
    is_used[indexing.scopes_of(factors, chosen)[0]] = True
    trimmed, number = indexing.narrowed(factors, chosen, is_used)
    return _Part(trimmed, evidence[is_used], number[targets].astype(np.int64))
