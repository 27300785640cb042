"""The steps of one Gibbs sweep.

Variables that zeros or strong weights tie together form a block, which is drawn exactly given all the others, by
eliminating its variables and then drawing them in reverse. If every zero lies within a block, a chain can reach every
possible state. A set of tied variables that is too wide for that is covered by overlapping trees instead.
"""

from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, offsets, owners, runs, sums_by
from pgmdsl.infer import indexing, relevance
from pgmdsl.infer.approximate.residue import Residue
from pgmdsl.infer.indexing import FUNCTION, POTENTIAL
from pgmdsl.infer.ordering import Elimination, eliminate_narrow
from pgmdsl.infer.problem import Graph
from pgmdsl.infer.relevance import find_leader
from pgmdsl.kernels import Kernel
from pgmdsl.network.factors import Factors

_MOST_FORESTS = 64
_LEAST_CELL_LIMIT = 1024.0
_SWEEP_CELLS = 2.0**19  # When every factor ties, a small network may have wider blocks, up to so many cells in all.


class Steps(NamedTuple):
    """Each step has one variable. A block's steps lie together in the order of elimination, and end with its root."""

    variable: Ints
    bounds: Ints  # (step + 1,): in `table`
    table: Ints  # the factors and messages that it multiplies
    message: Ints  # (step,): the factor that holds its message, or -1 for a root
    function: Ints  # (step,): a FUNCTION whose child none of its tables read, so that it is looked up; or -1


class Program(NamedTuple):
    factors: Factors  # the residue's as logarithms, and then the messages
    steps: Steps
    work: float  # tables read in a sweep
    largest_block: int
    is_complete: bool  # whether every zero lies within a block


def plan_sweep(residue: Residue, strong: float, rng: np.random.Generator) -> Program:
    """A factor ties its variables if its logarithms spread over more than `strong`."""
    cell_limit = max(_LEAST_CELL_LIMIT, 0 if strong else _SWEEP_CELLS / len(residue.variables))
    factors, builder = residue.factors, _Builder(residue, cell_limit)
    is_tie = residue.is_core_factor & (residue.spreads[factors.table_start] > strong)
    labels = relevance.component_labels(factors, is_tie & (np.diff(factors.scope_start) > 1))
    is_tied = np.bincount(labels, minlength=len(labels))[labels] > 1
    is_waiting = is_tied & ~builder.add_blocks(np.where(is_tied, labels, -1))
    is_wide = is_waiting.copy()
    for _ in range(_MOST_FORESTS):
        if is_waiting.any():
            is_waiting &= ~builder.add_blocks(_forest(residue, is_wide, is_waiting, rng))
    builder.add_singles(residue.is_core & ~is_tied | is_waiting)
    has_zeros = residue.is_core_factor & (residue.spreads[factors.table_start] == np.inf)
    return builder.finish(not is_wide[indexing.scopes_of(factors, np.flatnonzero(has_zeros))[0]].any())


