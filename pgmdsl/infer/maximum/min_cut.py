"""The best state of a binary model whose pairs attract, as a minimum cut."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph, csr_array

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints, Mask, sums_by
from pgmdsl.infer.maximum.scores import TABLE, Scores
from pgmdsl.kernels import clock

_LARGEST_CAPACITY = 2**30 - 1  # scipy's are 32-bit integers, and an edge's residual is the sum of two
_MOST_ROUNDS = 8
_ROUNDING = 1e-12


class Cut(NamedTuple):
    states: Ints
    gap: float  # by how much another state could score more


def best_cut(scores: Scores, deadline: float) -> Cut | None:
    """None unless all pairs attract, once the two states of some variables are swapped."""
    if (scores.sizes != 2).any() or (np.diff(scores.bounds) != 2).any() or (scores.form != TABLE).any():
        return None
    fields, couplings = _as_spins(scores)
    if (is_swapped := _swaps(couplings)) is None:
        return None
    progress.report("finding a minimum cut")
    count, fields = len(fields), np.where(is_swapped, -fields, fields)
    first, second, nodes = couplings.row, couplings.col, np.arange(count, dtype=couplings.row.dtype)
    tails = np.concatenate([first, second, np.where(fields > 0, count, nodes)])
    heads = np.concatenate([second, first, np.where(fields > 0, nodes, count + 1)])
    capacities = np.abs(np.concatenate([couplings.data, couplings.data, fields]))
    is_source_side, gap = _cut(csr_array((capacities, (tails, heads)), shape=(count + 2,) * 2), deadline)
    return Cut((is_source_side[:count] != is_swapped).astype(np.int64), gap)


def _as_spins(scores: Scores) -> tuple[Floats, coo_array]:
    """What a variable gains by state 1, and what a pair loses by differing."""
    ends, strides, count = scores.variable.reshape(-1, 2).T, scores.stride.reshape(-1, 2).T, len(scores.sizes)
    tables = np.array([scores.cells[scores.start + a * strides[0] + b * strides[1]] for a in (0, 1) for b in (0, 1)])
    unary = scores.unary
    if np.isneginf(tables).any() or np.isneginf(unary).any():
        worst = -1 - 2 * sum(np.abs(each[np.isfinite(each)]).sum() for each in (tables, unary))
        tables, unary = tables.clip(min=worst), unary.clip(min=worst)
    neither, second, first, both = tables
    fields = unary[1::2] - unary[::2]
    fields += sums_by(ends[0], ((both - neither) + (first - second)) / 2, count)
    fields += sums_by(ends[1], ((both - neither) - (first - second)) / 2, count)
    losses = ((neither - first) + (both - second)) / 2
    losses[np.abs(losses) <= 1e-15 * np.abs(tables).max(axis=0)] = 0
    couplings = csr_array(
        (losses, (ends.min(axis=0).astype(np.int32), ends.max(axis=0).astype(np.int32))), (count,) * 2
    )
    couplings.eliminate_zeros()
    return fields, couplings.tocoo()


def _swaps(couplings: coo_array) -> Mask | None:
    """Each variable has two copies. A pair that repels joins opposite ones, and no path may join a variable's own."""
    count, repels = couplings.shape[0], couplings.data < 0
    if not repels.any():
        return np.zeros(count, bool)
    tails = np.concatenate([couplings.row, couplings.row + count])
    heads = np.concatenate([couplings.col + count * repels, couplings.col + count * ~repels])
    graph = coo_array((np.ones(len(tails), bool), (tails, heads)), shape=(2 * count,) * 2)
    labels = csgraph.connected_components(graph, directed=False)[1]
    return None if (labels[:count] == labels[count:]).any() else labels[:count] > labels[count:]


def _cut(residual: csr_array, deadline: float) -> tuple[Mask, float]:
    """Capacities are rounded down, and what is left of them is sent in further rounds, on ever finer scales."""
    source, sink = residual.shape[0] - 2, residual.shape[0] - 1
    gap, sent = float(residual[[source]].sum()), 0.0
    is_source_side = np.arange(sink + 1) == source
    for _ in range(_MOST_ROUNDS):
        if gap <= _ROUNDING * (1 + sent) or (sent and clock() > deadline):
            break
        capped = residual.data.clip(0, 2 * gap)  # No more than the gap can flow, so this saturates no edge.
        scale = _LARGEST_CAPACITY / capped.max()
        whole = csr_array(((capped * scale).astype(np.int32), residual.indices, residual.indptr), residual.shape)
        found = csgraph.maximum_flow(whole, source, sink)
        is_source_side[:] = False
        is_source_side[csgraph.breadth_first_order(whole - found.flow > 0, source, return_predecessors=False)] = True
        residual, sent = residual - found.flow / scale, sent + found.flow_value / scale
        gap = max(float((residual @ ~is_source_side)[is_source_side].sum()), 0.0)
    return is_source_side, gap
