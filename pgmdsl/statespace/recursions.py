"""The square-root Kalman filter and smoother, as kernels.

A belief is `mean + root @ z` for standard normal z. A node writes its joint (the state, then its lanes) as a linear
function of z and fresh noise, and rotates those coordinates until the first few decide what is observed and the next
few decide the new state. The smoother carries the posterior of z backward. Nothing is inverted and no covariance is
subtracted from another, so vague priors, exact readings and singular noise need no special care.
"""

from math import inf, isnan, log, pi, sqrt
from typing import NamedTuple

from pgmdsl.arrays import Floats, Ints
from pgmdsl.kernels import Kernel, helper, unsigned
from pgmdsl.kernels.simd import WIDTH, load, plus_scaled, spread, store, times

_SETTLED = 1e-14  # the relative change at which a covariance has reached its steady state
_CANCELLED = 1e-29  # the share of a variance that rounding alone can leave
_AGREEMENT = 1e-9  # between a reading and a value that the model fixes
_HALF_LOG_TAU = 0.5 * log(2 * pi)


class System(NamedTuple):
    """lanes = offset + slopes @ joint + noise @ standard normals. A lane reads only what comes before it."""

    slopes: Floats  # (kind, lane, joint)
    noise: Floats  # (kind, lane, lane), lower triangular
    kind_of: Ints  # (node,)
    offsets: Floats  # (any, lane)
    offset_of: Ints  # (node,)
    readings: Floats  # (node, lane), NaN if hidden
    keep: Ints  # (state,): the column of the joint that each slot of the next state takes
    wanted: Ints  # the columns whose moments are reported


class Trail(NamedTuple):
    """What the filter leaves. Nodes in a steady state share a block."""

    scores: Floats  # (node,): the log density of its readings
    surprises: Ints  # (node,): how many of them the model did not fix
    means: Floats  # (node, wanted)
    covariances: Floats  # (node, wanted, wanted); until smoothed, only the part that the next state leaves open
    shifts: Floats  # (node, state): the mean of the z before
    block_of: Ints  # (node,)
    gains: Floats  # flat (block, state, state + wanted): how the z before, and what is wanted, follow the z after
    rests: Floats  # (block, state, state): the covariance of the z before, given the z after


class Scratch(NamedTuple):
    """Its matrices are flat. Their columns are the z before, what is wanted, and what else is read or kept."""

    stride: int
    places: Ints  # (joint,): the column, or -1
    unit: Floats  # (2 * stride + 1,): zeros around a one
    effects: Floats  # (joint, column): of a change in one number of the joint
    noises: Floats  # (lane, column): the loads on its fresh noise
    loads: Floats  # (coordinate, column), as rotated so far
    centre: Floats  # (column,)
    variances: Floats  # (column,): before any rotation
    reflector: Floats  # (coordinate,): one column's loads, but for the zeros
    starts: Ints  # (coordinate,): where the row of each of those begins
    pivots: Ints  # (lane + state,): where the row begins that a reading or a slot decides, or -1
    constants: Floats  # (lane,): of each reading's log density


@Kernel
def filter_nodes(
    system: System, begins: Ints, ends: Ints, means: Floats, roots: Floats, trail: Trail, scratch: Scratch
) -> None:
    """Takes each sequence's belief in `means` and `roots` through its nodes. With no `shifts`, it leaves no blocks."""
    block, kind, is_smoothed = -1, -1, len(trail.shifts) > 0
    for sequence in range(len(begins)):
        mean, root, is_steady = means[sequence], roots[sequence], False
        for node in range(begins[sequence], ends[sequence]):
            if system.kind_of[node] != kind:
                kind, is_steady = system.kind_of[node], False
                _find_effects(system.slopes[kind], system.noise[kind], scratch)
            if is_steady and _reads_as_the_last(system.readings, node):
                _copy(trail.covariances, node - 1, node)
            else:
                _load(root, scratch)
                observed, used = _rotate(system, node, scratch)
                is_steady = _renew(root, system, scratch)
                _covariance(scratch, used if is_smoothed else observed, len(mean), trail.covariances[node])
                if is_smoothed:
                    block += 1
                    _record_gains(system, scratch, trail.gains, block)
                    _covariance(scratch, used, 0, trail.rests[block])
            _follow(system, node, mean, trail, scratch)
            if is_smoothed:
                trail.block_of[node] = block
                for slot in range(len(mean)):
                    trail.shifts[node, slot] = scratch.centre[slot]


@helper
def _reads_as_the_last(readings: Floats, node: int) -> bool:
    is_alike = True
    for lane in range(readings.shape[1]):
        is_alike &= isnan(readings[node, lane]) == isnan(readings[node - 1, lane])
    return is_alike


@helper
def _copy(matrices: Floats, source: int, target: int) -> None:
    for row in range(matrices.shape[1]):
        for column in range(row + 1):
            matrices[target, row, column] = matrices[target, column, row] = matrices[source, row, column]


