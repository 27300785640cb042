"""A diagram as DOT text. Users' text passes through `_quoted` or `_marked_up`, and nowhere else."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import TypeAlias

from pgmdsl.draw import style
from pgmdsl.draw.diagram import Box, Diagram, Edge, Known, Node, Shape
from pgmdsl.draw.geometry import Geometry
from pgmdsl.draw.routing import Route
from pgmdsl.draw.shapes import Point
from pgmdsl.text.layout import probability

Settings: TypeAlias = Mapping[str, "str | float"]

_FILLS = {
    Known.NOT: style.PAPER,
    Known.PARTLY: f"{style.SHADE};0.5:{style.PAPER}",
    Known.FULLY: style.SHADE,
    Known.SET: style.AMBER_TINT,
}
_GRAPH: Settings = {
    "outputorder": "edgesfirst",
    "fontname": style.FONT,
    "fontsize": 9,
    "fontcolor": style.MUTED,
    "pad": 0.2,
    "bgcolor": style.PAPER,
}
_NODE: Settings = {"fontname": style.FONT, "fontsize": style.NAME_SIZE, "fontcolor": style.INK, "color": style.LINE}
_EDGE: Settings = {
    "fontname": style.FONT,
    "fontsize": style.SMALL_SIZE,
    "fontcolor": style.LINE,
    "color": style.LINE,
    "arrowsize": 0.75,
    "penwidth": 1.1,
}
_SMALL: Settings = {"fontsize": style.SMALL_SIZE}
_REST: Settings = {**_SMALL, "shape": "plaintext", "fontcolor": style.MUTED, "width": 0, "height": 0, "margin": 0.04}
_FACTOR: Settings = {**_SMALL, "shape": "box", "style": "filled", "color": style.INK}
_CARD: Settings = {"shape": "box", "style": "rounded,filled", "margin": 0.06}
_CLIQUE: Settings = {**_CARD, "fontsize": 11, "margin": "0.14,0.08", "fillcolor": style.ACCENT_TINT}


class _Verbatim(str):
    """A value that is already DOT."""


def free_dot(diagram: Diagram, layout: Settings) -> str:
    """For Graphviz to lay out. Any two boxes must be nested or apart."""
    lines = [_statement(f"n{at}", _free_node(node)) for at, node in enumerate(diagram.nodes)]
    lines += _clusters(diagram.boxes)
    lines += [f"{{ rank=same; {_ids(rank)} }}" for rank in diagram.ranks]
    lines += [_statement(_ends(edge), _edge(edge, diagram, padding=" ")) for edge in diagram.edges]
    return _graph(diagram, layout, lines)


def placed_dot(diagram: Diagram, geometry: Geometry) -> str:
    """With every position given, so that Graphviz only paints."""
    lines = []
    for at, (box, frame, label) in enumerate(zip(diagram.boxes, geometry.frames, geometry.box_labels)):
        place = {"bb": f"{_point(complex(frame.left, frame.bottom))},{_point(complex(frame.right, frame.top))}"}
        lines.append(f"subgraph cluster_{at} {{ {_statement('graph', {**_box(box), **place, 'lp': _point(label)})} }}")
    for at, (node, centre) in enumerate(zip(diagram.nodes, geometry.centres)):
        label_place = {"xlp": _point(geometry.factor_labels[at])} if at in geometry.factor_labels else {}
        lines.append(_statement(f"n{at}", {**_node(node), "pos": _point(centre), **label_place}))
    for edge, route in zip(diagram.edges, geometry.routes):
        lines.append(_statement(_ends(edge), {**_edge(edge, diagram), **_route(route)}))
    return _graph(diagram, {"layout": "nop2", "splines": "true", "esep": "+6", "sep": "+7"}, lines)


def _graph(diagram: Diagram, layout: Settings, lines: Sequence[str]) -> str:
    notes = [*diagram.notes, *_key(diagram)]
    caption = {"label": _quoted([" ", *notes], cut=False)} if notes else {}
    defaults = [("graph", {**layout, **_GRAPH, **caption}), ("node", _NODE), ("edge", _EDGE)]
    body = [*(_statement(kind, settings) for kind, settings in defaults), *lines]
    return "digraph {\n" + "".join(f"  {line}\n" for line in body) + "}"


def _key(diagram: Diagram) -> list[str]:
    """The meaning of the marks that this picture uses, two to a line. A node with details explains itself."""
    marks = [known.value for known in Known if any(_is_unexplained(node, known) for node in diagram.nodes)]
    if any(node.is_deterministic for node in diagram.nodes):
        marks.append("double outline: deterministic")
    if any(edge.is_lagged for edge in diagram.edges):
        marks.append("purple: from an earlier slice")
    return ["  ·  ".join(marks[at : at + 2]) for at in range(0, len(marks), 2)]


def _is_unexplained(node: Node, known: Known) -> bool:
    return node.known is known and known is not Known.NOT and not (known is Known.FULLY and node.details)


def _statement(subject: str, settings: Settings) -> str:
    written = (f"{name}={_value(value)}" for name, value in settings.items())
    return f"{subject} [{', '.join(written)}];" if settings else f"{subject};"


def _value(value: str | float) -> str:
    if isinstance(value, str):
        return value if isinstance(value, _Verbatim) else f'"{value}"'
    return f"{round(value, 3):g}"


def _quoted(lines: Sequence[str], cut: bool = True) -> _Verbatim:
    """Graphviz reads backslashes and entities even in plain strings."""
    texts = map(style.shown, lines) if cut else lines
    escaped = (text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for text in texts)
    return _Verbatim('"' + "\\n".join(escaped) + '"')


def _marked_up(text: str) -> str:
    """For an HTML-like label, where an empty element is a syntax error."""
    return escape(style.shown(text), quote=False).replace("\\", "\\\\").replace("]", "&#93;") or " "


def _small(text: str, colour: str = style.INK) -> str:
    return f'<font point-size="{style.SMALL_SIZE}" color="{colour}">{_marked_up(text)}</font>'


def _point(point: Point) -> str:
    return f"{point.real:.1f},{point.imag:.1f}"


def _ids(nodes: Sequence[int]) -> str:
    return " ".join(f"n{node};" for node in nodes)


def _ends(edge: Edge) -> str:
    return f"n{edge.tail} -> n{edge.head}"


def _node(node: Node) -> Settings:
    if node.shape is Shape.REST:
        return {"label": _quoted(node.lines), **_REST}
    if node.shape is Shape.FACTOR:
        return {"label": "", **({"xlabel": _quoted(node.lines)} if node.name else {}), **_sized(node), **_FACTOR}
    if node.shape is Shape.CLIQUE:
        return {"label": _quoted(node.lines), **_outline(node), **_CLIQUE}
    if node.bars:
        return {"label": _card(node), **_sized(node), **_outline(node), **_CARD}
    return {"label": _name(node), **_sized(node), "style": "filled", **_outline(node)}


def _free_node(node: Node) -> Settings:
    """Graphviz may put a factor's label on an edge, so the label brings a background."""
    if node.shape is not Shape.FACTOR or not node.name:
        return _node(node)
    cell = f'<td bgcolor="{style.PAPER}d8">{_marked_up(node.name)}</td>'
    return {**_node(node), "xlabel": _table([cell], padding=1, spacing=1)}


