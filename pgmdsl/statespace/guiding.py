"""Finding where to draw a Real whose prior is far vaguer than its readings.

Each island fits a Student's t to its best draws, and draws from that, until the weights are even enough. The draws that
it keeps are fresh ones, weighed by the posterior over the t, so the fit decides only how many of them count.
"""

from collections.abc import Callable
from math import lgamma, log, pi

import numpy as np

from pgmdsl.arrays import Floats, Mask
from pgmdsl.continuous.weights import evenness, normalised
from pgmdsl.statespace.moments import roots_of

_FREEDOM = 5
_ENOUGH = 0.1  # the share of the draws that a fit rests on
_MOST_ROUNDS = 30


def guide(
    draws: Floats, scores: Floats, is_weak: Mask, log_posterior: Callable[[Floats], Floats], rng: np.random.Generator
) -> None:
    """Replaces the draws (island, particle, element) and log weights of the weak islands that find better ones."""
    values, logs, volumes, is_open = draws, scores, np.full(len(draws), np.inf), is_weak.copy()
    best_draws, best_scores = draws.copy(), scores.copy()
    for _ in range(_MOST_ROUNDS):
        if _has_valley(values, logs, log_posterior):  # The fits would all climb one peak, and agree on it.
            return
        is_even = evenness(logs) >= _ENOUGH
        means, roots = _fitted(values, logs, is_even)
        before, volumes = volumes, np.log(np.einsum("aii->ai", roots) + 1e-300).sum(axis=1)
        is_open &= (is_even | (volumes < before - 0.1)) & np.einsum("aii->ai", roots).all(axis=1)
        standard, densities = _student(draws.shape, rng)
        values = means + standard @ roots.swapaxes(1, 2)
        logs = log_posterior(values) - densities + volumes[:, None]
        is_done = is_open & is_even
        best_draws[is_done], best_scores[is_done] = values[is_done], logs[is_done]
        if not (is_open := is_open & ~is_done).any():
            break
    draws[:], scores[:] = best_draws, best_scores


def _has_valley(values: Floats, logs: Floats, log_posterior: Callable[[Floats], Floats]) -> bool:
    """Whether the posterior dips between some draw and the best of its island."""
    best = np.broadcast_to(values[np.arange(len(values)), logs.argmax(axis=1), None], values.shape)
    ends = np.minimum(log_posterior(values), log_posterior(best))
    return bool((log_posterior((values + best) / 2) < ends - 0.1 - 1e-9 * np.abs(ends)).any())


def _fitted(values: Floats, logs: Floats, is_even: Mask) -> tuple[Floats, Floats]:
    """The mean and the root of the weighted draws; or of the best few, where one weight would outdo the rest."""
    place = int(logs.shape[1] * (1 - _ENOUGH))
    weights = np.where(is_even[:, None], normalised(logs)[0], logs >= np.partition(logs, place)[:, place, None])
    weights = (weights / weights.sum(axis=1, keepdims=True))[:, :, None]
    means = (weights * values).sum(axis=1, keepdims=True)
    return means, roots_of((weights * (values - means)).swapaxes(1, 2) @ (values - means))


def _student(shape: tuple[int, ...], rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Standard draws, and the log density of each."""
    draws = rng.standard_normal(shape) / np.sqrt(rng.chisquare(_FREEDOM, (*shape[:-1], 1)) / _FREEDOM)
    power = (_FREEDOM + shape[-1]) / 2
    peak = lgamma(power) - lgamma(_FREEDOM / 2) - shape[-1] / 2 * log(_FREEDOM * pi)
    return draws, peak - power * np.log1p((draws**2).sum(axis=-1) / _FREEDOM)
