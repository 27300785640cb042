"""Selected inversion: the entries of a sparse matrix's inverse that lie in the pattern of its factor (Takahashi).

Columns with the same pattern form a supernode, held as a dense block with a row for each column.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from pgmdsl.arrays import Floats, Ints, offsets, owners
from pgmdsl.kernels import Kernel, helper, unsigned

_BLAS_STEPS = 60_000  # A supernode with more work than this is left to BLAS.


class Supernodes(NamedTuple):
    first: Ints  # (supernode + 1,): its first column
    of_column: Ints
    row_start: Ints  # (supernode + 1,)
    rows: Ints  # ascending, its own columns first
    cell_start: Ints
    cells: Floats


@Kernel
def _count(starts: Ints, rows: Ints, parent: Ints, mark: Ints, counts: Ints, most: int) -> None:
    """The elimination tree, and the length of each column of the factor. It stops once they total more than `most`."""
    for column in range(len(parent)):
        if most < 0:
            return
        mark[column] = column
        for entry in range(starts[column], starts[column + 1]):
            node = rows[entry]
            while node < column and mark[node] != column:
                mark[node] = column
                counts[node] += 1
                most -= 1
                if parent[node] < 0:
                    parent[node] = column
                node = parent[node]


@Kernel
def _fill(starts: Ints, rows: Ints, parent: Ints, nodes: Supernodes, ends: Ints, factor: Any, place: Ints) -> None:
    """The rows of each supernode, and then the factor's values in its block."""
    for column in range(len(parent)):
        own = nodes.of_column[column]
        nodes.rows[ends[own]] = column
        ends[own] += 1
        for entry in range(starts[column], starts[column + 1]):
            node = nodes.of_column[rows[entry]]
            while node < own and nodes.rows[ends[node] - 1] != column:
                nodes.rows[ends[node]] = column
                ends[node] += 1
                node = nodes.of_column[parent[nodes.first[node + 1] - 1]]
    factor_starts, factor_rows, values = factor
    for node in range(len(ends)):
        height = ends[node] - nodes.row_start[node]
        for at in range(height):
            place[nodes.rows[nodes.row_start[node] + at]] = at
        for column in range(nodes.first[node], nodes.first[node + 1]):
            base = nodes.cell_start[node] + (column - nodes.first[node]) * height
            for entry in range(factor_starts[column], factor_starts[column + 1]):
                if values[entry] != 0:
                    nodes.cells[base + place[factor_rows[entry]]] = values[entry]


@helper
def _find(rows: Ints, low: int, high: int, wanted: int) -> int:
    while rows[low] != wanted:
        middle = (low + high + 1) // 2
        if rows[middle] <= wanted:
            low = middle
        else:
            high = middle - 1
    return low


@helper
def _gather(nodes: Supernodes, node: int, front: Floats, place: Ints) -> None:
    """The inverse among the rows below a supernode, which later supernodes hold."""
    start, width = nodes.row_start[node], nodes.first[node + 1] - nodes.first[node]
    height, last = nodes.row_start[node + 1] - start, -1
    for a in range(width, height):
        column = nodes.rows[start + a]
        home = nodes.of_column[column]
        low, high = nodes.row_start[home], nodes.row_start[home + 1]
        if home != last:
            last, at = home, low
            for b in range(a, height):
                place[b] = _find(nodes.rows, at, high - 1, nodes.rows[start + b])
                at = place[b] + 1
        base = nodes.cell_start[home] + (column - nodes.first[home]) * (high - low) - low
        for b in range(a, height):
            front[unsigned(a * height + b)] = front[unsigned(b * height + a)] = nodes.cells[unsigned(base + place[b])]


