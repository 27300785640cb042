"""A network's factors as full tables, without the helpers that another tool is better off without."""

from collections.abc import Sequence
from math import prod

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, offsets, owners, sums_by
from pgmdsl.model.numbered import widened
from pgmdsl.network.factors import Factors, Role
from pgmdsl.network.graph import Pairs, distinct
from pgmdsl.relational.keys import group_rows

_MOST_MERGED_CELLS = 256  # helpers are summed out only where the table that results is no larger
_MOST_MERGED_HELPERS = 16


class FullTables:
    """A row for each factor: a CPD, whose child comes last, or a potential in logarithms."""

    def __init__(self, factors: Factors, named_count: int) -> None:
        self._sizes = np.append(factors.sizes, 0)
        self._is_cpd = factors.role <= Role.FUNCTION
        children = np.where(self._is_cpd, np.append(factors.scope, -1)[factors.scope_start[1:] - 1], -1)
        # Helpers with one state say nothing, and some tools reject them, so they go.
        is_idle = (self._sizes == 1) & (np.arange(len(self._sizes)) >= named_count)
        rows = np.flatnonzero((factors.role != Role.DELETED) & ~is_idle[children])
        self.scopes = _padded(factors, ~is_idle[factors.scope])
        self.table_of = np.full(len(children), -1)
        self.cells: list[Floats] = []
        self._expand(factors, rows)
        self.roots, helpers = rows[children[rows] < named_count], rows[children[rows] >= named_count]
        self._cpd_of_helper = np.full(len(self._sizes), -1)
        self._cpd_of_helper[children[helpers]] = helpers
        if len(helpers):
            self._sum_out(self._in_small_trees(self._private()))

    def served(self, cpd_of: Ints | None = None) -> Ints:
        """For each row, a root that depends on it through these helpers, or through any; -1 if none does."""
        cpd_of = self._cpd_of_helper if cpd_of is None else cpd_of
        root_of, reached = np.full(len(self.scopes), -1), self.roots
        root_of[reached] = reached
        while len(reached):
            read = cpd_of[self.scopes[reached]]
            readers, places = np.nonzero((read >= 0) & (root_of[read] < 0))
            found = read[readers, places]
            once = group_rows([found], len(found)).first
            root_of[found[once]], reached = root_of[reached[readers[once]]], found[once]
        return root_of

    def _expand(self, factors: Factors, rows: Ints) -> None:
        roles, starts, shapes = factors.role[rows], factors.table_start[rows], self._sizes[self.scopes[rows]]
        first, self.table_of[rows] = group_rows([starts, roles, *shapes.T], len(rows))
        for role, start, shape in zip(roles[first].tolist(), starts[first].tolist(), shapes[first].tolist()):
            self.cells.append(_full(role, factors.cells[start:], tuple(filter(None, shape))))

    def _inputs(self, rows: Ints) -> Ints:
        inputs = self.scopes[rows]
        inputs[self._is_cpd[rows], -1] = -1
        return inputs

    def _private(self) -> Ints:
        """For each helper that only one table reads, its CPD."""
        inputs = self._inputs(np.flatnonzero(self.served() >= 0))
        return np.where(np.bincount(inputs[inputs >= 0], minlength=len(self._sizes)) == 1, self._cpd_of_helper, -1)

    def _in_small_trees(self, private: Ints) -> Ints:
        """All of a root's own helpers or none: summing out some would only widen the links of a long chain."""
        root_of, count = self.served(private), len(self.scopes)
        rows = np.flatnonzero(root_of >= 0)
        variables = self.scopes[rows].ravel()
        held = Pairs(root_of[rows].repeat(self.scopes.shape[1]), variables)
        outer = distinct(held.where((variables >= 0) & (private[variables] < 0)))
        is_huge = np.array([cells.size > _MOST_MERGED_CELLS**2 for cells in self.cells])[self.table_of[rows]]
        is_small = (
            (np.bincount(root_of[rows], minlength=count) <= 1 + _MOST_MERGED_HELPERS)
            & (np.bincount(outer.first, minlength=count) <= _MOST_MERGED_HELPERS)
            & (sums_by(outer.first, np.log(self._sizes[outer.second]), count) < np.log(_MOST_MERGED_CELLS + 0.5))
            & (sums_by(root_of[rows], is_huge, count) == 0)
        )
        return np.where(is_small[root_of[private]], private, -1)

    def _sum_out(self, cpd_of: Ints) -> None:
        """In each round, a table absorbs one of these helpers that has absorbed all of its own."""
        rows = np.flatnonzero(self.served(cpd_of) >= 0)
        while len(rows := rows[(cpd_of[self._inputs(rows)] >= 0).any(axis=1)]):
            read, is_waiting = cpd_of[self._inputs(rows)], np.zeros(len(self.scopes), bool)
            is_waiting[rows] = True
            is_ready = (read >= 0) & ~is_waiting[read]
            now = np.flatnonzero(is_ready.any(axis=1))
            self._absorb(rows[now], read[now, is_ready[now].argmax(axis=1)])

    def _absorb(self, rows: Ints, helpers: Ints) -> None:
        width = self.scopes.shape[1]
        variables = np.hstack([self.scopes[rows], self.scopes[helpers], np.full((len(rows), 1), -1, np.int32)])
        # An axis is named by the first place that has its variable, so rows that overlap alike share the work.
        axes = np.column_stack([(variables == column[:, None]).argmax(axis=1) for column in variables.T])
        axes[variables < 0] = -1
        alike = group_rows([self.table_of[rows], self.table_of[helpers], *axes.T], len(rows))
        kept, start = [], len(self.cells)
        for row, helper, both in zip(rows[alike.first], helpers[alike.first], axes[alike.first].tolist()):
            own, other = ([axis for axis in part if axis >= 0] for part in (both[:width], both[width:]))
            at = own.index(other[-1])
            kept.append(list(dict.fromkeys((*own[:at], *other[:-1], *own[at + 1 :]))))
            table = _spread(self.cells[self.table_of[row]], own, [*kept[-1], other[-1]])
            chances = _spread(self.cells[self.table_of[helper]], other, [*kept[-1], other[-1]])
            self.cells.append(np.array(_mixed(table, chances, self._is_cpd[row]), order="C"))
        self.scopes = widened(self.scopes, max(map(len, kept)))
        places = np.array([[-1] * (self.scopes.shape[1] - len(each)) + each for each in kept])
        self.scopes[rows] = np.take_along_axis(variables, places[alike.of_row], axis=1)
        self.table_of[rows] = start + alike.of_row


