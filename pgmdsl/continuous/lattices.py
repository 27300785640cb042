"""Finding where a posterior over a few standard normal scores lies, as cells of a lattice about one sd wide.

The likelihood is brought in by degrees, as in annealing, and the lattice shrinks and turns to follow it.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.continuous.weights import evenness, greatest, normalised

_SEARCH_DEPTH, _BEAM = 12.0, 200  # A search follows the cells so far below the highest log density, up to so many.
_FIRST_RADIUS, _FAR_RADIUS = 5, 12  # of the first scan, and of a second if the evidence rules all of that out
_MOST_LEVELS, _MOST_ROUNDS, _MOST_CELLS = 60, 300, 20_000
_FINER_SCANS, _ROUGH_PROBES, _ROUGH_STEP, _ROUGH_SHARE = (1, 4, 16), 32, 0.02, 0.15
_MOST_SHRINKING, _MOST_SHRUNK = 15.0, 20_000
_KEPT, _PROBES, _PROBE_STEP = 3, 12, 0.25


class Lost(Exception):
    """The posterior has a shape that a lattice cannot follow."""


class Lattice(NamedTuple):
    """Cell k is `origin + (k + u) @ basis`, for u from -1/2 to 1/2."""

    origin: Floats
    basis: Floats

    def points(self, cells: Ints, fineness: int, shift: Floats) -> Floats:
        """(cell, point, score): a grid within each cell, moved by `shift` of a step."""
        within = (_grid(range(fineness), len(shift)) + shift) / fineness - 0.5
        return self.origin + (cells[:, None] + within) @ self.basis

    def cells_of(self, points: Floats) -> Ints:
        return np.rint((points - self.origin) @ np.linalg.inv(self.basis)).clip(-(2**62), 2**62).astype(np.int64)


class Region(NamedTuple):
    lattice: Lattice
    cells: Ints  # (cell, axis)
    depths: Floats  # (cell,): how far its highest log density is below the highest of all
    outside: Floats  # (point, score): those of the scan in no cell. A low plain may be wide enough to count.
    outside_logs: Floats  # (point,): the log of the mass that each stands for


def shrinking(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Logs of factors that bring a draw from a vague prior down to any scale, or else leave it."""
    return rng.uniform(-_MOST_SHRINKING, _MOST_SHRINKING / 3, shape).clip(max=0)


def log_prior(points: Floats) -> Floats:
    return -0.5 * (points**2 + np.log(2 * np.pi)).sum(axis=-1)


def _grid(steps: range, axes: int) -> Ints:
    return np.array(list(product(steps, repeat=axes)))


