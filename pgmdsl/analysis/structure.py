"""What a ground network's structure guarantees: by its graph, its deterministic CPDs, a context, and cases."""

from collections.abc import Mapping
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple, cast

import numpy as np

from pgmdsl.analysis.contexts import Reduced, Reducer
from pgmdsl.analysis.opaque import Opaque
from pgmdsl.analysis.separation import Search, Separator, ids
from pgmdsl.analysis.web import CUT, DETACHED, web_of_network
from pgmdsl.arrays import Ints, offsets
from pgmdsl.diagnostics import Span, error
from pgmdsl.network.factors import Role
from pgmdsl.network.graph import Graph
from pgmdsl.query.situation import Situation

MOST_CASES = 1024
_FEWEST_CASES = 16
_LINKS_IN_ALL_CASES = 50_000_000  # so that a large network tries fewer cases


class Outcome(NamedTuple):
    shown_by: str | None  # "graph", "context" or "cases"; None if nothing shows the independence
    search: Search | None = None  # then, one that found a trail
    case: Mapping[int, int] = {}  # the values of bare conditions that it took, if they make it another trail
    is_cut_short: bool = False  # some conditions were not split into cases


class Structure:
    def __init__(self, situation: Situation) -> None:
        self.situation = situation
        self._graph = Graph(situation.factors, situation.network.named_count)
        self._opaque = Opaque(situation, self._graph)
        self._web, self._is_held = web_of_network(situation, self._opaque.mask)

    @cached_property
    def separator(self) -> Separator:
        web, graph = self._web, self._graph
        is_function = web.is_function & (web.variable.take(web.start[1:] - 1, mode="clip") >= graph.named_count)
        plain = web._replace(is_function=is_function) if len(web.variable) else web
        return Separator(plain, graph.named_count, lambda helpers: graph.parents(helpers).second)

    @cached_property
    def _reducer(self) -> Reducer:
        return Reducer(self._web, self.situation.factors, self._opaque.mask, self._is_held)

    def _reduced(self, case: Mapping[int, int]) -> Reduced | None:
        situation = self.situation
        fixed = np.flatnonzero(situation.states >= 0)
        context = dict(zip(fixed.tolist(), situation.states[fixed].tolist())) | dict(case)
        if reduced := self._reducer.reduced(context, situation.factors_of(situation.evidence.weightings).tolist()):
            self._opaque.cut_unread(reduced.web, reduced.fixed)
        return reduced

    def _in_context(self, span: Span | None) -> Reduced:
        if (reduced := self._reduced({})) is None:
            raise error(span, "this context is impossible", "its probability is zero under the model; correct it")
        return reduced

    def independent(self, left: Ints, right: Ints, bare: Ints, span: Span | None = None) -> Outcome:
        known = ids(bare, np.flatnonzero(self.situation.states >= 0))
        reduced = self._in_context(span) if len(known) > len(bare) or self.situation.evidence.weightings else None
        if (search := Search.of(self._web, left, right, known, known)).is_separated:
            return Outcome("graph")
        if reduced and (search := _search(reduced, left, right, bare)).is_separated:
            return Outcome("context")
        return self._by_cases(search, left, right, bare)

    def _by_cases(self, first: Search, left: Ints, right: Ints, bare: Ints) -> Outcome:
        """Depth first, so that a "no" needs few cases. A case that fails is split further, if it can be."""
        sizes, waiting, case = self.situation.factors.sizes, list[dict[int, int]](), dict[int, int]()
        most = min(MOST_CASES, max(_FEWEST_CASES, _LINKS_IN_ALL_CASES // max(1, len(self._web.variable))))
        splittable, search = np.unique(bare[sizes[bare] > 1]), cast("Search | None", first)
        for room in range(most, -1, -1):
            if search and not search.is_separated:
                rest = np.setdiff1d(splittable, list(case), assume_unique=True)
                if not len(chosen := self._to_split(search, rest, room - len(waiting))):
                    is_same = np.array_equal(first.path, search.path)
                    return Outcome(None, search, {} if is_same else case, is_cut_short=bool(len(rest)))
                values = product(*(range(size - 1, -1, -1) for size in sizes[chosen].tolist()))
                waiting += [case | dict(zip(chosen.tolist(), each)) for each in values]
            if not waiting:
                break
            reduced = self._reduced(case := waiting.pop())
            search = reduced and _search(reduced, left, right, bare)
        return Outcome("cases")

    def _to_split(self, search: Search, rest: Ints, room: int) -> Ints:
        """As many as have `room` joint values at most: all that are left, those beside the trail, or one of these."""
        sizes = self.situation.factors.sizes

        def fit(variables: Ints) -> bool:
            return len(variables) < 64 and prod(sizes[variables].tolist()) <= room

        if not len(rest) or fit(rest):
            return rest
        lowest = np.where(search.roll.below, search.roll.below - 1, np.arange(len(sizes)))
        while not np.array_equal(lower := lowest[lowest], lowest):  # to whatever opens each collider
            lowest = lower
        beside = self._graph.scopes(np.unique(search.roll.via[search.path[1:]]).astype(np.int64)).second
        near = np.intersect1d(rest, ids(lowest[search.path // 3], beside))
        smallest = near[np.argsort(sizes[near], kind="stable")[:1]]
        return near if fit(near) else smallest if fit(smallest) else near[:0]

    def without_spurious(self, span: Span | None) -> Situation:
        """The network with the links gone that its context makes spurious. Only its graph has a meaning."""
        reduced, factors = self._in_context(span), self.situation.factors
        is_kept = reduced.web.link & (CUT | DETACHED) == 0
        is_kept[reduced.unspurious] = is_kept[self._web.entries(np.flatnonzero(factors.role == Role.DELETED))] = True
        is_kept[factors.scope_start[1:][factors.role <= Role.FUNCTION] - 1] = True
        starts = offsets(is_kept)[factors.scope_start]
        return self.situation._replace(factors=factors._replace(scope_start=starts, scope=factors.scope[is_kept]))


def _search(reduced: Reduced, left: Ints, right: Ints, bare: Ints) -> Search:
    return Search.of(reduced.web, left, right, ids(bare, reduced.fixed.keys()), ids(bare, reduced.weighted))