def _padded(factors: Factors, is_kept: Mask) -> Ints:
    """(factor, place), with -1 on the left of a short scope."""
    count = len(factors.role)
    rows = owners(np.diff(factors.scope_start))[is_kept]
    lengths = np.bincount(rows, minlength=count)
    scopes = np.full((count, lengths.max(initial=1)), -1, np.int32)
    scopes[rows, np.arange(len(rows)) - offsets(lengths)[rows + 1]] = factors.scope[is_kept]
    return scopes


def _full(role: int, cells: Floats, shape: tuple[int, ...]) -> Floats:
    """A case that can never arise is given the child's first state, so that every row sums to one."""
    if role == Role.FUNCTION:
        states = cells[: prod(shape[:-1])].clip(min=0)
        return (states[:, None] == np.arange(shape[-1])).astype(np.float64).reshape(shape)
    table = cells[: prod(shape)].reshape(shape).copy()
    if role == Role.CPD:
        table[..., 0] += ~table.any(axis=-1)
    return table


def _spread(cells: Floats, own: list[int], axes: Sequence[int]) -> Floats:
    """The table laid along these axes, ready to broadcast along those that are not its own."""
    shape = [cells.shape[own.index(axis)] if axis in own else 1 for axis in axes]
    return cells.transpose([own.index(axis) for axis in axes if axis in own]).reshape(shape)


def _mixed(table: Floats, chances: Floats, is_cpd: bool) -> Floats:
    if is_cpd:
        return (table * chances).sum(-1)
    with np.errstate(divide="ignore"):
        return np.logaddexp.reduce(table + np.log(chances), -1)
