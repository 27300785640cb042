"""Filtering by its definition: any engine, run on the network as it is cut at each slice."""

from collections.abc import Iterator, Sequence

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints, offsets, runs
from pgmdsl.infer import exact
from pgmdsl.infer.choose import Chooser
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.model.types import is_unbounded
from pgmdsl.network.factors import Role, without
from pgmdsl.query import answering
from pgmdsl.query.engines import Engine, completed
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Answered, Settings
from pgmdsl.query.situation import Situation
from pgmdsl.temporal.engine import finite
from pgmdsl.temporal.grouping import NEVER, STATIC, factor_slices
from pgmdsl.temporal.planning import Unsuited, with_probes
from pgmdsl.temporal.slices import variable_slices
from pgmdsl.temporal.spanning import delayed_terms

_SECONDS_PER_FACTOR, _SECONDS_PER_CELL = 5e-7, 1e-9  # for the average cut
_USUAL_SECONDS = 60


def answer(instance: Instance, query: Query, settings: Settings, is_exact: bool = False) -> Answered:
    """If it `is_exact`, it raises `Unsuited` unless the junction trees of all the cuts fit, in memory and in time."""
    query = query._replace(kind="P")
    if is_about_numbers(query) if is_exact else instance.template.has_reals:
        from pgmdsl.temporal import hybrid_cuts

        return hybrid_cuts.answer(instance, query, settings, is_exact)
    engine = _CuttingExactly(settings._replace(method="exact")) if is_exact else _Cutting(settings)
    return Answered(answering.answer(instance.grounding, instance.evidence, query, engine), engine.provenance)


def is_about_numbers(query: Query) -> bool:
    return any(is_unbounded(each.type) if isinstance(each, Attribute) else each.is_hybrid for each in query.targets)


def cuts(situation: Situation, asked: Sequence[Ints], chooser: Chooser) -> Iterator[tuple[Situation, list[Ints]]]:
    """Each cut, with the rows of each matrix of variables whose latest slice it is."""
    slices, factors, owner = variable_slices(situation.grounding), situation.factors, np.arange(len(situation.states))
    for block in (block for block in situation.network.blocks if block.shape):
        owner[block.elements(np.arange(block.size))] = block.variables[:, None]
    probed = factors
    for variables in asked:
        probed = with_probes(probed, owner[variables])
    times = factor_slices(probed, probed.role != Role.DELETED, slices, delayed_terms(situation.grounding))
    times, wanted = times[: len(factors.role)], np.where(times == STATIC, NEVER, times)[len(factors.role) :]
    is_known = situation.states >= 0
    if situation.values is not None:
        is_known[np.flatnonzero(np.isnan(situation.values) & (factors.sizes[: len(situation.values)] == 1))] = False
    wanted[np.concatenate([is_known[variables].all(axis=1) for variables in asked])] = NEVER  # so they share one cut
    slices[situation.evidence.forced] = STATIC
    slices, distinct = np.append(slices, np.full(len(owner) - len(slices), STATIC))[owner], np.unique(wanted).tolist()
    parts = np.split(wanted, np.cumsum([len(variables) for variables in asked])[:-1])
    for number, cut in enumerate(distinct):
        progress.report(f"filtering slice {number + 1:,} of {len(distinct):,}")
        chooser.calls_left, is_later, values = len(distinct) - number, slices > cut, situation.values
        earlier = situation._replace(
            factors=without(factors, np.flatnonzero((factors.role == Role.POTENTIAL) & (times > cut))),
            states=np.where(is_later, np.int32(-1), situation.states),
            values=None if values is None else np.where(is_later[: len(values)], np.nan, values),
        )
        yield earlier, [np.flatnonzero(part == cut) for part in parts]


class _Cutting(Engine):
    def marginals(self, situation: Situation, targets: Ints) -> Floats:
        sizes = situation.factors.sizes[targets]
        bounds = offsets(sizes)
        output = np.empty(bounds[-1])
        for earlier, (own,) in cuts(situation, [targets[:, None]], self.chooser):
            output[runs(bounds[own], sizes[own])] = super().marginals(earlier, targets[own])
        return output


class _CuttingExactly(_Cutting):
    def marginals(self, situation: Situation, targets: Ints) -> Floats:
        ready = completed(finite(situation, targets), targets, self.memory)
        whole = exact.explain(ready.factors, ready.states, targets, exact.Goal.MARGINALS, self.memory)
        count = min(len(targets), situation.grounding.world.skeleton.timeline.length)
        seconds = count * (len(ready.factors.role) * _SECONDS_PER_FACTOR + whole.cost.cells * _SECONDS_PER_CELL)
        if not whole.fits or seconds > (self.chooser.time_limit or _USUAL_SECONDS):
            raise Unsuited("its cuts are too many or too wide")
        return super().marginals(situation, targets)
