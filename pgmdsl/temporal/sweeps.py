"""The kernels that carry a vector over the frontier's states along a run of stages.

Weights are either numbers up to 1 or their logarithms. Numbers are rescaled so often that none can underflow; a sweep
whose entries drift too far apart for that says so, and is run again in logarithms.
"""

import math
from typing import NamedTuple

from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.kernels import Kernel, helper, unsigned
from pgmdsl.temporal.edges import DIAGONAL, IDENTITY, MATRIX, Edges, Kinds

SMALLEST = 1e-150  # entries stay above this at each rescaling, and fall by no more than this between two
DONE, IMPOSSIBLE, IMPRECISE = 0, 1, 2
LEAST_TOTAL = 1e-200
_UNDERFLOW = -746.0
_NEGLIGIBLE = -45.0  # the logarithm of a share that no sum can notice


class Stages(NamedTuple):
    """Some stages, perhaps repeated with other cells."""

    kind: Ints  # int32 (stage,)
    start: Ints  # (stage, repeat): its first weight
    sink: Ints  # (stage, repeat): where its cells' posteriors go in the output, or -1
    is_cut: Mask  # (stage,): whether the evidence after it is hidden from it; empty if none is


class Weights(NamedTuple):
    cells: Floats
    in_logs: bool
    period: int  # stages between rescalings


@helper
def _times_matrix(edges: Edges, kind: int, down: int, cells: Floats, start: int, old: Floats, new: Floats) -> None:
    """Four sums at a time keep the processor's adders busy."""
    size, across = edges.size[kind], edges.stride[kind]
    for state in range(0, size - 3, 4):
        first = second = third = fourth = 0.0
        at = start + state * across
        for source in range(len(old)):
            first += old[source] * cells[unsigned(at)]
            second += old[source] * cells[unsigned(at + across)]
            third += old[source] * cells[unsigned(at + 2 * across)]
            fourth += old[source] * cells[unsigned(at + 3 * across)]
            at += down
        new[state], new[state + 1], new[state + 2], new[state + 3] = first, second, third, fourth
    for state in range(size - size % 4, size):
        total = 0.0
        for source in range(len(old)):
            total += old[source] * cells[unsigned(start + state * across + source * down)]
        new[state] = total


@helper
def _times_edges(edges: Edges, kind: int, cells: Floats, old: Floats, new: Floats) -> None:
    bounds = edges.bounds[edges.first[kind] :]
    for state in range(edges.size[kind]):
        total = 0.0
        for edge in range(bounds[state], bounds[state + 1]):
            total += old[edges.source[edge]] * cells[edges.cell[edge]]
        new[state] = total


@helper
def _plus_edges(edges: Edges, kind: int, is_max: bool, cells: Floats, old: Floats, new: Floats) -> None:
    bounds = edges.bounds[edges.first[kind] :]
    for state in range(edges.size[kind]):
        best, total = -math.inf, 0.0
        for edge in range(bounds[state], bounds[state + 1]):
            best = max(best, old[edges.source[edge]] + cells[edges.cell[edge]])
        if not is_max and best > -math.inf:
            for edge in range(bounds[state], bounds[state + 1]):
                share = old[edges.source[edge]] + cells[edges.cell[edge]] - best
                total += 1.0 if share == 0 else math.exp(share) if share > _NEGLIGIBLE else 0.0
        new[state] = best + math.log(total) if total > 1 else best


@helper
def _push(
    kinds: Kinds, edges: Edges, other: Edges, kind: int, weights: Weights, start: int, old: Floats, new: Floats
) -> bool:
    """One stage, along `edges`; `other` has the opposite direction. Returns whether the result is in `new`."""
    form, cells, size = kinds.form[kind], weights.cells[start:], edges.size[kind]
    if form == IDENTITY:
        return False
    if form == DIAGONAL:
        places = edges.cell[edges.bounds[edges.first[kind]] :]
        if weights.in_logs:
            for state in range(size):
                old[state] += cells[places[state]]
        else:
            for state in range(size):
                old[state] *= cells[places[state]]
        return False
    if weights.in_logs:
        _plus_edges(edges, kind, kinds.is_max[kind], cells, old, new)
    elif form == MATRIX:
        _times_matrix(edges, kind, other.stride[kind], weights.cells, start, old[: other.size[kind]], new)
    else:
        _times_edges(edges, kind, cells, old, new)
    return True


@helper
def rescale(vector: Floats, size: int, in_logs: bool) -> tuple[int, float]:
    """Bring the largest entry to 1. Returns the status, and the logarithm of what was divided out."""
    most, least = -math.inf, math.inf
    for state in range(size):
        most = max(most, vector[state])
        least = min(least, vector[state] if vector[state] > 0 else math.inf)
    if most == (-math.inf if in_logs else 0.0):
        return IMPOSSIBLE, 0.0
    if in_logs:
        for state in range(size):
            vector[state] -= most
        return DONE, most
    inverse = 1 / most
    for state in range(size):
        vector[state] *= inverse
    return DONE if least * inverse >= SMALLEST else IMPRECISE, math.log(most)


@helper
def _copy(source: Floats, target: Floats, size: int) -> None:
    for state in range(size):
        target[state] = source[state]


