"""Standing the slices of a dynamic ground network side by side, with each series on a level line."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from pgmdsl.draw.diagram import Diagram, Shape
from pgmdsl.draw.rows import rows_for
from pgmdsl.draw.scene import Scene
from pgmdsl.model.dependencies import time_of

_MOST_ROUTED = 300  # edges


def in_slices(diagram: Diagram, scene: Scene) -> Diagram:
    """A strict grid where there are only variables; otherwise hints for Graphviz."""
    time, series, numbers = dict[int, int](), dict[int, int](), dict[Hashable, int]()
    for at, when, key in _timed(scene):
        time[at], series[at] = when, numbers.setdefault(key, at)
    if len(set(time.values())) < 2:
        return diagram
    if len(diagram.nodes) == len(scene.variables) and len(diagram.edges) <= _MOST_ROUTED:
        return _on_a_grid(diagram, time, series)
    return _with_hints(diagram, time, series)


def _on_a_grid(diagram: Diagram, time: dict[int, int], series: dict[int, int]) -> Diagram:
    """`series` gives the first node of each node's series. Static nodes stand on the left, and their edges recede."""
    statics = [at for at in range(len(diagram.nodes)) if at not in time]
    links = (
        (series.get(tail, tail), series.get(head, head), tail in time and time[tail] == time.get(head))
        for tail, head, *_ in diagram.edges
    )
    rows = rows_for(series.values(), statics, links)
    columns = {when: at + bool(statics) for at, when in enumerate(sorted(set(time.values())))}
    cells = [(columns[time[at]], rows[series[at]]) if at in time else (0, rows[at]) for at in range(len(diagram.nodes))]
    edges = [edge._replace(is_faint=edge.tail not in time and edge.head in time) for edge in diagram.edges]
    return diagram._replace(edges=sorted(edges, key=lambda edge: edge.is_faint), cells=cells)


def _with_hints(diagram: Diagram, time: dict[int, int], series: dict[int, int]) -> Diagram:
    time, series, touched = dict(time), dict(series), defaultdict[int, set[int]](set)
    for edge in diagram.edges:
        for square, other in ((edge.tail, edge.head), (edge.head, edge.tail)):
            if diagram.nodes[square].shape is Shape.FACTOR and other in time:
                touched[square].add(other)
    for square, others in touched.items():
        if len(times := {time[other] for other in others}) == 1:
            time[square] = times.pop()
        elif len(firsts := {series[other] for other in others}) == 1:
            series[square] = firsts.pop()
    edges = [
        edge._replace(is_straight=edge.tail in series and series[edge.tail] == series.get(edge.head))
        for edge in diagram.edges
    ]
    ranks = [[at for at in time if time[at] == when] for when in sorted(set(time.values()))]
    return diagram._replace(edges=edges, ranks=ranks)


def _timed(scene: Scene) -> Iterator[tuple[int, int, Hashable]]:
    """For each drawn variable in time: its position, its slice, and what it shares with its copies in other slices."""
    for attribute, block in scene.grounding.blocks.items():
        if time := time_of(attribute):
            for variable, at in scene.position.items():
                if block.first <= variable < block.first + block.size:
                    values = [int(argument.positions[variable - block.first]) for argument in block.arguments]
                    when = values.pop(attribute.arguments.index(time))
                    yield at, when, (block.name, *values)
