"""What the rows and the elements of a numeric answer are called."""

from collections.abc import Sequence

import numpy as np

from pgmdsl.ground.variables import as_argument
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Binder
from pgmdsl.model.types import shape_of
from pgmdsl.query.results import Instances
from pgmdsl.query.subjects import rows_of, whole_vector
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.frame import Frame


def instances_named(expr: ex.Expr, binders: Sequence[Binder], frame: Frame) -> Instances:
    read = expr if isinstance(expr, ex.Read) and not shape_of(expr.attribute.type) else whole_vector(expr)
    if read is None or not all(each.is_known for each in read.operands):
        return rows_of(expr, binders, frame)
    placed = zip(read.attribute.arguments, read.operands, read.attribute.segments)
    arguments = [as_argument(binder, evaluate(each, frame), frame.world, at) for binder, each, at in placed]
    return Instances(read.attribute.name, arguments, frame.size)


def element_names(name: str, expr: ex.Expr) -> list[str]:
    return [f"{name}{list(place) or ''}" for place in np.ndindex(shape_of(expr.type))]
