"""The params being fitted, laid end to end in one vector."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, Mask, offsets, sums_by
from pgmdsl.diagnostics import Span, error
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.learn.roles import roles_of, tables_of
from pgmdsl.model.declarations import Setting, Table
from pgmdsl.model.template import Template
from pgmdsl.model.types import Finite, has_objects
from pgmdsl.relational.evaluate import table_values
from pgmdsl.relational.frame import World
from pgmdsl.relational.skeleton import Skeleton


class Param(NamedTuple):
    """The last axis of a Dist is its outcomes, and so is that of a Prob, which is held as (1 - p, p)."""

    name: str
    kind: str  # "Real", "Positive", "Prob" or "Dist"
    labels: Sequence[Sequence[str]]  # for each axis
    start: Floats  # NaN where it has no value
    role: str = "count"  # see `roles`
    span: Span | None = None
    otherwise: Floats | None = None  # if a class indexes it: the value for objects that the data does not have

    @property
    def is_chance(self) -> bool:
        return self.kind in ("Prob", "Dist")


class Params:
    def __init__(self, params: Sequence[Param], held: Sequence[Param] = ()) -> None:
        self.params, self.held = tuple(params), tuple(held)  # Those that are held are only written out.
        self._sizes = np.array([param.start.size for param in params], np.int64)
        bounds = offsets(self._sizes).tolist()
        self._slices = {param.name: slice(*bounds[at : at + 2]) for at, param in enumerate(params)}
        self.size: int = bounds[-1]
        self.start: Floats = np.concatenate([np.empty(0), *(param.start.ravel() for param in params)])
        self.is_real, self.is_positive = self.of_kind("Real"), self.of_kind("Positive")
        self.chances = np.flatnonzero(self.of_kind("Prob", "Dist"))
        shapes = [param.start.shape for param in params if param.is_chance]
        widths = np.repeat([shape[-1] for shape in shapes], [int(np.prod(shape[:-1])) for shape in shapes])
        self._row_of = np.repeat(np.arange(len(widths)), widths.astype(np.int64))

    def starting_at(self, values: Floats) -> "Params":
        starts = (values[self.slice_of(each.name)].reshape(each.start.shape) for each in self.params)
        return Params([each._replace(start=start) for each, start in zip(self.params, starts)])

    def slice_of(self, name: str) -> slice:
        return self._slices[name]

    def shaped(self, param: Param, values: Array) -> Array:
        """The param's part of the vector, as the model indexes it."""
        own = values[self.slice_of(param.name)].reshape(param.start.shape)
        return own[..., 1] if param.kind == "Prob" else own

    def of_kind(self, *kinds: str) -> Mask:
        return np.repeat(np.array([param.kind in kinds for param in self.params], bool), self._sizes)

    def in_role(self, *roles: str) -> Mask:
        return np.repeat(np.array([param.role in roles for param in self.params], bool), self._sizes)

    def row_totals(self, chances: Floats) -> Floats:
        """For numbers in the places `self.chances`: the sum over the distribution that each is in."""
        return sums_by(self._row_of, chances, 0)[self._row_of]

    def normalised(self, values: Floats) -> Floats:
        if len(self.chances):
            values = values.copy()
            values[self.chances] /= self.row_totals(values[self.chances])
        return values

    @property
    def neutral(self) -> Floats:
        """Where a fit starts if nothing is said. A Real of unknown use may be a divisor, so it avoids 0."""
        return self.normalised(np.where(self.is_real, 0.1 * self.in_role("other"), 1.0))

    @property
    def filled(self) -> Floats:
        return np.where(np.isnan(self.start), self.neutral, self.start)


def params_of(template: Template, skeletons: Sequence[Skeleton], fix: Collection[str] = ()) -> Params:
    """The params that the model reads. One that a class indexes ranges over the objects of all the skeletons."""
    if not (roles := roles_of(template, fix)):
        hint = "fix fewer of them" if fix else "declare a number to learn, as in `param rate: Prob`, and use it"
        raise error(None, "the model has no param to fit", hint)
    held = [_param(table, "other", skeletons) for table in tables_of(template, fix)]
    return Params([_param(table, role, skeletons) for table, role in roles.items()], held)


def _param(table: Table, role: str, skeletons: Sequence[Skeleton]) -> Param:
    labels = [list(dict.fromkeys(x for each in skeletons for x in each.finite(axis).labels)) for axis in table.axes]
    start = np.full([len(axis) for axis in labels], np.nan)
    for skeleton in skeletons:
        own, among = _cells(table, skeleton, labels)
        with faults_as_errors():
            start[among] = table_values(table, World(skeleton))[own]
    if table.kind == "Prob":
        labels, start = [*labels, ["false", "true"]], np.stack([1 - start, start], axis=-1)
    return Param(table.name, table.kind, labels, start, role, table.span, _otherwise(table, role))


def _otherwise(table: Table, role: str) -> Floats | None:
    """What it was given for all cells; else the prior's mode, if it has a prior."""
    if not any(map(has_objects, table.axes)):
        return None
    wholes = [each.values for each in table.settings if isinstance(each, Setting) and not each.indices]
    if wholes and wholes[-1].ndim == table.is_distribution:
        return wholes[-1]
    if isinstance(outcomes := table.axes[-1], Finite) and table.is_distribution:
        return np.full(len(outcomes), 1 / len(outcomes))
    return np.array(0.5) if table.kind == "Prob" else np.array(0.0) if role == "weight" else None


def _cells(table: Table, skeleton: Skeleton, labels: Sequence[Sequence[str]]) -> tuple[Any, Any]:
    """The cells that the table has on this skeleton: as it indexes them, and as these labels do."""
    own, among = [], []
    for axis, known in zip(table.axes, labels):
        place = {label: at for at, label in enumerate(known)}
        own.append(skeleton.positions(axis, skeleton.values(axis)))
        among.append(np.array([place[label] for label in skeleton.finite(axis).labels], np.int64))
    return np.ix_(*own), np.ix_(*among)


def places_of(template: Template, skeleton: Skeleton, params: Params) -> dict[Table, Ints]:
    """For each cell of each param on this skeleton, its place in the vector; 0 for objects outside a subclass."""
    by_name, numbers, places = {param.name: param for param in params.params}, np.arange(params.size), {}
    for table in tables_of(template, by_name):
        own, among = _cells(table, skeleton, by_name[table.name].labels)
        places[table] = np.zeros([skeleton.extent(axis) for axis in table.axes], np.int64)
        places[table][own] = params.shaped(by_name[table.name], numbers)[among]
    return places
