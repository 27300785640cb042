"""The factors whose tables say nothing of the model, since they only stand in for it."""

import numpy as np

from pgmdsl.arrays import Mask
from pgmdsl.model import expressions as ex
from pgmdsl.query.situation import Situation


def opaque_factors(situation: Situation) -> Mask:
    """Those of a CPD that is too wide for a table, and of a statement that reads a param with no value."""
    grounding, template = situation.grounding, situation.grounding.template
    is_opaque = np.zeros(len(situation.factors.role), bool)
    spans = [cpd.attribute.span for cpd in grounding.outlined]
    if unset := grounding.world.unset:
        statements = [(cpd.attribute.span, cpd.value) for cpd in template.cpds]
        for span, value in statements + [(factor.span, factor.value) for factor in template.factors]:
            spans += [span] * any(isinstance(part, ex.Lookup) and part.table in unset for part in value.walk())
    first = 0
    for part in situation.network.parts if spans else ():
        count = sum(len(group.scopes) for group in part.groups)
        is_opaque[first : first + count] = part.span in spans
        first += count
    return is_opaque