@Kernel
def _invert(nodes: Supernodes, pivots: Floats, top: int, front: Floats, place: Ints) -> int:
    """From `top` down, the inverse takes the factor's place. It stops at a large supernode, with its front gathered."""
    for node in range(top, -1, -1):
        _gather(nodes, node, front, place)
        width, height = nodes.first[node + 1] - nodes.first[node], nodes.row_start[node + 1] - nodes.row_start[node]
        if width * height * height > _BLAS_STEPS:
            return node
        for own in range(width - 1, -1, -1):
            base, row = nodes.cell_start[node] + own * height, own * height
            for b in range(own + 1, height):
                front[unsigned(row + b)] = 0
            for a in range(own + 1, height):
                weight = nodes.cells[base + a]
                for b in range(own + 1, height):
                    front[unsigned(row + b)] -= weight * front[unsigned(a * height + b)]
            diagonal = 1 / pivots[nodes.first[node] + own]
            for b in range(own + 1, height):
                diagonal -= nodes.cells[base + b] * front[row + b]
                front[b * height + own] = nodes.cells[base + b] = front[row + b]
            front[row + own] = nodes.cells[base + own] = diagonal
    return -1


def _invert_block(nodes: Supernodes, node: int, pivots: Floats, front: Floats) -> None:
    first, last = nodes.first[node : node + 2]
    width, height = last - first, nodes.row_start[node + 1] - nodes.row_start[node]
    block = nodes.cells[nodes.cell_start[node] : nodes.cell_start[node + 1]].reshape(width, height)
    inverse = dtrtri(block[:, :width], unitdiag=True)[0]
    weights = inverse @ block[:, width:]
    block[:, width:] = -(weights @ front[: height * height].reshape(height, height)[width:, width:])
    block[:, :width] = (inverse / pivots[first:last]) @ inverse.T - block[:, width:] @ weights.T


def _columns(pattern: Any) -> tuple[Ints, Ints]:
    return pattern.indptr.astype(np.int32, copy=False), pattern.indices.astype(np.int32, copy=False)


def elimination_tree(pattern: Any, steps: int, most: int = 2**62) -> tuple[Ints, Ints]:
    """Each column's parent, and its length in the factor. They are cut short if the factor has over `most` entries."""
    count = pattern.shape[0]
    parent, counts = np.full(count, -1, np.int32), np.ones(count, np.int32)
    _count.sized(steps)(*_columns(pattern), parent, np.empty(count, np.int32), counts, most)
    return parent, counts


def _supernodes(pattern: Any, lower: Any) -> Supernodes:
    count, steps = pattern.shape[0], 4 * lower.nnz
    parent, counts = elimination_tree(pattern, steps)
    goes_on = (parent[:-1] == np.arange(1, count)) & (counts[:-1] == counts[1:] + 1)
    first = np.concatenate([[0], np.flatnonzero(~goes_on) + 1, [count]])
    widths, heights = np.diff(first), counts[first[:-1]]
    row_start, cell_start = offsets(heights), offsets(widths * heights)
    nodes = Supernodes(
        first, owners(widths), row_start, np.empty(row_start[-1], np.int64), cell_start, np.zeros(cell_start[-1])
    )
    factor = (lower.indptr, lower.indices, lower.data)
    _fill.sized(steps)(*_columns(pattern), parent, nodes, row_start[:-1].copy(), factor, np.empty(count, np.int64))
    return nodes


def inverse_entries(pattern: Any, lower: Any, pivots: Floats, first: Ints, second: Ints) -> Floats:
    """Of the inverse of `lower @ diag(pivots) @ lower.T`. `pattern` holds that matrix's entries and those asked for."""
    nodes = _supernodes(pattern, lower)
    heights = np.diff(nodes.row_start)
    front, place, node = np.empty(heights.max() ** 2), np.empty(heights.max(), np.int64), len(heights)
    while (node := _invert.sized(8 * lower.nnz)(nodes, pivots, node - 1, front, place)) >= 0:
        _invert_block(nodes, node, pivots, front)
    columns, rows = np.minimum(first, second), np.maximum(first, second)
    homes = nodes.of_column[columns]
    places = rows - nodes.first[homes]
    if len(below := np.flatnonzero(rows >= nodes.first[homes + 1])):
        keys, wanted = owners(heights) * len(pivots) + nodes.rows, homes[below] * len(pivots) + rows[below]
        places[below] = np.searchsorted(keys, wanted) - nodes.row_start[homes[below]]
    return nodes.cells[nodes.cell_start[homes] + (columns - nodes.first[homes]) * heights[homes] + places]
