"""Which factors matter to a query: barren variables and independent components.

`states` is int64 (variable,), -1 where the state is open. `kept` is a mask over factors, which kernels narrow.
"""

import numpy as np

from pgmdsl.arrays import Ints, Mask
from pgmdsl.infer.indexing import (
    DELETED,
    FUNCTION,
    POTENTIAL,
    agreeing_cell,
    axes_end,
    is_positive,
    is_zero,
    job_steps,
    locate,
    required_state,
    scopes_of,
)
from pgmdsl.kernels import Kernel, helper
from pgmdsl.network.factors import Factors


def drop_barren(factors: Factors, kept: Mask, is_needed: Mask) -> Ints:
    """Drop each CPD and FUNCTION whose child is neither needed nor used. Returns them, children before parents."""
    uses, owner = np.zeros(len(is_needed), np.int32), np.zeros(len(is_needed), np.int32)
    dropped = np.empty(len(kept), np.int64)
    return dropped[: _peel.sized(job_steps(factors))(factors, kept, is_needed, uses, owner, dropped)]


def follow_functions(factors: Factors, kept: Mask, states: Ints, is_maximised: Mask) -> None:
    """Maximise each FUNCTION's child if its parents are maximised or fixed."""
    if (is_function := kept & (factors.role == FUNCTION)).any():
        functions = drop_barren(factors, is_function, np.zeros(len(states), np.bool_))
        _follow.sized(job_steps(factors))(factors, functions, states, is_maximised)


def cut_off(factors: Factors, kept: Mask, states: Ints, is_target: Mask, with_fixed: bool = True) -> Mask:
    """The kept factors that no path of open variables joins to a target. `with_fixed` counts those with none open."""
    of_variable, of_factor = _components(factors, kept, states)
    is_aside = np.ones(len(states) + 1, np.bool_)
    is_aside[of_variable[is_target]], is_aside[-1] = False, with_fixed
    return kept & is_aside[of_factor]


def component_labels(factors: Factors, kept: Mask, states: Ints | None = None) -> Ints:
    """For each variable, the lowest that the kept factors join it to through open variables."""
    return _components(factors, kept, np.full(len(factors.sizes), -1) if states is None else states)[0]


def _components(factors: Factors, kept: Mask, states: Ints) -> tuple[Ints, Ints]:
    """The labels of the variables, and of the factors: -1 for one that is not kept or has no open variable."""
    leader, of_factor = np.arange(len(states), dtype=np.int32), np.empty(len(kept), np.int32)
    _connect.sized(job_steps(factors))(factors, kept, states.astype(np.int64, copy=False), leader, of_factor)
    return leader, of_factor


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
    is_seed[scopes_of(factors, np.flatnonzero(kept & ~cut_off(factors, kept, states, is_seed)))[0]] = True
    return np.flatnonzero(is_seed)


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
def _follow(factors: Factors, functions: Ints, states: Ints, is_maximised: Mask) -> None:
    for position in range(len(functions) - 1, -1, -1):
        factor, follows = functions[position], True
        end = axes_end(factors, factor)
        for place in range(factors.scope_start[factor], end):
            follows &= is_maximised[factors.scope[place]] or states[factors.scope[place]] >= 0
        is_maximised[factors.scope[end]] |= follows


@helper
def find_leader(leader: Ints, variable: int) -> int:
    """The lowest variable of a set, in a forest where each points to a lower one or to itself."""
    while leader[variable] != variable:
        leader[variable] = leader[leader[variable]]
        variable = leader[variable]
    return variable


@Kernel
def _connect(factors: Factors, kept: Mask, states: Ints, leader: Ints, of_factor: Ints) -> None:
    for factor in range(len(kept)):
        root = -1
        for place in range(factors.scope_start[factor], factors.scope_start[factor + 1] if kept[factor] else 0):
            if states[factors.scope[place]] < 0:
                other = find_leader(leader, leader[factors.scope[place]])
                root = other if root < 0 else root
                root, other = min(root, other), max(root, other)
                leader[other] = root
        of_factor[factor] = root
    for variable in range(len(leader)):
        leader[variable] = leader[leader[variable]]
    for factor in range(len(kept)):
        if of_factor[factor] >= 0:
            of_factor[factor] = leader[of_factor[factor]]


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
