"""From a template, its evidence and what is asked, to the sources that matter."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.ground.grounding import log_weights
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Cpd, Template
from pgmdsl.model.types import BOOL, INT, REAL, is_unbounded
from pgmdsl.relational.frame import Frame, World
from pgmdsl.relational.joins import plate_frame
from pgmdsl.relational.keys import group_rows
from pgmdsl.statespace.evidence import Known
from pgmdsl.statespace.hoisting import Hoisting
from pgmdsl.statespace.lowering import lower
from pgmdsl.statespace.sources import STATIC, Link, Role, Source, Unfit, links_of
from pgmdsl.statespace.sums import with_sums_apart
from pgmdsl.temporal.slices import times_of


class Window(NamedTuple):
    """The part of a stream that has just arrived."""

    context: int  # how many slices come before the new ones
    is_resumed: bool  # whether a belief sums up those slices, and all that is static
    lags: Mapping[Attribute, int]  # how far back later slices read each attribute


class Asked(NamedTuple):
    targets: Sequence[tuple[ex.Vector, Frame]] = ()
    is_filtered: bool = False
    window: Window | None = None
    has_sums_apart: bool = False
    wants_spread: bool = True


def assemble(template: Template, world: World, known: Known, asked: Asked) -> list[Source]:
    """The targets come first, in order."""
    if template.components or template.imported.nodes:
        raise Unfit("the model has components" if template.components else "the model is an imported network")
    return _Assembly(template, world, known, asked).sources()


class _Assembly:
    def __init__(self, template: Template, world: World, known: Known, asked: Asked) -> None:
        self._template, self._world, self._known, self._asked = template, world, known, asked
        self._window = asked.window or Window(0, False, {})
        self._last = world.skeleton.timeline.length - 1
        self._cpds, self._hoisting = dict(template.cpds), Hoisting()
        self._totals: list[Source] = []
        self._variables: dict[Attribute, Source] = {}

    def sources(self) -> list[Source]:
        stated: list[tuple[ex.Expr, Frame, Role, None]]
        stated = [(expr, frame, Role.TARGET, None) for expr, frame in self._asked.targets]
        stated += [(expr, frame, Role.WEIGHT, None) for expr, frame in self._known.weights]
        readers = [self._reader(*each) for each in (*stated, *self._factors())]
        values, read = self._relevant(link.parent.attribute for _, link in links_of([*readers, *self._totals]))
        horizon = self._horizon(readers, values)
        for reader in (each for each in readers if each.role is Role.WEIGHT):
            reader.active = self._in_window(reader.steps, horizon)
        for attribute, value in values.items():
            source = self._variable(attribute)
            source.active = self._active(attribute, horizon, attribute in read)
            if isinstance(value, ex.Apply) and value.operator == "state":
                source.domain, (value,) = self._world.skeleton.finite(attribute.type).values, value.operands
            if value is None and is_unbounded(attribute.type) and source.is_observed:  # an input
                source.active, value = source.active[:0], ex.constant(0, REAL, attribute.span)
            lower(source, value or self._without_cpd(attribute), self._variable)
        return [*readers, *self._totals, *(self._variables[attribute] for attribute in values), *self._carried()]

    def _factors(self) -> Iterable[tuple[ex.Expr, Frame, Role, Ints | None]]:
        """In a stream, a factor arrives with the slice of its plate."""
        for factor in self._template.factors:
            frame, times = plate_frame(factor.plate, self._world), times_of(factor.plate) if self._asked.window else []
            start = self._world.skeleton.timeline.start
            for time in times:
                frame = frame.where(frame[time.slot] >= start + self._window.context)
            for weight, rows in log_weights(factor.keyword, factor.value, frame):
                yield weight, rows, Role.WEIGHT, rows[times[0].slot].astype(np.int64) - start if times else None

    def _reader(self, expr: ex.Expr, frame: Frame, role: Role, steps: Ints | None) -> Source:
        expr = self._hoisting.drawless(expr)
        rows, steps = np.arange(frame.size), np.full(frame.size, STATIC) if steps is None else steps
        is_real = any(each.type == REAL or each.is_open for each in expr.operands)
        source = Source(expr.span.text, expr.span, REAL if is_real else INT, role, frame, steps, rows, rows)
        source.wants_spread = self._asked.wants_spread
        self._totals += lower(source, expr, self._variable)
        if role is Role.TARGET and self._asked.is_filtered:
            steps[steps == STATIC] = self._last
        # Rows that read the same series make a series.
        links = (link for link in source.links if link.parent.series_count > 1 or link.rows.min() < 0)
        columns = [np.where(link.rows < 0, -1, link.parent.series[link.rows]) for link in links]
        source.series = group_rows(columns, frame.size).of_row
        if role is Role.TARGET and self._asked.has_sums_apart:
            source, *lanes = with_sums_apart(source)
            self._totals += lanes
        return source

    def _relevant(self, roots: Iterable[Attribute | None]) -> tuple[dict[Attribute, ex.Expr | None], set[Attribute]]:
        """The CPDs of the ancestors of the evidence and the targets, and which attributes something reads."""
        cpds, values = self._cpds, dict[Attribute, ex.Expr | None]()
        read = {*self._window.lags, *filter(None, roots)}
        pending = [each for each in self._template.attributes if each in read or each in self._known.observed]
        pending += [each for each in self._hoisting.cpds if each in read]
        for attribute in pending:
            if attribute not in values:
                value = self._hoisting.cpds.get(attribute)
                if attribute in cpds:
                    value = self._hoisting.of_cpd(Cpd(attribute, cpds[attribute]), attribute in self._known.observed)
                values[attribute] = value
                parents = ex.attributes_read(value) if value else []
                pending += parents
                read.update(parents)
        return values, read

    def _horizon(self, readers: Sequence[Source], values: Mapping[Attribute, ex.Expr | None]) -> int:
        """The last slice that matters."""
        reads_ahead = any(
            value and not times_of(attribute.plate) and any(times_of(each.plate) for each in ex.attributes_read(value))
            for attribute, value in values.items()
        )
        if self._asked.window or reads_ahead:
            return self._last
        steps = [each.steps for each in readers if each.role is Role.TARGET or not self._asked.is_filtered]
        for attribute, observed in () if self._asked.is_filtered else self._known.observed.items():
            steps.append(self._variable(attribute).steps[_rows_with(observed)])
        return max((int(each.max(initial=0)) for each in steps), default=0)

    def _in_window(self, steps: Ints, horizon: int) -> Ints:
        is_inside = (self._window.context <= steps) & (steps <= horizon)
        return np.flatnonzero(is_inside if self._window.is_resumed else is_inside | (steps == STATIC))

    def _active(self, attribute: Attribute, horizon: int, is_read: bool) -> Ints:
        rows = self._in_window(self._variable(attribute).steps, horizon)
        if not is_read:
            rows = rows[_rows_with(self._known.observed[attribute])[rows]]
        forced = self._known.forced.get(attribute)
        return rows if forced is None else rows[np.isnan(forced[rows, 0])]

    def _variable(self, attribute: Attribute) -> Source:
        if attribute not in self._variables:
            times, frame = times_of(attribute.plate), plate_frame(attribute.plate, self._world)
            if len(times) > 1:
                raise Unfit(f"`{attribute.name}` lies in two slices at once", attribute.span)
            start = self._world.skeleton.timeline.start
            steps = frame[times[0].slot].astype(np.int64) - start if times else np.full(frame.size, STATIC)
            others = [frame[binder.slot] for binder in attribute.plate.binders if binder not in times]
            series, rows = group_rows(others, frame.size).of_row, np.arange(frame.size)
            readings, forced = self._known.observed.get(attribute), self._known.forced.get(attribute)
            if forced is not None:
                readings = forced if readings is None else np.fmax(forced, readings)
            source = Source(attribute.name, attribute.span, attribute.type, Role.VARIABLE, frame, steps, series, rows)
            source.attribute, source.readings, source.is_static = attribute, readings, not times
            source.formula = self._formula(attribute) if readings is None else None
            self._variables[attribute] = source
        return self._variables[attribute]

    def _formula(self, attribute: Attribute) -> ex.Expr | None:
        """A plain function of other attributes needs no lane, where it could spoil a linear system."""
        value = None if attribute in self._window.lags else self._cpds.get(attribute)
        if value is None or value.has_draws or attribute.type not in (BOOL, REAL):
            return None
        value = value.operands[0] if attribute.type == BOOL else value
        is_plain = not value.parts(ex.Aggregate, ex.Let, ex.Shared)
        return value if is_plain and attribute not in ex.attributes_read(value) else None

    def _without_cpd(self, attribute: Attribute) -> ex.Expr:
        """A finite attribute that factors shape is drawn uniformly, and weighed by them."""
        if is_unbounded(attribute.type):
            raise Unfit(f"`{attribute.name}` has no CPD", attribute.span)
        values = self._world.skeleton.finite(attribute.type).values.tolist()
        ones = (ex.constant(1, attribute.type, attribute.span),) * len(values)
        return ex.Draw(attribute.type, attribute.span, ones, "Choice", tuple(values))

    def _carried(self) -> Iterable[Source]:
        """The hidden variables that later slices may read, before the new slices and after them."""
        ends = [(Role.TAKEN, self._window.context)] * self._window.is_resumed + [(Role.LEFT, self._last + 1)]
        for role, end in ends:
            for attribute, lag in self._window.lags.items():
                parent = self._variable(attribute)
                is_kept = (parent.steps == STATIC) | ((end - lag <= parent.steps) & (parent.steps < end))
                if parent.readings is not None:
                    is_kept &= np.isnan(parent.readings).any(axis=1)
                rows = np.flatnonzero(is_kept)
                own, frame = np.arange(len(rows)), Frame(self._world, len(rows))
                source = Source(parent.name, parent.span, parent.type, role, frame, np.full(len(rows), end), own, own)
                source.links.append(Link(parent, rows, {}))
                yield source


def _rows_with(values: Floats) -> Mask:
    is_known = ~np.isnan(values[:, 0])
    return is_known if is_known.all() else np.logical_not(np.isnan(values).all(axis=1))
