"""Choosing who lays a diagram out: Graphviz, or our own grid where boxes overlap, which its clusters cannot."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from pgmdsl.draw import style
from pgmdsl.draw.diagram import Box, Diagram, Edge, Shape
from pgmdsl.draw.dot import Settings, free_dot, placed_dot
from pgmdsl.draw.geometry import measure_out
from pgmdsl.draw.picture import Picture
from pgmdsl.draw.search import find_cells

MOST_PLACED = 30  # nodes in a diagram whose plates overlap
_HUB_DEGREE = 45
_MOST_CURVED = 100  # edges that are routed round the nodes in a layout by springs
_MOST_EDGES_WITH_CARE = 250
_WIDEST_PAGE = 1_000  # points


def picture_of(diagram: Diagram, most_placed: int = MOST_PLACED) -> Picture:
    if not diagram.cells and diagram.boxes and len(diagram.nodes) <= most_placed:
        diagram = diagram._replace(cells=find_cells(diagram))
    if diagram.cells:
        return Picture(placed_dot(diagram, measure_out(diagram)), "nop2")
    if _overlap(diagram.boxes):
        diagram = diagram._replace(notes=[*diagram.notes, "boxes with the same label are one plate"])
    diagram = diagram._replace(boxes=list(_nested(diagram.boxes)))
    layout = _layout(diagram)
    if layout["layout"] == "neato":
        diagram = diagram._replace(edges=list(_with_lengths(diagram)))
    return Picture(free_dot(diagram, layout), str(layout["layout"]))


def _overlap(boxes: Sequence[Box]) -> bool:
    pairs = combinations([box.members for box in boxes], 2)
    return any(one & other and not (one <= other or other <= one) for one, other in pairs)


def _nested(boxes: Sequence[Box]) -> Iterator[Box]:
    """The boxes, each before those inside it. One that straddles the edge of a larger box is cut in two."""
    while boxes:
        largest, *others = sorted(boxes, key=lambda box: -len(box.members))
        yield largest
        inside = [box._replace(members=box.members & largest.members) for box in others]
        yield from _nested([box for box in inside if box.members])
        outside = [box._replace(members=box.members - largest.members) for box in others]
        boxes = [box for box in outside if box.members]


def _layout(diagram: Diagram) -> Settings:
    """Layers where edges have a direction and no hub makes one too long to read; otherwise springs."""
    is_tree = any(node.shape is Shape.CLIQUE for node in diagram.nodes)
    has_direction = is_tree or any(edge.is_directed for edge in diagram.edges)
    has_hub = max(_degrees(diagram).values(), default=0) > _HUB_DEGREE
    return _in_layers(diagram) if diagram.boxes or (has_direction and not has_hub) else _by_springs(diagram)


def _by_springs(diagram: Diagram) -> Settings:
    if not diagram.edges:
        return {"layout": "neato", "pack": 16, "packmode": "array_i"}
    curves = "true" if len(diagram.edges) <= _MOST_CURVED else "line"
    return {"layout": "neato", "mode": "sgd", "normalize": "true", "overlap": "vpsc", "sep": "+12", "splines": curves}


def _in_layers(diagram: Diagram) -> Settings:
    effort: Settings = {} if len(diagram.edges) <= _MOST_EDGES_WITH_CARE else {"nslimit": 4, "mclimit": 0.5}
    if diagram.ranks:
        return {"layout": "dot", "rankdir": "LR", "nodesep": 0.35, "ranksep": 0.6, **effort}
    if _is_better_sideways(diagram, layers := _layers(diagram)):
        fan_room = min(0.5 + 0.06 * max(map(len, layers)), 2)
        return {"layout": "dot", "rankdir": "LR", "nodesep": 0.16, "ranksep": fan_room, **effort}
    return {"layout": "dot", "nodesep": 0.3, "ranksep": 0.5, **effort}


def _degrees(diagram: Diagram) -> Counter[int]:
    return Counter(end for edge in diagram.edges for end in (edge.tail, edge.head))


def _with_lengths(diagram: Diagram) -> Iterator[Edge]:
    """Long enough for both ends, and for a ring of all the neighbours of either."""
    degree = _degrees(diagram)
    extent = [sum(style.node_size(node)) / 2 for node in diagram.nodes]
    for edge in diagram.edges:
        reach = (extent[edge.tail] + extent[edge.head]) / 2
        ring = max(degree[edge.tail], degree[edge.head]) * reach / 9
        yield edge._replace(length=max(1.2 * reach + 24, ring) / style.POINTS_PER_INCH)


def _layers(diagram: Diagram) -> list[list[int]]:
    """The nodes by their longest path from a root. Those on or below a cycle are left out."""
    edges = [edge for edge in diagram.edges if edge.tail != edge.head]
    waiting, heads = Counter(edge.head for edge in edges), defaultdict(list)
    for edge in edges:
        heads[edge.tail].append(edge.head)
    layers, layer = [], [node for node in range(len(diagram.nodes)) if not waiting[node]]
    while layer:
        layers.append(layer)
        reached = [head for node in layer for head in heads[node]]
        waiting.subtract(reached)
        layer = [node for node in dict.fromkeys(reached) if not waiting[node]]
    return layers


def _is_better_sideways(diagram: Diagram, layers: list[list[int]]) -> bool:
    """Nodes are wider than tall, so long layers fit a page better as columns."""
    widths = [style.node_size(node)[0] for node in diagram.nodes]
    downward = max((sum(widths[node] + 20 for node in layer) for layer in layers), default=0)
    sideways = sum(max(widths[node] for node in layer) + 40 for layer in layers)
    return downward > max(_WIDEST_PAGE, 1.3 * sideways)
