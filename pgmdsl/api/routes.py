"""Which way a query is answered: from the template where that is possible and sooner, else on the ground network."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.check.information_queries import MEASURES
from pgmdsl.check.structure_queries import STRUCTURE_KINDS
from pgmdsl.diagnostics import error
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.network.network import Network
from pgmdsl.query.answering import answer, require_values
from pgmdsl.query.engines import Engine
from pgmdsl.query.failures import explained
from pgmdsl.query.instance import Instance
from pgmdsl.query.marginals import Marginals
from pgmdsl.query.results import Posteriors
from pgmdsl.query.settings import GROUND_METHODS, Answered, Settings
from pgmdsl.query.situation import situate

_T = TypeVar("_T")
_SHARED_VARIABLES = 50_000


def is_grounding_deferred(instance: Instance) -> bool:
    """Whether the template is likely to answer queries sooner than it could be ground."""
    if not instance.template.classes:
        return False
    if instance.skeleton.timeline.length:
        from pgmdsl.temporal.route import defers_grounding

        if instance.template.has_reals:
            from pgmdsl.statespace import route as statespace

            if statespace.is_state_space(instance):
                return statespace.defers_grounding(instance)
        if defers_grounding(instance):
            return True
    from pgmdsl.lifted import route

    return route.is_worth_deferring(instance)


def answered(instance: Instance, query: Query, settings: Settings) -> Answered:
    if query.kind in STRUCTURE_KINDS:
        from pgmdsl.analysis.route import answer as about_structure

        return about_structure(instance, query)
    if query.kind in MEASURES:
        from pgmdsl.information.route import answer as measured

        return measured(instance, query, settings, answered)
    is_in_time = instance.skeleton.timeline.length or query.kind in ("filter", "stationary")
    if is_in_time or settings.method in ("interface", "kalman", "ekf", "switching", "particle"):
        from pgmdsl.temporal import cuts

        if in_time := _by_slices(instance, query, settings):
            return in_time
        if query.kind == "filter" and settings.method in GROUND_METHODS:  # last, after tracking's routes
            return cuts.answer(instance, query, settings)
    if instance.template.has_reals and settings.method in GROUND_METHODS:
        from pgmdsl.continuous import route as continuous

        return continuous.answer(instance, query, settings)

    def lifted() -> Answered | None:
        from pgmdsl.lifted import route

        return route.answer(instance, query, settings)

    return _lifted_or_ground(instance, settings, lifted, partial(_ground_answer, instance, query))


def _by_slices(instance: Instance, query: Query, settings: Settings) -> Answered | None:
    from pgmdsl.temporal import route as temporal

    if not instance.template.has_reals:
        found = temporal.answer(instance, query, settings)
        if found or (query.kind != "filter" and settings.method in GROUND_METHODS):
            return found
    from pgmdsl.statespace import route as statespace

    if instance.template.has_reals and (settings.method == "interface" or not statespace.is_state_space(instance)):
        found = temporal.answer(instance, query, settings)
        if found or (query.kind != "filter" and settings.method in GROUND_METHODS):
            return found
        return statespace.answer(instance, query, settings)
    return statespace.answer(instance, query, settings) or (
        temporal.answer(instance, query, settings) if instance.template.has_reals else None
    )


def all_marginals(instance: Instance, settings: Settings) -> Marginals:
    if instance.skeleton.timeline.length or settings.method == "interface":
        from pgmdsl.temporal import route as temporal

        if (in_time := temporal.marginals(instance, settings)) is not None:
            return in_time
    if instance.template.has_reals and settings.method in GROUND_METHODS:
        from pgmdsl.continuous import route as continuous

        return continuous.marginals(instance, settings)

    def lifted() -> Marginals | None:
        from pgmdsl.lifted import route

        return route.marginals(instance, settings)

    return _lifted_or_ground(instance, settings, lifted, partial(_ground_marginals, instance))


def answered_together(instance: Instance, queries: Sequence[Query], settings: Settings) -> list[Answered]:
    """On a large network, the queries that ask for whole attributes share one run of the engine."""
    shared = [query for query in queries if _is_for_an_attribute(query)]
    is_plain = instance.is_ground and not instance.skeleton.timeline.length and settings.method in GROUND_METHODS
    found: dict[int, Answered] = {}
    if len(shared) > 1 and is_plain and _is_large_and_finite(instance.grounding.network):

        def lifted() -> list[Answered] | None:
            from pgmdsl.lifted import route

            answers = [each for query in shared if (each := route.answer(instance, query, settings))]
            return answers if len(answers) == len(shared) else None

        answers = _lifted_or_ground(instance, settings, lifted, partial(_ground_attributes, instance, shared))
        found = dict(zip(map(id, shared), answers))
    return [found.get(id(query)) or answered(instance, query, settings) for query in queries]


def _is_for_an_attribute(query: Query) -> bool:
    return query.kind == "P" and isinstance(query.targets[0], Attribute) and not query.conditions


def _is_large_and_finite(network: Network) -> bool:
    return network.named_count > _SHARED_VARIABLES and not any(block.is_real for block in network.blocks)


def _ground_attributes(instance: Instance, queries: Sequence[Query], engine: Engine) -> list[Answered]:
    asked = [target for query in queries for target in query.targets if isinstance(target, Attribute)]
    blocks = {attribute: block for attribute, block in instance.grounding.blocks.items() if attribute in asked}
    found = _posteriors(instance, np.concatenate([block.variables for block in blocks.values()]), engine)
    ends = np.cumsum([block.size * len(block.states) for block in blocks.values()])
    tables = dict(zip(blocks, map(Posteriors.of, blocks.values(), np.split(found, ends[:-1]))))
    return [Answered(tables[attribute], engine.provenance) for attribute in asked]


def _posteriors(instance: Instance, variables: Ints, engine: Engine) -> Floats:
    require_values(instance.grounding.world)
    situation = situate(instance.grounding, instance.evidence)
    with explained(situation, None):
        return engine.marginals(situation, variables)


def _ground_answer(instance: Instance, query: Query, engine: Engine) -> Answered:
    return Answered(answer(instance.grounding, instance.evidence, query, engine), engine.provenance)


def _ground_marginals(instance: Instance, engine: Engine) -> Marginals:
    network = instance.grounding.network
    marginals = Marginals(network, _posteriors(instance, np.arange(network.named_count), engine))
    marginals.provenance = engine.provenance
    return marginals


class _Lifted(Exception):
    """Carries a lifted answer out of a ground query whose junction tree does not fit."""


def _lifted_or_ground(
    instance: Instance, settings: Settings, lifted: Callable[[], _T | None], ground: Callable[[Engine], _T]
) -> _T:
    may_lift = settings.method in ("auto", "exact") and bool(instance.template.classes)
    if settings.method == "lifted" or (may_lift and not instance.is_ground):
        if (found := lifted()) is not None:
            return found
        may_lift = False
    if settings.method not in GROUND_METHODS:
        raise error(None, f"the method `{settings.method}` does not apply here", "leave the method out")

    def before_approximating() -> None:
        if may_lift and (found := lifted()) is not None:
            raise _Lifted(found)

    try:
        return ground(Engine(settings, before_approximating))
    except _Lifted as done:
        return done.args[0]
