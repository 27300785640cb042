"""Grounding some CPDs again, with the observed parents taken as known.

That makes a logistic CPD with many observed parents small, and drops the parents that an observed selector or
condition passes over.
"""

from collections.abc import Sequence

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Ints
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.grounding import add_cpds, faults_as_errors
from pgmdsl.model import expressions as ex
from pgmdsl.model.template import Cpd
from pgmdsl.network.factors import append, cpd_of_each, without
from pgmdsl.query.relevance import needed_variables
from pgmdsl.query.situation import Situation
from pgmdsl.relational.joins import plate_frame


def specialised(situation: Situation, cpds: Sequence[Cpd], targets: Ints) -> Situation:
    """An instance that the query cannot depend on keeps the CPD that it had."""
    if not cpds:
        return situation
    grounding, factors = situation.grounding, situation.factors
    builder = Builder(grounding.world, grounding.blocks, len(factors.sizes))
    builder.known_states, cpd_of, needed = situation.states, cpd_of_each(factors), needed_variables(situation, targets)
    replaced = []
    with faults_as_errors():
        for cpd in cpds:
            progress.report(f"grounding {cpd.attribute.name} for this evidence")
            variables = grounding.blocks[cpd.attribute].variables
            is_wanted = needed[variables] & (cpd_of[variables] >= 0)
            if is_wanted.any():
                add_cpds(
                    cpd, plate_frame(cpd.attribute.plate, builder.world).where(is_wanted), variables[is_wanted], builder
                )
                replaced.append(cpd_of[variables[is_wanted]])
    factors = append(without(factors, np.concatenate([cpd_of[:0], *replaced])), builder.helper_sizes, builder.groups)
    unobserved = np.full(len(builder.helper_sizes), -1, np.int32)
    return situation._replace(factors=factors, states=np.concatenate([situation.states, unobserved]))


def context_specific(situation: Situation) -> list[Cpd]:
    """The CPDs in which an attribute that has evidence decides whether another is read.

    Those that share a draw with another statement stay as they are, so that both see the same draw.
    """
    blocks = situation.grounding.blocks
    known = {
        each for each, block in blocks.items() if (situation.states[block.first : block.first + block.size] >= 0).any()
    }

    def decides(part: ex.Expr) -> bool:
        if isinstance(part, ex.Cases):
            conditions, results = part.operands[:-1:2], (*part.operands[1::2], part.operands[-1])
        elif isinstance(part, ex.Aggregate):
            conditions, results = part.operands[1:2], part.operands[:1]
        else:
            return False
        reads = (each for condition in conditions for each in condition.walk() if isinstance(each, ex.Read))
        return any(result.reads_attributes for result in results) and any(read.attribute in known for read in reads)

    cpds = (cpd for cpd in situation.grounding.template.cpds if not (ex.has_shared(cpd.value) or cpd.value.is_hybrid))
    return [cpd for cpd in cpds if not blocks[cpd.attribute].is_real and any(map(decides, cpd.value.walk()))]
