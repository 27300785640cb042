"""A network on a given graph with nothing yet in its tables, for fitting to cases."""

from collections.abc import Sequence
from math import prod

import numpy as np

from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.analysis.triangulation import maximal_cliques
from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import Source, Span, error, listing
from pgmdsl.limits import MOST_TABLE_CELLS
from pgmdsl.model.imported import TableFactor, TableNetwork, TableNode

_NOWHERE = Span(Source("<graph>", ""), 0, 0)


def uniform_tables(graph: MixedGraph, states: Sequence[tuple[str, ...]]) -> TableNetwork:
    """A CPD for each node of a DAG, or a factor for each maximal clique of an undirected graph."""

    def named(scope: Sequence[int]) -> tuple[str, ...]:
        return tuple(graph.names[node] for node in scope)

    def table(scope: Sequence[int], value: float) -> Floats:
        if prod(shape := [len(states[node]) for node in scope]) > MOST_TABLE_CELLS:
            message = f"a table over {listing(named(scope))} would have more than {MOST_TABLE_CELLS:,} cells"
            raise error(None, message, "name fewer variables, or save the graph's edges as a table")
        return np.full(shape, value)

    def node(at: int) -> TableNode:
        parents = sorted(graph.parents[at])
        cpd = None if len(graph.lines.first) else table([*parents, at], 1 / len(states[at]))
        return TableNode(graph.names[at], states[at], named(parents), cpd, _NOWHERE)

    cliques = maximal_cliques(graph) if len(graph.lines.first) else ()
    factors = [TableFactor(named(scope), table(scope, 0.0), _NOWHERE) for scope in cliques]
    return TableNetwork(list(map(node, range(len(states)))), factors)
