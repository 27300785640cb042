"""`pgm query --follow`: filtering CSV rows from standard input as they come."""

import csv
import json
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from pgmdsl.api import Answer, Network
from pgmdsl.api.stream import Step
from pgmdsl.cli.output import as_plain_text
from pgmdsl.diagnostics import Diagnostic, PgmError, Source, Span, counted, error
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.types import TIME
from pgmdsl.network.network import Argument
from pgmdsl.query.results import Number, claim
from pgmdsl.syntax import tree
from pgmdsl.temporal.arrivals import Arrival, unused_column
from pgmdsl.temporal.slices import times_of
from pgmdsl.text.provenance import render_provenance

_BLOCK_BYTES = 1 << 16
_LONGEST_LINE = 1 << 20
_LOGLIK = "loglik()"


class _Line(NamedTuple):
    number: int
    text: str
    cells: list[str]

    def span(self, place: int | None = None) -> Span:
        start, end = 0, len(self.text) if place is None else 0
        for cell in self.cells[: 0 if place is None else place + 1]:
            start = max(self.text.find(cell, end), end)
            end = start + len(cell)
        return Span(Source("<stdin>", self.text, self.number), start, min(end, len(self.text)))


def follow(network: Network, asked: Sequence[tree.Query], as_json: bool, **settings: Any) -> None:
    """Without any queries that were asked for, it takes those of the files that filter."""
    queries = asked or [each for each in network.model.queries if each.kind.text == "filter"]
    wanted = [_attribute(network, query) for query in queries]
    stream = network.stream(*(each.name for each in wanted if each), **settings)
    blocks = _blocks()
    if not (lines := next(blocks, [])):
        raise error(None, "standard input is empty", "pipe in CSV rows, after a header that names their columns")
    header = lines.pop(0)
    layout = stream.layout(empty := _arrival(header, []))
    for place in layout.unused:
        print(Diagnostic(*unused_column(empty, place, network.instance.template), "warning"), file=sys.stderr)
    # What is not about a slice is known only at the end of a block, so then each slice is a block.
    is_stepwise = any(each is None or not times_of(each.plate) for each in wanted)
    printer = _Printer(network, None in wanted, bool(wanted) and not any(wanted), as_json)

    def run(slices: Sequence[list[_Line]]) -> None:
        """After a bad row, the rows before it are still answered."""
        if len(slices) == 1:
            return printer.show(stream.take(_arrival(header, slices[0])))
        try:
            step = None if is_stepwise else stream.take(_arrival(header, [line for each in slices for line in each]))
        except PgmError:
            step = None
        if step is not None:
            return printer.show(step)
        run(slices[: len(slices) // 2])
        run(slices[len(slices) // 2 :])

    def is_row(line: _Line) -> bool:
        """Where nothing else counts the slices, a row of empty cells is one in which nothing was observed."""
        return any(map(str.strip, line.cells)) or (layout.time is None and len(line.cells) == len(header.cells))

    rows = (list(filter(is_row, block)) for block in chain([lines], blocks))
    for slices in _whole_slices(rows, layout.time if layout.has_keys else None):
        run(slices)


def _attribute(network: Network, query: tree.Query) -> Attribute | None:
    """None for the log likelihood."""
    kind, targets, binders, _, conditions, span = network.checked(query)[:6]
    if kind == "loglik" and not conditions:
        return None
    if kind in ("filter", "P") and len(targets) == 1 and not binders and not conditions:
        if isinstance(target := targets[0], Attribute):
            return target
        read = target.operands[0] if isinstance(target, ex.Vector) else target
        if isinstance(read, ex.Read) and not read.operands and read.span.text == target.span.text:
            return read.attribute
    hint = "ask `filter(X)` of a whole attribute, or `loglik()`; an expression needs an attribute of its own"
    raise error(span, "`--follow` cannot answer this query", hint)


def _blocks() -> Iterator[list[_Line]]:
    """The lines that are waiting, from the header on. It never waits for more than one."""
    rest, count, separator = b"", 0, None
    while (more := sys.stdin.buffer.read1(_BLOCK_BYTES)) or rest:  # type: ignore[union-attr]
        *whole, rest = (rest + (more or b"\n")).split(b"\n" if b"\n" in more or b"\r" not in more[:-1] else b"\r")
        lines = []
        try:
            for content in whole:
                count += 1
                if (text := _decoded(content, count)).strip() or separator:
                    separator = separator or max(",;\t|", key=text.count)
                    lines.append(_parsed(text, count, separator))
            if len(rest) > _LONGEST_LINE:
                message = f"line {count + 1:,} of the input is longer than {_LONGEST_LINE:,} bytes"
                raise error(None, message, "end each row with a line break")
        finally:
            if lines:
                yield lines


def _decoded(content: bytes, number: int) -> str:
    try:
        return content.decode("utf-8-sig" if number == 1 else "utf-8").rstrip("\r")
    except UnicodeDecodeError:
        raise error(None, f"line {number:,} of the input is not UTF-8", "convert it first, as with `iconv`") from None


def _parsed(text: str, number: int, separator: str) -> _Line:
    if '"' not in text:
        return _Line(number, text, text.split(separator))
    try:
        return _Line(number, text, next(csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True)))
    except csv.Error as cause:
        span = _Line(number, text, []).span()
        raise error(span, f"this row cannot be read: {cause}", "a row of a stream ends with its line") from None


def _whole_slices(blocks: Iterator[list[_Line]], time: int | None) -> Iterator[list[list[_Line]]]:
    """If `time` is the place of a column, rows that agree in it are one slice, which ends when another begins."""
    waiting: list[_Line] = []
    for lines in filter(None, blocks):
        if time is None:
            yield [[line] for line in lines]
            continue
        runs = groupby([*waiting, *lines], key=lambda line: [cell.strip() for cell in line.cells[time : time + 1]])
        *slices, waiting = (list(run) for _, run in runs)
        if slices:
            yield slices
    if waiting:
        yield [waiting]


def _arrival(header: _Line, lines: list[_Line]) -> Arrival:
    width = len(header.cells)
    for line in (line for line in lines if len(line.cells) != width):
        message = f"this row has {counted(len(line.cells), 'cell')}, but the header has {width}"
        raise error(line.span(), message, "every row has a cell for each column; leave it empty if it is unobserved")
    columns = [pl.Series([line.cells[place] for line in lines], dtype=pl.String) for place in range(width)]
    return Arrival([cell.strip() for cell in header.cells], columns, len(lines), partial(_locate, header, lines))


def _locate(header: _Line, lines: list[_Line], row: int, place: int | None) -> Span:
    return (header if row < 0 else lines[row]).span(place)


class _Printer:
    """JSON has a line for each slice and query. CSV has the table that `-o` writes, in order of time."""

    def __init__(self, network: Network, shows_loglik: bool, is_only_loglik: bool, as_json: bool) -> None:
        self._attributes = {each.name: each for each in network.instance.template.attributes}
        self._shows_loglik, self._is_only_loglik, self._as_json = shows_loglik, is_only_loglik, as_json
        self._is_first = True

    def show(self, step: Step) -> None:
        parts = [] if self._is_only_loglik else [(each, self._time_place(name)) for name, each in step.items()]
        if self._shows_loglik:
            parts.append((Answer(_LOGLIK, Number(step.log_likelihood), next(iter(step.values())).provenance), None))
        sys.stdout.write(_json(parts, step) if self._as_json else _csv(parts, step, self._is_first))
        sys.stdout.flush()
        if self._is_first and not self._as_json:
            for line in render_provenance(parts[0][0].provenance):
                print(line.strip(), file=sys.stderr)
        self._is_first = False

    def _time_place(self, name: str) -> int | None:
        return next((place for place, each in enumerate(self._attributes[name].arguments) if each.type == TIME), None)


def _times(answer: Answer, place: int) -> Argument:
    return answer.content.instances.arguments[place]  # type: ignore[union-attr]


def _json(parts: list[tuple[Answer, int | None]], step: Step) -> str:
    lines: list[tuple[float, dict[str, Any]]] = []
    for answer, place in parts:
        whole = answer.to_dict()
        if place is None:
            lines.append((np.inf, {"time": step.time, **whole}))
            continue
        times, by_slice = _times(answer, place), dict[int, dict[str, Any]]()
        for position, (name, result) in zip(times.positions.tolist(), whole["result"].items()):
            by_slice.setdefault(position, {})[name] = result
        lines += [(at, {"time": times.labels[at], **whole, "result": result}) for at, result in by_slice.items()]
    return "".join(json.dumps(line) + "\n" for _, line in sorted(lines, key=lambda pair: pair[0]))


def _csv(parts: list[tuple[Answer, int | None]], step: Step, with_header: bool) -> str:
    frames, positions = [answer.to_frame() for answer, _ in parts], []
    taken = {name for frame, (_, place) in zip(frames, parts) for at, name in enumerate(frame.columns) if at != place}
    time, query = claim("time", taken), claim("query", taken)
    for at, ((answer, place), frame) in enumerate(zip(parts, frames)):
        own = pl.lit(step.time) if place is None else pl.nth(place)
        labels = [own.alias(time), *[pl.lit(answer.query).alias(query)] * (len(parts) > 1)]
        frames[at] = frame.select(*labels, *(pl.nth(each) for each in range(frame.width) if each != place))
        last = np.full(frame.height, np.inf)
        positions.append(last if place is None else _times(answer, place).positions)
    table = pl.concat(frames, how="diagonal_relaxed")[np.argsort(np.concatenate(positions), kind="stable")]
    return as_plain_text(table).write_csv(include_header=with_header)
