"""Closed forms for Gaussians, in nats. Their entropy is differential, and so may be negative."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, offsets
from pgmdsl.diagnostics import error
from pgmdsl.information.exponential import FamilyView
from pgmdsl.information.meter import BIT, not_negative
from pgmdsl.information.span import Span
from pgmdsl.relational.families import LOG_TWO_PI, SINGULAR

LOG_TWO_PI_E = LOG_TWO_PI + 1
_ROUNDING = 1e-9  # A partial correlation below this is zero.


class Normal(NamedTuple):
    mean: Floats
    covariance: Floats
    name: Callable[[int], str]  # of the variable at a place

    def lower(self, count: int | None = None) -> Floats:
        """The Cholesky factor of the first variables. Its diagonal is each one's deviation given those before it."""
        from scipy.linalg.lapack import dpotrf

        covariance = self.covariance[:count, :count]
        lower, failed = dpotrf(covariance, lower=True, clean=True) if len(covariance) else (covariance, 0)
        is_fixed = lower.diagonal() ** 2 <= SINGULAR * covariance.diagonal()
        is_fixed[failed - 1 if failed else len(lower) :] = True
        if is_fixed.any():
            message = f"{self.name(int(is_fixed.argmax()))} is fixed by the other values, so they have no joint density"
            raise error(None, message, "leave it out, or give it some noise")
        return np.asarray(lower)


def _solved(lower: Floats, right: Floats) -> Floats:
    from scipy.linalg import solve_triangular

    return np.asarray(solve_triangular(lower, right, lower=True))


def _entropy(deviations: Floats) -> float:
    return float(len(deviations) * LOG_TWO_PI_E / 2 + np.log(deviations).sum())


def entropy(normal: Normal) -> float:
    return _entropy(normal.lower().diagonal())


def divergence(first: Normal, second: Normal) -> float:
    lower = second.lower()
    ratio, shift = _solved(lower, first.lower()), _solved(lower, first.mean - second.mean)
    nats = ((ratio**2).sum() - len(shift) + shift @ shift) / 2 - np.log(ratio.diagonal()).sum()
    return not_negative(float(nats), len(shift))


def informations(normal: Normal, given: int, targets: int, widths: Sequence[int]) -> tuple[Floats, float]:
    """The variables are: so many given, so many targets, and candidates of these widths.

    Returns each candidate's information about the targets, by canonical correlations; and the targets' entropy.
    """
    head, bounds = given + targets, offsets(np.array(widths, np.int64))
    lower, variances = normal.lower(head), normal.covariance.diagonal()[head:]
    scales = np.sqrt(np.where(variances > 0, variances, 1))
    explained, nats = _solved(lower, normal.covariance[:head, head:] / scales), []
    for own in (slice(*ends) for ends in pairwise(bounds.tolist())):
        whole = normal.covariance[head:, head:][own, own] / np.outer(scales[own], scales[own])
        spreads, axes = np.linalg.eigh(whole - explained[:given, own].T @ explained[:given, own])
        whitened = explained[given:, own] @ axes[:, spreads > SINGULAR] / np.sqrt(spreads[spreads > SINGULAR])
        shares = np.linalg.svd(whitened, compute_uv=False) ** 2
        nats.append(inf if (shares > 1 - SINGULAR).any() else -np.log1p(-shares[shares > _ROUNDING**2]).sum() / 2 + 0.0)
    return np.array(nats), _entropy(lower.diagonal()[given:])


def family_view(normal: Normal, is_linear: bool = True) -> FamilyView:
    """Each variable, and each product of two that the precision matrix joins."""
    (mean, covariance, name), nats = normal, entropy(normal)
    names, precision = list(map(name, range(len(mean)))), np.linalg.inv(covariance)
    potential, scale = precision @ mean, np.sqrt(precision.diagonal())
    first, second = np.nonzero(np.triu(np.abs(precision) > _ROUNDING * np.outer(scale, scale)))
    pairs = zip(first.tolist(), second.tolist())
    products = [f"{names[i]}²" if i == j else f"{names[i]} · {names[j]}" for i, j in pairs]
    return FamilyView(
        [*names, *products],
        [*potential.tolist(), *(precision[first, second] * np.where(first == second, -0.5, -1)).tolist()],
        [*mean.tolist(), *(covariance[first, second] + mean[first] * mean[second]).tolist()],
        float(nats + (mean @ potential - len(names)) / 2),
        nats / BIT,
        Span(len(names) + len(products), False, is_linear),
    )
