"""A graph on its own: a DAG, a Markov graph, a chain graph or a class PDAG."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from typing import TYPE_CHECKING

import numpy as np

from pgmdsl.arrays import Ints
from pgmdsl.diagnostics import error
from pgmdsl.network.graph import Pairs, cliques, distinct

if TYPE_CHECKING:
    import networkx as nx

MOST_EDGES = 20_000_000  # networkx takes some 200 bytes for each


def as_pairs(rows: Iterable[tuple[int, int]]) -> Pairs:
    first, second = np.array(list(rows), np.int64).reshape(-1, 2).T
    return Pairs(first, second)


def unordered(*parts: Pairs) -> Pairs:
    """Each pair once, the lower first."""
    return distinct(*(Pairs(np.minimum(*part), np.maximum(*part)) for part in parts))


def bounded_cliques(scopes: Pairs) -> Pairs:
    """Each two variables that share a scope. Too many are an error."""
    sizes = np.bincount(scopes.first)
    if (count := int((sizes * (sizes - 1) // 2).sum())) > MOST_EDGES:
        message = f"the undirected graph has up to {count:,} edges; the limit is {MOST_EDGES:,}"
        raise error(None, message, "a factor or a CPD joins every two of its variables: ground a part of the data")
    return cliques(scopes)


def components(count: int, pairs: Pairs) -> Ints:
    """For each node, the lowest node that the pairs join it to."""
    lowest = np.arange(count)
    while len((pairs := pairs.where(lowest[pairs.first] != lowest[pairs.second])).first):
        ends = lowest[pairs.first], lowest[pairs.second]
        np.minimum.at(lowest, np.maximum(*ends), np.minimum(*ends))
        while not np.array_equal(lower := lowest[lowest], lowest):
            lowest = lower
    return lowest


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
    def component_of(self) -> Ints:
        return components(len(self.names), self.lines)

    @cached_property
    def order(self) -> list[int]:
        """Parents first, and the nodes that lines join side by side. A cycle with an arrow in it is an error."""
        home = self.component_of.tolist()
        sorter, ready, rank = TopologicalSorter(dict.fromkeys(home, ())), list[int](), dict[int, int]()
        arrows = {(home[tail], home[head]): (tail, head) for tail, head in self.arrows.rows()}
        for tail, head in arrows:
            sorter.add(head, tail)
        try:
            sorter.prepare()
        except CycleError as cycle:
            tail, head = arrows[tuple(cycle.args[1][:2])]
            message = f"the graph has a cycle through {self.names[tail]} -> {self.names[head]}"
            raise error(None, message, "no path along arrows and lines may lead back to an arrow's tail") from None
        while sorter.is_active():
            for each in sorter.get_ready():
                heappush(ready, each)
            sorter.done(lowest := heappop(ready))
            rank[lowest] = len(rank)
        return sorted(range(len(home)), key=lambda node: rank[home[node]])

    def descendants(self, node: int) -> set[int]:
        """Those at the end of a path that goes along at least one arrow, and against none."""
        component = reached([node], self.neighbours)
        return reached(component, self.children, self.neighbours) - component

    def moral(self) -> MixedGraph:
        """The parents of each node, or of nodes that lines join, are married."""
        marriages = bounded_cliques(distinct(Pairs(self.component_of[self.arrows.second], self.arrows.first)))
        return MixedGraph(self.names, distinct(), unordered(self.arrows, self.lines, marriages))

    def unjoined(self, pairs: Pairs) -> Pairs:
        """Those of the pairs that no edge joins."""
        keys = [np.minimum(*each) * len(self.names) + np.maximum(*each) for each in (pairs, self.arrows, self.lines)]
        return pairs.where(~np.isin(keys[0], np.append(*keys[1:])))

    def renumbered(self, names: Sequence[str]) -> MixedGraph:
        """The same edges, among these names, which include its own."""
        position = {name: at for at, name in enumerate(names)}
        new = np.array([position[name] for name in self.names], np.int64)
        arrows, lines = (Pairs(new[each.first], new[each.second]) for each in (self.arrows, self.lines))
        return MixedGraph(names, distinct(arrows), unordered(lines))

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
