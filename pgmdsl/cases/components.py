"""One network cut into networks that share no open variable, for the workers of a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Ints, Mask, offsets, owners, runs, sums_by
from pgmdsl.infer import indexing, relevance
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.infer.problem import in_kernel_form
from pgmdsl.network.factors import Factors, Role


class Share(NamedTuple):
    factors: Factors
    states: Ints
    targets: Ints
    variables: Ints  # (variable,): its number in the whole network
    cells: Ints  # (cell,): likewise
    places: Ints  # (target,): where it stands among all the targets


@contextmanager
def renumbered(variables: Ints) -> Iterator[None]:
    """Around work on a part of a network, so that impossible evidence is named as in the whole."""
    try:
        yield
    except ImpossibleEvidence as failure:
        raise ImpossibleEvidence(variables[failure.variables]) from None


def shares_of(factors: Factors, states: Ints, targets: Ints, most: int) -> list[Share]:
    """At most so many, of about equal size. Their masses multiply to that of the whole."""
    factors, count = in_kernel_form(factors), len(states)
    kept, is_needed = factors.role != Role.DELETED, states >= 0
    is_needed[targets] = True
    barren = indexing.children_of(factors, relevance.drop_barren(factors, kept, is_needed))
    chosen = np.flatnonzero(kept)
    scope, lengths = indexing.scopes_of(factors, chosen)
    label, is_open = relevance.component_labels(factors, kept, states.astype(np.int64)), states[scope] < 0
    component = np.zeros(len(chosen), np.int64)
    component[owners(lengths)[is_open]] = label[scope[is_open]]
    weights = sums_by(component, lengths + 1, count + 1)
    share = ((np.cumsum(weights) - weights) * most // max(weights.sum(), 1)).astype(np.int64).clip(max=most - 1)
    of_variable, of_factor = share[label], share[component]
    of_variable[barren] = -1
    return [
        _share(factors, states, targets, of_variable == number, chosen[of_factor == number])
        for number in np.unique(np.append(of_variable[of_variable >= 0], of_factor))
    ]


def _share(factors: Factors, states: Ints, targets: Ints, is_own: Mask, chosen: Ints) -> Share:
    (scope, lengths), places = indexing.scopes_of(factors, chosen), np.flatnonzero(is_own[targets])
    is_own[scope] = True
    (own, number), logs = indexing.narrowed(factors, chosen, is_own), np.log(factors.sizes[scope])
    logs[own.scope_start[1:][own.role == Role.FUNCTION] - 1] = 0
    table_sizes = np.exp(sums_by(owners(lengths), logs, len(chosen))).round().astype(np.int64)
    starts, table_of = np.unique(factors.table_start[chosen], return_inverse=True)
    longest = np.zeros(len(starts), np.int64)
    np.maximum.at(longest, table_of, table_sizes)
    cells, variables = runs(starts, longest), np.flatnonzero(is_own)
    own = own._replace(table_start=offsets(longest)[table_of], cells=factors.cells[cells])
    return Share(own, states[variables], number[targets[places]].astype(np.int64), variables, cells, places)
