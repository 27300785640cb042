"""A model's distribution on another graph, over all of its variables or some."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from math import prod

import numpy as np

from pgmdsl.analysis.canonical import canonical
from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.analysis.notation import positions
from pgmdsl.analysis.potentials import Potential, Scope, conditional, logarithm, multiplied, require_narrow, trimmed
from pgmdsl.analysis.summing import Summer
from pgmdsl.analysis.tabular import (
    MOST_TABLE_CELLS,
    Tabular,
    bare_tabular,
    evidence_tabular,
    require_room,
    tabular_of,
    whole_model,
)
from pgmdsl.analysis.triangulation import elimination_cliques, elimination_order, maximal_cliques
from pgmdsl.arrays import offsets
from pgmdsl.diagnostics import error, listing
from pgmdsl.infer import exact
from pgmdsl.network.factors import numbered
from pgmdsl.query.graphs import variable_names
from pgmdsl.query.situation import Situation

_MOST_CLIQUE_CELLS = 2**16  # A larger clique keeps its factors apart.


def onto(situation: Situation, graph: MixedGraph, memory: int | None) -> Tabular:
    """A DAG gets each variable's conditional given its parents; any other graph, a factor for each moral clique.

    The tables ignore the evidence, which is stated again if the graph has all the variables.
    """
    names = variable_names(situation.network)
    kept = positions(graph.names, names)
    graph = replace(graph, names=[names[each] for each in kept]).renumbered(names)
    if not len(graph.lines.first):
        potentials = _conditionals(situation, [(*sorted(graph.parents[each]), each) for each in kept], memory)
    else:
        potentials = _on_cliques(situation, graph.moral(), kept, memory)
    is_whole = len(kept) == situation.network.named_count
    variables = evidence_tabular(situation) if is_whole else bare_tabular(situation.network)
    return variables._replace(potentials=potentials).only(kept)


def uniform(graph: MixedGraph, states: Sequence[tuple[str, ...]]) -> Tabular:
    """To be fitted to cases: a CPD for each node of a DAG, or a factor for each maximal clique of any other graph."""
    tabular, is_dag = Tabular(graph.names, states, ()), not len(graph.lines.first)
    scopes = [(*sorted(each), at) for at, each in enumerate(graph.parents)] if is_dag else maximal_cliques(graph)
    sizes = tabular.sizes
    for scope in (scope for scope in scopes if prod(sizes[node] for node in scope) > MOST_TABLE_CELLS):
        message = f"a table over {listing(tabular.named(scope))} would have more than {MOST_TABLE_CELLS:,} cells"
        raise error(None, message, "name fewer variables, or save the graph's edges as a table")
    tables = [multiplied([], scope, sizes) for scope in scopes]
    return tabular._replace(potentials=list(map(conditional, tables)) if is_dag else tables)


def _conditionals(situation: Situation, families: Sequence[Scope], memory: int | None) -> list[Potential]:
    prior = whole_model(situation).only(())
    sizes = prior.factors.sizes.tolist()
    for family in families:
        require_narrow(family, sizes, MOST_TABLE_CELLS)
    shapes = [[sizes[variable] for variable in family] for family in families]
    require_room(sum(map(prod, shapes)))
    width = max(map(len, families), default=0)
    scopes = np.array([(-1,) * (width - len(family)) + family for family in families], np.int32)
    factors, states, joints = numbered(prior.factors, prior.states, scopes.reshape(len(families), width))
    chances = exact.marginals(factors, states, joints, memory)
    tables = np.split(logarithm(chances), offsets(factors.sizes[joints])[1:-1])
    return [conditional(Potential(*each)) for each in zip(families, map(np.reshape, tables, shapes))]


def _on_cliques(situation: Situation, graph: MixedGraph, kept: Sequence[int], memory: int | None) -> list[Potential]:
    tabular, is_kept = tabular_of(situation), set(kept)
    sizes, others = tabular.sizes, set(range(len(graph.names))) - is_kept
    potentials = Summer(sizes, MOST_TABLE_CELLS).without(tabular.potentials, others)
    if _misfit(potentials, graph):
        potentials = [trimmed(each._replace(heads=None)) for each in potentials]
    if _misfit(potentials, graph) and all(np.isfinite(each.logs).all() for each in potentials):
        potentials = canonical(tabular._replace(potentials=potentials), [0] * len(sizes))
    if misfit := _misfit(potentials, graph):
        edges = graph.lines.rows()
        families = [each for each in elimination_cliques(edges, elimination_order(edges, sizes)) if each[-1] in is_kept]
        if sum(map(len, families)) > len(edges) + len(kept):
            message = f"the factor over {listing(tabular.named(misfit))} fits no clique, and the graph is not chordal"
            raise error(None, message, "`triangulate` the graph, or add the edges among those variables")
        potentials = _conditionals(situation, families, memory)
    return _gathered(potentials, [each for each in maximal_cliques(graph) if each[0] in is_kept], sizes)


def _misfit(potentials: Sequence[Potential], graph: MixedGraph) -> Scope | None:
    """A scope that is no clique."""
    scopes, neighbours = (each.scope for each in potentials), graph.neighbours
    return next((s for s in scopes if any(two not in neighbours[one] for one, two in combinations(s, 2))), None)


def _gathered(potentials: Sequence[Potential], cliques: Sequence[Scope], sizes: Sequence[int]) -> list[Potential]:
    """Each potential multiplied into the first clique that holds it."""
    holders: dict[int, list[Scope]] = defaultdict(list)
    for clique in cliques:
        for variable in clique:
            holders[variable].append(clique)
    held: dict[Scope, list[Potential]] = {clique: [] for clique in cliques}
    for potential in potentials:
        candidates = min((holders[variable] for variable in potential.scope), key=len, default=cliques)
        held[next(filter(set(potential.scope).issubset, candidates))].append(potential._replace(heads=None))
    gathered, bare_edges = [], set[Scope]()
    for clique, own in held.items():
        if prod(max(sizes[variable], 2) for variable in clique) <= _MOST_CLIQUE_CELLS:
            gathered.append(multiplied(own, clique, sizes))
        else:
            gathered += own
            bare_edges.update(combinations(clique, 2))
    bare_edges.difference_update(edge for each in gathered for edge in combinations(sorted(each.scope), 2))
    return gathered + [multiplied([], edge, sizes) for edge in sorted(bare_edges)]
