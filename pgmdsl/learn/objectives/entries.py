"""Where each variable stands in the factors that read it, for the objectives that are sums of local terms."""

from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, owners, sums_by
from pgmdsl.learn.tracing.graph import by_rows
from pgmdsl.network.factors import Factors, Role
from pgmdsl.relational.keys import stable_order


class Entries(NamedTuple):
    """The places in the factors' scopes that hold a variable that is not given."""

    factor: Ints
    variable: Ints
    stride: Ints
    base: Ints  # its factor's cell, with this variable and the hidden ones in their first state
    hidden_others: Ints  # how many of its factor's other variables are hidden


def entries_of(factors: Factors, given: Ints, states: Ints) -> Entries:
    arities, scope = np.diff(factors.scope_start), factors.scope
    factor, strides = owners(arities), np.ones(len(scope), np.int64)
    for back in range(2, int(arities.max(initial=0)) + 1):
        places = factors.scope_start[1:][arities >= back] - back
        strides[places] = strides[places + 1] * factors.sizes[scope[places + 1]]
    shifts = strides * states[scope].clip(min=0)
    bases = factors.table_start + np.bincount(factor, shifts, len(arities)).astype(np.int64)
    own = np.flatnonzero((given[scope] < 0) & (factors.role[factor] != Role.DELETED))
    factor, variable, is_hidden = factor[own], scope[own], states[scope[own]] < 0
    hidden = np.bincount(factor[is_hidden], minlength=len(arities))[factor]
    return Entries(factor, variable, strides[own], bases[factor] - shifts[own], hidden - is_hidden)


class TableSums:
    """For each owner, the sum of its tables. `cells` is (table, state); `tables` and `owner` are (use,)."""

    def __init__(self, cells: Ints, tables: Ints, owner: Ints, owner_count: int, cell_count: int) -> None:
        order, self._cells, self._cell_count = stable_order(owner), cells, cell_count
        bounds = offsets(np.bincount(owner, minlength=owner_count))
        self._uses = by_rows(np.ones(len(tables)), tables if order is None else tables[order], bounds, len(cells))
        self._users = self._uses.T

    def of(self, cells: Floats) -> Floats:
        """(state, owner)"""
        return np.ascontiguousarray((self._uses @ cells[self._cells]).T)

    def by_cell(self, seeds: Floats) -> Floats:
        """The way back: for each cell, the sum of the seeds (state, owner) that it went into."""
        return sums_by(self._cells.ravel(), (self._users @ seeds.T).ravel(), self._cell_count)
