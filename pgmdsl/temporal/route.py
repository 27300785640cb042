"""When the interface algorithm answers a query, and whether it needs the ground network."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from pgmdsl.data.dataset import Statement, Values
from pgmdsl.diagnostics import Span, error
from pgmdsl.ground.evidence import Evidence, no_evidence, with_evidence
from pgmdsl.ground.grounding import Grounding, ground
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.model.types import is_unbounded
from pgmdsl.query import answering
from pgmdsl.query.failures import explained
from pgmdsl.query.instance import Instance
from pgmdsl.query.marginals import Marginals
from pgmdsl.query.settings import Answered, Provenance, Settings
from pgmdsl.query.situation import situate
from pgmdsl.temporal.engine import Interface, Tiled
from pgmdsl.temporal.planning import Budget, Unsuited
from pgmdsl.temporal.slices import is_dynamic, is_time_invariant, longest_lag, statements, window
from pgmdsl.temporal.tiling import Tiler, window_length

_T = TypeVar("_T")
_Job: TypeAlias = Callable[[Grounding, Evidence, Interface], _T]

METHOD = "interface"
_KINDS = ("P", "filter", "E", "map", "loglik", "logZ")
FEWEST_TILED = 1000  # slices
_FEWEST_SLICES, _FEWEST_VARIABLES = 4, 1000  # below these, `auto` keeps to the junction tree
_EDGES_PER_SECOND = 2e8
_USUAL_SECONDS = 60
_MOST_KINDS = 2000


class _Regular(NamedTuple):
    """An instance whose slices are alike."""

    variables: Grounding  # with no factors
    evidence: Evidence
    tiler: Tiler


_regular: WeakKeyDictionary[Instance, _Regular | None] = WeakKeyDictionary()


def defers_grounding(instance: Instance) -> bool:
    """If so, the errors that grounding would give have been raised."""
    return _as_regular(instance) is not None


def answer(instance: Instance, query: Query, settings: Settings) -> Answered | None:
    if query.kind == "stationary":
        from pgmdsl.temporal import stationary

        return stationary.answer(instance, query, settings)
    as_asked = query._replace(kind="P") if query.kind == "filter" else query

    def job(grounding: Grounding, evidence: Evidence, engine: Interface) -> Answered:
        if query.kind not in _KINDS:
            raise Unsuited(f"it does not take `{query.kind}` queries")
        if any(is_unbounded(each.type) if isinstance(each, Attribute) else each.is_hybrid for each in query.targets):
            raise Unsuited("it is about a Real or an Int")
        return Answered(answering.answer(grounding, evidence, as_asked, engine), Provenance(METHOD))

    return _attempt(instance, job, settings, query.kind == "filter", query.span)


def marginals(instance: Instance, settings: Settings) -> Marginals | None:
    def job(grounding: Grounding, evidence: Evidence, engine: Interface) -> Marginals:
        if grounding.template.has_reals:
            raise Unsuited("the posteriors of all variables include those of a Real or an Int")
        answering.require_values(grounding.world)
        network, situation = grounding.network, situate(grounding, evidence)
        with explained(situation, None):
            found = Marginals(network, engine.marginals(situation, np.arange(network.named_count)))
        found.provenance = Provenance(METHOD)
        return found

    return _attempt(instance, job, settings, False, None)


def _attempt(instance: Instance, job: _Job[_T], settings: Settings, is_filtering: bool, span: Span | None) -> _T | None:
    is_named = settings.method == METHOD
    if not (is_named or (settings.method in ("auto", "exact") and (is_filtering or _is_worthwhile(instance)))):
        return None
    budget = Budget(settings.memory, _EDGES_PER_SECOND * (settings.time or _USUAL_SECONDS), _MOST_KINDS)
    budget = Budget(settings.memory) if is_named or is_filtering else budget
    try:
        if not is_dynamic(instance.template):
            raise Unsuited("the model has no `plate t: Time`")
        if not is_named and _has_continuous_state(instance):
            return None
        if regular := _as_regular(instance):
            tiled = Tiled(settings, budget, is_filtering, regular.tiler)
            with suppress(Unsuited):
                return job(regular.variables, regular.evidence, tiled)
        engine = Interface(settings, budget, is_filtering)
        return job(instance.grounding, instance.evidence, engine)
    except Unsuited as reason:
        if is_named:
            message = f"the method `{METHOD}` cannot answer this: {reason}"
            raise error(span, message, "leave the method to `auto`") from None
    return None


def _is_worthwhile(instance: Instance) -> bool:
    if (
        instance.skeleton.timeline.length < _FEWEST_SLICES
        or not is_dynamic(instance.template)
        or _has_continuous_state(instance)
    ):
        return False
    return bool(_as_regular(instance)) or instance.grounding.network.named_count >= _FEWEST_VARIABLES


def _has_continuous_state(instance: Instance) -> bool:
    """Whether something reads a number that has no evidence at all. This shows without grounding."""
    if not instance.template.has_reals or (stated := instance.stated) is None:
        return False
    conditions = [item.observation.subject for item in stated if isinstance(item, Statement)]
    seen = {item.target.attribute for item in stated if isinstance(item, Values)} | _read_by(conditions)
    read = _read_by(value for _, value in statements(instance.template))
    return any(is_unbounded(attribute.type) for attribute in read - seen)


def _read_by(values: Iterable[ex.Expr]) -> set[Attribute]:
    return {part.attribute for value in values for part in value.walk() if isinstance(part, ex.Read)}


def _as_regular(instance: Instance) -> _Regular | None:
    if instance not in _regular:
        _regular[instance] = _find_regular(instance)
    return _regular[instance]


def _find_regular(instance: Instance) -> _Regular | None:
    template, skeleton = instance.template, instance.skeleton
    if skeleton.timeline.length < FEWEST_TILED or template.components or template.imported.nodes or template.has_reals:
        return None
    if not (is_dynamic(template) and is_time_invariant(template)) or (stated := instance.stated) is None:
        return None
    lag = longest_lag(template) or 0
    if 2 * window_length(lag) > skeleton.timeline.length:
        return None
    short = ground(template, window(skeleton, 0, window_length(lag)))
    if short.outlined:
        return None
    variables = ground(replace(template, cpds=(), factors=()), skeleton)
    variables.world.unset.update(short.world.unset)
    evidence = with_evidence(variables, no_evidence(variables.network), stated)
    return _Regular(variables, evidence, Tiler(short, variables, lag))