@helper
def _find_effects(slopes: Floats, noise: Floats, scratch: Scratch) -> None:
    stride, effects, (lanes, joint) = scratch.stride, scratch.effects, slopes.shape
    slots = joint - lanes
    for at in range(0, stride, WIDTH):
        for own in range(joint - 1, -1, -1):
            pack = load(scratch.unit, stride - scratch.places[own] + at)
            for lane in range(max(own + 1 - slots, 0), lanes):
                if slopes[lane, own] != 0:
                    pack = plus_scaled(pack, slopes[lane, own], load(effects, (slots + lane) * stride + at))
            store(effects, own * stride + at, pack)
        for own in range(lanes):
            pack = spread(0.0)
            for lane in range(own, lanes):
                if noise[lane, own] != 0:
                    pack = plus_scaled(pack, noise[lane, own], load(effects, (slots + lane) * stride + at))
            store(scratch.noises, own * stride + at, pack)


@helper
def _load(root: Floats, scratch: Scratch) -> None:
    stride, slots = scratch.stride, len(root)
    for at in range(0, stride, WIDTH):
        variances = spread(0.0)
        for coordinate in range(len(scratch.places)):
            if coordinate < slots:
                pack = load(scratch.unit, stride - coordinate + at)
                for slot in range(slots):
                    pack = plus_scaled(pack, root[slot, coordinate], load(scratch.effects, slot * stride + at))
            else:
                pack = load(scratch.noises, (coordinate - slots) * stride + at)
            store(scratch.loads, coordinate * stride + at, pack)
            variances = plus_scaled(variances, 1.0, times(pack, pack))
        store(scratch.variances, at, variances)


@helper
def _rotate(system: System, node: int, scratch: Scratch) -> tuple[int, int]:
    """Where the rows end that the readings decide, and those that they and the next state do."""
    lanes, slots, used, observed = system.readings.shape[1], len(system.keep), 0, 0
    for at in range(lanes + slots):
        column = scratch.places[slots + at if at < lanes else system.keep[at - lanes]]
        size = 0.0 if at < lanes and isnan(system.readings[node, at]) else _isolate(column, used, scratch)
        scratch.pivots[at] = used if size != 0 else -1
        if size != 0:
            used += scratch.stride
            if at < lanes:
                scratch.constants[at], observed = -log(size) - _HALF_LOG_TAU, used
    return observed, used


@helper
def _isolate(column: int, first: int, scratch: Scratch) -> float:
    """Reflects the rows from `first` on, so that the column loads on that row alone. Returns the load."""
    loads, stride, reflector, starts = scratch.loads, scratch.stride, scratch.reflector, scratch.starts
    count, pivot, largest, variance, start = 0, 0, 0.0, 0.0, first
    while start < len(loads):
        own = loads[unsigned(start + column)]
        if own != 0:
            if abs(own) > largest:
                pivot, largest = count, abs(own)
            reflector[unsigned(count)], starts[unsigned(count)] = own, start
            count, variance = count + 1, variance + own * own
        start += stride
    if not count or variance <= _CANCELLED * scratch.variances[column] < inf:
        for each in range(count):
            loads[starts[each] + column] = 0.0
        return 0.0
    # With the largest load as the pivot, small ones keep their relative precision.
    size, sign, top_start = sqrt(variance), 1.0 if reflector[pivot] > 0 else -1.0, starts[pivot]
    head, inverse, count = size + largest, 1 / size, count - 1
    reflector[pivot], starts[pivot], scale = reflector[count], starts[count], -1 / (size * head)
    for at in range(0, stride, WIDTH):
        top, unit = times(spread(sign), load(loads, top_start + at)), load(scratch.unit, stride - column + at)
        sums, others = times(spread(head), top), plus_scaled(spread(1.0), -1.0, unit)
        for each in range(count):
            sums = plus_scaled(sums, reflector[each], load(loads, starts[each] + at))
        for each in range(count):
            reflected = plus_scaled(load(loads, starts[each] + at), reflector[each] * scale, sums)
            store(loads, starts[each] + at, times(reflected, others))
        store(loads, top_start + at, load(loads, first + at))
        top = times(plus_scaled(times(spread(inverse), sums), -1.0, top), others)
        store(loads, first + at, plus_scaled(top, size, unit))
    return size


@helper
def _renew(root: Floats, system: System, scratch: Scratch) -> bool:
    """Writes the root of the next state, and says whether it is as before."""
    lanes, is_same = system.readings.shape[1], True
    for slot in range(len(root)):
        scale, column = abs(root[slot, slot]), scratch.places[system.keep[slot]]
        for other in range(len(root)):
            pivot = scratch.pivots[unsigned(lanes + other)]
            own = scratch.loads[unsigned(pivot + column)] if pivot >= 0 else 0.0
            is_same = is_same and abs(own - root[slot, other]) <= _SETTLED * (abs(own) + scale)
            root[slot, other] = own
    return is_same


