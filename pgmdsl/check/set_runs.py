"""Reading a run of `set` lines into columns."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from pgmdsl.diagnostics import Span
from pgmdsl.model.declarations import Cells
from pgmdsl.model.types import Finite, Type
from pgmdsl.syntax.runs import NAME, NUMBER
from pgmdsl.syntax.spelling import quoted

_FEWEST_LINES = 32  # Each run looks its objects up afresh, which fewer lines do not repay.


def cells_of(run: Span, axes: Sequence[Type], outcomes: Finite | None) -> Cells | None:
    """None unless every line is as `pgm fit` writes it. The numbers are not checked."""
    if (lines := run.text.count("\n") + 1) < _FEWEST_LINES:
        return None
    value = f"({NUMBER})"
    if outcomes:
        value = r"\{" + ", ".join(f"{re.escape(quoted(label))}: {value}" for label in outcomes.labels) + r"\}"
    text, indices = run.text, ", ".join([f"({NAME}|[0-9]+|-[1-9][0-9]*)"] * len(axes))
    found = re.findall(rf"^set {NAME}\[{indices}\] = {value}\r?$", text, re.M)
    if len(found) != lines:
        return None
    columns = list(zip(*found))
    labels = ["\n".join(column).replace("`", "").split("\n") for column in columns[: len(axes)]]
    if any(isinstance(axis, Finite) and not axis.state_by_label.keys() >= set(own) for axis, own in zip(axes, labels)):
        return None
    values = np.array([list(map(float, column)) for column in columns[len(axes) :]]).T
    return Cells(labels, values if outcomes else values[:, 0], partial(_line, run))


def _line(span: Span, number: int) -> Span:
    lengths = [len(line) + 1 for line in span.text.split("\n")]
    start = span.start + sum(lengths[:number])
    return Span(span.source, start, start + lengths[number] - 1)
