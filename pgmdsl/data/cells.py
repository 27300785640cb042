"""Cells to values: numbers, members of finite types, objects and time slices."""

import re
from collections.abc import Sequence
from dataclasses import replace
from math import nan

import numpy as np
import polars as pl

from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.data.cell_text import (
    MISSING_MARKS,
    NUMBER_HINT,
    VALUE_MARKS,
    as_text,
    cell_text,
    clean_text,
    number_text,
    time_text,
)
from pgmdsl.data.lookup import find_objects, positions_among
from pgmdsl.data.tables import Column, converted
from pgmdsl.diagnostics import PgmError, counted, error, suggest
from pgmdsl.model.types import BOOL, INT, TEXT, TIME, Class, Finite, Tensor, Type, has_objects, width_of
from pgmdsl.relational.skeleton import Skeleton

_BOOLS = {**dict.fromkeys(("true", "yes", "t", "y", "1"), 1), **dict.fromkeys(("false", "no", "f", "n", "0"), 0)}


def vector_cells(column: Column, type_: Tensor) -> list[Column]:
    """A column for each element, from lists, or from text such as `[1.5, 2]` or `1.5 2`."""
    cells, width = column.cells, width_of(type_)
    if isinstance(cells.dtype, pl.Array):
        cells = cells.reshape((len(cells), cells.dtype.size if len(cells.dtype.shape) < 2 else -1)).arr.to_list()
    elif isinstance(cells.dtype, pl.List) and cells.dtype.inner.is_nested():
        cells = cells.list.eval(pl.element().explode())
    elif not isinstance(cells.dtype, pl.List):
        cells = clean_text(column, VALUE_MARKS).str.extract_all(r"[^\s,;()\[\]]+")
    if (is_wrong := (cells.list.len() != width).fill_null(False)).any():
        row = int(is_wrong.arg_true()[0])
        message = f"this cell has {counted(len(cells[row]), 'number')}, and {type_} has {width}"
        raise error(column.locate(row), message, "write `[1.5, 2]`, or a column for each element, as `X[0]`")
    return [replace(column, cells=cells.list.get(at, null_on_oob=True), is_written=False) for at in range(width)]


def is_missing(column: Column, type_: Type) -> Mask:
    if column.numbers is not None:
        return np.zeros(len(column.cells), bool)
    marks: Sequence[str] = MISSING_MARKS if type_ == TEXT or has_objects(type_) else VALUE_MARKS
    if isinstance(type_, Finite):
        marks = [mark for mark in marks if _state(mark, type_) == -1]
    return clean_text(column, marks).is_null().to_numpy()


def read_keys(column: Column, type_: Type, skeleton: Skeleton) -> Ints:
    """Cells that must all be present."""
    if isinstance(type_, Class):
        values, missing = _objects(column, type_, skeleton)
    elif type_ == TIME and _lies_in(column, skeleton.labels(TIME)):
        return column.numbers.astype(np.int64)  # type: ignore[union-attr]
    else:
        numbers = read_values(column, type_, skeleton)
        missing = np.isnan(numbers)
        values = np.nan_to_num(numbers).astype(np.int64)
    if missing.any():
        raise missing_key(column, int(missing.argmax()), type_)
    return values


def _lies_in(column: Column, values: object) -> bool:
    """Whether the cells are whole numbers within a range, and so need no other check."""
    if not isinstance(values, range) or (numbers := column.numbers) is None:
        return False
    return int(numbers.min()) in values and int(numbers.max()) in values


def missing_key(column: Column, row: int, type_: Type) -> PgmError:
    hint = "fill the cell or remove the row; a `load` block skips such rows and counts them"
    return error(column.locate(row), f"this row has no {type_}", hint)


def read_values(column: Column, type_: Type, skeleton: Skeleton, allow_unknown: bool = False) -> Floats:
    """Cells as values, with NaN where missing. With `allow_unknown`, an unknown id is -1 and no error."""
    if isinstance(type_, Finite):
        return _members(column, type_)
    if isinstance(type_, Class):
        found = find_objects(column, skeleton.names[type_.root]) if allow_unknown else _objects(column, type_, skeleton)
        return np.where(found[1], nan, found[0])
    if type_ != TIME:
        return _numbers(column, type_)
    if skeleton.timeline.labels is None:
        values = _numbers(column, INT)
    else:
        positions, missing = _times(column, skeleton.timeline.labels)
        values = np.where(missing, nan, positions)
    if not allow_unknown:
        _require_known(column, (skeleton.positions(TIME, values) < 0) & ~np.isnan(values), TIME, skeleton)
    return values


