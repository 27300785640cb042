"""Learning a model's params from data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from os import PathLike
from typing import Any

import numpy as np

from pgmdsl.api.learning.data import Data, of_cases, of_network
from pgmdsl.api.learning.fitted import Fitted, FittedNetwork
from pgmdsl.api.model import Model
from pgmdsl.api.options import settings_of
from pgmdsl.cases.spreading import connected
from pgmdsl.diagnostics import Diagnostic, PgmError, closest, error, listing, suggest
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.learn.imported import learns_tables
from pgmdsl.learn.params import Params
from pgmdsl.learn.search.ascent import Options
from pgmdsl.learn.search.doubts import doubts
from pgmdsl.learn.search.loop import learn
from pgmdsl.learn.search.validation import Choice, Validation, has_rival
from pgmdsl.learn.sources import ImpossibleData, Source
from pgmdsl.learn.world import OBJECTIVES
from pgmdsl.syntax import tree

_METHODS = ("auto", "exact", "bp", "interface", "kalman", "ekf", "switching")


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
    strengths = _strengths(prior)
    options = Options(
        max(strengths or [1]), _count("restarts", restarts), settings.seed, _count("iterations", iterations)
    )
    _require_tables(model, tables)
    with connected(scheduler) as cluster, _impossibility_explained():
        if cases is None:
            data = of_network(model.populated(paths, tables, steps), held, settings, cluster)
        else:
            data = of_cases(model.cases(cases, *paths, steps=steps, **tables), held, settings, cluster)
        params, source = data.params, data.source(objective)
        choice = _choice(data, source, objective, strengths, options)
        if choice.objective == "piecewise" != objective:
            source = data.source(choice.objective)
        start = params if choice.start is None else params.starting_at(choice.start)
        learned = learn(source, start, options._replace(prior=choice.prior))
        warnings = [*data.warnings, *_unread(model, params, held), *doubts(source, params, learned, choice.prior)]
        learned = learned._replace(values=choice.scale * learned.values)
        result = FittedNetwork if learns_tables(model.program.template) else Fitted
        return result(model, params, learned, source.traits.objective, choice, warnings)


def _choice(data: Data, source: Source, objective: str, strengths: Sequence[float] | None, options: Options) -> Choice:
    is_contested = has_rival(objective, source.traits, data.params)
    if strengths and len(strengths) == 1 and not is_contested:
        return Choice(strengths[0], objective)
    validation = Validation(data.worlds(), data.params, strengths, options)
    return validation.best_objective() if is_contested else validation.best_prior(objective)


def _require_tables(model: Model, tables: Mapping[str, Any]) -> None:
    """A misspelt option would be taken for a table."""
    options = fit.__kwdefaults__ or {}
    for name in (name for name, table in tables.items() if table is None or np.isscalar(table)):
        if name not in model.program.names.declared and (match := closest(name, options)):
            raise error(None, f"a fit has no option `{name}`", f"did you mean `{match}`?")


@contextmanager
def _impossibility_explained() -> Iterator[None]:
    try:
        yield
    except PgmError:
        raise
    except ImpossibleEvidence:
        raise ImpossibleData.of("the data") from None


def _params_declared(model: Model) -> dict[str, tree.Constant]:
    declared = model.program.names.declared.items()
    return {name: each for name, each in declared if isinstance(each, tree.Constant) and each.learnable}


def _held(model: Model, fix: str | Sequence[str]) -> list[str]:
    names, known = [fix] if isinstance(fix, str) else list(fix or ()), _params_declared(model)
    for name in (each for each in names if each not in known and not learns_tables(model.program.template)):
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
