"""Pseudo-likelihood: each observed variable given the other observed ones, with the hidden ones summed out.

Where those meet only pairwise factors, `stars` does it. Otherwise the observed ones are freed in blocks.
"""

import numpy as np

from pgmdsl.arrays import Ints
from pgmdsl.learn.objectives.counters import planned_late
from pgmdsl.learn.objectives.entries import entries_of
from pgmdsl.learn.objectives.masses import counter_of, is_affordable
from pgmdsl.learn.objectives.stars import Stars, has_stars
from pgmdsl.learn.objectives.traced import Term
from pgmdsl.network.factors import Factors
from pgmdsl.query.settings import Settings

_BLOCK_COUNTS = (4, 8, 16, 32)


def pseudo_terms(factors: Factors, given: Ints, states: Ints, settings: Settings, sweeps: float) -> list[Term]:
    """`given` has the states of the variables that are conditioned on, and `states` of the observed ones too."""
    if has_stars(entries := entries_of(factors, given, states), factors, states):
        return [Term(1, planned_late(lambda _: Stars(factors, states, entries)))]  # A rival may make it needless.
    scored = np.flatnonzero((states >= 0) & (given < 0))
    order = np.random.default_rng(settings.seed).permutation(scored)
    for count in _BLOCK_COUNTS:
        freed = [np.where(np.isin(np.arange(len(states)), order[at::count]), -1, states) for at in range(count)]
        if all(is_affordable(factors, each, count * sweeps) for each in freed) or not is_affordable(
            factors, states, sweeps
        ):
            break
    whole = counter_of(factors, states, settings)
    return [
        Term(len(freed), whole),
        *(Term(-1, counter_of(factors, each.astype(np.int32), settings)) for each in freed),
    ]
