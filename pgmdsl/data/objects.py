"""Which objects each class has, and in what order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from pgmdsl.arrays import Mask
from pgmdsl.data.batches import Batch, is_listing
from pgmdsl.data.cell_text import ZERO_FRACTION, as_text, clean_text
from pgmdsl.data.cells import missing_key
from pgmdsl.data.lookup import find_objects, first_appearances
from pgmdsl.data.tables import Column
from pgmdsl.diagnostics import Diagnostic
from pgmdsl.model.declarations import Field
from pgmdsl.model.types import Class
from pgmdsl.relational.keys import group_rows


class _Source(NamedTuple):
    """A column whose ids are objects of a class."""

    batch: Batch
    place: int
    of: Class

    @property
    def column(self) -> Column:
        return self.batch.typed_columns()[self.place][0]


def find_classes(
    classes: Sequence[Class], batches: Sequence[Batch], notes: list[Diagnostic]
) -> tuple[dict[Class, pl.Series], dict[Class, Mask]]:
    """The names of each root class, and which of them each subclass has."""
    keys = [
        _Source(batch, place, type_)
        for batch in batches
        for place, (_, type_) in enumerate(
            batch.typed_keys() if isinstance(batch.target, Field) else batch.typed_columns()
        )
        if isinstance(type_, Class)
    ]
    listed = {source.of for source in keys if is_listing(source.batch)}
    joining = [source for source in keys if is_listing(source.batch) or source.of not in listed]
    creating = [source for source in joining if is_listing(source.batch) or not listed & set(source.of.lineage)]
    names = {root: _names([s for s in creating if s.of.root is root]) for root in classes if root.parent is None}
    for root in (root for root in names if root not in listed):
        if not all(source.column.is_written for source in creating if source.of.root is root):
            notes += _alike_but_for_case(root, names[root])
    membership = {each: np.zeros(len(names[each.root]), bool) for each in classes if each.parent}
    for source in (source for source in joining if source.of.parent):
        positions, _ = find_objects(source.column, names[source.of.root])
        for each in source.of.lineage[:-1]:
            membership[each][positions[positions >= 0]] = True
    return names, membership


def _alike_but_for_case(root: Class, names: pl.Series) -> list[Diagnostic]:
    """In a class that is never listed, a slip makes a new object."""
    folded = names.str.to_lowercase()
    if folded.equals(names) or (twins := folded.filter(folded.is_duplicated())).is_empty():
        return []
    first, second = names.filter(folded == twins[0])[:2]
    hint = f"spell them alike if they are one, or list the objects of {root} in a table of its own"
    return [Diagnostic(None, f"`{first}` and `{second}` are two objects of {root}", hint, "warning")]


def _names(sources: Sequence[_Source]) -> pl.Series:
    """Distinct ids in order of first appearance, listings before mentions."""
    distinct = {id(source.column): source for source in reversed(sources)}.values()
    parts = [_distinct_ids(source) for source in distinct]
    if not parts:
        return pl.Series("id", [], pl.String)
    names = parts[0]["id"]
    if len(parts) > 1:
        names = pl.concat(parts).sort("is_mention", "rank", "row", "place")["id"].unique(maintain_order=True)
    is_text_as_saved = any(not each.column.is_written and each.column.numbers is None for each in distinct)
    return _without_zero_fractions(names) if is_text_as_saved else names


def _without_zero_fractions(names: pl.Series) -> pl.Series:
    """`7.0` is the object 7 if all of the class's ids are whole numbers."""
    if names.is_empty() or not all(each.str.contains(rf"^-?\d+$|{ZERO_FRACTION}").all() for each in (names[:1], names)):
        return names
    return names.str.replace(ZERO_FRACTION, "$1").unique(maintain_order=True)


def _distinct_ids(source: _Source) -> pl.DataFrame:
    column, rank = source.column, source.batch.rank
    numbers = column.numbers
    if numbers is not None:
        rows = np.sort(group_rows([numbers], len(numbers)).first)
        ids = as_text(column.cells if len(rows) == len(numbers) else column.cells.gather(rows))
    else:
        rows = first_appearances(as_text(column.cells))
        ids = _cleaned(column.take(rows), source)
        if ids.has_nulls() or len(first_appearances(ids)) < len(ids):
            first = (ids.is_first_distinct() & ids.is_not_null()).arg_true().to_numpy()
            rows, ids = rows[first], ids.gather(first)
    return pl.DataFrame({"id": ids, "row": rows}).with_columns(
        rank=pl.lit(rank, pl.Int64) if isinstance(rank, int) else pl.Series(rank[rows]),
        place=source.place,
        is_mention=not is_listing(source.batch),
    )


def _cleaned(column: Column, source: _Source) -> pl.Series:
    if not is_listing(source.batch) or column.is_written:
        return clean_text(column)
    # A class's own table may list Namibia as `NA`.
    ids = as_text(column.cells).str.strip_chars()
    if (is_empty := ids.eq("").fill_null(True)).any():
        raise missing_key(column, int(is_empty.arg_true()[0]), source.of)
    return ids