class _Builder:
    def __init__(self, residue: Residue, cell_limit: float) -> None:
        self._residue, self._cell_limit, factors = residue, cell_limit, residue.factors
        core = np.flatnonzero(residue.is_core_factor)
        self._scope, arities = indexing.scopes_of(factors, core)
        self._factor = np.repeat(core, arities)
        self._parts: list[tuple[Ints, Ints, Ints, Ints, Ints]] = []  # as `Steps`, with lengths for bounds
        self._separators: list[tuple[Ints, Ints, Ints]] = []  # variables, their number, and the message's first cell
        self._factor_count, self._room, self._largest, self._work = len(factors.role), 0, 1, 0.0

    def _add(self, variables: Ints, steps: Ints, tables: Ints, messages: Ints | int, functions: Ints | int) -> None:
        lengths, shape = np.bincount(steps, minlength=len(variables)), len(variables)
        tables = tables[np.argsort(steps, kind="stable")]
        self._parts.append((variables, lengths, tables, np.full(shape, messages), np.full(shape, functions)))
        self._work += len(variables) * 2 + len(tables)

    def add_singles(self, is_single: Mask) -> None:
        places = is_single[self._scope]
        steps = (np.cumsum(is_single) - 1)[self._scope[places]]
        self._add(np.flatnonzero(is_single), steps, self._factor[places], -1, -1)

    def add_blocks(self, labels: Ints) -> Mask:
        """Variables with the label -1 are left out, and so are blocks that are too wide. Returns those added."""
        is_added = np.zeros(len(labels), np.bool_)
        if labels.max(initial=-1) < 0:
            return is_added
        graph, sources = self._graph(labels)
        largest = np.exp(np.add.reduceat(np.log(graph.sizes[graph.scope]) * _has_axis(graph), graph.bounds[:-1]).max())
        elimination, is_narrow = eliminate_narrow(graph, max(self._cell_limit, 4 * largest))
        if not is_narrow[graph.variables].all():
            return self.add_blocks(np.where(is_narrow, labels, -1))
        self._add_steps(graph, sources, elimination)
        self._largest = max(self._largest, int(np.bincount(labels[graph.variables]).max()))
        return labels >= 0

    def _graph(self, labels: Ints) -> tuple[Graph, Ints]:
        """A view for each factor and each block that it touches, so that the blocks are apart; and their factors."""
        factors, places = self._residue.factors, np.flatnonzero(labels[self._scope] >= 0)
        places = places[np.argsort(self._factor[places] * len(labels) + labels[self._scope[places]], kind="stable")]
        scope, factor = self._scope[places].astype(np.int64), self._factor[places]
        is_first = (np.diff(factor, prepend=-1) != 0) | (np.diff(labels[scope], prepend=-1) != 0)
        bounds, sources = np.append(np.flatnonzero(is_first), len(scope)), factor[is_first]
        children, definition = indexing.children_of(factors, sources), np.full(len(labels), -1)
        defining = np.flatnonzero((factors.role[sources] == FUNCTION) & (children == scope[bounds[1:] - 1]))
        definition[children[defining]] = defining
        sizes, never = factors.sizes.astype(np.int64), np.zeros(len(labels), np.bool_)
        return Graph(sizes, np.flatnonzero(labels >= 0), never, definition, bounds, scope), sources

    def _add_steps(self, graph: Graph, sources: Ints, elimination: Elimination) -> None:
        bounds, members, step_of = elimination
        variables, lengths = members[bounds[:-1]], np.diff(bounds) - 1
        senders = np.flatnonzero(lengths)
        separators, separator_starts = members[runs(bounds[senders] + 1, lengths[senders])], offsets(lengths[senders])
        messages, cells = np.full(len(variables), -1), np.zeros(len(variables), np.int64)
        messages[senders] = self._factor_count + np.arange(len(senders))
        receivers = np.empty(0, np.int64)
        if len(senders):
            cells[senders] = np.multiply.reduceat(graph.sizes[separators], separator_starts[:-1])
            receivers = np.minimum.reduceat(step_of[separators], separator_starts[:-1])
        view_steps = np.minimum.reduceat(step_of[graph.scope], graph.bounds[:-1])
        scopes = np.concatenate([graph.scope, separators])
        readers = np.concatenate([np.repeat(view_steps, np.diff(graph.bounds)), np.repeat(receivers, lengths[senders])])
        views, children = _looked_up(graph, view_steps, variables, readers, scopes)
        functions, is_read = np.full(len(variables), -1), np.ones(len(sources), np.bool_)
        functions[view_steps[views]], is_read[views] = sources[views], False
        steps = np.concatenate([view_steps[is_read], receivers])
        self._add(variables, steps, np.concatenate([sources[is_read], messages[senders]]), messages, functions)
        # Each block's messages are done with before the next block begins, so all share the same cells.
        starts = offsets(cells)
        starts = starts[:-1] - np.maximum.accumulate(np.append(0, np.where(lengths == 0, starts[1:], 0))[:-1])
        self._separators.append((separators, lengths[senders], starts[senders]))
        self._factor_count, self._room = self._factor_count + len(senders), max(self._room, (starts + cells).max())
        cells[view_steps[views]] //= graph.sizes[children]
        self._work += float(cells @ (np.bincount(steps, minlength=len(cells)) + graph.sizes[variables]))

    def finish(self, is_complete: bool) -> Program:
        residue, factors, barren = self._residue, self._residue.factors, self._residue.barren
        self._add(indexing.children_of(factors, barren), np.arange(len(barren)), barren, -1, -1)
        variables, lengths, tables, messages, functions = (
            np.concatenate(each).astype(np.int32) for each in zip(*self._parts)
        )
        none = np.empty(0, np.int64)
        scope, arities, starts = map(np.concatenate, zip((none, none, none), *self._separators))
        extended = Factors(
            factors.sizes,
            np.append(factors.role, np.full(len(arities), POTENTIAL, np.int8)),
            np.append(factors.scope_start, offsets(arities)[1:] + len(factors.scope)),
            np.append(factors.scope, scope.astype(np.int32)),
            np.append(factors.table_start, starts + len(factors.cells)),
            np.append(residue.logs, np.zeros(self._room)),
        )
        steps = Steps(variables, offsets(lengths), tables, messages, functions)
        return Program(extended, steps, self._work, self._largest, is_complete)


