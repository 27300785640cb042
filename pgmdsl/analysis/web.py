"""Variables and factors with the links between them, in the one form that every kind of separation works on.

A factor is normalised over the variables *inside* it: a CPD over its child, and a component's factors together over
the component's variables. A *loose* factor is not normalised, so it acts as an observed child of its variables.
"""

from typing import NamedTuple

import numpy as np

from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.arrays import Ints, Mask, offsets, runs
from pgmdsl.kernels import Kernel
from pgmdsl.network.factors import Factors, Role
from pgmdsl.network.graph import Pairs, distinct
from pgmdsl.query.pieces import find_pieces
from pgmdsl.query.situation import Situation

INSIDE = 1
DETACHED = 2  # A context has freed the factor of the variable, but the component's normaliser may still depend on it.
CUT = 4


class Web(NamedTuple):
    start: Ints  # int64 (factor + 1,): bounds among the entries
    variable: Ints  # int32 (entry,)
    link: Ints  # int8 (entry,): the flags above
    is_loose: Mask  # (factor,)
    is_function: Mask  # (factor,): the others determine its last variable
    first_use: Ints  # int32 (variable,): an entry that holds it, or -1. Those where it is inside come first.
    next_use: Ints  # int32 (entry,): the next that holds the same variable, or -1
    factor_of: Ints  # int32 (entry,)

    def uses(self, variable: int) -> list[int]:
        entries, entry = [], int(self.first_use[variable])
        while entry >= 0:
            entries.append(entry)
            entry = int(self.next_use[entry])
        return entries

    def entries(self, factors: Ints) -> Ints:
        return runs(self.start[factors], self.start[factors + 1] - self.start[factors])


@Kernel
def _thread(web: Web, is_conditional: Mask) -> None:
    for factor in range(len(web.is_loose) - 1, -1, -1):
        if is_conditional[factor]:
            web.link[web.start[factor + 1] - 1] |= INSIDE
        for entry in range(web.start[factor], web.start[factor + 1]):
            web.factor_of[entry] = factor
    for inside in (0, INSIDE):
        for entry in range(len(web.variable) - 1, -1, -1):
            if web.link[entry] & INSIDE == inside:
                web.next_use[entry] = web.first_use[web.variable[entry]]
                web.first_use[web.variable[entry]] = entry


def _woven(count: int, start: Ints, variable: Ints, role: Ints, inside: Ints) -> Web:
    """`inside` are the entries of the variables inside a component."""
    size = len(variable)
    threads = np.full(count, -1, np.int32), np.empty(size, np.int32), np.empty(size, np.int32)
    web = Web(start, variable, np.zeros(size, np.int8), role == Role.POTENTIAL, role == Role.FUNCTION, *threads)
    web.link[web.entries(np.flatnonzero(role == Role.DELETED))], web.link[inside] = CUT, INSIDE
    _thread.sized(3 * size)(web, role <= Role.FUNCTION)
    return web


def web_of_network(situation: Situation, is_opaque: Mask) -> tuple[Web, Mask]:
    """Also which factors a component holds. The table of an opaque factor says nothing of the model."""
    factors, inside = situation.factors, np.empty(0, np.int64)
    start, is_held = factors.scope_start, np.zeros(len(factors.role), bool)
    if situation.network.components:
        pieces = find_pieces(situation.network, factors, situation.states, situation.evidence.forced)
        held = pieces.original_factors
        inside, is_held[held] = runs(start[held], np.diff(start)[held])[pieces.is_inside[pieces.factors.scope]], True
    web = _woven(len(factors.sizes), start, factors.scope.astype(np.int32, copy=False), factors.role, inside)
    web.is_function[_certain(factors, is_opaque)], web.is_loose[is_held] = True, False
    return web, is_held


def _certain(factors: Factors, is_opaque: Mask) -> Ints:
    """The CPDs that are written as tables, and hold only zeros and ones."""
    is_whole = (factors.cells == 0) | (factors.cells == 1)
    cpds = np.flatnonzero((factors.role == Role.CPD) & is_whole.take(factors.table_start, mode="clip") & ~is_opaque)
    if not len(cpds):
        return cpds
    arities = factors.scope_start[cpds + 1] - factors.scope_start[cpds]
    sizes = factors.sizes[factors.scope[runs(factors.scope_start[cpds], arities)]].astype(np.int64)
    starts, lengths = factors.table_start[cpds], np.multiply.reduceat(sizes, offsets(arities)[:-1])
    fractions = offsets(~is_whole)
    return cpds[fractions[starts + lengths] == fractions[starts]]


def web_of_graph(graph: MixedGraph) -> Web:
    """A CPD for each node's parents, and a factor for each line: together they are a chain graph's components."""
    heads, tails = distinct(Pairs(*graph.arrows[::-1]))
    children, counts = np.unique(heads, return_counts=True)
    families = np.insert(tails, np.cumsum(counts), children)
    variable = np.append(families, np.column_stack(graph.lines)).astype(np.int32)
    start = offsets(np.append(counts + 1, np.full(len(graph.lines.first), 2)))
    roles = np.full(len(start) - 1, Role.CPD)
    return _woven(len(graph.names), start, variable, roles, np.arange(len(families), len(variable)))
