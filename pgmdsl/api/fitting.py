"""Learning a model's params from data."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Integral, Real
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from pgmdsl.api.fitted import Fitted
from pgmdsl.api.model import Model
from pgmdsl.api.network import Network, settings_of
from pgmdsl.data.dataset import Statement, Values
from pgmdsl.diagnostics import Diagnostic, PgmError, counted, error, listing, suggest
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.learn.choosing import OBJECTIVES, source_of
from pgmdsl.learn.loop import Learned, Options, learn
from pgmdsl.learn.params import Params, params_of
from pgmdsl.learn.priors import held_out_scores
from pgmdsl.learn.sources import Source
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Settings
from pgmdsl.syntax import tree

_METHODS = ("auto", "exact", "bp", "interface", "kalman", "ekf", "switching")


class Data(NamedTuple):
    """What a fit learns from."""

    params: Params
    source: Source
    warnings: Sequence[Diagnostic]
    instances: Callable[[], Sequence[Instance]]  # the same data, for cross-validation
    result: type[Fitted] = Fitted
    source_of: Callable[[Instance], Source] | None = None  # for those instances, if not the usual one


def fit(
    model: Model,
    /,
    *paths: str | PathLike[str],
    cases: Any = None,
    steps: int | None = None,
    prior: float | Sequence[float] | str = 1.0,
    fix: str | Sequence[str] = (),
    restarts: int | None = None,
    iterations: int | None = None,
    objective: str = "auto",
    method: str = "auto",
    memory: int | str | None = None,
    seed: int = 0,
    scheduler: Any = None,
    **tables: Any,
) -> Fitted:
    """Learn the params from the model's own data, these tables or folders of them, and these frames by name.

    `prior` is a strength, or several to choose among by cross-validation, or `"auto"`. The manual's page on learning
    explains the other options.
    """
    settings, held = settings_of(method, memory, None, seed), _held(model, fix)
    _require_choice("method", method, _METHODS)
    _require_choice("objective", objective, OBJECTIVES)
    candidates = _strengths(prior)
    options = Options(1.0, _count("restarts", restarts), settings.seed, _count("iterations", iterations))
    if cases is None and scheduler is None and not model.program.template.imported.nodes:
        reading = _one_world(model, paths, tables, steps, held, settings, objective)
    else:
        from pgmdsl.api.case_fitting import fit_source

        reading = fit_source(model, paths, tables, steps, cases, scheduler, held, settings, objective)
    with reading as data, _impossibility_explained():
        scores = {}
        if candidates is None or len(candidates) > 1:
            make = data.source_of or partial(source_of, params=data.params, settings=settings, objective=objective)
            scores = held_out_scores(data.instances(), data.params, make, candidates, options)
        options = options._replace(prior=max(candidates or scores, key=lambda each: scores.get(each, 0)))
        learned = learn(data.source, data.params, options)
        warnings = [*data.warnings, *_unread(model, data.params, held), *_doubts(data.params, learned)]
        return data.result(model, data.params, learned, data.source.traits.objective, options.prior, scores, warnings)


@contextmanager
def _one_world(
    model: Model,
    paths: Sequence[Any],
    tables: Mapping[str, Any],
    steps: int | None,
    fix: Sequence[str],
    settings: Settings,
    objective: str,
) -> Iterator[Data]:
    network = model.populated(paths, tables, steps)
    instance: Instance = network.instance
    params = params_of(instance.template, [instance.skeleton], fix)
    require_evidence(network)
    yield Data(params, source_of(instance, params, settings, objective=objective), network.warnings, lambda: [instance])


def require_evidence(network: Network) -> None:
    def is_scored(item: Values | Statement) -> bool:
        if isinstance(item, Statement):
            return item.observation.keyword == "observe"
        return item.target.keyword == "observe" and not np.isnan(item.values).all()

    if (stated := network.instance.stated) is not None and not any(map(is_scored, stated)):
        hint = "give tables with a column named after an attribute, `--cases`, or `observe` lines"
        raise PgmError(
            *network.warnings, Diagnostic(None, "nothing is observed, so there is nothing to learn from", hint)
        )


@contextmanager
def _impossibility_explained() -> Iterator[None]:
    try:
        yield
    except PgmError:
        raise
    except ImpossibleEvidence:
        hint = "correct the data, allow for errors with some noise, or give the params other initial values"
        raise error(None, "the data has probability zero at the initial values of the params", hint) from None


def _params_declared(model: Model) -> dict[str, tree.Constant]:
    declared = model.program.names.declared.items()
    return {name: each for name, each in declared if isinstance(each, tree.Constant) and each.learnable}


def _held(model: Model, fix: str | Sequence[str]) -> list[str]:
    names, template = [fix] if isinstance(fix, str) else list(fix), model.program.template
    known = [*_params_declared(model), *(node.name for node in template.imported.nodes)]
    for name in (each for each in names if each not in known):
        otherwise = f"the params are {listing(known)}" if known else "the model has none"
        raise error(None, f"there is no param `{name}` to fix", suggest(str(name), known, otherwise))
    return names


def _require_choice(what: str, given: str, choices: Sequence[str]) -> None:
    if given not in choices:
        hint = suggest(str(given), choices, f"choose among {', '.join(choices)}")
        raise error(None, f"a fit has no {what} `{given}`", hint)


def _count(what: str, given: int | None) -> int | None:
    if given is not None and not (isinstance(given, Integral) and given >= (what != "restarts")):
        raise error(None, f"there cannot be {given!r} {what}", "give a whole number, 1 or more")
    return None if given is None else max(int(given), 1)


def _strengths(prior: Any) -> list[float] | None:
    """None for `auto`."""
    if isinstance(prior, str) and prior == "auto":
        return None
    given = prior.split(",") if isinstance(prior, str) else [prior] if isinstance(prior, Real) else prior
    try:
        strengths = [float(each) for each in given]
    except (TypeError, ValueError):
        strengths = []
    if not strengths or not all(0 <= each <= 1e12 for each in strengths):
        hint = "give a number from 0 to 1e12, several to choose among as in `0.1,1,10`, or `auto`"
        raise error(None, f"the strength of the prior cannot be {prior!r}", hint)
    return strengths


def _unread(model: Model, params: Params, held: Sequence[str]) -> Iterator[Diagnostic]:
    fitted = {param.name for param in params.params}
    for name, declaration in _params_declared(model).items():
        if name not in fitted and name not in held:
            message = f"no attribute or factor reads `{name}`, so it is not fitted"
            yield Diagnostic(declaration.name.span, message, "use it, or remove it", "warning")


def _doubts(params: Params, learned: Learned) -> Iterator[Diagnostic]:
    if not learned.converged:
        message = f"the fit stopped after {counted(learned.iterations, 'iteration')}, before it had converged"
        yield Diagnostic(None, message, "fit again from these values, or leave out `--iterations`", "warning")
    for param in params.params:
        is_idle = learned.is_idle[params.slice_of(param.name)].reshape(param.start.shape)
        is_idle = np.asarray(is_idle.all(axis=-1)) if param.is_chance else is_idle
        if is_idle.any():
            first = np.unravel_index(is_idle.argmax(), is_idle.shape)
            cell = ", ".join(labels[int(at)] for labels, at in zip(param.labels, first))
            more = f" and {counted(int(is_idle.sum()) - 1, 'more cell')}" if is_idle.sum() > 1 else ""
            message = f"the data says nothing about `{param.name}{f'[{cell}]' if cell else ''}`{more}"
            yield Diagnostic(param.span, message, "such a cell keeps its prior, or else its initial value", "note")
