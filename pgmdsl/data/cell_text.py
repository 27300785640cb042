"""Cells as text, in one spelling."""

from collections.abc import Sequence

import polars as pl

from pgmdsl.data import dates
from pgmdsl.data.numerals import Unclear, with_points
from pgmdsl.data.tables import Column
from pgmdsl.diagnostics import error

MISSING_MARKS = ("", "NA", "NaN", "null", "?", "nan", "NULL")
VALUE_MARKS = (*MISSING_MARKS, "N/A", "n/a", "#N/A")  # where a cell cannot be an id or free text
ZERO_FRACTION = r"^(-?\d+)[.,]0{1,2}$"  # as a column of whole numbers with gaps is often saved
NUMBER_HINT = "write a plain number, such as 1234.5"


def as_text(cells: pl.Series) -> pl.Series:
    """The cells as a CSV file would hold them: 7.0 as `7`, and a midnight as its date."""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
        whole = cells.cast(pl.Int64, strict=False)
        return whole.cast(pl.String).zip_with(whole.eq_missing(cells), cells.cast(pl.String))
    if cells.dtype == pl.Datetime:
        zone = "%:z" if getattr(cells.dtype, "time_zone", None) else ""
        is_daily = (cells == cells.dt.truncate("1d")).all()
        return cells.dt.to_string("%Y-%m-%d" if is_daily else f"%Y-%m-%d %H:%M:%S%.f{zone}")
    try:
        return cells.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise error(None, f"the column `{cells.name}` holds {cells.dtype}", "a cell is text or a number") from None


def clean_text(column: Column, marks: Sequence[str] = MISSING_MARKS) -> pl.Series:
    """Text without padding, and null for each of the marks."""
    if column.is_written or column.cells.dtype.is_integer():
        return as_text(column.cells)
    text = as_text(column.cells).str.strip_chars()
    is_mark = text.is_in(marks)
    return text.set(is_mark.fill_null(False), None) if is_mark.any() else text


def cell_text(column: Column, row: int) -> str:
    return (as_text(column.cells.slice(row, 1))[0] or "").strip()


def number_text(column: Column) -> pl.Series:
    """Clean text, with decimal points and nothing between thousands."""
    text = clean_text(column, VALUE_MARKS)
    if not column.has_decimal_commas and text.cast(pl.Float64, strict=False).null_count() == text.null_count():
        return text
    try:
        return with_points(text, column.has_decimal_commas)
    except Unclear as unclear:
        raise error(column.locate(text.index_of(unclear.cell) or 0), unclear.message, NUMBER_HINT) from None


def time_text(column: Column, known: pl.Series | None = None) -> pl.Series:
    """Times in their standard spelling. The `known` ones may settle whether the day or the month comes first."""
    text = clean_text(column)
    if text.str.contains(r"^-?\d+([.,]\d+)?$").all():
        return number_text(column)
    readings = dates.readings(text)
    if known is not None:
        readings = [each for each in readings if each.drop_nulls().is_in(known.implode()).all()] or readings[:1]
    if len(readings) > 1:
        row = int((readings[0] != readings[1]).arg_true()[0])
        message = f"`{text[row]}` may be {readings[0][row]} or {readings[1][row]}, and no date in its column tells"
        raise error(column.locate(row), message, "write dates with the year first, as in 2024-01-31")
    return readings[0]
