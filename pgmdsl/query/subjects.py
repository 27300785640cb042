"""What a query asks about, as ground variables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, owners
from pgmdsl.diagnostics import error, squeezed
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.grounding import Grounding, faults_as_errors
from pgmdsl.ground.lowering import Lowering
from pgmdsl.ground.tabulate import add_helpers
from pgmdsl.ground.variables import as_argument, variables_read
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute, Binder
from pgmdsl.model.template import Query
from pgmdsl.model.types import Finite, Tensor, Type
from pgmdsl.query.results import Instances
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.joins import expand


class Subject(NamedTuple):
    """An expression on each row of a frame. A variable is the attribute's own, or else a helper."""

    type: Type
    variables: Ints
    attribute: Attribute | None


def subject_of(expr: ex.Expr, frame: Frame, builder: Builder) -> Subject:
    if expr.is_open or isinstance(expr.type, Tensor):
        raise error(expr.span, f"this takes finite values, and `{written(expr)}` is not finite", "ask with `P` or `E`")
    if not frame.size:
        return Subject(expr.type, np.empty(0, np.int32), None)
    if isinstance(expr, ex.Read):
        return Subject(expr.type, variables_read(expr, frame, builder), expr.attribute)
    lowering = Lowering(builder, frame)
    residual = lowering.residual(expr)
    if isinstance(residual, ex.Parent) and residual.attribute is None and not frame.world.deferred:
        helpers = lowering.frame[residual.slot]
        if np.isfinite(builder.values_of(helpers)).all():
            return Subject(expr.type, helpers, None)
    finite = ex.Apply(expr.type, expr.span, (residual,), "finite")
    return Subject(expr.type, add_helpers(finite, lowering.frame, builder, defer=False), None)


def states_of(subject: Subject, builder: Builder) -> tuple[Ints, Floats]:
    """The row and the value of every state of the subject's variables, in order."""
    if subject.attribute is None:
        return owners(builder.sizes_of(subject.variables)), builder.values_of(subject.variables)
    values, count = builder.domain(subject.attribute).values, len(subject.variables)
    return np.repeat(np.arange(count), len(values)), np.tile(values, count).astype(np.float64)


def labelled(subject: Subject, values: Floats, builder: Builder) -> tuple[Sequence[str], Ints]:
    """The labels of the subject's table, and where each value stands among them."""
    type_, is_attribute = subject.type, subject.attribute is not None
    if isinstance(type_, Finite) or is_attribute:
        domain = builder.world.skeleton.finite(type_)
        return domain.labels, domain.states(values)
    distinct, places = np.unique(values, return_inverse=True)
    return [builder.world.skeleton.label(type_, value) for value in distinct.tolist()], places


def instances_of(
    subject: Subject, expr: ex.Expr, binders: Sequence[Binder], frame: Frame, builder: Builder
) -> Instances:
    if subject.attribute is not None:
        block = builder.blocks[subject.attribute]
        return Instances(
            block.name, [each.take(subject.variables - block.first) for each in block.arguments], frame.size
        )
    return rows_of(expr, binders, frame)


def rows_of(expr: ex.Expr, binders: Sequence[Binder], frame: Frame) -> Instances:
    """An expression's instances are named like `[X(p) + 1](ann)`."""
    text = written(expr)
    arguments = [as_argument(binder, frame[binder.slot], frame.world) for binder in binders]
    return Instances(f"[{text}]" if binders else text, arguments, frame.size)


def written(expr: ex.Expr) -> str:
    return squeezed(expr.span.text)


def whole_vector(expr: ex.Expr) -> ex.Read | None:
    """A read of its first element, if the expression is one variable of a vector attribute."""
    first = expr.operands[0] if isinstance(expr, ex.Vector) else None
    if not isinstance(first, ex.Read) or first.attribute.type != expr.type:
        return None
    own = ex.reads(first.attribute, first.operands, expr.span)
    return first if [each.key for each in own] == [each.key for each in expr.operands] else None


def as_read(target: ex.Expr) -> ex.Read:
    if not isinstance(read := whole_vector(target) or target, ex.Read):
        raise error(target.span, f"`{written(target)}` is not a variable", "name one, as in `X(object)`")
    return read


def named_variables(grounding: Grounding, query: Query) -> Ints:
    """The variables that a query's targets name, each of which must be an attribute or one instance of it."""
    builder = Builder(grounding.world, grounding.blocks, len(grounding.network.sizes))
    found = [np.empty(0, np.int64)]
    with faults_as_errors():
        frame = expand(Frame(builder.world, 1), query.binders, ex.conjuncts(query.guard), query.span)
        for target in query.targets:
            if isinstance(target, Attribute):
                found.append(builder.blocks[target].variables)
            else:
                found.append(variables_read(as_read(target), frame, builder))
    return np.concatenate(found)
