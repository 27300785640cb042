"""Evidence by attribute and row, taken from what was stated, with no ground network."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from pgmdsl.arrays import Floats, assign
from pgmdsl.data.dataset import Statement, Values
from pgmdsl.diagnostics import Span
from pgmdsl.ground.evidence import with_evidence
from pgmdsl.ground.variables import instances
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Observation, Observed
from pgmdsl.model.types import is_unbounded, width_of
from pgmdsl.query.instance import Instance
from pgmdsl.relational.frame import World
from pgmdsl.relational.joins import plate_frame, plate_rows
from pgmdsl.statespace.sources import Unfit
from pgmdsl.temporal.stated import Weight, pieces


@dataclass
class Known:
    """The arrays are (row, element), and NaN where nothing is known."""

    observed: dict[Attribute, Floats] = field(default_factory=dict)
    forced: dict[Attribute, Floats] = field(default_factory=dict)
    weights: list[Weight] = field(default_factory=list)


def known_of(
    instance: Instance, conditions: Sequence[Observation], world: World, keywords: Sequence[str] = ("observe", "given")
) -> Known:
    """The interventions, and the evidence that has one of these keywords."""
    known, more = Known(), list(map(Statement, conditions))
    stated = (*(_restated(instance) if instance.stated is None else instance.stated), *more)
    wanted = (each for each in stated if _keyword(each) in (*keywords, "do"))
    for piece in pieces(wanted, world):
        if isinstance(piece, Weight):
            known.weights.append(piece)
        elif not _stored(piece, known.forced if piece.target.keyword == "do" else known.observed, world):
            with_evidence(instance.grounding, instance.evidence, more)  # The ground network words the mistake best.
            raise Unfit("its evidence gives a variable a value that it cannot have")
    for attribute, forced in known.forced.items():
        if (np.isnan(forced).any(axis=1) != np.isnan(forced).all(axis=1)).any():
            raise Unfit(f"`do` sets only a part of the vector `{attribute.name}`")
        if (np.abs(known.observed.get(attribute, forced) - forced) > 0).any():
            raise Unfit(f"`{attribute.name}` is observed at another value than `do` sets, which is impossible")
    return known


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


def _keyword(item: Values | Statement) -> str:
    return item.target.keyword if isinstance(item, Values) else item.observation.keyword


def _stored(item: Values, store: dict[Attribute, Floats], world: World) -> bool:
    """Whether the values are valid."""
    target, attribute, count = item.target, item.target.attribute, len(item.values)
    rows = instances(attribute, item.keys, count, world)
    if target.in_either_order:
        rows = np.where(rows < 0, instances(attribute, item.keys[::-1], count, world), rows)
    is_there = ~np.isnan(item.values)
    rows, values = (rows, item.values) if is_there.all() else (rows[is_there], item.values[is_there])
    if not len(rows):
        return True
    if not np.isfinite(values).all() or rows.min() < 0:
        return False
    if not is_unbounded(attribute.type) and world.skeleton.finite(attribute.type).states(values).min() < 0:
        return False
    if attribute not in store:
        store[attribute] = np.full((plate_rows(attribute.plate, world).count, width_of(attribute.type)), np.nan)
    if target.keyword == "do":
        store[attribute][rows, target.element] = np.nan
    return assign(store[attribute][:, target.element], rows, values) is None
