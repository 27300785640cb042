"""Queries on a finite model: by lifted counting where that is sooner or the junction tree does not fit, else ground."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.diagnostics import error
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.query.answering import answer
from pgmdsl.query.engines import Engine
from pgmdsl.query.failures import explained
from pgmdsl.query.instance import Instance
from pgmdsl.query.marginals import Marginals
from pgmdsl.query.results import Posteriors
from pgmdsl.query.settings import GROUND_METHODS, Answered, Settings

_T = TypeVar("_T")
_SHARED_VARIABLES = 50_000


def answered(instance: Instance, query: Query, settings: Settings) -> Answered:
    def lifted() -> Answered | None:
        from pgmdsl.lifted import route

        return route.answer(instance, query, settings)

    return _lifted_or_ground(instance, settings, lifted, partial(_ground_answer, instance, query))


def all_marginals(instance: Instance, settings: Settings) -> Marginals:
    def lifted() -> Marginals | None:
        from pgmdsl.lifted import route

        return route.marginals(instance, settings)

    return _lifted_or_ground(instance, settings, lifted, partial(_ground_marginals, instance))


def answered_at_once(instance: Instance, queries: Sequence[Query], settings: Settings) -> dict[int, Answered]:
    """On a large network, the queries that ask for whole attributes share one run. The keys are their places."""
    shared = {place: query for place, query in enumerate(queries) if _is_for_an_attribute(query)}
    if len(shared) < 2 or not instance.is_ground or instance.grounding.network.named_count <= _SHARED_VARIABLES:
        return {}

    def lifted() -> list[Answered] | None:
        from pgmdsl.lifted import route

        answers = [each for query in shared.values() if (each := route.answer(instance, query, settings))]
        return answers if len(answers) == len(shared) else None

    ground = partial(_ground_attributes, instance, list(shared.values()))
    return dict(zip(shared, _lifted_or_ground(instance, settings, lifted, ground)))


def _is_for_an_attribute(query: Query) -> bool:
    return query.kind == "P" and isinstance(query.targets[0], Attribute) and not query.conditions


def _ground_attributes(instance: Instance, queries: Sequence[Query], engine: Engine) -> list[Answered]:
    asked = [target for query in queries for target in query.targets if isinstance(target, Attribute)]
    blocks = {attribute: block for attribute, block in instance.grounding.blocks.items() if attribute in asked}
    found = _posteriors(instance, np.concatenate([block.variables for block in blocks.values()]), engine)
    ends = np.cumsum([block.size * len(block.states) for block in blocks.values()])
    tables = dict(zip(blocks, map(Posteriors.of, blocks.values(), np.split(found, ends[:-1]))))
    return [Answered(tables[attribute], engine.provenance) for attribute in asked]


def _posteriors(instance: Instance, variables: Ints, engine: Engine) -> Floats:
    situation = instance.situation()
    with explained(situation, None):
        return engine.marginals(situation, variables)


def _ground_answer(instance: Instance, query: Query, engine: Engine) -> Answered:
    return Answered(answer(instance.grounding, instance.evidence, query, engine), engine.provenance)


def _ground_marginals(instance: Instance, engine: Engine) -> Marginals:
    network = instance.grounding.network
    return Marginals(network, _posteriors(instance, np.arange(network.named_count), engine), engine.provenance)


def _lifted_or_ground(
    instance: Instance, settings: Settings, lifted: Callable[[], _T | None], ground: Callable[[Engine], _T]
) -> _T:
    may_lift = settings.method in ("auto", "exact") and instance.most_objects > 0
    tries_first = settings.method == "lifted" or (may_lift and not instance.is_ground)
    if tries_first and (found := lifted()) is not None:
        return found
    if settings.method not in GROUND_METHODS:
        raise error(None, f"the method `{settings.method}` does not apply here", "leave the method out")
    engine = Engine(settings)
    return engine.chooser.unless_refused(partial(ground, engine), lifted) if may_lift else ground(engine)
