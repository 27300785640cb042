"""Trying the interface algorithm: from a window of like slices, else on the ground network's arrays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from pgmdsl.diagnostics import Span, error
from pgmdsl.ground.evidence import Evidence, no_evidence, with_evidence
from pgmdsl.ground.grounding import Grounding, ground
from pgmdsl.model.template import Query
from pgmdsl.query import answering
from pgmdsl.query.failures import explained
from pgmdsl.query.instance import Instance
from pgmdsl.query.marginals import Marginals
from pgmdsl.query.settings import Answered, Provenance, Settings
from pgmdsl.query.situation import situate
from pgmdsl.temporal import cuts, route
from pgmdsl.temporal.engine import Interface, Tiled
from pgmdsl.temporal.planning import Budget, Planned, Unsuited
from pgmdsl.temporal.route import METHOD
from pgmdsl.temporal.slices import is_dynamic, is_time_invariant, longest_lag, window
from pgmdsl.temporal.tiling import Tiler, window_length

_T = TypeVar("_T")
_Job: TypeAlias = Callable[[Grounding, Evidence, Interface], _T]

_KINDS = ("P", "filter", "E", "map", "loglik", "logZ")
_USUAL_SECONDS = 150


class _Regular(NamedTuple):
    """An instance whose slices are alike."""

    variables: Grounding  # with no factors
    evidence: Evidence
    tiler: Tiler


_regular: WeakKeyDictionary[Instance, _Regular | None] = WeakKeyDictionary()


def answer(instance: Instance, query: Query, settings: Settings) -> Answered | None:
    is_filtering, job = query.kind == "filter", partial(_answered, query)
    with _declining(settings, query.span):
        if query.kind not in _KINDS:
            raise Unsuited(f"it does not take `{query.kind}` queries")
        with _declining(settings, query.span):
            if cuts.is_about_numbers(query):
                raise Unsuited("it is about a Real or an Int")
            return _run(instance, job, settings, is_filtering)
        if is_filtering:
            return cuts.answer(instance, query, settings, is_exact=True)
    return None


def explain(instance: Instance, query: Query, settings: Settings) -> list[tuple[str, str]] | None:
    """The first pass that the query would make, as rows of text."""
    try:
        if query.kind in _KINDS and not cuts.is_about_numbers(query):
            with _declining(settings, query.span):
                _run(instance, partial(_answered, query), settings, query.kind == "filter", only_plans=True)
    except Planned as plan:
        return [
            ("method", "the interface algorithm, exact" + ", with no ground network" * (not instance.is_ground)),
            ("slices", f"{instance.skeleton.timeline.length:,}"),
            ("states", f"{plan.states:,} at most are carried at once"),
            ("products", f"about {plan.products:,.0f} in each pass"),
        ]
    return None


def _answered(query: Query, grounding: Grounding, evidence: Evidence, engine: Interface) -> Answered:
    as_asked = query._replace(kind="P") if query.kind == "filter" else query
    return Answered(answering.answer(grounding, evidence, as_asked, engine), Provenance(METHOD))


def marginals(instance: Instance, settings: Settings) -> Marginals | None:
    def job(grounding: Grounding, evidence: Evidence, engine: Interface) -> Marginals:
        answering.require_values(grounding.world)
        network, situation = grounding.network, situate(grounding, evidence)
        with explained(situation, None):
            return Marginals(network, engine.marginals(situation, np.arange(network.named_count)), Provenance(METHOD))

    with _declining(settings, None):
        if instance.template.has_reals:
            raise Unsuited("the posteriors of all variables include those of a Real or an Int")
        return _run(instance, job, settings, False)
    return None


@contextmanager
def _declining(settings: Settings, span: Span | None) -> Iterator[None]:
    try:
        yield
    except Unsuited as reason:
        if settings.method == METHOD:
            message = f"the method `{METHOD}` cannot answer this: {reason}"
            raise error(span, message, "leave the method to `auto`") from None


def _run(instance: Instance, job: _Job[_T], settings: Settings, is_filtering: bool, only_plans: bool = False) -> _T:
    if not is_dynamic(instance.template):
        raise Unsuited("the model has no `plate t: Time`")
    has_rival = settings.method != METHOD and not is_filtering
    seconds = settings.time or (_USUAL_SECONDS if has_rival else None)
    budget = Budget(settings.memory, seconds, has_rival, only_plans=only_plans)
    if regular := as_regular(instance):
        with suppress(Unsuited):
            return job(regular.variables, regular.evidence, Tiled(settings, budget, is_filtering, regular.tiler))
    return job(instance.grounding, instance.evidence, Interface(settings, budget, is_filtering))


def as_regular(instance: Instance) -> _Regular | None:
    if instance not in _regular:
        _regular[instance] = _find_regular(instance)
    return _regular[instance]


def _find_regular(instance: Instance) -> _Regular | None:
    template, skeleton, length = instance.template, instance.skeleton, instance.skeleton.timeline.length
    if template.components or template.imported.nodes or template.has_reals or length < route.FEWEST_TILED:
        return None
    if not (is_dynamic(template) and is_time_invariant(template)) or (stated := instance.stated) is None:
        return None
    lag = longest_lag(template) or 0
    if 2 * window_length(lag) > length:
        return None
    short = ground(template, window(skeleton, 0, window_length(lag)))
    if short.outlined:
        return None
    variables = ground(replace(template, cpds=(), factors=()), skeleton)
    variables.world.unset.update(short.world.unset)
    evidence = with_evidence(variables, no_evidence(variables.network), stated)
    return _Regular(variables, evidence, Tiler(short, variables, lag))
