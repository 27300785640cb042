"""Where a fit starts."""

from collections.abc import Iterator

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.learn.params import Param, Params
from pgmdsl.learn.search.ascent import Ascent, Options
from pgmdsl.learn.sources import Source

_MOST_STATES = 64  # A longer axis is taken for a vocabulary, where equal values mean nothing.


def begun(source: Source, params: Params, options: Options, start: Floats) -> Ascent:
    """A chance of zero stays zero, unless the prior or the data rules that out."""
    has_zeros = not start[params.chances].all()
    if not (has_zeros and options.prior):
        try:
            return Ascent(source, params, options, start)
        except ImpossibleEvidence:
            if not has_zeros:
                raise
    start = start.copy()
    start[params.chances] += 0.01 * params.neutral[params.chances]
    return Ascent(source, params, options, params.normalised(start))


def tells_apart(param: Param, params: Params) -> bool:
    """Whether it has initial values, and no two states that they could belong to have the same."""
    if np.isnan(start := param.start).any():
        return False
    if start.ndim == param.is_chance:
        twins = (each for each in params.params if each is not param and each.role not in ("var", "sd"))
        return not any(np.array_equal(each.start, start) for each in twins)
    axes = (np.moveaxis(start, at, 0) for at in range(start.ndim - param.is_chance) if start.shape[at] <= _MOST_STATES)
    return param.role in ("var", "sd") or all(len({row.tobytes() for row in rows}) == len(rows) for rows in axes)


def first_starts(source: Source, params: Params, options: Options, count: int, is_symmetric: bool) -> Iterator[Floats]:
    """Random values around the fit that keeps the states alike. The first start keeps what tells them apart.

    Equal values may do that too, as `p` does in `if T then p else 1 - p`. So one of several starts has them all.
    """
    if count == 1 and not is_symmetric:
        yield params.filled
        return
    is_told = np.concatenate([np.full(each.start.size, tells_apart(each, params)) for each in params.params])
    if is_first_given := not is_symmetric or (count > 1 and not np.isnan(params.start[~is_told]).all()):
        yield params.filled
    random, chances = np.random.default_rng(options.seed), params.chances
    centre, units = _pooled(source, params, options)
    for number in range(is_first_given, count):
        noise = random.standard_normal(params.size)
        start = np.where(params.is_real, centre + units * noise, centre * np.exp(noise / 2))
        start = np.where(params.in_role("var", "sd"), centre, start)
        start[chances] = (params.filled[chances] > 0) * random.exponential(size=len(chances))
        yield np.where(is_told & (number == 0), params.filled, params.normalised(start))


def second_starts(params: Params, found: Floats, seed: int) -> list[Floats]:
    """After one climb: other signs for the Reals of unknown use, and a push for those that never left zero.

    Those may be on a saddle, as the two factors of a product are there.
    """
    is_doubtful = params.is_real & params.in_role("other") & np.isnan(params.start)
    is_zero = params.is_real & (params.filled == 0) & (np.abs(found) < 1e-7)
    for own in (params.slice_of(each.name) for each in params.params):
        is_doubtful[own] |= is_zero[own].all()
    if not is_doubtful.any():
        return []
    pushes = 0.3 * np.random.default_rng(seed).standard_normal((2, params.size))
    return [np.where(is_doubtful, sign * push, params.filled) for push in pushes for sign in (1, -1)]


def _pooled(source: Source, params: Params, options: Options) -> tuple[Floats, Floats]:
    """Values on the scale of the data, and for each Real how far one observation lies from it."""
    if len(params.chances) == params.size or params.in_role("weight", "count").all():
        return params.filled, np.ones(params.size)
    ascent = begun(source, params, options, params.filled)
    ascent.climb(4 if source.traits.has_em else 15)
    values, score, _ = ascent.point
    units = np.where(params.in_role("weight"), 1.0, np.abs(values) / 2 + 0.1)
    if score.exposure is not None and score.normal_matrix is not None:
        is_mean = params.in_role("mean") & (score.exposure > 0)
        units[is_mean] = np.sqrt(score.exposure[is_mean] / score.normal_matrix.diagonal()[is_mean])
    return values, units
