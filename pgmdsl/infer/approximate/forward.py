"""The marginals of barren variables, from those of the core.

They send no messages, so one pass from parents to children is enough. Where two of them share a parent, as two
grades share a student, the pass is made for each state of that parent, so that their children see them correlated.
"""

from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.infer.approximate.residue import Residue
from pgmdsl.infer.indexing import FUNCTION
from pgmdsl.infer.relevance import find_leader
from pgmdsl.kernels import Kernel, helper, unsigned
from pgmdsl.network.factors import Factors

_MOST_WAYS = 32  # joint states of one family's shared parents; past that they are taken as independent


class _Families(NamedTuple):
    """Sets of barren factors that barren variables connect, as linked lists of one more than a factor."""

    leader: Ints  # (variable,)
    first: Ints  # (variable,): for a leader
    next: Ints  # (factor,)
    uses: Ints  # (variable,): in the family at hand; or, once it is held, -1 less its state
    shared: Ints


def all_marginals(residue: Residue, of_core: Floats) -> Floats:
    if not len(residue.barren):
        return of_core
    factors, count = residue.factors, len(residue.variables)
    marginals = np.zeros(residue.starts[-1])
    marginals[np.repeat(residue.is_core, factors.sizes)] = of_core
    leader, first, uses = np.arange(count, dtype=np.int32), np.zeros(count, np.int32), np.zeros(count, np.int32)
    families = _Families(leader, first, np.empty(len(factors.role), np.int32), uses, np.empty(_MOST_WAYS, np.int64))
    forward, cursor = _forward.sized(100 * len(factors.scope)), np.empty(64, np.int64)
    forward(factors, residue.barren, residue.is_core, residue.starts, families, marginals, marginals.copy(), cursor)
    return marginals


@helper
def _child(factors: Factors, factor: int) -> int:
    return int(factors.scope[unsigned(factors.scope_start[factor + 1] - 1)])


@helper
def _list_families(factors: Factors, barren: Ints, is_core: Mask, families: _Families) -> None:
    leader = families.leader
    for factor in barren:
        for place in range(factors.scope_start[factor], factors.scope_start[factor + 1] - 1):
            if not is_core[factors.scope[place]]:
                one, other = (
                    find_leader(leader, _child(factors, factor)),
                    find_leader(leader, int(factors.scope[place])),
                )
                leader[max(one, other)] = min(one, other)
    for position in range(len(barren) - 1, -1, -1):
        factor = barren[position]
        head = find_leader(leader, _child(factors, factor))
        families.next[factor], families.first[head] = families.first[head], factor + 1


@helper
def _find_shared(factors: Factors, families: _Families, head: int) -> tuple[int, int]:
    """Returns how many parents to hold, and their joint states."""
    count, ways = 0, 1
    for step in (1, -1):
        entry = families.first[head]
        while entry:
            for place in range(factors.scope_start[entry - 1], factors.scope_start[entry] - 1):
                parent = factors.scope[place]
                families.uses[parent] += step
                if step == 1 and families.uses[parent] == 2 and ways <= _MOST_WAYS:
                    families.shared[count], count, ways = parent, count + 1, ways * int(factors.sizes[parent])
            entry = families.next[entry - 1]
    return (count, ways) if ways <= _MOST_WAYS else (0, 1)


@helper
def _pass_down(factors: Factors, factor: int, starts: Ints, chances: Floats, cursor: Ints) -> float:
    """The child's distribution, with its parents independent. Returns zero if they are in no possible state."""
    first, child, cell = factors.scope_start[factor], _child(factors, factor), factors.table_start[factor]
    parents, start, size = factors.scope_start[factor + 1] - 1 - first, starts[child], int(factors.sizes[child])
    is_function = factors.role[factor] == FUNCTION
    for state in range(start, start + size):
        chances[unsigned(state)] = 0.0
    for axis in range(parents):
        cursor[axis] = starts[factors.scope[first + axis]]
    turned, total = 0, 0.0
    while turned >= 0:
        weight = 1.0
        for axis in range(parents):
            weight *= chances[unsigned(cursor[axis])]
        if not is_function:
            for state in range(size if weight > 0 else 0):
                chances[unsigned(start + state)] += weight * factors.cells[unsigned(cell + state)]
        elif factors.cells[unsigned(cell)] >= 0:
            chances[unsigned(start + int(factors.cells[unsigned(cell)]))] += weight
        cell, turned = cell + (1 if is_function else size), parents - 1
        while turned >= 0:
            parent = unsigned(factors.scope[unsigned(first + turned)])
            cursor[turned] += 1
            if cursor[turned] < starts[parent] + factors.sizes[parent]:
                break
            cursor[turned], turned = starts[parent], turned - 1
    for state in range(start, start + size):
        total += chances[unsigned(state)]
    for state in range(start, start + size if total > 0 else 0):
        chances[unsigned(state)] /= total
    return 1.0 if total > 0 else 0.0


@helper
def _hold(starts: Ints, chances: Floats, variable: int, state: int) -> None:
    for cell in range(starts[variable], starts[variable + 1]):
        chances[cell] = 1.0 if cell == starts[variable] + state else 0.0


@Kernel
def _forward(
    factors: Factors,
    barren: Ints,
    is_core: Mask,
    starts: Ints,
    families: _Families,
    marginals: Floats,
    chances: Floats,
    cursor: Ints,
) -> None:
    """`chances` are the marginals given the states that are held."""
    _list_families(factors, barren, is_core, families)
    for head in range(len(is_core)):
        if not families.first[head]:
            continue
        count, ways = _find_shared(factors, families, head)
        for way in range(ways):
            weight, rest = 1.0, way
            for position in range(count):
                parent = families.shared[position]
                state, rest = rest % int(factors.sizes[parent]), rest // int(factors.sizes[parent])
                families.uses[parent] = -1 - state
                if is_core[parent]:
                    weight *= marginals[starts[parent] + state]
                    _hold(starts, chances, parent, state)
            entry = families.first[head]
            while entry and weight > 0:
                weight *= _pass_down(factors, entry - 1, starts, chances, cursor)
                child, entry = _child(factors, entry - 1), families.next[entry - 1]
                if families.uses[child] < 0:
                    weight *= chances[starts[child] - 1 - families.uses[child]]
                    _hold(starts, chances, child, -1 - families.uses[child])
            entry = families.first[head]
            while entry and weight > 0:
                child, entry = _child(factors, entry - 1), families.next[entry - 1]
                for cell in range(starts[child], starts[child + 1]):
                    marginals[unsigned(cell)] += weight * chances[unsigned(cell)]
        for position in range(count):
            parent = families.shared[position]
            families.uses[parent] = 0
            for cell in range(starts[parent], starts[parent + 1]):
                chances[cell] = marginals[cell]