def _has_axis(graph: Graph) -> Floats:
    return (graph.definition[graph.scope] != owners(np.diff(graph.bounds))).astype(np.float64)


def _looked_up(graph: Graph, view_steps: Ints, variables: Ints, readers: Ints, scopes: Ints) -> tuple[Ints, Ints]:
    """At most one FUNCTION's view for each step, whose child no other table of that step reads; and those children."""
    children = np.flatnonzero(graph.definition >= 0)
    steps = view_steps[graph.definition[children]]
    step_of_child = np.full(len(graph.sizes), -1)
    step_of_child[children] = steps
    reads = sums_by(scopes, step_of_child[scopes] == readers, len(graph.sizes))
    is_free = (reads[children] == 1) & (variables[steps] != children)
    children = children[is_free][np.unique(steps[is_free], return_index=True)[1]]
    return graph.definition[children], children


def _forest(residue: Residue, is_wide: Mask, is_waiting: Mask, rng: np.random.Generator) -> Ints:
    """Labels for trees of wide variables, each with one that is still waiting.

    Children that zeros bind to their parents go first, since a parent can move only if they move with it.
    """
    factors, count = residue.factors, len(is_wide)
    core = np.flatnonzero(residue.is_core_factor)
    is_bound = np.zeros(count, np.bool_)
    has_zeros = (factors.role != POTENTIAL) & (residue.spreads[factors.table_start] == np.inf)
    is_bound[indexing.children_of(factors, np.flatnonzero(has_zeros))] = True
    order = np.flatnonzero(is_wide)
    is_stuck = is_bound[order] & ~(is_waiting & ~is_bound).any()
    order = order[np.argsort(rng.random(len(order)) - is_waiting[order] - 2 * (is_bound[order] & ~is_stuck))]
    scope, arities = indexing.scopes_of(factors, core)
    uses = np.repeat(core, arities)[np.argsort(scope, kind="stable")]
    leader, seen, labels = np.arange(len(factors.role)), np.full(len(factors.role), -1), np.full(count, -1)
    _grow_forest.sized(20 * len(scope))(order, offsets(np.bincount(scope, minlength=count)), uses, leader, seen, labels)
    return np.where(np.isin(labels, labels[is_waiting]), labels, -1)


@Kernel
def _grow_forest(order: Ints, bounds: Ints, uses: Ints, leader: Ints, seen: Ints, labels: Ints) -> None:
    """Take each variable whose factors are not yet connected. A tree is labelled by one of its variables."""
    for variable in order:
        is_free, first = True, uses[bounds[variable]]
        for use in range(bounds[variable], bounds[variable + 1]):
            tree = find_leader(leader, uses[use])
            is_free &= seen[tree] != variable
            seen[tree] = variable
        for use in range(bounds[variable], bounds[variable + 1] if is_free else 0):
            one, other = find_leader(leader, first), find_leader(leader, uses[use])
            leader[max(one, other)], labels[variable] = min(one, other), first
    for variable in order:
        if labels[variable] >= 0:
            seen[find_leader(leader, labels[variable])] = variable
    for variable in order:
        if labels[variable] >= 0:
            labels[variable] = seen[find_leader(leader, labels[variable])]
