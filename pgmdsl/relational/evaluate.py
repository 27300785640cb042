"""The evaluator: an expression without draws, over all the rows of a frame at once."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, Mask, offsets
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Cells, Relation, Table
from pgmdsl.model.types import BOOL, TEXT, TIME, Finite, Type, base_of
from pgmdsl.relational import joins, operators, settings
from pgmdsl.relational.frame import Fault, Frame, World, require
from pgmdsl.relational.keys import group_rows, starts_of_runs


def evaluate(expr: ex.Expr, frame: Frame) -> Array:
    """A value for each row, of any numeric dtype. Raises `Fault` for rows that have none."""
    return EVALUATORS[type(expr)](expr, frame) if frame.size else np.empty(0)


def truth(expr: ex.Expr, frame: Frame) -> Mask:
    return evaluate(expr, frame).astype(bool, copy=False)


def labels_at(row: int, types: Sequence[Type], columns: Sequence[Array], frame: Frame) -> list[str]:
    return [frame.world.skeleton.label(type_, column[row]) for type_, column in zip(types, columns)]


def _repeated(value: Any, frame: Frame) -> Array:
    return np.ndarray((frame.size,), value.dtype, value, strides=(0,))


def _literal(expr: ex.Literal, frame: Frame) -> Array:
    return _repeated(np.bool_(expr.value) if expr.type == BOOL else np.float64(expr.value), frame)


def _named(expr: ex.Named, frame: Frame) -> Array:
    if expr.type == TEXT:
        return _repeated(np.int64(frame.world.texts[expr.name]), frame)
    skeleton = frame.world.skeleton
    value = skeleton.value_named(expr.type, expr.name)
    if value is None:
        what = "time slice" if expr.type == TIME else str(expr.type)
        hint = skeleton.hint_for_unknown(expr.type, expr.name)
        raise Fault(frame, np.ones(frame.size, bool), expr.span, f"there is no {what} `{expr.name}`", hint)
    return _repeated(np.int64(value), frame)


def _operands(expr: ex.Expr, frame: Frame) -> list[Array]:
    return [evaluate(operand, frame) for operand in expr.operands]


def is_in_ranges(values: Array, ranges: Sequence[tuple[float, float]]) -> Mask:
    inside = np.zeros(len(values), bool)
    for low, high in ranges:
        inside |= values == low if low == high else (values >= low) & (values <= high)
    return inside


def branches(expr: ex.Cases, frame: Frame) -> Iterator[tuple[ex.Expr, Ints, Frame]]:
    """Each result that some rows reach, with those rows. The conditions hold no draws."""
    rest, rows = frame, np.arange(frame.size)
    for condition, body in expr.arms:
        holds = truth(condition, rest)
        if holds.any():
            yield body, rows[holds], rest.where(holds)
            rows = rows[~holds]
            rest = frame.take(rows)
    if len(rows):
        yield expr.operands[-1], rows, rest


def _cases(expr: ex.Cases, frame: Frame) -> Array:
    result = np.empty(frame.size, bool if expr.type == BOOL else np.float64)
    for body, rows, inner in branches(expr, frame):
        result[rows] = evaluate(body, inner)
    return result


def or_missing(expr: ex.Expr, frame: Frame, excuses: Callable[[Fault], bool] = lambda _: True) -> Floats:
    """With NaN on the rows whose faults are excused."""
    values, rows = np.full(frame.size, np.nan), np.arange(frame.size)
    while True:
        try:
            values[rows] = evaluate(expr, frame.take(rows))
        except Fault as fault:
            if not excuses(fault):
                raise
            rows = rows[~np.isin(rows, fault.rows_in(frame), kind="table")]
        else:
            return values


def _field(expr: ex.FieldOf, frame: Frame) -> Array:
    skeleton, owner, keys = frame.world.skeleton, expr.field.owner, _operands(expr, frame)
    if isinstance(owner, Relation):
        rows = skeleton.tuples[owner].find(keys, frame.size)
        hint = f"guard the read with `{owner.name}(...)`"

        def absent(row: int) -> str:
            return f"{owner.name}({', '.join(labels_at(row, owner.place_types, keys, frame))}) does not hold"
    else:
        rows = skeleton.positions(owner, keys[0])
        hint = "guard the read with `first`" if owner == TIME else f"test for it first with `is {owner}`"

        def absent(row: int) -> str:
            return f"{skeleton.label(owner, keys[0][row])} is not in {owner}"

    require(rows >= 0, frame, expr.span, lambda row: f"{absent(row)}, so it has no `{expr.field.name}`", hint)
    return skeleton.fields[expr.field][rows]


def _holds(expr: ex.Holds, frame: Frame) -> Array:
    return frame.world.skeleton.tuples[expr.relation].find(_operands(expr, frame), frame.size) >= 0


def _is_a(expr: ex.IsA, frame: Frame) -> Array:
    return frame.world.skeleton.positions(expr.of, evaluate(expr.operands[0], frame)) >= 0


def _in_plate(expr: ex.InPlate, frame: Frame) -> Array:
    values = _operands(expr, frame)
    if expr.plate is None:
        return frame.world.skeleton.positions(TIME, values[0]) >= 0
    return joins.plate_rows(expr.plate, frame.world).find(values, frame.size) >= 0


def _lookup(expr: ex.Lookup, frame: Frame) -> Array:
    table, indices = expr.table, _operands(expr, frame)
    values = np.broadcast_to(table_values(table, frame.world)[_cells(table, indices, frame, expr)], frame.size)
    unset = np.isnan(values)
    if not unset.any():
        return values
    # The structure of a network can be compiled before its params are fitted; queries refuse it.
    shown = len(table.axes) - table.is_distribution
    cell = ", ".join(labels_at(int(unset.argmax()), table.axes[:shown], indices, frame))
    frame.world.unset.setdefault(table, f"{table.name}[{cell}]" if shown else table.name)
    return np.where(unset, 1 / frame.world.skeleton.extent(table.axes[-1]) if table.is_distribution else 0.5, values)


def _cells(table: Table, indices: list[Array], frame: Frame, place: ex.Expr) -> tuple[Ints, ...]:
    skeleton, cells = frame.world.skeleton, []
    for axis, index in zip(table.axes, indices):

        def outside(row: int, axis: Type = axis, index: Array = index) -> str:
            return f"`{table.name}` has no entry at {skeleton.label(axis, index[row])}"

        cells.append(skeleton.positions(axis, index))
        require(cells[-1] >= 0, frame, place.span, outside, f"this index of `{table.name}` ranges over {axis}")
    return tuple(cells)


def table_values(table: Table, world: World) -> Floats:
    if table not in world.tables:
        values, one_row = np.full([world.skeleton.extent(axis) for axis in table.axes], np.nan), Frame(world, 1)
        for setting in settings.applying(table, world.skeleton):
            if isinstance(setting, Cells):
                settings.fill(values, table, setting, world.skeleton)
                continue
            indices = [evaluate(index, one_row) for index in setting.indices]
            cells = _cells(table, indices, one_row, setting.indices[0]) if indices else ()
            values[tuple(int(cell[0]) for cell in cells)] = setting.values
        world.tables[table] = values
    return world.tables[table]


def _aggregate(expr: ex.Aggregate, frame: Frame) -> Array:
    """Rows that agree on all that the aggregate reads share one evaluation."""
    alike = group_rows([frame[slot] for slot in expr.slots], frame.size)
    if len(alike.first) == frame.size:
        return _aggregate_each(expr, frame)
    owners = frame.take(alike.first)
    try:
        return _aggregate_each(expr, owners)[alike.of_row]
    except Fault as fault:
        shares_it = np.isin(alike.of_row, fault.rows_in(owners))
        raise Fault(frame, shares_it, fault.span, fault.message(), fault.hint, fault.missing) from None


def _aggregate_each(expr: ex.Aggregate, owners: Frame) -> Array:
    body, guard, fallback = expr.operands
    elements = joins.expand(owners, expr.binders, ex.conjuncts(guard), expr.span)
    return aggregated(expr.operator, body, fallback, owners, elements, elements.rows_in(owners))


def aggregated(
    operator: str, body: ex.Expr, fallback: ex.Expr, owners: Frame, elements: Frame, owner_of: Ints
) -> Floats:
    counts = np.bincount(owner_of, minlength=owners.size)
    is_empty = counts == 0
    result = np.empty(owners.size)
    result[is_empty] = evaluate(fallback, owners.where(is_empty))
    if elements.size:
        values = evaluate(body, elements).astype(np.float64)
        if operator == "mode":
            result[~is_empty] = _modes(values, owner_of, base_of(body.type))
        else:
            totals = _REDUCTIONS[operator].reduceat(values, offsets(counts)[:-1][~is_empty])
            result[~is_empty] = totals / counts[~is_empty] if operator == "mean" else totals
    return result


def _modes(values: Floats, owner_of: Ints, type_: Type) -> Floats:
    order = type_.states(values) if isinstance(type_, Finite) else values
    tallies = group_rows([owner_of, order], len(values))
    ranked = tallies.first[np.lexsort((-np.bincount(tallies.of_row), owner_of[tallies.first]))]
    return values[ranked[starts_of_runs(owner_of[ranked])]]


def _fail(expr: ex.Fail, frame: Frame) -> Array:
    columns = _operands(expr, frame)

    def message(row: int) -> str:
        values = ", ".join(labels_at(row, [operand.type for operand in expr.operands], columns, frame))
        return f"{expr.message} `{values}`" if values else expr.message

    raise Fault(frame, np.ones(frame.size, bool), expr.span, message, expr.hint)


_REDUCTIONS: dict[str, np.ufunc] = {
    **dict.fromkeys(("count", "sum", "mean"), np.add),
    **dict.fromkeys(("any", "max"), np.maximum),
    **dict.fromkeys(("all", "min"), np.minimum),
    "prod": np.multiply,
}

EVALUATORS: dict[type[ex.Expr], Callable[[Any, Frame], Array]] = {
    ex.Literal: _literal,
    ex.Named: _named,
    ex.Variable: lambda expr, frame: frame[expr.slot],
    ex.Parent: lambda expr, frame: frame.parent_values(expr.slot),
    ex.OpenParent: lambda expr, frame: frame[expr.slot],
    ex.Apply: lambda expr, frame: operators.apply(expr, _operands(expr, frame), frame),
    ex.Member: lambda expr, frame: is_in_ranges(evaluate(expr.operands[0], frame), expr.ranges),
    ex.OrNone: lambda expr, frame: or_missing(expr.operands[0], frame),
    ex.Cases: _cases,
    ex.FieldOf: _field,
    ex.Holds: _holds,
    ex.IsA: _is_a,
    ex.InPlate: _in_plate,
    ex.Lookup: _lookup,
    ex.Aggregate: _aggregate,
    ex.Fail: _fail,
}
