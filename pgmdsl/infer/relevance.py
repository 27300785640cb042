"""Which factors matter to a query: barren variables and independent components.

`states` is int64 (variable,), -1 where the state is open. `kept` is a mask over factors, which kernels narrow.
"""

import math

import numpy as np

from pgmdsl.arrays import Ints, Mask, offsets, runs
from pgmdsl.kernels import Kernel, helper
from pgmdsl.network.factors import Factors, Role

# Plain numbers, which compile faster than an enum's members.
CPD, FUNCTION, POTENTIAL, DELETED = int(Role.CPD), int(Role.FUNCTION), int(Role.POTENTIAL), int(Role.DELETED)


def job_steps(factors: Factors) -> int:
    """About how many steps a query takes if its cliques are small. Early kernels are sized by the whole job."""
    return 60 * (len(factors.scope) + len(factors.sizes))


def drop_barren(factors: Factors, kept: Mask, is_needed: Mask) -> Ints:
    """Drop each CPD and FUNCTION whose child is neither needed nor used. Returns them, children before parents."""
    uses, owner = np.zeros(len(is_needed), np.int32), np.zeros(len(is_needed), np.int32)
    dropped = np.empty(len(kept), np.int64)
    return dropped[: _peel.sized(job_steps(factors))(factors, kept, is_needed, uses, owner, dropped)]


def children_of(factors: Factors, chosen: Ints) -> Ints:
    return factors.scope[factors.scope_start[chosen + 1] - 1]


def scopes_of(factors: Factors, chosen: Ints) -> tuple[Ints, Ints]:
    """The chosen factors' scopes end to end, and the length of each."""
    starts = factors.scope_start[chosen]
    lengths = factors.scope_start[chosen + 1] - starts
    return factors.scope[runs(starts, lengths)], lengths


def follow_functions(factors: Factors, kept: Mask, states: Ints, is_maximised: Mask) -> Ints:
    """Maximise each FUNCTION's child if its parents are maximised or fixed.

    Returns a rank for each variable that is higher for a FUNCTION's child than for its parents.
    """
    rank = np.zeros(len(states), np.int64)
    is_function = factors.role == FUNCTION
    if np.count_nonzero(is_function):
        functions = drop_barren(factors, is_function & kept, np.zeros(len(states), np.bool_))
        _follow.sized(job_steps(factors))(factors, functions, states, is_maximised, rank)
    return rank


def cut_off(factors: Factors, kept: Mask, states: Ints, is_target: Mask) -> Mask:
    """The kept factors that no path of open variables joins to a target."""
    return _components(factors, kept, states, is_target)[0]


def count_components(factors: Factors, chosen: Ints, states: Ints, variables: Ints) -> int:
    """How many sets these open variables form, when the chosen factors join them."""
    kept = np.zeros(len(factors.role), np.bool_)
    kept[chosen] = True
    return int(np.count_nonzero(component_labels(factors, kept, states)[variables] == variables))


def component_labels(factors: Factors, kept: Mask, states: Ints | None = None) -> Ints:
    """For each variable, the lowest that the kept factors join it to through open variables."""
    states = np.full(len(factors.sizes), -1) if states is None else states
    leader = _components(factors, kept, states, np.zeros(len(states), np.bool_))[1]
    while not np.array_equal(higher := leader[leader], leader):
        leader = higher
    return leader


def narrowed(factors: Factors, chosen: Ints, is_used: Mask) -> tuple[Factors, Ints]:
    """The chosen factors over the used variables, numbered afresh; and each used variable's new number."""
    (scope, lengths), number = scopes_of(factors, chosen), np.cumsum(is_used, dtype=np.int32) - 1
    role, starts = factors.role[chosen], factors.table_start[chosen]
    return Factors(factors.sizes[is_used], role, offsets(lengths), number[scope], starts, factors.cells), number


def _components(factors: Factors, kept: Mask, states: Ints, is_target: Mask) -> tuple[Mask, Ints]:
    component, is_aside = np.empty(len(kept), np.int32), np.zeros(len(kept), np.bool_)
    leader = np.arange(len(states), dtype=np.int32)
    _connect.sized(job_steps(factors))(factors, kept, states, leader, is_target.copy(), component, is_aside)
    return is_aside, leader


