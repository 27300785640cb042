"""Finding ids among the names of objects."""

import numpy as np
import polars as pl

from pgmdsl.arrays import Ints, Mask
from pgmdsl.data.cell_text import ZERO_FRACTION, as_text, clean_text
from pgmdsl.data.tables import Column, whole_numbers


def positions_among(names: pl.Series, cells: pl.Series, wanted: Ints | None = None) -> Ints:
    """Where each cell stands among distinct names, or -1. `wanted` is the cells as whole numbers, if they are."""
    if (
        wanted is not None
        and (known := whole_numbers(names)) is not None
        and (top := known.max()) < 8 * len(known) + 100_000
    ):
        position_of = np.full(int(top) + 2, -1, np.int32)
        position_of[known] = np.arange(len(known))
        return position_of[wanted if wanted.max() <= top else wanted.clip(max=top + 1)]
    text = as_text(cells)
    if len(text) > 10_000 and len(text.head(1000).rle()) < 500:
        repeats = text.rle().struct
        return np.repeat(_joined(names, repeats.field("value")), repeats.field("len").to_numpy())
    return _joined(names, text)


def _joined(names: pl.Series, text: pl.Series) -> Ints:
    if len(text) == len(names) and text.equals(names):  # as when two tables are in one order
        return np.arange(len(names), dtype=np.int32)
    found = text.to_frame("id").join(names.to_frame("id").with_row_index(), on="id", how="left", maintain_order="left")
    return found["index"].cast(pl.Int32).fill_null(-1).to_numpy(writable=True)


def find_objects(column: Column, names: pl.Series) -> tuple[Ints, Mask]:
    """Each cell's position among the names or -1, and whether it is missing."""
    positions = positions_among(names, column.cells, column.numbers)
    missing = np.zeros(len(positions), bool)
    if len(unfound := np.flatnonzero(positions < 0)):
        rest = column.take(unfound)
        stripped = as_text(rest.cells).str.strip_chars()
        exact, whole = (positions_among(names, each) for each in (stripped, stripped.str.replace(ZERO_FRACTION, "$1")))
        positions[unfound] = np.where(exact < 0, whole, exact)
        missing[unfound] = clean_text(rest).is_null().to_numpy() & (positions[unfound] < 0)
    return positions, missing
