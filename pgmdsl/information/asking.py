"""What a query about information asks of: groups of ground variables, under its conditions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmdsl.analysis.laws import Law
from pgmdsl.arrays import Ints
from pgmdsl.data.dataset import Statement
from pgmdsl.ground.builder import Builder, TooLarge
from pgmdsl.ground.evidence import Evidence, builder_after, with_evidence
from pgmdsl.ground.grounding import Grounding, faults_as_errors
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.query.answering import require_values
from pgmdsl.query.engines import completed
from pgmdsl.query.instance import Instance
from pgmdsl.query.situation import Situation, situate
from pgmdsl.query.specialising import context_specific
from pgmdsl.query.subjects import subject_of
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.joins import expand


class Asked(NamedTuple):
    situation: Situation
    groups: list[Ints]  # each ascending and distinct: X, perhaps Y, and the bare conditions

    @property
    def variables(self) -> Ints:
        return np.unique(np.concatenate(self.groups))


def asked_by(query: Query, instance: Instance) -> Asked:
    """With no X, it is all the named variables."""
    grounding = instance.grounding
    grounding = replace(grounding, world=replace(grounding.world, unset=dict(grounding.world.unset)))
    evidence = with_evidence(grounding, instance.evidence, map(Statement, query.conditions))
    with faults_as_errors():
        try:
            return _asked(query, grounding, evidence, None)
        except TooLarge:  # An expression may be small enough once what is observed counts as known.
            return _asked(query, grounding, evidence, situate(grounding, evidence).states)


def _asked(query: Query, grounding: Grounding, evidence: Evidence, known_states: Ints | None) -> Asked:
    builder = builder_after(grounding, evidence)
    builder.known_states = known_states
    groups = [[np.empty(0, np.int64), *(_variables(part, builder) for part in parts)] for parts in query.parts]
    if not query.parts[0]:
        groups[0].append(np.arange(grounding.network.named_count))
    require_values(builder.world)
    situation = situate(grounding, evidence, builder.helper_sizes, builder.groups)
    return Asked(situation, [np.unique(np.concatenate(group)) for group in groups])


def _variables(part: Query, builder: Builder) -> Ints:
    (target,), frame = part.targets, Frame(builder.world, 1)
    if isinstance(target, Attribute):
        return builder.blocks[target].variables
    if part.binders:
        frame = expand(frame, part.binders, ex.conjuncts(part.guard), part.span)
    return subject_of(target, frame, builder).variables


def law_of(situation: Situation, targets: Ints, memory: int | None) -> Law:
    """It is right for the targets, and for further evidence on them."""
    ready = completed(situation, targets, memory, more=context_specific(situation))
    return Law(ready.factors, ready.states)
