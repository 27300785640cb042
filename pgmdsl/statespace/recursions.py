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
    gains: Floats  # (block, state + wanted, state): how the z before, and what is wanted, follow the z after
    rests: Floats  # (block, state, state): the covariance of the z before, given the z after


class Scratch(NamedTuple):
    loads: Floats  # (coordinate, joint + state): the joint, then the z before, in the rotated coordinates
    centre: Floats  # (joint + state,)
    sums: Floats  # (joint + state,)
    variances: Floats  # (joint,): before any rotation
    pivots: Ints  # (lane + state,): the coordinate that a reading or a slot decides, or -1
    constants: Floats  # (lane,): of each reading's log density


@Kernel
def filter_nodes(
    system: System,
    begins: Ints,
    ends: Ints,
    means: Floats,
    roots: Floats,
    trail: Trail,
    scratch: Scratch,
    is_smoothed: bool,
) -> None:
    """Takes each sequence's belief in `means` and `roots` through its nodes."""
    block = -1
    for sequence in range(len(begins)):
        mean, root, is_steady = means[sequence], roots[sequence], False
        for node in range(begins[sequence], ends[sequence]):
            if is_steady and _is_like_the_last(system, node):
                _copy(trail.covariances[node - 1], trail.covariances[node])
            else:
                _load(system, node, root, scratch)
                observed, used = _rotate(system, node, scratch)
                is_steady = _renew(root, system, scratch)
                _spread(scratch.loads, used if is_smoothed else observed, system.wanted, trail.covariances[node])
                if is_smoothed:
                    block += 1
                    _record(system, scratch, used, trail.gains[block], trail.rests[block])
            _follow(system, node, mean, trail, scratch)
            if is_smoothed:
                trail.block_of[node] = block
                for slot in range(len(mean)):
                    trail.shifts[node, slot] = scratch.centre[len(scratch.variances) + slot]


@helper
def _is_like_the_last(system: System, node: int) -> bool:
    is_alike = system.kind_of[node] == system.kind_of[node - 1]
    for lane in range(system.readings.shape[1]):
        is_alike &= isnan(system.readings[node, lane]) == isnan(system.readings[node - 1, lane])
    return is_alike


@helper
def _copy(source: Floats, target: Floats) -> None:
    for row in range(unsigned(source.shape[0])):
        for column in range(unsigned(source.shape[1])):
            target[row, column] = source[row, column]


@helper
def _load(system: System, node: int, root: Floats, scratch: Scratch) -> None:
    loads, slopes, noise = scratch.loads, system.slopes[system.kind_of[node]], system.noise[system.kind_of[node]]
    slots, joint = len(root), len(loads)
    for coordinate in range(unsigned(joint)):
        for column in range(unsigned(loads.shape[1])):
            loads[coordinate, column] = 0.0
    for slot in range(slots):
        loads[slot, joint + slot] = 1.0
        for coordinate in range(unsigned(slots)):
            loads[coordinate, slot] = root[slot, coordinate]
    for lane in range(len(slopes)):
        own = unsigned(slots + lane)
        for source in range(lane + 1):
            loads[slots + source, own] = noise[lane, source]
        for parent in range(own):
            slope = slopes[lane, parent]
            if slope != 0:
                for coordinate in range(own):
                    loads[coordinate, own] += slope * loads[coordinate, parent]
    for column in range(unsigned(joint)):
        scratch.variances[column] = 0.0
    for coordinate in range(unsigned(joint)):
        for column in range(unsigned(joint)):
            scratch.variances[column] += loads[coordinate, column] * loads[coordinate, column]


@helper
def _rotate(system: System, node: int, scratch: Scratch) -> tuple[int, int]:
    """How many coordinates the readings decide, and how many they and the next state do."""
    lanes, slots, used, observed = system.readings.shape[1], len(system.keep), 0, 0
    for at in range(lanes + slots):
        column = slots + at if at < lanes else system.keep[at - lanes]
        scratch.pivots[at] = -1
        if (at >= lanes or not isnan(system.readings[node, at])) and _isolate(column, used, scratch):
            scratch.pivots[at] = used
            used += 1
            if at < lanes:
                scratch.constants[at] = -log(scratch.loads[observed, column]) - _HALF_LOG_TAU
                observed = used
    return observed, used


@helper
def _isolate(column: int, first: int, scratch: Scratch) -> bool:
    """Reflects the coordinates from `first` on, so that the column loads on `first` alone. False if on none."""
    loads, sums, width = scratch.loads, scratch.sums, unsigned(scratch.loads.shape[1])
    pivot, variance = first, 0.0
    for coordinate in range(first, len(loads)):
        variance += loads[coordinate, column] * loads[coordinate, column]
        if abs(loads[coordinate, column]) > abs(loads[pivot, column]):
            pivot = coordinate
    if variance <= _CANCELLED * scratch.variances[column] < inf:
        for coordinate in range(first, len(loads)):
            loads[coordinate, column] = 0.0
        return False
    # With the largest load as the pivot, small ones keep their relative precision.
    sign, size = (1.0 if loads[pivot, column] > 0 else -1.0), sqrt(variance)
    head = size + abs(loads[pivot, column])
    for at in range(width):
        top = sign * loads[pivot, at]
        loads[pivot, at] = loads[first, at]
        loads[first, at] = top
        sums[at] = head * top
    for coordinate in range(unsigned(first + 1), unsigned(len(loads))):
        load = loads[coordinate, column]
        if load != 0:
            for at in range(width):
                sums[at] += load * loads[coordinate, at]
    for at in range(width):
        loads[first, at] = sums[at] / size - loads[first, at]
    for coordinate in range(unsigned(first + 1), unsigned(len(loads))):
        load = loads[coordinate, column]
        if load != 0:
            load /= size * head
            for at in range(width):
                loads[coordinate, at] -= load * sums[at]
            loads[coordinate, column] = 0.0
    loads[first, column] = size
    return True


