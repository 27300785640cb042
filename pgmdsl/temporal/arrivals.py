"""The rows of a stream: what their columns mean, and their cells as values."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from pgmdsl.arrays import Floats, Ints
from pgmdsl.data.cells import read_keys, read_values, vector_cells
from pgmdsl.data.dataset import Values
from pgmdsl.data.tables import Column
from pgmdsl.diagnostics import Span, closest, counted, error, listing, suggest
from pgmdsl.model.declarations import Attribute, Binder, Field
from pgmdsl.model.template import Observed, Template
from pgmdsl.model.types import TIME, Finite, Tensor, Type, base_of, element_type, shape_of
from pgmdsl.relational.skeleton import Skeleton
from pgmdsl.temporal.slices import times_of

_HEADER = re.compile(r"(?P<name>[^(\[]+?)\s*(?:\((?P<arguments>.*)\))?(?:\[(?P<element>[\d, ]+)\])?", re.DOTALL)
_TIME_NAMES = ("id", "time", "timestamp", "step", "date", "day", "week", "month", "quarter", "year")
_DECIMAL_COMMA = r"^\s*[+-]?[\d.]+,(\d\d?|\d{4,})\s*$"
_MOST_SPELLINGS = 10_000
_WHOLE = -1  # in place of an element, for a column of whole vectors


class Arrival(NamedTuple):
    """Some rows. Unlike in a table, a blank one counts: it is a slice in which nothing was observed."""

    headers: Sequence[str]
    cells: Sequence[pl.Series]
    height: int
    locate: Callable[[int, int | None], Span]  # by row, from -1 for the header, and column

    def column(self, place: int) -> Column:
        return Column(self.cells[place], lambda row: self.locate(row, place))

    def row_span(self, row: int) -> Span:
        return self.locate(row, None)


class _Observed(NamedTuple):
    """A column of evidence. Each argument is the time (None), a key column's place, or one object's value."""

    place: int
    target: Observed
    arguments: Sequence[int | Ints | None]


class Layout(NamedTuple):
    time: int | None  # the place of the time's column
    observed: Sequence[_Observed]
    fields: dict[Field, int]
    unused: Sequence[int]
    spellings: dict[tuple[int, str], Floats]  # of finite values, since to read a lone cell is slow
    with_commas: set[int]  # the columns that have shown a decimal comma, which casts doubt on a later `1.234`

    @property
    def has_keys(self) -> bool:
        """Whether a slice may take several rows."""
        return any(isinstance(each, int) for column in self.observed for each in column.arguments)

    def values(self, table: Arrival, times: Ints, skeleton: Skeleton) -> list[Values]:
        found = []
        for place, target, arguments in self.observed:
            keys = [
                times if each is None
                else read_keys(table.column(each), binder.type, skeleton) if isinstance(each, int)
                else each.repeat(len(times))
                for each, binder in zip(arguments, target.attribute.arguments)
            ]  # fmt: skip
            column = table.column(place)
            type_ = target.attribute.type
            is_whole = isinstance(type_, Tensor) and target.element == _WHOLE
            for at, each in enumerate(vector_cells(column, type_)) if is_whole else [(target.element, column)]:  # type: ignore[arg-type]
                values = self._read(place, each, element_type(type_), skeleton)
                found.append(Values(target._replace(element=at), keys, values, column.locate))
        return found

    def _read(self, place: int, column: Column, type_: Type, skeleton: Skeleton) -> Floats:
        if not isinstance(type_, Finite):
            if column.cells.dtype == pl.String and column.cells.str.contains(_DECIMAL_COMMA).any():
                self.with_commas.add(place)
            return read_values(replace(column, has_decimal_commas=bool(self.with_commas)), type_, skeleton)
        if len(column.cells) > 1 or len(self.spellings) > _MOST_SPELLINGS:
            return read_values(column, type_, skeleton)
        if (key := (place, repr(column.cells[0]))) not in self.spellings:
            self.spellings[key] = read_values(column, type_, skeleton)
        return self.spellings[key]

    def field_values(self, field: Field, table: Arrival, skeleton: Skeleton) -> Floats:
        if field not in self.fields:
            return np.full(table.height, np.nan)
        return self._read(self.fields[field], table.column(self.fields[field]), base_of(field.type), skeleton)


def layout_of(table: Arrival, template: Template, skeleton: Skeleton) -> Layout:
    """A column is named after a dynamic attribute, a field of Time, a key, or the time."""
    attributes = {each.name: each for each in template.attributes if times_of(each.plate)}
    fields = {each.name: each for each in template.fields if each.owner == TIME}
    observed, field_places, rest = [], {}, []
    for place, header in enumerate(table.headers):
        parts = _HEADER.fullmatch(header)
        if header in table.headers[:place]:
            raise error(table.locate(-1, place), f"two columns are named `{header}`", "rename or remove one")
        if field := _named(header, fields):
            field_places[fields[field]] = place
        elif parts and (name := _named(parts["name"], attributes)):
            arguments = _arguments(attributes[name], parts["arguments"], table, place, skeleton)
            element = _element(attributes[name], parts["element"], table.locate(-1, place))
            observed.append(_Observed(place, Observed("observe", attributes[name], element=element), arguments))
        else:
            rest.append(place)
    keys = [each for column in observed for each in column.arguments if isinstance(each, int)]
    rest = [place for place in rest if place not in keys]
    names = [*(each.name.casefold() for owner in attributes.values() for each in times_of(owner.plate)), *_TIME_NAMES]
    time = next((place for name in names for place in rest if table.headers[place].casefold() == name), None)
    if time is None and rest[:1] == [0] and not closest(table.headers[0], [*attributes, *fields]):
        time = 0  # as in a table named Time
    return Layout(time, observed, field_places, [place for place in rest if place != time], {}, set())


def unused_column(table: Arrival, place: int, template: Template) -> tuple[Span, str, str]:
    header, known = table.headers[place], [each.name for each in template.attributes if times_of(each.plate)]
    known += [each.name for each in template.fields if each.owner == TIME]
    hint = suggest(header, known, f"the columns may be `t`, {listing(f'`{name}`' for name in known)}")
    return table.locate(-1, place), f"the column `{header}` names nothing in a slice", hint


def _named(header: str, known: Collection[str]) -> str | None:
    alike = (name for name in known if name.casefold() == header.casefold())
    return header if header in known else next(alike, None)


def _element(attribute: Attribute, written: str | None, span: Span) -> int:
    shape = shape_of(attribute.type)
    if written is None:
        return _WHOLE if shape else 0
    index = tuple(map(int, re.findall(r"\d+", written)))
    if not shape or len(index) != len(shape) or any(at >= size for at, size in zip(index, shape)):
        raise error(span, f"`{attribute.name}` is {attribute.type}, and has no such element", "indices start at 0")
    return int(np.ravel_multi_index(index, shape))


def _arguments(
    attribute: Attribute, written: str | None, table: Arrival, place: int, skeleton: Skeleton
) -> list[int | Ints | None]:
    others, span = [each for each in attribute.arguments if each.type != TIME], table.locate(-1, place)
    example = f"{attribute.name}({', '.join(each.name for each in others)})" if others else attribute.name
    found: dict[Binder, int | Ints] = {}
    if written is None:
        for binder in others:
            if (header := _named(binder.name, table.headers) or _named(str(binder.type), table.headers)) is None:
                hint = f"add a column `{binder.name}`, or name the object in the header, as in `{example}`"
                raise error(span, f"nothing says which {binder.type} `{attribute.name}` is about", hint)
            found[binder] = table.headers.index(header)
    else:
        names = [each.strip().strip("`") for each in re.findall(r"\s*(?:`[^`]*`|[^,]+)", written)]
        if len(names) != len(others):
            message = f"`{attribute.name}` takes {counted(len(others), 'argument')} besides the time"
            raise error(span, message, f"write `{example}`")
        for binder, name in zip(others, names):
            found[binder] = read_keys(Column(pl.Series([name]), lambda _: span, is_written=True), binder.type, skeleton)
    return [found.get(binder) for binder in attribute.arguments]
