"""Checked expressions whose value is fixed before there is any data."""

from collections.abc import Iterator
from contextlib import contextmanager

from pgmdsl.diagnostics import PgmError, error
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import UNKNOWN, Finite, Tensor
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.frame import Fault, Frame, World
from pgmdsl.relational.skeleton import Skeleton


@contextmanager
def without_data() -> Iterator[Frame]:
    """A frame of one row in an empty world. A fault in it is an error in the program."""
    try:
        yield Frame(World(Skeleton()), 1)
    except Fault as fault:
        raise fault.as_error() from None


def constant_value(expr: ex.Expr) -> float | None:
    """The expression's value, if neither data nor params can change it."""
    if isinstance(expr, ex.Literal):
        return expr.value
    if not expr.is_known or expr.slots or isinstance(expr.type, Tensor) or any(map(_needs_data, expr.walk())):
        return None
    with without_data() as frame:
        return float(evaluate(expr, frame)[0])


def folded(expr: ex.Expr) -> ex.Expr:
    """A literal in place of a constant, and of each constant element of a vector."""
    if isinstance(expr, ex.Vector):
        return expr.with_operands(map(folded, expr.operands))
    value = constant_value(expr)
    return expr if value is None else ex.constant(value, expr.type, expr.span)


def required_constant(expr: ex.Expr, what: str) -> float:
    if any(part.type is UNKNOWN for part in (expr.walk() if expr.operands else (expr,))):
        raise PgmError()
    value = constant_value(expr)
    if value is None:
        raise error(expr.span, f"{what} must be a constant", "use numbers, values and consts only")
    return value


def _needs_data(expr: ex.Expr) -> bool:
    if isinstance(expr, ex.Aggregate):
        return not all(isinstance(binder.type, Finite) for binder in expr.binders)
    if isinstance(expr, ex.Lookup):
        return expr.table.learnable or not all(isinstance(axis, Finite) for axis in expr.table.axes)
    return isinstance(expr, ex.Named | ex.FieldOf | ex.Holds | ex.IsA | ex.InPlate) or expr.type == UNKNOWN
