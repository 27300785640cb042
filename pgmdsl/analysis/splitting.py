"""Reasoning by cases: an independence holds given a variable if it holds in the context of each of its values."""

from collections.abc import Callable, Mapping
from itertools import product
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from pgmdsl.analysis.separation import Search, ids
from pgmdsl.arrays import Ints
from pgmdsl.network.graph import Graph

Case: TypeAlias = dict[int, int]  # states by variable
MOST_CASES = 1024
_FEWEST_CASES = 16
_LINKS_IN_ALL_CASES = 50_000_000  # so that a large network tries fewer cases
_DEEPEST_DESCENT = 2048


class Outcome(NamedTuple):
    shown_by: str | None  # "graph", "context" or "cases"; None if nothing shows the independence
    search: Search | None = None  # then, one that found a trail
    case: Mapping[int, int] = {}  # the values of bare conditions that it took, if they make it another trail
    is_cut_short: bool = False  # some conditions were not split into cases


class Cases:
    """`search_in` gives None for a case that is impossible."""

    def __init__(self, graph: Graph, bare: Ints, search_in: Callable[[Case], Search | None]) -> None:
        self._graph, self._sizes, self._search_in = graph, graph.factors.sizes, search_in
        self._is_splittable = np.zeros(len(self._sizes), bool)
        self._is_splittable[bare] = True
        self._is_splittable &= self._sizes > 1
        self._count = int(np.count_nonzero(self._is_splittable))

    def outcome(self, first: Search) -> Outcome:
        """Depth first, so that a "no" needs few cases. A case that fails is split further, if it can be."""
        most = min(MOST_CASES, max(_FEWEST_CASES, _LINKS_IN_ALL_CASES // max(1, len(first.web.variable))))
        waiting, case = list[Case](), Case()
        search: Search | None = first
        for room in range(most, -1, -1):
            if search and not search.is_separated:
                if not (chosen := self._to_split(search, case, room - len(waiting))):
                    is_cut_short = len(case) < self._count
                    if np.array_equal(first.path.variables, search.path.variables):
                        return Outcome(None, first, {}, is_cut_short)
                    return Outcome(None, search, case, is_cut_short)
                values = product(*(range(size - 1, -1, -1) for size in self._sizes[chosen].tolist()))
                waiting += [case | dict(zip(chosen, each)) for each in values]
            if not waiting:
                break
            search = self._search_in(case := waiting.pop())
        return Outcome("cases")

    def _to_split(self, search: Search, case: Case, room: int) -> list[int]:
        """As many as have `room` joint values at most: all that are left, those beside the trail, or one of these."""

        def unsplit(variables: Ints) -> list[int]:
            return [each for each in variables.tolist() if each not in case]

        def fit(variables: list[int]) -> bool:
            return len(variables) < 64 and prod(self._sizes[variables].tolist()) <= room

        if self._count - len(case) < 64 and fit(rest := unsplit(np.flatnonzero(self._is_splittable))):
            return rest
        beside = self._beside(search)
        if fit(near := unsplit(np.unique(beside[self._is_splittable[beside]]))) or not near:
            return near
        smallest = [min(near, key=self._sizes.__getitem__)]
        if len(near) > MOST_CASES or not fit(smallest):
            return []
        # One case of them all in which the trail stays active spares going down to it a variable at a time.
        probe = self._search_in(case | dict.fromkeys(near, 0))
        return [] if probe and np.array_equal(probe.path.variables, search.path.variables) else smallest

    def _beside(self, search: Search) -> Ints:
        """What the trail's factors read, and what opens its colliders."""
        lowest, below = search.path.variables[search.path.is_across], search.roll.below
        for _ in range(_DEEPEST_DESCENT):
            if np.array_equal(lower := below[lowest] - 1, lowest):
                break
            lowest = lower
        read = search.web.variable[search.web.entries(search.path.factors)]
        helpers = read[read >= self._graph.named_count]
        return ids(lowest, read, self._graph.parents(helpers).second if len(helpers) else helpers)
