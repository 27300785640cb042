"""How far samples can be trusted: R-hat, effective sample sizes and standard errors."""

from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats

MIXED_R_HAT = 1.05  # Chains with a higher R-hat have not mixed,
LEAST_EFFECTIVE_SIZE = 100  # and weighted samples worth fewer draws prove nothing.
_NEGLIGIBLE_VARIANCE = 1e-24  # relative to the square of the mean


class Mixing(NamedTuple):
    """All (quantity,)."""

    mean: Floats
    standard_error: Floats
    r_hat: Floats
    effective_size: Floats


def chain_diagnostics(batch_means: Floats, variances: Floats) -> Mixing:
    """From the means (chain, batch, quantity) of an even number of equal batches, and the variance of one draw.

    R-hat compares the halves of the chains. The standard error is the larger of what batches and halves suggest.
    """
    chains, batches, count = batch_means.shape
    halves = batch_means.reshape(2 * chains, batches // 2, count).mean(axis=1)
    mean, between = halves.mean(axis=0), halves.var(axis=0)
    squared_error = between / (len(halves) - 1)
    if batches > 2:
        squared_error = np.maximum(squared_error, batch_means.var(axis=(0, 1)) / (chains * batches - 1))
    tiny = _NEGLIGIBLE_VARIANCE * (1 + mean**2)
    within = np.maximum(variances - between, 0) + tiny
    r_hat = np.sqrt(1 + halves.var(axis=0, ddof=1) / within)
    return Mixing(mean, np.sqrt(squared_error), r_hat, (variances + tiny) / (squared_error + tiny**2))


def effective_size(log_weights: Floats) -> float:
    """How many unweighted draws these are worth."""
    if not (peak := log_weights.max(initial=-np.inf)) > -np.inf:
        return 0.0
    weights = np.exp(log_weights - peak)
    return float(weights.sum() ** 2 / (weights @ weights))


def weighted_mean(values: Floats, log_weights: Floats) -> tuple[Floats, Floats]:
    """The means of values (draw, quantity), and their standard errors. Some weight must be above zero."""
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    mean = weights @ values
    return mean, np.sqrt(weights**2 @ (values - mean) ** 2)
