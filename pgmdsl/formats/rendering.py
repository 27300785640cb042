"""Columns of text as lines, and tables as text that reads back to the same bits."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints
from pgmdsl.model.numbered import objects

_MANY_CELLS = 200  # from here it pays to spell each distinct number once
_ROWS_AT_A_TIME = 4096
Listed = Callable[[slice], Array]  # a column with many pieces in each row, gathered a few rows at a time


class Names:
    """The text for each variable. -1, which pads a scope, has none."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._padded = objects(chain(texts, [""]))
        self.column = self._padded[:-1]

    def listed(self, scopes: Ints, separator: str, before: str = "", after: str = "") -> Listed:
        """Each scope's names. An empty scope has nothing before or after it either."""

        def pieces(rows: slice) -> Array:
            used = scopes[rows][:, (scopes[rows] >= 0).any(axis=0)]
            names = np.stack([self._padded[used], optional(used >= 0, separator)], axis=2).reshape(len(used), -1)
            has_any = scopes[rows].max(axis=1, initial=-1) >= 0
            return np.column_stack([optional(has_any, before), names[:, :-1], optional(has_any, after)])

        return pieces


def lines(*columns: str | Array | Listed) -> Iterator[str]:
    """The columns' pieces, row after row. Plain text is the same on every row."""
    count = next(len(column) for column in columns if isinstance(column, np.ndarray))
    whole = [np.broadcast_to(objects([each]), count) if isinstance(each, str) else each for each in columns]
    for start in range(0, count, _ROWS_AT_A_TIME):
        rows = slice(start, start + _ROWS_AT_A_TIME)
        pieces = [each[rows] if isinstance(each, np.ndarray) else each(rows) for each in whole]
        yield "".join(np.column_stack(pieces).ravel().tolist())


def optional(is_there: Array, text: str) -> Array:
    return objects(["", text])[is_there * 1]


def number_texts(table: Floats) -> list[str]:
    cells = table.ravel() + 0.0  # no negative zero
    if cells.size < _MANY_CELLS:
        return list(map(repr, cells.tolist()))
    distinct, places = np.unique(cells, return_inverse=True)
    return objects(map(repr, distinct.tolist()))[places].tolist()


def cell_rows(table: Floats) -> list[tuple[str, ...]]:
    return list(zip(*[iter(number_texts(table))] * table.shape[-1]))


def row_texts(table: Floats, separator: str = " ") -> list[str]:
    return list(map(separator.join, cell_rows(table)))


def one_line(table: Floats) -> str:
    return " ".join(number_texts(table))
