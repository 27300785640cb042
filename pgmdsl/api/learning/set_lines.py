"""Fitted values as `set` statements. They are a stored format: only what the language has always read is written."""

from collections.abc import Collection
from itertools import product

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import error
from pgmdsl.learn.params import Param, Params
from pgmdsl.syntax.spelling import quoted


def as_written(values: Floats) -> Floats:
    """Fifteen digits survive the way through text, and hide the rounding in 0.30000000000000004."""
    return np.array([float(f"{value:.15g}") + 0.0 for value in values.tolist()])


def set_lines(params: Params, values: Floats, declared: Collection[str]) -> list[str]:
    """`declared` are the program's names, which a bare label could be taken for. A cell with no value has no line."""
    lines = []
    for param in params.params:
        name, own = quoted(param.name), params.shaped(param, values)
        axes = [
            [_label(each, declared) for each in axis] for axis in param.labels[: len(param.labels) - param.is_chance]
        ]
        if param.otherwise is not None:
            lines.append(f"set {name} = {_values(param, param.otherwise)[0]}")
        targets = [f"{name}[{indices}]" for indices in map(", ".join, product(*axes))] if axes else [name]
        has_value = np.flatnonzero(~np.isnan(own[..., 0] if param.kind == "Dist" else own)).tolist()
        texts = _values(param, own)
        lines += [f"set {targets[at]} = {texts[at]}" for at in has_value]
    return lines


def _values(param: Param, values: Floats) -> list[str]:
    form = "%.15g"
    if param.kind == "Dist":
        form = "{" + ", ".join(f"{quoted(label).replace('%', '%%')}: %.15g" for label in param.labels[-1]) + "}"
    count = values.size // (len(param.labels[-1]) if param.kind == "Dist" else 1)
    return (f"{form}\n" * count % tuple((values + 0.0).ravel().tolist())).split("\n")[:-1]


def _label(label: str, declared: Collection[str]) -> str:
    if "\n" in label or "\r" in label:
        raise error(None, f"the id {label!r} holds a line break, so no `set` line can name it", "correct the id")
    if "`" in label or not label or label in declared:
        return '"' + label.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return quoted(label)
