"""A CPD's table as a tree, and as rules."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from pgmdsl.analysis.potentials import chances_of
from pgmdsl.arrays import Floats, Ints

_MOST_CONTEXTS = 20_000  # With no more partial assignments than this, the smallest tree is searched for.
_DECIMALS = 12  # to which the logarithms in two rows must agree

Context: TypeAlias = dict[int, tuple[int, ...]]  # for some of the parents, by place: the states that it may have


class Split(NamedTuple):
    parent: int  # its place among the parents
    branches: "list[tuple[tuple[int, ...], Tree]]"  # some of its states, and the subtree for them
    leaves: int


Tree: TypeAlias = Split | int  # a leaf is the number of a row


def distinct_rows(logs: Floats) -> tuple[Floats, Ints]:
    """The distinct distributions in a CPD, and the number of the one in each case."""
    rows = logs.reshape(-1, logs.shape[-1])
    _, first, numbers = np.unique(rows.round(_DECIMALS) + 0.0, axis=0, return_index=True, return_inverse=True)
    return chances_of(rows[first]), numbers.reshape(logs.shape[:-1])


def tree_of(numbers: Ints) -> Tree:
    """A tree with the fewest leaves. In a large table, the first splits are chosen greedily."""
    return _grow(numbers, tuple(range(numbers.ndim)), {})


def rules_of(tree: Tree, context: Context | None = None) -> Iterator[tuple[Context, int]]:
    """A rule for each leaf. Exactly one fits any case."""
    if isinstance(tree, Split):
        for states, subtree in tree.branches:
            yield from rules_of(subtree, {**(context or {}), tree.parent: states})
    else:
        yield context or {}, tree


def _grow(numbers: Ints, parents: tuple[int, ...], known: dict[tuple[tuple[int, ...], bytes], Tree]) -> Tree:
    matters = [bool((numbers != numbers.take([0], axis)).any()) for axis in range(numbers.ndim)]
    if not any(matters):
        return int(numbers.flat[0])
    numbers = numbers[tuple(slice(None) if each else 0 for each in matters)]
    parents = tuple(parent for parent, each in zip(parents, matters) if each)
    if (key := (parents, numbers.tobytes())) not in known:
        splits = []
        for axis in _worth_trying(numbers):
            rest = parents[:axis] + parents[axis + 1 :]
            branches = [(states, _grow(part, rest, known)) for states, part in _parts(numbers, axis)]
            leaves = sum(tree.leaves if isinstance(tree, Split) else 1 for _, tree in branches)
            splits.append(Split(parents[axis], branches, leaves))
        known[key] = min(splits, key=lambda split: split.leaves)
    return known[key]


def _worth_trying(numbers: Ints) -> list[int]:
    axes = list(range(numbers.ndim))
    if len(np.unique(numbers)) == numbers.size:  # Then all trees are as large.
        return axes[:1]
    if prod(size + 1 for size in numbers.shape) <= _MOST_CONTEXTS:
        return axes
    return [min(axes, key=lambda axis: sum(len(np.unique(part)) for _, part in _parts(numbers, axis)))]


def _parts(numbers: Ints, axis: int) -> list[tuple[tuple[int, ...], Ints]]:
    """The distinct slices along an axis, each with the states that give it."""
    states: dict[bytes, list[int]] = {}
    for state in range(numbers.shape[axis]):
        states.setdefault(numbers.take(state, axis).tobytes(), []).append(state)
    return [(tuple(alike), np.asarray(numbers.take(alike[0], axis))) for alike in states.values()]
