"""What notebooks show: a picture where one is small enough, and otherwise a table."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from html import escape

import numpy as np

from pgmdsl.diagnostics import counted, printable, squeezed
from pgmdsl.draw.arrange import picture_of
from pgmdsl.draw.diagram import Diagram
from pgmdsl.draw.ground import network_diagram
from pgmdsl.draw.scene import scene_of
from pgmdsl.draw.statements import stated_shading
from pgmdsl.draw.views import template_diagram
from pgmdsl.ground.evidence import Evidence
from pgmdsl.ground.grounding import Grounding
from pgmdsl.model.template import Template
from pgmdsl.model.types import spelled_out
from pgmdsl.query import results
from pgmdsl.query.reports import Report
from pgmdsl.text.layout import probability

MOST_PICTURED = 60  # variables or attributes
MOST_ROWS = 30
MOST_COLUMNS = 12
_MOST_EDGES = 150
_MOST_IN_PLATES = 16  # placing plates is the slow part
_MOST_HELPERS = 10_000

# Text takes the page's colour, and the rest is translucent, so that one style suits light and dark themes.
_RULE = "1px solid rgba(128,128,128,.35)"
_CELL = "padding:3px 10px;white-space:pre;font-variant-numeric:tabular-nums"
_TRACK = "display:inline-block;height:.7em;margin-left:8px;border-radius:2px;background:rgba(128,128,128,.2)"
_FILL = "display:block;height:100%;border-radius:2px;background:#3b82f6"


def model_bundle(template: Template) -> dict[str, str]:
    is_small = len(template.attributes) + len(template.factors) <= MOST_PICTURED
    if is_small and (picture := _picture(lambda: template_diagram(template, "plates", stated_shading(template)))):
        return picture
    rows = [[_text(each.signature), _text(spelled_out(each.type))] for each in template.attributes[:MOST_ROWS]]
    title = f"Model, {template.kind}, of {counted(len(template.attributes), 'attribute')}"
    return {"text/html": _table(title, [_text("attribute"), _text("values")], rows, len(template.attributes))}


def network_bundle(grounding: Grounding, evidence: Evidence) -> dict[str, str]:
    network = grounding.network
    is_small = network.named_count <= MOST_PICTURED and len(network.sizes) <= _MOST_HELPERS
    if is_small and (picture := _picture(lambda: network_diagram(scene_of(grounding, evidence, None, 0)))):
        return picture
    rows = []
    for attribute, block in list(grounding.blocks.items())[:MOST_ROWS]:
        observed = np.count_nonzero(evidence.states[block.first : block.first + block.size] >= 0)
        counts = [_right(f"{count:,}") for count in (block.size, observed)]
        rows.append([_text(attribute.signature), _text(spelled_out(attribute.type)), *counts])
    title = f"Network, {grounding.template.kind}, of {counted(network.named_count, 'variable')}"
    headers = [_text("attribute"), _text("values"), _right("variables"), _right("observed")]
    return {"text/html": _table(title, headers, rows, len(grounding.blocks))}


def _picture(make: Callable[[], Diagram]) -> dict[str, str]:
    with suppress(Exception):  # Display must not fail. `draw` gives the reason to whoever asks for a picture.
        diagram = make()
        if diagram.nodes and len(diagram.edges) <= _MOST_EDGES:
            return {"image/svg+xml": picture_of(diagram, _MOST_IN_PLATES).svg()}
    return {}


def answer_html(query: str, content: results.Result) -> str:
    title = squeezed(query)
    if isinstance(content, results.Number):
        return f"<div><code>{_escaped(title)}</code> = <b>{content.value:.10g}</b></div>"
    if isinstance(content, results.Distribution):
        return _distribution(title, content)
    if isinstance(content, results.Posteriors):
        return _posteriors(title, content)
    if isinstance(content, results.Summaries | results.VectorSummaries):
        return _summaries(title, content)
    if isinstance(content, results.Moments):
        return _moments(title, content)
    if isinstance(content, Report):
        return _report(title, content)
    return _assignment(title, content)


def _report(title: str, content: Report) -> str:
    title = f"{title} = {content.headline}" if content.headline else title
    cells = content.cells(MOST_ROWS)
    columns = [list(map(_right if is_numeric else _text, [header, *texts])) for header, texts, is_numeric in cells]
    notes = "".join(f'<div style="opacity:.7">{_escaped(note)}</div>' for note in content.notes)
    if not content.row_count:
        return f"<div><code>{_escaped(title)}</code>{notes}</div>"
    headers, *rows = zip(*columns)
    return _table(title, headers, rows, content.row_count) + notes


def _distribution(title: str, content: results.Distribution) -> str:
    columns = [list(map(_text, value.take(slice(MOST_ROWS)).texts())) for value in content.values]
    columns.append([_chance(chance, 160) for chance in content.probabilities[:MOST_ROWS].tolist()])
    headers = [*(_text(value.name) for value in content.values), _text("probability")]
    return _table(title, headers, zip(*columns), len(content.probabilities))


def _posteriors(title: str, content: results.Posteriors) -> str:
    states, chances = content.states[:MOST_COLUMNS], content.probabilities[:MOST_ROWS]
    headers, width = list(map(_text, ["", *states])), 64 if len(states) <= 4 else 24
    if len(content.states) > MOST_COLUMNS:
        headers.append(_text(counted(len(content.states) - MOST_COLUMNS, "other")))
        chances = np.column_stack([chances[:, :MOST_COLUMNS], chances[:, MOST_COLUMNS:].sum(axis=1)])
    named = zip(_names(content.instances), chances.tolist())
    rows = [[name, *(_chance(chance, width) for chance in row)] for name, row in named]
    return _table(title, headers, rows, content.instances.size)


def _summaries(title: str, content: results.Summaries | results.VectorSummaries) -> str:
    columns, headers = [_names(content.instances)], [_text("")]
    for name, numbers in content.numbers():
        shown = numbers[:MOST_ROWS].tolist()
        columns.append(_means(shown) if name == "mean" else [_right(f"{number:.6g}") for number in shown])
        headers.append(_right(name))
    return _table(title, headers, zip(*columns), content.instances.size)


def _moments(title: str, content: results.Moments) -> str:
    _, *numbers = content.columns()
    columns = [[_right(f"{value:.6g}") for value in np.asarray(values)[:MOST_ROWS]] for _, values in numbers]
    headers = [_text(""), *(_right(name) for name, _ in numbers)]
    return _table(title, headers, zip(map(_text, content.names), *columns), len(content.names))


def _assignment(title: str, content: results.Assignment) -> str:
    rows: list[tuple[str, str]] = []
    for instances, labels, states in content.parts:
        values = [_text(labels[state]) for state in states[: MOST_ROWS - len(rows)].tolist()]
        rows += zip(_names(instances), values) if values else ()
    return _table(title, [_text("variable"), _text("value")], rows, sum(part[0].size for part in content.parts))


def _names(instances: results.Instances) -> list[str]:
    return list(map(_text, instances.take(slice(MOST_ROWS)).names()))


def _means(means: Sequence[float]) -> list[str]:
    """With bars, if they share a natural zero."""
    if not means or not (min(means) >= 0 and 0 < max(means) < np.inf):
        return [_right(f"{mean:.6g}") for mean in means]
    return [_cell(f"{mean:.6g}{_bar(mean / max(1, *means), 96)}", "right") for mean in means]


def _escaped(text: str) -> str:
    """A dollar sign stands alone in its element, or the notebook would typeset what lies between two."""
    return escape(printable(text)).replace("$", "<span>$</span>")


def _cell(markup: str, side: str) -> str:
    return f'<td style="{_CELL};text-align:{side}">{markup}</td>'


def _text(text: str) -> str:
    return _cell(_escaped(text), "left")


def _right(text: str) -> str:
    return _cell(_escaped(text), "right")


def _chance(chance: float, width: int) -> str:
    return _cell(escape(probability(chance)) + _bar(chance, width), "right")


def _bar(share: float, width: int) -> str:
    return f'<span style="{_TRACK};width:{width}px"><span style="{_FILL};width:{share:.1%}"></span></span>'


def _table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]], count: int) -> str:
    """`rows` are the first of `count`."""
    body = [f"<tr>{''.join(row)}</tr>" for row in rows]
    left_out = f"… and {counted(count - len(body), 'more row')}" if count > len(body) else "" if count else "(none)"
    return (
        f'<div><code>{_escaped(title)}</code><table style="border-collapse:collapse;margin:4px 0">'
        f'<thead><tr style="font-weight:600;border-bottom:{_RULE}">{"".join(headers)}</tr></thead>'
        f"<tbody>{''.join(body)}</tbody></table>"
        + (f'<div style="opacity:.7">{left_out}</div>' if left_out else "")
        + "</div>"
    )
