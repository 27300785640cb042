"""Which time slices there are."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from pgmdsl.data.batches import Batch, is_listing
from pgmdsl.data.cell_text import clean_text, time_text
from pgmdsl.data.numerals import Unclear
from pgmdsl.data.tables import Column
from pgmdsl.data.time_labels import in_time_order
from pgmdsl.diagnostics import Diagnostic, PgmError, Span, counted, error, listing
from pgmdsl.limits import MOST_OBJECTS_IN_RANGE
from pgmdsl.model.types import TIME
from pgmdsl.relational.skeleton import Timeline

_DATE_AS_NUMBER = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d)?")


def find_timeline(batches: Sequence[Batch], steps: int | None, notes: list[Diagnostic]) -> Timeline:
    columns = [(column, batch) for batch in batches for column, type_ in batch.typed_columns() if type_ == TIME]
    listed = [column for column, batch in columns if column.is_written and is_listing(batch)]
    data = [column for column, _ in columns if column not in listed]
    tables = [column for column in data if not column.is_written]
    defining = listed or tables or data
    extent = _integer_extent(defining)
    if extent is None:
        return _labelled(defining, steps, notes)
    start = extent.start if listed or tables else 0
    length = max(0, extent.stop - start) if steps is None else steps
    if steps is not None and (needed := _integer_extent(data)) and needed.stop - start > steps:
        raise _too_few(steps, needed.stop - start)
    if length > MOST_OBJECTS_IN_RANGE:
        message = (
            f"the times {start} to {start + length - 1} make {length:,} slices; the limit is {MOST_OBJECTS_IN_RANGE:,}"
        )
        place = defining[0].locate(0) if steps is None else None
        raise error(place, message, "gaps between whole numbers are filled: number the slices 0, 1, 2, ...")
    if tables and all(_DATE_AS_NUMBER.fullmatch(str(end)) for end in (extent.start, extent.stop - 1)):
        message = f"the times read as whole numbers, and make {length:,} slices from {start}"
        notes.append(Diagnostic(tables[0].locate(0), message, "write dates as 2024-01-31", "warning"))
    return Timeline(start, length)


def _too_few(steps: int, needed: int) -> PgmError:
    message = f"{counted(steps, 'step')} would leave out data, which spans {counted(needed, 'slice')}"
    return error(None, message, f"ask for {needed} steps or more")


def _integer_extent(columns: Sequence[Column]) -> range | None:
    """From the least time to the greatest, if all are whole numbers."""
    ends = []
    for column in columns:
        numbers = column.numbers
        if numbers is None:
            text = clean_text(column)
            text = time_text(column) if text.str.contains(r"^-?\d+,\d+$").any() else text
            values = text.drop_nulls().cast(pl.Float64, strict=False).to_numpy()
            if not ((values == np.floor(values)) & (np.abs(values) < 2**53)).all():
                return None
            numbers = values.astype(np.int64)
        ends += [int(numbers.min()), int(numbers.max())] if len(numbers) else []
    return range(min(ends), max(ends) + 1) if ends else range(0)


def _labelled(columns: Sequence[Column], steps: int | None, notes: list[Diagnostic]) -> Timeline:
    texts = [clean_text(column) if column.is_written else time_text(column) for column in columns]

    def place_of(label: str) -> Span:
        column, text = next(pair for pair in zip(columns, texts) if label in pair[1])
        return column.locate(text.index_of(label) or 0)

    as_given = pl.concat(texts).drop_nulls().unique(maintain_order=True)
    try:
        labels, uneven = in_time_order(as_given)
    except Unclear as unclear:
        hint = "write times as whole numbers, or all alike with the year first, as in 2024-01-31"
        raise error(place_of(unclear.cell), unclear.message, hint) from None
    if uneven is not None:
        message = f"the dates are unevenly spaced from `{uneven}` on, but each makes one slice"
        notes.append(Diagnostic(place_of(uneven), message, "add a blank row for each missing date", "warning"))
    if not labels.str.contains(r"\d").any() and not labels.equals(as_given):
        message = f"the slices are in alphabetical order: {listing(labels)}"
        notes.append(Diagnostic(place_of(labels[0]), message, "number them to give another order", "warning"))
    if steps is not None and steps < len(labels):
        raise _too_few(steps, len(labels))
    future = pl.Series([f"{labels[-1]}+{ahead + 1}" for ahead in range((steps or 0) - len(labels))], dtype=pl.String)
    return Timeline(0, len(labels) + len(future), pl.concat([labels, future]))
