"""The source for one world: with exact gradients from one traced grounding, or else by differences of `loglik()`."""

from functools import reduce

from pgmdsl.arrays import Floats
from pgmdsl.learn.differences import Differenced
from pgmdsl.learn.graph import Untraceable
from pgmdsl.learn.objective import Cases, Objective
from pgmdsl.learn.params import Params
from pgmdsl.learn.sources import OutOfRange, Score, Source, together
from pgmdsl.learn.tracing import Trace, bare_situation
from pgmdsl.query.failures import explained
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Settings

__all__ = ["OBJECTIVES", "Cases", "Untraceable", "source_of"]
OBJECTIVES = ("auto", "likelihood", "pseudo", "piecewise")


def source_of(
    instance: Instance, params: Params, settings: Settings, cases: Cases | None = None, objective: str = "auto"
) -> Source:
    """With `cases`, it raises `Untraceable` if they are better stacked into one instance."""
    bare = bare_situation(instance)
    try:
        return _Traced(Trace(instance, bare, params, cases.observed if cases else None), settings, objective, cases)
    except OutOfRange as failure:
        raise failure.args[0] from None
    except Untraceable:
        if cases:
            raise
    return Differenced(instance, bare, params, settings)


class _Traced:
    def __init__(self, trace: Trace, settings: Settings, wanted: str, cases: Cases | None) -> None:
        self._trace = trace
        with explained(trace.situation, None):
            objective = Objective(trace, settings, wanted, cases)
            self._terms, self.traits = objective.terms, objective.traits
            if not cases:
                self.score(trace.values)  # No chance is zero here by accident, so data that is impossible stays so.

    def score(self, values: Floats, detail: bool = False) -> Score:
        cells, results = self._trace.forward(values)
        found = [(sign, counter(cells)) for sign, counter in self._terms]
        value, counts = sum(sign * each.value for sign, each in found), sum(sign * each.counts for sign, each in found)
        weights = None
        if detail:
            weights = sum(abs(sign) * (each.weights() if each.weights else each.counts) for sign, each in found)
        return self._trace.score(
            results, value, counts, weights, reduce(together, (each.provenance for _, each in found))
        )
