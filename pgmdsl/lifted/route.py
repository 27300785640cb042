"""When counting answers a query, and what is said when it cannot."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from pgmdsl import progress
from pgmdsl.arrays import Array
from pgmdsl.data.dataset import Dataset, Statement
from pgmdsl.diagnostics import Diagnostic, PgmError, Span, error, squeezed
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.lifted import answering
from pgmdsl.lifted.asking import Asking, Impossible
from pgmdsl.lifted.budget import Budget
from pgmdsl.lifted.conflicts import conflict, keyword_of
from pgmdsl.lifted.counting import Planned
from pgmdsl.lifted.facts import facts_of
from pgmdsl.lifted.marginals import LiftedMarginals
from pgmdsl.lifted.outline import Outline, is_large_and_countable, outline_of
from pgmdsl.lifted.parts import Part
from pgmdsl.lifted.summary import summarise_template
from pgmdsl.lifted.terms import NotLiftable, aggregates
from pgmdsl.lifted.validity import require_valid, singles_of
from pgmdsl.limits import MOST_GROUNDINGS
from pgmdsl.model import expressions as ex
from pgmdsl.model.template import Query
from pgmdsl.query.answering import require_values
from pgmdsl.query.instance import Instance, Stated
from pgmdsl.query.marginals import Marginals
from pgmdsl.query.results import Number, Result
from pgmdsl.query.settings import Answered, Provenance, Settings

_T = TypeVar("_T")
_SEE = "docs/queries.md says which models can be counted"
_HUGE = 10**7  # assignments of pairs
_SECONDS_BESIDE_A_TOTAL, _SECONDS_BESIDE_AN_ESTIMATE, _SECONDS_ALONE = 5.0, 60.0, 600.0
_START_SECONDS, _ASSIGNMENT_SECONDS, _CELL_SECONDS = 0.4, 3e-7, 2e-8  # of grounding, planning and a sweep


def is_worth_deferring(instance: Instance) -> bool:
    """Whether the model can be counted and its ground network is large. If so, its errors are raised now."""
    if not is_large_and_countable(instance):
        return False
    with faults_as_errors():
        check = partial(_whole, instance, instance.stated, Budget(_SECONDS_BESIDE_AN_ESTIMATE))
        return _attempt(instance, Settings(), None, check) is not None


def answer(instance: Instance, query: Query, settings: Settings) -> Answered | None:
    progress.report(f"answering {squeezed(query.span.text)}")
    budget = _budget(instance, settings, query)
    content = _attempt(instance, settings, query.span, lambda: _answer(instance, query, budget))
    return None if content is None else Answered(content, Provenance("lifted"))


def marginals(instance: Instance, settings: Settings) -> Marginals | None:
    def ask(job: Callable[[Asking], _T], settings: Settings = settings) -> _T | None:
        asked = partial(_asked, instance, instance.stated, _budget(instance, settings), None, job)
        return _attempt(instance, settings, None, asked)

    insist = partial(ask, settings=settings._replace(method="lifted"))
    return ask(lambda asking: LiftedMarginals(_accepted(instance.derived(singles_of)), asking, insist))


def explain(instance: Instance, query: Query, settings: Settings) -> list[tuple[str, str]] | None:
    """The first count that the query would make, as rows of text."""
    budget, rows = replace(_budget(instance, settings, query), only_plans=True), []
    try:
        if _attempt(instance, settings, query.span, lambda: _answer(instance, query, budget)) is None:
            return None
    except Planned as plan:
        rows = plan.rows
    return [("method", "lifted counting, exact, with no ground network"), *rows]


def summary(instance: Instance, dataset: Dataset) -> dict[str, Any] | None:
    """None unless the model is counted, and too large to be worth grounding for its sizes."""
    outline = instance.derived(outline_of)
    if isinstance(outline, NotLiftable) or not (outline.pair_assignments > _HUGE or _is_vast(outline)):
        return None

    def make() -> dict[str, Any]:
        facts = _whole(instance, instance.stated, Budget(_SECONDS_BESIDE_AN_ESTIMATE)).facts
        return summarise_template(instance.template, _accepted(instance.derived(singles_of)), facts, dataset)

    with faults_as_errors():
        return _attempt(instance, Settings(), None, make)


def _accepted(found: _T | NotLiftable) -> _T:
    if isinstance(found, NotLiftable):
        raise found
    return found


def _is_vast(outline: Outline | NotLiftable) -> bool:
    return isinstance(outline, Outline) and outline.largest_plate > MOST_GROUNDINGS


def _budget(instance: Instance, settings: Settings, query: Query | None = None) -> Budget:
    """The first try gets about the time of a junction tree. If that then does not fit, there is a second."""
    outline = instance.derived(outline_of)
    if settings.method == "lifted" or _is_vast(outline):
        return Budget(settings.time or _SECONDS_ALONE)
    most = settings.time or _SECONDS_BESIDE_AN_ESTIMATE
    if not isinstance(outline, Outline) or instance.is_ground:
        return Budget(most)
    has_total = outline.has_long_aggregate or any(map(aggregates, _expressions(instance.stated or (), query)))
    start = _SECONDS_BESIDE_A_TOTAL if has_total else _START_SECONDS
    grounding = (outline.single_assignments + 4 * outline.pair_assignments) * _ASSIGNMENT_SECONDS
    return Budget(min(start + grounding + outline.cells * _CELL_SECONDS, most))


def _expressions(stated: Stated, query: Query | None) -> Iterator[ex.Expr]:
    yield from (item.observation.subject for item in stated if isinstance(item, Statement))
    if query:
        yield from (each.subject for each in query.conditions)
        yield from (target for target in query.targets if isinstance(target, ex.Expr))


def _attempt(instance: Instance, settings: Settings, span: Span | None, job: Callable[[], _T]) -> _T | None:
    try:
        return job()
    except NotLiftable as refusal:
        where, message = refusal.span or span, f"lifted counting does not apply: {refusal.reason}"
    if settings.method == "lifted":
        raise error(where, message, f"leave `--method` out to use the ground network; {_SEE}")
    if _is_vast(instance.derived(outline_of)):
        try:
            _ = instance.evidence  # Guards may leave few enough.
        except PgmError as failure:
            raise PgmError(*failure.diagnostics, Diagnostic(where, message, _SEE, "note")) from None
    return None


def _whole(instance: Instance, stated: Stated | None, budget: Budget) -> Part:
    terms, singles = _accepted(instance.derived(outline_of)).terms, _accepted(instance.derived(singles_of))
    if stated is None:
        raise NotLiftable(None, "evidence was retracted from the ground network")
    singles = replace(singles, world=replace(singles.world, unset=dict(singles.world.unset)))
    facts = facts_of(singles, stated)
    for condition in facts.conditions:
        require_valid(condition, singles.world, budget)
    return Part(singles.world, instance.template.attributes, terms, facts)


def _answer(instance: Instance, query: Query, budget: Budget) -> Result:
    stated = None if instance.stated is None else [*instance.stated, *map(Statement, query.conditions)]

    def log_mass(*keywords: str) -> Array:
        kept = stated and [item for item in stated if keyword_of(item) in keywords]
        return _asked(instance, kept, budget, query.span, Asking.log_mass)

    if query.kind == "logZ":
        return Number(float(log_mass("do")))
    if query.kind == "loglik":
        return Number(float(log_mass("do", "given", "observe") - log_mass("do", "given")))
    kinds = {"P": answering.probability, "E": answering.expectation, "map": answering.most_probable}
    if query.kind not in kinds:
        raise NotLiftable(query.span, f"`{query.kind}` is answered on the ground network")
    return _asked(instance, stated, budget, query.span, lambda asking: kinds[query.kind](asking, query))


def _asked(
    instance: Instance, stated: Stated | None, budget: Budget, span: Span | None, job: Callable[[Asking], _T]
) -> _T:
    with faults_as_errors():
        whole = _whole(instance, stated, budget)
        require_values(whole.world)
        try:
            found = job(Asking(whole, budget))
        except Impossible:
            raise _conflict(instance, stated or (), span) from None
    require_values(whole.world)
    return found


def _conflict(instance: Instance, stated: Stated, span: Span | None) -> PgmError:
    budget = Budget(_SECONDS_BESIDE_A_TOTAL)

    def can_hold(items: Stated) -> bool:
        try:
            Asking(_whole(instance, items, budget), budget).log_mass()
        except (Impossible, NotLiftable) as failure:
            return isinstance(failure, NotLiftable)
        return True

    return conflict(stated, can_hold, instance.skeleton, span)
