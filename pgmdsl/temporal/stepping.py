"""What a streaming filter is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from pgmdsl.data.dataset import Statement, Values
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Plate
from pgmdsl.model.template import Template
from pgmdsl.model.types import BOOL, TIME, element_type, shape_of, width_of
from pgmdsl.query.settings import Answered
from pgmdsl.relational.skeleton import Skeleton
from pgmdsl.temporal.slices import times_of


class Rows(NamedTuple):
    """The slices that have just arrived, after as many earlier ones as they may read."""

    skeleton: Skeleton
    context: int  # the earlier slices
    stated: Sequence[Values | Statement]  # about static variables, the context and the new slices


class Stepper(Protocol):
    log_likelihood: float  # of all that it has seen

    def advance(self, rows: Rows) -> list[Answered]:
        """For each target, its instances in the new slices, each given the evidence up to its slice.

        A static target is given all the evidence so far. If this raises, the stepper is as it was.
        """


def after_context(template: Template, first_new_time: int) -> Template:
    """With CPDs and factors that are constant before this time, where what they would read may be out of reach."""

    def idle(plate: Plate, value: ex.Expr, neutral: int) -> ex.Expr:
        span = value.span
        for time in times_of(plate):
            is_early = ex.Apply(BOOL, span, (ex.variable(time, span), ex.constant(first_new_time, TIME, span)), "<")
            number = ex.constant(neutral, element_type(value.type), span)
            rest = ex.Vector(value.type, span, (number,) * width_of(value.type)) if shape_of(value.type) else number
            value = ex.Cases(value.type, span, (is_early, rest, value))
        return value

    cpds = (cpd._replace(value=idle(cpd.attribute.plate, cpd.value, 0)) for cpd in template.cpds)
    factors = (
        each._replace(value=idle(each.plate, each.value, each.keyword != "feature")) for each in template.factors
    )
    return replace(template, cpds=tuple(cpds), factors=tuple(factors))
