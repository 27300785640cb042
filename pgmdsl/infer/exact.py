"""Exact inference by junction tree.

`evidence` holds a state for each variable, -1 where it is unobserved. `targets` are distinct variables. `memory`
is a limit in bytes, by default half of what is free; a plan that needs more raises `PlanTooLarge`.
"""

from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.infer import batches
from pgmdsl.infer.errors import Cost, ImpossibleEvidence
from pgmdsl.infer.memo import Memo
from pgmdsl.infer.plan import (
    Plan,
    accepted,
    best_plan,
    first_plan,
    fits,
    improve,
    is_long,
    memory_limit,
    probe,
    quick_cost,
)
from pgmdsl.infer.problem import NO_TARGETS, Goal, Problem, reduce
from pgmdsl.infer.propagate import Propagation
from pgmdsl.infer.rooting import rooted_at
from pgmdsl.network.factors import Factors

__all__ = [
    "Cost",
    "Explanation",
    "Goal",
    "Memo",
    "explain",
    "is_possible",
    "log_partition",
    "marginals",
    "measure",
    "most_probable",
]

_FAILED_SEARCH_CELLS = 2e9  # So many take as long to sweep as the search for a plan can take to fail.


class Explanation(NamedTuple):
    """How a query would be answered."""

    cost: Cost  # of the plan, or of its largest batch
    variables: int  # left to eliminate after pruning
    components: int  # that those variables form
    batches: int
    memory: int  # the limit, in bytes
    fits: bool


def marginals(
    factors: Factors, evidence: Ints, targets: Ints | None, memory: int | None = None, memo: Memo | None = None
) -> Floats:
    """The targets' posteriors end to end, in the order given. None stands for all variables."""
    problem = reduce(factors, evidence, _listed(targets, evidence), Goal.MARGINALS)
    problem.check_constants()
    return marginals_of(problem, memory, memo)


def marginals_of(problem: Problem, memory: int | None, memo: Memo | None) -> Floats:
    run = memo.take(problem, memory) if memo else None
    if run is None:
        plan, parts = plan_marginals(problem, memory)
        if parts:
            require_possible(problem.factors, problem.evidence, memory)
            return batches.posteriors(parts, memory)
        run = Propagation(problem, accepted(plan, memory), problem.targets)
    posteriors = run.both_ways()
    if memo:
        memo.keep(run, memory)
    return posteriors


def log_partition(factors: Factors, evidence: Ints, memory: int | None = None) -> float:
    """The logarithm of the product of all factors, summed over the states that agree with the evidence."""
    return collected(reduce(factors, evidence, NO_TARGETS, Goal.MASS), memory).log_mass


def most_probable(factors: Factors, evidence: Ints, targets: Ints, memory: int | None = None) -> Ints:
    """The targets' most probable joint state, with all other variables summed out."""
    problem = reduce(factors, evidence, np.array(targets, np.int64), Goal.MAXIMUM)
    run = collected(problem, memory)
    run.distribute()
    return run.results.states[problem.targets]


def is_possible(factors: Factors, evidence: Ints, memory: int | None = None) -> bool:
    """Whether the mass is above zero. Only the factors that hold a zero are multiplied."""
    try:
        require_possible(factors, evidence, memory)
    except ImpossibleEvidence:
        return False
    return True


def measure(factors: Factors, evidence: Ints) -> Cost:
    """The cost of one tree for all posteriors. It gives up within seconds, with lower bounds."""
    return quick_cost(reduce(factors, evidence, np.arange(len(evidence)), Goal.MARGINALS).graph)


def explain(
    factors: Factors, evidence: Ints, targets: Ints | None, goal: Goal | str, memory: int | None = None
) -> Explanation:
    """Plan a query without running it. Raises `ImpossibleEvidence` only if pruning alone shows that."""
    goal = Goal(goal)
    problem = reduce(factors, evidence, NO_TARGETS if goal is Goal.MASS else _listed(targets, evidence), goal)
    problem.check_constants()
    plan, parts = plan_marginals(problem, memory) if goal is Goal.MARGINALS else (best_plan(problem.graph, memory), [])
    cost = max((part.tree.cost for part in parts), key=lambda each: each.bytes, default=plan.cost)
    variables = problem.graph.variables
    components = int(np.count_nonzero(problem.component_labels()[variables] == variables))
    is_fitting = bool(parts) or fits(plan, memory)
    return Explanation(cost, len(variables), components, len(parts) or 1, memory_limit(memory), is_fitting)


def _listed(targets: Ints | None, evidence: Ints) -> Ints:
    return np.arange(len(evidence)) if targets is None else np.array(targets, np.int64)


def plan_marginals(problem: Problem, memory: int | None) -> tuple[Plan, list[batches.Batch]]:
    """One plan for all the targets, and the batches to run instead, if any."""
    graph, open_targets = problem.graph, problem.targets[problem.states[problem.targets] < 0]
    if is_long(graph) and (hopeless := probe(graph, problem.is_above_evidence())):
        return hopeless, []  # No batch can do without those factors.
    if len(open_targets) == 1:
        return rooted_at(int(open_targets[0]), graph, best_plan(graph, memory, passes=1), memory), []
    plan = first_plan(graph)
    is_doubtful = plan.tree is None and not plan.is_hopeless
    if is_doubtful and (parts := batches.split(problem, plan, memory, _FAILED_SEARCH_CELLS)):
        return plan, parts
    plan = improve(graph, plan, memory)
    return plan, (batches.is_costly(problem, plan, memory) and batches.split(problem, plan, memory)) or []


def collected(problem: Problem, memory: int | None) -> Propagation:
    problem.check_constants()
    run = Propagation(problem, accepted(best_plan(problem.graph, memory), memory), NO_TARGETS)
    run.collect()
    return run


def require_possible(factors: Factors, evidence: Ints, memory: int | None) -> None:
    collected(reduce(factors, evidence, NO_TARGETS, Goal.MARGINALS), memory)
