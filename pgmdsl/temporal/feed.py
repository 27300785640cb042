"""Turning tables of new rows into windows of slices, keeping only what later slices can read."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from pgmdsl.arrays import Floats, Ints, Mask, assign
from pgmdsl.data.cell_text import cell_text, clean_text
from pgmdsl.data.cells import read_values
from pgmdsl.data.dataset import Statement, Values, among
from pgmdsl.data.numerals import Unclear
from pgmdsl.data.tables import Column
from pgmdsl.data.time_labels import in_time_order
from pgmdsl.diagnostics import PgmError, error
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Field
from pgmdsl.model.template import Template
from pgmdsl.model.types import INT, TIME, Maybe, base_of
from pgmdsl.relational.frame import World
from pgmdsl.relational.skeleton import Skeleton, Timeline
from pgmdsl.temporal.arrivals import Arrival, Layout
from pgmdsl.temporal.slices import longest_lag, statements, time_uses, times_of, window
from pgmdsl.temporal.stated import pieces
from pgmdsl.temporal.stepping import Rows

MOST_SKIPPED = 100_000  # slices between two rows
_DATE = re.compile(r"\d+[-/]\d+[-/]\d")
_IN_ORDER = "rows arrive in order of time, and a slice that is done cannot be changed"


class Feed(NamedTuple):
    """`skeleton` has the slices that later ones may read, and `stated` their evidence and the static evidence."""

    template: Template
    lag: int
    skeleton: Skeleton
    stated: Sequence[Values | Statement]
    last_label: str | None = None
    is_placed: bool = True  # whether it is known which time comes next

    def rows(self, table: Arrival, layout: Layout) -> tuple[Rows, "Feed"]:
        """The table's slices, and the feed after them."""
        start, context, labels = self.skeleton.timeline
        times, fresh = self._times(table, layout)
        start = start if self.is_placed else int(times[0])
        if fresh is not None:
            labels = fresh if labels is None else pl.concat([labels, fresh])
        timeline = Timeline(start, int(times[-1]) + 1 - start, labels)
        fields, skeleton = dict(self.skeleton.fields), replace(self.skeleton, timeline=timeline)
        for field in (field for field in self.template.fields if field.owner == TIME):
            given = layout.field_values(field, table, skeleton)
            fields[field] = _filled(field, fields[field], given, times - start, table, skeleton)
        stated = [*self.stated, *layout.values(table, times, skeleton)]
        rows = Rows(replace(skeleton, fields=fields), context, stated)
        return rows, self.after(rows)

    def after(self, rows: Rows) -> "Feed":
        _, length, labels = rows.skeleton.timeline
        kept = window(rows.skeleton, max(0, length - self.lag), min(length, self.lag))
        values = (_since(each, kept.timeline.start) for each in _as_values(rows.stated, rows.skeleton))
        stated = [each for each in values if len(each.values)]
        return Feed(self.template, self.lag, kept, stated, None if labels is None else labels[-1])

    def _times(self, table: Arrival, layout: Layout) -> tuple[Ints, pl.Series | None]:
        """Each row's time, and the new slices' labels if they have any."""
        start, context, labels = self.skeleton.timeline
        if layout.time is None:
            if layout.has_keys or labels is not None:
                raise error(table.locate(-1, None), "nothing says which slice a row is about", "add a column `t`")
            return start + context + np.arange(table.height), None
        column = table.column(layout.time)
        if labels is not None or not (self.is_placed or _is_whole(cell_text(column, 0))):
            fresh, slices = self._labels(column)
            times = start + context + slices
        else:
            if _DATE.match(text := cell_text(column, 0)):
                message = f"`{text}` is a date, but the slices so far are numbered"
                raise error(column.locate(0), message, "number this one too, or date them all")
            numbers, fresh = read_values(column, INT, self.skeleton), None
            if np.isnan(numbers).any():
                raise _timeless(column, int(np.isnan(numbers).argmax()))
            times = numbers.astype(np.int64)
        gaps = np.diff(times, prepend=start + context - 1 if self.is_placed else times[0] - 1)
        is_late = gaps < (not layout.has_keys)
        is_late[0] = gaps[0] < 1
        if is_late.any():
            raise _late(column, int(is_late.argmax()))
        if gaps.max() > MOST_SKIPPED + 1:
            message = f"this row skips {gaps.max() - 1:,} slices; the limit is {MOST_SKIPPED:,}"
            hint = "gaps between whole numbers are filled: number the slices 0, 1, 2, ..."
            raise error(column.locate(int(gaps.argmax())), message, hint)
        return times, fresh

    def _labels(self, column: Column) -> tuple[pl.Series, Ints]:
        text = clean_text(column)
        if text.has_nulls():
            raise _timeless(column, int(text.is_null().arg_true()[0]))
        fresh, slices = text.rle().struct.field("value"), text.rle_id().to_numpy().astype(np.int64)
        known = pl.concat([pl.Series([self.last_label], dtype=pl.String).drop_nulls(), fresh])
        try:
            ordered, _ = in_time_order(known.unique(maintain_order=True))
        except Unclear as unclear:
            hint = "write times as whole numbers, or all alike with the year first, as in 2024-01-31"
            raise error(column.locate(text.index_of(unclear.cell) or 0), unclear.message, hint) from None
        ranks = known.replace_strict(ordered, range(len(ordered))).to_numpy()
        if (is_late := np.diff(ranks, prepend=-1)[len(known) - len(fresh) :] < 1).any():
            raise _late(column, int(np.searchsorted(slices, is_late.argmax())))
        return fresh, slices


