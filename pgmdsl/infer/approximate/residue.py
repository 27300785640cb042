"""What is left of a network once the evidence is sliced out of its tables: the input of every approximation."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, offsets, runs
from pgmdsl.infer import indexing, relevance
from pgmdsl.infer.indexing import CPD, FUNCTION, POTENTIAL, agreeing_cell, required_state
from pgmdsl.infer.problem import Problem, Views
from pgmdsl.kernels import Kernel, helper
from pgmdsl.network.factors import Factors

_PROBES = 4


@dataclass(frozen=True, eq=False)
class Residue:
    """A network with no evidence, numbered afresh. Its tables lie end to end."""

    factors: Factors
    variables: Ints  # (variable,): its number in the whole network
    origin: Ints  # (cell,): the cell of the whole network that it came from, or -1 for a FUNCTION's
    table_bounds: Ints  # (table + 1,)
    table_role: Ints  # (table,)
    is_pruned: bool = True  # whether barren factors are set apart from the core

    def states_of(self, variables: Ints) -> Ints:
        return runs(self.starts[variables], self.factors.sizes[variables])

    @cached_property
    def starts(self) -> Ints:
        """(variable + 1,): where each variable's states lie, when all lie end to end."""
        return offsets(self.factors.sizes)

    @cached_property
    def barren(self) -> Ints:
        """The factors that sum to one once their descendants are summed out, parents first."""
        kept, is_needed = np.ones(len(self.factors.role), np.bool_), np.full(len(self.variables), not self.is_pruned)
        return relevance.drop_barren(self.factors, kept, is_needed)[::-1].copy()

    @cached_property
    def is_core_factor(self) -> Mask:
        is_core = np.ones(len(self.factors.role), np.bool_)
        is_core[self.barren] = False
        return is_core

    @cached_property
    def is_core(self) -> Mask:
        """(variable,): whether it is not the child of a barren factor."""
        is_core = np.ones(len(self.variables), np.bool_)
        is_core[indexing.children_of(self.factors, self.barren)] = False
        return is_core

    @cached_property
    def logs(self) -> Floats:
        """The cells as logarithms, but for a FUNCTION's."""
        logs, is_plain = self.factors.cells.copy(), self.by_cell(self.table_role) == CPD
        with np.errstate(divide="ignore"):
            logs[is_plain] = np.log(logs[is_plain])
        return logs

    @cached_property
    def peaks(self) -> Floats:
        """(cell,): the highest logarithm in its table."""
        return self._of_tables(np.maximum, 0.0)

    @cached_property
    def spreads(self) -> Floats:
        """(cell,): from the lowest logarithm in its table to the highest; infinite if the table has a zero."""
        return self.peaks - self._of_tables(np.minimum, -np.inf)

    def _of_tables(self, extreme: np.ufunc, for_function: float) -> Floats:
        found = extreme.reduceat(self.logs, self.table_bounds[:-1]) if len(self.logs) else self.logs
        return self.by_cell(np.where(self.table_role == FUNCTION, for_function, found))

    def by_cell(self, of_tables: Floats | Ints) -> Floats:
        return np.repeat(of_tables, np.diff(self.table_bounds))


class _Tables(NamedTuple):
    slots: Ints  # a hash table of one more than a table's number; its length is a power of two
    reader: Ints  # (table,): the first view that reads it
    bounds: Ints
    role: Ints
    is_idle: Mask


def residue_of(problem: Problem, variables: Ints) -> Residue:
    """Of these open variables, in rising order, which must be whole components."""
    whole, views, count = problem.factors, problem.views, len(problem.source)
    number = np.full(len(whole.sizes), -1, np.int32)
    number[variables] = np.arange(len(variables), dtype=np.int32)
    slots = np.zeros(1 << (2 * min(count, 16 * len(whole.cells) + 1024)).bit_length(), np.int64)
    tables = _Tables(
        slots,
        np.empty(count, np.int64),
        np.zeros(count + 1, np.int64),
        np.empty(count, np.int8),
        np.empty(count, np.bool_),
    )
    role, scope_start = np.empty(count, np.int8), np.zeros(count + 1, np.int64)
    scope, table_start = np.empty(views.bounds[count], np.int32), np.empty(count, np.int64)
    part = Factors(whole.sizes[variables], role, scope_start, scope, table_start, np.empty(0))
    steps = indexing.job_steps(whole)
    count, table_count = _list_factors.sized(steps)(whole, problem.states, views, problem.source, number, tables, part)
    bounds = tables.bounds[: table_count + 1].copy()
    cells, origin = np.empty(bounds[-1]), np.empty(bounds[-1], np.int64)
    _slice.sized(steps)(whole, problem.states, views, problem.source, tables, table_count, cells, origin)
    scope = scope[: scope_start[count]]
    part = Factors(part.sizes, role[:count], scope_start[: count + 1], scope, table_start[:count], cells)
    return Residue(part, variables, origin, bounds, tables.role[:table_count].copy())


