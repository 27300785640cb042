"""The order in which factors are multiplied in, each making one stage, and which stages are alike.

The frontier holds the open variables that both earlier and later stages use; between two slices it is the interface.
A stage's signature says all that its arithmetic depends on but the table, so equal slices repeat the same few.
"""

from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Ints, Mask
from pgmdsl.infer.indexing import FUNCTION, job_steps, locate
from pgmdsl.kernels import Kernel, helper
from pgmdsl.network.factors import Factors
from pgmdsl.temporal.grouping import Agenda

# A signature is these five numbers, then (size, stays) for each joint variable, then (place, size) for the scope.
# The joint variables are the frontier and then the new ones. A known variable's place is -1 - its state.
STYLE, TABLE, IS_MAX, OLD_COUNT, JOINT_COUNT, HEAD = 0, 1, 2, 3, 4, 5
WEIGHTED, DETERMINED, PLAIN = 0, 1, 2  # the styles: a table of weights, a function, and all ones

_MOST_KINDS = 2**15
_POOL = 2**21  # numbers in all signatures
_MOST_JOINT = 64
_LOOK_AHEAD = 12  # factors of one variable that are weighed for the next stage


class Walk(NamedTuple):
    factor: Ints  # (stage,): -1 for a stage that only maximises
    kind: Ints  # (stage,)
    start: Ints  # (stage,): the table's first cell that agrees with the evidence
    bounds: Ints  # (kind + 1,): bounds in `signatures`
    signatures: Ints


class _Work(NamedTuple):
    states: Ints
    is_maximised: Mask
    is_done: Mask  # (rank,)
    uses: Ints  # the ranks of each variable's factors, ascending
    cursor: Ints  # (variable,): its first entry in `uses` that may not be done
    end: Ints  # (variable,)
    remaining: Ints  # (variable,): its factors that are not done
    place: Ints  # (variable,): where it is in the frontier, or -1
    frontier: Ints
    used_at: Ints  # for each place of the frontier, the clock when a factor last used its variable
    clock: Ints  # (1,)
    slots: Ints  # a hash table of kinds


def walk(factors: Factors, agenda: Agenda, states: Ints, is_maximised: Mask, plain: int, widest: int) -> Walk | None:
    """Factors from `plain` on are all ones. None if a stage would have over `widest` cells, or too few are alike."""
    count, room = len(states), len(agenda.factor) * (2 if is_maximised.any() else 1)
    cursor, end, remaining = (np.zeros(count, np.int64) for _ in range(3))
    is_done, uses = np.zeros(len(agenda.factor), np.bool_), np.empty(len(factors.scope), np.int64)
    place, (frontier, used_at) = np.full(count, -1, np.int8), np.empty((2, _MOST_JOINT), np.int64)
    kinds = min(room + 1, _MOST_KINDS)
    slots = np.full(2 << kinds.bit_length(), -1, np.int32)
    clock = np.zeros(1, np.int64)
    work = _Work(states, is_maximised, is_done, uses, cursor, end, remaining, place, frontier, used_at, clock, slots)
    pool = np.empty(min(_POOL, kinds * 5 * _MOST_JOINT + 2 * len(factors.scope)), np.int64)
    factor, kind, start = np.empty(room, np.int64), np.empty(room, np.int32), np.empty(room, np.int64)
    found = Walk(factor, kind, start, np.zeros(kinds + 1, np.int64), pool)
    length, kinds = _walk.sized(2 * job_steps(factors))(factors, agenda, work, plain, float(widest), found)
    return None if length < 0 else Walk(factor[:length], kind[:length], start[:length], found.bounds[: kinds + 1], pool)


@helper
def _index_uses(factors: Factors, agenda: Agenda, work: _Work) -> None:
    for factor in agenda.factor:
        for at in range(factors.scope_start[factor], factors.scope_start[factor + 1]):
            work.remaining[factors.scope[at]] += 1
    total = 0
    for variable in range(len(work.states)):
        work.cursor[variable] = work.end[variable] = total
        total += work.remaining[variable]
    for rank in range(len(agenda.factor)):
        for at in range(factors.scope_start[agenda.factor[rank]], factors.scope_start[agenda.factor[rank] + 1]):
            work.uses[work.end[factors.scope[at]]] = rank
            work.end[factors.scope[at]] += 1


