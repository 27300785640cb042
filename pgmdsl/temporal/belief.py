"""The streaming filter for finite hidden state. Between calls it keeps only the posterior of the interface."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, offsets, owners
from pgmdsl.ground.evidence import no_evidence, with_evidence
from pgmdsl.ground.grounding import Grounding, ground
from pgmdsl.ground.variables import instances
from pgmdsl.infer import relevance
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Template
from pgmdsl.model.types import TIME, is_unbounded
from pgmdsl.network.factors import FactorGroup, Role, append, cpds_of, without
from pgmdsl.network.network import Block
from pgmdsl.query.answering import require_values
from pgmdsl.query.engines import completed
from pgmdsl.query.results import Instances, Posteriors
from pgmdsl.query.settings import Answered, Provenance, Settings
from pgmdsl.query.situation import Situation, situate
from pgmdsl.relational.frame import World
from pgmdsl.relational.joins import plate_frame
from pgmdsl.relational.skeleton import Skeleton
from pgmdsl.temporal.engine import finite
from pgmdsl.temporal.grouping import NEVER, NO_DELAYS, STATIC, Delays
from pgmdsl.temporal.planning import MOST_STATES, TOO_WIDE, Aim, Budget, Unsuited, plan
from pgmdsl.temporal.slices import is_time_invariant, lags_read, times_of, variable_slices
from pgmdsl.temporal.spanning import delayed_tables
from pgmdsl.temporal.stepping import Rows, after_context

_NONE = np.empty(0, np.int64)


class _Belief(NamedTuple):
    """A table of logarithms for each independent part of the interface."""

    variables: Sequence[tuple[Attribute, Sequence[Array]]]  # by their arguments, since each window has its own ids
    tables: FactorGroup  # its scopes count through `variables`
    log_mass: float  # of all the evidence so far


class FiniteStepper:
    """It raises `Unsuited` if the interface is too wide, and `ImpossibleEvidence`."""

    def __init__(self, template: Template, targets: Sequence[Attribute], settings: Settings) -> None:
        if template.components:
            raise Unsuited("the model has a component, whose normaliser may depend on later slices")
        if any(is_unbounded(each.type) for each in targets):
            raise Unsuited("it is asked about a Real or an Int")
        self._template, self._targets, self._memory = template, targets, settings.memory
        self._lags = {each: 0 for each in targets if not times_of(each.plate)} | lags_read(template)
        # New slices add to the mass of the `given` evidence alone only if they are not made of CPDs.
        lags = {} if template.kind == "bayesian" else self._lags
        self._base_lags = {each: lag for each, lag in lags.items() if not is_unbounded(each.type)}
        self._is_invariant = is_time_invariant(template)
        self._belief: _Belief | None = None
        self._base: _Belief | None = None  # with only the `given` evidence
        self._last: tuple[tuple[int, int], Grounding, Delays] | None = None
        self.log_likelihood = 0.0

    def advance(self, rows: Rows) -> list[Answered]:
        grounding, delays = self._grounding(rows)
        require_values(grounding.world)
        situation = situate(grounding, with_evidence(grounding, no_evidence(grounding.network), rows.stated))
        slices = variable_slices(grounding)
        asked = [_new_rows(grounding.blocks[each], slices, rows.context) for each in self._targets]
        variables = [grounding.blocks[each].first + own for each, own in zip(self._targets, asked)]
        targets, carried = np.concatenate([_NONE, *variables]), _interface(situation, slices, self._lags)
        belief, found = self._step(self._belief, situation, rows.context, targets, carried, delays)
        base = self._base
        if base is None or self._template.kind != "bayesian":
            given = situation.only({"given"})
            base, _ = self._step(base, given, rows.context, _NONE, _interface(given, slices, self._base_lags))
        self._belief, self._base, self.log_likelihood = belief, base, belief.log_mass - base.log_mass
        answers = []
        for attribute, own in zip(self._targets, asked):
            block = grounding.blocks[attribute]
            table, found = np.split(found, [len(own) * len(block.states)])
            about = Instances(block.name, [each.take(own) for each in block.arguments], len(own))
            content = Posteriors(about, block.states, table.reshape(-1, len(block.states)))
            answers.append(Answered(content, Provenance("interface")))
        return answers

    def _grounding(self, rows: Rows) -> tuple[Grounding, Delays]:
        if self._belief is None:
            grounding = ground(self._template, rows.skeleton)
            return grounding, delayed_tables(grounding)
        start, length, _ = rows.skeleton.timeline
        if self._is_invariant and self._last is not None and self._last[0] == (rows.context, length):
            return _moved(self._last[1], rows.skeleton), self._last[2]
        in_time = tuple(factor for factor in self._template.factors if times_of(factor.plate))
        grounding = ground(after_context(replace(self._template, factors=in_time), start + rows.context), rows.skeleton)
        self._last = (rows.context, length), grounding, delayed_tables(grounding)
        return self._last[1:]

    def _step(
        self,
        belief: _Belief | None,
        situation: Situation,
        context: int,
        targets: Ints,
        carried: Ints,
        delays: Delays = NO_DELAYS,
    ) -> tuple[_Belief, Floats]:
        grounding, slices = situation.grounding, variable_slices(situation.grounding)
        is_old = slices < (STATIC if belief is None else context)
        if belief is not None:
            factors = without(situation.factors, cpds_of(situation.factors, np.flatnonzero(is_old)))
            situation = situation._replace(factors=append(factors, factors.sizes[:0], [_placed(belief, grounding)]))
        needed = np.concatenate([targets, carried])
        situation = completed(finite(situation, needed), needed, self._memory)
        factors, states = situation.factors, situation.states
        places = _independent_parts(situation, carried)
        scopes, hidden, bounds = np.append(carried, -1)[places], states[targets] < 0, offsets(factors.sizes[targets])
        sizes = np.where(scopes < 0, 1, factors.sizes[scopes]).prod(axis=1, dtype=np.float64)
        if sizes.max(initial=0) > MOST_STATES:
            raise Unsuited(TOO_WIDE)
        starts = offsets(sizes.astype(np.int64))
        probes = np.full((np.count_nonzero(hidden), scopes.shape[1]), -1)
        probes[:, 0] = targets[hidden]
        last = Delays(len(factors.role) + len(probes) + np.arange(len(scopes)), np.full(len(scopes), NEVER))
        probes = np.vstack([probes, scopes])
        course = plan(factors, states, slices, probes, Aim.FILTER, Budget(self._memory), delays.joined(last))
        # An earlier variable that no factor uses any more has been summed out already.
        course = course._replace(untouched=np.setdiff1d(course.untouched, np.flatnonzero(is_old)))
        sinks = np.concatenate([bounds[:-1][hidden], bounds[-1] + starts[:-1]])
        log_mass, logs = course.passes(sinks).posteriors(bounds[-1] + starts[-1], in_logs=True)
        found = np.exp(logs[: bounds[-1]])
        found[bounds[:-1][~hidden] + states[targets[~hidden]]] = 1
        tables = FactorGroup(Role.POTENTIAL, places, np.arange(len(places)), starts[:-1], logs[bounds[-1] :])
        return _Belief(_named(carried, grounding), tables, log_mass + (belief.log_mass if belief else 0)), found


def _interface(situation: Situation, slices: Ints, lags: Mapping[Attribute, int]) -> Ints:
    """The open variables of these attributes that are static, or that later slices may read. They ascend."""
    is_carried, length = np.zeros(len(slices), np.bool_), situation.grounding.world.skeleton.timeline.length
    for attribute, lag in lags.items():
        block = situation.grounding.blocks[attribute]
        own = slice(block.first, block.first + block.size)
        is_carried[own] = (slices[own] == STATIC) | (slices[own] >= length - lag)
    return np.flatnonzero(is_carried & (situation.states[: len(slices)] < 0))


def _new_rows(block: Block, slices: Ints, context: int) -> Ints:
    own = slices[block.first : block.first + block.size]
    return np.flatnonzero((own == STATIC) | (own >= context))


def _moved(grounding: Grounding, skeleton: Skeleton) -> Grounding:
    """The same factors, on later slices."""
    blocks, labels = {}, skeleton.labels(TIME)
    for attribute, block in grounding.blocks.items():
        pairs = zip(attribute.arguments, block.arguments)
        arguments = (each._replace(labels=labels) if binder.type == TIME else each for binder, each in pairs)
        blocks[attribute] = block._replace(arguments=tuple(arguments))
    network = replace(grounding.network, blocks=tuple(blocks.values()))
    vars(network)["factors"] = grounding.network.factors
    return replace(grounding, world=World(skeleton, tables=grounding.world.tables), blocks=blocks, network=network)


def _named(variables: Ints, grounding: Grounding) -> list[tuple[Attribute, list[Array]]]:
    named = []
    for attribute, block in grounding.blocks.items():
        if len(rows := variables[(variables >= block.first) & (variables < block.first + block.size)] - block.first):
            frame = plate_frame(attribute.plate, grounding.world)
            named.append((attribute, [frame[binder.slot][rows] for binder in attribute.arguments] or [rows]))
    return named


def _placed(belief: _Belief, grounding: Grounding) -> FactorGroup:
    ids = (
        grounding.blocks[attribute].first + instances(attribute, arguments, len(arguments[0]), grounding.world)
        for attribute, arguments in belief.variables
    )
    return belief.tables._replace(scopes=np.concatenate([*ids, [-1]]).astype(np.int32)[belief.tables.scopes])


def _independent_parts(situation: Situation, carried: Ints) -> Ints:
    """A row for each part, with its places among the carried variables and then -1."""
    factors, is_needed = situation.factors, situation.states >= 0
    kept, is_needed[carried] = factors.role != Role.DELETED, True
    relevance.drop_barren(factors, kept, is_needed)
    labels = relevance.component_labels(factors, kept, situation.states.astype(np.int64))[carried]
    lengths = np.unique(labels, return_counts=True)[1]
    places, parts = np.full((len(lengths), lengths.max(initial=1)), -1), owners(lengths)
    places[parts, np.arange(len(parts)) - offsets(lengths)[parts]] = np.argsort(labels, kind="stable")
    return places
