"""All the cases of a table as one instance: the template with one more plate, over the cases, around everything.

Whatever is vectorised over a plate is then vectorised over cases, Reals and wide CPDs included.
"""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from pgmdsl.arrays import Ints
from pgmdsl.cases.table import Cases, Columns
from pgmdsl.data.dataset import Statement, Values
from pgmdsl.diagnostics import Span, error
from pgmdsl.ground.variables import instances
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute, Binder, Component, Plate
from pgmdsl.model.template import Cpd, Observation, Observed, Query, Template
from pgmdsl.model.types import Class
from pgmdsl.query.instance import Instance
from pgmdsl.relational.frame import Frame, World

_SLOT = -1  # no binder of a model has it
_MOVING = ("operands", "attribute", "plate")  # the parts of an expression that may lead to a plate


class Stacking:
    def __init__(self, instance: Instance, cases: Cases) -> None:
        self._cases, self._class = cases, Class("case", None)
        self._binder = Binder("case", _SLOT, self._class)
        self._span = instance.template.attributes[0].span
        self._moved = cache(self._move)
        names = pl.int_range(1, cases.count + 1, eager=True).cast(pl.String)
        self._skeleton = replace(instance.skeleton, names={**instance.skeleton.names, self._class: names})
        if (shared := instance.stated) is None:
            raise error(None, "cases cannot follow a `retract` in this model", "delete the evidence that it takes back")
        stated = [*map(self._repeated, shared), *map(self._observed, cases.columns)]
        self.instance = Instance.of(self._template(instance.template), self._skeleton, stated)

    def _template(self, template: Template) -> Template:
        return replace(
            template,
            classes=(*template.classes, self._class),
            attributes=self._moved(template.attributes),
            cpds=tuple(Cpd(self._moved(cpd.attribute), self._moved(cpd.value)) for cpd in template.cpds),
            factors=tuple(
                each._replace(
                    plate=self._moved(each.plate), value=self._moved(each.value), component=self._moved(each.component)
                )
                for each in template.factors
            ),
            components=self._moved(template.components),
            data=(),
        )

    def asking(self, query: Query) -> tuple[Instance, Query]:
        """The query, with one target, for every case; its conditions become evidence."""
        conditions = [self._repeated(Statement(each)) for each in query.conditions]
        binders = () if isinstance(query.targets[0], Attribute) else (self._binder, *query.binders)
        moved = query._replace(
            targets=self._moved(query.targets), binders=binders, guard=self._moved(query.guard), conditions=()
        )
        return self.instance.stating(lambda: conditions), moved

    def _move(self, part: Any) -> Any:
        if type(part) is tuple:
            return tuple(map(self._moved, part))
        if isinstance(part, Plate):
            return Plate((self._binder, *part.binders), self._moved(part.guards), part.span or self._span)
        if isinstance(part, Component):
            return replace(part, plate=self._moved(part.plate))
        if isinstance(part, Attribute):
            arguments, segments = (self._binder, *part.arguments), (0, *part.segments)
            plate, component = self._moved(part.plate), self._moved(part.component)
            return replace(part, plate=plate, arguments=arguments, segments=segments, component=component)
        return self._expression(part) if isinstance(part, ex.Expr) else part

    def _expression(self, expr: ex.Expr) -> ex.Expr:
        changes = {name: self._moved(getattr(expr, name)) for name in _MOVING if hasattr(expr, name)}
        if isinstance(expr, ex.Read) or (isinstance(expr, ex.InPlate) and expr.plate is not None):
            changes["operands"] = (ex.variable(self._binder, expr.span), *changes["operands"])
        return replace(expr, **changes)

    def _observed(self, columns: Columns) -> Values:
        count, width = self._cases.count, len(columns.places)

        def locate(row: int) -> Span:
            return self._cases.locate(row // width, int(columns.places[row % width]))

        keys = [np.repeat(np.arange(count), width), *(np.tile(key, count) for key in columns.keys)]
        values = columns.values(self._skeleton).T.ravel()
        return Values(self._target(columns.target), keys, values, locate)

    def _repeated(self, item: Values | Statement) -> Values | Statement:
        """Evidence that holds in every case."""
        count = self._cases.count
        if isinstance(item, Statement):
            return Statement(self._observation(item.observation), self._frame(item.frame))
        size, keys, values = len(item.values), item.keys, item.values
        if item.target.in_either_order:
            keys = self._in_order(item)
        keys = [np.repeat(np.arange(count), size), *(np.tile(key, count) for key in keys)]
        target = self._target(item.target)
        return Values(target, keys, np.concatenate([values] * count), lambda row: item.locate(row % size))

    def _in_order(self, item: Values) -> list[Ints]:
        """The keys of a symmetric relation's rows, in the order in which the attribute exists."""
        is_turned = instances(item.target.attribute, item.keys, len(item.values), World(self._skeleton)) < 0
        return [np.where(is_turned, other, own) for own, other in zip(item.keys, item.keys[::-1])]

    def _target(self, target: Observed) -> Observed:
        return target._replace(attribute=self._moved(target.attribute), in_either_order=False)

    def _observation(self, observation: Observation) -> Observation:
        subject, likelihood = self._moved(observation.subject), self._moved(observation.likelihood)
        return observation._replace(subject=subject, likelihood=likelihood)

    def _frame(self, frame: Frame | None) -> Frame:
        frame, count = frame or Frame(World(self._skeleton), 1), self._cases.count
        columns = {slot: np.tile(column, count) for slot, column in frame.columns.items()}
        columns[_SLOT] = np.repeat(np.arange(count), frame.size)
        return Frame(frame.world, frame.size * count, columns, (self._binder, *frame.binders))
