"""The roots of Gaussians, and points that stand for one."""

from functools import lru_cache
from itertools import product

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.relational.families import sequential


def roots_of(covariance: Floats) -> Floats:
    """Lower triangular factors of a stack of covariances, which may be singular."""
    lower, variances = sequential(covariance)
    return lower * np.sqrt(variances)[:, None, :]


def hermite(order: int, size: int) -> tuple[Floats, Floats]:
    """Exact for the mean and the variance of a polynomial of degree `order - 1`."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(order)
    picks = np.array(list(product(range(order), repeat=size)), np.int64)
    return nodes[picks], (weights / weights.sum())[picks].prod(axis=1)


@lru_cache(maxsize=4)
def sobol(count: int, size: int, seed: int) -> Floats:
    from scipy.special import ndtri
    from scipy.stats import qmc

    return ndtri(qmc.Sobol(size, seed=seed).random(count).clip(1e-12, 1 - 1e-12))
