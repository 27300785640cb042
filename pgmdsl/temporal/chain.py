"""The sweeps of `sweeps.py` for the commonest slice: one fixed square matrix, then weights on single states.

Vectors and matrices are padded with weights of zero, to a multiple of `simd.WIDTH`.
"""

import math
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints
from pgmdsl.kernels import Kernel, helper, simd, unsigned
from pgmdsl.kernels.simd import WIDTH, gather, load, plus, plus_scaled, spread, store, times, total, where_greater
from pgmdsl.temporal.edges import Kinds
from pgmdsl.temporal.sweeps import DONE, IMPRECISE, LEAST_TOTAL, Stages, Weights, rescale


class _Slice(NamedTuple):
    size: int
    width: int  # with the padding
    matrix: Floats  # (old, new)
    transposed: Floats
    places: Ints  # (stage, state): its cell
    weighted: Ints  # the stages after the first that have weights
    sinking: Ints  # those that have sinks
    period: int  # slices between rescalings


class Chain:
    """Its store has the vector before the first slice, and that after each; or, for a path, the best edges."""

    def __init__(self, kinds: Kinds, stages: Stages, weights: Weights) -> None:
        edges, size = kinds.forward, int(kinds.forward.size[stages.kind[0]])
        width, firsts = simd.padded(size), edges.bounds[edges.first[stages.kind]]
        self._cells = edges.cell[firsts[0] :][: size * size].reshape(size, size).T.astype(np.int64)
        matrix = np.full((width, width), -np.inf if weights.in_logs else 0.0)
        matrix[:size, :size] = weights.cells[stages.start[0, 0] + self._cells]
        places = np.zeros((len(firsts), width), np.int64)
        places[:, :size] = edges.cell[firsts[:, None] + np.arange(size)]
        weighted, sinking = (
            np.flatnonzero(each[1:]) + 1 for each in (kinds.is_weighted[stages.kind], stages.sink.max(1) >= 0)
        )
        period = weights.period // (1 + len(weighted))
        self._slice = _Slice(size, width, matrix.ravel(), matrix.T.ravel(), places.ravel(), weighted, sinking, period)
        self._stages, self._weights, self.is_quick = stages, weights, not weights.in_logs
        self._state_type, repeats = np.min_scalar_type(width - 1), stages.start.shape[1]
        self.store_size = repeats * width * self._state_type.itemsize // 8 if weights.in_logs else (repeats + 1) * width

    def forward(self, vector: Floats, store: Floats) -> tuple[int, float]:
        (size, width), (cells, in_logs, _) = self._slice[:2], self._weights
        rows = store if len(store) and not in_logs else np.empty(2 * width)
        rows[:size], rows[size:width] = vector[:size], -np.inf if in_logs else 0
        if in_logs:
            last = _best_edges.sized(math.inf)(
                self._slice, self._stages.start, cells, rows, store.view(self._state_type)
            )
            status, log_scale = rescale(rows[last:], size, True)
        else:
            status, log_scale, last = _forward.sized(math.inf)(self._slice, self._stages.start, cells, rows)
        vector[:size] = rows[last : last + size]
        return status, log_scale

    def backward(self, vector: Floats, store: Floats, output: Floats, as_logs: bool) -> int:
        (size, width), sink = self._slice[:2], self._stages.sink[0, 0]
        (own, weighed, shares), pairs = np.zeros((3, width)), np.zeros(width * width if sink >= 0 else 0)
        own[:size] = vector[:size]
        sweep = _backward.sized(math.inf)
        status = sweep(self._slice, self._stages, self._weights.cells, store, own, weighed, shares, pairs, output)
        vector[:size] = own[:size]
        if sink >= 0:
            output[sink + self._cells] += (pairs * self._slice.matrix).reshape(width, width)[:size, :size]
        return status

    def trace(self, state: int, store: Floats, output: Ints) -> int:
        return _trace.sized(math.inf)(self._slice, self._stages.sink, state, store.view(self._state_type), output)


@helper
def _summed(own: _Slice, matrix: Floats, vector: Floats, at: int, column: int) -> Floats:
    """Some columns of the vector times the matrix. Four running sums hide the latency of each."""
    first = second = third = fourth = spread(0.0)
    for state in range(0, own.size, 4):
        row, step = state * own.width + column, own.width
        first = plus_scaled(first, vector[unsigned(at + state)], load(matrix, row))
        second = plus_scaled(second, vector[unsigned(at + state + 1)], load(matrix, row + step))
        third = plus_scaled(third, vector[unsigned(at + state + 2)], load(matrix, row + 2 * step))
        fourth = plus_scaled(fourth, vector[unsigned(at + state + 3)], load(matrix, row + 3 * step))
    return plus(plus(first, second), plus(third, fourth))


