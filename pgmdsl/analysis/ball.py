"""Bayes-ball on a web, in linear time. It is d-separation, Markov separation and chain-graph separation at once.

The ball is at a variable in one of three ways. Going UP, it may leave by any link. Going DOWN, it came from a parent
and may not leave for another. Going ACROSS, it is inside a CPD or a component that has something known at or below it,
and passes from one parent to any other.
"""

from typing import NamedTuple

import numpy as np

from pgmdsl.analysis.web import CUT, DETACHED, INSIDE, Web
from pgmdsl.arrays import Ints, Mask
from pgmdsl.kernels import Kernel, helper

UP, DOWN, ACROSS = 0, 1, 2
KNOWN, DERIVED = 1, 2
FORWARD, BACKWARD, LINE, TIE = 1, 2, 4, 8  # a step along an arrow, against one, in a component, and over a loose factor
_TO_ALL, _TO_INSIDE, _ENTER, _EXIT = 1, 2, 4, 8


class Roll(NamedTuple):
    """What the ball did. A place is `3 * variable + way`."""

    known: Ints  # int8 (variable,): 0, KNOWN, or DERIVED if known variables determine it
    below: Ints  # int32 (variable,): 1 + the next variable on a way down to a weighted one, or to itself; else 0
    is_open: Mask  # (factor,): it has a weighted variable at or below it
    is_target: Mask  # (variable,)
    is_touched: Mask  # (variable,): known, and the ball ran into it
    crossed: Ints  # int8 (factor,): the ways in which the ball has gone through it
    missing: Ints  # int32 (factor,): the unknown arguments of a function
    before: Ints  # int32 (place,): 1 + the place that the ball came from, or 0 if it never got here
    via: Ints  # int32 (place,): the factor that it came through
    step: Ints  # int8 (place,)
    queue: Ints  # int32 (place,); at the end, the path from its last place to its first

    @property
    def is_reached(self) -> Mask:
        return (self.before[UP::3] | self.before[DOWN::3]) > 0


def rolled(web: Web, sources: Ints, targets: Ints, known: Ints, weighted: Ints) -> tuple[Roll, Ints]:
    """Also the places of a shortest active path to a target, if there is one.

    `weighted` are the variables that open the colliders above them: usually the known ones.
    """
    count, factors = len(web.first_use), len(web.is_loose)
    roll = Roll(
        *(np.zeros(count, np.int8), np.zeros(count, np.int32), np.zeros(factors, bool)),
        *(np.zeros(count, bool), np.zeros(count, bool), np.zeros(factors, np.int8), np.zeros(factors, np.int32)),
        *(np.zeros(3 * count, np.int32), np.empty(3 * count, np.int32), np.empty(3 * count, np.int8)),
        np.empty(3 * count, np.int32),
    )
    roll.known[known], roll.is_target[targets] = KNOWN, True
    length = _roll.sized(4 * len(web.variable))(web, roll, sources.astype(np.int64), weighted.astype(np.int64))
    return roll, roll.queue[:length][::-1]


@Kernel
def _roll(web: Web, roll: Roll, sources: Ints, weighted: Ints) -> int:
    _derive(web, roll)
    _open(web, roll, weighted)
    place, length = _search(web, roll, sources), 0
    while place >= 0:
        roll.queue[length] = place
        length += 1
        place = -1 if roll.before[place] - 1 == place else roll.before[place] - 1
    return length


@helper
def _derive(web: Web, roll: Roll) -> None:
    head = tail = 0
    for factor in range(len(web.is_function)):
        if web.is_function[factor]:
            for entry in range(web.start[factor], web.start[factor + 1] - 1):
                if roll.known[web.variable[entry]] != KNOWN and not web.link[entry] & CUT:
                    roll.missing[factor] += 1
            tail = _settle(web, roll, factor, tail)
    while head < tail:
        entry = web.first_use[roll.queue[head]]
        head += 1
        while entry >= 0:
            factor = web.factor_of[entry]
            if web.is_function[factor] and entry < web.start[factor + 1] - 1 and not web.link[entry] & CUT:
                roll.missing[factor] -= 1
                tail = _settle(web, roll, int(factor), tail)
            entry = web.next_use[entry]