@Kernel
def forward(
    kinds: Kinds, stages: Stages, weights: Weights, for_path: bool, vector: Floats, spare: Floats, store: Floats
) -> tuple[int, float]:
    """Carry `vector` on. Returns the status, and the logarithm of what was divided out.

    Unless it is empty, `store` gets the vector before each stage that has a sink or, `for_path`, a choice of edges.
    """
    old, new, stored, log_scale, wait, size = vector, spare, 0, 0.0, weights.period, 0
    stage, repeat = -1, 0
    for left in range(stages.start.size, 0, -1):
        stage, repeat = (stage + 1, repeat) if stage + 1 < len(stages.kind) else (0, repeat + 1)
        kind = stages.kind[stage]
        if len(store) and (kinds.is_merging[kind] if for_path else stages.sink[stage, repeat] >= 0):
            _copy(old, store[stored:], kinds.backward.size[kind])
            stored += kinds.backward.size[kind]
        if _push(kinds, kinds.forward, kinds.backward, kind, weights, stages.start[stage, repeat], old, new):
            old, new = new, old
        size, wait = kinds.forward.size[kind], wait - 1
        if wait == 0 or left == 1:
            status, scale = rescale(old, size, weights.in_logs)
            if status != DONE:
                return status, 0.0
            log_scale, wait = log_scale + scale, weights.period
    _copy(old, vector, size)
    return DONE, log_scale


@helper
def _add_shares(
    kinds: Kinds, kind: int, cells: Floats, before: Floats, own: Floats, after: Floats, output: Floats
) -> bool:
    """Add each edge's posterior to its cell. `own` and `after` are the backward vectors on the stage's two sides."""
    edges, total = kinds.backward, 0.0
    bounds, size = edges.bounds[edges.first[kind] :], edges.size[kind]
    for state in range(size):
        total += before[state] * own[state]
    if total < LEAST_TOTAL:
        return False
    inverse = 1 / total
    if kinds.form[kind] >= DIAGONAL:
        places = edges.cell[bounds[0] :]
        for state in range(size):
            output[places[state]] += before[state] * own[state] * inverse
        return True
    for state in range(size):
        share = before[state] * inverse
        for edge in range(bounds[state], bounds[state + 1]):
            output[edges.cell[edge]] += share * cells[edges.cell[edge]] * after[edges.source[edge]]
    return True


@helper
def _add_log_shares(
    kinds: Kinds, kind: int, cells: Floats, before: Floats, own: Floats, after: Floats, output: Floats, as_logs: bool
) -> None:
    edges, most, total = kinds.backward, -math.inf, 0.0
    bounds, size = edges.bounds[edges.first[kind] :], edges.size[kind]
    for state in range(size):
        most = max(most, before[state] + own[state])
    for state in range(size):
        share = before[state] + own[state] - most
        total += math.exp(share) if share > _NEGLIGIBLE else 0.0
    most += math.log(total)
    for state in range(size):
        for edge in range(bounds[state], bounds[state + 1]):
            cell = edges.cell[edge]
            rest = own[state] if kinds.form[kind] >= DIAGONAL else cells[cell] + after[edges.source[edge]]
            share = before[state] + rest - most
            if as_logs and share > -math.inf:
                output[cell] = max(share, output[cell]) + math.log1p(math.exp(-abs(share - output[cell])))
            elif share > _UNDERFLOW:
                output[cell] += math.exp(share)


@Kernel
def backward(
    kinds: Kinds,
    stages: Stages,
    weights: Weights,
    vector: Floats,
    spare: Floats,
    store: Floats,
    output: Floats,
    as_logs: bool,
) -> int:
    """Carry `vector` back, and add up the sinks' posteriors in `output`. Only logarithms can do so `as_logs`."""
    old, new, stored, wait, size = vector, spare, len(store), weights.period, 0
    stage, repeat = 0, stages.start.shape[1]
    for left in range(stages.start.size, 0, -1):
        stage, repeat = (stage - 1, repeat) if stage else (len(stages.kind) - 1, repeat - 1)
        kind, start = stages.kind[stage], stages.start[stage, repeat]
        if len(stages.is_cut) and stages.is_cut[stage]:
            for state in range(kinds.forward.size[kind]):
                old[state] = 0.0 if weights.in_logs else 1.0
        if _push(kinds, kinds.backward, kinds.forward, kind, weights, start, old, new):
            old, new = new, old
        size, wait = kinds.backward.size[kind], wait - 1
        if stages.sink[stage, repeat] >= 0:
            stored -= size
            cells, before, sink = weights.cells[start:], store[stored:], output[stages.sink[stage, repeat] :]
            if weights.in_logs:
                _add_log_shares(kinds, kind, cells, before, old, new, sink, as_logs)
            elif not _add_shares(kinds, kind, cells, before, old, new, sink):
                return IMPRECISE
        if wait == 0 or left == 1:
            if rescale(old, size, weights.in_logs)[0] != DONE:
                return IMPRECISE
            wait = weights.period
    _copy(old, vector, size)
    return DONE


@Kernel
def trace(kinds: Kinds, stages: Stages, weights: Weights, state: int, store: Floats, output: Ints) -> int:
    """Follow the best edges back from a state, and give each sink its edge's cell. Returns the state reached."""
    edges, stored = kinds.forward, len(store)
    stage, repeat = 0, stages.start.shape[1]
    for _ in range(stages.start.size):
        stage, repeat = (stage - 1, repeat) if stage else (len(stages.kind) - 1, repeat - 1)
        kind = stages.kind[stage]
        first, end = edges.bounds[edges.first[kind] + state], edges.bounds[edges.first[kind] + state + 1]
        chosen = first
        if kinds.is_merging[kind]:
            stored -= kinds.backward.size[kind]
            cells, before, best = weights.cells[stages.start[stage, repeat] :], store[stored:], -math.inf
            for edge in range(first, end):
                score = before[edges.source[edge]] + cells[edges.cell[edge]]
                chosen, best = (edge, score) if score > best else (chosen, best)
        if stages.sink[stage, repeat] >= 0:
            output[stages.sink[stage, repeat]] = edges.cell[chosen]
        state = int(edges.source[chosen])
    return state
