"""Array types, and the few array operations that every stage needs."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]


def offsets(lengths: Ints | Mask) -> Ints:
    """Where each run starts when runs of these lengths lie end to end, and then their total."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def runs(starts: Ints, lengths: Ints) -> Ints:
    """The ranges `start:start + length`, end to end."""
    bounds = offsets(lengths)
    positions = np.repeat(starts - bounds[:-1], lengths)
    positions += np.arange(bounds[-1])
    return positions


def owners(lengths: Ints) -> Ints:
    """For runs of these lengths end to end, the run that each position lies in."""
    return np.repeat(np.arange(len(lengths)), lengths)


def places_in_runs(lengths: Ints) -> Ints:
    """For runs of these lengths end to end, how far each position lies into its run."""
    return runs(np.zeros_like(lengths), lengths)


def ranks_within(keys: Ints) -> Ints:
    """For each row, how many before it have the same key."""
    counts, ranks = np.unique(keys, return_counts=True)[1], np.empty(len(keys), np.int64)
    ranks[np.argsort(keys, kind="stable")] = places_in_runs(counts)
    return ranks


def as_index(places: Ints) -> Ints | slice:
    """A slice in place of many consecutive places, since it is much quicker to index with."""
    is_run = len(places) > 1000 and places[-1] - places[0] == len(places) - 1 and (places[1:] > places[:-1]).all()
    return slice(int(places[0]), int(places[-1]) + 1) if is_run and places[0] >= 0 else places


def assign(store: Array, places: Ints, values: Array) -> tuple[int, float] | None:
    """Fill empty places of `store`, which hold NaN or -1. Returns the first row that contradicts an earlier value,
    and that value; a repeat of the same value is no contradiction."""
    if isinstance(run := as_index(places), slice) and store.dtype.kind == "i" and store[run].max() < 0:
        store[run] = values
        return None
    if store.dtype.kind == "i" and 4 * len(places) > len(store) > 0 > store.max():
        store[places] = values  # One pass is enough for an empty store, unless a place repeats.
        if np.count_nonzero(store >= 0) == len(places):
            return None
        store[:] = -1
    before = store[places]
    store[places[::-1]] = values[::-1]  # the last write wins, so each place keeps its first value
    was_filled = ~np.isnan(before) if store.dtype.kind == "f" else before >= 0
    earlier = np.where(was_filled, before, store[places]) if was_filled.any() else store[places]
    clashes = earlier != values
    return (row := int(clashes.argmax()), earlier[row]) if clashes.any() else None


def sums_by(groups: Ints, weights: Array, group_count: int) -> Floats:
    return np.bincount(groups, weights, group_count).astype(np.float64, copy=False)


def softmax_by(logs: Floats, lengths: Ints) -> tuple[Floats, Floats]:
    """Each run of logarithms as probabilities, and the logarithm of its total. A run of zeros gives zeros."""
    if not len(lengths):
        return np.empty(0), np.empty(0)
    starts = offsets(lengths)[:-1]
    peaks = np.maximum(np.maximum.reduceat(logs, starts), -1e300)
    weights = np.exp(logs - np.repeat(peaks, lengths))
    totals = np.add.reduceat(weights, starts)
    weights /= np.repeat(np.maximum(totals, 1), lengths)
    with np.errstate(divide="ignore"):
        return weights, peaks + np.log(totals)