@helper
def _settle(web: Web, roll: Roll, factor: int, tail: int) -> int:
    child = web.variable[web.start[factor + 1] - 1]
    if roll.missing[factor] or roll.known[child]:
        return tail
    roll.known[child], roll.queue[tail] = DERIVED, child
    return tail + 1


@helper
def _open(web: Web, roll: Roll, weighted: Ints) -> None:
    head = tail = 0
    for variable in weighted:
        tail = _weigh(roll, variable, variable, tail)
    for factor in range(len(web.is_loose)):
        if web.is_loose[factor]:
            for entry in range(web.start[factor], web.start[factor + 1]):
                if not web.link[entry] & CUT:
                    tail = _weigh(roll, web.variable[entry], web.variable[entry], tail)
    while head < tail:
        variable = roll.queue[head]
        head += 1
        use = web.first_use[variable]
        while use >= 0:
            holder = web.factor_of[use]
            if web.link[use] & (INSIDE | CUT) == INSIDE and not roll.is_open[holder]:
                roll.is_open[holder] = True
                for entry in range(web.start[holder], web.start[holder + 1]):
                    if not web.link[entry] & CUT:
                        tail = _weigh(roll, web.variable[entry], variable, tail)
            use = web.next_use[use]


@helper
def _weigh(roll: Roll, variable: int, below: int, tail: int) -> int:
    if roll.below[variable]:
        return tail
    roll.below[variable], roll.queue[tail] = below + 1, variable
    return tail + 1


@helper
def _search(web: Web, roll: Roll, sources: Ints) -> int:
    head = tail = 0
    for source in sources:
        if not roll.known[source] and not roll.before[3 * source]:
            roll.before[3 * source], roll.queue[tail] = 3 * source + 1, 3 * source
            tail += 1
    while head < tail:
        place = int(roll.queue[head])
        head += 1
        if place % 3 != ACROSS and roll.is_target[place // 3]:
            return place
        use = web.first_use[place // 3]
        while use >= 0:
            factor = web.factor_of[use]
            modes = _modes(int(web.link[use]), place % 3, web.is_loose[factor], roll.is_open[factor])
            modes &= ~int(roll.crossed[factor])
            if modes:
                roll.crossed[factor] |= modes
                tail = _cross(web, roll, place, use, modes, tail)
            use = web.next_use[use]
    return -1


@helper
def _modes(link: int, way: int, is_loose: bool, is_open: bool) -> int:
    """How the ball goes through a factor, from a variable that has this link to it."""
    if link & CUT:
        return 0
    if way == ACROSS:
        return _EXIT if link & INSIDE else 0
    entering = _ENTER if is_open and not link & INSIDE else 0
    if link & DETACHED:
        return entering
    return _TO_ALL if is_loose or (link & INSIDE and way == UP) else _TO_INSIDE | entering


@helper
def _cross(web: Web, roll: Roll, place: int, use: int, modes: int, tail: int) -> int:
    factor, is_from_inside = web.factor_of[use], web.link[use] & INSIDE
    for entry in range(web.start[factor], web.start[factor + 1]):
        link, variable = int(web.link[entry]), int(web.variable[entry])
        if entry == use or link & CUT:
            continue
        is_inside, is_attached = link & INSIDE, not link & DETACHED
        step = (LINE if is_inside else BACKWARD) if is_from_inside else (FORWARD if is_inside else TIE)
        goes_up = (modes & _TO_ALL != 0 and is_attached) or (modes & _EXIT != 0 and not is_inside)
        goes_down = modes & _TO_INSIDE != 0 and is_attached and is_inside != 0
        goes_across = modes & (_ENTER | _EXIT) != 0 and is_inside != 0
        if roll.known[variable] and (goes_up or goes_down):
            roll.is_touched[variable], goes_up, goes_down = True, False, False
        for way in range(3):
            after = 3 * variable + way
            if (goes_up if way == UP else goes_down if way == DOWN else goes_across) and not roll.before[after]:
                roll.before[after], roll.via[after], roll.step[after] = place + 1, factor, step
                roll.queue[tail] = after
                tail += 1
    return tail
