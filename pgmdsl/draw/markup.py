"""Answers and other tables as HTML, for notebooks."""

from collections.abc import Iterable, Sequence
from html import escape

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import counted, printable, squeezed
from pgmdsl.query import results
from pgmdsl.query.reports import Report
from pgmdsl.text.layout import probability

MOST_ROWS, _MOST_COLUMNS = 30, 12

# Text takes the page's colour, and the rest is translucent, so that one style suits light and dark themes.
_RULE = "1px solid rgba(128,128,128,.35)"
_CELL = "padding:3px 10px;white-space:pre;font-variant-numeric:tabular-nums"
_TRACK = "display:inline-block;height:.7em;margin-left:8px;border-radius:2px;background:rgba(128,128,128,.2)"
_FILL = "display:block;height:100%;border-radius:2px;background:#3b82f6"


def answer_html(query: str, content: results.Result) -> str:
    title = squeezed(query)
    if isinstance(content, results.Number):
        return f"<div><code>{_escaped(title)}</code> = <b>{content.value:.10g}</b></div>"
    if isinstance(content, results.Distribution):
        return _distribution(title, content)
    if isinstance(content, results.Posteriors):
        return _posteriors(title, content)
    if isinstance(content, Report):
        return _report(title, content)
    if isinstance(content, results.Assignment):
        return _assignment(title, content)
    if isinstance(content, results.Moments):
        return _numbers(title, list(map(left, content.names[:MOST_ROWS])), content.numbers())
    return _numbers(title, _names(content.instances), content.numbers())


def _report(title: str, content: Report) -> str:
    title = f"{title} = {content.headline}" if content.headline else title
    cells = content.cells(MOST_ROWS)
    columns = [list(map(right if is_numeric else left, [header, *texts])) for header, texts, is_numeric in cells]
    notes = "".join(f'<div style="opacity:.7">{_escaped(note)}</div>' for note in content.notes)
    if not content.row_count:
        return f"<div><code>{_escaped(title)}</code>{notes}</div>"
    headers, *rows = zip(*columns)
    return table(title, headers, rows, content.row_count) + notes


def _distribution(title: str, content: results.Distribution) -> str:
    columns = [list(map(left, value.take(slice(MOST_ROWS)).texts())) for value in content.values]
    columns.append([_chance(chance, 160) for chance in content.probabilities[:MOST_ROWS].tolist()])
    headers = [*(left(value.name) for value in content.values), left("probability")]
    return table(title, headers, zip(*columns), len(content.probabilities))


def _posteriors(title: str, content: results.Posteriors) -> str:
    states, chances = content.states[:_MOST_COLUMNS], content.probabilities[:MOST_ROWS]
    headers, width = list(map(left, ["", *states])), 64 if len(states) <= 4 else 24
    if len(content.states) > _MOST_COLUMNS:
        headers.append(left(counted(len(content.states) - _MOST_COLUMNS, "other")))
        chances = np.column_stack([chances[:, :_MOST_COLUMNS], chances[:, _MOST_COLUMNS:].sum(axis=1)])
    named = zip(_names(content.instances), chances.tolist())
    rows = [[name, *(_chance(chance, width) for chance in row)] for name, row in named]
    return table(title, headers, rows, content.instances.size)


def _numbers(title: str, names: list[str], numbers: list[tuple[str, Floats]]) -> str:
    columns, headers = [names], [left("")]
    for name, values in numbers:
        shown = values[:MOST_ROWS].tolist()
        columns.append(_means(shown) if name == "mean" else [right(f"{number:.6g}") for number in shown])
        headers.append(right(name))
    return table(title, headers, zip(*columns), len(numbers[0][1]))


def _assignment(title: str, content: results.Assignment) -> str:
    rows: list[tuple[str, str]] = []
    for instances, labels, states in content.parts:
        values = [left(labels[state]) for state in states[: MOST_ROWS - len(rows)].tolist()]
        rows += zip(_names(instances), values) if values else ()
    return table(title, [left("variable"), left("value")], rows, sum(part[0].size for part in content.parts))


def _names(instances: results.Instances) -> list[str]:
    return list(map(left, instances.take(slice(MOST_ROWS)).names()))


def _means(means: Sequence[float]) -> list[str]:
    """With bars, if they share a natural zero."""
    if not means or not (min(means) >= 0 and 0 < max(means) < np.inf):
        return [right(f"{mean:.6g}") for mean in means]
    return [_cell(f"{mean:.6g}{_bar(mean / max(1, *means), 96)}", "right") for mean in means]


def _escaped(text: str) -> str:
    """A dollar sign stands alone in its element, or the notebook would typeset what lies between two."""
    return escape(printable(text)).replace("$", "<span>$</span>")


def _cell(markup: str, side: str) -> str:
    return f'<td style="{_CELL};text-align:{side}">{markup}</td>'


def left(text: str) -> str:
    return _cell(_escaped(text), "left")


def right(text: str) -> str:
    return _cell(_escaped(text), "right")


def _chance(chance: float, width: int) -> str:
    return _cell(escape(probability(chance)) + _bar(chance, width), "right")


def _bar(share: float, width: int) -> str:
    return f'<span style="{_TRACK};width:{width}px"><span style="{_FILL};width:{share:.1%}"></span></span>'


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]], count: int) -> str:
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
