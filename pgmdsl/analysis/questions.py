"""A checked query about structure, as ground variables."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmdsl.analysis.separation import ids
from pgmdsl.arrays import Ints, Mask
from pgmdsl.data.dataset import Statement
from pgmdsl.diagnostics import error
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.evidence import builder_after, no_evidence, with_evidence
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.network.network import Network
from pgmdsl.query.instance import Instance
from pgmdsl.query.situation import Situation, situate
from pgmdsl.query.subjects import rows_of, subject_of, written
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.joins import expand


class Question(NamedTuple):
    situation: Situation  # with the interventions and the query's context, and no other evidence
    groups: list[Ints]  # those between semicolons, and then the bare conditions
    labels: dict[int, str]  # of the helpers that stand for the query's own expressions

    @property
    def is_shown(self) -> Mask:
        is_shown = np.zeros(len(self.situation.states), bool)
        is_shown[: self.situation.network.named_count] = is_shown[list(self.labels)] = True
        return is_shown

    def names_of(self, variables: Ints) -> list[str]:
        is_named = variables < self.situation.network.named_count
        names = np.empty(len(variables), object)
        names[is_named] = names_of(self.situation.network, variables[is_named])
        names[~is_named] = [self.labels[each] for each in variables[~is_named].tolist()]
        return list(names)


def names_of(network: Network, variables: Ints) -> list[str]:
    names = np.empty(len(variables), object)
    homes = np.searchsorted([block.first for block in network.blocks], variables, "right") - 1
    for home in np.unique(homes).tolist():
        block, is_here = network.blocks[home], homes == home
        names[is_here] = block.names(variables[is_here] - block.first)
    return list(names)


def unobserved(instance: Instance) -> Situation:
    """The model after its interventions, without its evidence."""
    evidence = no_evidence(instance.grounding.network)._replace(interventions=instance.evidence.interventions)
    return situate(instance.grounding, evidence)


def posed(instance: Instance, query: Query, takes_expressions: bool = False) -> Question:
    grounding, evidence = instance.grounding, unobserved(instance).evidence
    grounding = replace(grounding, world=replace(grounding.world, unset=dict(grounding.world.unset)))
    if query.conditions:
        evidence = with_evidence(grounding, evidence, map(Statement, query.conditions))
    builder, labels = builder_after(grounding, evidence), dict[int, str]()
    with faults_as_errors():
        groups = [
            ids(*(_variables(part, builder, labels if takes_expressions else None) for part in group))
            for group in query.parts
        ]
    return Question(situate(grounding, evidence, builder.helper_sizes, builder.groups), groups, labels)


def _variables(part: Query, builder: Builder, labels: dict[int, str] | None) -> Ints:
    (target,) = part.targets
    if isinstance(target, Attribute):
        return builder.blocks[target].variables
    if labels is None and not isinstance(target, ex.Read):
        raise error(target.span, f"`{written(target)}` is not a variable", "name one, as in `X(object)`")
    frame = expand(Frame(builder.world, 1), part.binders, ex.conjuncts(part.guard), part.span)
    subject = subject_of(target, frame, builder)
    if labels is not None and subject.attribute is None:
        labels.update(zip(subject.variables.tolist(), rows_of(target, part.binders, frame).names()))
    return subject.variables
