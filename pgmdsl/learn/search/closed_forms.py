"""The M-step: counts, weighted least squares, and ratios. What the data says nothing about keeps its value."""

from typing import Any

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.learn.params import Params
from pgmdsl.learn.sources import Score

CLOSED_ROLES = ("count", "mean", "rate", "var", "sd")
SMALLEST = 1e-100  # stands for a Positive whose best value is zero
_MOST_DENSE = 1000


def maximised(params: Params, values: Floats, score: Score, prior: float) -> Floats:
    best, chances = values.copy(), params.chances
    counts = score.slopes[chances].clip(min=0) + prior
    totals = params.row_totals(counts)
    is_counted = params.in_role("count")[chances] & (totals > 0)
    best[chances[is_counted]] = counts[is_counted] / totals[is_counted]
    if score.exposure is None:
        return best
    means = np.flatnonzero(params.in_role("mean") & (score.exposure > 0))
    if len(means):
        best[means] += _solved(score.normal_matrix[means][:, means], score.slopes[means])
    ratios = np.flatnonzero(params.in_role("rate", "var", "sd") & (score.exposure > 0))
    factors = (1 + score.slopes[ratios] / score.exposure[ratios]).clip(min=1e-12)  # below that it has no digits left
    best[ratios] = (values[ratios] * np.where(params.in_role("sd")[ratios], np.sqrt(factors), factors)).clip(SMALLEST)
    return best


def _solved(matrix: Any, slopes: Floats) -> Floats:
    """The shortest of the best steps, so that collinear terms do no harm."""
    scales = matrix.diagonal() ** -0.5
    if len(slopes) <= _MOST_DENSE:
        return scales * np.linalg.lstsq(matrix.toarray() * scales * scales[:, None], scales * slopes, rcond=1e-14)[0]
    from scipy.sparse.linalg import minres

    return scales * minres((matrix * scales * scales[:, None]).tocsr(), scales * slopes, rtol=1e-12)[0]
