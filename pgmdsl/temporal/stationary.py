"""The long-run distribution of an attribute: the limit of its predictions, averaged over time."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, sums_by
from pgmdsl.data.dataset import Statement, Values
from pgmdsl.diagnostics import Span, error
from pgmdsl.infer import indexing, relevance
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query, Template
from pgmdsl.model.types import TIME, is_unbounded
from pgmdsl.network.factors import Role, freed, numbered
from pgmdsl.network.network import Argument
from pgmdsl.query.answering import require_values
from pgmdsl.query.engines import Engine
from pgmdsl.query.failures import explained
from pgmdsl.query.instance import Instance
from pgmdsl.query.results import Distribution, Instances, Posteriors
from pgmdsl.query.settings import Answered, Provenance, Settings
from pgmdsl.query.situation import Situation, situate
from pgmdsl.relational.skeleton import Timeline
from pgmdsl.temporal.feed import static_values
from pgmdsl.temporal.slices import is_time_invariant, longest_lag, shifted, times_of, variable_slices

MOST_CHAIN_STATES = 2048
_MOST_CELLS = 2**22
_HUGE = 1e100


def answer(instance: Instance, query: Query, settings: Settings) -> Answered:
    attribute = _target(instance.template, query)
    chains = _Chains(instance, query, settings)
    block = chains.short.grounding.blocks[attribute]
    rows = np.flatnonzero(chains.slices[block.variables] == chains.last)
    with explained(chains.short, query.span):
        found = [chains.long_run(int(block.first + row)) for row in rows]
    table = np.array([chances for chances, _ in found]).reshape(len(rows), len(block.states))
    classes = max((count for _, count in found), default=1)
    provenance = Provenance("interface", True, {"closed_classes": classes} if classes > 1 else {})
    others = [each.take(rows) for each, binder in zip(block.arguments, attribute.arguments) if binder.type != TIME]
    if others or not len(rows):
        return Answered(Posteriors(Instances(block.name, others, len(rows)), block.states, table), provenance)
    return Answered(Distribution([Argument(block.name, block.states, np.arange(table.size))], table[0]), provenance)


def _target(template: Template, query: Query) -> Attribute:
    target = query.targets[0]
    if not isinstance(target, Attribute) or not times_of(target.plate):
        raise error(query.span, "`stationary` takes a dynamic attribute", "name it with no arguments: `stationary(X)`")
    if is_unbounded(target.type):
        raise error(query.span, "`stationary` takes a finite attribute", "ask for a far slice instead, with `--steps`")
    if not is_time_invariant(template):
        hint = "its slices must be alike: use `t` only in `first(t)` and to read `X(t - k)`"
        raise error(query.span, "this model changes with time, so it has no stationary distribution", hint)
    with_cpds = {cpd.attribute for cpd in template.cpds}
    spans = [each.span for each in template.factors if times_of(each.plate)]
    for span in spans + [each.span for each in template.attributes if times_of(each.plate) and each not in with_cpds]:
        raise error(span, "`stationary` needs a Markov chain, made of CPDs alone", "give each dynamic attribute a CPD")
    return target


class _Chains:
    """For each variable of a slice, the Markov chain of the earlier variables that it depends on."""

    def __init__(self, instance: Instance, query: Query, settings: Settings) -> None:
        if (stated := instance.stated) is None:
            raise error(query.span, "`stationary` cannot follow a retraction", "ground the model again")
        self._instance, self._span, self._engine = instance, query.span, Engine(settings._replace(method="exact"))
        self._stated = [*stated, *map(Statement, query.conditions)]
        self.last = 2 * (longest_lag(instance.template) or 0)
        self.short = self._situation(self.last + 1, static_values(self._stated, instance.skeleton))
        self._long: Situation | None = None
        self.slices = variable_slices(self.short.grounding)
        self._next = shifted(self.short.grounding, self.short.grounding, 1)
        self._step = self.short._replace(factors=freed(self.short.factors, np.flatnonzero(self.slices < self.last)))

    def _situation(self, length: int, stated: Sequence[Values | Statement]) -> Situation:
        skeleton = self._instance.skeleton
        start, _, labels = skeleton.timeline
        labels = None if labels is None else labels.extend_constant("later", length)[:length]
        instance = Instance.of(
            self._instance.template, replace(skeleton, timeline=Timeline(start, length, labels)), stated
        )
        require_values(instance.grounding.world)
        return situate(instance.grounding, instance.evidence)

    def long_run(self, target: int) -> tuple[Floats, int]:
        """The distribution, and the number of closed classes that the chain may end in."""
        progress.report(f"finding the stationary distribution of {self.short.network.block_of(target).name}")
        old = self._state_of(target)
        new = [int(self._next[each]) for each in old]
        variables = list(dict.fromkeys([*old, *new, target]))
        sizes = self.short.factors.sizes[variables].tolist()
        count = prod(sizes[: len(old)])
        _require_small(count, prod(sizes), self._span)
        joint = self._joint(self._step, variables) * count
        states, cells = dict(zip(variables, np.unravel_index(np.arange(len(joint)), sizes))), np.arange(len(joint))
        source = cells // (len(joint) // count)
        destination = np.ravel_multi_index([states[each] for each in new], sizes[: len(old)]) if old else source
        reduced = _Reduction(sums_by(source * count + destination, joint, count * count).reshape(count, count))
        weights = reduced.weights(self._start(old)) if len(reduced.roots) > 1 else np.ones(1)
        chances = sums_by(states[target], reduced.stationary(weights)[source] * joint, sizes[variables.index(target)])
        return chances / chances.sum(), int(np.count_nonzero(weights))

    def _state_of(self, target: int) -> list[int]:
        """The open variables before the last slice that the target and their own successors depend on."""
        factors, is_needed = self._step.factors, np.zeros(len(self.short.states), np.bool_)
        is_needed[target], count = True, 0
        while np.count_nonzero(is_needed) > count:
            kept, count = factors.role != Role.DELETED, int(np.count_nonzero(is_needed))
            relevance.drop_barren(factors, kept, is_needed)
            is_needed[indexing.scopes_of(factors, np.flatnonzero(kept))[0]] = True
            old = np.flatnonzero((is_needed & (self.short.states < 0))[: len(self.slices)] & (self.slices < self.last))
            is_needed[self._next[old]] = True
        return old.tolist()

    def _start(self, old: list[int]) -> Floats:
        """The chain's state some slices after all the evidence."""
        seen = self._instance.skeleton.timeline.length
        self._long = self._long or self._situation(seen + self.last + 1, self._stated)
        with explained(self._long, self._span):
            return self._joint(self._long, shifted(self.short.grounding, self._long.grounding, seen)[old].tolist())

    def _joint(self, situation: Situation, variables: list[int]) -> Floats:
        factors, states, joint = numbered(situation.factors, situation.states, np.array([variables], np.int64))
        return self._engine.marginals(situation._replace(factors=factors, states=states), joint)


