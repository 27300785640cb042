"""Integrating over a few hidden Reals with the trapezoid rule.

Each Real is its CPD's quantile at a standard normal score, so the integrand has no edges of its own, and the rule
converges very fast. Grids that are shifted at random are each unbiased, and their spread is the standard error.
"""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints
from pgmdsl.continuous.lattices import Lost, Region, Search, log_prior
from pgmdsl.continuous.questions import Estimate, Statistics
from pgmdsl.continuous.simulation import CELL_SECONDS, Simulation, Step, batch_size
from pgmdsl.continuous.sites import FormulaSite, StartSite
from pgmdsl.continuous.weights import normalised, resampled
from pgmdsl.infer.approximate.budget import Budget
from pgmdsl.infer.errors import NotConverged
from pgmdsl.infer.provenance import Provenance
from pgmdsl.relational.frame import Fault

MOST_AXES = 3


class _Shape(NamedTuple):
    depth: float  # how far below the highest log density the region reaches
    cells: int  # about how many it then has
    least_fineness: int


_SHAPES = {1: _Shape(100, 30, 2), 2: _Shape(32, 250, 1), 3: _Shape(16, 1500, 1)}
_SHALLOW_COST = 10_000  # Past this cost of a point, the tails are followed no further than with three axes.
_OUTSIDE_DEPTH = 50
_SEARCHES, _SHIFTS = 2, 3
_SCAN_WORK, _SCAN_POINTS = 1e7, 200_000
_SEARCH_WORK, _SEARCH_POINTS = 5e5, 30_000  # for one pass over a region, where points are cheap
_WORK = 2e7  # cells for a round of refinement, past which a tolerable error will do
_GOOD_ERROR, _TOLERABLE_ERROR = 1e-5, 0.005  # in sds of what is asked for, and of the log of the mass
_SAMPLED_ERROR, _DRAWS = 0.03, (1_000, 100_000)  # where more is drawn: the same, and the draws for each grid
_MANY_POINTS, _MOST_SCATTER = 50_000, 0.02  # Grids so fine, whose mean sizes differ by such a share, straddle a pole.


class _Sum(NamedTuple):
    """The result of one grid."""

    log_mass: float
    means: Floats
    sizes: Floats  # the means of the absolute values
    rim_sizes: Floats  # the part of those that comes from the edge of the region
    squares: Floats


