"""Selection among many candidates, as a tree: each level reads one more digit of the selector.

In one chain every link would hold the whole selector. Here only the top links do, which takes a factor of the number of
candidates off the cost.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pgmdsl.arrays import Ints, offsets
from pgmdsl.ground.chains import apply, last_totals
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import INT
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.keys import starts_of_runs

if TYPE_CHECKING:
    from pgmdsl.ground.lowering import Lowering, Place

_BASE = 8


def select_by_digits(expr: ex.Aggregate, owners: Lowering, elements: Frame, place: Place) -> Ints | None:
    """The selected value's helper for each owner, or -1 if it has no candidates; None if one chain will do."""
    builder, span, body = owners.builder, expr.span, expr.operands[0]
    owner_of, keys = elements.rows_in(owners.frame), elements[expr.binders[0].slot].astype(np.int64)
    is_ordered = ((np.diff(keys) > 0) | (np.diff(owner_of) > 0)).all()
    if len(expr.binders) > 1 or builder.known_states is not None or not is_ordered:
        return None
    if np.bincount(owner_of).max() <= _BASE**2:
        return None

    test, item, least = body.operands
    lowest, keys = int(keys.min()), keys - keys.min()
    levels = next(level for level in range(1, 64) if _BASE**level > keys.max())
    remainder, remainders = apply("-", owners.residual(test.operands[0], place), lowest, type_=INT), []
    for level in range(levels, 0, -1):
        remainders.append(remainder := owners.as_helper(apply("%", remainder, _BASE**level, type_=INT), place))
    inner = owners.nested(elements)
    item, frame = inner.residual(item, place), inner.frame
    for level, remainder in enumerate(reversed(remainders)):
        digit = ex.Variable(INT, span, (), builder.new_slot())
        frame = frame.extended({remainder.slot: owners.frame[remainder.slot][owner_of], digit.slot: keys % _BASE})
        is_chosen = apply("==", apply("floor", apply("/", remainder, _BASE**level), type_=INT), digit)
        element, keys = ex.Cases(expr.type, span, (is_chosen, item, least)), keys // _BASE
        counts = np.diff(np.flatnonzero(np.append(starts_of_runs(keys) | starts_of_runs(owner_of), True)))
        chosen = last_totals("max", element, expr.type, frame, counts, builder)
        item, firsts = ex.Parent(expr.type, span, (), builder.new_slot(), None), offsets(counts)[:-1]
        frame, keys, owner_of = frame.take(firsts, {item.slot: chosen}), keys[firsts], owner_of[firsts]
    result = np.full(owners.frame.size, -1, np.int32)
    result[owner_of] = chosen
    return result
