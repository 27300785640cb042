"""The state-space filters as a stepper, which keeps only a belief about what later slices may read."""

from collections.abc import Sequence

import numpy as np

from pgmdsl.arrays import Ints
from pgmdsl.diagnostics import error
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.infer.errors import NotConverged
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query, Template
from pgmdsl.model.types import BOOL, TIME, is_unbounded
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Answered, Provenance, Settings
from pgmdsl.relational.frame import World
from pgmdsl.statespace.asking import Question, about
from pgmdsl.statespace.assembling import Asked, Window
from pgmdsl.statespace.evidence import Known, known_of
from pgmdsl.statespace.runs import Belief, Job, Run
from pgmdsl.statespace.solving import Laid, Solution, deadline_of, solution_of, solve
from pgmdsl.statespace.sources import Role, Source, Unfit
from pgmdsl.temporal.slices import lags_read, times_of
from pgmdsl.temporal.stepping import Rows


class StateSpaceStepper:
    def __init__(self, template: Template, targets: Sequence[Attribute], settings: Settings) -> None:
        self._template, self._targets, self._settings = template, targets, settings
        read = {**dict.fromkeys(targets, 0), **lags_read(template)}
        self._lags = {attribute: lag for attribute, lag in read.items() if lag or not times_of(attribute.plate)}
        self._belief: Belief | None = None  # over the carried numbers, in order
        self._base: Belief | None = None  # the same, with only what is `given`
        self._provenance = Provenance(settings.method)
        self.log_likelihood = 0.0

    def advance(self, rows: Rows) -> list[Answered]:
        try:
            with faults_as_errors():
                return self._advance(rows)
        except Unfit as unfit:
            message = f"the method `{self._settings.method}` cannot filter this stream: {unfit.reason}"
            raise error(unfit.span, message, "leave the method to `auto`, or use `pgm query` on a table") from None
        except NotConverged as failure:
            raise error(None, failure.message, failure.hint) from None

    def _advance(self, rows: Rows) -> list[Answered]:
        world, instance = World(rows.skeleton), Instance.of(self._template, rows.skeleton, rows.stated)
        known, first = known_of(instance, (), world), rows.skeleton.timeline.start + rows.context
        questions = [Question.of(_from(attribute, first), world) for attribute in self._targets]
        solution, belief = self._filtered(world, known, questions, rows.context, self._belief)
        provenance = solution.provenance
        if not self._provenance.exact and provenance.exact:  # The belief that it began from was approximate.
            provenance = self._provenance
        contents = [each.result([source], solution.tallies) for each, source in zip(questions, solution.sources)]
        gain = solution.log_likelihood
        if self._belief is None or self._template.factors:  # Rows bring nothing that is `given`, but may bring factors.
            given, cpds = known_of(instance, (), world, ("given",)), dict(self._template.cpds)
            if given.observed or given.weights or self._template.factors:
                given.observed |= {a: v for a, v in known.observed.items() if a not in cpds and is_unbounded(a.type)}
                base, self._base = self._filtered(world, given, [], rows.context, self._base)
                gain -= base.log_likelihood
        self._belief, self._provenance, self.log_likelihood = belief, provenance, self.log_likelihood + gain
        return [Answered(content, provenance) for content in contents]

    def _filtered(
        self, world: World, known: Known, questions: Sequence[Question], context: int, belief: Belief | None
    ) -> tuple[Solution, Belief]:
        def run(laid: Laid) -> list[Run]:
            (batch,), settings = laid.batches, self._settings
            start = belief and _placed(belief, _columns(laid.sources, Role.TAKEN), batch.slots)
            return [solve(Job(batch, False, settings, deadline_of(settings), world.skeleton, True, start))]

        asked = Asked([each.targets[0] for each in questions], True, Window(context, belief is not None, self._lags))
        solution = solution_of(self._template, world, known, asked, run, self._settings)
        return solution, _only(solution.runs[0].end, _columns(solution.sources, Role.LEFT))


def _from(attribute: Attribute, first: int) -> Query:
    """Its instances from this time on."""
    span, plate = attribute.span, attribute.plate
    start = ex.constant(first, TIME, span)
    later = [ex.Apply(BOOL, span, (ex.variable(time, span), start), ">=") for time in times_of(plate)]
    return about(attribute, "filter", later)


def _columns(sources: Sequence[Source], role: Role) -> Ints:
    links = [source.links[0] for source in sources if source.role is role]
    columns = [np.add.outer(link.columns, np.arange(link.parent.width)).ravel() for link in links]
    return np.concatenate([np.empty(0, np.int64), *columns])


def _placed(belief: Belief, columns: Ints, slots: int) -> Belief:
    count, width = belief.means.shape
    means, roots = np.zeros((count, slots)), None
    means[:, columns] = belief.means
    if belief.roots is not None:
        roots = np.zeros((count, slots, slots))
        roots[:, columns, :width] = belief.roots
    return Belief(belief.log_weights, means, roots, belief.rougher and _placed(belief.rougher, columns, slots))


def _only(belief: Belief, columns: Ints) -> Belief:
    roots = None if belief.roots is None else np.linalg.qr(belief.roots[:, columns].swapaxes(1, 2)).R.swapaxes(1, 2)
    return Belief(
        belief.log_weights, belief.means[:, columns], roots, belief.rougher and _only(belief.rougher, columns)
    )
