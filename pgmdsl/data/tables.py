"""Tables from files and data frames, as columns that can say where each cell came from."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from typing import Any

import numpy as np
import polars as pl

from pgmdsl.arrays import Ints
from pgmdsl.data.dataset import among
from pgmdsl.data.delimited import Delimited, require_few_cells
from pgmdsl.diagnostics import Source, Span, error
from pgmdsl.files import format_of, read_bytes
from pgmdsl.limits import MOST_TABLE_BYTES
from pgmdsl.model.template import TableFile

_MANY_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Column:
    cells: pl.Series
    locate: Callable[[int], Span]
    is_written: bool = False  # in a program, where `NA` is a name like any other
    has_decimal_commas: bool = False  # as some cell of its file shows

    @cached_property
    def numbers(self) -> Ints | None:
        """Ids are often numbers, and are then matched without hashing any text."""
        return whole_numbers(self.cells)

    def take(self, rows: Ints) -> "Column":
        if len(rows) == len(self.cells):
            return self
        taken = replace(self, cells=self.cells.gather(rows), locate=among(self.locate, rows))
        if len(rows) and (numbers := vars(self).get("numbers")) is not None:
            vars(taken)["numbers"] = numbers[rows]
        return taken


def whole_numbers(cells: pl.Series) -> Ints | None:
    """The cells as integers, if that loses nothing: none is missing, negative, huge, or written like `007`."""
    if cells.has_nulls() or cells.is_empty():
        return None
    is_text = cells.dtype == pl.String
    if not (cells[0].isdecimal() if is_text else cells.dtype.is_integer()):
        return None
    if (numbers := converted(cells, pl.Int32())).has_nulls():
        return None
    values = numbers.to_numpy()
    if not is_text:
        return values if values.min() >= 0 else None
    digits = len(values) + sum(np.count_nonzero(values >= 10**k) for k in range(1, len(str(values.max()))))
    return values if digits == cells.str.len_bytes().to_numpy().sum(dtype=np.int64) else None


def converted(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    """With null where a cell does not fit. Only a lazy cast uses every core."""
    if len(cells) < _MANY_ROWS:
        return cells.cast(dtype, strict=False)
    return cells.to_frame().lazy().select(pl.first().cast(dtype, strict=False)).collect().to_series()


@dataclass(frozen=True)
class DataTable:
    name: str
    headers: Sequence[str]
    read: Callable[[], list[pl.Series]]
    locate: Callable[[int, int | None], Span]  # by record, from -1 for the header, and column
    title: Span | None = None  # what was skipped above the header
    has_decimal_commas: bool = False

    @cached_property
    def _content(self) -> tuple[list[pl.Series], Ints | None]:
        """The columns without blank rows, and the record that each row was if any went."""
        columns = self.read()
        if not columns or not _is_blank(columns[0]).any():
            return columns, None
        is_blank = np.logical_and.reduce([_is_blank(column).to_numpy() for column in columns])
        if len(columns) == 1:
            is_blank &= columns[0].ne_missing("").to_numpy() if columns[0].dtype == pl.String else False
        kept = np.flatnonzero(~is_blank)
        return [column.gather(kept) for column in columns], kept

    @property
    def height(self) -> int:
        return len(self._content[0][0]) if self._content[0] else 0

    @property
    def first_gap(self) -> Span | None:
        """The first blank row that has rows after it."""
        records = self._content[1]
        if records is None or not len(records) or records[-1] == len(records) - 1:
            return None
        return self.locate(int(np.argmax(records != np.arange(len(records)))), None)

    def row_span(self, row: int, place: int | None = None) -> Span:
        return self._locator(place)(row)

    def _locator(self, place: int | None) -> Callable[[int], Span]:
        locate, records = self.locate, self._content[1]
        return lambda row: locate(row if records is None else int(records[row]), place)

    def column(self, place: int) -> Column:
        header = self.headers[place]
        if header and self._header_counts[header] > 1:
            raise error(self.locate(-1, place), f"two columns are named `{header}`", "rename or remove one")
        return self._columns[place]

    @cached_property
    def _header_counts(self) -> Counter[str]:
        return Counter(self.headers)

    @cached_property
    def _columns(self) -> list[Column]:
        columns = enumerate(self._content[0])
        return [Column(cells, self._locator(place), False, self.has_decimal_commas) for place, cells in columns]


def _is_blank(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells.is_null()
    maybe = (cells < "!").fill_null(True)
    return cells.str.strip_chars().eq("").fill_null(True) if maybe.any() else maybe


def read_headers(file: TableFile) -> Sequence[str]:
    return open_table(file).headers if format_of(file.path) == ".parquet" else Delimited(file, head_only=True).headers


def open_table(file: TableFile) -> DataTable:
    name = str(file.path)
    if format_of(file.path) != ".parquet":
        return table_of_text(name, Delimited(file))
    content = read_bytes(file.path, file.named_at, MOST_TABLE_BYTES)
    try:
        scan = pl.scan_parquet(BytesIO(content))
        require_few_cells(name, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        return table_of_frame(name, scan)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as cause:
        raise error(file.named_at, f"cannot read {name} as Parquet: {cause}", "write the file again") from None


def table_of_text(name: str, text: Delimited) -> DataTable:
    return DataTable(name, text.headers, text.read, text.locate, text.title, text.has_decimal_commas)


def table_of_frame(name: str, data: Any) -> DataTable:
    """From a polars or pandas frame, or a mapping of names to columns. Row 1 counts as line 2, as in a CSV file."""
    frame = _as_polars(name, data)

    def locate(record: int, place: int | None) -> Span:
        cells = frame.columns if record < 0 else ["" if cell is None else str(cell) for cell in frame.row(record)]
        text = ",".join(cells)
        start = sum(len(cell) + 1 for cell in cells[: place or 0])
        return Span(Source(name, text, record + 2), start, len(text) if place is None else start + len(cells[place]))

    return DataTable(name, [header.strip() for header in frame.columns], frame.get_columns, locate)


def _as_polars(name: str, data: Any) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy().collect()
    try:
        if isinstance(data, Mapping):
            return pl.DataFrame(dict(data), strict=False)
        if type(data).__module__.startswith("pandas") and hasattr(data, "columns"):
            frame = data.reset_index() if any(data.index.names) or data.index.dtype.kind not in "iu" else data
            return pl.DataFrame([_from_pandas(str(header), column) for header, column in frame.items()])
    except (pl.exceptions.PolarsError, TypeError, ValueError) as cause:
        raise error(None, f"cannot read {name}: {cause}", "give columns of one length, with distinct names") from None
    hint = "pass a polars or pandas frame, a dict of columns, or a path"
    raise error(None, f"{name} is a {type(data).__name__}, not a table", hint)


def _from_pandas(header: str, column: Any) -> pl.Series:
    """polars' own conversion needs pyarrow for text."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(header, column.to_numpy(), nan_to_null=True)
    if str(column.dtype) == "category" and column.cat.categories.dtype.kind not in "Mm":
        labels = _from_pandas(header, column.cat.categories.to_series())
        codes = pl.Series(header, column.cat.codes.to_numpy())
        if labels.dtype == pl.String and labels.n_unique() == len(labels):
            physical = labels.cast(pl.Enum(labels)).to_physical().dtype
            return codes.cast(physical, strict=False).cat.to(pl.Enum(labels))  # -1 becomes null
        if labels.to_list() == [False, True] and labels.dtype == pl.Boolean:
            return codes.cast(pl.UInt8, strict=False) > 0
        return labels.extend_constant(None, 1).gather(codes)
    cells = column.astype(str if str(column.dtype).startswith("period") else object).astype(object)
    return pl.Series(header, cells.where(column.notna(), None).tolist(), strict=False)
