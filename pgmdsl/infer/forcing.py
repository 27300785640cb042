"""Fixing each variable that a factor's zeros leave with one possible state.

This is what makes a negative finding of a noisy-or factorise: every link of its chain must then be false.
"""

from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Ints, Mask
from pgmdsl.infer.indexing import (
    CPD,
    FUNCTION,
    agreeing_cell,
    axes_end,
    is_positive,
    is_zero,
    job_steps,
    locate,
    required_state,
)
from pgmdsl.kernels import Kernel, helper
from pgmdsl.network.factors import Factors

_NONE, _SEVERAL = -1, -2


class _Uses(NamedTuple):
    """For each variable, a linked list of the factors that were examined while it was open. Link 0 ends a list."""

    first: Ints  # (variable,)
    next: Ints  # (link,)
    factor: Ints  # (link,)


class _Work(NamedTuple):
    possible: Ints  # (variable,): the one state that the factor at hand allows, or `_NONE` or `_SEVERAL`
    fixed: Ints  # the variables fixed so far, in order
    positive_cells: Ints  # see `is_positive`


def fix_forced(factors: Factors, kept: Mask, states: Ints) -> None:
    """Fix states until no kept factor forces another. One that allows nothing is fixed at a zero, to be found later."""
    count, places = len(states), len(factors.scope) + 1
    uses = _Uses(np.zeros(count, np.int32), np.empty(places, np.int32), np.empty(places, np.int32))
    work = _Work(np.empty(count, np.int32), np.empty(count, np.int32), np.zeros(len(factors.cells) + 1, np.int64))
    _fix_forced.sized(job_steps(factors) + len(factors.cells))(factors, kept, states, uses, work)


@helper
def _allow(possible: Ints, variable: int, state: int) -> int:
    """Returns one if the variable has just been found to have several states."""
    if possible[variable] == _NONE:
        possible[variable] = state
    elif possible[variable] != state and possible[variable] != _SEVERAL:
        possible[variable] = _SEVERAL
        return 1
    return 0


@helper
def _find_possible(factors: Factors, factor: int, states: Ints, possible: Ints, open_count: int) -> None:
    """Read the cells that agree with the states, from both ends, as two often show that nothing is forced."""
    role, required = factors.role[factor], required_state(factors, factor, states)
    start, end = factors.scope_start[factor], axes_end(factors, factor)
    offset, agreeing, _ = locate(factors, factor, states)
    for turn in range(agreeing):
        number = agreeing - 1 - turn // 2 if turn % 2 else turn // 2
        cell = factors.cells[factors.table_start[factor] + offset + agreeing_cell(factors, factor, states, number)]
        if is_zero(role, cell, required):
            continue
        if role == FUNCTION and required < 0:
            open_count -= _allow(possible, factors.scope[end], int(cell))
        for place in range(end - 1, start - 1, -1):
            variable = factors.scope[place]
            if states[variable] < 0:
                open_count -= _allow(possible, variable, number % factors.sizes[variable])
                number //= factors.sizes[variable]
        if open_count == 0:
            return


@helper
def _examine(factors: Factors, factor: int, states: Ints, work: _Work, count: int) -> int:
    """Fix what one factor forces, after the `count` variables fixed so far. Returns their new count."""
    start, end, open_count = factors.scope_start[factor], factors.scope_start[factor + 1], 0
    for place in range(start, end):
        if states[factors.scope[place]] < 0:
            work.possible[factors.scope[place]] = _NONE
            open_count += 1
    # A CPD with nothing fixed seldom forces anything, and may be large.
    if open_count == 0 or (factors.role[factor] == CPD and 1 < open_count == end - start):
        return count
    _find_possible(factors, factor, states, work.possible, open_count)
    for place in range(start, end):
        variable = factors.scope[place]
        if states[variable] < 0 and work.possible[variable] != _SEVERAL:
            states[variable], work.fixed[count] = max(work.possible[variable], 0), variable
            count += 1
    return count


@Kernel
def _fix_forced(factors: Factors, kept: Mask, states: Ints, uses: _Uses, work: _Work) -> None:
    count = done = link = 0
    for factor in range(len(kept)):
        if not kept[factor] or is_positive(factors, factor, work.positive_cells):
            continue
        count = _examine(factors, factor, states, work, count)
        for place in range(factors.scope_start[factor], factors.scope_start[factor + 1]):
            variable = factors.scope[place]
            if states[variable] < 0:
                link += 1
                uses.next[link], uses.factor[link], uses.first[variable] = uses.first[variable], factor, link
    while done < count:
        link, done = uses.first[work.fixed[done]], done + 1
        while link:
            count, link = _examine(factors, int(uses.factor[link]), states, work, count), uses.next[link]
