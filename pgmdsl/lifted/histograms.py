"""The ways to share objects among classes, and their weights.

A *slot* is a kind of object in one class. `logs` is (histogram or just one row, slot): the weight of one such object.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import comb

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints
from pgmdsl.lifted.logs import Wide, times

_POINTS = 64  # on half of the circle; beyond them the characteristic function is below 1e-40
_CHUNK = 2**18


def log_factorials(most: int) -> Array:
    return _log_factorials(most.bit_length())


@lru_cache(maxsize=24)
def _log_factorials(bits: int) -> Array:
    return np.cumsum(np.log(np.arange(2**bits, dtype=Wide).clip(min=1)))


@dataclass(frozen=True)
class Multinomial:
    """The objects of one kind, shared among its slots."""

    size: int
    slots: Ints
    classes: Ints

    @property
    def length(self) -> int:
        return comb(self.size + len(self.slots) - 1, self.size)

    @cached_property
    def _ranks(self) -> list[Ints]:
        """For each number of classes from three up, how many histograms have fewer than 0, 1, 2, ... objects."""
        ranks = [np.arange(self.size + 1)]
        for _ in range(len(self.slots) - 2):
            ranks.append(np.cumsum(ranks[-1]))
        return ranks[1:]

    def histograms(self, numbers: Ints) -> Ints:
        left, columns = self.size, []
        for ranks in reversed(self._ranks):
            rest = np.searchsorted(ranks, numbers, "right") - 1
            columns.append(left - rest)
            numbers, left = numbers - ranks[rest], rest  # type: ignore[assignment]
        return np.column_stack([*columns, left - numbers, numbers])

    def bounds(self, counts: Ints, logs: Array) -> Array:
        """On the histograms' log weights; here they are exact."""
        factorials = log_factorials(self.size)
        terms = (times(counts[:, at], logs[:, slot]) - factorials[counts[:, at]] for at, slot in enumerate(self.slots))
        return sum(terms, factorials[self.size])

    def best_counts(self, counts: Ints, logs: Array) -> Ints:
        return counts


@dataclass(frozen=True)
class TwoWays:
    """Objects of several kinds, shared between the same two classes. Only the two totals are listed.

    A total's weight is a coefficient of a product of binomials. It is found by tilting the weights until that total is
    the mean, and inverting the characteristic function there, where nothing cancels.
    """

    sizes: Ints  # (kind,)
    slots: Ints  # (kind, 2)
    classes: Ints

    @property
    def length(self) -> int:
        return int(self.sizes.sum()) + 1

    def histograms(self, numbers: Ints) -> Ints:
        return np.column_stack([self.length - 1 - numbers, numbers])

    def best_counts(self, counts: Ints, logs: Array) -> Ints:
        """(histogram, kind and class): the second class goes to the kinds that gain most by it."""
        with np.errstate(invalid="ignore"):
            order = np.argsort(logs[:, self.slots[:, 0]] - logs[:, self.slots[:, 1]], axis=1)
        before = np.take_along_axis(np.cumsum(self.sizes[order], axis=1), np.argsort(order, axis=1), 1) - self.sizes
        second = (counts[:, [1]] - before).clip(0, self.sizes)
        return np.stack([self.sizes - second, second], axis=2).reshape(len(counts), -1)

    def bounds(self, counts: Ints, logs: Array) -> Array:
        """For one row of finite `logs`. Any tilt gives a bound, so a few serve for all the histograms."""
        probes = self.histograms(np.linspace(counts[:, 1].min(), counts[:, 1].max(), 3).astype(np.int64))
        found = self.tilted(probes, logs)
        return np.min(found.bounds[:, None] - found.tilts[:, None] * (counts[:, 1] - probes[:, [1]]), axis=0)

    def tilted(self, counts: Ints, logs: Array) -> "Tilted":
        first, second = logs[:, self.slots[:, 0]], logs[:, self.slots[:, 1]]
        is_free = np.isfinite(first) & np.isfinite(second)
        bound_to_second = self.sizes * np.isneginf(first)
        free, wanted = self.sizes * is_free, counts[:, 1] - bound_to_second.sum(axis=1)
        odds = (np.where(is_free, second, 0) - np.where(is_free, first, 0)).astype(np.float64)
        common = times(self.sizes, np.where(np.isneginf(first), second, first)).sum(axis=1)
        is_reachable = (wanted >= 0) & (wanted <= free.sum(axis=1))
        shape = (len(wanted), len(self.sizes))
        free, odds, bound_to_second = (
            np.broadcast_to(free, shape),
            np.broadcast_to(odds, shape),
            np.broadcast_to(bound_to_second, shape),
        )
        tilts = _tilts(free, odds, np.where(is_reachable, wanted, 0))
        odds = odds + tilts[:, None]
        bounds = common + ((free * np.logaddexp(0, odds)).sum(axis=1) - tilts * wanted)
        return Tilted(np.where(is_reachable, bounds, -np.inf), tilts, free, odds, wanted, bound_to_second, self.sizes)


