"""Learning a model's params from data."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Integral, Real
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from pgmdsl.api.learning.fitted import Fitted
from pgmdsl.api.model import Model
from pgmdsl.api.network import Network, settings_of
from pgmdsl.data.dataset import Statement, Values
from pgmdsl.diagnostics import Diagnostic, PgmError, error, listing, suggest
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.learn.choosing import OBJECTIVES, source_of
from pgmdsl.learn.doubts import doubts
from pgmdsl.learn.loop import Options, learn
from pgmdsl.learn.params import Params, params_of
from pgmdsl.learn.sources import IMPOSSIBLE_HINT, Source
from pgmdsl.learn.validation import Choice, Validation, has_rival
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Settings
from pgmdsl.syntax import tree

_METHODS = ("auto", "exact", "bp", "interface", "kalman", "ekf", "switching")


class Data(NamedTuple):
    """What a fit learns from."""

    params: Params
    source: Callable[[str], Source]  # for an objective
    source_of: Callable[[Instance, str], Source]  # the same for other evidence
    instances: Callable[[], Sequence[Instance]]  # the same data, for cross-validation
    warnings: Sequence[Diagnostic]
    result: type[Fitted] = Fitted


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
    if cases is None and scheduler is None and not model.program.template.imported.nodes:
        reading = _one_world(model, paths, tables, steps, held, settings)
    else:
        from pgmdsl.api.learning.case_fitting import fit_source

        reading = fit_source(model, paths, tables, steps, cases, scheduler, held, settings)
    with reading as data, _impossibility_explained():
        params, source = data.params, data.source(objective)
        choice = _choice(data, source, objective, strengths, options)
        if choice.objective == "piecewise" != objective:
            source = data.source(choice.objective)
        learned = learn(source, params, options._replace(prior=choice.prior))
        warnings = [*data.warnings, *_unread(model, params, held), *doubts(source, params, learned, choice.prior)]
        learned = learned._replace(values=choice.scale * learned.values)
        return data.result(model, params, learned, source.traits.objective, choice, warnings)


def _choice(data: Data, source: Source, objective: str, strengths: Sequence[float] | None, options: Options) -> Choice:
    is_contested = has_rival(objective, source.traits, data.params)
    if strengths and len(strengths) == 1 and not is_contested:
        return Choice(strengths[0], objective)
    validation = Validation(data.instances(), data.params, data.source_of, strengths, options)
    return validation.best_objective() if is_contested else validation.best_prior(objective)


@contextmanager
def _one_world(
    model: Model,
    paths: Sequence[Any],
    tables: Mapping[str, Any],
    steps: int | None,
    fix: Sequence[str],
    settings: Settings,
) -> Iterator[Data]:
    network = model.populated(paths, tables, steps)
    instance: Instance = network.instance
    params = params_of(instance.template, [instance.skeleton], fix)
    require_evidence(network)

    def make(instance: Instance, objective: str) -> Source:
        return source_of(instance, params, settings, objective=objective)

    yield Data(params, partial(make, instance), make, lambda: [instance], network.warnings)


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
        raise error(
            None, "the data has probability zero at the initial values of the params", IMPOSSIBLE_HINT
        ) from None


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
