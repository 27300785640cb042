"""A table of cases, read against a model."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from pgmdsl.arrays import Array, Floats, Ints, Mask
from pgmdsl.cases.columns import distinct_cases, read_codes, stacked_codes
from pgmdsl.cases.headers import Header
from pgmdsl.cases.opening import CaseTable
from pgmdsl.cases.views import Findings
from pgmdsl.data.cells import read_keys, read_values, vector_cells
from pgmdsl.data.dataset import Values
from pgmdsl.data.tables import Column
from pgmdsl.diagnostics import Diagnostic, Source, Span, closest, error, listing
from pgmdsl.ground.grounding import Grounding
from pgmdsl.ground.variables import absence, instances
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Observed
from pgmdsl.model.types import Tensor, Type, element_type, is_unbounded
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.keys import Groups, group_rows
from pgmdsl.relational.skeleton import Skeleton

_NAMING_COLUMNS = ("case", "id")
_CELLS_AT_ONCE = 50_000
_NOWHERE = Span(Source("<cases>", ""), 0, 0)


class Columns(NamedTuple):
    """Those of one attribute, or of one element of a vector attribute."""

    target: Observed
    keys: Sequence[Ints]  # for each argument, its value in each column
    places: Ints  # (column,): in the table
    cells: Array  # (column, case): states with -1 for a blank if the attribute is finite, else numbers with NaN

    @property
    def attribute(self) -> Attribute:
        return self.target.attribute

    @property
    def is_finite(self) -> bool:
        return not is_unbounded(self.attribute.type)

    def values(self, skeleton: Skeleton, cases: int | slice = slice(None)) -> Floats:
        if not self.is_finite:
            return self.cells[:, cases]
        return np.append(skeleton.finite(self.attribute.type).values, np.nan)[self.cells[:, cases]]

    def variables(self, grounding: Grounding, locate: Callable[[int], Span]) -> Ints:
        rows = instances(self.attribute, self.keys, len(self.places), grounding.world)
        if rows.min(initial=0) < 0:
            column = int(rows.argmin())
            place = locate(int(self.places[column]))
            raise error(place, *absence(self.attribute, self.keys, Frame(grounding.world, 0), column))
        return rows.astype(np.int64) + grounding.blocks[self.attribute].first

    def only(self, columns: Ints) -> "Columns":
        return Columns(self.target, [key[columns] for key in self.keys], self.places[columns], self.cells[columns])


@dataclass(frozen=True)
class Cases:
    columns: Sequence[Columns]
    count: int
    locate: Callable[[int, int | None], Span] = lambda case, place: _NOWHERE  # case -1 is the header

    def take(self, cases: Ints | slice) -> "Cases":
        rows = np.arange(self.count)[cases]
        columns = [each._replace(cells=each.cells.take(rows, axis=1)) for each in self.columns]
        return Cases(columns, len(rows), lambda case, place: self.locate(case if case < 0 else int(rows[case]), place))

    def portable(self) -> "Cases":
        """Without the text of the table."""
        return Cases(self.columns, self.count)

    def distinct(self) -> Groups:
        """In order of first appearance."""
        codes = [each.cells for each in self.columns if each.is_finite]
        groups = distinct_cases(np.concatenate(codes) if codes else stacked_codes([], self.count))
        if numbers := [row for each in self.columns if not each.is_finite for row in each.cells]:
            groups = group_rows([groups.of_row, *(np.nan_to_num(row, nan=-1e308) for row in numbers)], self.count)
        is_first = np.zeros(self.count, np.bool_)
        is_first[groups.first] = True
        return Groups(np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[groups.first][groups.of_row])

    def blank_rows(self) -> Mask:
        is_blank = np.ones(self.count, np.bool_)
        for each in self.columns:
            if is_blank.any():
                is_blank &= (each.cells < 0 if each.is_finite else np.isnan(each.cells)).all(axis=0)
        return is_blank

    def evidence(self, case: int, skeleton: Skeleton) -> list[Values]:
        def of(columns: Columns) -> Values:
            values = columns.values(skeleton, case)
            return Values(columns.target, columns.keys, values, lambda row: self.locate(case, int(columns.places[row])))

        return list(map(of, self.columns))

    def findings(self, grounding: Grounding) -> Findings:
        """The finite columns that hold any value."""
        finite = [each for each in self.columns if each.is_finite]
        if not finite:
            return Findings(np.empty(0, np.int64), stacked_codes([], self.count))
        variables = np.concatenate([each.variables(grounding, self._header) for each in finite])
        codes = np.concatenate([each.cells for each in finite])
        has_any = codes.max(axis=1, initial=-1) >= 0
        return Findings(variables, codes) if has_any.all() else Findings(variables[has_any], codes[has_any])

    def without(self, variables: Ints, grounding: Grounding) -> "Cases":
        def rest(each: Columns) -> Columns:
            return each.only(np.flatnonzero(~np.isin(each.variables(grounding, self._header), variables)))

        return replace(self, columns=[rest(each) if each.is_finite else each for each in self.columns])

    def _header(self, place: int) -> Span:
        return self.locate(-1, place)


def read_cases(table: CaseTable, headers: Sequence[Header], skeleton: Skeleton) -> Cases:
    codes = _codes(table, [each for each in headers if not is_unbounded(each.attribute.type)], skeleton)
    given: dict[Observed, list[tuple[Header, Array]]] = {}
    for header in headers:
        cells = [codes[header.place]] if header.place in codes else _numbers(table, header, skeleton)
        for element, each in enumerate(cells, header.element or 0):
            given.setdefault(Observed("observe", header.attribute, element=element), []).append((header, each))
    columns = [_columns(table, target, own, skeleton) for target, own in given.items()]
    return Cases(columns, table.height, lambda case, at: table.locate(-1, at) if case < 0 else table.row_span(case, at))


def _codes(table: CaseTable, headers: Sequence[Header], skeleton: Skeleton) -> dict[int, Ints]:
    """By place. Short columns of one type are read together, and long ones on threads."""
    alike: dict[tuple[Type, pl.DataType], list[int]] = {}
    for header in headers:
        alike.setdefault((header.attribute.type, table.columns[header.place].cells.dtype), []).append(header.place)
    step = 1 + _CELLS_AT_ONCE // table.height
    batches = [(type_, own[at : at + step]) for (type_, _), own in alike.items() for at in range(0, len(own), step)]

    def read(batch: tuple[Type, list[int]]) -> Iterator[tuple[int, Ints]]:
        type_, places = batch
        return zip(places, read_codes([table.columns[place] for place in places], type_, skeleton))

    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:  # It starts no thread until it has work.
        return dict(chain.from_iterable((pool.map if step == 1 else map)(read, batches)))


def _numbers(table: CaseTable, header: Header, skeleton: Skeleton) -> list[Floats]:
    """For each element that the column holds."""
    column, type_ = table.columns[header.place], header.attribute.type
    columns = vector_cells(column, type_) if isinstance(type_, Tensor) and header.element is None else [column]
    return [read_values(each, element_type(type_), skeleton) for each in columns]


def _columns(table: CaseTable, target: Observed, given: list[tuple[Header, Array]], skeleton: Skeleton) -> Columns:
    attribute, places = target.attribute, np.array([header.place for header, _ in given])

    def locate(column: int) -> Span:
        return table.locate(-1, int(places[column]))

    ids = zip(*(header.ids(skeleton) for header, _ in given))
    keys = [
        read_keys(Column(pl.Series(own), locate, True), b.type, skeleton) for own, b in zip(ids, attribute.arguments)
    ]
    same = group_rows(keys, len(places))
    for column in np.flatnonzero(same.first[same.of_row] != np.arange(len(places)))[:1]:
        message = f"two columns are for `{table.headers[places[same.first[same.of_row[column]]]]}`"
        raise error(locate(int(column)), message, "rename or remove one")
    cells = [each for _, each in given]
    return Columns(target, keys, places, np.stack(cells) if len(cells) > 1 else cells[0][None])


def case_names(table: CaseTable, headers: Sequence[Header]) -> tuple[pl.Series, list[int]]:
    """What each case is called: its `case` or `id`, else its number from 1. And the columns that nothing reads."""
    unused = sorted(set(table.places) - {header.place for header in headers})
    for name in _NAMING_COLUMNS:
        for place in (place for place in unused if table.headers[place].casefold() == name):
            unused.remove(place)
            names = table.column(place).cells
            return (names.str.strip_chars() if names.dtype == pl.String else names).alias(table.headers[place]), unused
    return pl.int_range(1, table.height + 1, eager=True).alias("case"), unused


def unused_columns(
    table: CaseTable, unused: list[int], headers: Sequence[Header], attributes: Sequence[Attribute]
) -> list[Diagnostic]:
    """A note on them; but an error if the table says nothing about the model."""
    texts, used = [table.headers[place] for place in unused], {header.attribute for header in headers}
    absent = [attribute.name for attribute in attributes if attribute not in used]
    near = [f"did you mean `{match}` for `{text}`?" for text in texts[:30] if (match := closest(text, absent))]
    hint = " ".join(near) or f"name a column after a variable: {listing(each.signature for each in attributes)}"
    if not headers:
        raise error(table.locate(-1, None), "no column of the cases names a variable of the model", hint)
    if not table.height:
        raise error(table.locate(-1, None), "this table holds no cases", "add a row for each case")
    if not unused:
        return []
    message = f"unused {'column' if len(unused) == 1 else 'columns'} {listing((f'`{text}`' for text in texts), 30)}"
    return [Diagnostic(table.locate(-1, unused[0]), message, hint, "warning" if near else "note")]
