"""Closed forms for Gaussians, in nats. Their entropy is differential, and so may be negative."""

from collections.abc import Sequence
from math import log, pi

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import error
from pgmdsl.information.exponential import FamilyView
from pgmdsl.information.meter import BIT
from pgmdsl.information.span import Span
from pgmdsl.relational.families import SINGULAR

LOG_TWO_PI_E = log(2 * pi) + 1
_ROUNDING = 1e-9  # A partial correlation below this is zero.


def cholesky(names: Sequence[str], covariance: Floats) -> Floats:
    """The lower factor. Its diagonal holds each variable's standard deviation given those before it."""
    from scipy.linalg.lapack import dpotrf

    lower, failed = dpotrf(covariance, lower=True, clean=True) if len(covariance) else (covariance, 0)
    shares = lower.diagonal()[: failed - 1 if failed else None] ** 2
    tight = np.flatnonzero(shares <= SINGULAR * covariance.diagonal()[: len(shares)])
    for place in [*tight.tolist(), *[failed - 1] * bool(failed)][:1]:
        message = f"{names[place]} is fixed by the evidence or the other variables, so they have no joint density"
        raise error(None, message, "leave it out, or give it some noise")
    return np.asarray(lower)


def entropy(names: Sequence[str], covariance: Floats) -> float:
    return float(len(names) * LOG_TWO_PI_E / 2 + np.log(cholesky(names, covariance).diagonal()).sum())


def normal_view(names: Sequence[str], mean: Floats, covariance: Floats, is_linear: bool = True) -> FamilyView:
    """Each variable, and each product of two that the precision matrix joins."""
    nats, precision = entropy(names, covariance), np.linalg.inv(covariance)
    potential, scale = precision @ mean, np.sqrt(precision.diagonal())
    first, second = np.nonzero(np.triu(np.abs(precision) > _ROUNDING * np.outer(scale, scale)))
    products = [
        f"{names[i]}²" if i == j else f"{names[i]} · {names[j]}" for i, j in zip(first.tolist(), second.tolist())
    ]
    return FamilyView(
        [*names, *products],
        [*potential.tolist(), *(precision[first, second] * np.where(first == second, -0.5, -1)).tolist()],
        [*mean.tolist(), *(covariance[first, second] + mean[first] * mean[second]).tolist()],
        float(nats + (mean @ potential - len(names)) / 2),
        nats / BIT,
        Span(len(names) + len(products), False, is_linear),
    )