@helper
def _is_same_slice(whole: Factors, states: Ints, views: Views, source: Ints, view: int, other: int) -> bool:
    factor, rival, shift = source[view], source[other], views.bounds[other] - views.bounds[view]
    if (
        whole.table_start[factor] + views.start[view] != whole.table_start[rival] + views.start[other]
        or views.bounds[other + 1] - views.bounds[view + 1] != shift
        or whole.role[factor] != whole.role[rival]
        or required_state(whole, factor, states) != required_state(whole, rival, states)
    ):
        return False
    is_same = True
    for place in range(views.bounds[view], views.bounds[view + 1]):
        is_same &= views.stride[place] == views.stride[place + shift]
        is_same &= whole.sizes[views.variable[place]] == whole.sizes[views.variable[place + shift]]
    return is_same


@helper
def _is_idle(whole: Factors, states: Ints, factor: int, offset: int, length: int) -> bool:
    """Whether it is a FUNCTION that gives its fixed child whatever its open parents are. It would only tie them."""
    required = required_state(whole, factor, states)
    for number in range(length if required >= 0 else 0):
        if (
            0
            <= whole.cells[whole.table_start[factor] + offset + agreeing_cell(whole, factor, states, number)]
            != required
        ):
            return False
    return required >= 0


@Kernel
def _list_factors(
    whole: Factors, states: Ints, views: Views, source: Ints, number: Ints, tables: _Tables, part: Factors
) -> tuple[int, int]:
    """Views that read the same slice share a table. Returns the numbers of factors and of tables."""
    count = table_count = end = 0
    for view in range(len(source)):
        if number[views.variable[views.bounds[view]]] < 0:
            continue
        factor, length = source[view], 1
        key = whole.table_start[factor] + views.start[view] + 7919 * required_state(whole, factor, states)
        for place in range(views.bounds[view], views.bounds[view + 1]):
            part.scope[end], end = number[views.variable[place]], end + 1
            length *= int(whole.sizes[views.variable[place]]) if views.stride[place] else 1
            key = (key * 1000003 + views.stride[place]) & 0xFFFFFFFFFF
        has_child = states[whole.scope[whole.scope_start[factor + 1] - 1]] < 0
        role, table, slot = whole.role[factor] if has_child else POTENTIAL, -1, 0
        for probe in range(_PROBES):
            slot = (key + (key >> 17) + probe) & (len(tables.slots) - 1)
            other = tables.slots[slot] - 1
            if other < 0:
                break
            if tables.role[other] == role and _is_same_slice(whole, states, views, source, view, tables.reader[other]):
                table = other
                break
        if table < 0:
            table, table_count = table_count, table_count + 1
            tables.slots[slot], tables.reader[table], tables.role[table] = table + 1, view, role
            tables.bounds[table + 1] = tables.bounds[table] + length
            tables.is_idle[table] = _is_idle(whole, states, factor, views.start[view], length)
        if tables.is_idle[table]:
            end = part.scope_start[count]
            continue
        part.role[count], part.table_start[count], part.scope_start[count + 1] = role, tables.bounds[table], end
        count += 1
    return count, table_count


@Kernel
def _slice(
    whole: Factors, states: Ints, views: Views, source: Ints, tables: _Tables, count: int, cells: Floats, origin: Ints
) -> None:
    for table in range(count):
        view = tables.reader[table]
        factor, start = source[view], tables.bounds[table]
        role, required = whole.role[factor], required_state(whole, factor, states)
        for number in range(tables.bounds[table + 1] - start):
            cell = whole.table_start[factor] + views.start[view] + agreeing_cell(whole, factor, states, number)
            value = whole.cells[cell]
            if role != tables.role[table]:
                is_zero = indexing.is_zero(role, value, required)
                value = -math.inf if is_zero else math.log(value) if role == CPD else 0.0
            cells[start + number], origin[start + number] = value, -1 if role == FUNCTION else cell
