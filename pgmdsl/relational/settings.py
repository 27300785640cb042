"""`set` statements that name objects, against the objects that there are.

A param that has been `set` as a whole is open to any objects, as a fitted vocabulary must be: the lines after that
may name some that this data does not have.
"""

from collections.abc import Iterator

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import error
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Cells, Setting, Table
from pgmdsl.relational.skeleton import Skeleton


def applying(table: Table, skeleton: Skeleton) -> Iterator[Setting | Cells]:
    for setting in table.settings:
        named = setting.indices if table.is_open and isinstance(setting, Setting) else ()
        if all(skeleton.value_named(each.type, each.name) is not None for each in named if isinstance(each, ex.Named)):
            yield setting


def fill(values: Floats, table: Table, cells: Cells, skeleton: Skeleton) -> None:
    places = []
    for axis, labels in zip(table.axes, cells.labels):
        place = dict(zip(skeleton.finite(axis).labels, skeleton.positions(axis, skeleton.values(axis)).tolist()))
        places.append(np.array([place.get(label, -1) for label in labels]))
        if places[-1].min() < 0 and not table.is_open:
            line = int(places[-1].argmin())
            hint = skeleton.hint_for_unknown(axis, labels[line])
            raise error(cells.locate(line), f"there is no {axis} `{labels[line]}`", hint)
    is_present = np.min(places, axis=0) >= 0
    values[tuple(each[is_present] for each in places)] = cells.values[is_present]
