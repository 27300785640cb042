"""The data of a fit in shards, whose scores add up: worlds, or runs of rows."""

import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.cases.batch import ImpossibleCase, unshared
from pgmdsl.cases.querying import in_world
from pgmdsl.cases.spreading import Cluster, Spread, even_slices
from pgmdsl.cases.stacking import Stacking
from pgmdsl.cases.table import Cases
from pgmdsl.diagnostics import Diagnostic, PgmError
from pgmdsl.ground.evidence import with_evidence
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.learn.case_counts import case_counter
from pgmdsl.learn.choosing import source_of
from pgmdsl.learn.graph import Untraceable
from pgmdsl.learn.imported import TableSource
from pgmdsl.learn.objective import Batched
from pgmdsl.learn.params import Params
from pgmdsl.learn.sources import IMPOSSIBLE_HINT, OutOfRange, Score, Source, Traits
from pgmdsl.learn.tracing import bare_situation
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Settings
from pgmdsl.query.situation import situate


class Aim(NamedTuple):
    params: Params
    settings: Settings
    is_of_tables: bool  # whether the params are an imported network's tables
    objective: str

    def of_instance(self, instance: Instance) -> Source:
        if self.is_of_tables:
            return TableSource(instance, self.params, self.settings, None)
        return source_of(instance, self.params, self.settings, None, self.objective)

    def of_cases(self, instance: Instance, cases: Cases) -> Source:
        if self.is_of_tables or not instance.template.has_reals:
            grounding = bare_situation(instance).grounding
            findings, observed = cases.findings(grounding), np.zeros(grounding.network.named_count, np.bool_)
            observed[findings.variables] = True
            counter = partial(case_counter, findings, self.settings)
            batched = Batched(cases.count, observed, counter, bool(findings.codes.min(initial=0) >= 0))
            if self.is_of_tables:
                return TableSource(instance, self.params, self.settings, batched)
            try:
                return source_of(instance, self.params, self.settings, batched, self.objective)
            except Untraceable:
                pass
        return self.of_instance(Stacking(instance, cases).instance)


class Shard(NamedTuple):
    instance: Instance
    place: str | int  # a world's name, or the first of these cases
    cases: Cases | None = None


class ImpossibleData(PgmError, ImpossibleEvidence):
    """The fit may try other values of the params. If it has none left, this is the error."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        self.args = self.diagnostics = diagnostics
        self.variables = np.empty(0, np.int64)


class Sharded:
    def __init__(self, shards: Sequence[Shard], aim: Aim, cluster: Cluster | None, cases: Cases | None = None) -> None:
        self._work, self._cases = Spread(shards, partial(_prepared, aim), cluster), cases
        self.traits: Traits = reduce(operator.add, self._work.map(_traits))

    @staticmethod
    def of_rows(instance: Instance, cases: Cases, aim: Aim, cluster: Cluster | None) -> "Sharded":
        bare = bare_situation(instance)
        if (bare.states >= 0).any():
            try:
                unshared(cases.findings(bare.grounding), bare.states)
            except ImpossibleCase as clash:
                stated = cases.evidence(clash.case, instance.skeleton)
                situate(bare.grounding, with_evidence(bare.grounding, bare.evidence, stated))  # raises
        if cluster is None:
            return Sharded([Shard(instance, 0, cases)], aim, None, cases)
        runs = even_slices(cases.count, cluster.tasks)
        return Sharded([Shard(instance, own.start, cases.take(own).portable()) for own in runs], aim, cluster, cases)

    def score(self, values: Floats, detail: bool = False) -> Score:
        try:
            scores = self._work.map(_score, values, detail)
        except ImpossibleCase as impossible:
            assert self._cases is not None
            message = "this case has probability zero at the initial values of the params"
            raise ImpossibleData(
                Diagnostic(self._cases.locate(impossible.case, None), message, IMPOSSIBLE_HINT)
            ) from None
        for failure in (each for each in scores if isinstance(each, OutOfRange)):
            raise failure
        return reduce(operator.add, (each for each in scores if isinstance(each, Score)))


def _prepared(aim: Aim, shard: Shard) -> tuple[str | int, Source]:
    if shard.cases is not None:
        return shard.place, aim.of_cases(shard.instance, shard.cases)
    with in_world(str(shard.place)):
        return shard.place, aim.of_instance(shard.instance)


def _traits(state: tuple[str | int, Source]) -> Traits:
    return state[1].traits


def _score(state: tuple[str | int, Source], values: Floats, detail: bool) -> Score | OutOfRange:
    place, source = state
    try:
        return source.score(values, detail)
    except OutOfRange as failure:
        return failure
    except ImpossibleEvidence as impossible:
        if isinstance(place, str):
            message = f"the world `{place}` has probability zero at the initial values of the params"
            raise ImpossibleData(Diagnostic(None, message, IMPOSSIBLE_HINT)) from None
        if isinstance(impossible, ImpossibleCase):
            raise ImpossibleCase(place + impossible.case) from None
        raise
