"""Arithmetic on weighted particles and Gaussians. Each row of log weights is a population of its own."""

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


def pooled(bounds: Ints, weights: Floats, means: Floats, covariances: Floats | None) -> tuple[Floats, Floats]:
    """The moments of each run's mixture. Its weights add up to 1."""
    starts, sizes = bounds[:-1], np.diff(bounds)
    gaps = means - np.repeat(means[starts], sizes, axis=0)  # so that what all agree on stays exact
    shift = np.add.reduceat(weights[:, None] * gaps, starts)
    gaps -= np.repeat(shift, sizes, axis=0)
    spread = gaps[:, :, None] * gaps[:, None, :]
    spread = spread if covariances is None else spread + covariances
    return means[starts] + shift, np.add.reduceat(weights[:, None, None] * spread, starts)


def pooled_stack(shares: Floats, means: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """The same, where each of some rows is a mixture of the same parts. The arrays begin (part, row)."""
    count, rows, width = means.shape
    stacked = means.swapaxes(0, 1).reshape(-1, width), covariances.swapaxes(0, 1).reshape(-1, width, width)
    return pooled(np.arange(rows + 1) * count, np.tile(shares, rows), *stacked)


def greatest(is_allowed: Callable[[float], bool], least: float, most: float) -> float:
    """The greatest number of the range that is allowed, within a few percent; the least if none is."""
    if is_allowed(most):
        return most
    while most > 1.03 * least:
        middle = least**0.5 * most**0.5
        least, most = (middle, most) if is_allowed(middle) else (least, middle)
    return min(least, most)
