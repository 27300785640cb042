"""Filtering by its definition, in a network with numbers."""

import numpy as np

from pgmdsl.arrays import offsets, runs
from pgmdsl.continuous import answering
from pgmdsl.continuous.engine import HybridEngine
from pgmdsl.continuous.questions import Findings, Question
from pgmdsl.model.template import Query
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Answered, Settings
from pgmdsl.query.situation import Situation
from pgmdsl.temporal.cuts import cuts


def answer(instance: Instance, query: Query, settings: Settings) -> Answered:
    engine = _Cutting(settings)
    return Answered(answering.answer(instance.grounding, instance.evidence, query, engine), engine.provenance)


class _Cutting(HybridEngine):
    def findings(self, situation: Situation, question: Question) -> Findings:
        finite, groups, signs = question
        sizes = situation.factors.sizes[finite]
        bounds, moments = offsets(sizes), [(np.empty(g.shape), np.empty((*g.shape, g.shape[1]))) for g in groups]
        whole = Findings(np.empty(bounds[-1]), moments, np.empty((len(signs), 3)))
        for earlier, (own, signed, *rows) in cuts(situation, [finite[:, None], signs[:, None], *groups], self.chooser):
            part = Question(finite[own], [group[each] for group, each in zip(groups, rows)], signs[signed])
            found = super().findings(earlier, part)
            whole.marginals[runs(bounds[own], sizes[own])], whole.signs[signed] = found.marginals, found.signs
            for (means, covariances), each, own_moments in zip(moments, rows, found.moments):
                means[each], covariances[each] = own_moments
        return whole
