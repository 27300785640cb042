"""Elimination orders, the chordal graphs that they give, and maximal cliques."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import inf
from typing import NamedTuple

import numpy as np

from pgmdsl.analysis.graph import MOST_EDGES, MixedGraph, unordered
from pgmdsl.analysis.potentials import Scope, TooWide
from pgmdsl.analysis.summing import greedy_order
from pgmdsl.arrays import offsets
from pgmdsl.diagnostics import error
from pgmdsl.infer.ordering import MIN_FILL, Attempt, eliminate
from pgmdsl.infer.plan import best_plan
from pgmdsl.infer.problem import Graph
from pgmdsl.network.graph import Pairs

MOST_CLIQUES = 2_000_000
_SMALL_CLIQUE = 2**12  # cells. With none larger, it is not worth looking for a better order than min-fill's.
_MOST_STEPS = 2e8
_MOST_SEARCHED = 500_000_000  # neighbours of the ends of edges; one clique of 1,000 variables has so many


def elimination_order(scopes: Sequence[Scope], sizes: Sequence[int], most_cells: float = inf) -> list[int]:
    """All the variables. The order adds no edge to a chordal graph. It may raise `TooWide`."""
    count, scopes = len(sizes), [scope for scope in scopes if scope]
    bounds = offsets(np.array(list(map(len, scopes)), np.int64))
    scope = np.array([variable for scope in scopes for variable in scope], np.int64)
    weights, none = np.array(sizes, np.int64).clip(min=2), np.zeros(count, np.bool_)
    graph = Graph(weights, np.arange(count), none, np.full(count, -1), bounds, scope)
    first = eliminate(graph, Attempt(MIN_FILL, 0, inf, _MOST_STEPS))
    best, largest = first.elimination, inf if first.remaining else first.largest
    if largest > _SMALL_CLIQUE and (tree := best_plan(graph, None).tree) and tree.cost.largest < largest:
        best, largest = tree.elimination, tree.cost.largest
    if largest == inf:
        scopes += ((each,) for each in range(count))
        return list(greedy_order(scopes, range(count), weights.tolist(), most_cells))
    order: list[int] = np.argsort(best.step_of).tolist()
    return order


def elimination_cliques(scopes: Iterable[Scope], order: Sequence[int]) -> Iterator[Scope]:
    """For each variable in turn: its neighbours when it is eliminated, latest first, and then itself."""
    step_of = {variable: step for step, variable in enumerate(order)}
    waiting = {step: {step} for step in range(len(order))}
    for scope in scopes:
        if steps := {step_of[variable] for variable in scope}:
            waiting[min(steps)] |= steps
    for step in range(len(order)):
        steps = waiting.pop(step)
        yield tuple(order[each] for each in sorted(steps, reverse=True))
        if later := steps - {step}:
            waiting[min(later)] |= later


class Triangulation(NamedTuple):
    graph: MixedGraph
    order: Sequence[int]
    cliques: list[Scope]  # the maximal ones, in ascending order


def triangulated(graph: MixedGraph, order: Sequence[int] | None) -> Triangulation:
    """The chordal graph that eliminating from an undirected one gives."""
    edges, ends, others = graph.lines.rows(), list[int](), list[int]()
    too_many = error(None, f"the chordal graph is too dense: the limit is {MOST_EDGES:,} edges", "take a smaller part")
    try:
        order = elimination_order(edges, [2] * len(graph.names)) if order is None else order
    except TooWide:
        raise too_many from None
    maximal, held = list[Scope](), set[tuple[int, int]]()
    for *later, variable in elimination_cliques(edges, order):
        if (variable, len(later) + 1) not in held:
            maximal.append(tuple(sorted((*later, variable))))
        held.update((first, len(later)) for first in later[-1:])  # Its clique, if it has no more members, is in this.
        ends += [variable] * len(later)
        others += later
        if len(ends) > MOST_EDGES:
            raise too_many
    lines = unordered(Pairs(np.array(ends, np.int64), np.array(others, np.int64)))
    return Triangulation(replace(graph, lines=lines), order, sorted(maximal))


def maximal_cliques(graph: MixedGraph) -> list[Scope]:
    """Of an undirected graph, in ascending order."""
    import networkx as nx

    degrees = np.bincount(np.concatenate(graph.lines))
    if np.minimum(degrees[graph.lines.first], degrees[graph.lines.second]).sum() > _MOST_SEARCHED:
        raise error(None, "the graph is too dense to search for its cliques", "take a smaller part")
    undirected: nx.Graph[int] = nx.empty_graph(len(graph.names))
    undirected.add_edges_from(graph.lines.rows())
    cliques = list(islice(nx.find_cliques(undirected), MOST_CLIQUES + 1))
    if len(cliques) > MOST_CLIQUES:
        raise error(None, f"the graph has more than {MOST_CLIQUES:,} maximal cliques", "take a smaller part")
    return sorted(tuple(sorted(clique)) for clique in cliques)
