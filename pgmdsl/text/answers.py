"""An answer as a small table, with a bar for each probability."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import printable, squeezed
from pgmdsl.query import results
from pgmdsl.query.reports import Report
from pgmdsl.text.layout import bar, left_out, probability, table

_BAR = 30
_SMALL_BAR = 10
_MOST_STATES_WITH_BARS = 4


def render_answer(
    query: str, content: results.Result, most_rows: int | None, before: results.Result | None, has_bars: bool = True
) -> Iterable[str]:
    """`before` is an earlier answer to the same query, to show the change from."""
    title, shown = printable(squeezed(query)), slice(most_rows)
    if isinstance(content, results.Number):
        change = _change(content.value - before.value) if isinstance(before, results.Number) else ""
        return [f"{title} = {content.value:.10g}  {change}".rstrip()]
    if isinstance(content, Report):
        return _report(title, content, most_rows)
    if isinstance(content, results.Distribution):
        count, rows = len(content.probabilities), _distribution(content, shown, _changes(content, before), has_bars)
    elif isinstance(content, results.Posteriors):
        count, rows = content.instances.size, _posteriors(content, shown, _changes(content, before), has_bars)
    elif isinstance(content, results.Assignment):
        count, rows = sum(instances.size for instances, _, _ in content.parts), _assignment(content, shown)
    elif isinstance(content, results.Moments):
        count, rows = len(content.names), _numbers(list(content.names[shown]), content.numbers(), shown)
    else:
        count, rows = content.instances.size, _numbers(content.instances.take(shown).names(), content.numbers(), shown)
    return chain([title], rows if count else ["  (no variables)"], left_out(count, most_rows))


def _report(title: str, report: Report, most_rows: int | None) -> Iterator[str]:
    yield f"{title} = {printable(report.headline)}" if report.headline else title
    if report.row_count:
        cells = report.cells(most_rows)
        columns = [[header, *texts] if len(cells) > 1 else texts for header, texts, _ in cells]
        yield from table(columns, "".join(">" if is_numeric else "<" for _, _, is_numeric in cells))
    yield from left_out(report.row_count, most_rows)
    yield from (f"  {printable(note)}" for note in report.notes)


def _change(difference: float) -> str:
    return "" if abs(difference) < 0.00005 else f"{'▲' if difference > 0 else '▼'}{abs(difference):.4f}"


def _changes(content: results.Distribution | results.Posteriors, before: results.Result | None) -> Floats | None:
    if isinstance(before, type(content)) and before.probabilities.shape == content.probabilities.shape:
        return content.probabilities - before.probabilities
    return None


def _distribution(content: results.Distribution, shown: slice, changes: Floats | None, has_bars: bool) -> Iterator[str]:
    chances = content.probabilities[shown].tolist()
    columns = [value.take(shown).texts() for value in content.values]
    columns += [list(map(probability, chances)), [bar(chance, _BAR * has_bars) for chance in chances]]
    columns.append([""] * len(chances) if changes is None else list(map(_change, changes[shown].tolist())))
    if len(content.values) > 1:
        headers = [*(value.name for value in content.values), "", "", ""]
        columns = [[header, *column] for header, column in zip(headers, columns)]
    return table(columns, "<" * len(content.values) + "><<")


def _posteriors(content: results.Posteriors, shown: slice, changes: Floats | None, has_bars: bool) -> Iterator[str]:
    has_bars &= len(content.states) <= _MOST_STATES_WITH_BARS
    cells = _cells(content.probabilities[shown].T, has_bars)
    columns, alignment = [["", *content.instances.take(shown).names()]], "<"
    for place, state in enumerate(content.states):
        columns.append([f"{state:>7}" if has_bars else state, *cells[place]])
        alignment += "<" if has_bars else ">"
        if changes is not None:
            columns.append(["", *map(_change, changes[shown, place].tolist())])
            alignment += "<"
    return table(columns, alignment)


def _cells(chances: Floats, has_bars: bool) -> list[list[str]]:
    """Those that surely look alike are written once. Ties, and what is near 0 or 1, are left as they are."""
    near = chances.round(4)
    is_plain = (np.abs(near - chances) < 0.0000499) & (near > 0.0001) & (near < 0.9999)
    distinct, places = np.unique(np.where(is_plain, near, chances), return_inverse=True)
    texts = [f"{probability(p):>7} {bar(p, _SMALL_BAR)}" if has_bars else probability(p) for p in distinct.tolist()]
    return np.array(texts, object)[places].reshape(chances.shape).tolist()


def _numbers(names: list[str], numbers: list[tuple[str, Floats]], shown: slice) -> Iterator[str]:
    columns = [[name, *map("{:.6g}".format, values[shown].tolist())] for name, values in numbers]
    return table([["", *names], *columns], "<" + ">" * len(columns))


def _assignment(content: results.Assignment, shown: slice) -> Iterator[str]:
    first = results.Assignment([(each.take(shown), labels, states[shown]) for each, labels, states in content.parts])
    return table([first.names()[shown], first.values()[shown]], "<<")
