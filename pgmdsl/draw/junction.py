"""The junction tree that the exact engine plans for the posteriors of the drawn variables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, owners, runs
from pgmdsl.diagnostics import counted, error
from pgmdsl.draw.diagram import Diagram, Edge, Node, Shape, require_drawable
from pgmdsl.draw.scene import Scene
from pgmdsl.infer.plan import accepted, first_plan, improve
from pgmdsl.infer.problem import Goal, reduce
from pgmdsl.network.network import Network
from pgmdsl.query.engines import completed
from pgmdsl.query.failures import explained

_MOST_NAMES = 10
_LINE_WIDTH = 26


class _Tree(NamedTuple):
    """Clique i is `members[start[i]:end[i]]`."""

    members: Ints
    start: Ints
    end: Ints
    parent: Ints  # -1 for a root
    cells: Floats

    def clique(self, at: int) -> list[int]:
        return sorted(self.members[self.start[at] : self.end[at]].tolist())


def _planned(scene: Scene, memory: int | None) -> _Tree:
    """All that the pictures know of the engine's planner."""
    situation = completed(scene.situation, scene.variables, memory)
    graph = reduce(situation.factors, situation.states, scene.variables, Goal.MARGINALS).graph
    members, start, middle, end, cells, home = accepted(improve(graph, first_plan(graph), memory), memory).cliques
    middle, end, parent = middle[: len(start)], end[: len(start)], np.full(len(start), -1)
    parent[middle < end] = home[members[middle[middle < end]]]
    return _Tree(members, start, end, parent, cells)


def junction_diagram(scene: Scene, memory: int | None) -> Diagram:
    if scene.situation.has_reals:
        from pgmdsl.query.likelihoods import is_finite

        if not is_finite(scene.situation, scene.variables):
            message = "a junction tree holds finite variables, and this network has hidden Reals"
            raise error(None, message, "draw `network` or `factors`, or observe them")
    with explained(scene.situation, None):
        tree = _planned(scene, memory)
    drawn, network = _cliques_to_draw(tree, scene), scene.grounding.network
    require_drawable(len(drawn), "cliques", 0, scene.hint)
    position = {clique: at for at, clique in enumerate(drawn.tolist())}
    nodes, edges = [], []
    for clique, at in position.items():
        members, parent = tree.clique(clique), int(tree.parent[clique])
        first, *others = _lines(members, network)
        nodes.append(Node(first, tuple(others), Shape.CLIQUE, is_centre=not scene.centre.isdisjoint(members)))
        if parent in position:
            separator = sorted(set(members) & set(tree.clique(parent)))
            edges.append(Edge(position[parent], at, False, tuple(_lines(separator, network))))
    for at, count in enumerate(_neighbours_left_out(tree, drawn).tolist()):
        if count:
            edges.append(Edge(at, len(nodes), False))
            nodes.append(Node(f"+{counted(count, 'clique')}", shape=Shape.REST))
    return Diagram(nodes, edges, notes=_notes(tree, drawn, scene))


def _cliques_to_draw(tree: _Tree, scene: Scene) -> Ints:
    if scene.is_whole:
        return np.arange(len(tree.start))
    lengths = tree.end - tree.start
    return np.unique(owners(lengths)[np.isin(tree.members[runs(tree.start, lengths)], scene.variables)])


def _neighbours_left_out(tree: _Tree, drawn: Ints) -> Ints:
    is_out = np.ones(len(tree.start), np.bool_)
    is_out[drawn] = False
    children = np.bincount(tree.parent[is_out & (tree.parent >= 0)], minlength=len(is_out))
    return (children + ((tree.parent >= 0) & is_out[tree.parent]))[drawn]


def _lines(variables: Sequence[int], network: Network) -> list[str]:
    names = [
        network.name_of(each) if each < network.named_count else f"#{each - network.named_count + 1}"
        for each in variables[:_MOST_NAMES]
    ]
    if len(variables) > _MOST_NAMES:
        names[-1] = f"and {len(variables) - _MOST_NAMES + 1:,} more"
    lines = names[:1]
    for name in names[1:]:
        lines[-1:] = [f"{lines[-1]}, {name}"] if len(lines[-1] + name) < _LINE_WIDTH else [f"{lines[-1]},", name]
    return lines


def _notes(tree: _Tree, drawn: Ints, scene: Scene) -> list[str]:
    count = len(tree.start)
    if not count:
        return ["the evidence fixes every variable, so there are no cliques"]
    share = "" if len(drawn) == count else f"{len(drawn):,} of "
    width, cells = int((tree.end - tree.start).max()) - 1, int(tree.cells[:count].sum())
    notes = [f"{share}{counted(count, 'clique')}  ·  width {width}  ·  {counted(cells, 'cell')}"]
    if not scene.is_whole:
        notes.append(f"planned for the posteriors of {counted(len(scene.variables), 'variable')}")
    if (scene.situation.states >= 0).any():
        notes.append("variables that the evidence fixes are in no clique")
    if any(tree.clique(clique)[-1] >= scene.graph.named_count for clique in drawn.tolist()):
        notes.append("#n: a helper variable, such as a running count")
    return notes
