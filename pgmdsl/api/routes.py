"""Which way a query is answered. Each route is imported only when it is tried, so that small jobs start quickly."""

from collections.abc import Collection, Sequence
from functools import partial

from pgmdsl.api import finite_routes
from pgmdsl.check.analysis_queries import MEASURES, STRUCTURE_KINDS
from pgmdsl.model.template import Query
from pgmdsl.query.instance import Instance
from pgmdsl.query.marginals import Marginals
from pgmdsl.query.settings import GROUND_METHODS, TIME_METHODS, Answered, Settings

_FEW_OBJECTS = 16  # Fewer are ground at once, which spares the import of `lifted`.


def readied(instance: Instance, kinds: Collection[str] = ()) -> Instance:
    """Ground, unless that is put off. Either way its errors come now, and its queries take their usual route.

    `kinds` are those of all the queries to come, if they are known. `stationary` makes its own slices.
    """
    is_unneeded = set(kinds) == {"stationary"} and not instance.skeleton.timeline.length
    if not (instance.is_ground or is_unneeded or _is_grounding_deferred(instance)):
        _ = instance.evidence
    return instance


def _is_grounding_deferred(instance: Instance) -> bool:
    """Whether the template is likely to answer queries sooner than it could be ground."""
    if instance.skeleton.timeline.length:
        from pgmdsl.temporal.route import defers_grounding

        if _is_state_space(instance):
            from pgmdsl.statespace import route as statespace

            return statespace.defers_grounding(instance)
        if defers_grounding(instance):
            return True
    if instance.most_objects < _FEW_OBJECTS:
        return False
    from pgmdsl.lifted.outline import is_large_and_countable

    if not is_large_and_countable(instance):
        return False
    from pgmdsl.lifted import route

    return route.is_worth_deferring(instance)


def answered(instance: Instance, query: Query, settings: Settings) -> Answered:
    if query.kind in STRUCTURE_KINDS:
        from pgmdsl.analysis.route import answer as about_structure

        return about_structure(instance, query)
    if query.kind in MEASURES:
        from pgmdsl.information.route import answer as measured

        return measured(instance, query, settings, answered)
    is_in_time = _is_in_time(instance, settings) or query.kind in ("filter", "stationary")
    if is_in_time and (found := _by_slices(instance, query, settings)):
        return found
    if _is_continuous(instance, settings):
        from pgmdsl.continuous import route as continuous

        return continuous.answer(instance, query, settings)
    return finite_routes.answered(instance, query, settings)


def answered_together(instance: Instance, queries: Sequence[Query], settings: Settings) -> list[Answered]:
    found = {}
    if not (instance.template.has_reals or _is_in_time(instance, settings)):
        found = finite_routes.answered_at_once(instance, queries, settings)
    elif len(queries) > 1:
        from pgmdsl.temporal import lines

        found = lines.answered_at_once(instance, queries, settings, partial(answered, instance))
    return [found.get(place) or answered(instance, query, settings) for place, query in enumerate(queries)]


def all_marginals(instance: Instance, settings: Settings) -> Marginals:
    if _is_in_time(instance, settings):
        from pgmdsl.temporal import route as temporal

        if settings.method != "interface" and (settings.method in TIME_METHODS or _is_state_space(instance)):
            from pgmdsl.statespace import route as statespace

            if (found := statespace.marginals(instance, settings)) is not None:
                return found
        if (found := temporal.marginals(instance, settings)) is not None:
            return found
    if _is_continuous(instance, settings):
        from pgmdsl.continuous import route as continuous

        return continuous.marginals(instance, settings)
    return finite_routes.all_marginals(instance, settings)


def _is_in_time(instance: Instance, settings: Settings) -> bool:
    return bool(instance.skeleton.timeline.length) or settings.method in TIME_METHODS


def _is_continuous(instance: Instance, settings: Settings) -> bool:
    return instance.template.has_reals and settings.method in GROUND_METHODS


def _is_state_space(instance: Instance) -> bool:
    if not instance.template.has_reals:
        return False
    from pgmdsl.statespace.route import is_state_space

    return is_state_space(instance)


def _by_slices(instance: Instance, query: Query, settings: Settings) -> Answered | None:
    """None if the unrolled network is to answer. A finite state goes to particles only for `filter`, or by name."""
    from pgmdsl.temporal import route as temporal

    has_real_state = settings.method != "interface" and _is_state_space(instance)
    found = None if has_real_state else temporal.answer(instance, query, settings)
    if not found and (has_real_state or query.kind == "filter" or settings.method not in GROUND_METHODS):
        from pgmdsl.statespace import route as statespace

        found = statespace.answer(instance, query, settings)
    if not found and has_real_state:
        found = temporal.answer(instance, query, settings)
    if not found and query.kind == "filter" and settings.method in GROUND_METHODS:
        from pgmdsl.temporal import cuts

        found = cuts.answer(instance, query, settings)
    return found
