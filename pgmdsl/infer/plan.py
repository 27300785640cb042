"""The search for a cheap junction tree, with an effort in proportion to what it can save."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Ints, Mask
from pgmdsl.infer.chains import order_along_chains
from pgmdsl.infer.errors import Cost, PlanTooLarge
from pgmdsl.infer.ordering import FRONTIER, MAX_CLIQUE, MIN_FILL, MIN_WEIGHT, WEIGHTED_FILL, Attempt, eliminate
from pgmdsl.infer.problem import Graph
from pgmdsl.infer.tree import Tree, build_tree, cost_of

_HOPELESS_CELLS = 2.0**44  # in one clique
_HOPELESS_DENSITY = 50  # No heuristic helps if the variables left have so many neighbours on average,
_CROWD = 1_000  # and are so many; or if they are fewer, but have twice the neighbours and nearly form a clique.
_HOPELESS_WIDTH = 32  # on average, over a crowd of variables
_WORK_PER_STEP = 300  # A step takes as long as about 50 units of work, so planning takes a sixth of the time.
_ATTEMPT_STEPS = 1_500  # the fixed cost of an attempt
_SEARCH_STEPS = 20_000_000  # the most to spend on restarts
_LARGE_STEPS = 2_000_000  # for one attempt on a large graph
_NEAR_MISS = 1_000  # Restarts are not tried on a plan that is further than this factor from fitting.
_RIVAL = 5  # A heuristic is restarted while its plans are within this factor of the best.
_RUN_SECONDS, _WORK_SECONDS, _CLIQUE_SECONDS = 4e-4, 1.5e-9, 2e-6
_ALWAYS_FREE = 1 << 25  # bytes
_LONG_PLAN = 200_000  # variables
_QUICK_STEPS = 20_000_000
_THIN_LINKS = 1.5  # A graph with fewer links for each variable is near enough to a forest to be worth finishing,
_THIN_STEPS = 8  # which takes at most so many steps for each place in a scope.


class Plan(NamedTuple):
    tree: Tree | None  # None if planning gave up
    cost: Cost
    steps: int  # spent on planning
    is_hopeless: bool = False


def memory_limit(memory: int | None) -> int:
    if memory is not None:
        return memory
    import psutil

    return psutil.virtual_memory().available // 2


def fits(plan: Plan, memory: int | None) -> bool:
    if plan.tree is None:
        return False
    return (memory is None and plan.cost.bytes <= _ALWAYS_FREE) or plan.cost.bytes <= memory_limit(memory)


def accepted(plan: Plan, memory: int | None) -> Tree:
    """The plan's tree, if it fits."""
    if plan.tree is None or not fits(plan, memory):
        raise PlanTooLarge(plan.cost, memory_limit(memory), plan.tree.order if plan.tree else None)
    return plan.tree


def best_plan(graph: Graph, memory: int | None, passes: int = 2) -> Plan:
    return improve(graph, first_plan(graph), memory, passes=passes)


def quick_cost(graph: Graph) -> Cost:
    """The cost of a plan, or lower bounds if none is found within seconds."""
    places = int(graph.bounds[-1])
    is_thin = places - (len(graph.bounds) - 1) < _THIN_LINKS * len(graph.variables)
    first = first_plan(graph, step_limit=float(max(_QUICK_STEPS, is_thin * _THIN_STEPS * places)))
    cost = improve(graph, first, None, _QUICK_STEPS).cost
    if cost.complete:
        return cost
    axes = graph.variables[graph.definition[graph.variables] < 0]
    return cost_of(cost.width, cost.largest, max(cost.cells, int(graph.sizes[axes].sum())), 0, complete=False)


def first_plan(graph: Graph, cell_limit: float = _HOPELESS_CELLS, step_limit: float = math.inf) -> Plan:
    """The plan from the cheapest heuristic."""
    return probe(graph) or _try(graph, Attempt(MIN_WEIGHT, 0, cell_limit, step_limit))


def is_long(graph: Graph) -> bool:
    return len(graph.variables) > _LONG_PLAN


