"""I-maps: finding minimal ones, and checking that a graph is one."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pgmdsl import progress
from pgmdsl.analysis.equivalence import extension, immoral_arrows
from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.analysis.notation import statement_text
from pgmdsl.analysis.oracles import GraphOracle, Nodes, Oracle, require_few, subsets
from pgmdsl.analysis.separation import Separator


class Statement(NamedTuple):
    left: Nodes
    right: Nodes
    given: Nodes

    def written(self, names: Sequence[str]) -> str:
        return statement_text(self, names)


class Check(NamedTuple):
    """Whether a graph is an I-map."""

    failure: Statement | None  # what the graph claims, and does not hold
    is_complete: bool = True  # if not, only the local statements were tried, and zeros keep them from implying the rest


def oracle_of(graph: MixedGraph) -> GraphOracle:
    require_few(len(graph.names))
    return GraphOracle(Separator.of_graph(graph), np.arange(len(graph.names)), graph.names)


def minimal_imap(oracle: Oracle) -> MixedGraph:
    """For the order of the oracle's variables."""
    arrows = []
    for node, name in enumerate(oracle.names):
        progress.report(f"finding the parents of {name}")
        arrows += [(parent, node) for parent in oracle.boundary(node, range(node))]
    return MixedGraph.of(oracle.names, arrows)


def blanket_imap(oracle: Oracle) -> MixedGraph:
    nodes = range(len(oracle.names))
    return MixedGraph.of(oracle.names, lines=[(x, y) for x in nodes for y in oracle.boundary(x, oracle.others(x))])


def pairwise_imap(oracle: Oracle) -> MixedGraph:
    """Two blankets stand for all the other variables, and one does unless zeros let the rest determine the pair."""
    blankets = oracle.blankets

    def is_apart(x: int, y: int) -> bool:
        x, y = sorted((x, y), key=lambda node: len(blankets[node]))
        if oracle.holds([x], [y], blankets[x] - {y}):
            return True
        return oracle.has_zeros(y) and oracle.holds([x], [y], (blankets[x] | blankets[y]) - {x, y})

    pairs = [(x, y) for x, blanket in enumerate(blankets) for y in blanket if x < y and x in blankets[y]]
    return MixedGraph.of(oracle.names, lines=[pair for pair in pairs if not is_apart(*pair)])


def checked_imap(graph: MixedGraph, oracle: Oracle) -> Check:
    """The graph has the oracle's variables, in its order."""
    dag, stuck = extension(graph)
    if failure := _local_failure(graph if stuck else dag, oracle):
        return Check(failure)
    if not stuck or oracle.has_sampling_error or _shows_its_blankets(graph, oracle):
        return Check(None)
    if not any(map(oracle.has_zeros, range(len(oracle.names)))):
        return Check(None)
    if not oracle.is_small:
        return Check(None, is_complete=False)
    return Check(only_in(oracle_of(graph), oracle))


def _shows_its_blankets(graph: MixedGraph, oracle: Oracle) -> bool:
    """An undirected graph that has all the edges of the model's own moral graph is an I-map, whatever the zeros."""
    return not len(graph.arrows.first) and all(map(set.issubset, oracle.blankets, graph.neighbours))


def _local_failure(graph: MixedGraph, oracle: Oracle) -> Statement | None:
    """Each variable, given its boundary, against those in its own component and the earlier ones."""
    order, homes = graph.order, graph.component_of.tolist()
    ends = {homes[node]: at + 1 for at, node in enumerate(order)}
    for at, node in enumerate(order):
        progress.report(f"checking {oracle.names[node]}")
        among = order[:at] + order[at + 1 : ends[homes[node]]]
        if others := oracle.unscreened(node, among, graph.boundary(node)):
            return Statement([node], others, graph.boundary(node))
    return None


def only_in(one: Oracle, other: Oracle) -> Statement | None:
    """An independence that one has and the other has not. If there is one, there is one about two single variables."""
    return next((each for each in _elementary(len(one.names)) if one.holds(*each) and not other.holds(*each)), None)


def _elementary(count: int) -> Iterator[Statement]:
    for given in subsets(range(count)):
        yield from (Statement([x], [y], given) for x, y in combinations(sorted(set(range(count)) - set(given)), 2))


def difference(one: MixedGraph, other: MixedGraph) -> str | None:
    """Why two graphs on the same variables have not the same independences."""
    names, sides = one.names, ("first", "second")
    for x, (near, far) in enumerate(zip(one.adjacent, other.adjacent)):
        for y in sorted(near ^ far):
            return f"only the {sides[y in far]} joins {names[x]} and {names[y]}"
    (first, stuck), (second, stuck_too) = extension(one), extension(other)
    if not stuck and not stuck_too:
        own, theirs = immoral_arrows(first), immoral_arrows(second)
        for tail, head in sorted(own ^ theirs):
            dag = second if (tail, head) in theirs else first
            spouse = min(dag.parents[head] - dag.adjacent[tail] - {tail})
            immorality = f"{names[tail]} -> {names[head]} <- {names[spouse]}"
            return f"only the {sides[dag is second]} has the immorality {immorality}"
    elif len(one.arrows.first) or len(other.arrows.first):
        for side, claims, graph in zip(sides, (one, other), (other, one)):
            if failure := _local_failure(claims, oracle_of(graph)):
                return f"only the {side} has the independence {failure.written(names)}"
    return None
