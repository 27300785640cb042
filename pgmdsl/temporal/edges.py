"""Each kind of stage as the edges of a trellis, from the states of one frontier to those of the next."""

from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, offsets
from pgmdsl.temporal.walk import DETERMINED, HEAD, IS_MAX, JOINT_COUNT, OLD_COUNT, PLAIN, STYLE, TABLE, WEIGHTED, Walk

# The forms, from the slowest: any edges; one from each state to each; one from each to itself; that with no weight.
SPARSE, MATRIX, DIAGONAL, IDENTITY = 0, 1, 2, 3
WIDE_STAGE = 300  # edges; from here they cost more than all else that a stage takes


class Edges(NamedTuple):
    """The edges of all kinds in one direction, by the state that they lead to."""

    first: Ints  # (kind,): where its states begin in `bounds`
    size: Ints  # (kind,): how many states they lead to
    stride: Ints  # (kind,): in a MATRIX, the cells from one such state to the next
    bounds: Array  # bounds in `source` and `cell`
    source: Array
    cell: Array  # counted from the stage's first cell


class Kinds(NamedTuple):
    form: Ints
    is_max: Array
    is_weighted: Array  # if not, its cells are ones
    is_merging: Array  # whether several edges lead to one state
    cost: Ints  # its edges
    forward: Edges
    backward: Edges


class _Kind(NamedTuple):
    old_size: int
    new_size: int
    source: Ints
    target: Ints
    cell: Ints


def _signatures(walk: Walk) -> list[list[int]]:
    numbers, bounds = walk.signatures[: walk.bounds[-1]].tolist(), walk.bounds.tolist()
    return [numbers[start:end] for start, end in pairwise(bounds)]


def _looped(signature: list[int]) -> list[int]:
    """The sizes of the joint variables, but for a function's new child, which is looked up."""
    sizes = signature[HEAD : HEAD + 2 * signature[JOINT_COUNT] : 2]
    return sizes[:-1] if signature[STYLE] == DETERMINED and signature[-2] >= signature[OLD_COUNT] else sizes


def edge_counts(walk: Walk) -> Ints:
    """For each kind, a bound on its edges and its states, without making them."""
    counts = []
    for signature in _signatures(walk):
        joint = signature[HEAD : HEAD + 2 * signature[JOINT_COUNT]]
        new_size = prod(size for size, stays in zip(joint[::2], joint[1::2]) if stays)
        counts.append(max(prod(_looped(signature)), new_size))
    return np.array(counts, np.int64)


def _strides(sizes: list[int]) -> list[int]:
    return [prod(sizes[place + 1 :]) for place in range(len(sizes))]


def _numbered(sizes: list[int], strides: list[int]) -> Ints:
    """For each joint state, in C order, the sum of its variables' states times their strides."""
    numbers = np.zeros(1, np.int64)
    for size, stride in zip(reversed(sizes), reversed(strides[: len(sizes)])):
        numbers = (np.arange(size)[:, None] * stride + numbers).ravel()
    return numbers


