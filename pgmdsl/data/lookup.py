"""Finding ids among the names of objects."""

import numpy as np
import polars as pl

from pgmdsl.arrays import Ints, Mask
from pgmdsl.data.cell_text import ZERO_FRACTION, as_text, clean_text
from pgmdsl.data.tables import Column, whole_numbers

_CHUNK = 2**17  # cells matched at a time, so that the temporary arrays stay in the cache


def positions_among(names: pl.Series, cells: pl.Series, wanted: Ints | None = None) -> Ints:
    """Where each cell stands among distinct names, or -1. `wanted` is the cells as whole numbers, if they are."""
    known = None if wanted is None else whole_numbers(names)
    if wanted is not None and known is not None and (top := known.max()) < 8 * len(known) + 100_000:
        position_of = np.full(int(top) + 2, -1, np.int32)
        position_of[known] = np.arange(len(known))
        return position_of[wanted if wanted.max() <= top else wanted.clip(max=top + 1)]
    text = as_text(cells)
    if len(text) > 10_000 and len(text.head(1000).rle()) < 500:
        repeats = text.rle().struct
        return np.repeat(_matched(names, repeats.field("value")), repeats.field("len").to_numpy())
    return _matched(names, text)


def _matched(names: pl.Series, text: pl.Series, seed: int = 0) -> Ints:
    """By a table with one name in each slot, which is several times as fast as a join. The names that it has no room
    for are hashed again, with the cells that are left."""
    if names.is_empty() or text.is_empty():
        return np.full(len(text), -1, np.int32)
    own = np.arange(len(names), dtype=np.int32)
    if len(text) == len(names) and text.equals(names):  # as when two tables are in one order
        return own
    names, table = names.rechunk(), np.zeros(4096 << (len(names) >> 10).bit_length(), np.int32)

    def slots(cells: pl.Series) -> Ints:
        return cells.hash(seed).to_numpy().view(np.int64) & (len(table) - 1)

    table[homes := slots(names)] = own
    found, is_right = np.empty(len(text), np.int32), np.empty(len(text), bool)
    for start in range(0, len(text), _CHUNK):
        cells = text[rows := slice(start, start + _CHUNK)]
        found[rows] = table[slots(cells)]
        is_right[rows] = names.gather(found[rows].view(np.uint32)).eq_missing(cells).to_numpy()
    if len(rest := np.flatnonzero(~is_right)):
        left = np.flatnonzero(table[homes] != own)
        found[rest] = np.append(left, -1)[_matched(names.gather(left), text.gather(rest), seed + 1)]
    return found


def first_appearances(text: pl.Series) -> Ints:
    """The rows whose text is in no earlier row. Sorting hashes shows much sooner that all are such."""
    hashes = np.sort(text.hash().to_numpy())
    return np.arange(len(text)) if (hashes[1:] != hashes[:-1]).all() else text.arg_unique().to_numpy().astype(np.int64)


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