def begin(template: Template, skeleton: Skeleton, stated: Sequence[Values | Statement]) -> tuple[Rows | None, Feed]:
    """The slices up to the last that has evidence, if any has, and the feed after them."""
    lag = _streamable_lag(template)
    start, length, labels = skeleton.timeline
    times = [time.max(initial=start - 1) for each in _as_values(stated, skeleton) for time in _observed_times(each)]
    seen = length if any(map(_is_condition_in_time, stated)) else int(max(times, default=start - 1)) + 1 - start
    if not seen:
        for field in (each for each in template.fields if labels is not None and base_of(each.type) == TIME):
            message = f"`{field.name}` names slices by their labels, which a stream does not know ahead"
            raise error(field.span, message, "number the slices")
        empty = replace(window(skeleton, 0, 0), timeline=Timeline(start))
        return None, Feed(template, lag, empty, stated, is_placed=length > 0 and labels is None)
    history = Rows(window(skeleton, 0, seen), 0, stated)
    return history, Feed(template, lag, skeleton, ()).after(history)


def static_values(stated: Sequence[Values | Statement], skeleton: Skeleton) -> list[Values]:
    return [each for each in _as_values(stated, skeleton) if not _time_keys(each)]


def _streamable_lag(template: Template) -> int:
    if (lag := longest_lag(template)) is None:
        uses = (use for plate, value in statements(template) for use in time_uses(value, plate))
        span = next((use.part.span for use in uses if use.nearest < 0 or use.furthest == np.inf), None)
        hint = "read only `t` and `t - k`; keep a running total in an attribute of its own"
        raise error(span, "a stream forgets old slices, but this model may read any of them", hint)
    for relation in (relation for relation in template.relations if TIME in relation.place_types):
        message = f"a stream cannot add tuples to `{relation.name}`, which ranges over Time"
        raise error(relation.span, message, "make it an attribute, and observe it in each row")
    for factor in (factor for factor in template.factors if times_of(factor.plate)):
        if not any(isinstance(use.part, ex.Read) and not use.nearest for use in time_uses(factor.value, factor.plate)):
            message = f"this {factor.keyword} belongs to an earlier slice, which a stream has already answered"
            raise error(factor.span, message, "write it for the latest slice that it reads")
    return lag


def _is_whole(text: str) -> bool:
    return text.removeprefix("-").removesuffix(".0").isdecimal()


def _timeless(column: Column, row: int) -> PgmError:
    return error(column.locate(row), "this row has no time", "fill the cell, or leave the whole column out")


def _late(column: Column, row: int) -> PgmError:
    return error(column.locate(row), f"the time `{cell_text(column, row)}` is not after the one before", _IN_ORDER)


def _filled(field: Field, earlier: Floats, given: Floats, slices: Ints, table: Arrival, skeleton: Skeleton) -> Floats:
    values, present = np.full(skeleton.timeline.length, np.nan), np.flatnonzero(~np.isnan(given))
    values[: len(earlier)] = earlier
    if (clash := assign(values, slices[present], given[present])) is not None:
        message = f"the rows of this slice differ in `{field.name}`"
        raise error(table.row_span(int(present[clash[0]])), message, "correct one of them")
    if field.default is not None:
        values[np.isnan(values)] = field.default
    elif not isinstance(field.type, Maybe) and (is_lacking := np.isnan(values)).any():
        lacking = int(is_lacking.argmax())
        message = f"time {skeleton.labels(TIME)[lacking]} has no `{field.name}`"
        hint = f"give every slice a row with it, or declare a default: `{field.name}: {field.type} = ...`"
        raise error(table.row_span(int(np.searchsorted(slices, lacking))), message, hint)
    return values


def _as_values(stated: Sequence[Values | Statement], skeleton: Skeleton) -> list[Values]:
    """The evidence that gives variables their values. Any other is in the belief, once its slices are done."""
    with faults_as_errors():
        return [each for each in pieces(stated, World(skeleton)) if isinstance(each, Values)]


def _is_condition_in_time(item: Values | Statement) -> bool:
    if isinstance(item, Values):
        return False
    subject, likelihood = item.observation.subject, item.observation.likelihood
    is_plain = likelihood is None and all(map(ex.as_assignment, ex.conjuncts(subject)))
    return not is_plain and any(times_of(each.plate) for each in ex.attributes_read(subject))


def _observed_times(values: Values) -> list[Ints]:
    return [key[~np.isnan(values.values)] for key in _time_keys(values)]


def _time_keys(values: Values) -> list[Ints]:
    return [key for key, binder in zip(values.keys, values.target.attribute.arguments) if binder.type == TIME]


def _since(values: Values, time: int) -> Values:
    is_kept: Mask = ~np.isnan(values.values)
    for key in _time_keys(values):
        is_kept &= key >= time
    if is_kept.all():
        return values
    rows = np.flatnonzero(is_kept)
    return Values(values.target, [key[rows] for key in values.keys], values.values[rows], among(values.locate, rows))
