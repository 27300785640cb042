"""Filtering by its definition: any engine, run on the network as it is cut at each slice."""

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints, offsets, runs
from pgmdsl.model.template import Query
from pgmdsl.network.factors import Role, without
from pgmdsl.query import answering
from pgmdsl.query.engines import Engine
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Answered, Settings
from pgmdsl.query.situation import Situation
from pgmdsl.temporal.grouping import NEVER, STATIC, factor_slices
from pgmdsl.temporal.planning import with_probes
from pgmdsl.temporal.slices import variable_slices


def answer(instance: Instance, query: Query, settings: Settings) -> Answered:
    """The last resort for `filter`."""
    engine = _Cutting(settings)
    content = answering.answer(instance.grounding, instance.evidence, query._replace(kind="P"), engine)
    return Answered(content, engine.provenance)


class _Cutting(Engine):
    def marginals(self, situation: Situation, targets: Ints) -> Floats:
        slices, factors = variable_slices(situation.grounding), situation.factors
        probed = with_probes(factors, targets[:, None])
        times, cuts = np.split(factor_slices(probed, probed.role != Role.DELETED, slices), [len(factors.role)])
        cuts[cuts == STATIC] = NEVER
        slices[situation.evidence.forced] = STATIC
        sizes = factors.sizes[targets]
        bounds = offsets(sizes)
        output = np.empty(bounds[-1])
        distinct = np.unique(cuts).tolist()
        for number, cut in enumerate(distinct):
            self.chooser.calls_left = len(distinct) - number
            progress.report(f"filtering slice {number + 1:,} of {len(distinct):,}")
            states, own = situation.states.copy(), np.flatnonzero(cuts == cut)
            states[np.flatnonzero(slices > cut)] = -1
            earlier = without(factors, np.flatnonzero((factors.role == Role.POTENTIAL) & (times > cut)))
            found = super().marginals(situation._replace(factors=earlier, states=states), targets[own])
            output[runs(bounds[own], sizes[own])] = found
        return output
