"""What a user should know about fitted values: that they are unfinished, say nothing, or have no bound."""

from collections.abc import Iterator

import numpy as np

from pgmdsl.arrays import Floats, Mask
from pgmdsl.diagnostics import Diagnostic, counted
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.learn.params import Param, Params
from pgmdsl.learn.search.loop import Learned
from pgmdsl.learn.sources import OutOfRange, Source

_LARGE_WEIGHT = 5.0
_TRIED_ALONE = 4


def doubts(source: Source, params: Params, learned: Learned, prior: float) -> Iterator[Diagnostic]:
    if not learned.converged:
        message = f"the fit stopped after {counted(learned.iterations, 'iteration')}, before it had converged"
        yield Diagnostic(None, message, "fit again from these values, or leave out `--iterations`", "warning")
    for param, cells in _named(params, learned.is_idle):
        hint = "such a cell keeps its prior, or else its initial value"
        yield Diagnostic(param.span, f"the data says nothing about {cells}", hint, "note")
    if learned.converged and not prior:
        for param, cells in _named(params, _unbounded(source, params, learned)):
            message = f"the data is separated perfectly, so there is no finite best value for {cells}"
            hint = "the fit stopped where the gain became negligible; a `--prior` above 0 bounds the weights"
            yield Diagnostic(param.span, message, hint, "warning")


def _named(params: Params, is_meant: Mask) -> Iterator[tuple[Param, str]]:
    for param in params.params:
        own = is_meant[params.slice_of(param.name)].reshape(param.start.shape)
        own = np.asarray(own.all(axis=-1)) if param.is_chance else own
        if own.any():
            first = np.unravel_index(own.argmax(), own.shape)
            cell = ", ".join(labels[int(at)] for labels, at in zip(param.labels, first))
            more = f" and {counted(int(own.sum()) - 1, 'more cell')}" if own.sum() > 1 else ""
            yield param, f"`{param.name}{f'[{cell}]' if cell else ''}`{more}"


def _unbounded(source: Source, params: Params, learned: Learned) -> Mask:
    """Weights that cost nothing to push further out, though they matter: all, the large ones, or one of the largest."""
    weights = np.where(params.in_role("weight") & ~learned.is_idle, learned.values, 0)
    sizes = np.abs(weights)

    def loss(step: Floats) -> float:
        try:
            return learned.log_likelihood - source.score(learned.values + step).log_likelihood
        except (ImpossibleEvidence, OutOfRange):
            return np.inf

    ways = [weights, np.sign(weights) * sizes.max() * (sizes > _LARGE_WEIGHT)]
    ways += [weights * (np.arange(params.size) == at) for at in np.argsort(-sizes)[:_TRIED_ALONE]]
    found = (way != 0 for way in ways if way.any() and loss(2 * way) < 1e-3 and loss(-2 * way) > 0.5)
    return next(found, np.zeros(params.size, bool))
