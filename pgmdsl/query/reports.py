"""The shape of an answer about structure: any JSON value, with a table and some sentences for the reader."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from pgmdsl.query.results import Columns


class Report(NamedTuple):
    value: Any  # plain JSON
    headline: str = ""  # shown as `title = headline`
    rows: Columns | tuple[()] = ()  # lists or arrays
    notes: Sequence[str] = ()
    extras: Mapping[str, Any] = {}  # further keys of the answer's JSON object
    table: Columns | tuple[()] = ()  # for frames and files, where it differs from the rows that are shown

    def result(self) -> Any:
        return self.value

    def columns(self) -> Columns:
        cell = self.value if isinstance(self.value, int | float | str) else self.headline
        return self.table or self.rows or [("value", [cell])]

    @property
    def row_count(self) -> int:
        return len(self.rows[0][1]) if self.rows else 0

    def cells(self, most_rows: int | None) -> list[tuple[str, list[str], bool]]:
        """Each column's header, its first cells as text, and whether they are numbers."""
        columns = []
        for header, column in self.rows:
            values: Any = column[:most_rows]
            values = values.tolist() if hasattr(values, "tolist") else values
            is_numeric = all(type(value) in (int, float) for value in values if value is not None)
            columns.append((header, list(map(_text, values)), is_numeric))
        return columns


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def verdict(holds: bool, notes: Sequence[str] = (), **extras: Any) -> Report:
    return Report(holds, _text(holds), (), notes, extras)


def name_list(names: Sequence[str]) -> Report:
    return Report(sorted(names), "" if names else "none", [("variable", sorted(names))])


def edge_list(value: Any, headline: str, edges: Sequence[Sequence[str]], notes: Sequence[str] = ()) -> Report:
    """Each edge is a name, `->` or `--`, and a name."""
    tails, marks, heads = ([edge[at] for edge in edges] for at in range(3))
    table: Columns = [("from", tails), ("to", heads), ("directed", [mark == "->" for mark in marks])]
    return Report(value, headline, [("from", tails), ("edge", marks), ("to", heads)], notes, table=table)
