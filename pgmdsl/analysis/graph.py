"""A graph on its own: a DAG, a Markov graph, a chain graph or a class PDAG."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pgmdsl.diagnostics import error
from pgmdsl.network.graph import Pairs, cliques, distinct

if TYPE_CHECKING:
    import networkx as nx


def as_pairs(rows: Iterable[tuple[int, int]]) -> Pairs:
    first, second = np.array(list(rows), np.int64).reshape(-1, 2).T
    return Pairs(first, second)


def unordered(*parts: Pairs) -> Pairs:
    """Each pair once, the lower first."""
    return distinct(*(Pairs(np.minimum(*part), np.maximum(*part)) for part in parts))


def _grouped(count: int, *parts: Pairs) -> list[set[int]]:
    groups: list[set[int]] = [set() for _ in range(count)]
    for part in parts:
        for owner, member in part.rows():
            groups[owner].add(member)
    return groups


def _turned(pairs: Pairs) -> Pairs:
    return Pairs(pairs.second, pairs.first)


@dataclass(frozen=True, eq=False)
class MixedGraph:
    names: Sequence[str]
    arrows: Pairs  # (tail, head), as positions among the names; sorted, and each once
    lines: Pairs  # (lower, higher); likewise

    @staticmethod
    def of(
        names: Sequence[str], arrows: Iterable[tuple[int, int]] = (), lines: Iterable[tuple[int, int]] = ()
    ) -> MixedGraph:
        return MixedGraph(names, distinct(as_pairs(arrows)), unordered(as_pairs(lines)))

    @cached_property
    def parents(self) -> list[set[int]]:
        return _grouped(len(self.names), _turned(self.arrows))

    @cached_property
    def children(self) -> list[set[int]]:
        return _grouped(len(self.names), self.arrows)

    @cached_property
    def neighbours(self) -> list[set[int]]:
        """Along lines only."""
        return _grouped(len(self.names), self.lines, _turned(self.lines))

    @cached_property
    def adjacent(self) -> list[set[int]]:
        return [one | two | three for one, two, three in zip(self.parents, self.children, self.neighbours)]

    def boundary(self, node: int) -> set[int]:
        return self.parents[node] | self.neighbours[node]

    @cached_property
    def component_of(self) -> list[int]:
        """For each node, the lowest node that lines join it to."""
        lowest = [-1] * len(self.names)
        for node in range(len(lowest)):
            if lowest[node] < 0:
                for member in reached([node], self.neighbours):
                    lowest[member] = node
        return lowest

    @cached_property
    def order(self) -> list[int]:
        """Parents first, and the nodes that lines join side by side. A cycle with an arrow in it is an error."""
        import networkx as nx

        home = self.component_of
        between: nx.DiGraph[int] = nx.DiGraph()
        between.add_nodes_from(home)
        between.add_edges_from((home[tail], home[head], {"ends": (tail, head)}) for tail, head in self.arrows.rows())
        try:
            rank = {each: at for at, each in enumerate(nx.lexicographical_topological_sort(between))}
        except nx.NetworkXUnfeasible:
            tail, head = between.edges[nx.find_cycle(between)[0]]["ends"]
            message = f"the graph has a cycle through {self.names[tail]} -> {self.names[head]}"
            raise error(None, message, "no path along arrows and lines may lead back to an arrow's tail") from None
        return sorted(range(len(home)), key=lambda node: rank[home[node]])

    def descendants(self, node: int) -> set[int]:
        """Those at the end of a path that goes along at least one arrow, and against none."""
        component = reached([node], self.neighbours)
        return reached(component, self.children, self.neighbours) - component

    def moral(self) -> MixedGraph:
        """The parents of each node, or of nodes that lines join, are married."""
        homes = np.array(self.component_of, np.int64)[self.arrows.second] if len(self.lines.first) else None
        marriages = cliques(distinct(Pairs(self.arrows.second if homes is None else homes, self.arrows.first)))
        return MixedGraph(self.names, distinct(), unordered(self.arrows, self.lines, marriages))

    def renumbered(self, names: Sequence[str]) -> MixedGraph:
        """The same edges, among these names, which include its own."""
        position = {name: at for at, name in enumerate(names)}
        new = np.array([position[name] for name in self.names], np.int64)
        arrows, lines = (Pairs(new[each.first], new[each.second]) for each in (self.arrows, self.lines))
        return MixedGraph(names, distinct(arrows), unordered(lines))

    def edges(self) -> Iterator[tuple[str, str, str]]:
        for mark, pairs in (("->", self.arrows), ("--", self.lines)):
            yield from ((self.names[first], mark, self.names[second]) for first, second in pairs.rows())

    def to_networkx(self) -> nx.Graph[str]:
        """Undirected if it has only lines. Among arrows, a line is an edge each way."""
        import networkx as nx

        graph: nx.Graph[str] = nx.Graph() if len(self.lines.first) and not len(self.arrows.first) else nx.DiGraph()
        graph.add_nodes_from(self.names)
        for pairs in (self.arrows, self.lines, _turned(self.lines)):
            graph.add_edges_from((self.names[tail], self.names[head]) for tail, head in pairs.rows())
        return graph


def reached(starts: Iterable[int], *steps: Sequence[set[int]]) -> set[int]:
    """The starts, and all that any of these steps lead to from them."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        node = waiting.pop()
        for step in steps:
            waiting += (new := step[node] - found)
            found |= new
    return found