def _kind(signature: list[int], cells: Floats) -> _Kind:
    split, looped, is_function = HEAD + 2 * signature[JOINT_COUNT], _looped(signature), signature[STYLE] == DETERMINED
    sizes, stays = signature[HEAD:split:2], signature[HEAD + 1 : split : 2]
    places, axes = signature[split::2], signature[split + 1 :: 2]
    staying = [size if stay else 1 for size, stay in zip(sizes, stays)]
    new_strides = [stride * stay for stride, stay in zip(_strides(staying), stays)]
    table_strides = dict(zip(places, _strides(axes[:-1] if is_function else axes)))
    old_size, count = prod(sizes[: signature[OLD_COUNT]]), prod(looped)
    source, target = np.arange(count) // (count // old_size), _numbered(looped, new_strides)
    cell = _numbered(looped, [table_strides.get(place, 0) for place in range(len(looped))])
    if not is_function:
        return _Kind(old_size, prod(staying), source, target, cell)
    values, child = cells[signature[TABLE] + cell].astype(np.int64), places[-1]
    if child >= len(looped):
        holds, target = values >= 0, target + values * new_strides[child]
    else:
        holds = values == (-1 - child if child < 0 else np.arange(count) // _strides(looped)[child] % looped[child])
    return _Kind(old_size, prod(staying), source[holds], target[holds], np.zeros(np.count_nonzero(holds), np.int64))


def _form(kind: _Kind, style: int) -> tuple[int, int, int]:
    """The form and, for a matrix, the strides of the old and the new state."""
    old_size, new_size, source, target, cell = kind
    if old_size == new_size == len(source) and (source == target).all() and (source == np.arange(old_size)).all():
        return IDENTITY if style in (PLAIN, DETERMINED) else DIAGONAL, 0, 0
    if style != DETERMINED and len(source) == old_size * new_size and min(old_size, new_size) > 1:
        strides = int(cell[(source == 1) & (target == 0)].sum()), int(cell[(source == 0) & (target == 1)].sum())
        if (cell == source * strides[0] + target * strides[1]).all():
            return MATRIX, *strides
    return SPARSE, 0, 0


def _edges(kinds: list[_Kind], strides: Ints) -> Edges:
    sizes = np.array([kind.new_size for kind in kinds], np.int64)
    orders = [np.argsort(kind.target, kind="stable") for kind in kinds]
    none = np.empty(0, np.int64)
    arriving = np.concatenate([none, *(np.bincount(kind.target, minlength=kind.new_size) for kind in kinds)])
    source = np.concatenate([none, *(kind.source[order] for kind, order in zip(kinds, orders))])
    cell = np.concatenate([none, *(kind.cell[order] for kind, order in zip(kinds, orders))])
    columns = (column.astype(np.uint32) for column in (offsets(arriving), source, cell))
    return Edges(offsets(sizes)[:-1], sizes, np.ascontiguousarray(strides), *columns)


def _narrowed(kind: _Kind, old: Ints) -> tuple[_Kind, Ints]:
    """The edges from some old states only, and the new states that they reach. Each set is numbered afresh."""
    number = np.full(kind.old_size, -1)
    number[old] = np.arange(len(old))
    kept = np.flatnonzero(number[kind.source] >= 0)
    new = np.unique(np.append(kind.target[kept], np.zeros(int(not len(kept)), np.int64)))
    new = new if 2 * len(new) <= kind.new_size else np.arange(kind.new_size)
    target = np.searchsorted(new, kind.target[kept])
    return _Kind(len(old), len(new), number[kind.source[kept]], target, kind.cell[kept]), new


def _reachable(kinds: list[_Kind], stages: Ints) -> tuple[list[_Kind], Ints, Ints] | None:
    """Functions leave most joint states unreachable. A stage's kind then also says which states it starts from.

    Returns these kinds, the original of each, and each stage's; None if they are too many.
    """
    sets, numbers = [np.zeros(1, np.int64)], dict[bytes, int]()
    known: dict[tuple[int, int], tuple[int, int]] = {}  # by a kind and a set, the narrow kind and the next set
    narrow, found, current = list[_Kind](), list[int](), 0
    for kind in stages.tolist():
        if (kind, current) not in known:
            if len(narrow) > 3 * len(kinds) + 100:
                return None
            edges, new = _narrowed(kinds[kind], sets[current])
            known[kind, current] = len(narrow), numbers.setdefault(new.tobytes(), len(sets))
            narrow.append(edges)
            sets.append(new)
        own, current = known[kind, current]
        found.append(own)
    return narrow, np.array([kind for kind, _ in known], np.int64), np.array(found, np.int32)


def kinds_of(walk: Walk, cells: Floats) -> tuple[Kinds, Ints]:
    """The kinds, and that of each stage. `cells` are read only where they are functions."""
    kinds, heads, stages = [_kind(signature, cells) for signature in _signatures(walk)], walk.bounds[:-1], walk.kind
    costs = np.array([len(kind.source) for kind in kinds], np.int64)
    is_worth_narrowing = (walk.signatures[heads + STYLE] == DETERMINED).any() and costs[stages].mean() > WIDE_STAGE
    if is_worth_narrowing and (narrow := _reachable(kinds, stages)):
        kinds, heads, stages = narrow[0], heads[narrow[1]], narrow[2]
    styles = walk.signatures[heads + STYLE]
    forms = np.array([_form(kind, style) for kind, style in zip(kinds, styles.tolist())], np.int64).reshape(-1, 3)
    reverse = [_Kind(kind.new_size, kind.old_size, kind.target, kind.source, kind.cell) for kind in kinds]
    described = Kinds(
        np.ascontiguousarray(forms[:, 0]),
        walk.signatures[heads + IS_MAX] > 0,
        styles == WEIGHTED,
        np.array([np.bincount(kind.target).max(initial=0) > 1 for kind in kinds], np.bool_),
        np.array([len(kind.source) + kind.new_size for kind in kinds], np.int64),
        _edges(kinds, forms[:, 2]),
        _edges(reverse, forms[:, 1]),
    )
    return described, stages