@Kernel
def _forward(own: _Slice, starts: Ints, cells: Floats, rows: Floats) -> tuple[int, float, int]:
    """Writes each vector after the last, and starts again at the end of `rows`. Also returns where the last is."""
    old, log_scale, wait = 0, 0.0, own.period
    for step in range(starts.shape[1]):
        new = old + own.width if old + own.width < len(rows) else 0
        for column in range(0, own.width, WIDTH):
            pack = _summed(own, own.matrix, rows, old, column)
            for stage in own.weighted:
                pack = times(pack, gather(cells, starts[unsigned(stage), step], own.places, stage * own.width + column))
            store(rows, new + column, pack)
        old, wait = new, wait - 1
        if wait == 0 or step + 1 == starts.shape[1]:
            status, scale = rescale(rows[new:], own.size, False)
            if status != DONE:
                return status, 0.0, 0
            log_scale, wait = log_scale + scale, own.period
    return DONE, log_scale, old


@Kernel
def _best_edges(own: _Slice, starts: Ints, cells: Floats, rows: Floats, sources: Array) -> int:
    """Alternates between two rows, and returns where the last is. The segment is short, so scores need no rescaling."""
    old = 0
    for step in range(starts.shape[1]):
        for column in range(0, own.width, WIDTH):
            even = odd = spread(-math.inf)
            best_even = best_odd = number = spread(0.0)
            for state in range(0, own.size, 2):
                row = state * own.width + column
                first = plus(spread(rows[unsigned(old + state)]), load(own.matrix, row))
                second = plus(spread(rows[unsigned(old + state + 1)]), load(own.matrix, row + own.width))
                best_even, even = where_greater(first, even, number, best_even), where_greater(first, even, first, even)
                best_odd, odd = where_greater(second, odd, number, best_odd), where_greater(second, odd, second, odd)
                number = plus(number, spread(2.0))
            if len(sources):
                store(
                    sources, step * own.width + column, where_greater(odd, even, plus(best_odd, spread(1.0)), best_even)
                )
            pack = where_greater(odd, even, odd, even)
            for stage in own.weighted:
                pack = plus(pack, gather(cells, starts[unsigned(stage), step], own.places, stage * own.width + column))
            store(rows, own.width - old + column, pack)
        old = own.width - old
    return old


@helper
def _dot(own: _Slice, rows: Floats, at: int, vector: Floats) -> float:
    pack = spread(0.0)
    for column in range(0, own.width, WIDTH):
        pack = plus(pack, times(load(rows, at + column), load(vector, column)))
    return total(pack)


@Kernel
def _backward(
    own: _Slice,
    stages: Stages,
    cells: Floats,
    rows: Floats,
    vector: Floats,
    weighed: Floats,
    shares: Floats,
    pairs: Floats,
    output: Floats,
) -> int:
    """Unless it is empty, `pairs` adds up the posteriors of the matrix's cells, each divided by the cell."""
    wait, is_filtering = own.period, len(stages.is_cut) > 0 and stages.is_cut[-1]
    for step in range(stages.start.shape[1] - 1, -1, -1):
        before, after = step * own.width, (step + 1) * own.width
        for column in range(0, own.width if is_filtering else 0, WIDTH):
            store(vector, column, spread(1.0))
        mass = _dot(own, rows, after, vector)
        if mass < LEAST_TOTAL:
            return IMPRECISE
        for column in range(0, own.width, WIDTH):
            pack = load(vector, column)
            store(shares, column, times(times(load(rows, after + column), pack), spread(1 / mass)))
            for stage in own.weighted:
                start = stages.start[unsigned(stage), unsigned(step)]
                pack = times(pack, gather(cells, start, own.places, stage * own.width + column))
            store(weighed, column, pack)
        for column in range(0, own.width, WIDTH):
            store(vector, column, _summed(own, own.transposed, weighed, 0, column))
        for stage in own.sinking:
            sink, first = stages.sink[unsigned(stage), unsigned(step)], stage * own.width
            for state in range(own.size if sink >= 0 else 0):
                output[unsigned(sink + own.places[unsigned(first + state)])] += shares[state]
        if len(pairs):
            mass = _dot(own, rows, before, vector)
            if mass < LEAST_TOTAL:
                return IMPRECISE
            for column in range(0, own.width, WIDTH):
                pack = times(load(weighed, column), spread(1 / mass))
                for state in range(own.size):
                    at = state * own.width + column
                    store(pairs, at, plus_scaled(load(pairs, at), rows[unsigned(before + state)], pack))
        wait -= 1
        if (wait <= 0 and not is_filtering) or step == 0:
            if rescale(vector, own.size, False)[0] != DONE:
                return IMPRECISE
            wait = own.period
    return DONE


@Kernel
def _trace(own: _Slice, sinks: Ints, state: int, sources: Array, output: Ints) -> int:
    for step in range(sinks.shape[1] - 1, -1, -1):
        for stage in own.sinking:
            if sinks[stage, step] >= 0:
                output[sinks[stage, step]] = own.places[unsigned(stage * own.width + state)]
        state = int(sources[unsigned(step * own.width + state)])
    return state
