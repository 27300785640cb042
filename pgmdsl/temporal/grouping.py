"""Which sequence, and which slice of it, each factor belongs to."""

from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Ints, Mask
from pgmdsl.infer.indexing import POTENTIAL, job_steps
from pgmdsl.infer.relevance import component_labels
from pgmdsl.kernels import Kernel, helper
from pgmdsl.network.factors import Factors

STATIC = -1
NEVER = 2**31 - 1  # later than any slice


class Delays(NamedTuple):
    """Factors that count from a later slice than their variables show."""

    factors: Ints
    times: Ints

    def joined(self, other: "Delays") -> "Delays":
        return Delays(*map(np.concatenate, zip(self, other)))


NO_DELAYS = Delays(np.empty(0, np.int64), np.empty(0, np.int64))


def factor_slices(factors: Factors, kept: Mask, slices: Ints, delays: Delays = NO_DELAYS) -> Ints:
    """The latest slice that each factor reads, through any helpers. `slices` has one for each named variable.

    A helper's own factor waits for the slice that uses it, unless it adds something up over time.
    """
    count = len(factors.sizes)
    latest, wanted = np.full(count, STATIC, np.int32), np.full(count, NEVER, np.int32)
    latest[: len(slices)] = slices
    times, maker, is_tied = np.empty(len(kept), np.int32), np.full(count, -1), np.zeros(count, np.bool_)
    _place.sized(job_steps(factors))(factors, kept, len(slices), latest, wanted, is_tied, maker, times)
    times[delays.factors] = delays.times
    return times


def connected(factors: Factors, kept: Mask, joins: Mask) -> Ints:
    """For each factor, a label that it shares with those that a path through these variables leads to."""
    labels = np.where(joins, component_labels(factors, kept, np.where(joins, -1, 0)), -1)
    found = np.maximum.reduceat(np.append(labels[factors.scope], -1), factors.scope_start[:-1])
    return np.where((found >= 0) & (np.diff(factors.scope_start) > 0), found, len(joins) + np.arange(len(kept)))


@helper
def _latest(factors: Factors, factor: int, latest: Ints) -> int:
    time = STATIC
    for place in range(factors.scope_start[factor], factors.scope_start[factor + 1]):
        time = max(time, latest[factors.scope[place]])
    return time


@helper
def _want(factors: Factors, factor: int, time: int, ties: bool, wanted: Ints, is_tied: Mask) -> None:
    for place in range(factors.scope_start[factor], factors.scope_start[factor + 1]):
        variable = factors.scope[place]
        wanted[variable] = min(wanted[variable], time)
        is_tied[variable] |= ties


@Kernel
def _place(
    factors: Factors, kept: Mask, named: int, latest: Ints, wanted: Ints, is_tied: Mask, maker: Ints, times: Ints
) -> None:
    for factor in range(len(kept)):
        if kept[factor] and factors.role[factor] != POTENTIAL:
            maker[factors.scope[factors.scope_start[factor + 1] - 1]] = factor
    for variable in range(named, len(latest)):  # a helper comes after all that it reads
        if maker[variable] >= 0:
            latest[variable] = _latest(factors, maker[variable], latest)
    for factor in range(len(kept)):
        times[factor] = _latest(factors, factor, latest)
        child = -1 if factors.role[factor] == POTENTIAL else factors.scope[factors.scope_start[factor + 1] - 1]
        if kept[factor] and child < named:
            _want(factors, factor, times[factor], child >= 0 and latest[child] != STATIC, wanted, is_tied)
    for variable in range(len(latest) - 1, named - 1, -1):
        factor = maker[variable]
        if factor >= 0:
            if wanted[variable] != NEVER and (is_tied[variable] or latest[variable] == STATIC):
                times[factor] = wanted[variable]
            _want(factors, factor, times[factor], is_tied[variable], wanted, is_tied)


class Agenda(NamedTuple):
    """The kept factors, by sequence and then by slice. An entry's number is its rank."""

    factor: Ints
    sequence: Ints
    time: Ints


def agenda_of(kept: Mask, sequences: Ints, times: Ints) -> Agenda:
    chosen = np.flatnonzero(kept)
    sequences, times = sequences[chosen], times[chosen]
    # The keys come in a few long ascending runs, which a stable sort merges quickly.
    order = np.argsort((sequences << 32) + times, kind="stable")
    return Agenda(chosen[order], sequences[order], times[order])
