"""A data frame as aligned text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pgmdsl.text.layout import left_out, probability, table

if TYPE_CHECKING:
    import polars as pl


def render_frame(frame: pl.DataFrame, most_rows: int | None = None) -> Iterator[str]:
    """In a frame that has a column `most_probable`, the fractions are probabilities."""
    number = probability if "most_probable" in frame.columns else "{:.6g}".format
    columns = []
    for column in frame[:most_rows].get_columns():
        shown = number if column.dtype.is_float() else str
        columns.append([column.name, *("" if cell is None else shown(cell) for cell in column.to_list())])
    yield from table(columns, "".join(">" if dtype.is_numeric() else "<" for dtype in frame.dtypes))
    yield from left_out(frame.height, most_rows)
