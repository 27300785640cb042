"""Fitting: where to start, which start to keep, and whether the result can be trusted."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Mask
from pgmdsl.diagnostics import counted, error, rounded
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.learn.ascent import Ascent
from pgmdsl.learn.params import Param, Params
from pgmdsl.learn.sources import OutOfRange, Source
from pgmdsl.query.settings import Provenance

MOST_ITERATIONS = 10_000
_STARTS = 10
_TRIAL_ITERATIONS = 40  # after so many, only the best few starts go on
_FINALISTS = 3
_MOST_STATES = 64  # A longer axis is taken for a vocabulary, where equal values mean nothing.


class Options(NamedTuple):
    prior: float = 1.0
    restarts: int | None = None  # how many starts in all; by default several if hidden states are symmetric
    seed: int = 0
    iterations: int | None = None  # if given, the fit stops there, converged or not


class Learned(NamedTuple):
    values: Floats
    objective: float  # with the prior
    log_likelihood: float  # or the pseudo-likelihood
    iterations: int
    converged: bool
    optimiser: str
    provenance: Provenance
    starts: int
    is_idle: Mask  # see `Ascent`


def learn(source: Source, params: Params, options: Options) -> Learned:
    is_symmetric = source.traits.is_latent and not all(_tells_apart(each, params) for each in params.params)
    count = options.restarts or ((_FINALISTS if source.traits.is_costly else _STARTS) if is_symmetric else 1)
    best = _best(source, params, options, _starts(source, params, options, count, is_symmetric))
    if not options.iterations:
        _require_optimum(best)
    (values, score, objective), optimiser = best.point, ", then ".join(best.methods) or "L-BFGS"
    return Learned(
        values, objective, score.log_likelihood, best.iterations, best.has_converged and not best.obstacle,
        optimiser, score.provenance, count, best.is_idle,
    )  # fmt: skip


def _best(source: Source, params: Params, options: Options, starts: Iterator[Floats]) -> Ascent:
    """A start that leads nowhere, as when a spread collapses onto one point, is dropped for the next."""
    limit, failures = options.iterations or MOST_ITERATIONS, list[Exception]()
    tried: list[Ascent] = []
    for start in starts:
        with _noting(failures):
            ascent = _begun(source, params, options.prior, start)
            ascent.climb(min(limit, _TRIAL_ITERATIONS))
            tried.append(ascent)
    finished: list[Ascent] = []
    for ascent in sorted(tried, key=lambda each: -each.point.objective):
        if ascent is tried[0] or sum(not each.obstacle for each in finished) < _FINALISTS:
            with _noting(failures):
                ascent.climb(limit)
                finished.append(ascent)
    if not finished:
        raise failures[0]
    return reduce(lambda best, other: other if _is_better(other, best) else best, sorted(finished, key=tried.index))


@contextmanager
def _noting(failures: list[Exception]) -> Iterator[None]:
    try:
        yield
    except OutOfRange as failure:
        failures.append(failure.args[0])
    except ImpossibleEvidence as failure:
        failures.append(failure)


def _is_better(later: Ascent, earlier: Ascent) -> bool:
    """A tie goes to the earlier start, whose hidden states mean what the initial values say."""
    if bool(later.obstacle) != bool(earlier.obstacle):
        return not later.obstacle
    return later.point.objective > earlier.point.objective + 1e-4 + 1e-9 * abs(earlier.point.objective)


def _require_optimum(ascent: Ascent) -> None:
    if ascent.obstacle:
        raise ascent.obstacle.args[0]
    if not ascent.has_converged:
        message = f"the fit has not converged after {counted(ascent.iterations, 'iteration')}"
        hint = "raise `--prior`, `--fix` a param that the data cannot tell from another, or set `--iterations`"
        raise error(None, f"{message}; the objective is {rounded(ascent.point.objective)}", hint)


def _begun(source: Source, params: Params, prior: float, start: Floats) -> Ascent:
    """A chance of zero stays zero, unless the prior or the data rules that out."""
    has_zeros = not start[params.chances].all()
    if not (has_zeros and prior):
        try:
            return Ascent(source, params, prior, start)
        except ImpossibleEvidence:
            if not has_zeros:
                raise
    start = start.copy()
    start[params.chances] += 0.01 * params.neutral[params.chances]
    return Ascent(source, params, prior, params.normalised(start))


def _tells_apart(param: Param, params: Params) -> bool:
    """Whether it has initial values, and no two states that they could belong to have the same."""
    start = param.start
    if start.ndim == param.is_chance:
        twins = (each for each in params.params if each is not param and each.role not in ("var", "sd"))
        return not (np.isnan(start).any() or any(np.array_equal(each.start, start) for each in twins))
    axes = (axis for axis in range(start.ndim - param.is_chance) if start.shape[axis] <= _MOST_STATES)
    is_distinct = all(np.unique(start, axis=axis).shape == start.shape for axis in axes)
    return not np.isnan(start).any() and (is_distinct or param.role in ("var", "sd"))


def _starts(source: Source, params: Params, options: Options, count: int, is_symmetric: bool) -> Iterator[Floats]:
    """Random values around the fit that keeps the states alike. The first start keeps what tells them apart."""
    if not is_symmetric:
        yield params.filled
        if count == 1:
            return
    random, chances = np.random.default_rng(options.seed), params.chances
    centre, units = _pooled(source, params, options.prior)
    is_told = np.concatenate([np.full(each.start.size, _tells_apart(each, params)) for each in params.params])
    for number in range(not is_symmetric, count):
        noise = random.standard_normal(params.size)
        start = np.where(params.is_real, centre + units * noise, centre * np.exp(noise / 2))
        start = np.where(params.in_role("var", "sd"), centre, start)
        start[chances] = (params.filled[chances] > 0) * random.exponential(size=len(chances))
        yield np.where(is_told & (number == 0), params.filled, params.normalised(start))


def _pooled(source: Source, params: Params, prior: float) -> tuple[Floats, Floats]:
    """Values on the scale of the data, and for each Real how far one observation lies from it."""
    if len(params.chances) == params.size or params.in_role("weight", "count").all():
        return params.filled, np.ones(params.size)
    try:
        ascent = _begun(source, params, prior, params.filled)
        ascent.climb(4 if source.traits.has_em else 15)
    except OutOfRange as failure:
        raise failure.args[0] from None
    values, score, _ = ascent.point
    units = np.where(params.in_role("weight"), 1.0, np.abs(values) / 2 + 0.1)
    if score.exposure is not None and score.normal_matrix is not None:
        is_mean = params.in_role("mean") & (score.exposure > 0)
        units[is_mean] = np.sqrt(score.exposure[is_mean] / score.normal_matrix.diagonal()[is_mean])
    return values, units