def drop_positive(factors: Factors, kept: Mask, states: Ints, chosen: Mask) -> None:
    """Drop the chosen factors that hold no zero at these states, as they cannot make the mass zero."""
    positive_cells = np.zeros(len(factors.cells) + 1, np.int64)
    _drop_positive.sized(job_steps(factors) + len(factors.cells))(factors, kept, states, chosen, positive_cells)


def component_around(factors: Factors, evidence: Ints, is_target: Mask, seeds: Ints) -> Ints:
    """The seeds, and every variable of the relevant factors that unobserved variables connect to them."""
    states, kept = evidence.astype(np.int64), factors.role != DELETED
    drop_barren(factors, kept, is_target | (states >= 0))
    is_seed = np.zeros(len(states), np.bool_)
    is_seed[seeds] = True
    is_aside = cut_off(factors, kept, states, is_seed)
    return np.union1d(seeds, scopes_of(factors, np.flatnonzero(kept & ~is_aside))[0])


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


@Kernel
def _peel(factors: Factors, kept: Mask, is_needed: Mask, uses: Ints, owner: Ints, dropped: Ints) -> int:
    """`owner` is one more than the factor whose child a variable is, and `uses` counts the factors that hold it."""
    for factor in range(len(kept)):
        if kept[factor]:
            end = factors.scope_start[factor + 1]
            for place in range(factors.scope_start[factor], end):
                uses[factors.scope[place]] += 1
            if factors.role[factor] != POTENTIAL and not is_needed[factors.scope[end - 1]]:
                owner[factors.scope[end - 1]] = factor + 1
    count = done = 0
    for variable in range(len(uses)):
        if owner[variable] and uses[variable] == 1:
            dropped[count] = owner[variable] - 1
            count += 1
    while done < count:
        factor = dropped[done]
        kept[factor] = False
        done += 1
        for place in range(factors.scope_start[factor], factors.scope_start[factor + 1] - 1):
            parent = factors.scope[place]
            uses[parent] -= 1
            if owner[parent] and uses[parent] == 1:
                dropped[count] = owner[parent] - 1
                count += 1
    return count


@Kernel
def _follow(factors: Factors, functions: Ints, states: Ints, is_maximised: Mask, rank: Ints) -> None:
    for position in range(len(functions)):
        factor = functions[len(functions) - 1 - position]
        end = axes_end(factors, factor)
        child = factors.scope[end]
        rank[child] = position + 1
        follows = True
        for place in range(factors.scope_start[factor], end):
            follows &= is_maximised[factors.scope[place]] or states[factors.scope[place]] >= 0
        is_maximised[child] |= follows


@helper
def find_leader(leader: Ints, variable: int) -> int:
    """The lowest variable of a set, in a forest where each points to a lower one or to itself."""
    while leader[variable] != variable:
        leader[variable] = leader[leader[variable]]
        variable = leader[variable]
    return variable


@Kernel
def _connect(
    factors: Factors, kept: Mask, states: Ints, leader: Ints, has_target: Mask, component: Ints, is_aside: Mask
) -> None:
    for factor in range(len(kept)):
        root = -1
        if kept[factor]:
            for place in range(factors.scope_start[factor], factors.scope_start[factor + 1]):
                if states[factors.scope[place]] < 0:
                    other = find_leader(leader, leader[factors.scope[place]])
                    if root < 0:
                        root = other
                    root, other = min(root, other), max(root, other)
                    leader[other] = root
                    has_target[root] |= has_target[other]
        component[factor] = root
    for factor in range(len(kept)):
        root = component[factor]
        is_aside[factor] = kept[factor] and (root < 0 or not has_target[find_leader(leader, root)])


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


@Kernel
def _drop_positive(factors: Factors, kept: Mask, states: Ints, chosen: Mask, positive_cells: Ints) -> None:
    for factor in range(len(kept)):
        role, start = factors.role[factor], factors.table_start[factor]
        required = required_state(factors, factor, states)
        if not chosen[factor] or (role == FUNCTION and required < 0):
            continue
        offset, agreeing, _ = locate(factors, factor, states)
        number = agreeing if is_positive(factors, factor, positive_cells) else 0
        while number < agreeing:
            cell = factors.cells[start + offset + agreeing_cell(factors, factor, states, number)]
            if is_zero(role, cell, required):
                break
            number += 1
        kept[factor] = number < agreeing
