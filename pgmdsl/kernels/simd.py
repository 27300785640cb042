"""Sixteen numbers side by side, for kernels. numba does not vectorise loops as short as the states of a slice.

These are the interpreted forms. `simd_code.py` compiles each to an instruction or two.
"""

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints

WIDTH = 16


def padded(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


def load(array: Floats, first: int) -> Floats:
    return array[first : first + WIDTH].copy()


def store(array: Array, first: int, numbers: Floats) -> None:
    array[first : first + WIDTH] = numbers


def gather(array: Floats, start: int, places: Ints, first: int) -> Floats:
    return array[start + places[first : first + WIDTH]]


def spread(number: float) -> Floats:
    return np.full(WIDTH, number)


def plus(first: Floats, second: Floats) -> Floats:
    return first + second


def times(first: Floats, second: Floats) -> Floats:
    return first * second


def plus_scaled(start: Floats, factor: float, numbers: Floats) -> Floats:
    return start + factor * numbers


def total(numbers: Floats) -> float:
    return float(numbers.sum())


def where_greater(first: Floats, second: Floats, then: Floats, otherwise: Floats) -> Floats:
    return np.where(first > second, then, otherwise)
