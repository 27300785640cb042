"""What a query about information asks of: groups of ground variables, under its conditions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Ints, Mask
from pgmdsl.data.dataset import Statement
from pgmdsl.diagnostics import error
from pgmdsl.ground.builder import Builder, TooLarge
from pgmdsl.ground.evidence import Evidence, builder_after, with_evidence
from pgmdsl.ground.grounding import Grounding, faults_as_errors
from pgmdsl.information.laws import Law
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.model.types import Tensor
from pgmdsl.network.network import Block
from pgmdsl.query.answering import require_values
from pgmdsl.query.engines import completed
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Settings
from pgmdsl.query.situation import Situation, situate
from pgmdsl.query.specialising import context_specific
from pgmdsl.query.subjects import subject_of
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.joins import expand

_NONE = np.empty(0, np.int64)


class Asked(NamedTuple):
    situation: Situation
    groups: list[Ints]  # each ascending and distinct: X, perhaps Y, and the bare conditions
    is_number: Mask  # (variable,): whether it holds a Real, or an element of a vector

    @property
    def variables(self) -> Ints:
        return united(self.groups)

    @property
    def is_known(self) -> Mask:
        is_known, values = (self.situation.states >= 0) & ~self.is_number, self.situation.values
        if values is not None:
            is_known[: len(values)] |= ~np.isnan(values)
        return is_known

    @property
    def unknown_numbers(self) -> Ints:
        """Those of the attributes."""
        return np.flatnonzero((self.is_number & ~self.is_known)[: len(self.situation.network.sizes)])

    def parted(self, variables: Ints) -> tuple[Ints, Ints]:
        """The finite ones, and the numbers."""
        return variables[~self.is_number[variables]], variables[self.is_number[variables]]


def united(parts: Sequence[Ints]) -> Ints:
    """Ascending and distinct. For many variables, this is several times as fast as `np.unique`."""
    return np.flatnonzero(np.bincount(np.concatenate([_NONE, *parts])))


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
    found = [[_variables(part, builder) for part in parts] for parts in query.parts]
    blocks = grounding.network.blocks
    if not query.parts[0]:
        found[0] = [_held_by(block) for block in blocks]
    require_values(builder.world)
    situation = situate(grounding, evidence, builder.helper_sizes, builder.groups)
    numbers = [_held_by(block) for block in blocks if block.is_real]
    numbers += [each for parts, ids in zip(query.parts, found) for part, each in zip(parts, ids) if _is_number(part)]
    is_number = np.zeros(len(situation.states), np.bool_)
    is_number[united(numbers)] = True
    return Asked(situation, list(map(united, found)), is_number)


def _held_by(block: Block) -> Ints:
    return block.elements(np.arange(block.size)).ravel() if block.is_real else block.variables


def _is_number(part: Query) -> bool:
    return isinstance(target := part.targets[0], ex.Expr) and (target.is_open or isinstance(target.type, Tensor))


def _variables(part: Query, builder: Builder) -> Ints:
    (target,), frame = part.targets, Frame(builder.world, 1)
    if isinstance(target, Attribute):
        return _held_by(builder.blocks[target])
    if part.binders:
        frame = expand(frame, part.binders, ex.conjuncts(part.guard), part.span)
    if not _is_number(part):
        return subject_of(target, frame, builder).variables
    from pgmdsl.continuous.answering import elements_of, numbers_of

    return np.concatenate([numbers_of(each, frame, builder) for _, each in elements_of(target)])


def law_of(situation: Situation, targets: Ints, memory: int | None) -> Law:
    """It is right for these finite targets, and for further evidence on them."""
    if situation.has_reals:
        situation = _without_numbers(situation, targets, memory)
    ready = completed(situation, targets, memory, more=context_specific(situation))
    return Law(ready.factors, ready.states)


def _without_numbers(situation: Situation, targets: Ints, memory: int | None) -> Situation:
    from pgmdsl.continuous.mixtures import Mixture
    from pgmdsl.continuous.polynomials import NotExact
    from pgmdsl.query.likelihoods import needs_of

    needs = needs_of(situation, targets)
    try:
        with faults_as_errors():
            return situation if needs.is_finite else Mixture(needs, Settings(memory=memory)).situation
    except NotExact as failure:
        hint = "`entropy` and `information` of a few finite variables are estimated for any model"
        raise error(failure.span, f"this needs linear Gaussians, and {failure.reason}", hint) from None
