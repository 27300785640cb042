"""The CSV rows of `--follow`, read from standard input as they come."""

import csv
import sys
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import polars as pl

from pgmdsl.diagnostics import Source, Span, counted, error
from pgmdsl.temporal.arrivals import Arrival

_BLOCK_BYTES = 1 << 16
_LONGEST_LINE = 1 << 20


class Line(NamedTuple):
    number: int
    text: str
    cells: list[str]

    def span(self, place: int | None = None) -> Span:
        start, end = 0, len(self.text) if place is None else 0
        for cell in self.cells[: 0 if place is None else place + 1]:
            start = max(self.text.find(cell, end), end)
            end = start + len(cell)
        return Span(Source("<stdin>", self.text, self.number), start, min(end, len(self.text)))


def blocks_of_input() -> Iterator[list[Line]]:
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


def _parsed(text: str, number: int, separator: str) -> Line:
    if '"' not in text:
        return Line(number, text, text.split(separator))
    try:
        return Line(number, text, next(csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True)))
    except csv.Error as cause:
        span = Line(number, text, []).span()
        raise error(span, f"this row cannot be read: {cause}", "a row of a stream ends with its line") from None


def whole_slices(blocks: Iterator[list[Line]], time: int | None) -> Iterator[list[list[Line]]]:
    """If `time` is the place of a column, rows that agree in it are one slice, which ends when another begins."""
    waiting: list[Line] = []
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


def as_arrival(header: Line, lines: list[Line]) -> Arrival:
    width = len(header.cells)
    for line in (line for line in lines if len(line.cells) != width):
        message = f"this row has {counted(len(line.cells), 'cell')}, but the header has {width}"
        raise error(line.span(), message, "every row has a cell for each column; leave it empty if it is unobserved")
    columns = [pl.Series([line.cells[place] for line in lines], dtype=pl.String) for place in range(width)]
    return Arrival([cell.strip() for cell in header.cells], columns, len(lines), partial(_locate, header, lines))


def _locate(header: Line, lines: list[Line], row: int, place: int | None) -> Span:
    return (header if row < 0 else lines[row]).span(place)
