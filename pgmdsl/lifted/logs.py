"""Arithmetic on log weights, in which no objects of an impossible sort weigh one."""

import numpy as np

from pgmdsl.arrays import Array, Ints, offsets

# A pair's log weight is multiplied by as much as 10**12, so it is held in the widest float that the machine has.
Wide = np.longdouble


def times(counts: Array, logs: Array) -> Array:
    is_zero = np.isneginf(logs)
    if not is_zero.any():
        return counts * logs
    return np.where(is_zero & (counts > 0), -np.inf, counts * np.where(is_zero, 0, logs))


def relative(logs: Array, totals: Array) -> Array:
    """Each weight as a share of its total, and zero where the total is."""
    return np.exp(logs - np.where(np.isneginf(totals), 0, totals))


def starts_of(groups: Ints) -> Ints:
    """Where each group's run would start, if the rows were sorted by group."""
    return offsets(np.bincount(groups))[:-1]


def log_sums(logs: Array, starts: Ints) -> Array:
    """Of each run of columns."""
    if len(starts) == logs.shape[1]:
        return logs
    top = np.maximum.reduceat(logs, starts, axis=1)
    shares = relative(logs, np.repeat(top, np.diff(starts, append=logs.shape[1]), axis=1))
    with np.errstate(divide="ignore"):
        return top + np.log(np.add.reduceat(shares, starts, axis=1))


def log_quiet(fires: Array, stays: Array) -> Array:
    """The logarithm of `stays`, which is 1 - `fires`, from whichever holds it more exactly."""
    with np.errstate(divide="ignore"):
        return np.where(fires < 0.5, np.log1p(-np.minimum(fires, 0.5)), np.log(stays)).astype(np.float64)
