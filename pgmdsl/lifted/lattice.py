"""A few histograms that stand for all, where the log weight is a quadratic in the counts plus their entropy.

Branch and bound drops the boxes of histograms that weigh next to nothing. What is left is smooth, so a sum over every
h-th count, times h, differs from the full sum by a share of about exp(-2 (pi sd / h) ** 2), which is kept below 1e-12.
"""

from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints
from pgmdsl.lifted.census import Census
from pgmdsl.lifted.histograms import log_factorials

_MOST_COORDINATES, _MOST_KINDS = 12, 100
_BOX_STEPS, _MOST_BOXES = 250, 6_000_000
_NEGLIGIBLE = 36  # the logarithm of the share that a dropped box may have
_STEPS_IN_SD = 1.2
_CHUNK = 2**15


class Lattice(NamedTuple):
    counts: Ints  # (histogram, slot)
    log_volume: float  # of the histograms that each stands for


class _Landscape:
    """The coordinates are the counts in all slots but one of each kind, which takes the rest."""

    def __init__(self, census: Census, slot_logs: Floats, pairs: Floats) -> None:
        ranked = np.lexsort((slot_logs, census.slot_groups))
        rest = ranked[np.cumsum(census.choices) - 1]
        self.slots = np.setdiff1d(ranked, rest)
        self.rest = rest[census.slot_groups[self.slots]]
        self.origin = np.zeros(len(slot_logs))
        self.origin[rest] = census.sizes
        self.moves = np.eye(len(slot_logs))[self.slots] - np.eye(len(slot_logs))[self.rest]
        self.is_same_kind = (self.rest == self.rest[:, None]).astype(np.float64)
        self.quadratic = pairs[census.slot_classes][:, census.slot_classes]
        self.linear = slot_logs - self.quadratic.diagonal() / 2
        self.curvature = self.moves @ self.quadratic @ self.moves.T
        values, vectors = np.linalg.eigh(self.curvature)
        self.convexity = np.abs((vectors * values.clip(min=0)) @ vectors.T)
        self.factorials = log_factorials(int(census.sizes.max())).astype(np.float64)

    def counts(self, points: Array) -> Ints:
        return (self.origin + points @ self.moves).astype(np.int32)

    def spacing(self, own: Array, rest: Array) -> Floats:
        """For counts no smaller than these, a step within which the weight is smooth."""
        bends = 1 / (own + 0.5) + self.is_same_kind.sum(axis=1) / (rest + 0.5) + np.abs(self.curvature).sum(axis=1)
        return np.floor(bends**-0.5 / _STEPS_IN_SD).clip(min=1)

    def survey(self, low: Ints, high: Ints) -> tuple[Floats, Floats]:
        """For each box, a bound on the log weight in it; and the log mass close around one of its points."""
        half, room = (high - low) / 2, self.origin[self.rest] - low @ self.is_same_kind
        points = low + np.floor(half * np.minimum(1, room / (2 * half @ self.is_same_kind + 1e-9) * 1.5))
        points = np.where(points @ self.is_same_kind > self.origin[self.rest], low, points)
        counts = self.counts(points)
        pull = counts @ self.quadratic
        logs = ((self.linear + pull / 2) * counts - self.factorials[counts]).sum(axis=1)
        slopes = (self.linear + pull - np.log(counts + 0.5)) @ self.moves.T
        up, down = high - points, low - points
        reach = np.maximum(up, -down)
        rise = (np.maximum(slopes * up, slopes * down) + reach * (reach @ self.convexity) / 2).sum(axis=1)
        return logs + rise, logs + np.log(self.spacing(points, counts[:, self.rest])).sum(axis=1)


def lattice_of(census: Census, slot_logs: Floats, pairs: Floats, is_smooth: bool, most_steps: float) -> Lattice | None:
    """`pairs` is by class. None if it takes too long. Unless `is_smooth`, the step is one."""
    if not 0 < len(slot_logs) - len(census.sizes) <= _MOST_COORDINATES or len(census.sizes) > _MOST_KINDS:
        return None
    land = _Landscape(census, slot_logs, pairs)
    sizes = land.origin[land.rest].astype(np.int32)
    low, high, steps = np.zeros_like(sizes)[None], sizes[None], np.ones_like(sizes)
    best, is_spaced = -np.inf, not is_smooth
    while len(low) <= min(most_steps / _BOX_STEPS, _MOST_BOXES):
        room = (sizes - low @ land.is_same_kind).astype(np.int32)
        high = np.minimum(high, low + room) // steps * steps
        is_real = (high >= low).all(axis=1)
        low, high = low[is_real], high[is_real]
        found = [land.survey(low[at : at + _CHUNK], high[at : at + _CHUNK]) for at in range(0, len(low), _CHUNK)]
        bounds, masses = map(np.concatenate, zip(*found))
        best = max(best, masses.max())
        is_kept = bounds + np.log(high - low + steps).sum(axis=1) > best - _NEGLIGIBLE
        low, high = low[is_kept], high[is_kept]
        widths, spacing = (high - low).max(axis=0), steps
        if not is_spaced:
            least_rest = (sizes - high @ land.is_same_kind).min(axis=0).clip(min=0)
            spacing = land.spacing(low.min(axis=0), least_rest).astype(np.int32)
            if is_spaced := bool((widths <= 4 * spacing).all()):
                steps, low = spacing, -(-low // spacing) * spacing
                continue
        if not widths.any():
            return Lattice(land.counts(low), float(np.log(steps).sum()))
        low, high = _halved(low, high, int((widths / spacing).argmax()), steps)
    return None


def _halved(low: Ints, high: Ints, axis: int, steps: Ints) -> tuple[Ints, Ints]:
    middle = (low[:, axis] + high[:, axis]) // 2 // steps[axis] * steps[axis]
    upper_low, lower_high = low.copy(), high.copy()
    upper_low[:, axis], lower_high[:, axis] = middle + steps[axis], middle
    return np.concatenate([low, upper_low]), np.concatenate([lower_high, high])
