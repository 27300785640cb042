"""`loglik()` as a function of the params, for fitting."""

from collections.abc import Mapping
from contextlib import suppress
from math import inf

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import error
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.infer.errors import NotConverged
from pgmdsl.infer.provenance import Provenance
from pgmdsl.model.declarations import Table
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Settings
from pgmdsl.relational.frame import World
from pgmdsl.statespace.assembling import Asked
from pgmdsl.statespace.evidence import known_of
from pgmdsl.statespace.extended import extended
from pgmdsl.statespace.kalman import kalman
from pgmdsl.statespace.linear import Lanes
from pgmdsl.statespace.route import is_state_space
from pgmdsl.statespace.runs import Job, Run
from pgmdsl.statespace.solving import Laid, laid_out, solution_of, solve
from pgmdsl.statespace.sources import Unfit
from pgmdsl.statespace.switching import switching


class Likelihood:
    """The same tables always give the same number. `provenance` is that of the last call."""

    def __init__(self, instance: Instance, settings: Settings) -> None:
        """Raises `Unfit` unless a filter that draws nothing applies."""
        self._template, self._settings, self._world = instance.template, settings, World(instance.skeleton)
        with faults_as_errors():
            self._known = [known_of(instance, (), self._world, each) for each in (("observe", "given"), ("given",))]
            for batch in laid_out(self._template, self._world, self._known[0], Asked(), needs_values=False).batches:
                if Lanes(batch).nonlinear and settings.method == "exact":
                    raise Unfit("it is not linear")
        self.provenance = Provenance("kalman")

    def __call__(self, tables: Mapping[Table, Floats]) -> float:
        try:
            with faults_as_errors():
                return self._log_likelihood(World(self._world.skeleton, self._world.plates, dict(tables)))
        except NotConverged as failure:
            raise error(None, failure.message, failure.hint) from None
        except Unfit as unfit:
            raise error(unfit.span, f"this model cannot be scored: {unfit.reason}", "`--fix` some params") from None

    def _log_likelihood(self, world: World) -> float:
        template, settings = self._template, self._settings

        def run(laid: Laid) -> list[Run]:
            return [solve(Job(each, False, settings, inf, world.skeleton), _without_drawing) for each in laid.batches]

        whole, given = (solution_of(template, world, known, Asked(), run, settings) for known in self._known)
        self.provenance = whole.provenance
        return whole.log_likelihood - given.log_likelihood


def _without_drawing(job: Job) -> Run:
    lanes = Lanes(job.batch)
    if lanes.finite:
        return switching(job, lanes, is_checked=job.settings.method == "exact")
    return (extended if lanes.nonlinear else kalman)(job, lanes)


def likelihood_of(instance: Instance, settings: Settings) -> Likelihood | None:
    if is_state_space(instance):
        with suppress(Unfit):
            return Likelihood(instance, settings)
    return None