def probe(graph: Graph, is_counted: Mask | bool = True) -> Plan | None:
    """A hopeless plan, if a large graph has many hubs that are densely linked. `is_counted` leaves out some views.

    Each other variable is merged into a hub beside it. Merging never widens a graph, and a graph's width is at least
    its links for each variable. A FUNCTION's child costs nothing beside its parents, so it joins only one of those.
    """
    if not is_long(graph):
        return None
    progress.report("planning")
    places = graph.bounds[:-1][(np.diff(graph.bounds) > 1) & is_counted]
    one, other, count = graph.scope[places], graph.scope[1:][places], len(graph.sizes)
    uses = np.zeros(count, np.int32)
    for ends in (one, other):
        np.add.at(uses, ends, np.int32(1))
    hubs = np.flatnonzero((uses > _HOPELESS_WIDTH) & (graph.definition < 0))
    if len(hubs) <= _CROWD:
        return None
    hub_of = np.full(count, -1, np.int32)
    hub_of[hubs] = np.arange(len(hubs))
    children = np.flatnonzero(graph.definition >= 0)
    of_children = hub_of[graph.scope[graph.bounds[graph.definition[children]]]]
    for ends, beside in ((one, hub_of[other]), (other, hub_of[one])):
        np.maximum.at(hub_of, ends, beside)
    hub_of[hubs], hub_of[children] = np.arange(len(hubs)), of_children
    one, other = hub_of[one], hub_of[other]
    low, high = np.minimum(one, other), np.maximum(one, other)
    links = np.sort((low.astype(np.int64) * len(hubs) + high)[(low >= 0) & (low < high)])
    if (width := int(np.count_nonzero(links[1:] != links[:-1])) // len(hubs)) < _HOPELESS_WIDTH:
        return None
    cells = 2.0 ** min(width + 1, MAX_CLIQUE)
    return Plan(None, cost_of(width, cells, cells, 0, complete=False), _ATTEMPT_STEPS, is_hopeless=True)


def improve(graph: Graph, best: Plan, memory: int | None, step_limit: float = math.inf, passes: int = 2) -> Plan:
    """Try the other heuristics, and restart the better ones with noise, while the passes may repay it."""
    spent = first_steps = best.steps
    if best.is_hopeless or not _is_worth_more(best, 2 * spent, False, memory, passes):
        return best
    if spent < step_limit and (order := order_along_chains(graph)) is not None:
        plan = _try(graph, _to_beat(best, MIN_WEIGHT, 0, step_limit - spent)._replace(order=order))
        best, spent = min(best, plan, key=work_of), spent + plan.steps
    # On a large graph, the others take long to fail, and succeed where the first did not only if it is long and thin.
    untried = [FRONTIER] if first_steps > _LARGE_STEPS and not best.tree else [WEIGHTED_FILL, FRONTIER, MIN_FILL]
    turns, seed = deque([*((heuristic, False) for heuristic in untried), (MIN_WEIGHT, True)]), 0
    while turns and spent < step_limit and _is_worth_more(best, spent + first_steps, turns[0][1], memory, passes):
        heuristic, is_restart = turns.popleft()
        seed += is_restart
        allowance = min(_SEARCH_STEPS + 4 * first_steps, step_limit - spent)
        plan = _try(graph, _to_beat(best, heuristic, seed, allowance))
        spent += plan.steps
        best = min(best, plan, key=work_of)
        if work_of(plan) < _RIVAL * work_of(best) or (not turns and best.tree):
            turns.append((heuristic, True))
    return best._replace(steps=spent)


def _to_beat(best: Plan, heuristic: int, seed: int, allowance: float) -> Attempt:
    return Attempt(heuristic, seed, min(work_of(best), _HOPELESS_CELLS), float(allowance))


def _is_worth_more(best: Plan, steps: int, is_restart: bool, memory: int | None, passes: int) -> bool:
    if fits(best, memory):
        price = steps * _WORK_PER_STEP * (2 if is_restart else 1)  # A restart gains less than a new heuristic.
        return price < passes * work_of(best) and not (is_restart and steps > _SEARCH_STEPS)
    if not is_restart:
        return True
    is_near = best.tree is not None and best.cost.bytes < _NEAR_MISS * memory_limit(memory)
    return is_near and steps < min(_SEARCH_STEPS, work_of(best))


def tree_along(graph: Graph, order: Ints) -> Tree:
    """The tree for an order whose cliques are known to be small."""
    order = order[np.isin(order, graph.variables)]
    tree = _try(graph, Attempt(MIN_WEIGHT, 0, math.inf, math.inf, order, is_strict=True)).tree
    assert tree is not None
    return tree


def seconds_for(tree: Tree) -> float:
    """About how long both passes take on a slow machine."""
    return _RUN_SECONDS + tree.work * _WORK_SECONDS + len(tree.cliques.start) * _CLIQUE_SECONDS


def work_of(plan: Plan) -> float:
    return plan.tree.work if plan.tree else math.inf


def _try(graph: Graph, attempt: Attempt) -> Plan:
    elimination, remaining, density, steps, width, largest = eliminate(graph, attempt)
    if remaining:
        is_hopeless = density > (_HOPELESS_DENSITY if remaining > _CROWD else max(2 * _HOPELESS_DENSITY, remaining / 3))
        return Plan(None, cost_of(width, largest, largest, 0, complete=False), steps + _ATTEMPT_STEPS, is_hopeless)
    tree = build_tree(graph, elimination, width)
    return Plan(tree, tree.cost, steps + _ATTEMPT_STEPS)