class Quadrature:
    """`axes` are the factors that draw the Reals to integrate over. What else is drawn is sampled, given those."""

    def __init__(self, simulation: Simulation, axes: Ints, rng: np.random.Generator, budget: Budget) -> None:
        self._simulation, self._axes, self._rng, self._budget = simulation, axes, rng, budget
        self._is_sampled = len(simulation.random) > len(axes)
        self._cost, self._points = simulation.cost, 0
        self._shape = _SHAPES[len(axes)]

    def estimate(self, statistics: Statistics, effort: float) -> Estimate | None:
        """None if the posterior cannot be followed, or the grids do not agree. `effort` scales the refinement."""
        depths = [self._shape.depth] * (self._cost < _SHALLOW_COST) + [_SHAPES[MOST_AXES].depth]
        for depth in dict.fromkeys(depths):  # A plateau far below the peak makes a deep region too wide.
            self._shape = self._shape._replace(depth=depth)
            with suppress(Lost, Fault), np.errstate(all="ignore"):  # A fault may lie where no sample would reach.
                return self._refined(statistics, effort)
        return None

    def _refined(self, statistics: Statistics, effort: float) -> Estimate:
        axes, shape, scanned = len(self._axes), self._shape, min(_SCAN_WORK / self._cost, _SCAN_POINTS)
        each = min(_SEARCH_WORK / self._cost, _SEARCH_POINTS) / shape.cells
        fineness = max(shape.least_fineness, int(each ** (1 / axes)))
        search = partial(Search, self._log_likelihood, axes, fineness, self._rng)
        regions = [search().region(shape.depth, scanned) for _ in range(_SEARCHES)]
        while True:
            before = self._points
            sums = [self._sum(region, fineness, statistics) for region in regions for _ in range(_SHIFTS)]
            points = self._points - before
            self._require_moments(sums, statistics, points / len(sums))
            found, error = self._combined(sums, statistics)
            is_last = points * self._cost * 2**axes > effort * _WORK
            if error < (_SAMPLED_ERROR if self._is_sampled else _TOLERABLE_ERROR if is_last else _GOOD_ERROR):
                return found
            if points * self._cost > 16 * _WORK:
                raise Lost
            fineness *= 2

    def _require_moments(self, sums: list[_Sum], statistics: Statistics, points: float) -> None:
        sizes = np.array([each.sizes[statistics.numbers] for each in sums])
        if not np.isfinite(sizes).all():
            raise Lost
        rim = sum(each.rim_sizes[statistics.numbers] for each in sums)
        is_heavy = rim > max(np.exp(-self._shape.depth / 4), 1e-3) * sizes.sum(axis=0)
        if points > _MANY_POINTS and not self._is_sampled:
            is_heavy |= _standard_errors(sizes) > _MOST_SCATTER * sizes.mean(axis=0)
        if is_heavy.any():
            message = "the tails are too heavy for a mean or an sd: it is infinite, or lies too far out to compute"
            raise NotConverged(message, "ask for a probability, or a log")

    def _combined(self, sums: list[_Sum], statistics: Statistics) -> tuple[Estimate, float]:
        """Also returns the largest error in proportion."""
        log_masses, means, sizes, _, squares = (np.array(column) for column in zip(*sums))
        (shares, log_total), plain = normalised(log_masses), statistics.plain
        mean = shares @ means
        errors, mass_error = _standard_errors(means[:, :plain]), float(_standard_errors(log_masses))
        sd = np.sqrt((shares @ squares - mean[:plain] ** 2).clip(0))
        in_proportion = np.where(errors > 1e-12 * sizes[0, :plain], errors / sd, 0).max(initial=mass_error)
        diagnostics = {"points": self._points, "standard_error": float(errors.max()) if plain else mass_error}
        log_mass, provenance = float(log_total - np.log(len(sums))), Provenance("quadrature", False, diagnostics)
        return Estimate(statistics.findings(mean), log_mass, mass_error, provenance), float(in_proportion)

    def _states(self, points: Floats, steps: list[Step]) -> Floats:
        simulation, states = self._simulation, self._simulation.blank(len(points))
        for step in steps:
            is_axis = np.isin(step.factors, self._axes)
            for row, factor in zip(step.rows[is_axis, None], step.factors[is_axis]):
                assert isinstance(step.site, FormulaSite | StartSite)
                scores = points[:, np.searchsorted(self._axes, factor)]
                states[simulation.children[factor]] = step.site.at_scores(row, states, scores)
            simulation.draw([Step(step.site, step.rows[~is_axis], step.factors[~is_axis])], states, self._rng)
        return states

    def _log_likelihood(self, points: Floats) -> Floats:
        if not self._budget.spend(len(points) * self._cost * CELL_SECONDS):
            raise Lost
        self._points += len(points)
        progress.report(f"quadrature: {self._points:,} points")
        simulation = self._simulation
        states = (self._states(points[each], simulation.drawing_core) for each in _batches(len(points), self._cost))
        logs = np.concatenate([simulation.log_weights(each) for each in states])
        if not (logs < np.inf).all():
            raise Lost
        return logs

    def _sum(self, region: Region, fineness: int, statistics: Statistics) -> _Sum:
        grid = region.lattice.points(region.cells, fineness, self._rng.random(len(self._axes)))
        points = grid.reshape(-1, grid.shape[2])
        is_rim = np.repeat((region.depths > self._shape.depth) & (region.depths < np.inf), grid.shape[1])
        logs = self._log_likelihood(points) + log_prior(points) + np.linalg.slogdet(region.lattice.basis / fineness)[1]
        counts = region.outside_logs > logs.max() - _OUTSIDE_DEPTH
        points, logs = np.vstack([points, region.outside[counts]]), np.append(logs, region.outside_logs[counts])
        is_rim, (weights, total) = np.pad(is_rim, (0, counts.sum())), normalised(logs)
        if not np.isfinite(total):
            raise Lost
        chosen, weights = self._chosen(weights, statistics)
        totals = [np.zeros(count) for count in (*[statistics.count] * 3, statistics.plain)]
        for batch in _batches(len(chosen), self._cost + statistics.count) if statistics.count else ():
            values, own = statistics(self._states(points[chosen[batch]], self._simulation.drawing)), weights[batch]
            sizes, squares = np.abs(values), values[: statistics.plain] ** 2
            parts = (values @ own, sizes @ own, sizes @ (own * is_rim[chosen[batch]]), squares @ own)
            totals = [each + part for each, part in zip(totals, parts)]
        return _Sum(float(total), *totals)

    def _chosen(self, weights: Floats, statistics: Statistics) -> tuple[Ints, Floats]:
        """The points to take the statistics at, a typical one first, and their weights."""
        order = np.flatnonzero(weights)
        order = np.roll(order, -np.searchsorted(np.cumsum(weights[order]), 0.3))
        if not self._is_sampled:
            return order, weights[order]
        count = int(np.clip(_WORK / (self._cost + statistics.count), *_DRAWS))
        return order[resampled(np.log(weights[order]), count, self._rng)], np.full(count, 1 / count)


def _batches(count: int, cost: int) -> list[Ints]:
    return np.array_split(np.arange(count), -(-count // batch_size(cost)))


def _standard_errors(values: Floats) -> Floats:
    return values.std(axis=0, ddof=1) / np.sqrt(len(values))
