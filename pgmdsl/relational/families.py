"""The families of distributions over numbers: densities, samplers, moments, and what their parameters may be."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module
from math import log, pi
from typing import Any, NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Mask
from pgmdsl.diagnostics import rounded
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import width_of
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.frame import Frame, require, require_in_range

LOG_TWO_PI = log(2 * pi)
SINGULAR = 1e-12  # the share of a variance below which what is left of it is rounding


def _is_count(x: Floats, *_: Floats) -> Mask:
    return (x >= 0) & (x == np.floor(x))


_Rule = tuple[Callable[[Floats], Mask], str]
_FINITE: _Rule = (np.isfinite, "finite")
_POSITIVE: _Rule = (lambda x: (x > 0) & (x < np.inf), "finite and above 0")
_NOT_NEGATIVE: _Rule = (lambda x: (x >= 0) & (x < np.inf), "finite and never negative")


class Family(NamedTuple):
    """Each function takes the parameters in order, as arrays that broadcast."""

    parameters: dict[str, _Rule]
    is_whole: bool
    log_density: Callable[..., Floats]  # of a value, which comes first; -inf outside the support
    sample: Callable[..., Floats]  # a generator comes first
    mean: Callable[..., Floats]
    variance: Callable[..., Floats]
    entropy: Callable[..., Floats] | None = None  # in nats
    at_score: Callable[..., Floats] | None = None  # the quantile at a standard normal score, which comes first


def _special() -> Any:
    return import_module("scipy.special")


def _within(is_inside: Callable[..., Mask], log_density: Callable[..., Floats]) -> Callable[..., Floats]:
    def supported(*arguments: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.where(is_inside(*arguments), log_density(*arguments), -np.inf)

    return supported


def _normal(x: Floats, mean: Floats, variance: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return -0.5 * ((x - mean) ** 2 / variance + (np.log(variance) + LOG_TWO_PI))


def _gamma(x: Floats, shape: Floats, rate: Floats) -> Floats:
    return shape * np.log(rate) + _special().xlogy(shape - 1, x) - rate * x - _special().gammaln(shape)


def _beta(x: Floats, a: Floats, b: Floats) -> Floats:
    return _special().xlogy(a - 1, x) + _special().xlog1py(b - 1, -x) - _special().betaln(a, b)


def _binomial(x: Floats, n: Floats, p: Floats) -> Floats:
    return _beta(p, x + 1, n - x + 1) - np.log(n + 1)


def _gamma_entropy(shape: Floats, rate: Floats) -> Floats:
    return shape - np.log(rate) + _special().gammaln(shape) + (1 - shape) * _special().digamma(shape)


def _beta_entropy(a: Floats, b: Floats) -> Floats:
    digamma = _special().digamma
    return _special().betaln(a, b) - (a - 1) * digamma(a) - (b - 1) * digamma(b) + (a + b - 2) * digamma(a + b)


def _poisson_draws(rng: np.random.Generator, rate: Floats) -> Floats:
    """numpy refuses huge rates, at which a Poisson is a Normal to within rounding."""
    is_huge = rate > 1e15
    counts = rng.poisson(np.where(is_huge, 0, rate))
    return np.where(is_huge, np.round(rng.normal(rate, np.sqrt(rate))) if is_huge.any() else 0.0, counts)


def _inside(values: Floats, high: float = np.inf) -> Floats:
    """A draw that rounds to the edge of its support, where the density may be infinite, is the next number inside."""
    return np.clip(values, np.finfo(np.float64).tiny, np.nextafter(high, 0))


def _by_tails(z: Floats, lower: Callable[..., Floats], upper: Callable[..., Floats], *shapes: Floats) -> Floats:
    """A quantile from the chance of the nearer tail, which keeps its digits."""
    values, tail = np.empty(len(z)), _special().ndtr(-np.abs(z))
    for side, inverse in ((z < 0, lower), (z >= 0, upper)):
        values[side] = inverse(*(shape[side] for shape in shapes), tail[side])
    return values


def _gamma_at(z: Floats, shape: Floats, rate: Floats) -> Floats:
    return _inside(_by_tails(z, _special().gammaincinv, _special().gammainccinv, shape) / rate)


def _beta_at(z: Floats, a: Floats, b: Floats) -> Floats:
    return _inside(_by_tails(z, _special().betaincinv, _special().betainccinv, a, b), 1)


def _uniform_at(z: Floats, low: Floats, high: Floats) -> Floats:
    values = _by_tails(z, lambda a, b, p: a + (b - a) * p, lambda a, b, p: b - (b - a) * p, low, high)
    return values.clip(np.nextafter(low, high), np.nextafter(high, low))


FAMILIES: dict[str, Family] = {
    "Normal": Family(
        {"mean": _FINITE, "variance": _NOT_NEGATIVE},
        False,
        _normal,
        lambda rng, mean, variance: rng.normal(mean, np.sqrt(variance)),
        lambda mean, variance: mean,
        lambda mean, variance: variance,
        lambda mean, variance: 0.5 * (np.log(variance) + LOG_TWO_PI + 1),
        lambda z, mean, variance: mean + np.sqrt(variance) * z,
    ),
    "Uniform": Family(
        {"low": _FINITE, "high": _FINITE},
        False,
        _within(lambda x, low, high: (low <= x) & (x <= high), lambda x, low, high: -np.log(high - low)),
        lambda rng, low, high: rng.uniform(low, high),
        lambda low, high: (low + high) / 2,
        lambda low, high: (high - low) ** 2 / 12,
        lambda low, high: np.log(high - low),
        _uniform_at,
    ),
    "Exponential": Family(
        {"rate": _POSITIVE},
        False,
        _within(lambda x, rate: x >= 0, lambda x, rate: np.log(rate) - rate * x),
        lambda rng, rate: _inside(rng.exponential(1 / rate)),
        lambda rate: 1 / rate,
        lambda rate: rate**-2.0,
        lambda rate: 1 - np.log(rate),
        lambda z, rate: _inside(-_special().log_ndtr(-z) / rate),
    ),
    "Gamma": Family(
        {"shape": _POSITIVE, "rate": _POSITIVE},
        False,
        _within(lambda x, shape, rate: x >= 0, _gamma),
        lambda rng, shape, rate: _inside(rng.gamma(shape, 1 / rate)),
        lambda shape, rate: shape / rate,
        lambda shape, rate: shape / rate**2,
        _gamma_entropy,
        _gamma_at,
    ),
    "Beta": Family(
        {"a": _POSITIVE, "b": _POSITIVE},
        False,
        _within(lambda x, a, b: (x >= 0) & (x <= 1), _beta),
        lambda rng, a, b: _inside(rng.beta(a, b), 1),
        lambda a, b: a / (a + b),
        lambda a, b: a * b / ((a + b) ** 2 * (a + b + 1)),
        _beta_entropy,
        _beta_at,
    ),
    "Poisson": Family(
        {"rate": _NOT_NEGATIVE},
        True,
        _within(_is_count, lambda x, rate: _special().xlogy(x, rate) - rate - _special().gammaln(x + 1)),
        _poisson_draws,
        lambda rate: rate,
        lambda rate: rate,
    ),
    "Geometric": Family(
        {"p": (lambda p: (p > 0) & (p <= 1), "above 0 and at most 1")},
        True,
        _within(_is_count, lambda x, p: np.log(p) + _special().xlog1py(x, -p)),
        lambda rng, p: rng.geometric(p) - 1.0,
        lambda p: (1 - p) / p,
        lambda p: (1 - p) / p**2,
        lambda p: (_special().entr(p) + _special().entr(1 - p)) / p,
    ),
    "Binomial": Family(
        {"n": (_is_count, "a whole number, 0 or more"), "p": (lambda p: (p >= 0) & (p <= 1), "between 0 and 1")},
        True,
        _within(lambda x, n, p: _is_count(x) & (x <= n), _binomial),
        lambda rng, n, p: rng.binomial(np.asarray(n, np.int64), p) + 0.0,
        lambda n, p: n * p,
        lambda n, p: n * p * (1 - p),
    ),
}


def parameter(draw: ex.Draw, place: int, frame: Frame) -> Floats:
    """One parameter of a scalar family on each row. Raises `Fault` where it is out of range."""
    values = evaluate(draw.operands[place], frame).astype(np.float64, copy=False)
    name, (is_valid, rule) = list(FAMILIES[draw.family].parameters.items())[place]

    def invalid(row: int) -> str:
        return f"the {name} of this {draw.family} is {rounded(values[row])}"

    if not (is_usable := is_valid(values)).all():
        span, hint = draw.operands[place].span, f"the {name} of a {draw.family} is {rule}"
        require_in_range(~np.isinf(values), frame, span, f"the {name} of this {draw.family} is infinite", hint)
        require(is_usable, frame, span, invalid, hint)
    return values


def parameters(draw: ex.Draw, frame: Frame) -> list[Floats]:
    """All of them; for a MultiNormal, the means (row, n) and the covariances (row, n, n)."""
    if draw.family == "MultiNormal":
        return [_stacked(draw.operands[: width_of(draw.type)], frame), covariances(draw, frame)]
    values = [parameter(draw, place, frame) for place in range(len(draw.operands))]
    if draw.family == "Uniform":

        def empty(row: int) -> str:
            return f"this Uniform runs from {rounded(values[0][row])} to {rounded(values[1][row])}"

        require(values[0] < values[1], frame, draw.span, empty, "the lower end comes first, and the ends differ")
    return values


def _stacked(operands: Sequence[ex.Expr], frame: Frame) -> Floats:
    return np.column_stack([evaluate(operand, frame) for operand in operands]).astype(np.float64, copy=False)


def covariances(draw: ex.Draw, frame: Frame) -> Floats:
    width = width_of(draw.type)
    cells = draw.operands[width:]
    rows = frame if any(cell.slots for cell in cells) or not frame.size else frame.take(np.zeros(1, np.int64))
    matrices = _stacked(cells, rows).reshape(rows.size, width, width)
    hint = "a covariance matrix is finite, symmetric and positive semidefinite"
    require(np.isfinite(matrices.sum(axis=(1, 2))), rows, draw.span, "this covariance is not finite", hint)
    sd = np.sqrt(np.abs(np.einsum("rii->ri", matrices))) + 1e-150
    correlations = matrices / sd[:, :, None] / sd[:, None, :]
    is_symmetric = np.abs(correlations - correlations.swapaxes(1, 2)).max(axis=(1, 2), initial=0) < 1e-8
    require(is_symmetric, rows, draw.span, "this covariance is not symmetric", hint)
    lowest = np.linalg.eigvalsh(correlations)[:, 0]
    require(lowest > -1e-8, rows, draw.span, "this covariance is not positive semidefinite", hint)
    return np.broadcast_to(matrices, (frame.size, width, width))


def sequential(covariance: Floats) -> tuple[Floats, Floats]:
    """L and d of L diag(d) L': element i is L[i, :i] times earlier innovations, plus its own, of variance d[i]."""
    count, width, _ = covariance.shape
    left = np.array(covariance[:1] if covariance.strides[0] == 0 else covariance)
    own, lower, variances = np.einsum("rii->ri", left).copy(), np.zeros_like(left), np.zeros(left.shape[:2])
    for at in range(width):
        is_free = left[:, at, at] > SINGULAR * own[:, at]
        variances[is_free, at] = left[is_free, at, at]
        lower[is_free, at:, at] = left[is_free, at:, at] / variances[is_free, at, None]
        lower[:, at, at] = 1
        left -= variances[:, at, None, None] * lower[:, :, at, None] * lower[:, None, :, at]
    return np.broadcast_to(lower, covariance.shape), np.broadcast_to(variances, (count, width))
