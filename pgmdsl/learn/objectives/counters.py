"""A counter is a log mass as a function of a network's cells, with its derivatives: the cells' expected counts."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from pgmdsl.arrays import Floats
from pgmdsl.query.settings import Provenance


class Counted(NamedTuple):
    value: float
    counts: Floats  # the derivative by a potential's cell, and by the logarithm of a CPD's
    provenance: Provenance
    weights: Callable[[], Floats] | None = None  # how much rests on each cell, if the counts do not say


Counter: TypeAlias = Callable[[Floats], Counted]


def planned_late(plan: Callable[[Floats], Counter]) -> Counter:
    """It plans at its first call, with the cells of that call."""
    planned: list[Counter] = []

    def count(cells: Floats) -> Counted:
        if not planned:
            planned.append(plan(cells))
        return planned[0](cells)

    return count
