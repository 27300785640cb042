"""Parts of a network that are copies of each other, so that one of each does the work of all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, owners, places_in_runs, ranks_within
from pgmdsl.infer import indexing, relevance
from pgmdsl.infer.problem import in_kernel_form
from pgmdsl.network.factors import Factors, Role
from pgmdsl.relational.fingerprints import alike_owners, fingerprints
from pgmdsl.relational.keys import group_rows


class Distinct(NamedTuple):
    factors: Factors
    states: Ints
    variables: Ints  # (variable,): its number in the whole network
    copies: Floats | None  # (factor,): how many components its own stands for; None if no two are alike


def distinct_components(factors: Factors, states: Ints) -> Distinct:
    """Components are alike if they have the same tables and evidence, on open variables in the same order."""
    factors, states = in_kernel_form(factors), states.astype(np.int64)
    kept, is_used = factors.role != Role.DELETED, states < 0
    is_used[indexing.children_of(factors, relevance.drop_barren(factors, kept, states >= 0))] = False
    chosen, labels = np.flatnonzero(kept), relevance.component_labels(factors, kept, states)
    scope, lengths = indexing.scopes_of(factors, chosen)
    factor, is_open = owners(lengths), states[scope] < 0
    component = len(states) + np.arange(len(chosen))  # A factor with no open variable is one by itself.
    component[factor[is_open]] = labels[scope[is_open]]
    firsts, component = group_rows([component], len(chosen))

    codes, places = np.where(states < 0, -1 - ranks_within(labels), states), places_in_runs(lengths)
    axes = fingerprints([places, codes[scope], factors.sizes[scope]], factor, len(chosen))
    kinds = alike_owners([axes, factors.role[chosen], factors.table_start[chosen]], component, len(firsts))
    copies = np.bincount(kinds.first[kinds.of_row], minlength=len(firsts))[component].astype(np.float64)
    is_first = copies > 0
    is_used[scope] = False
    is_used[scope[is_first[factor]]] = True
    part = indexing.narrowed(factors, chosen[is_first], is_used)[0]
    return Distinct(part, states[is_used], np.flatnonzero(is_used), None if is_first.all() else copies[is_first])


def side_by_side(parts: Sequence[tuple[Distinct, int]], cells: Floats) -> Distinct:
    """As one network over these cells. Each part comes with the place where its own begin."""
    factors = [part.factors for part, _ in parts]
    firsts = offsets(np.array([len(each.sizes) for each in factors]))
    joined = Factors(
        np.concatenate([each.sizes for each in factors]),
        np.concatenate([each.role for each in factors]),
        offsets(np.concatenate([np.diff(each.scope_start) for each in factors])),
        np.concatenate([each.scope + first for each, first in zip(factors, firsts)], dtype=np.int32),
        np.concatenate([part.factors.table_start + start for part, start in parts]),
        cells,
    )
    copies = [np.ones(len(part.factors.role)) if part.copies is None else part.copies for part, _ in parts]
    return Distinct(
        joined, np.concatenate([part.states for part, _ in parts]), np.arange(firsts[-1]), np.concatenate(copies)
    )
