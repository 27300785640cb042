"""Numbers written with decimal commas, or with marks between thousands."""

import polars as pl

_SPACES = " \u00a0\u202f'\u2019"


class Unclear(Exception):
    """A cell that has two readings, or that does not fit the others of its column."""

    def __init__(self, cell: str, message: str) -> None:
        self.cell = cell
        self.message = message


def with_points(text: pl.Series, has_decimal_commas: bool = False) -> pl.Series:
    """A column's numbers as programs write them. Other cells stay as they are.

    `has_decimal_commas` is what the rest of the file shows.
    """
    text = text.str.replace("\u2212", "-", literal=True)
    by_comma, by_point = _reading(text, ",", "."), _reading(text, ".", ",")
    only_comma = text.filter(by_comma.is_not_null() & by_point.is_null())
    only_point = text.filter(by_point.is_not_null() & by_comma.is_null())
    if len(only_comma) and len(only_point):
        raise Unclear(only_comma[0], f"`{only_comma[0]}` has a decimal comma, but `{only_point[0]}` has a point")
    if len(only_comma) or len(only_point):
        return (by_comma if len(only_comma) else by_point).fill_null(text)
    either = text.filter(by_comma != by_point)
    doubtful = either.filter(either.str.contains("." if has_decimal_commas else ",", literal=True))
    if len(doubtful):
        cell = doubtful[0]
        readings = f"{cell.replace(',', '.')} or {cell.replace(',', '').replace('.', '')}"
        raise Unclear(cell, f"`{cell}` may be {readings}" + ", in a file with decimal commas" * has_decimal_commas)
    return (by_comma if has_decimal_commas else by_point).fill_null(text)


def _reading(text: pl.Series, decimal: str, thousands: str) -> pl.Series:
    """Null where a cell is not a number in this style."""
    marks = f"[{thousands}{_SPACES}]"
    fits = text.str.contains(rf"^[+-]?(\d*|[1-9]\d{{0,2}}({marks}\d{{3}})+)([{decimal}]\d+)?([eE][+-]?\d+)?$")
    plain = text.str.replace_all(marks, "").str.replace(decimal, ".", literal=True)
    return plain.set(~fits.fill_null(False), None)
