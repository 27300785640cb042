"""Reading a run of `set` lines into columns. Anything unusual or wrong goes to the parser and the checker."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import Span
from pgmdsl.model.declarations import Cells
from pgmdsl.model.types import Finite, Type
from pgmdsl.syntax import tree
from pgmdsl.syntax.parser import parse_run
from pgmdsl.syntax.runs import NAME, NUMBER
from pgmdsl.syntax.spelling import quoted


def taken(
    statements: Sequence[tree.Set], axes: Sequence[Type], kind: str
) -> Iterator[tuple[tree.Expr, tree.Expr] | Cells]:
    """Each target with its value, or many cells at once."""
    for _, target, value in statements:
        if not isinstance(value, tree.Run):
            yield target, value
        elif cells := _cells(value.span, axes, kind):
            yield cells
        else:
            yield from ((each.target, each.value) for each in parse_run(value.span))


def _cells(span: Span, axes: Sequence[Type], kind: str) -> Cells | None:
    value, outcomes = f"({NUMBER})", axes[-1] if kind == "Dist" else None
    if isinstance(outcomes, Finite):
        axes = axes[:-1]
        value = r"\{" + ", ".join(f"{re.escape(quoted(label))}: ({NUMBER})" for label in outcomes.labels) + r"\}"
    text, indices = span.text, ", ".join([f"({NAME}|-?[0-9]+)"] * len(axes))
    found = re.findall(rf"^set {NAME}\[{indices}\] = {value}$", text, re.M) if kind and axes else []
    if len(found) != text.count("\n") + 1:
        return None
    columns = list(zip(*found))
    labels = ["\n".join(column).replace("`", "").split("\n") for column in columns[: len(axes)]]
    values = np.array([list(map(float, column)) for column in columns[len(axes) :]]).T
    is_unknown = (
        isinstance(axis, Finite) and set(column).difference(axis.state_by_label) for axis, column in zip(axes, labels)
    )
    if any(is_unknown) or not _are_valid(values, kind):
        return None
    values = values / values.sum(axis=1, keepdims=True) if kind == "Dist" else values[:, 0]
    return Cells(labels, values, partial(_line, span))


def _are_valid(values: Floats, kind: str) -> bool:
    if kind in ("Real", "Positive"):
        return bool(np.isfinite(values).all() and (kind == "Real" or values.min() > 0))
    is_whole = kind == "Prob" or np.abs(values.sum(axis=1) - 1).max() < 0.001
    return bool(is_whole and values.min() >= 0 and values.max() <= 1)


def _line(span: Span, number: int) -> Span:
    lengths = [len(line) + 1 for line in span.text.split("\n")]
    start = span.start + sum(lengths[:number])
    return Span(span.source, start, start + lengths[number] - 1)
