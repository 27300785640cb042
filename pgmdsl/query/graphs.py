"""The graph of a network under its evidence, and the same as a networkx graph."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from pgmdsl.arrays import Ints
from pgmdsl.diagnostics import error
from pgmdsl.ground.evidence import Evidence
from pgmdsl.ground.grounding import Grounding
from pgmdsl.network.factors import potentials_of, without
from pgmdsl.network.graph import Graph, Pairs, cliques, distinct
from pgmdsl.network.network import Network
from pgmdsl.query.situation import Situation, situate

if TYPE_CHECKING:
    import networkx as nx

MOST_MORAL_EDGES = 20_000_000  # networkx takes some 200 bytes for each


def graph_of(situation: Situation) -> Graph:
    """The model's graph after the interventions. Evidence adds no edges."""
    factors = situation.factors
    if situation.evidence.weightings:
        factors = without(factors, situation.factors_of(situation.evidence.weightings))
    return Graph(factors, situation.network.named_count)


def softly_observed(situation: Situation) -> Ints:
    """The variables that a likelihood or an observed condition reads. One may repeat."""
    weighted = situation.factors_of(situation.evidence.weightings)
    return Graph(situation.factors, situation.network.named_count).scopes(weighted).second


def to_networkx(grounding: Grounding, evidence: Evidence) -> nx.Graph[str]:
    """Directed if Bayesian, else moralised. A node has `attribute`, `states`, `observed` and `intervened`."""
    import networkx as nx

    situation = situate(grounding, evidence)
    graph, is_directed = graph_of(situation), grounding.template.kind == "bayesian"
    parents = graph.parents(np.arange(graph.named_count))
    edges = Pairs(parents.second, parents.first) if is_directed else _moral_edges(graph, parents)
    result: nx.Graph[str] = nx.DiGraph() if is_directed else nx.Graph()
    names = _add_nodes(result, situation)
    result.add_edges_from((names[tail], names[head]) for tail, head in edges.rows())
    return result


def variable_names(network: Network) -> list[str]:
    """The name of every named variable. Two that are written alike are an error."""
    names = [name for block in network.blocks for name in block.names(np.arange(block.size))]
    if len(set(names)) < len(names):
        message = f"two variables are both written {Counter(names).most_common(1)[0][0]}"
        raise error(None, message, "rename the objects whose ids hold commas")
    return names


def _add_nodes(result: nx.Graph[str], situation: Situation) -> list[str]:
    names, forced = variable_names(situation.network), set(situation.evidence.forced.tolist())
    for block in situation.network.blocks:
        for variable, state in enumerate(situation.states[block.variables].tolist(), block.first):
            result.add_node(
                names[variable],
                attribute=block.name,
                states=block.states,
                observed=block.states[state] if state >= 0 else None,
                intervened=variable in forced,
            )
    return names


def _moral_edges(graph: Graph, parents: Pairs) -> Pairs:
    families = distinct(parents, Pairs(parents.first, parents.first))
    return bounded_cliques(families, graph.scopes(potentials_of(graph.factors)))


def bounded_cliques(*scopes: Pairs) -> Pairs:
    """Each two variables that share a scope. Too many are an error."""
    sizes = np.concatenate([np.bincount(each.first) for each in scopes])
    if (count := int((sizes * (sizes - 1) // 2).sum())) > MOST_MORAL_EDGES:
        message = f"the undirected graph has up to {count:,} edges; the limit is {MOST_MORAL_EDGES:,}"
        raise error(None, message, "a factor joins every two of its variables: ground a part of the data")
    return distinct(*map(cliques, scopes))
