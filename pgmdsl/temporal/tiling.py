"""A long run of like slices from a short window of them.

The window is ground and planned. Once the stages of its middle slices repeat, one such slice stands for all the
slices that the window leaves out: only the cells that the evidence picks differ.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Ints, Mask
from pgmdsl.ground.grounding import Grounding
from pgmdsl.infer.indexing import scopes_of
from pgmdsl.network.factors import FactorGroup, Factors, Role, append
from pgmdsl.temporal.grouping import NO_DELAYS
from pgmdsl.temporal.passes import Passes, Trellis, segment_length
from pgmdsl.temporal.planning import Aim, Budget, Course, Unsuited, plan, require_room, require_time
from pgmdsl.temporal.slices import shifted, variable_slices
from pgmdsl.temporal.spanning import delayed_tables
from pgmdsl.temporal.sweeps import Stages


def window_length(lag: int) -> int:
    return 4 * lag + 9


class _Pick(NamedTuple):
    """A variable whose state moves a stage's first cell."""

    stage: int
    variable: int  # of the window
    stride: int
    may_be_missing: bool  # and then the stage's weights are ones


class _Roles(NamedTuple):
    """What the evidence and the query make of the window's variables."""

    states: Ints  # 0 stands for a state that each slice picks
    is_picked: Mask
    is_leaf: Mask  # picked, but missing in some slices
    is_tested: Mask  # open, with a factor that keeps only the observed state
    is_asked: Mask


