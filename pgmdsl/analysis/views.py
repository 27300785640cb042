"""The graph of a ground network's named variables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pgmdsl.analysis.graph import MixedGraph, bounded_cliques, components, reached, unordered
from pgmdsl.arrays import Ints, Mask, offsets, runs
from pgmdsl.diagnostics import error
from pgmdsl.ground.evidence import Evidence
from pgmdsl.ground.grounding import Grounding
from pgmdsl.model import expressions as ex
from pgmdsl.network.factors import Role, potentials_of
from pgmdsl.network.graph import Graph, Pairs, distinct
from pgmdsl.query.graphs import graph_of, variable_names
from pgmdsl.query.situation import Situation, situate

if TYPE_CHECKING:
    import networkx as nx

MOST_NODES = 5_000_000


def graph_of_network(situation: Situation) -> MixedGraph:
    """A DAG, a Markov graph or a chain graph. The ancestors of a factor outside any component are moralised."""
    if (count := situation.network.named_count) > MOST_NODES:
        message = f"this network has {count:,} variables; the limit for a whole graph is {MOST_NODES:,}"
        raise error(None, message, "ground a part of the data")
    return MixedGraph(variable_names(situation.network), *edges_of(situation))


def to_networkx(grounding: Grounding, evidence: Evidence) -> nx.Graph[str]:
    """Directed if Bayesian, else moralised. A node has `attribute`, `states`, `observed` and `intervened`."""
    import networkx as nx

    situation = situate(grounding, evidence)
    names, forced = variable_names(situation.network), set(evidence.forced.tolist())
    result: nx.Graph[str] = nx.DiGraph() if grounding.template.kind == "bayesian" else nx.Graph()
    if result.is_directed():
        heads, tails = graph_of(situation).parents(np.arange(len(names)))
    else:
        tails, heads = MixedGraph(names, *edges_of(situation)).moral().lines
    for block in situation.network.blocks:
        for variable, state in enumerate(situation.states[block.variables].tolist(), block.first):
            known = {"observed": block.states[state] if state >= 0 else None, "intervened": variable in forced}
            result.add_node(names[variable], attribute=block.name, states=block.states, **known)
    result.add_edges_from((names[tail], names[head]) for tail, head in Pairs(tails, heads).rows())
    return result


def edges_of(situation: Situation) -> tuple[Pairs, Pairs]:
    """The arrows and the lines."""
    graph = graph_of(situation)
    inside, outside = component_scopes(situation, graph)
    parents = distinct(graph.parents(np.arange(graph.named_count)), crossed(inside, outside))
    arrows, lines = distinct(Pairs(parents.second, parents.first)), bounded_cliques(inside)
    held = np.concatenate([np.empty(0, np.int64), *(each.factors for each in situation.network.components)])
    loose = [graph.scopes(np.setdiff1d(potentials_of(graph.factors), held)), _sharing_draws(situation, graph)]
    in_loose = np.concatenate([scopes.second for scopes in loose])
    lines = unordered(lines, *map(bounded_cliques, loose))
    if not np.isin(in_loose, np.append(arrows.second, inside.second)).any():
        return arrows, lines
    names = [""] * graph.named_count
    whole = MixedGraph(names, arrows, bounded_cliques(inside))
    is_above = np.zeros(graph.named_count, bool)
    is_above[list(reached(in_loose.tolist(), whole.parents, whole.neighbours))] = True
    above = MixedGraph(names, arrows.where(is_above[arrows.second]), whole.lines)
    return arrows.where(~is_above[arrows.second]), unordered(lines, above.moral().lines)


def parents_of(situation: Situation, variables: Ints) -> Ints:
    """What their CPDs read; for a variable in a component, the outside variables that share a factor with it."""
    graph = graph_of(situation)
    inside, outside = component_scopes(situation, graph, variables)
    shared = crossed(inside.where(np.isin(inside.second, variables)), outside)
    return np.union1d(graph.parents(variables).second, shared.second)


def component_scopes(situation: Situation, graph: Graph, near: Ints | None = None) -> tuple[Pairs, Pairs]:
    """(factor, variable inside its component) and (factor, variable outside), for those that read one of `near`."""
    if not (blocks := situation.network.components):
        return distinct(), distinct()
    home, factor_home = np.full(graph.named_count, -1), np.full(len(graph.factors.role), -1)
    for component, first in zip(blocks, offsets(np.array([each.instances for each in blocks]))):
        home[component.variables] = component.variable_instances + first
        factor_home[component.factors] = component.factor_instances + first
    home[situation.evidence.forced] = -1
    factors = np.flatnonzero(factor_home >= 0)
    scopes = graph.scopes(factors if near is None else np.intersect1d(factors, graph.readers(near).second))
    is_inside: Mask = home[scopes.second] == factor_home[scopes.first]
    return scopes.where(is_inside), scopes.where(~is_inside)


def crossed(inside: Pairs, outside: Pairs) -> Pairs:
    """(inside variable, outside variable of the same factor)."""
    starts = np.searchsorted(outside.first, inside.first)
    lengths = np.searchsorted(outside.first, inside.first, "right") - starts
    return Pairs(np.repeat(inside.second, lengths), outside.second[runs(starts, lengths)])


def _sharing_draws(situation: Situation, graph: Graph) -> Pairs:
    """(group, variable), for the families of CPDs that an unnamed draw ties together, as a def's argument can."""
    if not any(ex.has_shared(cpd.value) for cpd in situation.grounding.template.cpds):
        return distinct()
    drawn = graph.children_of(np.flatnonzero(graph.factors.role == Role.CPD))
    readers = graph.readers(drawn[drawn >= graph.named_count])
    leaders = readers.second[np.searchsorted(readers.first, readers.first)]
    ties = Pairs(leaders, readers.second).where(leaders != readers.second)
    tied = np.union1d(*ties)
    owned = Pairs(components(len(graph.factors.role), ties)[tied], tied)
    children = Pairs(owned.first, graph.children_of(owned.second))
    return distinct(graph.inputs(owned), children.where(children.second >= 0))