def _sized(node: Node) -> Settings:
    width, height = style.node_size(node)
    return {"fixedsize": "true", "width": width / style.POINTS_PER_INCH, "height": height / style.POINTS_PER_INCH}


def _outline(node: Node) -> Settings:
    settings: dict[str, str | float] = {"fillcolor": _FILLS[node.known], "penwidth": 1.2}
    if node.known is Known.SET:
        settings["color"] = style.AMBER
    if node.is_centre:
        settings.update(color=style.ACCENT, penwidth=2.4)
    if node.is_deterministic:
        settings["peripheries"] = 2
    return settings


def _name(node: Node) -> _Verbatim:
    if not node.details:
        return _quoted([node.name])
    return _table(
        [f"<td>{line}</td>" for line in (_marked_up(node.name), *map(_small, node.details))], padding=0, spacing=1
    )


def _card(node: Node) -> _Verbatim:
    colour = {Known.FULLY: style.LINE, Known.SET: style.AMBER}.get(node.known, style.ACCENT)
    rows = [f'<td colspan="3"><b>{_marked_up(node.name)}</b></td>']
    rows += [
        f'<td align="right">{_small(state)}</td><td>{_bar(chance, colour)}</td>'
        f'<td align="right">{_small(probability(chance), style.LINE)}</td>'
        for state, chance in node.bars
    ]
    return _table(rows, padding=2, spacing=0)


