"""Sorting, grouping and looking up rows of integer and float columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Ints

_KEY_LIMIT = 2**62


class Groups(NamedTuple):
    """The distinct rows of some columns, in ascending order."""

    first: Ints  # (group,): its first row
    of_row: Ints  # (row,): its group


def in_order(keys: Ints) -> tuple[Ints | None, Ints]:
    """The stable permutation that sorts non-negative keys, or None if they are sorted already; and the sorted keys."""
    if (keys[1:] >= keys[:-1]).all():
        return None, keys
    row_bits = len(keys).bit_length()
    if int(keys.max()) >= _KEY_LIMIT >> row_bits:
        return (order := np.argsort(keys, kind="stable")), keys[order]
    # Sorting values is several times faster than an argsort, so the row number rides in the low bits.
    packed, order = np.left_shift(keys, row_bits, dtype=np.int64), np.arange(len(keys), dtype=np.int32)
    packed |= order
    packed.sort()
    np.bitwise_and(packed, (1 << row_bits) - 1, out=order, casting="unsafe")
    packed >>= row_bits
    return order, packed


def stable_order(keys: Ints) -> Ints | None:
    return in_order(keys)[0]


def combined_keys(columns: Sequence[Array], count: int) -> tuple[Ints, int]:
    """One key for each row, ordered and equal as the rows are, and a bound above all keys."""
    keys, extent = np.broadcast_to(np.int64(0), count), 1
    for column in columns if count > 1 else ():
        codes, width = _codes(column)
        if width == 1:
            continue
        if extent * width >= _KEY_LIMIT:
            keys, extent = _ranks(keys)
        if extent > 1:
            keys = np.multiply(keys, width, dtype=np.int64)
            keys += codes
        keys = keys if extent > 1 else codes
        extent *= width
    return keys, extent


def group_rows(columns: Sequence[Array], count: int) -> Groups:
    keys, extent = combined_keys(columns, count)
    if extent == 1:
        return Groups(np.arange(min(count, 1)), keys)
    if extent <= 4 * count + 64:
        first = np.full(extent, count)
        np.minimum.at(first, keys, np.arange(count))
        present = first < count
        return Groups(first[present], (np.cumsum(present) - 1)[keys])
    order, keys = in_order(keys)
    order, is_first = np.arange(count) if order is None else order.astype(np.int64), starts_of_runs(keys)
    of_row = np.empty(count, np.int64)
    of_row[order] = np.cumsum(is_first) - 1
    return Groups(order[is_first], of_row)


def distinct_rows(columns: Sequence[Array], count: int) -> Ints | None:
    """The rows to take so that they ascend without repeats, or None if they do already."""
    order, keys = in_order(combined_keys(columns, count)[0])
    if (is_first := starts_of_runs(keys)).all():
        return order
    return np.flatnonzero(is_first) if order is None else order[is_first]


def starts_of_runs(keys: Array) -> Array:
    """Which keys differ from the one before."""
    is_first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    return is_first


def _codes(column: Array) -> tuple[Ints, int]:
    if column.strides == (0,):
        return column, 1
    low, high = column.min().item(), column.max().item()
    if low == high:
        return column, 1
    if high - low < 2**31 and -(2**53) < low < 2**53:
        codes = column if column.dtype.kind == "i" and column.itemsize >= 4 else column.astype(np.int64)
        if column.dtype.kind != "f" or (codes == column).all():
            return codes - int(low) if low else codes, int(high - low) + 1
    return _ranks(column)


def _ranks(column: Array) -> tuple[Ints, int]:
    distinct, ranks = np.unique(column, return_inverse=True)
    return ranks, len(distinct)


def find_sorted(haystack: Ints, keys: Ints) -> Ints:
    """Where each non-negative key stands among distinct sorted keys, or -1."""
    if len(haystack) == 0:
        return np.full(len(keys), -1)
    # A binary search that moves forward stays in the cache.
    order, ordered = in_order(keys) if len(haystack) > 4096 else (None, keys)
    if np.array_equal(haystack, ordered):
        found = np.arange(len(keys))
    else:
        found = np.searchsorted(haystack, ordered).clip(max=len(haystack) - 1)
        found[haystack[found] != ordered] = -1
    if order is None:
        return found
    unsorted = np.empty_like(found)
    unsorted[order] = found
    return unsorted


class RowIndex:
    """Finds rows by their positions along some axes. The rows are distinct and in ascending order."""

    def __init__(self, positions: Sequence[Ints], extents: Sequence[int], count: int) -> None:
        self._extents = extents
        self._prefixes: dict[int, Ints] = {}  # where keys would overflow, the leading columns are renumbered
        keys, extent = np.zeros(count, np.int64), 1
        for place, (column, width) in enumerate(zip(positions, extents)):
            if extent * width >= _KEY_LIMIT:
                self._prefixes[place], keys = np.unique(keys, return_inverse=True)
                extent = len(self._prefixes[place])
            keys *= width
            keys += column
            extent *= width
        self._keys = None if count == extent and not self._prefixes else keys

    def find(self, positions: Sequence[Ints], count: int) -> Ints:
        """The row for each combination of positions, or -1. A position of -1 is found nowhere."""
        if self._keys is None and len(positions) == 1:
            return positions[0]
        keys = np.zeros(count, np.int64)
        absent = np.zeros(count, bool)
        for place, (column, width) in enumerate(zip(positions, self._extents)):
            if place in self._prefixes:
                keys = find_sorted(self._prefixes[place], keys.clip(min=0))
                absent |= keys < 0
            absent |= column < 0
            keys *= width
            keys += column
        keys[absent] = 0
        rows = keys if self._keys is None else find_sorted(self._keys, keys)
        rows[absent] = -1
        return rows