def _require_small(states: int, cells: int, span: Span) -> None:
    if states > MOST_CHAIN_STATES or cells > _MOST_CELLS:
        limits = f"the limits are {MOST_CHAIN_STATES:,} and {_MOST_CELLS:,}"
        message = f"this chain has {states:,} states and {cells:,} transitions; {limits}"
        raise error(span, message, "ask for a far slice instead, with `--steps`")


class _Reduction:
    """State reduction, after Grassmann, Taksar and Heyman. It never subtracts, so tiny rates keep their digits.

    States are taken out of the chain one by one. What cannot be taken out is one root in each closed class.
    """

    def __init__(self, transitions: Floats) -> None:
        self._size, self.roots = len(transitions), list[int]()
        self._removed: list[tuple[int, Floats, Floats]] = []  # a state, where it leads, and its visits by origin
        for state in range(self._size):
            transitions[state, state] = 0
            if not (leaving := transitions[state].sum()):
                self.roots.append(state)
                continue
            onward, arriving = transitions[state] / leaving, transitions[:, state].copy()
            transitions[state] = transitions[:, state] = 0
            origins, first = np.flatnonzero(arriving), int(np.argmax(onward > 0))
            transitions[origins, first:] += arriving[origins, None] * onward[first:]
            self._removed.append((state, onward, arriving / leaving))

    def weights(self, start: Floats) -> Floats:
        """The chance of ending in each root's class."""
        for state, onward, _ in self._removed:
            start = start + start[state] * onward
        return start[self.roots]

    def stationary(self, weights: Floats) -> Floats:
        visits, classes = np.zeros(self._size), np.zeros(self._size, np.int64)
        visits[self.roots], classes[self.roots] = 1, np.arange(len(self.roots))
        for state, _, by_origin in reversed(self._removed):
            visits[state], classes[state] = visits @ by_origin, classes[np.argmax(visits * by_origin)]
            if visits[state] > _HUGE:
                visits[classes == classes[state]] /= visits[state]
        return visits * (weights / sums_by(classes, visits, len(self.roots)))[classes]
