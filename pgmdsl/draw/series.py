"""Posteriors over time, arranged as the panels of a plot."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets
from pgmdsl.diagnostics import error
from pgmdsl.draw.diagram import too_large
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.ground.variables import rows_read
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.model.types import TIME, shape_of, width_of
from pgmdsl.query import results
from pgmdsl.query.instance import Instance
from pgmdsl.query.subjects import written
from pgmdsl.relational.frame import Frame, World
from pgmdsl.relational.joins import expand, plate_frame
from pgmdsl.relational.keys import group_rows
from pgmdsl.statespace.evidence import known_of
from pgmdsl.statespace.sources import Unfit
from pgmdsl.temporal.slices import times_of

MOST_PANELS = 16
MOST_BANDS = 6  # in one panel
_MOST_STACKED = 6  # whole numbers; more than that are shown as a mean with a band
_BAND = 1.96  # standard deviations
_NARROWER = 'name a part of it, as with `--around "X(a, t) for t: Time"`'


class Dots(NamedTuple):
    name: str
    slices: Ints
    values: Floats


class Band(NamedTuple):
    name: str
    slices: Ints
    mean: Floats
    low: Floats
    high: Floats
    dots: Sequence[Dots] = ()


class Bands(NamedTuple):
    title: str
    bands: Sequence[Band]


class Shares(NamedTuple):
    title: str
    slices: Ints
    states: Sequence[str]
    chances: Floats  # (slice, state)


class Readings:
    """What is observed, for marking on a plot."""

    def __init__(self, instance: Instance) -> None:
        self._template, self._world = instance.template, World(instance.skeleton)
        self._observed: dict[Attribute, Floats] = {}
        with suppress(Unfit):
            self._observed = known_of(instance, (), self._world).observed

    def states(self) -> list[Attribute]:
        """The dynamic attributes with no evidence; or failing that, all of them."""
        in_time = [each for each in self._template.attributes if len(times_of(each.plate)) == 1]
        if not in_time:
            raise error(None, "there is nothing to plot over time", "a dynamic model has `plate t: Time`")
        return [each for each in in_time if each not in self._observed] or in_time

    def require_plottable(self, query: Query) -> None:
        """Before the query is answered, which may take long."""
        if isinstance(target := query.targets[0], Attribute):
            binders, guards, name = target.plate.binders, list(target.plate.guards), target.name
        else:
            binders, guards, name = query.binders, ex.conjuncts(query.guard), written(target)
        with faults_as_errors():
            frame = expand(Frame(self._world, 1), binders, guards, query.span)
        others = [frame[binder.slot] for binder in binders if binder.type != TIME]
        if len(binders) - len(others) != 1 or not frame.size:
            raise _not_in_time(query)
        if (count := len(group_rows(others, frame.size).first)) > MOST_PANELS:
            raise too_large(count, f"series of `{name}`", MOST_PANELS, _NARROWER)

    def last_slice(self) -> int | None:
        start, ends = self._world.skeleton.timeline.start, []
        for attribute, values in self._observed.items():
            for time in times_of(attribute.plate):
                times = plate_frame(attribute.plate, self._world)[time.slot]
                ends.append(int(times[~np.isnan(values).all(axis=1)].max()) - start)
        return max(ends, default=None)

    def of(self, attribute: Attribute, element: int) -> Iterator[tuple[str, Ints, Floats]]:
        """Its own readings, and those of each Normal that has it as its mean; with its row for each."""
        if attribute in self._observed:
            yield attribute.name, np.arange(len(self._observed[attribute])), self._observed[attribute][:, element]
        for child, draw in self._template.cpds:
            if child in self._observed and isinstance(draw, ex.Draw) and draw.family in ("Normal", "MultiNormal"):
                for place, mean in enumerate(draw.operands[: width_of(child.type)]):
                    if isinstance(mean, ex.Read) and (mean.attribute, mean.element) == (attribute, element):
                        rows = rows_read(mean, plate_frame(child.plate, self._world))
                        yield child.name, rows, self._observed[child][:, place]


def panels_of(query: Query, content: results.Result, readings: Readings) -> Iterator[Bands | Shares]:
    assert isinstance(content, results.Posteriors | results.Summaries | results.VectorSummaries)
    target, instances = query.targets[0], content.instances
    slices, series = _series_of(query, instances)
    if isinstance(content, results.Posteriors):
        for name, rows in series:
            title = f"{instances.name}({name})" if name else instances.name
            yield _of_finite(title, slices[rows], content.states, content.probabilities[rows])
        return
    assert content.sd is not None
    means, sds = content.mean.reshape(instances.size, -1), content.sd.reshape(instances.size, -1)
    for element, place in enumerate(np.ndindex(shape_of(target.type))):
        marks, bands = list(readings.of(target, element)) if isinstance(target, Attribute) else [], []
        for name, rows in series:
            mean, reach = means[rows, element], _BAND * sds[rows, element]
            picks = [np.isin(at, rows) & ~np.isnan(values) for _, at, values in marks]
            dots = [Dots(label, slices[at[pick]], values[pick]) for (label, at, values), pick in zip(marks, picks)]
            bands.append(Band(name, slices[rows], mean, mean - reach, mean + reach, dots))
        for start in range(0, len(bands), MOST_BANDS):
            yield Bands(instances.name + (str(list(place)) if place else ""), bands[start : start + MOST_BANDS])


def _series_of(query: Query, instances: results.Instances) -> tuple[Ints, list[tuple[str, Ints]]]:
    """The slice of each row; and for each series its other arguments, and its rows in the order of time."""
    target = query.targets[0]
    read = next((each for each in (target, *getattr(target, "operands", ())[:1]) if isinstance(each, ex.Read)), None)
    binders = read.attribute.arguments if read and read.attribute.name == instances.name else query.binders
    binders = target.arguments if isinstance(target, Attribute) else binders
    times = [argument for argument, binder in zip(instances.arguments, binders) if binder.type == TIME]
    if len(times) != 1:
        raise _not_in_time(query)
    others = [argument for argument in instances.arguments if argument is not times[0]]
    numbers = group_rows([argument.positions for argument in others], instances.size).of_row
    rows = np.split(np.lexsort((times[0].positions, numbers)), offsets(np.bincount(numbers))[1:-1])
    return times[0].positions, [(", ".join(each.take(own[:1]).texts()[0] for each in others), own) for own in rows]


def require_few(panels: Sequence[Bands | Shares]) -> None:
    if len(panels) > MOST_PANELS:
        raise too_large(len(panels), "panels", MOST_PANELS, _NARROWER)


def _not_in_time(query: Query) -> Exception:
    hint = "name a dynamic attribute with no arguments, or write `X(a, t) for t: Time`"
    return error(query.span, "this does not run over time, so it cannot be plotted", hint)


def _of_finite(title: str, slices: Ints, states: Sequence[str], chances: Floats) -> Bands | Shares:
    if len(states) <= _MOST_STACKED or not all(state.removeprefix("-").isdecimal() for state in states):
        return Shares(title, slices, states, chances)
    values = np.array(states, np.float64)
    totals = chances[:, np.argsort(values)].cumsum(axis=1)
    low, high = (np.sort(values)[(totals >= share).argmax(axis=1)] for share in (0.025, 0.975))
    return Bands(title, [Band("", slices, chances @ values, low, high)])
