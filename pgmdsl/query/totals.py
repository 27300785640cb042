"""The distribution of a long sum over independent components, by convolution. A chain would have n² cells."""

from collections.abc import Callable

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets
from pgmdsl.ground import terms
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.chains import last_totals
from pgmdsl.ground.lowering import EVERYWHERE, Lowering
from pgmdsl.infer.locality import Locality
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import INT, is_whole
from pgmdsl.network.factors import FactorGroup, Role
from pgmdsl.relational.frame import Frame

_LONG_SUM = 256  # elements. A chain that is compared with a number can stop there, which a longer subtotal cannot.
_MOST_SQUARES = 2e7  # of the subtotals' ranges, which bound both their tables and the convolution


def only_sum_in(expr: ex.Expr) -> ex.Aggregate | None:
    """The sum of whole numbers that the expression is a function of, if it reads nothing else that is random."""
    while isinstance(expr, ex.Apply) and len(random := [each for each in expr.operands if not each.is_known]) == 1:
        expr = random[0]
    if isinstance(expr, ex.Aggregate) and expr.operator in ("count", "sum") and is_whole(expr.type):
        return None if expr.is_known else expr
    return None


def convolved(
    target: ex.Expr,
    total: ex.Aggregate,
    frame: Frame,
    builder: Builder,
    locality_of: Callable[[Ints], Locality],
    marginals_of: Callable[[Ints], Floats],
) -> tuple[ex.Expr, Frame]:
    """The target with a new variable, of the same posterior, in place of the total; or unchanged if that cannot be."""
    subtotals = _subtotals(total, frame, builder, locality_of, is_alone=target is total)
    if subtotals is None:
        return target, frame
    values, bounds = builder.values_of(subtotals), offsets(builder.sizes_of(subtotals))
    chances, zero = _convolution(np.split(marginals_of(subtotals), bounds[1:-1])), np.zeros(1, np.int64)
    sums = values[bounds[:-1]].sum() + np.arange(len(chances))
    variable = builder.new_helpers(zero, np.array([len(sums)]), sums, total.span)
    builder.groups.append(FactorGroup(Role.CPD, variable[:, None], zero, zero, chances))
    stand_in = ex.Parent(total.type, total.span, (), builder.new_slot(), None)
    builder.widths[stand_in.slot] = len(sums)
    target = ex.rewritten(target, lambda part: stand_in if part is total else None)
    return target, frame.extended({stand_in.slot: variable})


def _subtotals(
    total: ex.Aggregate, frame: Frame, builder: Builder, locality_of: Callable[[Ints], Locality], is_alone: bool
) -> Ints | None:
    """A variable for each component's share of the sum. None if a chain over the whole sum is as good."""
    parts = list(terms.summands(total, frame))
    if len(parts) != 1 or parts[0][1].size < _LONG_SUM:
        return None
    lowering = Lowering(builder, parts[0][1])
    element = lowering.as_helper(lowering.residual(parts[0][0]), EVERYWHERE)
    variables = lowering.frame[element.slot]
    values, sizes = builder.values_of(variables), builder.sizes_of(variables)
    if not np.isfinite(values).all() or (np.delete(np.diff(values), np.cumsum(sizes)[:-1] - 1) != 1).any():
        return None  # An element may fail, or its values have gaps.
    component, rank = (each[variables] for each in locality_of(variables))
    counts, ranges = np.bincount(component), np.bincount(component, sizes - 1)
    is_costly = ranges @ ranges > _MOST_SQUARES or (ranges.max() > _LONG_SUM and not is_alone)
    if is_costly or 2 * counts.max() > len(variables):
        return None
    in_order = lowering.frame.take(np.lexsort((rank, component)))
    return last_totals("+", element, INT, in_order, counts[counts > 0], builder)


def _convolution(parts: list[Floats]) -> Floats:
    """In pairs, without the tails that have underflowed. A Fourier transform would lose the small probabilities."""
    chances, first = np.zeros(sum(map(len, parts)) - len(parts) + 1), 0
    while len(parts) > 1:
        odd_one, parts = parts[len(parts) // 2 * 2 :], list(map(np.convolve, parts[::2], parts[1::2]))
        for number, part in enumerate(parts):
            if not (part[0] and part[-1]):
                held = np.flatnonzero(part)
                parts[number], first = part[held[0] : held[-1] + 1], first + held[0]
        parts += odd_one
    chances[first : first + len(parts[0])] = parts[0]
    return chances
