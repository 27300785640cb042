"""Fitting: which start to keep, and whether the result can be trusted."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple

from pgmdsl.arrays import Floats, Mask
from pgmdsl.diagnostics import counted, error, rounded
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.learn.params import Params
from pgmdsl.learn.search.ascent import Ascent, Options
from pgmdsl.learn.search.starts import begun, first_starts, second_starts, tells_apart
from pgmdsl.learn.sources import OutOfRange, Source
from pgmdsl.query.settings import Provenance

MOST_ITERATIONS = 10_000
_STARTS = 10
_TRIAL_ITERATIONS = 40  # after so many, only the best few starts go on
_FINALISTS = 3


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
    is_symmetric = source.traits.is_latent and not all(tells_apart(each, params) for each in params.params)
    count = options.restarts or ((_FINALISTS if source.traits.is_costly else _STARTS) if is_symmetric else 1)
    starts = first_starts(source, params, options, count, is_symmetric)
    best = _best(source, params, options, starts)
    is_open = count == 1 and not options.restarts and not options.iterations
    if is_open and (others := second_starts(params, best.point.values, options.seed)):
        count, best = 1 + len(others), _best(source, params, options, others, best)
    if not options.iterations:
        _require_optimum(best)
    (values, score, objective), optimiser = best.point, ", then ".join(best.methods) or "L-BFGS"
    return Learned(
        values, objective, score.log_likelihood, best.iterations, best.has_converged and not best.obstacle,
        optimiser, score.provenance, count, best.is_idle,
    )  # fmt: skip


def _best(source: Source, params: Params, options: Options, starts: Iterable[Floats], *earlier: Ascent) -> Ascent:
    """A start that leads nowhere, as when a spread collapses onto one point, is dropped for the next."""
    limit, failures = options.iterations or MOST_ITERATIONS, list[Exception]()
    tried = list(earlier)
    for start in starts:
        with _noting(failures):
            ascent = begun(source, params, options, start)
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
    except (OutOfRange, ImpossibleEvidence) as failure:
        failures.append(failure)


def _is_better(later: Ascent, earlier: Ascent) -> bool:
    """A tie goes to the earlier start, whose hidden states mean what the initial values say."""
    if bool(later.obstacle) != bool(earlier.obstacle):
        return not later.obstacle
    return later.point.objective > earlier.point.objective + 1e-4 + 1e-9 * abs(earlier.point.objective)


def _require_optimum(ascent: Ascent) -> None:
    if ascent.obstacle:
        raise ascent.obstacle
    if not ascent.has_converged:
        message = f"the fit has not converged after {counted(ascent.iterations, 'iteration')}"
        hint = "raise `--prior`, `--fix` a param that the data cannot tell from another, or set `--iterations`"
        raise error(None, f"{message}; the objective is {rounded(ascent.point.objective)}", hint)