def _sigmoid(odds: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-odds))


def _tilts(free: Ints, odds: Floats, wanted: Ints) -> Floats:
    """What to add to the log odds for the mean to be near the wanted total: Newton's method, kept within brackets."""
    count = free.sum(axis=1)
    goal = wanted.clip(0.02, np.maximum(count, 1) - 0.02)
    even = np.log(goal / (np.maximum(count, 1) - goal))
    low, high = even - odds.max(axis=1), even - odds.min(axis=1)
    tilts, rows = even - (free * odds).sum(axis=1) / np.maximum(count, 1), np.flatnonzero(count)
    for turn in range(4096):
        chances = _sigmoid(odds[rows] + tilts[rows, None])
        means = free[rows] * chances
        excess, variance = means.sum(axis=1) - goal[rows], (means * (1 - chances)).sum(axis=1)
        is_far = np.abs(excess) > 0.01 + 0.2 * np.sqrt(variance) * (variance > 1)
        rows, excess, variance = rows[is_far], excess[is_far], variance[is_far]
        if not len(rows):
            break
        low[rows], high[rows] = (
            np.where(excess < 0, tilts[rows], low[rows]),
            np.where(excess > 0, tilts[rows], high[rows]),
        )
        steps = tilts[rows] - excess / np.maximum(variance, 1e-100)
        is_safe = (steps > low[rows]) & (steps < high[rows]) & (turn % 4 < 3)
        tilts[rows] = np.where(is_safe, steps, (low[rows] + high[rows]) / 2)
    return tilts


@dataclass(frozen=True)
class Tilted:
    bounds: Array  # (histogram,): no less than its log weight, and no more than some tens above it
    tilts: Floats
    free: Ints  # (histogram, kind): the objects that can be in either class
    odds: Floats
    wanted: Ints  # (histogram,): how many of them are in the second
    bound_to_second: Ints
    sizes: Ints

    def refined(self, rows: Ints) -> tuple[Floats, Floats]:
        """What to add to these rows' bounds, and the expected count (row, kind, 2) in each slot."""
        pieces = np.array_split(rows, 1 + len(rows) * len(self.sizes) * _POINTS // _CHUNK)
        corrections, counts = zip(*map(self._refined, pieces))
        return np.concatenate(corrections), np.concatenate(counts)

    def _refined(self, rows: Ints) -> tuple[Floats, Floats]:
        free, wanted = self.free[rows, :, None], self.wanted[rows, None]
        yes, no = _sigmoid(self.odds[rows, :, None]), _sigmoid(-self.odds[rows, :, None])
        # On a circle of so many points, the other totals that are mistaken for this one weigh under exp(-60) of it.
        points = 2 * np.ceil(6 * np.sqrt((free * yes * no).sum(axis=1)) + 22) + 1
        steps = np.arange(_POINTS if points.min(initial=np.inf) < 400 else _POINTS // 2)
        angles, shares = 2 * np.pi * steps / points, np.where(steps < points / 2, 2 - (steps == 0), 0) / points
        turn = np.exp(1j * angles)[:, None]
        each = no + yes * turn
        lengths = np.log1p(-4 * yes * no * np.sin(angles / 2)[:, None] ** 2 * (shares > 0)[:, None]) / 2
        terms = shares * np.exp((free * (lengths + 1j * np.angle(each))).sum(axis=1) - 1j * angles * wanted)
        total = terms.sum(axis=1).real
        ratios = terms[:, None] / each / total[:, None, None]
        counts = np.stack(
            [(free * no * ratios).sum(axis=2).real, (free * yes * turn * ratios).sum(axis=2).real], axis=2
        )
        is_empty = np.column_stack([wanted == free.sum(axis=1), wanted == 0])[:, None]
        second = self.bound_to_second[rows]
        bound = np.stack([self.sizes - self.free[rows] - second, second], axis=2)
        return np.log(total), np.where(is_empty, 0, counts.clip(min=0)) + bound


Axis = Multinomial | TwoWays


def axes_for(sizes: Sequence[int], slots: Ints, classes: Ints) -> list[Axis]:
    """For kinds that can be in the same classes. `slots` is (kind, class)."""
    if len(classes) == 2 and np.log(np.add(sizes, 1)).sum() > np.log(4 * (sum(sizes) + 1)):
        return [TwoWays(np.array(sizes), slots, classes)]
    return [Multinomial(size, own, classes) for size, own in zip(sizes, slots)]
