"""Running the lines of a load block over all the rows of its file at once."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from pgmdsl.arrays import Array, Floats, Ints
from pgmdsl.data.batches import Batch, mentions, written_batches
from pgmdsl.data.cell_text import MISSING_MARKS, clean_text
from pgmdsl.data.cells import is_missing, read_values
from pgmdsl.data.dataset import LineReport, Statement, among
from pgmdsl.data.lookup import positions_among
from pgmdsl.data.tables import Column, DataTable
from pgmdsl.diagnostics import error
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Binder, Field, Relation
from pgmdsl.model.template import (
    ROW_NUMBER,
    Cell,
    Fact,
    Listed,
    Load,
    LoadLine,
    Mentioned,
    Observation,
    Observed,
    key_types,
    value_type,
)
from pgmdsl.model.types import INT, TEXT, TIME, Class, Finite, Type, base_of, has_objects, root_of
from pgmdsl.relational.evaluate import or_missing
from pgmdsl.relational.frame import Fault, Frame, World
from pgmdsl.relational.skeleton import Skeleton

_ROW = Binder("row", 2**19, INT)


def skeleton_needs(line: LoadLine) -> set[Relation | Field | Type]:
    """The relations, the fields, and the root classes or Time whose objects a line reads."""
    parts = line.content.parts if isinstance(line.content, Fact) and isinstance(line.content.parts, tuple) else ()
    read = [each for part in (line.guard, *parts) if not isinstance(part, ex.Named) for each in part.walk()]
    fields = {each.field for each in read if isinstance(each, ex.FieldOf)}
    relations = {each.relation for each in read if isinstance(each, ex.Holds)}
    types = {base_of(each.type) for each in read}
    types |= {binder.type for each in read if isinstance(each, ex.Aggregate) for binder in each.binders}
    owners = {field.owner for field in fields if isinstance(field.owner, Relation)}
    return {*fields, *relations, *owners, *(root_of(type_) for type_ in types if has_objects(type_))}


def in_running_order(lines: Sequence[LoadLine]) -> list[int]:
    """Each line after those that fill what it reads, and evidence last."""
    fills = [getattr(line.content, "target", None) for line in lines]
    fills = [root_of(target.type) if isinstance(target, Listed) else target for target in fills]
    needs = [skeleton_needs(line) for line in lines]
    is_evidence = [target is None or isinstance(target, Observed) for target in fills]
    waiting = sorted(range(len(lines)), key=lambda at: (is_evidence[at], bool(needs[at])))
    order = []
    while waiting:
        ready = (at for at in waiting if not any(fills[o] in needs[at] and fills[o] != fills[at] for o in waiting))
        if (first := next(ready, None)) is None:
            message = f"this line and the one at {lines[waiting[1]].span.where} each read what another fills"
            raise error(lines[waiting[0]].span, message, "read a column of the file in place of the skeleton")
        order.append(first)
        waiting.remove(first)
    return order


class LoadedLine:
    """One line of a block, after its `where` has chosen the rows."""

    def __init__(self, line: LoadLine, load: Load, table: DataTable, skeleton: Skeleton) -> None:
        self._line = line
        self._table = table
        self._skeleton = skeleton
        self._cells = {cell.slot: cell for cell in load.cells}
        self._columns: dict[str, Column] = {}
        self._filtered = self._without_value = 0
        self._rows: Ints = np.arange(table.height)
        for condition in ex.conjuncts(line.guard):
            branches = np.array([self._values(branch)[0] for branch in ex.disjuncts(condition)])
            self._filtered += int((branches == 0).all(axis=0).sum())
            self._keep((branches == 1).any(axis=0))

    @property
    def report(self) -> LineReport:
        used = len(self._rows) - self._without_value
        return LineReport(self._line.span, used, self._filtered, self._table.height - used - self._filtered)

    def batches(self, rank: int) -> list[Batch]:
        content = self._line.content
        if isinstance(content, Observation):
            return [*self._mentions(content, rank), *written_batches([(rank, fact) for fact in mentions(content)])]
        if not isinstance(content.parts, tuple) or not content.parts:
            return written_batches([(rank, content)]) if len(self._rows) else []
        types, type_ = key_types(content.target), value_type(content.target)
        columns = [self._part(part) for part in content.parts]
        has_keys = np.ones(len(self._rows), bool)
        for column, key_type in zip(columns, types):
            has_keys &= ~is_missing(column, key_type)
        self._keep(has_keys)
        columns = [column.take(np.flatnonzero(has_keys)) for column in columns]
        if type_ is None:
            return [Batch(content.target, tuple(columns), None, rank)]
        self._without_value = int(is_missing(columns[-1], base_of(type_)).sum())
        return [Batch(content.target, tuple(columns[:-1]), columns[-1], rank)]

    def statement(self, skeleton: Skeleton) -> Statement | None:
        """The line's evidence with its cells read, if it is more than a plain value."""
        observation = self._line.content
        if not isinstance(observation, Observation):
            return None
        self._skeleton = skeleton
        frame, _ = self._frame(observation.parts, allow_unknown=False)
        return Statement(observation, frame)

    def _mentions(self, observation: Observation, rank: int) -> Iterator[Batch]:
        parts = observation.parts
        required = [cell for part in parts for each in part.walk() if (cell := self._bare_cell(each))]
        for cell in (cell for cell in required if has_objects(cell.type)):
            self._keep(~is_missing(self._column(cell.column), cell.type))
            yield Batch(Mentioned(cell.type), (self._column(cell.column),), None, rank)
        for cell in required:
            self._keep(~is_missing(self._column(cell.column), cell.type))

    def _keep(self, mask: Array) -> None:
        if not mask.all():
            self._rows, self._columns = self._rows[mask], {}

    def _column(self, name: str) -> Column:
        if name not in self._columns:
            table = self._table
            if name == ROW_NUMBER:
                whole = Column(pl.int_range(1, table.height + 1, eager=True), table.row_span)
            else:
                whole = table.column(table.headers.index(name))
            self._columns[name] = whole.take(self._rows)
        return self._columns[name]

    def _bare_cell(self, expr: ex.Expr) -> Cell | None:
        is_read = isinstance(expr, ex.Apply) and expr.operator == "present"
        return self._cells.get(expr.operands[0].slot) if is_read and isinstance(expr.operands[0], ex.Variable) else None

    def _part(self, expr: ex.Expr) -> Column:
        """A key or a value for each row. A bare column is passed on as it is, to be read like any table's."""
        if cell := self._bare_cell(expr):
            return self._column(cell.column)
        rows = self._rows
        if isinstance(expr, ex.Named):
            cells = pl.repeat(expr.name, len(rows), dtype=pl.String, eager=True)
        else:
            values, vocabulary = self._values(expr)
            cells = self._as_cells(values, base_of(expr.type), vocabulary)
        return Column(cells, among(self._table.row_span, rows))

    def _as_cells(self, values: Floats, type_: Type, vocabulary: pl.Series) -> pl.Series:
        numbers = pl.Series(values, nan_to_null=True)
        is_labelled = type_ == TIME and self._skeleton.timeline.labels is not None
        if isinstance(type_, Class) or is_labelled or (isinstance(type_, Finite) and type_.kind == "names"):
            vocabulary = pl.Series(self._skeleton.labels(type_))
        elif type_ != TEXT:
            return numbers
        return vocabulary.gather(numbers.cast(pl.Int64))

    def _values(self, expr: ex.Expr) -> tuple[Floats, pl.Series]:
        """The value on each row, NaN where it comes from a missing cell; and the text that each rank stands for."""
        frame, vocabulary = self._frame([expr], allow_unknown=True)
        try:
            return or_missing(expr, frame, lambda fault: fault.missing), vocabulary
        except Fault as fault:
            row = int(self._rows[fault.rows_in(frame)[0]])
            hint = f"{fault.hint}; this is `{fault.span.text}` at {fault.span.where}"
            raise error(self._table.row_span(row), fault.message(), hint) from None

    def _frame(self, exprs: Sequence[ex.Expr], allow_unknown: bool) -> tuple[Frame, pl.Series]:
        cells = [self._cells[slot] for slot in sorted({slot for expr in exprs for slot in expr.slots})]
        quoted = [part.name for expr in exprs for part in expr.parts(ex.Named) if part.type == TEXT]
        marks = [mark for mark in MISSING_MARKS if mark not in quoted]
        texts = {cell.slot: clean_text(self._column(cell.column), marks) for cell in cells if cell.type == TEXT}
        vocabulary = pl.concat([pl.Series(quoted, dtype=pl.String), *texts.values()]).unique().drop_nulls().sort()
        columns: dict[int, Array] = {_ROW.slot: self._rows + 1}
        for cell in cells:
            if cell.type == TEXT:
                ranks = positions_among(vocabulary, texts[cell.slot])
                columns[cell.slot] = np.where(ranks < 0, np.nan, ranks)
            else:
                columns[cell.slot] = read_values(self._column(cell.column), cell.type, self._skeleton, allow_unknown)
        world = World(self._skeleton, texts={text: vocabulary.index_of(text) or 0 for text in quoted})
        return Frame(world, len(self._rows), columns, [_ROW]), vocabulary
