"""Reading the scopes and cells of flat factors. `states` is int64 (variable,), -1 where the state is open."""

import math

import numpy as np

from pgmdsl.arrays import Ints, Mask, offsets, runs
from pgmdsl.kernels import helper
from pgmdsl.network.factors import Factors, Role

# Plain numbers, which compile faster than an enum's members.
CPD, FUNCTION, POTENTIAL, DELETED = int(Role.CPD), int(Role.FUNCTION), int(Role.POTENTIAL), int(Role.DELETED)


def job_steps(factors: Factors) -> int:
    """About how many steps a query takes if its cliques are small. Early kernels are sized by the whole job."""
    return 60 * (len(factors.scope) + len(factors.sizes))


def children_of(factors: Factors, chosen: Ints) -> Ints:
    return factors.scope[factors.scope_start[chosen + 1] - 1]


def scopes_of(factors: Factors, chosen: Ints) -> tuple[Ints, Ints]:
    """The chosen factors' scopes end to end, and the length of each."""
    starts = factors.scope_start[chosen]
    lengths = factors.scope_start[chosen + 1] - starts
    return factors.scope[runs(starts, lengths)], lengths


def cells_at(factors: Factors, chosen: Ints, states: Ints) -> Ints:
    """The cell that each chosen factor reads at these states, or -1 if an open variable has an axis in its table."""
    places, cells = factors.scope_start[chosen], np.zeros(len(chosen), np.int64)
    ends = factors.scope_start[chosen + 1] - (factors.role[chosen] == FUNCTION)
    states, rows = np.where(factors.sizes == 1, 0, states), np.flatnonzero(places < ends)
    while len(rows):
        variables = factors.scope[places[rows]]
        cells[rows] = np.where(states[variables] < 0, -1, cells[rows] * factors.sizes[variables] + states[variables])
        places += 1
        rows = rows[(cells[rows] >= 0) & (places < ends)[rows]]
    return np.where(cells < 0, -1, factors.table_start[chosen] + cells)


def narrowed(factors: Factors, chosen: Ints, is_used: Mask) -> tuple[Factors, Ints]:
    """The chosen factors over the used variables, numbered afresh; and each used variable's new number."""
    (scope, lengths), number = scopes_of(factors, chosen), np.cumsum(is_used, dtype=np.int32) - 1
    role, starts = factors.role[chosen], factors.table_start[chosen]
    return Factors(factors.sizes[is_used], role, offsets(lengths), number[scope], starts, factors.cells), number


@helper
def axes_end(factors: Factors, factor: int) -> int:
    """Where in `scope` the variables end that have an axis in the factor's table."""
    return factors.scope_start[factor + 1] - (1 if factors.role[factor] == FUNCTION else 0)


@helper
def locate(factors: Factors, factor: int, states: Ints) -> tuple[int, int, int]:
    """The table's first cell that agrees with the states, how many agree, and how many it has."""
    offset, agreeing, length = 0, 1, 1
    for place in range(factors.scope_start[factor], axes_end(factors, factor)):
        variable = factors.scope[place]
        size = int(factors.sizes[variable])
        offset, length = offset * size, length * size
        if states[variable] >= 0:
            offset += states[variable]
        else:
            agreeing *= size
    return offset, agreeing, length


@helper
def required_state(factors: Factors, factor: int, states: Ints) -> int:
    """The state that a FUNCTION is constrained to give, or -1."""
    return states[factors.scope[factors.scope_start[factor + 1] - 1]] if factors.role[factor] == FUNCTION else -1


@helper
def is_zero(role: int, cell: float, required: int) -> bool:
    if role == FUNCTION:
        return cell < 0 if required < 0 else cell != required
    return cell == (0.0 if role == CPD else -math.inf)


@helper
def agreeing_cell(factors: Factors, factor: int, states: Ints, number: int) -> int:
    """How far the `number`th cell that agrees with the states lies past the first."""
    offset, stride = 0, 1
    for place in range(axes_end(factors, factor) - 1, factors.scope_start[factor] - 1, -1):
        size = int(factors.sizes[factors.scope[place]])
        if states[factors.scope[place]] < 0:
            offset += number % size * stride
            number //= size
        stride *= size
    return offset


@helper
def is_positive(factors: Factors, factor: int, positive_cells: Ints) -> bool:
    """`positive_cells` remembers how many cells from each start are positive, so a shared table is read once."""
    role, start, length = factors.role[factor], factors.table_start[factor], 1
    if role == FUNCTION:
        return False
    for place in range(factors.scope_start[factor], factors.scope_start[factor + 1]):
        length *= int(factors.sizes[factors.scope[place]])
    known = positive_cells[start]
    while known < length and not is_zero(role, factors.cells[start + known], -1):
        known += 1
    positive_cells[start] = known
    return known >= length