def _times(column: Column, labels: pl.Series) -> tuple[Ints, Mask]:
    positions, missing = find_objects(column, labels)
    if ((positions < 0) & ~missing).any():
        positions = np.where(positions < 0, positions_among(labels, time_text(column, labels)), positions)
    return positions, missing


def _objects(column: Column, type_: Class, skeleton: Skeleton) -> tuple[Ints, Mask]:
    positions, missing = find_objects(column, skeleton.names[type_.root])
    _require_known(column, (skeleton.positions(type_, positions) < 0) & ~missing, type_, skeleton)
    return positions, missing


def _require_known(column: Column, is_unknown: Mask, type_: Type, skeleton: Skeleton) -> None:
    if is_unknown.any():
        row, others = int(is_unknown.argmax()), np.count_nonzero(is_unknown) - 1
        name = cell_text(column, row)
        message = f"there is no {'time slice' if type_ == TIME else type_} `{name}`"
        more = f" ({others:,} more cells here are unknown too)" if others else ""
        raise error(column.locate(row), message + more, skeleton.hint_for_unknown(type_, name))


def _numbers(column: Column, type_: Type) -> Floats:
    cells = column.cells
    source = cells if cells.dtype.is_numeric() or cells.dtype == pl.Boolean else as_text(cells)
    numbers = source.cast(pl.Float64, strict=False)
    wrong = np.zeros(len(cells), bool)
    if numbers.null_count() > cells.null_count() or column.has_decimal_commas:
        text = number_text(column)
        numbers = text.cast(pl.Float64, strict=False)
        wrong = (numbers.is_null() & text.is_not_null()).to_numpy()
    values = numbers.to_numpy()
    wrong = wrong | np.isinf(values)
    if type_ == INT:
        wrong |= (values > np.floor(values)) | (np.abs(values) > 2**53)
    if wrong.any():
        row = int(wrong.argmax())
        cell = cell_text(column, row)
        message = f"`{cell}` is not {'a whole' if type_ == INT else 'a finite'} number"
        raise error(column.locate(row), message, f"{NUMBER_HINT}; leave it empty if unknown")
    return values


def _members(column: Column, type_: Finite) -> Floats:
    if column.cells.dtype.is_integer() and _lies_in(column, type_.members):
        return column.cells.to_numpy().astype(np.float64)
    text = as_text(column.cells)
    if len(type_) < 1000 and (exact := converted(text, pl.Enum(type_.labels))).null_count() == text.null_count():
        return _gathered(np.append(type_.values, nan), exact)
    spellings = text.unique().drop_nulls()
    states = [_state(spelling, type_) for spelling in spellings]
    if wrong := [spelling for spelling, state in zip(spellings, states) if state is None]:
        row = int(text.is_in(wrong).arg_true()[0])
        cell = cell_text(column, row)
        known = "true/false, yes/no, T/F, Y/N or 1/0" if type_ == BOOL else type_.spelled_out
        hint = suggest(cell, type_.labels if type_.kind == "names" else (), f"write {known}, or leave it empty")
        raise error(column.locate(row), f"`{cell}` is not a value of {type_}", hint)
    return _gathered(np.append(type_.values, nan)[np.array([*states, -1], np.int64)], text.cast(pl.Enum(spellings)))


def _gathered(values: Floats, choices: pl.Series) -> Floats:
    """The value for each cell of an enum; the last is for a null."""
    return values[choices.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()]


def _state(spelling: str, type_: Finite) -> int | None:
    """The state that a cell names, -1 if it is missing, or None."""
    text = spelling if spelling in type_.state_by_label else spelling.strip()
    if text in type_.state_by_label:
        return type_.state_by_label[text]
    if text in MISSING_MARKS:
        return -1
    text, otherwise = re.sub(r"^(-?\d+)(\.0*|,00?)$", r"\1", text), -1 if text in VALUE_MARKS else None
    if type_ == BOOL:
        return _BOOLS.get(text.casefold(), otherwise)
    if type_.kind == "integers":
        return type_.state_by_label.get(str(int(text))) if re.fullmatch(r"[+-]?\d{1,99}", text) else otherwise
    matches = [state for state, label in enumerate(type_.labels) if label.casefold() == text.casefold()]
    return matches[0] if len(matches) == 1 else None if matches else otherwise
