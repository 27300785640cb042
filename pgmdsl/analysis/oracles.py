"""What answers the questions of independence that the search for a graph asks."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np

from pgmdsl import progress
from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.analysis.separation import NONE, Separator, ids
from pgmdsl.arrays import Ints
from pgmdsl.diagnostics import error
from pgmdsl.query.settings import Provenance

Nodes: TypeAlias = Collection[int]  # positions among an oracle's names
MOST_VARIABLES = 5_000
MOST_EXHAUSTED = 10
_MOST_PAIRS = 200_000


class Skeleton(NamedTuple):
    adjacent: list[set[int]]
    witnesses: dict[tuple[int, int], set[int]]  # a pair that is left out has all its common neighbours for witness

    def join(self, x: int, y: int) -> None:
        self.adjacent[x].add(y)
        self.adjacent[y].add(x)


class Oracle(ABC):
    has_sampling_error = False
    is_generic = False  # whether it is known to have no independences but those of some graph

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    @property
    @abstractmethod
    def provenance(self) -> Provenance: ...

    @abstractmethod
    def holds(self, left: Nodes, right: Nodes, given: Nodes) -> bool: ...

    @abstractmethod
    def candidates(self, node: int, among: Nodes) -> list[int]:
        """Some of these that separate the node from the others of them. The least needed come first."""

    @abstractmethod
    def skeleton(self, most_given: int | None) -> Skeleton:
        """The pairs that nothing separates, provided that there is a perfect map."""

    def boundary(self, node: int, among: Nodes) -> set[int]:
        """The same with none to spare. By weak union, one that is needed now stays needed."""
        kept = set(candidates := self.candidates(node, among))
        for other in candidates:
            if self.holds([node], [other], kept - {other}):
                kept.remove(other)
        return kept

    def unscreened(self, node: int, among: Nodes, given: set[int]) -> set[int]:
        """Some of `among` that the node depends on in spite of `given`, which is part of it; empty if none."""
        others = set(self.candidates(node, among)) - given
        return set() if not others or self.holds([node], others, given) else others

    def lost_edges(self, dag: MixedGraph) -> list[tuple[int, int]]:
        """The pairs whose witness in the last skeleton was a mistake, as this DAG on that skeleton shows."""
        return []

    def has_zeros(self, node: int) -> bool:
        """Whether the other variables can rule out a value of this one."""
        return False

    @property
    def is_small(self) -> bool:
        """Whether every statement can be tried."""
        return len(self.names) <= MOST_EXHAUSTED and not self.has_sampling_error

    def others(self, node: int) -> list[int]:
        return [*range(node), *range(node + 1, len(self.names))]

    @cached_property
    def blankets(self) -> list[set[int]]:
        """For each node, candidates among all the others."""
        return [set(self.candidates(node, self.others(node))) for node in range(len(self.names))]


class GraphOracle(Oracle):
    """Separation among some of a graph's variables. The others are hidden."""

    is_generic = True

    def __init__(self, separator: Separator, variables: Ints, names: Sequence[str]) -> None:
        super().__init__(names)
        self._separator, self._variables = separator, variables
        self._node_of = np.full(len(separator.web.first_use), -1)
        self._node_of[variables] = np.arange(len(variables))

    @property
    def provenance(self) -> Provenance:
        return Provenance("separation")

    def _ids(self, nodes: Nodes) -> Ints:
        return self._variables[ids(nodes)]

    def holds(self, left: Nodes, right: Nodes, given: Nodes) -> bool:
        return self._separator.holds(self._ids(left), self._ids(right), self._ids(given))

    def candidates(self, node: int, among: Nodes) -> list[int]:
        return list(self._node_of[self._separator.boundary(self._ids([node]), self._ids(among))].tolist())

    def boundary(self, node: int, among: Nodes) -> set[int]:
        return set(self.candidates(node, among))

    def witness(self, x: int, y: int, most_given: int | None) -> set[int] | None:
        """If anything separates two variables, their ancestors do."""
        is_above = self._separator.search(NONE, NONE, self._ids([x, y])).roll.below[self._variables] > 0
        above = set(np.flatnonzero(is_above).tolist()) - {x, y}
        return above if GraphOracle.holds(self, [x], [y], above) else None

    def skeleton(self, most_given: int | None) -> Skeleton:
        """Two variables that are not in each other's blankets have a blanket for witness."""
        blankets = self.blankets
        pairs = [(x, y) for x, blanket in enumerate(blankets) for y in sorted(blanket) if x < y and x in blankets[y]]
        if len(pairs) > _MOST_PAIRS:
            message = f"{len(pairs):,} pairs of variables need a witness; the limit is {_MOST_PAIRS:,}"
            raise error(None, message, "name fewer variables; `class` takes a DAG of any size")
        found = Skeleton([set() for _ in blankets], {})
        for done, (x, y) in enumerate(pairs):
            progress.report(f"looking for witnesses: {done:,} of {len(pairs):,} pairs")
            if (witness := self.witness(x, y, most_given)) is None:
                found.join(x, y)
            else:
                found.witnesses[x, y] = witness
        return found


def require_few(count: int) -> None:
    if count > MOST_VARIABLES:
        message = f"this is about {count:,} variables; the limit is {MOST_VARIABLES:,}"
        raise error(None, message, "name fewer, or ground a part of the data")


def subsets(pool: Iterable[int], most: int | None = None) -> Iterable[tuple[int, ...]]:
    """The smaller first."""
    pool = sorted(pool)
    sizes = range(1 + (len(pool) if most is None else min(most, len(pool))))
    return (each for size in sizes for each in combinations(pool, size))