@helper
def _first_use(work: _Work, variable: int) -> int:
    while work.cursor[variable] < work.end[variable] and work.is_done[work.uses[work.cursor[variable]]]:
        work.cursor[variable] += 1
    return work.cursor[variable]


@helper
def _growth(factors: Factors, factor: int, work: _Work) -> float:
    """By how much the factor would multiply the frontier's size."""
    added = removed = 1.0
    for at in range(factors.scope_start[factor], factors.scope_start[factor + 1]):
        variable = factors.scope[at]
        if work.states[variable] < 0:
            added *= factors.sizes[variable] if work.place[variable] < 0 else 1
            removed *= factors.sizes[variable] if work.remaining[variable] == 1 else 1
    return added / removed


@helper
def _is_same_slice(agenda: Agenda, rank: int, other: int) -> bool:
    return agenda.time[rank] == agenda.time[other] and agenda.sequence[rank] == agenda.sequence[other]


@helper
def _next_in_slice(factors: Factors, agenda: Agenda, work: _Work, width: int, first: int, since: int) -> int:
    """A factor that does not widen the frontier; else one of the variable that this slice used last, so that a branch
    is finished before the next. The frontier's order plays no part, so like slices choose alike."""
    deepest, latest, best, least = first, since, -1, 1.0
    for place in range(width):
        variable = work.frontier[place]
        start = _first_use(work, variable)
        for at in range(start, min(start + _LOOK_AHEAD, work.end[variable])):
            rank = work.uses[at]
            if not _is_same_slice(agenda, rank, first):
                break
            if not work.is_done[rank]:
                if work.used_at[place] > latest:
                    deepest, latest = rank, work.used_at[place]
                growth = _growth(factors, agenda.factor[rank], work)
                if growth < least or (growth == least and (best < 0 or rank < best)):
                    best, least = rank, growth
    return best if best >= 0 else deepest


@helper
def _next_sequence(agenda: Agenda, work: _Work, width: int) -> int:
    """The first rank of a sequence that the frontier's newest variable is waiting for, or -1."""
    for place in range(width - 1, -1, -1):
        variable = work.frontier[place]
        if work.remaining[variable] > 0:
            rank = work.uses[_first_use(work, variable)]
            while rank > 0 and agenda.sequence[rank - 1] == agenda.sequence[rank]:
                rank -= 1
            return rank
    return -1


@helper
def _describe(factors: Factors, factor: int, plain: int, work: _Work, width: int, into: Ints) -> tuple[int, int, float]:
    """Add the factor's variables to the frontier, and write a signature. Returns its length, the table's offset,
    and the stage's size."""
    first, last = (factors.scope_start[factor], factors.scope_start[factor + 1]) if factor >= 0 else (0, 0)
    style = PLAIN if factor < 0 or factor >= plain else DETERMINED if factors.role[factor] == FUNCTION else WEIGHTED
    offset = 0 if style == PLAIN else factors.table_start[factor] + locate(factors, factor, work.states)[0]
    joint, cells, is_max = width, 1.0, True
    for at in range(first, last):
        variable = factors.scope[at]
        work.remaining[variable] -= 1
        if work.states[variable] < 0 and work.place[variable] < 0:
            if joint == _MOST_JOINT:
                return 0, 0, np.inf
            work.place[variable], work.frontier[joint] = joint, variable
            joint += 1
        if work.states[variable] < 0:
            work.clock[0] += 1
            work.used_at[work.place[variable]] = work.clock[0]
    for place in range(joint):
        is_max &= work.is_maximised[work.frontier[place]]
    end, old_cells, new_cells = HEAD, 1.0, 1.0
    for place in range(joint):
        variable = work.frontier[place]
        # A maximum must wait until the sums inside it are done.
        stays = work.remaining[variable] > 0 or (work.is_maximised[variable] and not is_max)
        into[end], into[end + 1] = factors.sizes[variable], stays
        is_looked_up = style == DETERMINED and place >= width and variable == factors.scope[last - 1]
        old_cells *= 1 if is_looked_up else factors.sizes[variable]
        new_cells *= factors.sizes[variable] if stays else 1
        cells, end = max(old_cells, new_cells), end + 2
    for at in range(first, last):
        variable = factors.scope[at]
        state = work.states[variable] if style == DETERMINED and at == last - 1 else 0
        into[end] = work.place[variable] if work.states[variable] < 0 else -1 - state
        into[end + 1] = factors.sizes[variable]
        end += 2
    into[STYLE], into[TABLE] = style, offset if style == DETERMINED else 0
    into[IS_MAX], into[OLD_COUNT], into[JOINT_COUNT] = is_max, width, joint
    return end, offset, cells


