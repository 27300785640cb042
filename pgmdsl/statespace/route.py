"""When a state-space method answers a query, and whether the network need be ground."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from pgmdsl.diagnostics import error
from pgmdsl.ground.grounding import faults_as_errors, ground
from pgmdsl.infer.errors import NotConverged
from pgmdsl.infer.provenance import merged
from pgmdsl.model import expressions as ex
from pgmdsl.model.dependencies import dependencies
from pgmdsl.model.template import Query
from pgmdsl.model.types import is_unbounded
from pgmdsl.query import results
from pgmdsl.query.instance import Instance
from pgmdsl.query.marginals import Marginals
from pgmdsl.query.settings import Answered, Settings
from pgmdsl.relational.frame import World
from pgmdsl.relational.joins import plate_rows
from pgmdsl.statespace.asking import Question, about
from pgmdsl.statespace.assembling import Asked
from pgmdsl.statespace.evidence import Known, known_of
from pgmdsl.statespace.runs import Job, Run
from pgmdsl.statespace.solving import METHODS, Laid, Solution, deadline_of, needs_particles, solution_of, solve
from pgmdsl.statespace.sources import Unfit
from pgmdsl.temporal.slices import is_dynamic, longest_lag, statements, window

_T = TypeVar("_T")
_KINDS = ("P", "filter", "E", "loglik")
_FEWEST_DEFERRED = 5000  # instances of one attribute
_MOST_UNROLLED = 200  # slices, for which a sampler on the whole network is still worth a try
_WIDEST_JOINT = 150  # Beyond this, sparse factorisation of the whole network smooths sooner.

_has_state: WeakKeyDictionary[Instance, bool] = WeakKeyDictionary()
_known: WeakKeyDictionary[Instance, Known] = WeakKeyDictionary()


def is_state_space(instance: Instance) -> bool:
    """Whether the model is dynamic, and something reads a Real that is not always observed."""
    template = instance.template
    if instance not in _has_state:
        parents = ex.attributes_read(*(value for _, value in statements(template)))
        read = [each for each in parents if is_unbounded(each.type)]
        _has_state[instance] = bool(read) and is_dynamic(template)
        if _has_state[instance]:
            with faults_as_errors(), suppress(Unfit):
                _known[instance] = known_of(instance, (), World(instance.skeleton))
                observed = _known[instance].observed
                _has_state[instance] = any(each not in observed or np.isnan(observed[each]).any() for each in read)
    return _has_state[instance]


def defers_grounding(instance: Instance) -> bool:
    """If so, the first few slices have been ground for the errors that they give."""
    template, skeleton, lag = instance.template, instance.skeleton, longest_lag(instance.template)
    if lag is None or not is_state_space(instance):
        return False
    with faults_as_errors():
        if max(plate_rows(each.plate, World(skeleton)).count for each in template.attributes) < _FEWEST_DEFERRED:
            return False
    ground(template, window(skeleton, 0, min(lag + 2, skeleton.timeline.length)))
    return True


def answer(instance: Instance, query: Query, settings: Settings) -> Answered | None:
    """None if `auto` or `exact` should look elsewhere."""
    return _attempt(instance, query, settings, _Answering.answered)


def marginals(instance: Instance, settings: Settings) -> Marginals | None:
    attributes = instance.template.attributes
    return _attempt(instance, about(attributes[0], "P"), settings, _Answering.marginals) if attributes else None


def _attempt(instance: Instance, query: Query, settings: Settings, job: Callable[["_Answering"], _T]) -> _T | None:
    is_named = settings.method in METHODS
    if not is_named and settings.method not in ("auto", "exact"):
        return None
    try:
        if not (is_dynamic(instance.template) and instance.skeleton.timeline.length):
            raise Unfit("the model has no slices of Time")
        if query.kind not in _KINDS:
            raise Unfit(f"it answers P, filter, E and loglik, and not `{query.kind}`")
        if not is_named and _has_real_factors(instance) and (query.kind != "filter" or _is_short(instance)):
            return None  # The whole network may be a Gaussian field.
        with faults_as_errors():
            return job(_Answering(instance, query, settings))
    except Unfit as unfit:
        if is_named:
            message = f"the method `{settings.method}` does not apply: {unfit.reason}"
            raise error(unfit.span or query.span, message, "leave the method to `auto`") from None
    except NotConverged as failure:
        is_last_resort = is_state_space(instance) and (query.kind == "filter" or not _is_short(instance))
        if is_named or is_last_resort or settings.time is not None:
            hint = failure.hint + "; `--method ekf` gives a linearised answer" * (not is_named and _is_smooth(instance))
            raise error(query.span, failure.message, hint) from None
    return None


def _is_short(instance: Instance) -> bool:
    return instance.skeleton.timeline.length <= _MOST_UNROLLED


def _has_real_factors(instance: Instance) -> bool:
    parts = (part for factor in instance.template.factors for part in factor.value.walk())
    return any(part.is_open for part in parts) and is_state_space(instance)


def _is_smooth(instance: Instance) -> bool:
    draws = (draw for cpd in instance.template.cpds for draw in cpd.value.parts(ex.Draw))
    return all(draw.family in ("Normal", "MultiNormal") for draw in draws)


class _Answering:
    def __init__(self, instance: Instance, query: Query, settings: Settings) -> None:
        self._instance, self._query, self._settings = instance, query, settings
        self._world, self._deadline = World(instance.skeleton), deadline_of(settings)

    def answered(self) -> Answered:
        if self._query.kind == "loglik":
            return self._log_likelihood()
        question, kind = Question.of(self._query, self._world), self._query.kind
        solution = self._solution(Asked(question.targets, kind == "filter", wants_spread=kind != "E"))
        sources, provenance = solution.sources[: len(question.targets)], solution.provenance
        if kind == "E" and len(each := question.expectations(sources, solution.tallies)) > 1:
            of_sum = float(each.std(axis=0, ddof=1).max(initial=0) / len(each) ** 0.5)
            provenance = provenance._replace(diagnostics={**provenance.diagnostics, "standard_error": of_sum})
        return Answered(question.result(sources, solution.tallies), provenance)

    def marginals(self) -> Marginals:
        template, self._is_exact_unrolled = self._instance.template, False  # One query says nothing of the rest.
        questions = [Question.of(about(each, "P"), self._world) for each in template.attributes]
        solution, tables, summaries = self._solution(Asked([each.targets[0] for each in questions])), [np.empty(0)], {}
        for attribute, question, source in zip(template.attributes, questions, solution.sources):
            content = question.result([source], solution.tallies)
            if isinstance(content, results.Posteriors):
                tables.append(content.probabilities.ravel())
            elif isinstance(content, results.Summaries | results.VectorSummaries):
                summaries[attribute.name] = content
        variables = ground(replace(template, cpds=(), factors=()), self._world.skeleton)
        return Marginals(variables.network, np.concatenate(tables), solution.provenance, summaries)

    def _log_likelihood(self) -> Answered:
        with_cpds, inputs = dict(self._instance.template.cpds), known_of(self._instance, (), self._world, ("observe",))
        for attribute in (each for each in inputs.observed if each not in with_cpds and is_unbounded(each.type)):
            raise Unfit(f"`{attribute.name}` has no CPD to score it by, and is not `given`", attribute.span)
        whole, given = (self._solution(Asked(), each) for each in (("observe", "given"), ("given",)))
        provenance = whole.provenance if given.provenance.exact else merged([whole.provenance, given.provenance], True)
        return Answered(results.Number(whole.log_likelihood - given.log_likelihood), provenance)

    def _solution(self, asked: Asked, keywords: tuple[str, ...] = ("observe", "given")) -> Solution:
        is_usual = "observe" in keywords and not self._query.conditions
        known = _known.get(self._instance) if is_usual else None
        known = known or known_of(self._instance, self._query.conditions, self._world, keywords)
        return solution_of(self._instance.template, self._world, known, asked, self._runs, self._settings)

    def _runs(self, laid: Laid) -> list[Run]:
        settings, is_smoothed = self._settings, self._query.kind != "filter"
        if settings.method not in METHODS and is_smoothed:
            if any(batch.width > _WIDEST_JOINT for batch in laid.batches):
                raise Unfit("its slices are wide")
            if not any(each.is_lagged for each in dependencies(self._instance.template)):
                settings = settings._replace(method="exact")  # Particles do not suit what never changes.
            elif settings.method == "auto" and any(map(needs_particles, laid.batches)) and self._is_exact_unrolled:
                raise Unfit("the whole network is exact")
        skeleton = self._world.skeleton
        return [solve(Job(b, is_smoothed and b.looks_back, settings, self._deadline, skeleton)) for b in laid.batches]

    @cached_property
    def _is_exact_unrolled(self) -> bool:
        """It can be where no filter is, as with the moments of a missing count."""
        if not _is_short(self._instance):
            return False
        from pgmdsl.continuous import answering
        from pgmdsl.continuous.engine import HybridEngine
        from pgmdsl.continuous.polynomials import NotExact

        engine = HybridEngine(self._settings, may_sample=False)
        try:
            answering.answer(self._instance.grounding, self._instance.evidence, self._query, engine)
        except NotExact:
            return False
        return engine.provenance.exact
