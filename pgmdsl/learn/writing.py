"""Fitted values as `set` statements. They are a stored format: only what the language has always read is written."""

from collections.abc import Collection, Iterator
from itertools import product

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import error
from pgmdsl.learn.params import Param, Params
from pgmdsl.syntax.spelling import quoted


def as_written(values: Floats) -> Floats:
    """Fifteen digits survive the way through text, and hide the rounding in 0.30000000000000004."""
    return np.array([float(f"{value:.15g}") + 0.0 for value in values.tolist()])


def set_lines(params: Params, values: Floats, declared: Collection[str]) -> Iterator[str]:
    """`declared` are the program's names, which a bare label could be taken for."""
    for param in params.params:
        name, own = quoted(param.name), params.shaped(param, values)
        axes = [
            [_label(each, declared) for each in axis] for axis in param.labels[: len(param.labels) - param.is_chance]
        ]
        if param.otherwise is not None:
            yield f"set {name} = {next(_values(param, param.otherwise))}"
        for indices, value in zip(product(*axes), _values(param, own)):
            if not value.endswith(("nan", "nan}")):  # A held cell may have no value.
                yield f"set {name}[{', '.join(indices)}] = {value}" if indices else f"set {name} = {value}"


def _values(param: Param, values: Floats) -> Iterator[str]:
    if param.kind != "Dist":
        return (f"{value:.15g}" for value in values.ravel().tolist())
    keys = [quoted(label) for label in param.labels[-1]]
    rows = values.reshape(-1, len(keys)).tolist()
    return ("{" + ", ".join(f"{key}: {value:.15g}" for key, value in zip(keys, row)) + "}" for row in rows)


def _label(label: str, declared: Collection[str]) -> str:
    if "\n" in label or "\r" in label:
        raise error(None, f"the id {label!r} holds a line break, so no `set` line can name it", "correct the id")
    if "`" in label or not label or label in declared:
        return '"' + label.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return quoted(label)