@helper
def _renew(root: Floats, system: System, scratch: Scratch) -> bool:
    """Writes the root of the next state, and says whether it is as before."""
    lanes, is_same = system.readings.shape[1], True
    for slot in range(len(root)):
        scale = abs(root[slot, slot])
        for other in range(len(root)):
            pivot = scratch.pivots[lanes + other]
            load = scratch.loads[pivot, system.keep[slot]] if pivot >= 0 else 0.0
            is_same &= abs(load - root[slot, other]) <= _SETTLED * (abs(load) + scale)
            root[slot, other] = load
    return is_same


@helper
def _spread(loads: Floats, first: int, columns: Ints, covariance: Floats) -> None:
    for row in range(len(columns)):
        for other in range(row + 1):
            total, one, two = 0.0, unsigned(columns[row]), unsigned(columns[other])
            for coordinate in range(unsigned(first), unsigned(len(loads))):
                total += loads[coordinate, one] * loads[coordinate, two]
            covariance[row, other] = covariance[other, row] = total


@helper
def _record(system: System, scratch: Scratch, used: int, gains: Floats, rest: Floats) -> None:
    loads, lanes, slots, joint = scratch.loads, system.readings.shape[1], len(rest), len(scratch.loads)
    for row in range(len(gains)):
        column = joint + row if row < slots else system.wanted[row - slots]
        for slot in range(slots):
            pivot = scratch.pivots[lanes + slot]
            gains[row, slot] = loads[pivot, column] if pivot >= 0 else 0.0
    for row in range(slots):
        for other in range(row + 1):
            total = 0.0
            for coordinate in range(unsigned(used), unsigned(joint)):
                total += loads[coordinate, unsigned(joint + row)] * loads[coordinate, unsigned(joint + other)]
            rest[row, other] = rest[other, row] = total


@helper
def _follow(system: System, node: int, mean: Floats, trail: Trail, scratch: Scratch) -> None:
    """The means, which alone depend on the values read."""
    centre, slopes, slots = scratch.centre, system.slopes[system.kind_of[node]], len(mean)
    for slot in range(slots):
        centre[slot] = mean[slot]
        centre[len(scratch.variances) + slot] = 0.0
    for lane in range(len(slopes)):
        total = system.offsets[system.offset_of[node], lane]
        for parent in range(unsigned(slots + lane)):
            total += slopes[lane, parent] * centre[parent]
        centre[slots + lane] = total
    score, surprises = 0.0, 0
    for lane in range(len(slopes)):
        reading, pivot = system.readings[node, lane], scratch.pivots[lane]
        if pivot >= 0:
            innovation = (reading - centre[slots + lane]) / scratch.loads[pivot, slots + lane]
            score += scratch.constants[lane] - 0.5 * innovation * innovation
            surprises += 1
            for at in range(unsigned(len(centre))):
                centre[at] += innovation * scratch.loads[pivot, at]
        elif abs(reading - centre[slots + lane]) > _AGREEMENT * (1 + abs(reading)):
            score = -inf
    trail.scores[node], trail.surprises[node] = score, surprises
    for slot in range(slots):
        mean[slot] = centre[system.keep[slot]]
    for at in range(len(system.wanted)):
        trail.means[node, at] = centre[system.wanted[at]]


@Kernel
def smooth_nodes(trail: Trail, begins: Ints, ends: Ints, means: Floats, covariances: Floats, products: Floats) -> None:
    """Takes the posterior of each sequence's last z back to its first. `products` is scratch, like a block's gains."""
    slots = means.shape[1]
    for sequence in range(len(begins)):
        mean, covariance, is_steady = means[sequence], covariances[sequence], False
        for node in range(ends[sequence] - 1, begins[sequence] - 1, -1):
            block = trail.block_of[node]
            gains = trail.gains[block]
            for row in range(len(gains)):
                total = 0.0
                for slot in range(unsigned(slots)):
                    total += gains[row, slot] * mean[slot]
                if row < slots:
                    trail.shifts[node, row] += total
                else:
                    trail.means[node, row - slots] += total
            for slot in range(slots):
                mean[slot] = trail.shifts[node, slot]
            if is_steady and block == trail.block_of[node + 1]:
                _copy(trail.covariances[node + 1], trail.covariances[node])
            else:
                is_steady = _carry_back(gains, trail.rests[block], covariance, trail.covariances[node], products)


@helper
def _carry_back(gains: Floats, rest: Floats, covariance: Floats, wanted: Floats, products: Floats) -> bool:
    slots, is_same = len(rest), True
    for row in range(unsigned(len(gains))):
        for slot in range(unsigned(slots)):
            products[row, slot] = _dot(gains, row, covariance, slot)
    for row in range(len(wanted)):
        for other in range(row + 1):
            total = wanted[row, other] + _dot(products, unsigned(slots + row), gains, unsigned(slots + other))
            wanted[row, other] = wanted[other, row] = total
    for row in range(slots):
        for other in range(row + 1):
            total = rest[row, other] + _dot(products, unsigned(row), gains, unsigned(other))
            is_same &= abs(total - covariance[row, other]) <= _SETTLED * (abs(total) + covariance[row, row])
            covariance[row, other] = covariance[other, row] = total
    return is_same


@helper
def _dot(first: Floats, row: int | unsigned, second: Floats, other: int | unsigned) -> float:
    total = 0.0
    for at in range(unsigned(first.shape[1])):
        total += first[row, at] * second[other, at]
    return total
