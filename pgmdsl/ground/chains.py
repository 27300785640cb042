"""Running totals over runs of elements, as chains of helper variables. All the runs advance together."""

from math import inf

import numpy as np

from pgmdsl.arrays import Ints, offsets
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.tabulate import add_helpers
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import BOOL, REAL, Type
from pgmdsl.relational.frame import Frame

_LONGEST_CHAIN = 512  # each link costs a step in Python, so longer runs are chained in pieces, side by side
_PIECE = 128


def apply(operator: str, first: ex.Expr, *others: ex.Expr | float, type_: Type = REAL) -> ex.Expr:
    """Arithmetic that grounding writes. It stands where its first operand does."""
    rest = (each if isinstance(each, ex.Expr) else ex.constant(each, type_, first.span) for each in others)
    return ex.Apply(BOOL if operator in ("==", ">") else type_, first.span, (first, *rest), operator)


def last_totals(
    operator: str, element: ex.Expr, type_: Type, elements: Frame, counts: Ints, builder: Builder, cap: float = inf
) -> Ints:
    """The total of each run of `counts` elements, or -1 for an empty run. A total stops growing at `cap`."""
    if counts.max() <= _LONGEST_CHAIN:
        totals = running_totals(operator, element, type_, elements, counts, builder, cap)
        return np.where(counts > 0, totals[np.cumsum(counts) - 1], -1)
    pieces = -(-counts // _PIECE)
    lengths = np.full(pieces.sum(), _PIECE)
    lengths[np.cumsum(pieces)[pieces > 0] - 1] = (counts[pieces > 0] - 1) % _PIECE + 1
    subtotal = ex.Parent(type_, element.span, (), builder.new_slot(), None)
    subtotals = {subtotal.slot: last_totals(operator, element, type_, elements, lengths, builder, cap)}
    return last_totals(operator, subtotal, type_, elements.take(offsets(lengths)[:-1], subtotals), pieces, builder, cap)


def running_totals(
    operator: str, element: ex.Expr, type_: Type, elements: Frame, counts: Ints, builder: Builder, cap: float = inf
) -> Ints:
    """For each element, the total of its run up to and including it."""

    def capped(total: ex.Expr) -> ex.Expr:
        return total if cap == inf else apply("min", total, cap, type_=type_)

    so_far = ex.Parent(type_, element.span, (), builder.new_slot(), None)
    totals, link = np.empty(elements.size, np.int32), capped(apply(operator, so_far, element, type_=type_))
    rows, remaining = offsets(counts)[:-1][counts > 0], counts[counts > 0]
    totals[rows] = helpers = add_helpers(capped(element), elements.take(rows), builder)
    for position in range(1, int(counts.max())):
        if not (goes_on := remaining > position).all():
            rows, remaining, helpers = rows[goes_on], remaining[goes_on], helpers[goes_on]
        rows = rows + 1
        totals[rows] = helpers = add_helpers(link, elements.take(rows, {so_far.slot: helpers}), builder)
    return totals
