"""The same distribution as a Markov network, as a Bayesian network, and in a context."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from math import prod

import numpy as np

from pgmdsl.analysis.potentials import Potential, conditional, multiplied, require_narrow, trimmed
from pgmdsl.analysis.tabular import MOST_TABLE_CELLS, Reader, Tabular, bare_tabular, require_room
from pgmdsl.analysis.triangulation import elimination_cliques, elimination_order
from pgmdsl.infer import exact
from pgmdsl.infer.errors import ImpossibleEvidence, PlanTooLarge
from pgmdsl.query.engines import completed
from pgmdsl.query.situation import Situation


def undirected(tabular: Tabular) -> Tabular:
    """Each CPD as a factor."""
    return tabular._replace(potentials=[each._replace(heads=None) for each in tabular.potentials])


def bayesian(tabular: Tabular, order: Sequence[int] | None) -> Tabular:
    """CPDs whose parents come earlier in the order. They are what variable elimination leaves behind."""
    sizes, scopes = tabular.sizes, [each.scope for each in tabular.potentials]
    if order is None and len(sizes) == len(scopes) == sum(each.child is not None for each in tabular.potentials):
        return tabular
    order = elimination_order(scopes, sizes, MOST_TABLE_CELLS) if order is None else order[::-1]
    cliques = []
    for clique in elimination_cliques(scopes, order):
        require_narrow(clique, sizes, MOST_TABLE_CELLS)
        cliques.append(clique)
    require_room(sum(prod(sizes[variable] for variable in clique) for clique in cliques))
    step_of = {variable: step for step, variable in enumerate(order)}
    buckets: dict[int, list[Potential]] = defaultdict(list)

    def put(potential: Potential) -> None:
        if potential.logs.max() == -np.inf:
            raise ImpossibleEvidence(np.array(potential.scope, np.int64))
        buckets[min(map(step_of.__getitem__, potential.scope), default=-1)].append(potential)

    for potential in tabular.potentials:
        put(potential)
    cpds = []
    for step, clique in enumerate(cliques):
        joint = multiplied(buckets.pop(step, []), clique, sizes)
        cpds.append(trimmed(conditional(joint)))
        put(Potential(clique[:-1], np.asarray(np.logaddexp.reduce(joint.logs, -1))))
    return tabular._replace(potentials=cpds[::-1])


def reduced(situation: Situation, memory: int | None) -> Tabular:
    """The unobserved variables, with their posterior.

    An edge goes if the context has made it spurious, and a factor goes if it has become constant.
    """
    situation = completed(situation, np.arange(situation.network.named_count), memory)
    network, states = situation.network, situation.states
    with suppress(PlanTooLarge):  # Impossible evidence is an error, as far as it can be told in the memory.
        exact.marginals(situation.factors, states, np.empty(0, np.int64), memory)
    reader = Reader(situation.factors, states, network)
    potentials = [each for each in map(trimmed, reader.potentials(reader.real_factors)) if each.scope]
    unobserved = np.flatnonzero(states[: network.named_count] < 0)
    return bare_tabular(network)._replace(potentials=potentials).only(unobserved.tolist())
