"""The factors that matter to a batch of cases, as views of their tables.

A variable that every case observes leaves the graph: its column shifts the views that hold it. One with blanks stays.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, offsets, sums_by
from pgmdsl.infer import indexing, relevance
from pgmdsl.infer.problem import Goal, Graph, in_kernel_form
from pgmdsl.network.factors import Factors, Role

MOST_BATCH_CELLS = 1 << 22  # in all cliques, or in all functions written out as tables
ZERO, ONE = -2, -1  # the sources of a function's cells


class NotBatched(Exception):
    """One case at a time is the better way, or the only one."""


class Findings(NamedTuple):
    """What each case adds to the evidence that all share."""

    variables: Ints  # (column,): distinct, and not in the shared evidence
    codes: Ints  # (column, case): a state, or -1

    def take(self, cases: Ints) -> "Findings":
        return Findings(self.variables, self.codes.take(cases, axis=1))

    def of(self, variables: Ints) -> Ints:
        """(variable, case): blank for one that has no column."""
        column_of = {variable: column for column, variable in enumerate(self.variables.tolist())}
        blank = np.full((1, self.codes.shape[1]), -1, np.int8)
        return np.concatenate([self.codes, blank])[[column_of.get(each, -1) for each in variables.tolist()]]

    def states_of(self, case: int, shared: Ints) -> Ints:
        states = shared.copy()
        states[self.variables] = self.codes[:, case]
        return states


class View(NamedTuple):
    """A cell lies at `start` plus each stride times the state of its variable or column."""

    start: int
    strides: dict[int, int]  # by open variable
    terms: dict[int, int]  # by column


class Tables(NamedTuple):
    """The distinct tables end to end."""

    source: Ints  # (cell,): its place in `Factors.cells`, or ZERO or ONE
    bounds: Ints  # (table + 1,)
    is_log: Mask  # (table,)
    uses: Ints  # (table,)

    def logs(self, cells: Floats) -> tuple[Floats, float]:
        """Logarithms, none above zero, and the total that was taken from the factors to make them so."""
        logs, lengths = np.append(cells, [-np.inf, 0.0])[self.source], np.diff(self.bounds)
        with np.errstate(divide="ignore"):
            np.log(logs, out=logs, where=np.repeat(~self.is_log, lengths))
        peaks = np.maximum.reduceat(logs, self.bounds[:-1])
        peaks[~self.is_log | np.isinf(peaks)] = 0
        return logs - np.repeat(peaks, lengths), float(peaks @ self.uses)

    def in_cells(self, counts: Floats, size: int) -> Floats:
        return sums_by(self.source - ZERO, counts, size - ZERO)[-ZERO:]


class Viewed(NamedTuple):
    tables: Tables
    open_views: list[View]  # in the order of the graph's
    closed_views: list[View]  # with no open variable
    graph: Graph
    column_of: Ints  # (variable,): or -1
    slack: float  # the logarithm of the most by which summing can enlarge an error


def viewed(factors: Factors, shared: Ints, findings: Findings, targets: Ints, goal: Goal) -> Viewed:
    factors = in_kernel_form(factors)
    column_of, is_target = np.full(len(shared), -1), np.zeros(len(shared), np.bool_)
    column_of[findings.variables], is_target[targets] = np.arange(len(findings.variables)), True
    fixed = np.where(factors.sizes == 1, 0, shared).astype(np.int64)
    known = fixed.copy()  # only the sign counts
    known[findings.variables[findings.codes.min(axis=1, initial=0) >= 0]] = 0
    kept, is_needed = factors.role != Role.DELETED, is_target | (shared >= 0) | (column_of >= 0)
    is_used = np.ones(len(shared), np.bool_) if goal is Goal.MASS else is_target.copy()
    is_used[indexing.children_of(factors, relevance.drop_barren(factors, kept, is_needed))] = False
    if goal is not Goal.MASS:
        relevance.drop_positive(factors, kept, fixed, relevance.cut_off(factors, kept, known, is_target))
        relevance.drop_barren(factors, kept, is_needed)
    is_maximised = is_target & (goal is Goal.MAXIMUM)
    relevance.follow_functions(factors, kept, known, is_maximised)

    tables, views = _views(factors, np.flatnonzero(kept), fixed, np.where(known >= 0, column_of, -1))
    open_views = [view for view in views if view.strides]
    scope = np.array([variable for view in open_views for variable in view.strides], np.int64)
    is_used[scope] = True
    variables, sizes = np.flatnonzero(is_used & (known < 0)), factors.sizes.astype(np.int64)
    bounds = offsets(np.array([len(view.strides) for view in open_views], np.int64))
    graph = Graph(sizes, variables, is_maximised, np.full(len(sizes), -1), bounds, scope)
    free = np.setdiff1d(
        variables, indexing.children_of(factors, np.flatnonzero(kept & (factors.role <= Role.FUNCTION)))
    )
    closed_views = [view for view in views if not view.strides]
    return Viewed(tables, open_views, closed_views, graph, column_of, float(np.log(sizes[free]).sum()))


def _views(factors: Factors, kept: Ints, fixed: Ints, full_column: Ints) -> tuple[Tables, list[View]]:
    numbers: dict[tuple[int, ...], int] = {}
    sources, starts, uses, views = [np.empty(0, np.int64)], [0], [], []
    written_out = 0
    for factor in kept.tolist():
        scope = factors.scope[factors.scope_start[factor] : factors.scope_start[factor + 1]]
        role, start, sizes = int(factors.role[factor]), int(factors.table_start[factor]), factors.sizes[scope].tolist()
        if (key := (role, start, *sizes)) not in numbers:
            numbers[key] = len(numbers)
            if (written_out := written_out + prod(sizes) * (role == Role.FUNCTION)) > MOST_BATCH_CELLS:
                raise NotBatched
            sources.append(_source(role, start, sizes, factors.cells))
            starts.append(starts[-1] + prod(sizes))
        uses.append(numbers[key])
        start, strides, terms = starts[numbers[key]], {}, {}
        for variable, stride in zip(scope.tolist(), strides_of(sizes)):
            if fixed[variable] >= 0:
                start += stride * int(fixed[variable])
            elif full_column[variable] >= 0:
                terms[int(full_column[variable])] = stride
            else:
                strides[variable] = stride
        views.append(View(start, strides, terms))
    is_log = np.array([key[0] != Role.CPD for key in numbers], np.bool_)
    return Tables(np.concatenate(sources), np.array(starts), is_log, np.bincount(np.array(uses, np.int64))), views


def _source(role: int, start: int, sizes: Sequence[int], cells: Floats) -> Ints:
    if role != Role.FUNCTION:
        return np.arange(start, start + prod(sizes))
    return np.where(cells[start : start + prod(sizes[:-1]), None] == np.arange(sizes[-1]), ONE, ZERO).ravel()


def strides_of(sizes: Sequence[int]) -> list[int]:
    return [prod(sizes[place + 1 :]) for place in range(len(sizes))]
