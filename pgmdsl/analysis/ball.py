"""Bayes-ball on a web, in linear time. It is d-separation, Markov separation and chain-graph separation at once.

The ball is at a variable in one of three ways. Going UP, it may leave by any link. Going DOWN, it came from a parent
and may not leave for another. Going ACROSS, it is inside a CPD or a component that has something known at or below it,
and passes from one parent to any other. A ball rolls from each side, until the two meet or one has nowhere to go.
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
    """What the balls did. A place is `3 * variable + way`, and a visit is a position among one side's places."""

    known: Ints  # int8 (variable,): 0, KNOWN, or DERIVED if known variables determine it
    below: Ints  # int32 (variable,): 1 + the next variable on a way down to a weighted one, or to itself; else 0
    is_computed: Mask  # (variable,): it is a function of others
    is_touched: Mask  # (variable,): known, and a ball ran into it
    seen: Ints  # int8 (variable, side): a bit for each way in which that ball has been here
    is_open: Mask  # (factor,): it has a weighted variable at or below it
    missing: Ints  # int32 (factor,): the unknown arguments of a function
    crossed: Ints  # int8 (factor, side): the modes in which that ball has gone through it
    places: Ints  # int32 (side, visit)
    before: Ints  # int32 (side, visit): the visit that the ball came from, or -1
    via: Ints  # int32 (side, visit): the factor that it came through
    step: Ints  # int8 (side, visit)
    ways_back: Ints  # int32 (side, visit): the visits from the meeting back to the start
    bounds: Ints  # int64 (side, 2): of the visits that wait; at the end, of the way back

    @property
    def is_reached(self) -> Mask:
        return self.seen[:, 0] & (1 << UP | 1 << DOWN) > 0


class Path(NamedTuple):
    variables: Ints  # empty if there is none
    is_across: Mask
    steps: Ints  # (variable - 1,)
    factors: Ints  # (variable - 1,)


