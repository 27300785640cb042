"""Filtering by its definition, in a network with numbers."""

import numpy as np

from pgmdsl.arrays import offsets, runs
from pgmdsl.continuous import answering
from pgmdsl.continuous.engine import HybridEngine
from pgmdsl.continuous.polynomials import NotExact
from pgmdsl.continuous.questions import Findings, Question
from pgmdsl.model.template import Query
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Answered, Settings
from pgmdsl.query.situation import Situation
from pgmdsl.temporal.cuts import cuts
from pgmdsl.temporal.planning import Unsuited

_MOST_FACTORS = 5e6  # in all the cuts of an exact answer


def answer(instance: Instance, query: Query, settings: Settings, is_exact: bool) -> Answered:
    """An exact answer suits a few numbers that were not observed, such as forecasts. Otherwise it raises `Unsuited`."""
    engine = _Cutting(settings, may_sample=not is_exact)
    try:
        return Answered(answering.answer(instance.grounding, instance.evidence, query, engine), engine.provenance)
    except NotExact as failure:
        raise Unsuited(failure.reason) from None


class _Cutting(HybridEngine):
    def findings(self, situation: Situation, question: Question) -> Findings:
        work = np.count_nonzero(situation.states[question.variables] < 0) * len(situation.factors.role)
        if work > _MOST_FACTORS and not self.may_sample:
            raise Unsuited("its cuts are too many")
        finite, groups, signs, _ = question
        sizes = situation.factors.sizes[finite]
        bounds, moments = offsets(sizes), [(np.empty(g.shape), np.empty((*g.shape, g.shape[1]))) for g in groups]
        whole = Findings(np.empty(bounds[-1]), moments, np.empty((len(signs), 3)))
        for earlier, (own, signed, *rows) in cuts(situation, [finite[:, None], signs[:, None], *groups], self.chooser):
            members = [group[each] for group, each in zip(groups, rows)]
            part = question._replace(finite=finite[own], groups=members, signs=signs[signed])
            found = super().findings(earlier, part)
            whole.marginals[runs(bounds[own], sizes[own])], whole.signs[signed] = found.marginals, found.signs
            for (means, covariances), each, own_moments in zip(moments, rows, found.moments):
                means[each], covariances[each] = own_moments
        return whole
