"""A filter that takes a dynamic model's rows as they come, in constant memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pgmdsl.api.answer import Answer
from pgmdsl.data.tables import DataTable, table_of_frame
from pgmdsl.diagnostics import error, listing, suggest
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Template
from pgmdsl.model.types import TIME
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Answered, Settings
from pgmdsl.temporal import feed
from pgmdsl.temporal.arrivals import Arrival, Layout, layout_of, unused_column
from pgmdsl.temporal.belief import FiniteStepper
from pgmdsl.temporal.planning import Unsuited
from pgmdsl.temporal.slices import is_dynamic, lags_read, times_of
from pgmdsl.temporal.stepping import Rows, Stepper

_FINITE_METHODS = ("auto", "exact", "interface")
_MOST_EARLY, _LONG = 32, 1000  # calls, and slices in one
_OTHER_METHODS = ("kalman", "ekf", "switching", "particle")


class Step(Mapping[str, Answer]):
    """By attribute, the answers for the slices that have just arrived."""

    def __init__(self, time: int | str, answers: dict[str, Answer], log_likelihood: float) -> None:
        self.time = time  # of the last slice
        self.log_likelihood = log_likelihood  # of all the evidence so far
        self._answers = answers

    @property
    def result(self) -> dict[str, Any]:
        """Each variable's posterior, by name."""
        return {name: value for answer in self._answers.values() for name, value in answer.result.items()}

    def __getitem__(self, attribute: str) -> Answer:
        return self._answers[attribute]

    def __iter__(self) -> Iterator[str]:
        return iter(self._answers)

    def __len__(self) -> int:
        return len(self._answers)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self._answers.values()))


class Stream:
    """It goes on from the last slice that has evidence. A row that is refused leaves it as it was."""

    def __init__(self, instance: Instance, attributes: Sequence[str], settings: Settings) -> None:
        if not is_dynamic(instance.template):
            raise error(None, "only a dynamic model can be streamed", "a dynamic model has `plate t: Time`")
        if settings.method not in (*_FINITE_METHODS, *_OTHER_METHODS):
            hint = f"the methods for a stream are {listing((*_FINITE_METHODS, *_OTHER_METHODS))}"
            raise error(None, f"the method `{settings.method}` does not filter a stream", hint)
        stated = instance.stated
        assert stated is not None
        self._template, self._settings = instance.template, settings
        self._history, self._feed = feed.begin(instance.template, instance.skeleton, stated)
        self._targets = [self._attribute(name) for name in dict.fromkeys(attributes)]
        self._stepper: Stepper | None = None
        self._early: list[Rows] | None = []  # all the rows so far, while they are few
        self._layout: tuple[Sequence[str], Layout] | None = None

    def _attribute(self, name: str) -> Attribute:
        known = {each.name: each for each in self._template.attributes}
        if name not in known:
            hint = suggest(name, known, f"name any of {listing(known)}, with no arguments")
            raise error(None, f"no attribute named `{name}`", hint)
        return known[name]

    def update(self, row: Mapping[str, Any] | None = None) -> Step:
        """One more slice: `{"Umbrella": True}`, or nothing if nothing was observed."""
        if row is not None and not hasattr(row, "items"):
            raise error(None, f"a {type(row).__name__} is not a row", 'give a dict such as {"Umbrella": True}')
        return self._take_all(table_of_frame("<row>", {str(name): [cell] for name, cell in (row or {}).items()}), 1)

    def extend(self, rows: Any) -> Step:
        """Many slices at once, from a data frame or a dict of columns. Each is given the rows up to its own."""
        table = table_of_frame("<rows>", rows)
        if not table.headers or not (height := len(table.read()[0])):
            raise error(None, "there are no rows here", "give at least one")
        return self._take_all(table, height)

    def _take_all(self, table: DataTable, height: int) -> Step:
        arrival = Arrival(table.headers, table.read(), height, table.locate)
        for place in self.layout(arrival).unused:
            raise error(*unused_column(arrival, place, self._template))
        return self.take(arrival)

    def layout(self, arrival: Arrival) -> Layout:
        if self._layout is None or self._layout[0] != arrival.headers:
            self._layout = arrival.headers, layout_of(arrival, self._template, self._feed.skeleton)
        return self._layout[1]

    def take(self, arrival: Arrival) -> Step:
        """As `extend`, passing over any columns that name nothing."""
        layout = self.layout(arrival)
        rows, after = self._feed.rows(arrival, layout)
        targets = self._targets or _hidden_state(self._template, layout)
        if self._history is not None:
            with _possible(self._history, None):
                self._advance(self._history, targets)
            self._history = None
        with _possible(rows, arrival):
            answers, log_likelihood = self._advance(rows, targets)
        self._feed = after
        named = {each.name: Answer(f"filter({each.name})", *answer) for each, answer in zip(targets, answers)}
        return Step(rows.skeleton.labels(TIME)[-1], named, log_likelihood)

    def _advance(self, rows: Rows, targets: list[Attribute]) -> tuple[list[Answered], float]:
        """The first rows decide which filter it is. An interface may take some slices to grow too wide."""
        stepper, method = self._stepper, self._settings.method
        if stepper is None and method not in _FINITE_METHODS:
            stepper = _for_numbers(self._template, targets, self._settings)
        try:
            stepper = stepper or FiniteStepper(self._template, targets, self._settings)
            answers = stepper.advance(rows)
        except Unsuited as reason:
            if self._early is None or method == "interface" or self._template.components:
                hint = "use `pgm query` on a table, or stream it from the start by the method `particle`"
                raise error(None, f"the exact filter cannot stream this: {reason}", hint) from None
            stepper = _for_numbers(self._template, targets, self._settings)
            for earlier in self._early:
                stepper.advance(earlier)
            answers = stepper.advance(rows)
        may_change = self._early is not None and isinstance(stepper, FiniteStepper) and len(self._early) < _MOST_EARLY
        self._early = [*(self._early or ()), rows] if may_change and rows.skeleton.timeline.length < _LONG else None
        self._stepper, self._targets = stepper, targets
        return answers, stepper.log_likelihood


def _for_numbers(template: Template, targets: Sequence[Attribute], settings: Settings) -> Stepper:
    """The Kalman, switching or particle filter. The last also takes finite state that is too wide to be exact."""
    from pgmdsl.statespace.streaming import StateSpaceStepper

    return StateSpaceStepper(template, targets, settings)


def _hidden_state(template: Template, layout: Layout) -> list[Attribute]:
    """The dynamic attributes that have no column: those that others depend on, if there are any."""
    seen, read = {column.target.attribute for column in layout.observed}, lags_read(template)
    in_time = [each for each in template.attributes if times_of(each.plate)]
    hidden = [each for each in in_time if each not in seen]
    return [each for each in hidden if each in read] or hidden or in_time


@contextmanager
def _possible(rows: Rows, arrival: Arrival | None) -> Iterator[None]:
    try:
        yield
    except ImpossibleEvidence:
        times = rows.skeleton.labels(TIME)[rows.context :]
        when = f"at time {times[0]}" if len(times) == 1 else f"from time {times[0]} to {times[-1]}"
        hint = "its probability is zero under the model; correct it, or allow for errors with some noise"
        span = arrival.row_span(0) if arrival and arrival.height == 1 and arrival.headers else None
        raise error(span, f"the evidence {when} is impossible, given what came before", hint) from None
