"""Direct ascent for what cannot be traced, such as hidden Reals: any engine's `loglik()`, by central differences."""

from collections.abc import Mapping

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import PgmError, counted, error
from pgmdsl.learn.params import Params, places_of
from pgmdsl.learn.sources import OutOfRange, Score, Traits
from pgmdsl.learn.tracing.known import holding, is_latent, with_tables
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Table
from pgmdsl.model.template import Query
from pgmdsl.model.types import BOOL
from pgmdsl.query.answering import answer
from pgmdsl.query.engines import Engine
from pgmdsl.query.instance import Instance
from pgmdsl.query.results import Number
from pgmdsl.query.settings import Answered, Provenance, Settings
from pgmdsl.query.situation import Situation

MOST_CELLS = 200
_STEP = 1e-4


def with_values(instance: Instance, tables: Mapping[Table, Table]) -> Instance:
    new = Instance.of(with_tables(instance.template, tables), instance.skeleton, instance.stated or ())
    return new if instance.stated is not None else new.with_only(instance.evidence)


def log_likelihood(instance: Instance, settings: Settings) -> tuple[float, Provenance]:
    span = instance.template.attributes[0].span
    query, found = Query("loglik", (), (), ex.constant(1, BOOL, span), (), span), None
    if instance.template.has_reals:
        from pgmdsl.continuous import route

        found = route.answer(instance, query, settings)
    if found is None:
        engine = Engine(settings)
        found = Answered(answer(instance.grounding, instance.evidence, query, engine), engine.provenance)
    assert isinstance(found.content, Number)
    return found.content.value, found.provenance


class Differenced:
    def __init__(self, instance: Instance, bare: Situation, params: Params, settings: Settings) -> None:
        self._instance, self._params, self._settings = instance, params, settings
        self._places = places_of(instance.template, instance.skeleton, params)
        self._kalman = None
        if instance.template.has_reals:
            from pgmdsl.statespace.likelihood import likelihood_of

            self._kalman = likelihood_of(instance, settings)
        _, provenance = self._log_likelihood(params.filled)  # An error here is the model's, not a step's too far.
        if "standard_error" in provenance.diagnostics:
            message = f"the likelihood of this model is only estimated ({provenance.method}), and too noisy to climb"
            hint = "observe the hidden Reals, give them finite types, or make what reads them linear and Normal"
            raise error(None, message, hint)
        if params.size > MOST_CELLS:
            message = f"this model is fitted by differences, which take at most {MOST_CELLS} values"
            hint = "observe the Reals that others read, or `--fix` some params"
            raise error(None, f"{message}; it has {counted(params.size, 'value')}", hint)
        has_loadings = bool(np.isnan(params.start[params.in_role("mean", "other") & params.is_real]).any())
        self.traits = Traits(False, False, has_loadings or is_latent(instance.template, bare), is_costly=True)

    def _log_likelihood(self, values: Floats) -> tuple[float, Provenance]:
        if self._kalman:
            return self._kalman({table: values[own] for table, own in self._places.items()}), self._kalman.provenance
        tables = {table: holding(table, values[own]) for table, own in self._places.items()}
        return log_likelihood(with_values(self._instance, tables), self._settings)

    def score(self, values: Floats, detail: bool = False) -> Score:
        params = self._params
        steps = _STEP * np.where(params.is_real, np.maximum(np.abs(values), 1), 1)

        def moved(at: int, step: float) -> float:
            near = values.copy()
            near[at] = near[at] + step if params.is_real[at] else near[at] * np.exp(step)
            return self._log_likelihood(params.normalised(near))[0]

        try:
            value, provenance = self._log_likelihood(values)
            below, above = np.array([[moved(at, sign * step) for at, step in enumerate(steps)] for sign in (-1, 1)])
        except PgmError as failure:
            raise OutOfRange(*failure.diagnostics) from None
        bend = np.abs(above + below - 2 * value) + 1e-13 * abs(value)  # never less than rounding leaves
        return Score(value, (above - below) / (2 * steps), provenance, bend / steps**2)