class Tiler:
    """`whole` has the variables of all slices, and no factors."""

    def __init__(self, window: Grounding, whole: Grounding, lag: int) -> None:
        self._window, self._whole, self._lag = window, whole, lag
        self._slices = variable_slices(window)
        self._length = window.world.skeleton.timeline.length
        self._extra = whole.world.skeleton.timeline.length - self._length
        self._ids = shifted(window, whole, 0)
        self._steps = shifted(window, whole, 1) - self._ids
        self._next = np.append(shifted(window, window, 1), np.full(len(window.network.sizes) - len(self._ids), -1))

    def passes(self, states: Ints, sinks: Ints, aim: Aim, budget: Budget) -> Passes:
        """`states` and `sinks` are for the variables of all slices; a sink is -1 unless its variable is asked for."""
        roles = self._roles(states, sinks, aim)
        factors, tested = self._window.network.factors, np.flatnonzero(roles.is_tested)
        first_test, probes = len(factors.role), np.flatnonzero(roles.is_asked)
        budget = budget._replace(stretch=1 + self._extra / self._length)
        delays = delayed_tables(self._window) if aim is Aim.FILTER else NO_DELAYS
        course = plan(_with_tests(factors, tested), roles.states, self._slices, probes[:, None], aim, budget, delays)
        if (self._slices[course.untouched[course.untouched < len(self._slices)]] >= 0).any():
            raise Unsuited("some variable has no factor")
        runs = [self._repeating(course, run) for run in _runs(course.time)]
        repeats = np.bincount(course.kind)
        for _, middle, _ in runs:
            np.add.at(repeats, course.kind[middle.start : middle.stop], self._extra)
        memory = require_room(course.kinds.cost, int(repeats.sum()), budget)
        cost = float(course.kinds.cost.astype(np.float64) @ repeats)
        require_time(cost, budget.seconds)
        tiles = _Tiles(course, roles, first_test, states, sinks, self._ids, self._steps)
        segments = list(self._segments(tiles, runs, segment_length(int(repeats.sum()), cost)))
        trellis = Trellis(course.kinds, segments, course.tables, cost, course.log_constant, memory)
        return Passes(trellis, course.factors.cells)

    def _roles(self, states: Ints, sinks: Ints, aim: Aim) -> _Roles:
        factors = self._window.network.factors
        count, arities = len(factors.sizes), np.diff(factors.scope_start)
        roles = _Roles(np.full(count, -1), *(np.zeros(count, np.bool_) for _ in range(4)))
        is_childless = np.zeros(count, np.bool_)
        is_childless[factors.scope[factors.scope_start[1:][factors.role == Role.CPD] - 1]] = True
        is_childless &= np.bincount(factors.scope, minlength=count) == 1
        is_in_function = np.zeros(count, np.bool_)
        is_in_function[factors.scope[np.repeat(factors.role == Role.FUNCTION, arities)]] = True
        for attribute, block in self._window.blocks.items():
            own, whole = slice(block.first, block.first + block.size), self._whole.blocks[attribute]
            all_slices = slice(whole.first, whole.first + whole.size)
            if (self._slices[own] < 0).all():
                roles.states[own], roles.is_asked[own] = states[all_slices], sinks[all_slices] >= 0
                continue
            observed = np.count_nonzero(states[all_slices] >= 0)
            asked = np.count_nonzero(sinks[all_slices] >= 0)
            if aim is Aim.MAXIMISE and 0 < asked < whole.size - observed:
                raise Unsuited("only some slices are asked for")
            is_leaf = observed < whole.size and not asked and is_childless[own].all()
            is_picked = observed > 0 and (observed == whole.size or is_leaf) and not is_in_function[own].any()
            roles.states[own], roles.is_picked[own], roles.is_leaf[own] = is_picked - 1, is_picked, is_leaf
            roles.is_tested[own] = observed > 0 and not is_picked
            # To maximise over a variable that has one possible state is to sum, and keeps no maximum waiting.
            roles.is_asked[own] = asked > 0 or (aim is Aim.MAXIMISE and observed == whole.size and not is_picked)
        return roles

    def _repeating(self, course: Course, run: range) -> tuple[range, range, range]:
        """The run's stages before its middle slice, in it, and after it."""
        middle = self._length // 2
        edges = run.start + np.searchsorted(course.time[run.start : run.stop], np.arange(-self._lag - 1, 3) + middle)
        period, stages = edges[1] - edges[0], np.arange(edges[0], edges[-2])
        if (np.diff(edges) != period).any() or not self._follows(course, stages, stages + period):
            raise Unsuited("the slices do not repeat")
        return range(run.start, edges[-3]), range(edges[-3], edges[-2]), range(edges[-2], run.stop)

    def _follows(self, course: Course, earlier: Ints, later: Ints) -> bool:
        if any((column[earlier] != column[later]).any() for column in (course.kind, course.start)):
            return False
        chosen = (course.factor[stages] for stages in (earlier, later))
        before, after = (scopes_of(course.factors, each[each >= 0])[0] for each in chosen)
        return bool((self._next[before] == np.where(after < len(self._ids), after, -1)).all())

    def _segments(
        self, tiles: "_Tiles", runs: list[tuple[range, range, range]], length: int
    ) -> Iterator[Callable[[], Stages]]:
        for head, middle, tail in runs:
            if len(head):
                yield partial(tiles.stages, head, 0, 1)
            if len(middle):
                count = max(1, length // len(middle))
                for shift in range(0, self._extra + 1, count):
                    yield partial(tiles.stages, middle, shift, min(count, self._extra + 1 - shift))
            if len(tail):
                yield partial(tiles.stages, tail, self._extra, 1)


def _runs(times: Ints) -> list[range]:
    """The stages, cut wherever time starts again."""
    edges = [0, *(np.flatnonzero(np.diff(times) < 0) + 1).tolist(), len(times)]
    return [range(start, stop) for start, stop in pairwise(edges) if stop > start]


def _with_tests(factors: Factors, variables: Ints) -> Factors:
    """Each test's table is zero but for its middle cell, so that where a stage starts in it picks a state."""
    groups = []
    for size in np.unique(factors.sizes[variables]).tolist():
        scopes, cells = variables[factors.sizes[variables] == size][:, None].astype(np.int32), np.zeros(2 * size - 1)
        cells[np.arange(len(cells)) != size - 1] = -np.inf
        zeros = np.zeros(len(scopes), np.int64)
        groups.append(FactorGroup(Role.POTENTIAL, scopes, zeros, zeros[:1], cells))
    return append(factors, np.empty(0, np.int32), groups)


class _Tiles:
    """Makes the stages of any slices from those of the window."""

    def __init__(
        self, course: Course, roles: _Roles, first_test: int, states: Ints, sinks: Ints, ids: Ints, steps: Ints
    ) -> None:
        self.course, self._states, self._sinks, self._ids, self._steps = course, states, sinks, ids, steps
        self._roles, self._first_test = roles, first_test
        self._described: dict[range, tuple[Ints, list[_Pick], list[tuple[int, int]]]] = {}

    def _describe(self, part: range) -> tuple[Ints, list[_Pick], list[tuple[int, int]]]:
        """The first cells when all picked states are 0, the picks, and the probes' stages and variables."""
        course, factors = self.course, self.course.factors
        starts, picks, probes = course.start[part.start : part.stop].copy(), [], []
        for stage, factor in enumerate(course.factor[part.start : part.stop].tolist()):
            scope = factors.scope[factors.scope_start[factor] : factors.scope_start[factor + 1]].tolist()
            if factor >= course.first_probe:
                probes.append((stage, scope[0]))
            elif factor >= self._first_test:
                starts[stage] += factors.sizes[scope[0]] - 1
                picks.append(_Pick(stage, scope[0], -1, True))
            elif factor >= 0:
                strides = np.cumprod(factors.sizes[scope[::-1]], dtype=np.int64)[::-1] // factors.sizes[scope]
                for variable, stride in zip(scope, strides.tolist()):  # a leaf comes last, and may undo the others
                    if self._roles.is_picked[variable]:
                        picks.append(_Pick(stage, variable, stride, bool(self._roles.is_leaf[variable])))
        return starts, picks, probes

    def _over_time(self, values: Ints, variable: int, shift: int, count: int) -> Ints:
        first, step = self._ids[variable] + shift * self._steps[variable], self._steps[variable]
        return values[first : first + count * step : step] if step > 0 else values[first : first + 1]

    def stages(self, part: range, shift: int, count: int) -> Stages:
        """These stages of the window, `count` times, from `shift` slices later on."""
        if part not in self._described:
            self._described[part] = self._describe(part)
        (starts, picks, probes), course, own = self._described[part], self.course, slice(part.start, part.stop)
        start, sink = np.empty((2, len(part), count), np.int64)
        start[:], sink[:] = starts[:, None], -1
        for stage, variable, stride, may_be_missing in picks:
            states = self._over_time(self._states, variable, shift, count)
            start[stage] += states * stride
            if may_be_missing:
                np.copyto(start[stage], len(course.factors.cells), where=states < 0)
        for stage, variable in probes:
            sink[stage] = self._over_time(self._sinks, variable, shift, count)
        return Stages(course.kind[own], start, sink, course.is_cut[own])
