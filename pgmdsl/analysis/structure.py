"""What a ground network's structure guarantees: by its graph, its deterministic CPDs, a context, and cases."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from pgmdsl.analysis.ball import KNOWN
from pgmdsl.analysis.contexts import Reduced, Reducer
from pgmdsl.analysis.opaque import Opaque
from pgmdsl.analysis.separation import Search, Separator, ids
from pgmdsl.analysis.splitting import Cases, Outcome
from pgmdsl.analysis.web import CUT, DETACHED, web_of_network
from pgmdsl.arrays import Ints, offsets
from pgmdsl.diagnostics import Span, error
from pgmdsl.network.factors import Role
from pgmdsl.network.graph import Graph
from pgmdsl.query.situation import Situation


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

        if (plain := Search.of(self._web, left, right, known, known)).is_separated:
            return Outcome("graph")

        def search_in(reduced: Reduced) -> Search:
            if _is_untouched(plain, reduced):
                return plain
            return Search.of(reduced.web, left, right, ids(bare, reduced.fixed.keys()), ids(bare, reduced.weighted))

        def search_case(case: Mapping[int, int]) -> Search | None:
            return search_in(in_case) if (in_case := self._reduced(case)) else None

        if (search := search_in(reduced) if reduced else plain).is_separated:
            return Outcome("context")
        return Cases(self._graph, bare, search_case).outcome(search)

    def without_spurious(self, span: Span | None) -> Situation:
        """The network with the links gone that its context makes spurious. Only its graph has a meaning."""
        reduced, factors = self._in_context(span), self.situation.factors
        is_kept = reduced.web.link & (CUT | DETACHED) == 0
        is_kept[reduced.unspurious] = is_kept[self._web.entries(np.flatnonzero(factors.role == Role.DELETED))] = True
        is_kept[factors.scope_start[1:][factors.role <= Role.FUNCTION] - 1] = True
        starts = offsets(is_kept)[factors.scope_start]
        return self.situation._replace(factors=factors._replace(scope_start=starts, scope=factors.scope[is_kept]))


def _is_untouched(search: Search, reduced: Reduced) -> bool:
    """Whether a trail plainly stays active, which spares a search of the whole network."""
    web, path = reduced.web, search.path
    entries, passed = web.entries(path.factors), path.variables[~path.is_across]
    computed = web.variable[web.start[np.flatnonzero(web.is_function != search.web.is_function) + 1] - 1]
    return (
        np.array_equal(web.link[entries], search.web.link[entries])
        and bool((search.roll.known[path.variables[path.is_across]] == KNOWN).all())
        and not (search.roll.is_computed[passed] | np.isin(passed, ids(computed, reduced.fixed.keys()))).any()
    )
