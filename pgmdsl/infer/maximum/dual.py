"""Dual decomposition by sequential passes. Each pass lowers an upper bound on the best score, or leaves it."""

import math

import numpy as np

from pgmdsl.arrays import Ints, Mask, runs, sums_by
from pgmdsl.infer.maximum.scores import Dual, Scores, maximise_onto
from pgmdsl.kernels import Kernel, helper


@helper
def _leads_on(scores: Scores, dual: Dual, place: int, direction: int) -> bool:
    """Whether the place's factor has a variable that this pass comes to later."""
    factor = dual.factor[place]
    for other in range(scores.bounds[factor], scores.bounds[factor + 1]):
        if (scores.variable[other] - scores.variable[place]) * direction > 0:
            return True
    return False


@helper
def _update(scores: Scores, dual: Dual, variable: int, direction: int) -> float:
    """Draw all that the factors say of a variable into it, and hand it on to those ahead. Returns what stays."""
    base, size = scores.first_state[variable], scores.first_state[variable + 1] - scores.first_state[variable]
    for state in range(size):
        dual.belief[state] = scores.unary[base + state] if dual.is_open[base + state] else -math.inf
    ahead = behind = 0
    for use in range(dual.first_use[variable], dual.first_use[variable + 1]):
        place = dual.uses[use]
        maximise_onto(scores, dual, place)
        ahead += _leads_on(scores, dual, place, direction)
        behind += _leads_on(scores, dual, place, -direction)
        for state in range(size):
            dual.belief[state] += dual.best[state]
            dual.shifts[dual.first_shift[place] + state] = -dual.best[state]
    top = -math.inf
    for state in range(size):
        dual.is_open[base + state] = dual.belief[state] > -math.inf
        top = max(top, dual.belief[state])
    for use in range(dual.first_use[variable], dual.first_use[variable + 1]):
        place = dual.uses[use]
        share = 1 / max(ahead, behind) if _leads_on(scores, dual, place, direction) else 0.0
        for state in range(size):
            at = dual.first_shift[place] + state
            dual.shifts[at] = (
                dual.shifts[at] + share * (dual.belief[state] - top) if dual.is_open[base + state] else 0.0
            )
    return top


@Kernel
def sweep(scores: Scores, dual: Dual, direction: int) -> float:
    """One pass, up or down the variables. Returns the bound, which is -inf if it shows that no state has any weight.

    After its last variable's turn a factor's largest value is zero, so the bound is what has stayed at the variables.
    """
    count, bound = len(scores.first_state) - 1, scores.constant
    for turn in range(count):
        bound += _update(scores, dual, turn if direction > 0 else count - 1 - turn, direction)
        if bound == -math.inf:
            break
    return bound


def doubts(scores: Scores, dual: Dual, states: Ints) -> Mask:
    """The variables of the terms in which most of the gap between these states and the last pass's bound lies."""
    sizes = scores.sizes
    left = scores.unary - sums_by(
        runs(scores.first_state[scores.variable], sizes[scores.variable]), dual.shifts, len(scores.unary)
    )
    left[~dual.is_open] = -math.inf
    own = np.maximum.reduceat(left, scores.first_state[:-1]) - left[scores.first_state[:-1] + states]
    shifts = sums_by(dual.factor, dual.shifts[dual.first_shift[:-1] + states[scores.variable]], len(scores.start))
    shared = -scores.by_table(states) - shifts
    least = 0.01 * max(own.max(), shared.max(initial=0))
    is_doubtful = own > least
    is_doubtful[scores.variable[(shared > least)[dual.factor]]] = True
    return is_doubtful
