"""Exact answers in less memory and more time: a junction tree for each joint state of a few variables."""

import math
from itertools import product

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Ints, runs, sums_by
from pgmdsl.infer.approximate.budget import Budget
from pgmdsl.infer.approximate.question import Estimate, Question
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.infer.plan import first_plan, seconds_for, tree_along
from pgmdsl.infer.problem import Goal, Problem, reduce
from pgmdsl.infer.propagate import Propagation
from pgmdsl.infer.tree import Tree

_PLACE_SECONDS = 1.5e-6  # to reduce and plan, for each joint state


def by_conditioning(question: Question, budget: Budget) -> Estimate | None:
    """None if it would take too long."""
    if question.order is None or not (chosen := _cutset(question, question.order, budget.nominal)):
        return None
    cutset, order, seconds = chosen
    sizes = question.residue.factors.sizes
    log_mass, marginals, ways = -math.inf, np.zeros(int(sizes[question.targets].sum())), sizes[cutset].prod()
    for number, states in enumerate(product(*map(range, sizes[cutset].tolist()))):
        if not budget.spend(seconds / ways):
            return None
        progress.report(f"conditioning on {len(cutset)} variables: {100 * number // ways}%")
        try:
            problem = _given(question, cutset, states)
            problem.check_constants()
            run = Propagation(problem, tree_along(problem.graph, order), question.targets)
            found = run.both_ways()
        except ImpossibleEvidence:
            continue
        log_mass = np.logaddexp(log_mass, run.log_mass)
        marginals += (found - marginals) * math.exp(run.log_mass - log_mass)
    if log_mass == -math.inf:
        raise ImpossibleEvidence(np.arange(len(sizes)))
    return Estimate("cutset conditioning", np.array([log_mass]) if question.wants_mass else marginals, 0.0)


def _given(question: Question, cutset: Ints, states: tuple[int, ...]) -> Problem:
    evidence = question.no_evidence
    evidence[cutset] = states
    return reduce(question.residue.factors, evidence, question.targets, Goal.MASS)


def _cutset(question: Question, order: Ints, most_seconds: float) -> tuple[Ints, Ints, float] | None:
    """Take the variable that is in the most cells until the tree fits. Returns them, the order, and the seconds."""
    factors, cutset = question.residue.factors, np.empty(0, np.int64)
    whole = _given(question, cutset, ()).graph
    overhead, best = _PLACE_SECONDS * len(factors.scope), None
    while (ways := math.prod(factors.sizes[cutset].tolist())) * overhead < most_seconds:
        graph = whole.without(cutset)
        tree, afresh = tree_along(graph, order), first_plan(graph).tree
        if afresh and afresh.work < tree.work:
            tree, order = afresh, afresh.order
        seconds = ways * (overhead + seconds_for(tree))
        if seconds > (best[2] if best else 8 * most_seconds) or not len(graph.variables):
            break
        if tree.cost.bytes <= question.memory and seconds < most_seconds:
            best = cutset, order, seconds
        cutset = np.append(cutset, _most_crowded(tree, factors.sizes))
    return best


def _most_crowded(tree: Tree, sizes: Ints) -> int:
    cliques = tree.cliques
    lengths = cliques.end[: len(cliques.start)] - cliques.start
    cells = sums_by(cliques.members[runs(cliques.start, lengths)], np.repeat(cliques.cells, lengths), len(sizes))
    return int(cells.argmax())
