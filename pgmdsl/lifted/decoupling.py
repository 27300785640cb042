"""The sum over all histograms as an integral over a few fields, given which the objects are independent.

The pairs' log weight is a quadratic in the counts, so a sum of terms s**2 / 2 and -s**2 / 2 with each s linear in them.
For a standard normal z, exp(s**2 / 2) = E exp(z s) and exp(-s**2 / 2) = E exp(i z s). So the work grows with the rank
of the quadratic, and only in proportion to the kinds of object. The integrand is a mixture of unit Gaussians, which
the trapezoid rule sums to about twelve digits.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.lifted.census import Census
from pgmdsl.relational.keys import group_rows

_SPACING = 0.85  # of the real fields. Each Gaussian is then summed to within 2 exp(-2 (pi / spacing) ** 2).
_REACH = 7.75  # standard deviations
_NEGLIGIBLE = 32  # the logarithm of the share that a dropped point may have
_LEAST_SHARE = 1e-4  # of its bound, below which the sum has lost too many digits
_MOST_ROUNDING = 4e-6  # in a log weight
_MOST_FIELDS, _MOST_CLASSES, _MOST_CASES = 6, 300, 256
_CHUNK, _MOST_CELLS = 2**16, 2**24  # in one array
_EPSILON = float(np.finfo(np.float64).eps)


class Integral(NamedTuple):
    log_mass: float
    counts: Floats  # (slot,): how many objects it is expected to have
    points: int
    steps: int


class _GivenUp(Exception):
    pass


@dataclass
class _Work:
    most_steps: float
    steps: int = 0
    points: int = 0

    def take(self, steps: int, cells: float = 0) -> None:
        self.steps += steps
        if self.steps > self.most_steps or cells > _MOST_CELLS:
            raise _GivenUp


def integral_of(census: Census, slot_logs: Floats, pairs: Floats, noise: float, most_steps: float) -> Integral | None:
    """`pairs` is by class, and is known to within `noise`. None if it would take too long, or lose too many digits."""
    sizes, work = census.sizes.astype(np.float64), _Work(most_steps)
    if not 0 < len(pairs) <= _MOST_CLASSES or len(sizes) * len(pairs) > _MOST_CELLS:
        return None
    logs = np.full((len(sizes), len(pairs)), -np.inf)
    logs[census.slot_groups, census.slot_classes] = slot_logs
    try:
        masses, counts = zip(*(_Fields(sizes, case, pairs, noise, work).integral() for case in _cases(sizes, logs)))
    except _GivenUp:
        return None
    log_mass = float(np.logaddexp.reduce(masses))
    mean = np.tensordot(np.exp(np.array(masses) - log_mass), counts, 1)
    return Integral(log_mass, mean[census.slot_groups, census.slot_classes], work.points, work.steps)


def _cases(sizes: Floats, logs: Floats) -> Iterator[Floats]:
    """A named object whose classes are its own would add fields, so it is put in each of them in turn."""
    is_live = np.isfinite(logs)
    lone = np.flatnonzero((sizes == 1) & (is_live & ~is_live[sizes > 1].any(axis=0)).any(axis=1))
    if np.log(is_live[lone].sum(axis=1)).sum() > np.log(_MOST_CASES + 0.5):
        lone = lone[:0]
    for classes in product(*(np.flatnonzero(is_live[kind]) for kind in lone)):
        case, chosen = logs.copy(), (lone, np.array(classes, np.int64))
        case[lone] = -np.inf
        case[chosen] = logs[chosen]
        yield case


class _Fields:
    """`logs` is (kind, class). A *point* is a value of the real fields, and a *node* one of the imaginary ones.

    At each point the imaginary fields are shifted by a real *tilt*, to where their integrand does not oscillate.
    """

    def __init__(self, sizes: Floats, logs: Floats, pairs: Floats, noise: float, work: _Work) -> None:
        is_used = np.isfinite(logs).any(axis=0)
        self.sizes, self.work, pairs = sizes, work, pairs * np.outer(is_used, is_used)
        work.take(10_000 + len(pairs) ** 3 // 4)
        moving, usual = _moves(np.isfinite(logs)), np.bincount(logs.argmax(axis=1), sizes, len(pairs))
        still = usual - moving @ usual  # the part of the classes' totals that is the same in every histogram
        self.constant, self.logs = still @ pairs @ still / 2, logs + moving @ pairs @ still - pairs.diagonal() / 2
        is_moving = moving.any(axis=0)
        rounding = _EPSILON * np.abs(pairs[is_moving][:, is_moving]).max(initial=0)
        values, vectors = np.linalg.eigh(moving @ pairs @ moving)
        least, loads = len(pairs) * (noise + 8 * rounding), vectors * np.sqrt(np.abs(values))
        self.real, self.imaginary = loads[:, values > least], loads[:, values < -least]  # (class, field)
        if np.count_nonzero(np.abs(values) > least) > _MOST_FIELDS or sizes.sum() ** 2 * rounding > _MOST_ROUNDING:
            raise _GivenUp

    def integral(self) -> tuple[float, Floats]:
        """The log mass, and the expected counts (kind, class)."""
        points, tilts, bounds = self._heavy_points()
        nodes, volumes = self._nodes(points, tilts)
        self.work.take(len(points) * len(nodes) * (6 * len(self.sizes) + self.logs.size // 4))
        self.work.points += len(points) * len(nodes)
        turns, counts, total = np.exp(1j * self.imaginary @ nodes.T), np.zeros(self.logs.shape), 0.0
        for rows in self._chunks(len(points), len(nodes)):
            chances = self._tilted(points[rows], tilts[rows])[1]
            each = chances @ turns + 1e-300  # (point, kind, node)
            logs = (self.sizes[:, None] * np.log(each)).sum(axis=1) + 1j * tilts[rows] @ nodes.T
            terms = np.exp(logs + bounds[rows, None] - bounds.max()) * volumes
            total += terms.real.sum()
            counts += (chances * ((terms[:, None] / each) @ turns.T).real).sum(axis=0)
        if not total > _LEAST_SHARE:
            raise _GivenUp
        log_volume = points.shape[1] * np.log(_SPACING / np.sqrt(2 * np.pi))
        counts = counts.clip(min=0)
        log_mass = self.constant + bounds.max() + np.log(total) + log_volume
        return float(log_mass), counts * (self.sizes / counts.sum(axis=1))[:, None]

    def _chunks(self, count: int, nodes: int = 1) -> Iterator[slice]:
        step = max(_CHUNK // (len(self.sizes) * max(nodes, self.logs.shape[1])), 1)
        return (slice(start, start + step) for start in range(0, count, step))

    def _tilted(self, points: Floats, tilts: Floats) -> tuple[Floats, Floats]:
        """A bound on the log weight at each point, and the chances (point, kind, class) of one object."""
        self.work.take(len(points) * 2 * (self.logs.size + 4 * len(self.sizes) + 10) + 2000)
        logs = self.logs + (points @ self.real.T + tilts @ self.imaginary.T)[:, None]
        top = logs.max(axis=2, keepdims=True)
        weights = np.exp(logs - top)
        totals = weights.sum(axis=2, keepdims=True)
        squares = (tilts**2).sum(axis=1) - (points**2).sum(axis=1)
        return (top + np.log(totals))[:, :, 0] @ self.sizes + squares / 2, weights / totals

    def _slopes(self, tilts: Floats, chances: Floats) -> tuple[Floats, Floats]:
        """The bound's gradient and Hessian in the tilts."""
        loads, totals = self.imaginary, self.sizes @ chances
        means = chances @ loads
        spread = (loads.T * totals[:, None]) @ loads - (means.transpose(0, 2, 1) * self.sizes) @ means
        return tilts + totals @ loads, spread + np.eye(loads.shape[1])

    def _lowest(self, points: Floats, tilts: Floats) -> Floats:
        """The least bounds, by Newton's method with shorter steps where one fails. It moves the tilts."""
        (bounds, chances), lengths = self._tilted(points, tilts), np.ones(len(points))
        rows = np.arange(len(points) if tilts.shape[1] else 0)
        for _ in range(200):
            gradient, hessian = self._slopes(tilts[rows], chances[rows])
            steps = np.linalg.solve(hessian, gradient[:, :, None])[:, :, 0]
            is_far = (steps * gradient).sum(axis=1) > 0.01
            if not len(rows := rows[is_far]):
                break
            moved = tilts[rows] - lengths[rows, None] * steps[is_far]
            found, found_chances = self._tilted(points[rows], moved)
            is_lower = found < bounds[rows]
            lengths[rows] = np.where(is_lower, np.minimum(2 * lengths[rows], 1), lengths[rows] / 4)
            better = rows[is_lower]
            tilts[better], bounds[better], chances[better] = moved[is_lower], found[is_lower], found_chances[is_lower]
        return bounds

    def _heavy_points(self) -> tuple[Floats, Floats, Floats]:
        """The grid's points that matter, with their tilts and bounds. A coarse grid is halved, an axis at a time.

        No second derivative of the log weight is below -1, so a midpoint is at most h**2 / 8 above one of its ends.
        """
        reach = (self.sizes.sum() * np.abs(self.real).max(axis=0) + _REACH) / _SPACING
        gaps = 2 ** np.ceil(np.log2(reach)).astype(np.int64)
        grid = _grid(np.ones_like(gaps)) * gaps
        tilts, bounds = np.zeros((len(grid), self.imaginary.shape[1])), np.empty(0)
        while True:
            new, new_tilts = grid[len(bounds) :] * _SPACING, tilts[len(bounds) :]
            bounds = np.concatenate([bounds, *(self._lowest(new[at], new_tilts[at]) for at in self._chunks(len(new)))])
            is_kept = bounds + _SPACING**2 * (gaps**2 - 1).sum() / 6 > bounds.max() - _NEGLIGIBLE
            grid, tilts, bounds = grid[is_kept], tilts[is_kept], bounds[is_kept]
            if (gaps == 1).all():
                return grid * _SPACING, tilts, bounds
            gaps[axis := gaps.argmax()] //= 2
            self.work.take(40 * len(grid), 2 * grid.size)
            middles, parents = _beside(grid, int(axis), int(gaps[axis]))
            grid, tilts = np.vstack([grid, middles]), np.vstack([tilts, tilts[parents]])

    def _nodes(self, points: Floats, tilts: Floats) -> tuple[Floats, Floats]:
        """Half of a ball, as the other half is its conjugate, and each node's weight.

        The rule takes an s that is one period away for zero. Bernstein's inequality makes those negligible.
        """
        periods = np.zeros(self.imaginary.shape[1])
        for rows in self._chunks(len(points) if len(periods) else 0):
            gradient, hessian = self._slopes(tilts[rows], self._tilted(points[rows], tilts[rows])[1])
            periods = np.maximum(periods, (np.abs(gradient) + _REACH * hessian.diagonal(0, 1, 2) ** 0.5).max(axis=0))
        spacing = 2 * np.pi / (periods + _REACH**2 / 3 * np.ptp(self.imaginary, axis=0))
        extents = (_REACH / spacing).astype(np.int64)
        count = np.prod(2.0 * extents + 1)
        self.work.take(int(4 * count), count * max(self.logs.shape) / 2)
        nodes = _grid(extents)
        nodes = nodes[len(nodes) // 2 :] * spacing
        squares = (nodes**2).sum(axis=1)
        volumes = np.exp(-squares / 2) * np.prod(spacing / np.sqrt(2 * np.pi)) * np.where(squares > 0, 2, 1)
        return nodes[squares < _REACH**2], volumes[squares < _REACH**2]


def _moves(is_live: Mask) -> Floats:
    """The projection on the ways in which the classes' totals can change."""
    rows = np.unique(is_live, axis=0).astype(np.float64)
    values, vectors = np.linalg.eigh(np.diag(rows.sum(axis=0)) - (rows.T / rows.sum(axis=1)) @ rows)
    basis = vectors[:, values > 1e-9] * (rows[rows.sum(axis=1) > 1].any(axis=0))[:, None]
    return basis @ basis.T


def _grid(extents: Ints) -> Ints:
    """All rows of whole numbers from -extent to extent, in order."""
    shape = (2 * extents + 1).tolist()
    return np.indices(shape).reshape(len(shape), int(np.prod(shape))).T - extents


def _beside(grid: Ints, axis: int, gap: int) -> tuple[Ints, Ints]:
    """The points at this distance along the axis, each once, and for each the row of a neighbour."""
    step = gap * (np.arange(grid.shape[1]) == axis)
    both = np.vstack([grid - step, grid + step])
    first = group_rows(list(both.T.astype(np.float64)), len(both)).first
    return both[first], first % len(grid)
