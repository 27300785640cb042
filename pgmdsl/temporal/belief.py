"""The streaming filter for finite hidden state. Between calls it keeps only the posterior of the interface."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, offsets, runs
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
from pgmdsl.temporal import sharing
from pgmdsl.temporal.engine import finite
from pgmdsl.temporal.grouping import NEVER, NO_DELAYS, STATIC, Delays
from pgmdsl.temporal.planning import Aim, Budget, Unsuited, joint_sizes, plan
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
        sizes, states = situation.factors.sizes[targets], situation.states[targets]
        job = _Job(situation, targets[states < 0], carried, delays, np.flatnonzero(is_old))
        may_share = np.isin(np.arange(len(slices)), carried) & (slices == STATIC)
        budget = Budget(self._memory)
        hidden, tables, log_mass = sharing.narrowest(situation, may_share, budget, job.together, job.apart)
        found, starts = np.zeros(sizes.sum()), offsets(sizes)[:-1]
        found[runs(starts[states < 0], sizes[states < 0])] = hidden
        found[(starts + states)[states >= 0]] = 1
        tables = tables._replace(scopes=np.where(tables.scopes < 0, -1, np.searchsorted(carried, tables.scopes)))
        return _Belief(_named(carried, grounding), tables, log_mass + (belief.log_mass if belief else 0)), found


_Outcome: TypeAlias = tuple[Floats, FactorGroup, float]  # the targets' posteriors, the interface's, and the log mass


class _Job(NamedTuple):
    """One pass over a window."""

    situation: Situation
    targets: Ints  # open ones
    carried: Ints
    delays: Delays
    gone: Ints  # Earlier variables. One that no factor uses any more has been summed out already.

    def together(self, budget: Budget) -> _Outcome:
        (grounding, _, factors, states), parts = self.situation[:4], self._parts(_NONE, budget)
        probes, delays = self._probes(parts)
        course = plan(factors, states, variable_slices(grounding), probes, Aim.FILTER, budget, delays)
        starts = offsets(joint_sizes(factors.sizes, probes))
        log_mass, logs = course.without(self.gone).passes(starts[:-1]).posteriors(starts[-1], in_logs=True)
        first, starts = starts[len(self.targets)], starts[len(self.targets) : -1]
        tables = FactorGroup(Role.POTENTIAL, parts, np.arange(len(parts)), starts - first, logs[first:])
        return np.exp(logs[:first]), tables, log_mass

    def apart(self, shared: Ints, budget: Budget) -> _Outcome:
        probes, delays = self._probes(self._parts(shared, budget))
        joints = sharing.filtered(self.situation, probes, shared, budget, delays, self.gone)
        asked, parts = map(joints.take, np.split(np.arange(len(probes)), [len(self.targets)]))
        return asked.marginals(self.targets), parts.product(), joints.log_mass

    def _parts(self, shared: Ints, budget: Budget) -> Ints:
        """A row for each set of carried variables that is independent given the shared ones, filled with -1."""
        factors, states = self.situation.factors, self.situation.states.astype(np.int64)
        kept, is_needed = factors.role != Role.DELETED, states >= 0
        is_needed[self.carried], states[shared] = True, 0
        relevance.drop_barren(factors, kept, is_needed)
        labels = relevance.component_labels(factors, kept, states)[self.carried]
        distinct, rows = np.unique(labels, return_inverse=True)
        parts, _ = sharing.in_rows(rows, self.carried, len(distinct))
        joint_sizes(factors.sizes, parts, budget.widest)  # which refuses a wide one
        return parts

    def _probes(self, parts: Ints) -> tuple[Ints, Delays]:
        """The targets, and then the parts, which see all the evidence."""
        probes = np.full((len(self.targets), parts.shape[1]), -1)
        probes[:, 0], first = self.targets, len(self.situation.factors.role) + len(probes)
        last = Delays(first + np.arange(len(parts)), np.full(len(parts), NEVER))
        return np.vstack([probes, parts]), self.delays.joined(last)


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
