"""Which variables an answer can depend on, for sparing the others work that is costly or impossible."""

import numpy as np

from pgmdsl.arrays import Ints, Mask
from pgmdsl.infer.relevance import drop_barren
from pgmdsl.network.factors import Factors, Role, without
from pgmdsl.query.pieces import Pieces
from pgmdsl.query.situation import Situation

_MOST_GENERATIONS = 500  # of components; each costs a pass, and past this everything counts as needed


def ancestors(factors: Factors, is_source: Mask) -> Mask:
    """The sources, whatever a potential reads, and all that lies above them."""
    is_kept, is_reached = factors.role != Role.DELETED, is_source.copy()
    drop_barren(factors, is_kept, is_source)
    is_reached[factors.scope[np.repeat(is_kept, np.diff(factors.scope_start))]] = True
    return is_reached


def needed_variables(situation: Situation, targets: Ints, pieces: Pieces | None = None) -> Mask:
    """The `ancestors` of the targets and the evidence.

    The factors of these pieces of components count as CPDs do: only if something inside the piece is needed.
    """
    is_needed = situation.states >= 0
    is_needed[situation.evidence.forced] = False
    is_needed[targets] = True
    if pieces is None:
        return ancestors(situation.factors, is_needed)
    factors = without(situation.factors, pieces.potentials())
    for _ in range(_MOST_GENERATIONS):
        is_needed = ancestors(factors, is_needed)
        held = pieces.originals[np.isin(pieces.of_copy, pieces.holding(is_needed))]
        if is_needed[held].all():
            return is_needed
        is_needed[held] = True
    return np.ones(len(is_needed), bool)
