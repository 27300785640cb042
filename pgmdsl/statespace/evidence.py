"""Evidence by attribute and row, taken from what was stated, with no ground network."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, assign
from pgmdsl.data.dataset import Statement, Values
from pgmdsl.diagnostics import Span
from pgmdsl.ground import terms
from pgmdsl.ground.evidence import with_evidence
from pgmdsl.ground.grounding import log_indicator
from pgmdsl.ground.variables import instances
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Observation, Observed
from pgmdsl.model.types import BOOL, REAL, is_unbounded, width_of
from pgmdsl.query.instance import Instance
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.frame import Frame, World
from pgmdsl.relational.joins import plate_frame, plate_rows
from pgmdsl.statespace.lowering import rows_read
from pgmdsl.statespace.sources import Unfit


@dataclass
class Known:
    """The arrays are (row, element), and NaN where nothing is known."""

    observed: dict[Attribute, Floats] = field(default_factory=dict)
    forced: dict[Attribute, Floats] = field(default_factory=dict)
    weights: list[tuple[ex.Expr, Frame]] = field(default_factory=list)  # logarithms, on each row of a frame


class _Invalid(Exception):
    """The evidence has a mistake, which the ground network words best."""


def known_of(
    instance: Instance, conditions: Sequence[Observation], world: World, keywords: Sequence[str] = ("observe", "given")
) -> Known:
    """The interventions, and the evidence that has one of these keywords."""
    reading, stated, more = _Reading(world, (*keywords, "do")), instance.stated, list(map(Statement, conditions))
    try:
        for item in (*(_restated(instance) if stated is None else stated), *more):
            reading.add(item)
    except _Invalid:
        with_evidence(instance.grounding, instance.evidence, more)
        raise Unfit("its evidence gives a variable a value that it cannot have") from None
    for attribute, forced in reading.known.forced.items():
        if (np.isnan(forced).any(axis=1) != np.isnan(forced).all(axis=1)).any():
            raise Unfit(f"`do` sets only a part of the vector `{attribute.name}`")
        if (np.abs(reading.known.observed.get(attribute, forced) - forced) > 0).any():
            raise Unfit(f"`{attribute.name}` is observed at another value than `do` sets, which is impossible")
    return reading.known


def _restated(instance: Instance) -> Iterator[Values]:
    """After a retraction, only the ground network knows what is left."""
    evidence, grounding, finite = instance.evidence, instance.grounding, instance.skeleton.finite
    if any(not each.is_likelihood or len(evidence.groups[each.group].scopes) for each in evidence.weightings):
        raise Unfit("its conditions and likelihoods were ground when other evidence was retracted")
    for finding in (*evidence.findings, *evidence.interventions):
        for attribute, block in grounding.blocks.items():
            own = finding.where((block.first <= finding.variables) & (finding.variables < block.first + block.size))
            rows, frame = own.variables - block.first, plate_frame(attribute.plate, grounding.world)
            if len(rows):
                elements = own.readings.elements if own.readings else own.variables
                values = own.readings.values if own.readings else finite(attribute.type).values[own.states] + 0.0
                for element, variables in enumerate(block.elements(rows).T):
                    keys = [frame[binder.slot][rows[variables == elements]] for binder in attribute.arguments]
                    target = Observed(own.keyword, attribute, element=element)
                    yield Values(target, keys, values[variables == elements], _nowhere(attribute))


def _nowhere(attribute: Attribute) -> Callable[[int], Span]:
    return lambda _: attribute.span


class _Reading:
    def __init__(self, world: World, keywords: Sequence[str]) -> None:
        self._world, self._keywords = world, keywords
        self.known = Known()

    def add(self, item: Values | Statement) -> None:
        if isinstance(item, Values) and item.target.keyword in self._keywords:
            self._add_values(item)
        elif isinstance(item, Statement) and item.observation.keyword in self._keywords:
            self._add_statement(item)

    def _add_values(self, item: Values) -> None:
        target, count = item.target, len(item.values)
        rows = instances(target.attribute, item.keys, count, self._world)
        if target.in_either_order:
            rows = np.where(rows < 0, instances(target.attribute, item.keys[::-1], count, self._world), rows)
        is_there = ~np.isnan(item.values)
        rows, values = (rows, item.values) if is_there.all() else (rows[is_there], item.values[is_there])
        self._store(target.keyword, target.attribute, target.element, rows, values)

    def _add_statement(self, statement: Statement) -> None:
        observation, frame = statement.observation, Frame(self._world, 1)
        if (own := statement.frame) is not None:
            frame = Frame(self._world.reading(own.world.texts), own.size, own.columns, own.binders)
        if observation.likelihood is not None:
            self.known.weights.append((_log_likelihood(observation), frame))
            return
        for condition, rows in terms.conditions(observation.subject, frame):
            if assignment := ex.as_assignment(condition):
                read, values = assignment[0], evaluate(assignment[1], rows).astype(np.float64)
                self._store(observation.keyword, read.attribute, read.element, rows_read(read, rows), values)
            else:
                self.known.weights.append((log_indicator(condition), rows))

    def _store(self, keyword: str, attribute: Attribute, element: int, rows: Ints, values: Array) -> None:
        if not len(rows):
            return
        is_valid = np.isfinite(values).all() and rows.min() >= 0
        if not is_valid or not (
            is_unbounded(attribute.type) or self._world.skeleton.finite(attribute.type).states(values).min() >= 0
        ):
            raise _Invalid
        store = self.known.forced if keyword == "do" else self.known.observed
        if attribute not in store:
            shape = (plate_rows(attribute.plate, self._world).count, width_of(attribute.type))
            store[attribute] = np.full(shape, np.nan)
        if keyword == "do":
            store[attribute][rows, element] = values
        elif assign(store[attribute][:, element], rows, values) is not None:
            raise _Invalid


def _log_likelihood(observation: Observation) -> ex.Expr:
    span, arms = observation.span, list[ex.Expr]()
    for value, weight in observation.likelihood or ():
        arms += [ex.Apply(BOOL, span, (observation.subject, value), "=="), weight]
    return ex.Apply(REAL, span, (ex.Cases(REAL, span, (*arms, ex.constant(0, REAL, span))),), "log of factor")
