"""The shapes of the tables that an expression needs over a frame, and the parents' values in each cell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Ints, offsets
from pgmdsl.diagnostics import counted
from pgmdsl.ground.builder import Builder, TooLarge
from pgmdsl.limits import MOST_TABLE_CELLS
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Binder
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.keys import group_rows

_UNREAD = -1


class Layout(NamedTuple):
    """Rows that agree on their known values, and on which parents they have, share a table."""

    frame: Frame
    parents: Sequence[ex.Parent]
    scopes: Ints  # (row, parent) and a last place for the child; -1 for a parent that is unread or read twice
    table_of: Ints  # (row,)
    examples: Ints  # (table,): a row that has it
    sources: Ints  # (table, parent): the axis that gives its state, its own unless it repeats another; or -1
    sizes: Ints  # (table, parent): the length of its own axis
    bounds: Ints  # (table + 1,): where each table's combinations of parent states begin

    @property
    def strides(self) -> Ints:
        return np.cumprod(self.sizes[:, ::-1], axis=1)[:, ::-1] // self.sizes

    def tables_of_cells(self, cells: Ints) -> Ints:
        return np.searchsorted(self.bounds, cells, "right") - 1 if len(self.examples) > 1 else np.zeros_like(cells)


def lay_out(expr: ex.Expr, frame: Frame, builder: Builder) -> Layout:
    parents = list({part.slot: part for part in expr.parts(ex.Parent)}.values())
    variables = [frame[parent.slot] for parent in parents]
    sources = [_source(place, parents, variables) for place in range(len(parents))]
    signature = [frame[slot] for slot in expr.slots - {parent.slot for parent in parents}] + sources
    scopes = np.empty((frame.size, len(parents) + 1), np.int32)
    for place, (parent, column, source) in enumerate(zip(parents, variables, sources)):
        is_uniform = source.strides == (0,)
        scopes[:, place] = column if is_uniform else np.where(source == place, column, -1)
        if parent.attribute is None:
            signature.append(builder.value_starts_of(column if is_uniform else column.clip(builder.first_helper)))
    examples, table_of = group_rows(signature, frame.size)
    sizes = np.ones((len(examples), len(parents)), np.int64)
    for place, parent in enumerate(parents):
        own = scopes[examples, place]
        sizes[own >= 0, place] = (
            len(builder.domain(parent.attribute)) if parent.attribute else builder.sizes_of(own[own >= 0])
        )
    require_small(sizes.prod(axis=1, dtype=np.float64).max(), len(parents), expr)
    table_sources = np.array([source[examples] for source in sources], np.int64).reshape(sizes.shape[::-1]).T
    return Layout(frame, parents, scopes, table_of, examples, table_sources, sizes, offsets(sizes.prod(axis=1)))


def require_small(cell_count: float, parent_count: int, expr: ex.Expr) -> None:
    if cell_count > MOST_TABLE_CELLS:
        table = f"a table of {cell_count:,.0f} cells over {counted(parent_count, 'variable')}"
        message = f"this needs {table}; the limit is {MOST_TABLE_CELLS:,}"
        raise TooLarge(expr.span, message, "give parts of it attributes of their own, with few values each")


def _source(place: int, parents: list[ex.Parent], variables: list[Ints]) -> Ints:
    """For each row, the first parent that is the same variable as this one: `X(a)` is `X(b)` where a is b."""
    column = variables[place]
    source = np.broadcast_to(np.int16(place), len(column))
    for earlier in reversed(range(place)):
        if parents[earlier].attribute is parents[place].attribute and (same := variables[earlier] == column).any():
            source = np.where(same, np.int16(earlier), source)
    return np.where(column < 0, np.int16(_UNREAD), source) if column.min() < 0 else source


def cell_frame(layout: Layout, cells: Ints, builder: Builder, rows: Ints | None = None) -> Frame:
    """A row for each cell, with the parents' values in place of their ids. `rows` stand in for the examples."""
    tables = layout.tables_of_cells(cells)
    which: Array | int = tables if len(layout.examples) > 1 else 0
    within, strides, everything = cells - layout.bounds[which], layout.strides, np.arange(len(layout.examples))
    columns = {}
    for place, parent in enumerate(layout.parents):
        axis = layout.sources[:, place]
        is_read = axis != _UNREAD
        states = (
            within // strides[everything, axis][which] % np.where(is_read, layout.sizes[everything, axis], 1)[which]
        )
        if parent.attribute is not None:
            columns[parent.slot] = builder.domain(parent.attribute).values[states]
        else:
            helpers = layout.frame[parent.slot][layout.examples].clip(builder.first_helper)
            columns[parent.slot] = builder.values[builder.value_starts_of(helpers)[which] + states]
    named = [Binder(each.span.text, each.slot, each.type) for each in layout.parents if each.attribute]
    shown = named if len(named) <= 4 and (layout.sources != _UNREAD).all() else []
    return layout.frame.take(layout.examples[tables] if rows is None else rows, columns, shown)
