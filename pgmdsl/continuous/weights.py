"""Arithmetic on the log weights of particles. Each row is a population of its own."""

from collections.abc import Callable

import numpy as np

from pgmdsl.arrays import Floats, Ints


def normalised(logs: Floats) -> tuple[Floats, Floats]:
    """The weights as shares of their row, and the log of its total. A row of zeros stays so."""
    peaks = np.maximum(logs.max(axis=-1, keepdims=True), -1e300)
    weights = np.exp(logs - peaks)
    totals = weights.sum(axis=-1, keepdims=True)
    with np.errstate(divide="ignore"):
        return weights / np.maximum(totals, 1), (peaks + np.log(totals))[..., 0]


def effective_sizes(shares: Floats) -> Floats:
    """How many unweighted particles each row is worth."""
    squares = np.einsum("...p,...p->...", shares, shares)
    return 1 / np.where(squares > 0, squares, np.inf)


def evenness(logs: Floats) -> Floats:
    """The effective size of each row, over its length."""
    return effective_sizes(normalised(logs)[0]) / logs.shape[-1]


def resampled(logs: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling: for each row, `size` positions in the flat array."""
    totals = np.cumsum(np.exp(logs - logs.max(axis=-1, keepdims=True)), axis=-1).reshape(-1, logs.shape[-1])
    edges = np.minimum((totals / totals[:, -1:] * size + rng.random((len(totals), 1))).astype(np.int64), size)
    return np.repeat(np.arange(totals.size), np.diff(edges, axis=1, prepend=0).ravel())


def greatest(is_allowed: Callable[[float], bool], least: float, most: float) -> float:
    """The greatest number of the range that is allowed, within a few percent; the least if none is."""
    if is_allowed(most):
        return most
    while most > 1.03 * least:
        middle = least**0.5 * most**0.5
        least, most = (middle, most) if is_allowed(middle) else (least, middle)
    return min(least, most)
