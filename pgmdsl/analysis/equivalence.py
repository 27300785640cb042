"""Classes of DAGs that have the same independences, and the PDAG that stands for one."""

from collections import deque
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import combinations

from pgmdsl.analysis.graph import MixedGraph, reached


class Pattern:
    """A skeleton whose edges are being given their directions."""

    def __init__(self, adjacent: list[set[int]]) -> None:
        self.adjacent = adjacent
        self.neighbours = [set(each) for each in adjacent]
        self.parents: list[set[int]] = [set() for _ in adjacent]
        self.children: list[set[int]] = [set() for _ in adjacent]

    def direct(self, tail: int, head: int) -> None:
        self.neighbours[tail].discard(head)
        self.neighbours[head].discard(tail)
        self.parents[head].add(tail)
        self.children[tail].add(head)

    def would_close_a_cycle(self, tail: int, head: int) -> bool:
        return tail in reached([head], self.children)

    def complete(self, may_conflict: bool = False) -> None:
        """Apply the three rules until none does."""
        waiting = deque(node for node, each in enumerate(self.neighbours) if each)
        queued = set(waiting)
        while waiting:
            queued.remove(node := waiting.popleft())
            for other in sorted(self.neighbours[node]):
                for tail, head in ((node, other), (other, node)):
                    if self._is_compelled(tail, head) and not (may_conflict and self.would_close_a_cycle(tail, head)):
                        self.direct(tail, head)
                        waiting += (new := {tail, head} - queued)
                        queued |= new
                        break

    def _is_compelled(self, tail: int, head: int) -> bool:
        """The other way would make a new immorality, a cycle, or one of the two."""
        if not self.parents[tail] <= self.adjacent[head] or not self.children[tail].isdisjoint(self.parents[head]):
            return True
        between = self.neighbours[tail] & self.parents[head]
        return any(other not in self.adjacent[one] for one, other in combinations(between, 2))

    def arrows(self) -> Iterator[tuple[int, int]]:
        return _pairs(self.children)

    def lines(self) -> Iterator[tuple[int, int]]:
        return _pairs(self.neighbours)


def _pairs(groups: Iterable[set[int]]) -> Iterator[tuple[int, int]]:
    return ((node, other) for node, group in enumerate(groups) for other in group)


def immoral_arrows(graph: MixedGraph) -> set[tuple[int, int]]:
    """Those whose head has another parent that is not adjacent to their tail."""
    return {
        (tail, head)
        for head, parents in enumerate(graph.parents)
        for tail in parents
        if len(parents & graph.adjacent[tail]) < len(parents) - 1
    }


def class_of(dag: MixedGraph) -> MixedGraph:
    pattern = Pattern(dag.adjacent)
    for tail, head in immoral_arrows(dag):
        pattern.direct(tail, head)
    pattern.complete()
    return MixedGraph.of(dag.names, pattern.arrows(), pattern.lines())


def extension(graph: MixedGraph) -> tuple[MixedGraph, list[int]]:
    """A DAG with the same skeleton and immoralities, by taking away nodes that can be sinks.

    Also the nodes that are left when none can be, in which case there is no such DAG, and the one returned has more
    immoralities.
    """
    if not len(graph.lines.first):
        return graph, []
    adjacent, children = [set(each) for each in graph.adjacent], [set(each) for each in graph.children]
    left, arrows, stuck = set(range(len(adjacent))), list[tuple[int, int]](), list[int]()
    waiting, queued = deque(sorted(left, reverse=True)), set(left)
    childless = [-node for node in waiting if not children[node]]  # a heap, with the highest on top

    def can_be_sink(node: int) -> bool:
        lines = adjacent[node] - graph.parents[node]
        return not children[node] and all(
            len(adjacent[node] & adjacent[each]) == len(adjacent[node]) - 1 for each in lines
        )

    while left:
        if waiting:
            queued.remove(node := waiting.popleft())
            if not can_be_sink(node):
                continue
        else:
            stuck, node = stuck or sorted(left), -heappop(childless)
            if node not in left:
                continue
        left.remove(node)
        for other in adjacent[node]:
            arrows.append((other, node))
            adjacent[other].remove(node)
            if node in children[other]:
                children[other].remove(node)
                if not children[other]:
                    heappush(childless, -other)
        waiting += sorted(new := adjacent[node] - queued)
        queued |= new
    return MixedGraph.of(graph.names, arrows), stuck
