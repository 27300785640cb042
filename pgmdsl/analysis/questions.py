"""A checked query about structure, as ground variables."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmdsl.analysis.separation import ids
from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.data.dataset import Statement
from pgmdsl.diagnostics import error
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.evidence import builder_after, no_evidence, with_evidence
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.ground.variables import variables_read
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.network.network import Network
from pgmdsl.query.instance import Instance
from pgmdsl.query.situation import Situation, situate
from pgmdsl.query.subjects import rows_of, subject_of, whole_vector, written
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
        named = iter(names_of(self.situation.network, variables[variables < self.situation.network.named_count]))
        return [self.labels.get(each) or next(named) for each in variables.tolist()]


def block_numbers(network: Network, variables: Ints) -> Ints:
    return np.searchsorted([block.first for block in network.blocks], variables, "right") - 1


def names_of(network: Network, variables: Ints) -> list[str]:
    names = np.empty(len(variables), object)
    homes = block_numbers(network, variables)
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
    situation = situate(grounding, evidence, builder.helper_sizes, builder.groups)
    if situation.values is not None:
        _require_whole_vectors(situation, situation.values, query)
    return Question(situation, groups, labels)


def _variables(part: Query, builder: Builder, labels: dict[int, str] | None) -> Ints:
    (target,) = part.targets
    if isinstance(target, Attribute):
        return builder.blocks[target].variables
    frame = expand(Frame(builder.world, 1), part.binders, ex.conjuncts(part.guard), part.span)
    is_variable = isinstance(target, ex.Read) and not builder.blocks[target.attribute].shape
    if isinstance(read := target if is_variable else whole_vector(target), ex.Read):
        return variables_read(read, frame, builder)
    if labels is None or target.is_hybrid or isinstance(target, ex.Vector):
        raise error(target.span, f"`{written(target)}` is not a variable", "name a whole one, as in `X(object)`")
    helpers = subject_of(target, frame, builder).variables
    labels.update(zip(helpers.tolist(), rows_of(target, part.binders, frame).names()))
    return helpers


def _require_whole_vectors(situation: Situation, values: Floats, query: Query) -> None:
    for block in (block for block in situation.network.blocks if block.shape):
        rows = np.flatnonzero(situation.states[block.variables] >= 0)
        for row in rows[np.isnan(values[block.elements(rows)]).any(axis=1)][:1]:
            message = f"the context gives only a part of {situation.network.name_of(block.first + int(row))}"
            raise error(query.span, message, "a vector is one variable: give all of it")