def _keys(cells: Ints) -> Ints:
    if np.abs(cells).max(initial=0) >= 2 ** (60 // cells.shape[1] - 1):
        raise Lost
    return cells @ 2 ** (60 // cells.shape[1] * np.arange(cells.shape[1]))


def _distinct(cells: Ints) -> Ints:
    return cells[np.unique(_keys(cells), return_index=True)[1]]


def _floor(heights: Floats, most: int) -> float:
    """The height above which a search goes on."""
    return float(max(heights.max() - _SEARCH_DEPTH, np.sort(heights)[-most] if len(heights) > most else -np.inf))


class Search:
    """`log_likelihood` takes rows of scores. Each cell is judged by `fineness` points along each axis."""

    def __init__(
        self, log_likelihood: Callable[[Floats], Floats], axes: int, fineness: int, rng: np.random.Generator
    ) -> None:
        self._log_likelihood, self._axes, self._fineness, self._rng = log_likelihood, axes, fineness, rng
        self._around, self._heat = _grid(range(-1, 2), axes), 0.0
        # It is turned at random, so that the edge of an event does not run along it.
        self._lattice = Lattice(rng.random(axes) - 0.5, np.linalg.qr(rng.standard_normal((axes, axes)))[0])

    def region(self, depth: float, scanned: float) -> Region:
        """The cells whose log density is within `depth` of the highest, and their neighbours.

        The search starts from about `scanned` points across the prior, and as many that are shrunk toward its median.
        It cannot see a mode that they all miss.
        """
        scan, scan_logs, log_volume = self._scan(scanned)
        shrunk = self._rng.standard_normal((int(min(scanned / 2, _MOST_SHRUNK)), self._axes))
        shrunk *= np.exp(shrinking(shrunk.shape, self._rng))
        best = np.argsort(logs := self._log_likelihood(shrunk))[-_KEPT:]
        best = best[logs[best] > scan_logs.max()]
        points, logs, is_settled = np.vstack([scan, shrunk[best]]), np.append(scan_logs, logs[best]), True
        for _ in range(_MOST_LEVELS):
            if is_settled:  # A few kept points of like height would hide how narrow their peak is.
                ends = (len(points), len(points) - len(best))
                self._heat = min(self._next_heat(points[:end], logs[:end]) for end in ends)
            heights = self._heights(points, logs, self._heat)
            is_settled = self._refit(points, heights)
            is_last = is_settled and self._heat == 1
            seeds = self._lattice.cells_of(points[heights > _floor(heights, _BEAM * self._fineness**self._axes)])
            # A narrow peak counts for little while the heat is low, so the best points so far are never dropped.
            best = np.argsort(self._heights(points, logs, 1))[-_KEPT:]
            top = logs[heights.argmax()]
            cells, depths, new_points, new_logs = self._flood(_distinct(seeds), top, depth if is_last else None)
            if is_last:
                own = self._lattice.cells_of(scan).clip(cells.min(axis=0) - 1, cells.max(axis=0) + 1)
                is_outside = ~np.isin(_keys(own), _keys(cells)) & (scan_logs > -np.inf)
                masses = scan_logs + log_prior(scan) + log_volume
                return Region(self._lattice, cells, depths, scan[is_outside], masses[is_outside])
            points, logs = np.vstack([new_points, points[best]]), np.append(new_logs, logs[best])
        raise Lost

    def _evaluated(self, cells: Ints, fineness: int) -> tuple[Floats, Floats]:
        points = self._lattice.points(cells, fineness, self._rng.random(self._axes)).reshape(-1, self._axes)
        return points, self._log_likelihood(points)

    def _scan(self, count: float) -> tuple[Floats, Floats, float]:
        """Points, their log likelihoods, and the log of the volume that each stands for."""
        for radius in (_FIRST_RADIUS, _FAR_RADIUS):
            cells = _grid(range(-radius, radius + 1), self._axes)
            cells = cells[(cells**2).sum(axis=1) <= radius**2]
            points, logs = self._evaluated(cells, fineness := self._smooth_fineness(count / len(cells)))
            if logs.max() > -np.inf:
                return points, logs, -self._axes * float(np.log(fineness))
        raise Lost

    def _smooth_fineness(self, each: float) -> int:
        """For about `each` points in a cell; or for more, if the likelihood has peaks as close together as those."""
        for more in _FINER_SCANS:
            fineness = max(self._fineness, int((more * each) ** (1 / self._axes)))
            probes, ways = self._rng.standard_normal((2, _ROUGH_PROBES, self._axes))
            steps = ways / np.linalg.norm(ways, axis=1, keepdims=True) * min(1 / fineness, _ROUGH_STEP)
            left, middle, right = (self._log_likelihood(probes + way * steps) for way in (-1, 0, 1))
            is_turning = (middle > np.maximum(left, right) + 1) | (middle < np.minimum(left, right) - 1)
            if (is_turning & np.isfinite(left + middle + right)).mean() < _ROUGH_SHARE:
                return fineness
        raise Lost

    @staticmethod
    def _heights(points: Floats, logs: Floats, heat: float, top: float | None = None) -> Floats:
        """The log likelihoods are taken about `top`, or else the highest, so that huge ones keep their digits."""
        apart = np.nan_to_num(logs - (logs.max() if top is None else top))
        return log_prior(points) + np.where(logs > -np.inf, heat * apart, -np.inf)

    def _next_heat(self, points: Floats, logs: Floats) -> float:
        """The greatest that narrows the posterior about threefold along each axis."""
        least = max(evenness(self._heights(points, logs, self._heat)) / 3**self._axes, 1.2 / len(points))
        lowest = max(2 * self._heat, 1e-300)
        return greatest(lambda heat: bool(evenness(self._heights(points, logs, heat)) >= least), lowest, 1.0)

    def _refit(self, points: Floats, heights: Floats) -> bool:
        """Fits the lattice to the slopes and curvature at typical points. Returns whether it shrank only a little."""
        probes = points[np.unique(self._rng.choice(len(points), _PROBES, p=normalised(heights)[0]))]
        near = probes[:, None] + _PROBE_STEP * self._around @ self._lattice.basis
        logs = self._log_likelihood(near.reshape(-1, self._axes)).reshape(near.shape[:2])
        is_smooth = np.isfinite(logs).all(axis=1)
        logs = self._heat * logs[is_smooth] + log_prior(near[is_smooth])
        sharpness = [self._sharpness(each) for each in logs] or [2 * np.eye(self._axes)]
        sizes, turn = np.linalg.eigh(np.mean(sharpness, axis=0) / 2)
        scales = sizes.clip(0.5, 64) ** -0.5
        self._lattice = Lattice(points[heights.argmax()], (turn * scales).T @ self._lattice.basis)
        return bool(scales.min() > 0.2)

    def _sharpness(self, logs: Floats) -> Floats:
        """The size of the Hessian plus the square of the gradient, from the log densities around a point."""
        around, rises = self._around, (logs - logs[len(logs) // 2]).clip(-20, 20)
        terms = np.column_stack([around, (around[:, :, None] * around[:, None, :]).reshape(len(around), -1) / 2])
        gradient, hessian = np.split(np.linalg.lstsq(terms, rises, rcond=None)[0], [self._axes])
        sizes, turn = np.linalg.eigh(hessian.reshape(self._axes, self._axes))
        return ((turn * np.abs(sizes)) @ turn.T + np.outer(gradient, gradient)) / _PROBE_STEP**2

    def _flood(self, fresh: Ints, top: float, depth: float | None) -> tuple[Ints, Floats, Floats, Floats]:
        """Spreads from these cells, to a depth or else as a search does. Returns the cells reached and their depths,
        and the points that it tried and their log likelihoods."""
        cells, tops, tried = fresh[:0], np.empty(0), []
        for round_ in range(_MOST_ROUNDS):
            tried.append(self._evaluated(fresh, self._fineness))
            own = self._heights(*tried[-1], self._heat, top).reshape(len(fresh), -1).max(axis=1)
            cells, tops = np.vstack([cells, fresh]), np.append(tops, own)
            # A seed holds a point of note, even if those that judged it missed that.
            floor = _floor(tops, _BEAM) if depth is None else tops.max() - depth
            spreading = fresh[own > floor] if round_ else fresh
            fresh = _distinct((spreading[:, None] + self._around).reshape(-1, self._axes))
            fresh = fresh[~np.isin(_keys(fresh), _keys(cells))]
            if not len(fresh) and tops.max() > -np.inf:
                points, logs = map(np.concatenate, zip(*tried))
                return cells, tops.max() - tops, points, logs
            if not 0 < len(fresh) < _MOST_CELLS - len(cells):
                break
        raise Lost
