"""The source for one world: with exact gradients from one traced grounding, or else by differences of `loglik()`."""

from functools import reduce

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import Diagnostic, PgmError
from pgmdsl.infer.errors import ImpossibleEvidence, NotConverged, PlanTooLarge
from pgmdsl.learn.differences import Differenced, log_likelihood, with_values
from pgmdsl.learn.graph import Untraceable
from pgmdsl.learn.objective import Batched, Objective
from pgmdsl.learn.params import Params
from pgmdsl.learn.sources import OutOfRange, Score, Source, together
from pgmdsl.learn.tracing import Trace, bare_situation
from pgmdsl.query.failures import explained
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Settings

OBJECTIVES = ("auto", "likelihood", "pseudo", "piecewise")


def source_of(
    instance: Instance, params: Params, settings: Settings, cases: Batched | None = None, objective: str = "auto"
) -> Source:
    """With `cases`, it raises `Untraceable` if they are better stacked into one instance."""
    bare = bare_situation(instance)
    try:
        trace = Trace(instance, bare, params, cases.observed if cases else None)
        return _Traced(instance, trace, settings, objective, cases)
    except OutOfRange as failure:
        raise failure.args[0] from None
    except Untraceable:
        if cases:
            raise
    return Differenced(instance, bare, params, settings)


class _Traced:
    def __init__(
        self, instance: Instance, trace: Trace, settings: Settings, wanted: str, cases: Batched | None
    ) -> None:
        self._instance, self._trace, self._settings = instance, trace, settings
        with explained(trace.situation, None):
            objective = Objective(trace, settings, wanted, cases)
            self._terms, self.traits = objective.terms, objective.traits
        self._has_cases, self._is_possible = cases is not None, False

    def score(self, values: Floats, detail: bool = False) -> Score:
        cells, results = self._trace.forward(values)
        try:
            found = [(sign, counter(cells)) for sign, counter in self._terms]
        except ImpossibleEvidence:
            if not self._is_possible:
                self._require_possible()
            raise
        except (NotConverged, PlanTooLarge):
            try:
                with explained(self._trace.situation, None):
                    raise
            except PgmError as failure:
                raise OutOfRange(failure) from None
        self._is_possible = True
        value, counts = sum(sign * each.value for sign, each in found), sum(sign * each.counts for sign, each in found)
        weights = [abs(sign) * (each.weights() if each.weights else each.counts) for sign, each in found if detail]
        provenance = reduce(together, (each.provenance for _, each in found))
        return self._trace.score(
            results, value, np.asarray(counts), reduce(np.add, weights) if detail else None, provenance
        )

    def _require_possible(self) -> None:
        """Where the network was ground, no chance is zero by accident. So what is impossible there always is."""
        if self._instance.template.has_reals:
            try:
                log_likelihood(with_values(self._instance, self._trace.tables), self._settings)
            except PgmError as failure:
                note = Diagnostic(None, "that is near the initial values of the params", "others may do", "note")
                raise PgmError(*failure.diagnostics, note) from None
            return
        with explained(self._trace.situation, None):
            for _, counter in () if self._has_cases else self._terms:
                counter(self._trace.situation.factors.cells)
