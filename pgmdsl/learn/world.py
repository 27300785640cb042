"""The sources for one skeleton: with exact gradients from a traced grounding, or else by differences of `loglik()`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import Diagnostic, PgmError
from pgmdsl.infer.errors import ImpossibleEvidence, NotConverged, PlanTooLarge
from pgmdsl.learn.differences import Differenced, log_likelihood, with_values
from pgmdsl.learn.imported import learns_tables, table_trace
from pgmdsl.learn.objectives.objective import Batched, Objective
from pgmdsl.learn.objectives.traced import Traced
from pgmdsl.learn.params import Params
from pgmdsl.learn.sources import IMPOSSIBLE_HINT, OutOfRange, Score, Source
from pgmdsl.learn.tracing.graph import Node, Untraceable
from pgmdsl.learn.tracing.tracer import Trace, Tracer, bare_situation, generic_values
from pgmdsl.query.failures import explained
from pgmdsl.query.instance import Instance, Stated
from pgmdsl.query.settings import Settings

OBJECTIVES = ("auto", "likelihood", "pseudo", "piecewise")


@dataclass(frozen=True)
class World:
    instance: Instance
    params: Params
    settings: Settings
    vector: Node  # of the params; the worlds of a fit share it
    name: str = ""

    @cached_property
    def tracer(self) -> Tracer:
        return Tracer(self.instance.template, self.instance.skeleton, self.params, self.vector)

    def source(self, objective: str = "auto", stated: Stated | None = None, cases: Batched | None = None) -> Source:
        """`stated` replaces its evidence. With `cases`, it raises `Untraceable` if they are better stacked."""
        instance = self.instance
        if stated is not None:
            instance = Instance.of(instance.template, instance.skeleton, stated)
        bare, varying = bare_situation(instance), cases.observed if cases else None
        try:
            if learns_tables(instance.template):
                trace = table_trace(instance, self.params, self.vector, varying)
            else:
                trace = self.tracer.trace(bare, varying)
            return Explaining(self, instance, trace, objective, cases)
        except Untraceable:
            if cases:
                raise
        return Differenced(instance, bare, self.params, self.settings)


def worlds_of(
    instances: Sequence[Instance], params: Params, settings: Settings, names: Sequence[str] = ("",)
) -> list[World]:
    vector = Node((), generic_values(params))
    return [World(instance, params, settings, vector, name) for instance, name in zip(instances, names, strict=True)]


class Explaining(Traced):
    """It reports the failures of inference in the terms of the model."""

    def __init__(self, world: World, instance: Instance, trace: Trace, wanted: str, cases: Batched | None) -> None:
        self._world, self._instance, self._situation = world, instance, trace.situation
        with explained(trace.situation, None):
            objective = Objective(trace, world.params.size, world.settings, wanted, cases)
        super().__init__(trace.cells, objective.terms, objective.constant, objective.traits)
        self._may_be_impossible = cases is None  # A case that is impossible is named by its line.

    def score(self, values: Floats, detail: bool = False) -> Score:
        try:
            score = super().score(values, detail)
        except ImpossibleEvidence:
            if self._may_be_impossible:
                self._require_possible()
            raise
        except (NotConverged, PlanTooLarge):
            try:
                with explained(self._situation, None):
                    raise
            except PgmError as failure:
                raise OutOfRange(*failure.diagnostics) from None
        self._may_be_impossible = False
        return score

    def _require_possible(self) -> None:
        """Where the network was ground, no chance is zero by accident. So what is impossible there always is."""
        if not self._instance.template.has_reals:
            with explained(self._situation, None):
                for term in self.terms:
                    term.counter(self.cells.fixed)
            return
        try:
            log_likelihood(with_values(self._instance, self._world.tracer.tables), self._world.settings)
        except PgmError as failure:
            raise PgmError(*failure.diagnostics, _at_the_start(self._world.params)) from None


def _at_the_start(params: Params) -> Diagnostic:
    for param in (each for each in params.params if each.role == "other" and np.isnan(each.start).any()):
        start = params.shaped(param, params.neutral).flat[0]
        message = f"that is where the fit starts: `{param.name}` has no initial value, and is taken to be {start:g}"
        hint = f"give it one at which the data is possible, as in `--set {param.name}=...`"
        return Diagnostic(param.span, message, hint, "note")
    return Diagnostic(None, "that is near the initial values of the params", IMPOSSIBLE_HINT, "note")
