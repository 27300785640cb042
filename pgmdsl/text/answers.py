"""An answer as a small table, with a bar for each probability."""

from collections.abc import Iterator
from functools import cache

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import printable, squeezed
from pgmdsl.query import results
from pgmdsl.query.reports import Report
from pgmdsl.text.layout import bar, probability, table
from pgmdsl.text.reports import render_report

_BAR = 30
_SMALL_BAR = 10
_MOST_STATES_WITH_BARS = 4


def render_answer(
    query: str, content: results.Result, most_rows: int | None = None, before: results.Result | None = None
) -> Iterator[str]:
    """`before` is an earlier answer to the same query, to show the change from."""
    title, shown = printable(squeezed(query)), slice(most_rows)
    if isinstance(content, results.Number):
        change = _change(content.value - before.value) if isinstance(before, results.Number) else ""
        yield f"{title} = {content.value:.10g}  {change}".rstrip()
        return
    if isinstance(content, Report):
        yield from render_report(title, content, most_rows)
        return
    yield title
    if isinstance(content, results.Distribution):
        count = len(content.probabilities)
        yield from _distribution(content, shown, _changes(content, before))
    elif isinstance(content, results.Posteriors):
        count = content.instances.size
        yield from _posteriors(content, shown, _changes(content, before))
    elif isinstance(content, results.Summaries | results.VectorSummaries):
        count = content.instances.size
        columns = [[name, *(f"{value:.6g}" for value in values[shown])] for name, values in content.numbers()]
        yield from table([["", *content.instances.take(shown).names()], *columns], "<" + ">" * len(columns))
    elif isinstance(content, results.Moments):
        count = 0
        (_, names), *others = content.columns()
        columns = [[name, *(f"{value:.6g}" for value in values)] for name, values in others]
        yield from table([["", *map(str, names)], *columns], "<" + ">" * len(columns))
    else:
        count = sum(instances.size for instances, _, _ in content.parts)
        first = results.Assignment(
            [(each.take(shown), labels, states[shown]) for each, labels, states in content.parts]
        )
        yield from table([list(first.result())[shown], list(first.result().values())[shown]], "<<")
    if most_rows is not None and count > most_rows:
        yield f"  ... and {count - most_rows:,} more rows"
    elif not count and not isinstance(content, results.Moments):
        yield "  (no variables)"


def _change(difference: float) -> str:
    return "" if abs(difference) < 0.00005 else f"{'▲' if difference > 0 else '▼'}{abs(difference):.4f}"


def _changes(content: results.Distribution | results.Posteriors, before: results.Result | None) -> Floats | None:
    if isinstance(before, type(content)) and before.probabilities.shape == content.probabilities.shape:
        return content.probabilities - before.probabilities
    return None


def _distribution(content: results.Distribution, shown: slice, changes: Floats | None) -> Iterator[str]:
    chances = content.probabilities[shown].tolist()
    columns = [value.take(shown).texts() for value in content.values]
    columns += [list(map(probability, chances)), [bar(chance, _BAR) for chance in chances]]
    columns.append([""] * len(chances) if changes is None else list(map(_change, changes[shown].tolist())))
    if len(content.values) > 1:
        headers = [*(value.name for value in content.values), "", "", ""]
        columns = [[header, *column] for header, column in zip(headers, columns)]
    return table(columns, "<" * len(content.values) + "><<")


def _posteriors(content: results.Posteriors, shown: slice, changes: Floats | None) -> Iterator[str]:
    if not content.instances.size:
        return iter(())
    has_bars = len(content.states) <= _MOST_STATES_WITH_BARS

    @cache
    def cell(chance: float) -> str:
        return f"{probability(chance):>7} {bar(chance, _SMALL_BAR)}" if has_bars else probability(chance)

    columns, alignment = [["", *content.instances.take(shown).names()]], "<"
    for place, state in enumerate(content.states):
        columns.append([f"{state:>7}" if has_bars else state, *map(cell, content.probabilities[shown, place].tolist())])
        alignment += "<" if has_bars else ">"
        if changes is not None:
            columns.append(["", *map(_change, changes[shown, place].tolist())])
            alignment += "<"
    return table(columns, alignment)
