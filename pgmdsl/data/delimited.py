"""CSV and its relatives: polars reads the cells, and the csv module finds the line when something is wrong."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from pgmdsl.data import dialect
from pgmdsl.diagnostics import PgmError, Source, Span, counted, error
from pgmdsl.files import decode, format_of, read_bytes, read_start
from pgmdsl.limits import MOST_COLUMNS, MOST_DATA_CELLS, MOST_TABLE_BYTES
from pgmdsl.model.template import TableFile

_LEADING_BLANKS = re.compile(rb"(?:\xef\xbb\xbf)?(?:[ \t,;]*+\r?\n)*+")
_HEAD_BYTES = 1 << 14
_HEAD_ROWS = 100


class _Record(NamedTuple):
    fields: list[str]
    source: Source  # its own lines


class Delimited:
    """A text table. Records are numbered from 0 after the header, blank ones included."""

    def __init__(self, file: TableFile, head_only: bool = False) -> None:
        self._file = file
        content = read_start(file.path, 64 * _HEAD_BYTES, file.named_at) if head_only else None
        if content is None or content.count(b"\n") < 2:
            content = read_bytes(file.path, file.named_at, MOST_TABLE_BYTES)
        if b"\n" not in content[:_HEAD_BYTES]:
            content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        self._content, self._first_line = content, 1
        if not file.columns and (blanks := _LEADING_BLANKS.match(content)):
            self._skip(blanks.end())
        head = self._head()
        is_tsv = format_of(file.path) == ".tsv" and "\t" in head
        self.separator = file.separator or ("\t" if is_tsv else dialect.likely_separator(head))
        records = list(islice((each for each in self._records(head) if "".join(each.fields).strip()), _HEAD_ROWS))
        self.has_decimal_commas = self.separator != "," and dialect.has_decimal_commas([r.fields for r in records])
        self.title: Span | None = None
        self.headers = list(file.columns) if file.columns else self._read_headers(records)

    def _skip(self, count: int) -> None:
        self._first_line += self._content.count(b"\n", 0, count)
        self._content = self._content[count:]

    def _head(self) -> str:
        end = self._content.find(b"\n", _HEAD_BYTES)
        return self._decoded(self._content if end < 0 else self._content[:end])

    def _decoded(self, content: bytes) -> str:
        return decode(b"\n" * (self._first_line - 1) + content, str(self._file.path))[self._first_line - 1 :]

    def _records(self, text: str) -> Iterator[_Record]:
        lines = text.split("\n")
        reader = csv.reader((f"{line}\n" for line in lines), delimiter=self.separator, skipinitialspace=True)
        start = 0
        try:
            for fields in reader:
                own = "\n".join(lines[start : reader.line_num])
                yield _Record(fields, Source(str(self._file.path), own, self._first_line + start))
                start = reader.line_num
        except csv.Error as cause:
            source = Source(str(self._file.path), lines[start], self._first_line + start)
            raise error(_whole(source), f"this row cannot be read: {cause}", "look for a quote left open") from None

    def _read_headers(self, records: list[_Record]) -> list[str]:
        """This also drops any title."""
        if not records:
            source = Source(str(self._file.path), "")
            raise error(_whole(source), "this table is empty", "a table starts with a header that names its columns")
        header = records[dialect.header_place([record.fields for record in records])]
        if header is not records[0]:
            self.title = _whole(records[0].source)
        elif len(records) > 1 and not any(header.fields[1:]) and sum(map(bool, records[1].fields)) > 1:
            raise unclear_title(_whole(header.source))
        line_ends = re.finditer(b"\n", self._content)
        if above := list(islice(line_ends, header.source.first_line - self._first_line)):
            self._skip(above[-1].end())
        if len(header.fields) > MOST_COLUMNS:
            message = f"this table has {len(header.fields):,} columns; the limit is {MOST_COLUMNS:,}"
            raise error(_whole(header.source), message, "write a row for each object, not a column")
        return [field.strip() for field in header.fields]

    def read(self) -> list[pl.Series]:
        """A column of text for each header, with null for an empty cell."""
        if len(self._content) * len(self.headers) > MOST_DATA_CELLS:
            require_few_cells(str(self._file.path), self._content.count(b"\n"), len(self.headers))
        try:
            has_padded_quotes = b'"' in self._content and f'{self.separator} "'.encode() in self._content
            frame = self._parsed(self._rewritten() if has_padded_quotes else self._content)
        except pl.exceptions.PolarsError:
            self._require_even_rows()
            frame = self._parsed(self._rewritten())
        else:
            if has_padded_quotes or self._may_have_short_rows(frame):
                self._require_even_rows()
            self._refuse_stray_quotes(frame)
        return frame.slice(0 if self._file.columns else 1).get_columns()

    def _parsed(self, content: bytes) -> pl.DataFrame:
        schema = {str(place): pl.String for place in range(len(self.headers))}
        return pl.read_csv(content, has_header=False, separator=self.separator, schema=schema, raise_if_empty=False)

    def _rewritten(self) -> bytes:
        """The same cells in the strict form that polars takes, for files with `5" disk` or `a, "b"` in them."""
        text, width = io.StringIO(), len(self.headers)
        rows = ([*record.fields, *[""] * width][:width] for record in self._records(self._decoded(self._content)))
        csv.writer(text, delimiter=self.separator).writerows(rows)
        return text.getvalue().encode()

    def _may_have_short_rows(self, frame: pl.DataFrame) -> bool:
        """polars fills a short row with nulls, so count the separators that full rows would have."""
        if frame.width == 1 or not frame[:, -1].has_nulls():
            return False
        pieces = np.array_split(np.frombuffer(self._content, np.uint8), 1 + (len(self._content) >> 20))
        found = sum(int(np.count_nonzero(piece == ord(self.separator))) for piece in pieces)
        if b'"' in self._content:
            found -= sum(int(column.str.count_matches(self.separator, literal=True).sum()) for column in frame)
        empty_lines = 0
        if frame[:, 0].has_nulls():
            empty_lines = len(re.findall(rb"\n(?=\r?\n)", self._content))
        return found != (frame.height - empty_lines) * (frame.width - 1)

    def _refuse_stray_quotes(self, frame: pl.DataFrame) -> None:
        """A quote inside a cell, or one in a TSV file, may swallow the rows after it."""
        if b'"' not in self._content or not (self.separator == "\t" or frame.width == 1):
            return
        for place, column in enumerate(frame):
            if (spans_lines := column.str.contains("\n", literal=True)).any():
                span = self.locate(int(spans_lines.arg_true()[0]) - (not self._file.columns), place)
                raise error(span, "a quote here runs on over the next lines", 'put the cell in quotes, with "" inside')

    def _require_even_rows(self) -> None:
        width, last = len(self.headers), None
        for last in self._records(self._decoded(self._content)):
            fields = last.fields
            if any(field.strip() for field in fields) and (len(fields) < width or any(fields[width:])):
                raise self._ragged(last)
        if last is not None and last.source.text.count('"') % 2 and "\n" in last.source.text:
            raise error(_whole(last.source), "a quote in this row is never closed", 'write a quote in a cell as ""')

    def _ragged(self, record: _Record) -> PgmError:
        expected = "`columns` names" if self._file.columns else f"the header on line {self._first_line} has"
        message = f"this row has {counted(len(record.fields), 'cell')}, but {expected} {len(self.headers)}"
        hint = f"every row has a cell for each column; put quotes around a cell that holds `{self.separator}`"
        if "\n" in record.source.text:
            hint = "a quote in this row may have been left open"
        return error(_whole(record.source), message, hint)

    def locate(self, record: int, column: int | None) -> Span:
        """The place of a cell or a whole record. Record -1 is the header."""
        records = self._records(self._decoded(self._content))
        found = next(islice(records, max(0, record + (not self._file.columns)), None))
        return _whole(found.source) if column is None else _cell_span(found.source, found.fields[: column + 1])


def unclear_title(line: Span) -> PgmError:
    message = "this line looks like a title, but the next does not look like a header"
    return error(line, message, "delete it; if it is the header, give it a name for each column")


def require_few_cells(name: str, rows: int, columns: int) -> None:
    if rows * columns > MOST_DATA_CELLS:
        message = f"{name} has {rows:,} rows of {counted(columns, 'column')}; the limit is {MOST_DATA_CELLS:,} cells"
        raise error(None, message, "keep only the rows and columns that the model reads")


def _whole(source: Source) -> Span:
    return Span(source, 0, len(source.text.rstrip()))


def _cell_span(source: Source, fields_up_to: Sequence[str]) -> Span:
    start = end = -1
    for field in fields_up_to:
        start = source.text.find(field.replace('"', '""') if '""' in source.text else field, end + 1)
        if start < 0:
            return _whole(source)
        end = start + len(field)
    return Span(source, max(start, 0), max(end, 0))
