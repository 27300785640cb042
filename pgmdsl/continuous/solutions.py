"""The means, covariances, masses and draws of a system of Gaussian problems."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from pgmdsl.arrays import Floats, Ints, sums_by
from pgmdsl.continuous.factorising import Factorisation, Singular
from pgmdsl.continuous.polynomials import NotExact
from pgmdsl.continuous.systems import System, narrowed
from pgmdsl.network.graph import Pairs
from pgmdsl.query.settings import Settings
from pgmdsl.relational.families import LOG_TWO_PI

_CANCELLED = 1e-8  # A pivot that is a smaller share of its diagonal entry has lost too many digits.
_LOST_VARIANCE, _MOST_REFINED = 1e-7, 1e9  # a share of what the matrix alone gives; columns times entries
_HOPELESS = 1e-13
_ROUNDING = 4e-16
_MOST_DENSE_CELLS = 20_000_000


class Improper(Exception):
    """The precision is not positive definite, as shows at this unknown."""

    def __init__(self, unknown: int) -> None:
        super().__init__(unknown)
        self.unknown = unknown


class Solution:
    """`pairs` are the unknowns whose covariances will be asked for, other than variances.

    A constraint, or a residual so tight that it would swamp the rest, puts only a moderate share of its precision
    in the matrix. A Lagrange multiplier carries the remainder, which changes no result.
    """

    def __init__(self, system: System, pairs: Pairs, settings: Settings) -> None:
        self._system, self._pairs, self._settings = narrowed(system), pairs, settings
        self._count = len(self._system.block_of)
        self.repeats = np.zeros(system.block_count)  # how many constraints follow from others; -inf if they clash
        if self._factorise(self._plain_precisions()) or (self._shares < _CANCELLED).any():
            self._drop_repeats()
            self._factorise_with_care()
        self._mean = self._factorisation.refined(self._right)[: self._count]
        self.mean = self._mean[: len(system.block_of)]

    def _factorise_with_care(self) -> None:
        """Tight residuals that form a loop lose their digits beside a vague prior. Then the loss is split evenly."""
        system, precisions = self._system, self._moderate_precisions(1)
        failure = self._factorise(precisions)
        if self._slack.any() and (failure or (self._shares[self._count :][self._slack > 0] < _CANCELLED).any()):
            is_soft, boosts = system.variances > 0, np.ones(system.block_count)
            np.maximum.at(boosts, system.residual_blocks[is_soft], (precisions * system.variances)[is_soft] ** -0.5)
            failure = self._factorise(self._moderate_precisions(boosts))
            if not failure and (self._shares < _HOPELESS).any():
                failure = NotExact(None, "its variances differ too widely to keep their digits")
        if failure:
            raise failure

    def _moderate_precisions(self, boosts: Floats | float) -> Floats:
        """For the matrix: none is far above the least of its problem, times that problem's boost."""
        system, precisions = self._system, self._system.precisions
        is_soft, blocks, diagonal = precisions > 0, system.residual_blocks, np.abs(system.curvature.diagonal())
        norms, least = system.weights.power(2).sum(axis=1), np.full(system.block_count, np.inf)
        np.minimum.at(least, blocks[is_soft], (precisions * norms)[is_soft])
        np.minimum.at(least, system.block_of[diagonal > 0], diagonal[diagonal > 0])
        moderate = (np.where(least < np.inf, least, 1) * boosts)[blocks] / norms
        return np.where(is_soft & (precisions < 100 * moderate), precisions, moderate)

    def _plain_precisions(self) -> Floats:
        """For the matrix: a residual's own, and for a constraint about that of its variables."""
        system, precisions = self._system, self._system.precisions
        if (is_soft := system.variances > 0).all():
            return precisions
        squares = system.weights.power(2)
        diagonal = np.abs(system.curvature.diagonal()) + squares.T @ precisions
        spreads = squares @ np.divide(1, diagonal, out=np.zeros(self._count), where=diagonal > 0)
        typical = np.median(spreads[spreads > 0]) if spreads.any() else 1.0
        return np.where(is_soft, precisions, 1 / np.where(spreads > 0, spreads, typical))

    def _factorise(self, precisions: Floats) -> Exception | None:
        system, count = self._system, self._count
        is_carried = precisions * system.variances < 0.5
        carried, (matrix, potential) = system.only(is_carried), system.information(precisions)
        self._slack = carried.variances / (1 - precisions[is_carried] * carried.variances)
        self._matrix, self._diagonal = _with_entries(matrix, self._pairs), matrix.diagonal()
        self._right, self._carried_blocks = np.append(potential, -carried.shifts), carried.residual_blocks
        if not (np.isfinite(self._matrix.data).all() and np.isfinite(self._right).all()):
            return NotExact(None, "its numbers overflow")
        if (self._diagonal <= 0).any():
            return Improper(int(np.argmax(self._diagonal <= 0)))
        try:
            self._factorisation = Factorisation(self._matrix, carried.weights, self._slack, self._settings)
        except Singular:
            return Improper(_weakest(self._matrix))
        pivots = self._factorisation.pivots
        natural = carried.weights.power(2) @ (1 / self._diagonal) + self._slack
        self._shares = np.append(pivots[:count] / self._diagonal, -pivots[count:] / natural)
        least = _ROUNDING * (16 + np.bincount(system.block_of)[system.block_of])
        if (is_lost := self._shares[:count] < least).any():
            return Improper(int(is_lost.argmax()))
        return (
            None if (self._shares > 0).all() else NotExact(None, "its observed deterministic values repeat each other")
        )

    def _drop_repeats(self) -> None:
        """Observed deterministic values may say the same thing twice, or contradict each other."""
        system, blocks = self._system, self._system.residual_blocks
        is_kept, exact = np.ones(len(blocks), bool), np.flatnonzero(system.variances == 0)
        exact = exact[np.argsort(blocks[exact], kind="stable")]
        for rows in np.split(exact, np.flatnonzero(np.diff(blocks[exact])) + 1):
            weights = system.weights[rows]
            columns = np.unique(weights.indices)
            if len(rows) < 2 or len(rows) * len(columns) > _MOST_DENSE_CELLS:
                continue
            dense, shifts = weights[:, columns].toarray(), system.shifts[rows]
            norms = linalg.norm(dense, axis=1)
            dense, shifts = dense / norms[:, None], shifts / norms
            triangle, order = linalg.qr(dense.T, mode="r", pivoting=True)
            repeated = order[np.count_nonzero(np.abs(triangle.diagonal()) > 1e-12) :]
            if len(repeated):
                is_kept[rows[repeated]] = False
                misfit = np.abs(dense @ linalg.lstsq(dense, shifts, cond=1e-12)[0] - shifts).max()
                self.repeats[blocks[rows[0]]] = len(repeated) if misfit <= 1e-9 * np.abs(shifts).max() else -np.inf
        self._system = system.only(is_kept)

    def log_masses(self) -> Floats:
        """For each problem, the log of its integral, less the log density of the curvature and slope at the mean."""
        system, count = self._system, self._system.block_count
        is_soft, logs = system.variances > 0, np.log(np.abs(self._factorisation.pivots))
        residuals, variances = (system.weights @ self._mean + system.shifts)[is_soft], system.variances[is_soft]
        twice = sums_by(system.block_of, LOG_TWO_PI - logs[: self._count], count)
        twice -= sums_by(system.residual_blocks, np.full(len(is_soft), LOG_TWO_PI), count)
        twice -= sums_by(system.residual_blocks[is_soft], residuals**2 / variances + np.log(variances), count)
        log_slack = np.log(np.where(self._slack > 0, self._slack, 1))
        return (twice - sums_by(self._carried_blocks, logs[self._count :] - log_slack, count)) / 2

    def covariances(self, first: Ints, second: Ints) -> Floats:
        """The variances of both are among those asked for.

        Where multipliers take away nearly all of a variance, its digits go too, so its column is solved for again.
        """
        block_of = self._system.block_of
        found = self._factorisation.inverse_entries(first, second, block_of)
        if not len(self._slack):
            return found
        is_lost = np.zeros(self._count, bool)
        is_lost[first[(first == second) & (found * self._diagonal[first] < _LOST_VARIANCE)]] = True
        if np.bincount(block_of[is_lost]).max(initial=0) * self._factorisation.entries > _MOST_REFINED:
            if self._slack.any():
                raise NotExact(None, "its variances differ too widely to keep their digits")
            return self._cleared(found, first, second, 1e-14)
        again = np.flatnonzero(is_lost[first] | is_lost[second])
        rows, columns = np.where(is_lost[second[again]], (first[again], second[again]), (second[again], first[again]))
        found[again] = self._factorisation.refined_entries(rows, columns, block_of)
        return self._cleared(found, first, second)

    def _cleared(self, found: Floats, first: Ints, second: Ints, share: float = 1e-28) -> Floats:
        """Where constraints leave a variable no freedom, what remains is rounding."""
        if not len(self._slack) or self._slack.any():
            return found
        return np.where(np.abs(found) * np.sqrt(self._diagonal[first] * self._diagonal[second]) < share, 0, found)

    def joint_covariance(self, unknowns: Ints) -> Floats:
        columns = []
        for some in np.array_split(unknowns, 1 + len(unknowns) * len(self._right) // _MOST_DENSE_CELLS):
            units = np.zeros((len(self._right), len(some)))
            units[some, np.arange(len(some))] = 1
            columns.append(self._factorisation.refined(units, 2 * bool(len(self._slack)))[unknowns])
        covariance = np.hstack(columns)
        return self._cleared((covariance + covariance.T) / 2, unknowns[:, None], unknowns)

    @cached_property
    def _of_matrix(self) -> Factorisation:
        return Factorisation(self._matrix, settings=self._settings) if len(self._slack) else self._factorisation

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        """(unknown, draw): the solution with its right-hand side perturbed."""
        noise = rng.standard_normal((len(self._right), count))
        noise[: self._count] = self._of_matrix.correlated(noise[: self._count])
        noise[self._count :] *= np.sqrt(self._slack)[:, None]
        return self._factorisation.solve(noise)[: len(self.mean)] + self.mean[:, None]


def _with_entries(matrix: Any, pairs: Pairs) -> Any:
    """In CSC form, with zeros held at these places."""
    if not len(pairs.first):
        return sparse.csc_array(matrix)
    entries = matrix.tocoo()
    places = (np.concatenate([entries.row, *pairs]), np.concatenate([entries.col, *pairs[::-1]]))
    return sparse.csc_array((np.pad(entries.data, (0, 2 * len(pairs.first))), places), shape=matrix.shape)


def _weakest(matrix: Any) -> int:
    """An unknown that a singular matrix leaves free."""
    try:
        nudged = sparse.csc_array(matrix + sparse.diags_array(1e-9 * matrix.diagonal()))
        return int((Factorisation(nudged).pivots / matrix.diagonal()).argmin())
    except Singular:
        return 0
