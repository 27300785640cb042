"""The views of a ground network: its graph, its factor graph, and its posteriors."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import TypeAlias

import numpy as np

from pgmdsl.analysis.views import component_scopes, crossed
from pgmdsl.arrays import Floats, Ints, offsets
from pgmdsl.diagnostics import counted
from pgmdsl.draw.diagram import MOST_EDGES, Diagram, Edge, Node, Shape, require_drawable, too_large
from pgmdsl.draw.scene import Scene
from pgmdsl.draw.timeline import in_slices
from pgmdsl.infer.provenance import Provenance, merged
from pgmdsl.model.declarations import Attribute
from pgmdsl.network.graph import Pairs, distinct, parts_of
from pgmdsl.query import results
from pgmdsl.query.answering import require_values
from pgmdsl.query.engines import Engine
from pgmdsl.query.failures import explained
from pgmdsl.query.settings import GROUND_METHODS, Answered, Settings
from pgmdsl.text.provenance import render_provenance

_WIDEST_CLIQUE = 5  # A potential over more of the drawn variables is a square, since its edges would hide all else.
_MOST_BARS = 8

Ask: TypeAlias = Callable[[Attribute], Answered]  # for the posterior of each instance


def network_diagram(scene: Scene) -> Diagram:
    inside, outside = component_scopes(scene.situation, scene.graph, scene.variables)
    inside = inside.where(np.isin(inside.second, scene.variables))
    parents = _grouped(scene, distinct(scene.graph.parents(scene.variables), crossed(inside, outside)))
    edges = [Edge(parent, scene.position[child]) for child, each in parents.items() for parent in each]
    nodes, scopes = scene.nodes(), _potentials(scene)
    for factor, members in _grouped(scene, outside).items():  # These have arrows in place of lines.
        scopes[factor] = [each for each in scopes.get(factor, ()) if each not in members]
    wide = {tuple(scope): factor for factor, scope in scopes.items() if len(scope) > _WIDEST_CLIQUE}
    for scope, label in zip(wide, _labels(scene, list(wide.values()))):
        _add_square(nodes, edges, label, scope)
    pairs = {pair for scope in scopes.values() if len(scope) <= _WIDEST_CLIQUE for pair in combinations(scope, 2)}
    edges += [Edge(tail, head, is_directed=False) for tail, head in sorted(pairs)]
    return _finished(scene, nodes, edges)


def factor_diagram(scene: Scene) -> Diagram:
    """A CPD is a square with an arrow to its child."""
    nodes, edges = scene.nodes(), list[Edge]()
    parents = _grouped(scene, scene.graph.parents(scene.variables))
    squares = {}
    for child in scene.graph.cpds(scene.variables).first.tolist():
        square = squares[scene.position[child]] = _add_square(nodes, edges, "", parents.get(child, []))
        edges.append(Edge(square, scene.position[child], is_straight=True))
    scopes = _potentials(scene, with_unary=True)
    for label, scope in zip(_labels(scene, list(scopes)), scopes.values()):
        _add_square(nodes, edges, label, scope)
    return _finished(scene, nodes, edges, squares)


def posterior_diagram(scene: Scene, settings: Settings, ask: Ask) -> Diagram:
    diagram = network_diagram(scene)
    nodes = list(diagram.nodes)
    require_values(scene.grounding.world)
    is_routed = scene.situation.has_reals or settings.method not in GROUND_METHODS
    provenance = _add_by_attribute(nodes, scene, ask) if is_routed else _add_bars(nodes, scene, settings)
    return diagram._replace(nodes=nodes, notes=[*diagram.notes, *map(str.strip, render_provenance(provenance))])


def _add_bars(nodes: list[Node], scene: Scene, settings: Settings) -> Provenance:
    situation, engine = scene.situation, Engine(settings)
    with explained(situation, None):
        chances = engine.marginals(situation, scene.variables)
    bounds = offsets(situation.factors.sizes[scene.variables])
    for variable, at in scene.position.items():
        bars = bars_of(situation.network.block_of(variable).states, chances[bounds[at] : bounds[at + 1]])
        nodes[at] = nodes[at]._replace(details=(), bars=bars)
    return engine.provenance


def _add_by_attribute(nodes: list[Node], scene: Scene, ask: Ask) -> Provenance:
    """A hidden Real shows its mean and its standard deviation."""
    provenances = []
    for attribute, block in scene.grounding.blocks.items():
        rows = {at: variable - block.first for variable, at in scene.position.items()}
        rows = {at: row for at, row in rows.items() if 0 <= row < block.size}
        if rows := {at: row for at, row in rows.items() if not (block.is_real and scene.is_fully_known(block, row))}:
            content, provenance = ask(attribute)
            provenances.append(provenance)
            for at, row in rows.items():
                nodes[at] = _with_posterior(nodes[at], content, row)
    return merged(provenances)


def _with_posterior(node: Node, content: results.Result, row: int) -> Node:
    if isinstance(content, results.Posteriors):
        return node._replace(details=(), bars=bars_of(content.states, content.probabilities[row]))
    assert isinstance(content, results.Summaries | results.VectorSummaries) and content.sd is not None
    lines = [f"{mean:.4g} ± {sd:.3g}" for mean, sd in zip(np.ravel(content.mean[row]), np.ravel(content.sd[row]))]
    rest = [f"and {len(lines) - _MOST_BARS} more"] * (len(lines) > _MOST_BARS)
    return node._replace(details=(*lines[:_MOST_BARS], *rest))


def bars_of(states: Sequence[str], chances: Floats) -> tuple[tuple[str, float], ...]:
    """Of many values, the most probable in their order, and one bar for the rest."""
    if len(states) <= _MOST_BARS:
        return tuple(zip(states, chances.tolist()))
    order = np.argsort(-chances, kind="stable")
    kept, rest = np.sort(order[: _MOST_BARS - 1]).tolist(), order[_MOST_BARS - 1 :]
    bars = [(states[at], float(chances[at])) for at in kept]
    return (*bars, (counted(len(rest), "other"), float(chances[rest].sum())))


def _grouped(scene: Scene, pairs: Pairs) -> dict[int, list[int]]:
    """For each first of the pairs, the positions of its seconds that are drawn."""
    pairs = pairs.where(np.isin(pairs.second, scene.variables))
    if len(pairs.first) > 10 * MOST_EDGES:
        raise too_large(len(pairs.first), "edges", MOST_EDGES, scene.hint)
    groups = defaultdict(list)
    for key, variable in pairs.rows():
        groups[key].append(scene.position[variable])
    return groups


def _potentials(scene: Scene, with_unary: bool = False) -> dict[int, list[int]]:
    """The drawn part of the scope of each potential that joins drawn variables, or that has only one."""
    readers = scene.graph.readers(scene.variables)
    readers = readers.where(scene.graph.children_of(readers.second) < 0)
    scopes = distinct(Pairs(readers.second, readers.first))
    is_kept = _counts(scopes.first, scopes.first) > 1
    if with_unary:
        lone = scopes.first[~is_kept]
        is_kept[~is_kept] = _counts(scene.graph.scopes(lone).first, lone) == 1
    return _grouped(scene, scopes.where(is_kept))


def _counts(ascending: Ints, values: Ints) -> Ints:
    return np.searchsorted(ascending, values, "right") - np.searchsorted(ascending, values)


def _labels(scene: Scene, factors: list[int]) -> list[str]:
    network = scene.grounding.network
    return [network.parts[part].name for part in parts_of(network, np.array(factors, np.int64))]


def _add_square(nodes: list[Node], edges: list[Edge], label: str, scope: Sequence[int]) -> int:
    nodes.append(Node(label, shape=Shape.FACTOR))
    edges += [Edge(member, len(nodes) - 1, is_directed=False) for member in scope]
    return len(nodes) - 1


def _finished(scene: Scene, nodes: list[Node], edges: list[Edge], squares: dict[int, int] | None = None) -> Diagram:
    """With a dashed stub wherever an edge leads out of the picture. `squares` are the variables' CPDs, if drawn."""
    require_drawable(len(scene.variables), "variables", len(edges), scene.hint)
    for at, kind, count in () if scene.is_whole else _cut_off(scene):
        noun = kind if count == 1 else "children" if kind == "child" else f"{kind}s"
        stub = len(nodes)
        nodes.append(Node(f"+{count:,} {noun}", shape=Shape.REST))
        if kind == "parent":
            edges.append(Edge(stub, squares[at], is_directed=False) if squares else Edge(stub, at))
        else:
            edges.append(Edge(at, stub, is_directed=kind == "child"))
    return in_slices(Diagram(nodes, edges, notes=list(scene.notes())), scene)


def _cut_off(scene: Scene) -> Iterator[tuple[int, str, int]]:
    """For each drawn variable, how many of its parents, children and other neighbours are not drawn."""
    for kind, links in zip(("parent", "child", "neighbour"), scene.graph.links(scene.variables)):
        counts = _counts(links.first[~np.isin(links.second, scene.variables)], scene.variables)
        yield from ((at, kind, count) for at, count in enumerate(counts.tolist()) if count)