@helper
def _close(work: _Work, signature: Ints) -> tuple[int, bool]:
    """Drop what leaves the frontier. Returns its width, and whether a maximum that waited is now due."""
    width, is_waiting, has_sums = 0, False, False
    for place in range(signature[JOINT_COUNT]):
        variable = work.frontier[place]
        work.place[variable] = -1
        if signature[HEAD + 2 * place + 1]:
            work.place[variable], work.frontier[width], work.used_at[width] = width, variable, work.used_at[place]
            is_waiting |= work.remaining[variable] == 0
            has_sums |= not work.is_maximised[variable]
            width += 1
    return width, is_waiting and not has_sums


@helper
def _kind_of(found: Walk, slots: Ints, kinds: int, length: int) -> int:
    """The kind of the signature that stands after the known ones; `kinds` if it is new."""
    start, code = found.bounds[kinds], 0
    for at in range(start, start + length):
        code = (code * 40503 + found.signatures[at] + (code >> 24)) & 0xFFFFFFFFFF
    slot = (code ^ (code >> 19)) & (len(slots) - 1)
    while slots[slot] >= 0:
        other = found.bounds[slots[slot]]
        is_same = found.bounds[slots[slot] + 1] - other == length
        for at in range(length if is_same else 0):
            is_same &= found.signatures[other + at] == found.signatures[start + at]
        if is_same:
            return slots[slot]
        slot = (slot + 1) & (len(slots) - 1)
    slots[slot], found.bounds[kinds + 1] = kinds, start + length
    return kinds


@Kernel
def _walk(factors: Factors, agenda: Agenda, work: _Work, plain: int, widest: float, found: Walk) -> tuple[int, int]:
    """Returns the numbers of stages and of kinds, or -1."""
    _index_uses(factors, agenda, work)
    count, stage, kinds, width, first, unstarted, is_due = len(agenda.factor), 0, 0, 0, 0, 0, False
    rank = since = 0
    while is_due or first < count:
        factor = -1
        if not is_due:
            since = since if _is_same_slice(agenda, rank, first) else work.clock[0]
            rank = _next_in_slice(factors, agenda, work, width, first, since)
            factor, work.is_done[rank] = agenda.factor[rank], True
        signature = found.signatures[found.bounds[kinds] :]
        arity = factors.scope_start[factor + 1] - factors.scope_start[factor] if factor >= 0 else 0
        if kinds + 1 == len(found.bounds) or len(signature) < HEAD + 2 * (_MOST_JOINT + arity):
            return -1, -1
        length, offset, cells = _describe(factors, factor, plain, work, width, signature)
        if cells > widest:
            return -1, -1
        kind = _kind_of(found, work.slots, kinds, length)
        found.factor[stage], found.kind[stage], found.start[stage] = factor, kind, offset
        stage, kinds = stage + 1, max(kinds, kind + 1)
        width, is_due = _close(work, signature)
        if factor >= 0:
            sequence = agenda.sequence[first]
            while first < count and work.is_done[first] and agenda.sequence[first] == sequence:
                first += 1
            if first == count or agenda.sequence[first] != sequence:
                while unstarted < count and work.is_done[unstarted]:
                    unstarted += 1
                first = _next_sequence(agenda, work, width)
                first = unstarted if first < 0 else first
    return stage, kinds