def rolled(web: Web, left: Ints, right: Ints, known: Ints, weighted: Ints) -> tuple[Roll, Path]:
    """With no right side, the ball goes everywhere that it can.

    `weighted` are the variables that open the colliders above them: usually the known ones.
    """
    count, factors = len(web.first_use), len(web.is_loose)
    visits = 2, 3 * count
    roll = Roll(
        known=np.zeros(count, np.int8),
        below=np.zeros(count, np.int32),
        is_computed=np.zeros(count, bool),
        is_touched=np.zeros(count, bool),
        seen=np.zeros((count, 2), np.int8),
        is_open=np.zeros(factors, bool),
        missing=np.zeros(factors, np.int32),
        crossed=np.zeros((factors, 2), np.int8),
        places=np.empty(visits, np.int32),
        before=np.empty(visits, np.int32),
        via=np.empty(visits, np.int32),
        step=np.empty(visits, np.int8),
        ways_back=np.empty(visits, np.int32),
        bounds=np.zeros((2, 2), np.int64),
    )
    roll.known[known] = KNOWN
    _roll.sized(4 * len(web.variable))(web, roll, left, right, weighted)
    out, back = roll.ways_back[0, : roll.bounds[0, 1]][::-1], roll.ways_back[1, : roll.bounds[1, 1]]
    places, back_steps = np.append(roll.places[0, out], roll.places[1, back[1:]]), roll.step[1, back[:-1]]
    back_steps[back_steps < LINE] ^= FORWARD | BACKWARD
    steps, via = np.append(roll.step[0, out[1:]], back_steps), np.append(roll.via[0, out[1:]], roll.via[1, back[:-1]])
    return roll, Path(places // 3, places % 3 == ACROSS, steps, via)


@Kernel
def _roll(web: Web, roll: Roll, left: Ints, right: Ints, weighted: Ints) -> None:
    _derive(web, roll)
    _open(web, roll, weighted)
    for side in range(2):
        for variable in right if side else left:
            if not roll.known[variable]:
                _arrive(roll, side, 3 * variable + UP, -1, -1, 0)
    _search(web, roll, len(right) > 0)


@helper
def _derive(web: Web, roll: Roll) -> None:
    head = tail = 0
    for factor in range(len(web.is_function)):
        if web.is_function[factor]:
            roll.is_computed[web.variable[web.start[factor + 1] - 1]] = True
            for entry in range(web.start[factor], web.start[factor + 1] - 1):
                if roll.known[web.variable[entry]] != KNOWN and not web.link[entry] & CUT:
                    roll.missing[factor] += 1
            tail = _settle(web, roll, factor, tail)
    while head < tail:
        entry = web.first_use[roll.places[0, head]]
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
    roll.known[child], roll.places[0, tail] = DERIVED, child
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
        variable = roll.places[0, head]
        head += 1
        use = web.first_use[variable]
        while use >= 0 and web.link[use] & INSIDE:
            holder = web.factor_of[use]
            if not web.link[use] & CUT and not roll.is_open[holder]:
                roll.is_open[holder] = True
                for entry in range(web.start[holder], web.start[holder + 1]):
                    if not web.link[entry] & CUT:
                        tail = _weigh(roll, web.variable[entry], variable, tail)
            use = web.next_use[use]


@helper
def _weigh(roll: Roll, variable: int, below: int, tail: int) -> int:
    if roll.below[variable]:
        return tail
    roll.below[variable], roll.places[0, tail] = below + 1, variable
    return tail + 1


@helper
def _search(web: Web, roll: Roll, has_two_sides: bool) -> None:
    """The side with less waiting goes next."""
    while True:
        waiting = roll.bounds[0, 1] - roll.bounds[0, 0]
        side = 1 if has_two_sides and roll.bounds[1, 1] - roll.bounds[1, 0] < waiting else 0
        visit = int(roll.bounds[side, 0])
        if visit == roll.bounds[side, 1]:
            roll.bounds[0, 1] = roll.bounds[1, 1] = 0
            return
        roll.bounds[side, 0] += 1
        place = int(roll.places[side, visit])
        other_way = _meeting(place % 3, int(roll.seen[place // 3, 1 - side]))
        if other_way >= 0:
            _trace(roll, side, place)
            _trace(roll, 1 - side, place - place % 3 + other_way)
            return
        use = web.first_use[place // 3]
        while use >= 0:
            factor = web.factor_of[use]
            modes = _modes(int(web.link[use]), place % 3, web.is_loose[factor], roll.is_open[factor])
            modes &= ~int(roll.crossed[factor, side])
            if modes:
                roll.crossed[factor, side] |= modes
                _cross(web, roll, side, visit, use, modes)
            use = web.next_use[use]


@helper
def _meeting(way: int, other_ways: int) -> int:
    """A way in which the other ball was here that joins their paths into an active one, or -1."""
    if way == ACROSS:
        return ACROSS if other_ways & 1 << ACROSS else -1
    if other_ways & 1 << UP:
        return UP
    return DOWN if way == UP and other_ways & 1 << DOWN else -1


@helper
def _trace(roll: Roll, side: int, place: int) -> None:
    visit = length = 0
    while roll.places[side, visit] != place:
        visit += 1
    while visit >= 0:
        roll.ways_back[side, length] = visit
        visit, length = int(roll.before[side, visit]), length + 1
    roll.bounds[side, 1] = length


@helper
def _arrive(roll: Roll, side: int, place: int, before: int, factor: int, step: int) -> None:
    if not roll.seen[place // 3, side] & 1 << place % 3:
        roll.seen[place // 3, side] |= 1 << place % 3
        visit = roll.bounds[side, 1]
        roll.places[side, visit], roll.before[side, visit] = place, before
        roll.via[side, visit], roll.step[side, visit] = factor, step
        roll.bounds[side, 1] += 1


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
def _cross(web: Web, roll: Roll, side: int, visit: int, use: int, modes: int) -> None:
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
            if goes_up if way == UP else goes_down if way == DOWN else goes_across:
                _arrive(roll, side, 3 * variable + way, visit, factor, step)
