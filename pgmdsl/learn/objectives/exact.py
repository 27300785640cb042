"""The counters that are exact and need no time slices."""

from collections.abc import Sequence

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.cases.components import renumbered
from pgmdsl.infer import counts as exact_counts
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.learn.objectives.copies import Distinct, distinct_components, side_by_side
from pgmdsl.learn.objectives.counters import Counted, Counter
from pgmdsl.learn.objectives.entries import Entries, TableSums, entries_of
from pgmdsl.learn.sources import COUNTING
from pgmdsl.learn.tracing.graph import softmax
from pgmdsl.network.factors import Factors, Role
from pgmdsl.query.settings import Provenance
from pgmdsl.relational.keys import group_rows

TREE = Provenance("junction tree")
_MANY_ROWS = 500


class TreeMass:
    def __init__(self, part: Distinct, memory: int | None) -> None:
        self._part, self._memory = part, memory
        with renumbered(part.variables):
            self._counting = exact_counts.prepare(part.factors, part.states, memory)
        self.cell_count = self._counting.cost.cells

    @staticmethod
    def joined(masses: Sequence[tuple["TreeMass", int]], cells: Floats) -> "TreeMass":
        """Their sum. Each comes with the place among these cells where its own begin."""
        return TreeMass(side_by_side([(each._part, start) for each, start in masses], cells), masses[0][0]._memory)

    def __call__(self, cells: Floats) -> Counted:
        with renumbered(self._part.variables):
            return Counted(*self._counting(cells, self._part.copies), TREE)


def exact_counter(factors: Factors, states: Ints, memory: int | None) -> Counter:
    part = distinct_components(factors, states)
    sizes, has_functions = part.factors.sizes[part.states < 0], (part.factors.role == Role.FUNCTION).any()
    if len(sizes) >= _MANY_ROWS and not has_functions and not np.diff(sizes).any():
        entries = entries_of(part.factors, part.states, part.states)
        if not entries.hidden_others.any():
            return _mixture_counter(part, entries)
    return TreeMass(part, memory)


def _mixture_counter(part: Distinct, entries: Entries) -> Counter:
    """Open variables of one size that share no factor, as the rows of a mixture, are summed all at once."""
    factors, is_open = part.factors, part.states < 0
    owner, copies = (np.cumsum(is_open) - 1)[entries.variable], np.ones(np.count_nonzero(is_open))
    copies[owner] = 1 if part.copies is None else part.copies[entries.factor]
    first, tables = group_rows([entries.base, entries.stride], len(owner))
    places = entries.base[first, None] + entries.stride[first, None] * np.arange(factors.sizes[is_open][0])
    sums = TableSums(places, tables, owner, len(copies), len(factors.cells))
    fixed = fixed_counter(factors, part.states, part.copies)
    chances = places[factors.role[entries.factor[first]] == Role.CPD]

    def count(cells: Floats) -> Counted:
        logs = cells.copy()
        with renumbered(part.variables):
            value, counts, _, _ = fixed(cells)
        with np.errstate(divide="ignore"):
            logs[chances] = np.log(cells[chances])
        posteriors, log_masses = softmax(sums.of(logs))
        if (is_impossible := np.isnan(log_masses)).any():
            raise ImpossibleEvidence(part.variables[is_open][is_impossible][:1])
        return Counted(value + float(copies @ log_masses), counts + sums.by_cell(copies * posteriors), TREE)

    return count


def fixed_counter(factors: Factors, states: Ints, copies: Floats | None = None) -> Counter:
    """Of the factors that have no open variable."""
    fixed, places = exact_counts.fixed_cells(factors, states)
    counts = np.bincount(places, None if copies is None else copies[fixed], len(factors.cells)).astype(np.float64)
    is_chance = np.zeros(len(counts), bool)
    is_chance[places[factors.role[fixed] == Role.CPD]] = True
    chances, logs = np.flatnonzero(is_chance), np.flatnonzero((counts > 0) & ~is_chance)

    def count(cells: Floats) -> Counted:
        with np.errstate(divide="ignore"):
            value = float(counts[chances] @ np.log(cells[chances]) + counts[logs] @ cells[logs])
        if not value > -np.inf:
            is_zero = cells[places] == np.where(is_chance[places], 0, -np.inf)
            factor = fixed[is_zero.argmax()]
            raise ImpossibleEvidence(factors.scope[factors.scope_start[factor] : factors.scope_start[factor + 1]])
        return Counted(value, counts, COUNTING)

    return count
