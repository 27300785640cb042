"""The columns of a table of cases, as small integers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from pgmdsl.arrays import Ints
from pgmdsl.cases.opening import GUARD, CaseTable, open_cases
from pgmdsl.data.cell_text import as_text, clean_text
from pgmdsl.data.cells import read_values
from pgmdsl.data.tables import Column, converted
from pgmdsl.diagnostics import error
from pgmdsl.model.types import BOOL, Finite, Type, integers
from pgmdsl.relational.keys import Groups, group_rows
from pgmdsl.relational.skeleton import Skeleton

_BOOL_WORDS = {"true", "false", "yes", "no", "t", "f"}
_FEW = 20
_QUICKER_TO_COMPARE = 4  # spellings; more are looked up by hash
_SAMPLE = 2_000  # cells that are likely to show every spelling


class Spellings(NamedTuple):
    """A column as its distinct cells, so that each is read once."""

    distinct: Column
    of_row: Ints  # -1 for a null

    @staticmethod
    def of(column: Column, likely: Sequence[str] = ()) -> "Spellings":
        """The `likely` spellings may be among the distinct ones though no cell has them."""
        cells = column.cells
        if isinstance(cells.dtype, pl.Enum | pl.Boolean):
            distinct, of_row = _of_categories(cells)
        elif cells.dtype.is_integer():
            distinct = cells.drop_nulls().unique()
            of_row = _narrow(cells.replace_strict(distinct, range(len(distinct)), default=None), len(distinct))
        else:
            distinct, of_row = _of_text(as_text(cells), likely)
        return Spellings(Column(as_text(distinct), lambda at: column.locate(int(np.argmax(of_row == at)))), of_row)

    def states(self, type_: Type, skeleton: Skeleton) -> Ints:
        """The state of each distinct cell, in the narrowest integers."""
        domain, cells = skeleton.finite(type_), self.distinct.cells
        if cells.str.contains(GUARD).any():
            cells = cells.zip_with(cells.is_in(domain.labels).fill_null(True), cells.str.replace(GUARD, "$1"))
        values = read_values(Column(cells, self.distinct.locate), type_, skeleton)
        states = np.where(np.isnan(values), -1, domain.states(np.nan_to_num(values)))
        return states.astype(np.min_scalar_type(-len(domain)))

    def by_row(self, states: Ints) -> Ints:
        narrowest = states.dtype
        if np.array_equal(states, np.arange(len(states))):
            return self.of_row.astype(narrowest, copy=False)
        if self.of_row.dtype == narrowest == np.int8:  # `take` would first widen every index to eight bytes
            table = np.append(states, np.full(256 - len(states), -1)).astype(np.int8)
            return np.frombuffer(self.of_row.tobytes().translate(table.tobytes()), np.int8)
        return np.append(states, -1).astype(narrowest).take(self.of_row)


def _of_categories(cells: pl.Series) -> tuple[pl.Series, Ints]:
    """A category that no cell has is made null, so that it need not be a valid value."""
    distinct = cells.dtype.categories if isinstance(cells.dtype, pl.Enum) else pl.Series([False, True])
    of_row, count = _narrow(cells.to_physical(), len(distinct)), len(distinct)
    is_used = [(of_row == at).any() for at in range(count)] if count < _FEW else np.isin(np.arange(count), of_row)
    return distinct.clone().scatter(np.flatnonzero(np.logical_not(is_used)), None), of_row


def _of_text(cells: pl.Series, likely: Sequence[str]) -> tuple[pl.Series, Ints]:
    for known in (cells.head(_SAMPLE), cells):
        distinct = pl.concat([pl.Series(cells.name, likely[:_SAMPLE], pl.String), known.drop_nulls()])
        distinct = distinct.unique(maintain_order=True)
        if np.count_nonzero((of_row := _places_among(cells, distinct)) < 0) == cells.null_count():
            break
    return distinct, of_row


def _places_among(cells: pl.Series, distinct: pl.Series) -> Ints:
    if len(distinct) > _QUICKER_TO_COMPARE:
        return _narrow(converted(cells, pl.Enum(distinct)).to_physical(), len(distinct))
    places = np.full(len(cells), -1, np.int8)
    for number, spelling in enumerate(distinct, 1):
        places += cells.eq_missing(spelling).to_numpy().view(np.int8) * np.int8(number)
    return places


def _narrow(places: pl.Series, count: int) -> Ints:
    return places.cast(pl.Int8 if count <= 128 else pl.Int32).fill_null(-1).to_numpy()


def read_codes(columns: Sequence[Column], type_: Type, skeleton: Skeleton) -> Ints:
    """(column, row): a state, or -1. The columns have one dtype, and are read as one."""
    height = len(columns[0].cells)
    cells = pl.concat([each.cells for each in columns], rechunk=len(columns) > 1)
    whole = Column(cells, lambda row: columns[row // height].locate(row % height))
    spellings = Spellings.of(whole, skeleton.finite(type_).labels)
    return spellings.by_row(spellings.states(type_, skeleton)).reshape(len(columns), height)


def stacked_codes(columns: Sequence[Ints], count: int) -> Ints:
    return np.stack(columns) if columns else np.empty((0, count), np.int8)


class Coded(NamedTuple):
    table: CaseTable
    names: list[str]
    types: list[Finite]
    codes: Ints  # (column, case): a position in the column's type, or -1 for a blank


def read_coded(source: Any, types: Mapping[str, Finite] = {}) -> Coded:
    """Every column, with no model to say what it holds. `types` says it for some of them."""
    table = open_cases(source)
    names, found, codes = [], [], []
    read: dict[object, tuple[Finite, Ints]] = {}  # Many columns have the same spellings.
    for place in table.places:
        if not (name := table.headers[place]):
            raise error(table.locate(-1, place), f"column {place + 1} has no name", "name it, or remove it")
        spellings = Spellings.of(table.column(place))
        names.append(name)
        if (key := (name if name in types else None, *spellings.distinct.cells.to_list())) not in read:
            type_ = types[name] if name in types else _type_of(spellings.distinct, table, place)
            read[key] = type_, spellings.states(type_, Skeleton())
        found.append(read[key][0])
        codes.append(spellings.by_row(read[key][1]))
    return Coded(table, names, found, stacked_codes(codes, table.height))


def _type_of(spellings: Column, table: CaseTable, place: int) -> Finite:
    text, name = clean_text(spellings).str.replace(GUARD, "$1"), table.headers[place]
    labels = text.drop_nulls().unique().sort()
    if labels.is_empty():
        raise error(table.locate(-1, place), f"the column `{name}` is blank in every row", "fill it, or remove it")
    if set(labels.str.to_lowercase()) <= _BOOL_WORDS:
        return BOOL
    numbers = labels.cast(pl.Float64, strict=False)
    if numbers.has_nulls() or not labels.str.contains(r"^-?\d").all():
        return Finite(tuple(labels), "names")
    for row in np.flatnonzero(text.str.contains(r"\.\d*[1-9]").fill_null(False).to_numpy())[:1]:
        message = f"the column `{name}` holds fractions, such as {text[int(row)]}"
        raise error(spellings.locate(int(row)), message, "cut it into a few ranges, or remove it")
    if labels.str.contains(r"^-?(0|[1-9]\d{0,14})(\.0*)?$").all():
        return integers(numbers.cast(pl.Int64).unique().sort().to_list())
    return Finite(tuple(labels), "names")


def distinct_cases(codes: Ints) -> Groups:
    """The cases that differ, from an array (column, case)."""
    words: list[Ints] = []
    room = 0
    for column in codes:
        bits = (int(column.max(initial=0)) + 1).bit_length()
        if bits > room:
            words.append(np.zeros(codes.shape[1], np.int32))
            room = 30
        words[-1] <<= bits
        words[-1] += column
        room -= bits
    return group_rows(words, codes.shape[1])
