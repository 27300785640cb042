"""The data of a fit in shards whose scores add up, here or on a cluster: some worlds, or a run of rows."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from operator import add

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.cases.batch import ImpossibleCase, unshared
from pgmdsl.cases.spreading import Cluster, Spread, even_slices, shares
from pgmdsl.cases.stacking import Stacking
from pgmdsl.cases.table import Cases
from pgmdsl.ground.evidence import with_evidence
from pgmdsl.learn.objectives.case_counts import case_counter
from pgmdsl.learn.objectives.objective import Batched
from pgmdsl.learn.sources import ImpossibleData, Score, Source, Traits
from pgmdsl.learn.summed import Summed
from pgmdsl.learn.tracing.graph import Untraceable
from pgmdsl.learn.tracing.tracer import bare_situation
from pgmdsl.learn.world import World
from pgmdsl.query.situation import situate


class Sharded:
    """Each source is made where its shard lives, and stays there."""

    def __init__(self, makers: Sequence[Callable[[], Source]], cluster: Cluster | None) -> None:
        self._work = Spread(makers, lambda make: make(), cluster)
        self.traits: Traits = reduce(add, self._work.map(lambda source: source.traits))

    def score(self, values: Floats, detail: bool = False) -> Score:
        return reduce(add, self._work.map(_score, values, detail))


def _score(source: Source, values: Floats, detail: bool) -> Score:
    return source.score(values, detail)


def of_worlds(worlds: Sequence[World], cluster: Cluster | None, objective: str) -> Source:
    worlds = [replace(world) for world in worlds] if cluster else worlds  # A trace does not travel.
    return Sharded([partial(Summed, worlds[own], objective) for own in shares(len(worlds), cluster)], cluster)


class OfRows(Sharded):
    def __init__(self, world: World, cases: Cases, cluster: Cluster | None, objective: str) -> None:
        self._cases, bare = cases, bare_situation(world.instance)
        if (bare.states >= 0).any():
            try:
                unshared(cases.findings(bare.grounding), bare.states)
            except ImpossibleCase as clash:
                stated = cases.evidence(clash.case, world.instance.skeleton)
                situate(bare.grounding, with_evidence(bare.grounding, bare.evidence, stated))  # raises
        runs = [(0, cases)]
        if cluster:
            runs = [(own.start, cases.take(own).portable()) for own in even_slices(cases.count, cluster.tasks)]
        super().__init__([partial(_of_run, replace(world), *run, objective) for run in runs], cluster)

    def score(self, values: Floats, detail: bool = False) -> Score:
        try:
            return super().score(values, detail)
        except ImpossibleCase as impossible:
            raise ImpossibleData.of("this case", self._cases.locate(impossible.case, None)) from None


def _of_run(world: World, first: int, cases: Cases, objective: str) -> Source:
    """`first` is the place of the first of these cases among all."""
    if not world.instance.template.has_reals:
        grounding = bare_situation(world.instance).grounding
        findings, observed = cases.findings(grounding), np.zeros(grounding.network.named_count, np.bool_)
        observed[findings.variables] = True
        counter = partial(case_counter, findings, first, world.settings)
        with suppress(Untraceable):
            is_complete = bool(findings.codes.min(initial=0) >= 0)
            return world.source(objective, cases=Batched(cases.count, observed, counter, is_complete))
    return stacked(world, cases).source(objective)


def stacked(world: World, cases: Cases) -> World:
    return replace(world, instance=Stacking(world.instance, cases).instance)
