"""Telling which owners own the same rows, in any order and however many."""

from collections.abc import Sequence

import numpy as np

from pgmdsl.arrays import Array, Ints
from pgmdsl.relational.keys import Groups, group_rows

_ODD_NUMBERS = np.random.default_rng(0).integers(2**64, size=8, dtype=np.uint64) | 1


def fingerprints(columns: Sequence[Array], owner: Ints, count: int) -> Ints:
    """For each owner, the sum of a 64-bit hash of each of its rows. So it is equal for two that own the same rows."""
    hashes, sums = np.full(len(owner), _ODD_NUMBERS[0]), np.zeros(count, np.int64)
    for column, odd in zip(columns, _ODD_NUMBERS[3 : 3 + len(columns)], strict=True):
        hashes += np.multiply(column, odd, dtype=np.uint64, casting="unsafe")
    for odd in _ODD_NUMBERS[1:3]:
        hashes ^= hashes >> 32
        hashes *= odd
    np.add.at(sums, owner, (hashes ^ hashes >> 32).view(np.int64))
    return sums


def alike_owners(columns: Sequence[Array], owner: Ints, count: int) -> Groups:
    return group_rows([fingerprints(columns, owner, count)], count)
