"""Fitting: where to start, which start to keep, and whether the result can be trusted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import counted, error, rounded
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.learn.ascent import Ascent
from pgmdsl.learn.params import Params
from pgmdsl.learn.sources import OutOfRange, Source
from pgmdsl.query.settings import Provenance

MOST_ITERATIONS = 10_000
_STARTS = 10
_TRIAL_ITERATIONS = 40  # after so many, only the best few starts go on
_FINALISTS = 3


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
    curvature: Floats | None


def learn(source: Source, params: Params, options: Options) -> Learned:
    count = options.restarts or (
        (_FINALISTS if source.traits.is_costly else _STARTS) if source.traits.is_latent and _is_symmetric(params) else 1
    )
    limit = options.iterations or MOST_ITERATIONS
    failures: list[OutOfRange] = []
    ascents: list[Ascent] = []
    for start in _starts(source, params, options, count):
        try:
            ascent = _begun(source, params, options.prior, start)
            ascent.climb(min(limit, _TRIAL_ITERATIONS))
            ascents.append(ascent)
        except OutOfRange as failure:
            failures.append(failure)
    if not ascents:
        raise failures[0].args[0]
    finalists = sorted(ascents, key=lambda each: -each.point.objective)[:_FINALISTS]
    best = None
    for ascent in (each for each in ascents if each in finalists or each is ascents[0]):
        ascent.climb(limit)
        if best is None or _is_better(ascent, best):
            best = ascent
    assert best is not None
    if not options.iterations:
        _require_optimum(best)
    (values, score, objective), optimiser = best.point, ", then ".join(best.methods) or "L-BFGS"
    return Learned(
        values, objective, score.log_likelihood, best.iterations, best.has_converged and not best.obstacle,
        optimiser, score.provenance, count, score.curvature,
    )  # fmt: skip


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


def _is_symmetric(params: Params) -> bool:
    """Whether the initial values fail to say which hidden state is which."""
    for param in params.params:
        rows = param.start.reshape(-1, param.start.shape[-1] if param.is_chance else 1)
        if np.isnan(rows).any():
            return True
    tables = [param.start for param in params.params if param.start.ndim > param.is_chance]
    if tables:
        return all((table == table[:1]).all() for table in tables) or _is_flat(params)
    return len(np.unique(params.start)) < params.size > 2


def _is_flat(params: Params) -> bool:
    """Whether each param has one value for all of its cells."""
    cells = (param.start.reshape(-1, param.start.shape[-1] if param.is_chance else 1) for param in params.params)
    return all((rows == rows[:1]).all() for rows in cells)


def _starts(source: Source, params: Params, options: Options, count: int) -> Iterator[Floats]:
    """The initial values, unless they are symmetric; then random values around the fit that keeps them so."""
    is_symmetric = source.traits.is_latent and _is_symmetric(params)
    if not is_symmetric:
        yield params.filled
    if count == 1 and not is_symmetric:
        return
    random = np.random.default_rng(options.seed)
    centre, units = _pooled(source, params, options.prior)
    is_told = _told(params)
    for number in range(not is_symmetric, count):
        noise = random.standard_normal(params.size)
        start = np.where(params.is_real, centre + units * noise, centre * np.exp(noise / 2))
        start = np.where(params.in_role("var", "sd"), centre, start)
        start[params.chances] = (params.filled[params.chances] > 0) * random.exponential(size=len(params.chances))
        start = params.normalised(start)
        yield np.where(is_told, params.filled, start) if number == 0 else start


def _told(params: Params) -> Floats:
    """The cells whose initial values tell states apart."""
    told = np.zeros(params.size)
    for param in params.params:
        rows = param.start.reshape(-1, param.start.shape[-1] if param.is_chance else 1)
        is_set = ~np.isnan(param.start.ravel())
        told[params.slice_of(param.name)] = is_set & (len(rows) == 1 or (rows != rows[:1]).any())
    return told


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
