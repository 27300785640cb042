"""Separation in a graph or a network: statements, blankets and minimal separators."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from pgmdsl.analysis.ball import Path, Roll, rolled
from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.analysis.trails import Trail, trail_of
from pgmdsl.analysis.web import Web, web_of_graph
from pgmdsl.arrays import Ints, Mask

Variables: TypeAlias = "Ints | Collection[int]"
NONE = np.empty(0, np.int64)


def ids(*groups: Variables) -> Ints:
    arrays = (each if isinstance(each, np.ndarray) else np.fromiter(each, np.int64) for each in groups)
    return np.concatenate([NONE, *arrays])


class Search(NamedTuple):
    """A search for an active path."""

    web: Web
    roll: Roll
    path: Path

    @staticmethod
    def of(web: Web, left: Variables, right: Variables, known: Variables, weighted: Variables) -> "Search":
        return Search(web, *rolled(web, ids(left), ids(right), ids(known), ids(weighted)))

    @property
    def is_separated(self) -> bool:
        return not len(self.path.variables)

    def trail(self, is_shown: Mask) -> Trail:
        return trail_of(self.web, self.roll, self.path, is_shown)


@dataclass(frozen=True)
class Separator:
    """Separation by the graph alone. The first `count` variables are named, and the rest are helpers."""

    web: Web  # only helpers are functions here
    count: int
    named_inputs: Callable[[Ints], Ints] = lambda _: NONE  # of some helpers

    @staticmethod
    def of_graph(graph: MixedGraph) -> "Separator":
        return Separator(web_of_graph(graph), len(graph.names))

    def search(self, left: Variables, right: Variables, given: Variables) -> Search:
        return Search.of(self.web, left, right, given, given)

    def holds(self, left: Variables, right: Variables, given: Variables) -> bool:
        return self.search(left, right, given).is_separated

    def separated_from(self, left: Variables, given: Variables) -> Ints:
        roll = self.search(left, NONE, given).roll
        return np.flatnonzero((~roll.is_reached & (roll.known == 0))[: self.count])

    def boundary(self, variables: Variables, among: Variables, also_weighted: Variables = NONE) -> Ints:
        """The fewest of `among` that separate these variables from the others of them."""
        touched = np.flatnonzero(Search.of(self.web, variables, NONE, among, ids(among, also_weighted)).roll.is_touched)
        if len(touched) and touched[-1] >= self.count:
            return np.union1d(touched[touched < self.count], self.named_inputs(touched[touched >= self.count]))
        return touched

    def blanket(self, variables: Variables) -> Ints:
        is_other = np.ones(self.count, bool)
        is_other[ids(variables)] = False
        return self.boundary(variables, np.flatnonzero(is_other))

    def minimal(self, left: Variables, right: Variables, given: Variables) -> Ints | None:
        """What to add to `given` to separate the two sides, with nothing to spare; None if nothing does.

        If anything does, their ancestors do. Of those it keeps what the left reaches, then what the right does.
        """
        ends = ids(left, right, given)
        is_ancestor = self.search(NONE, NONE, ends).roll.below[: self.count] > 0
        is_ancestor[ends] = False
        found = np.flatnonzero(is_ancestor)
        if not self.holds(left, right, ids(found, given)):
            return None
        for side in (left, right):
            found = np.intersect1d(found, self.boundary(side, ids(found, given), ends))
        return found