@helper
def _covariance(scratch: Scratch, first: int, column: int, covariance: Floats) -> None:
    """Of the columns from `column` on, through the rows from `first` on."""
    for row in range(len(covariance)):
        for at in range(column - column % WIDTH, column + row + 1, WIDTH):
            pack, start = spread(0.0), first
            while start < len(scratch.loads):
                pack = plus_scaled(pack, scratch.loads[unsigned(start + column + row)], load(scratch.loads, start + at))
                start += scratch.stride
            store(scratch.centre, at, pack)
        for other in range(row + 1):
            covariance[row, other] = covariance[other, row] = scratch.centre[unsigned(column + other)]


@helper
def _record_gains(system: System, scratch: Scratch, gains: Floats, block: int) -> None:
    """What spills past the end of a row is written over by the next."""
    slots, width = len(system.keep), len(system.keep) + len(system.wanted)
    for slot in range(slots):
        pivot = scratch.pivots[system.readings.shape[1] + slot]
        for at in range(0, width, WIDTH):
            pack = load(scratch.loads, pivot + at) if pivot >= 0 else spread(0.0)
            store(gains, (block * slots + slot) * width + at, pack)


@helper
def _follow(system: System, node: int, mean: Floats, trail: Trail, scratch: Scratch) -> None:
    """The means, which alone depend on the values read."""
    centre, stride, slots, offsets = scratch.centre, scratch.stride, len(mean), system.offsets[system.offset_of[node]]
    for at in range(0, stride, WIDTH):
        pack = spread(0.0)
        for lane in range(len(offsets)):
            pack = plus_scaled(pack, offsets[lane], load(scratch.effects, (slots + lane) * stride + at))
        for slot in range(slots):
            pack = plus_scaled(pack, mean[slot], load(scratch.effects, slot * stride + at))
        store(centre, at, pack)
    score, surprises = 0.0, 0
    for lane in range(len(offsets)):
        reading, pivot, column = system.readings[node, lane], scratch.pivots[lane], scratch.places[slots + lane]
        if pivot >= 0:
            innovation = (reading - centre[column]) / scratch.loads[pivot + column]
            score, surprises = score + scratch.constants[lane] - 0.5 * innovation * innovation, surprises + 1
            for at in range(0, stride, WIDTH):
                store(centre, at, plus_scaled(load(centre, at), innovation, load(scratch.loads, pivot + at)))
        elif abs(reading - centre[column]) > _AGREEMENT * (1 + abs(reading)):
            score = -inf
    trail.scores[node], trail.surprises[node] = score, surprises
    for slot in range(slots):
        mean[slot] = centre[scratch.places[system.keep[slot]]]
    for at in range(len(system.wanted)):
        trail.means[node, at] = centre[unsigned(slots + at)]


@Kernel
def smooth_nodes(trail: Trail, begins: Ints, ends: Ints, means: Floats, covariances: Floats, work: Floats) -> None:
    """Takes the posterior of each sequence's last z back to its first. `work` has state + 1 padded rows of gains."""
    slots, wanted = means.shape[1], trail.means.shape[1]
    for sequence in range(len(begins)):
        mean, covariance, is_steady = means[sequence], covariances[sequence], False
        for node in range(ends[sequence] - 1, begins[sequence] - 1, -1):
            block = trail.block_of[node]
            gains = trail.gains[block * slots * (slots + wanted) :]
            _combine(mean, gains, slots + wanted, work, 0)
            for slot in range(slots):
                mean[slot] = trail.shifts[node, slot] + work[slot]
            for at in range(wanted):
                trail.means[node, at] += work[unsigned(slots + at)]
            if is_steady and block == trail.block_of[node + 1]:
                _copy(trail.covariances, node + 1, node)
            else:
                is_steady = _carry_back(gains, trail.rests[block], covariance, trail.covariances[node], work)


@helper
def _combine(weights: Floats, gains: Floats, width: int, work: Floats, start: int) -> None:
    for at in range(0, width, WIDTH):
        pack = spread(0.0)
        for slot in range(len(weights)):
            pack = plus_scaled(pack, weights[slot], load(gains, slot * width + at))
        store(work, start + at, pack)


@helper
def _carry_back(gains: Floats, rest: Floats, covariance: Floats, wanted: Floats, work: Floats) -> bool:
    slots, width, stride, is_same = len(rest), len(rest) + len(wanted), len(work) // (len(rest) + 1), True
    for slot in range(slots):
        _combine(covariance[slot], gains, width, work, (slot + 1) * stride)
    for row in range(width):
        for at in range(0 if row < slots else slots - slots % WIDTH, row + 1, WIDTH):
            pack = spread(0.0)
            for slot in range(slots):
                pack = plus_scaled(pack, gains[unsigned(slot * width + row)], load(work, (slot + 1) * stride + at))
            store(work, at, pack)
        if row < slots:
            for other in range(row + 1):
                own = rest[row, other] + work[other]
                is_same = is_same and abs(own - covariance[row, other]) <= _SETTLED * (abs(own) + covariance[row, row])
                covariance[row, other] = covariance[other, row] = own
        else:
            at = row - slots
            for other in range(at + 1):
                wanted[at, other] = wanted[other, at] = wanted[at, other] + work[unsigned(slots + other)]
    return is_same