def _table(rows: Sequence[str], padding: int, spacing: int) -> _Verbatim:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return _Verbatim(f'<<table border="0" cellspacing="{spacing}" cellpadding="{padding}">{body}</table>>')


def _bar(chance: float, colour: str) -> str:
    filled = round(chance * style.BAR_WIDTH)
    cells = "".join(
        f'<td width="{width}" height="{style.BAR_HEIGHT}" fixedsize="true" bgcolor="{fill}"></td>'
        for width, fill in ((filled, colour), (style.BAR_WIDTH - filled, style.TRACK))
        if width > 0
    )
    size = f'width="{style.BAR_WIDTH}" height="{style.BAR_HEIGHT}" fixedsize="true"'
    return f'<table border="0" cellspacing="0" cellpadding="0" {size}><tr>{cells}</tr></table>'


def _edge(edge: Edge, diagram: Diagram, padding: str = "") -> Settings:
    settings: dict[str, str | float] = {} if edge.is_directed else {"dir": "none"}
    if edge.label:
        settings["label"] = _quoted([f"{padding}{line}{padding}" for line in edge.label])
    if edge.is_faint:
        settings["color"] = style.FAINT
    if edge.length:
        settings["len"] = edge.length
    if edge.is_straight:
        settings["weight"] = 20
    if edge.is_lagged:
        settings.update(color=style.LAG, fontcolor=style.LAG)
    if Shape.REST in (diagram.nodes[edge.tail].shape, diagram.nodes[edge.head].shape):
        settings.update(color=style.FAINT, style="dashed")
    return settings


def _route(route: Route) -> Settings:
    """Graphviz finds a winding way for an edge that has no position, but would lose our place for its label."""
    if route.is_blocked and route.label is None:
        return {}
    tip = [] if route.tip is None else [f"e,{_point(route.tip)}"]
    label = {} if route.label is None else {"lp": _point(route.label)}
    return {"pos": " ".join([*tip, *map(_point, route.curve)]), **label}


def _box(box: Box) -> Settings:
    text: Settings = {"label": _quoted(box.label), "fontsize": style.SMALL_SIZE}
    if box.hue is None:
        outline = {"style": "rounded,dashed", "color": style.MUTED}
        return {**text, **outline, "fontcolor": style.LINE, "bgcolor": "#00000000"}
    hue = style.HUES[box.hue % len(style.HUES)]
    return {**text, "style": "rounded,filled", "color": f"{hue}b0", "fillcolor": f"{hue}12", "fontcolor": hue}


def _clusters(boxes: Sequence[Box]) -> Iterator[str]:
    """Each box inside the last before it that holds it."""
    around: list[Box] = []
    for at, box in enumerate(boxes):
        while around and not box.members <= around[-1].members:
            around.pop()
            yield "}"
        around.append(box)
        settings = _statement("graph", {**_box(box), "labelloc": "b", "labeljust": "r", "margin": 14})
        yield f"subgraph cluster_{at} {{ {settings} {_ids(sorted(box.members))}"
    yield from ["}"] * len(around)
