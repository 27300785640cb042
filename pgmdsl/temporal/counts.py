"""The likelihood and the expected counts of a dynamic model, planned once for many values of its tables."""

from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.ground.grounding import Grounding
from pgmdsl.network.factors import Factors
from pgmdsl.temporal.passes import Passes, Trellis
from pgmdsl.temporal.planning import NO_PROBES, Aim, Budget, Unsuited, plan
from pgmdsl.temporal.slices import is_dynamic, variable_slices

_LONGEST_PASS = 10  # seconds


class Counter(NamedTuple):
    """`cells` are laid out as those that it was planned with, and have the same functions."""

    trellis: Trellis

    def log_mass(self, cells: Floats) -> float:
        return Passes(self.trellis, cells).log_mass()

    def expected_counts(self, cells: Floats) -> tuple[float, Floats]:
        """The log mass, and a count for each cell. Functions and the CPDs of barren variables get none."""
        return Passes(self.trellis, cells).posteriors(len(cells))


def planned(grounding: Grounding, factors: Factors, states: Ints, memory: int | None = None) -> Counter | None:
    """None unless the model is dynamic, and narrow enough."""
    if not is_dynamic(grounding.template):
        return None
    try:
        slices = variable_slices(grounding)
        course = plan(factors, states, slices, NO_PROBES, Aim.WEIGH, Budget(memory, _LONGEST_PASS, has_rival=True))
    except Unsuited:
        return None
    return Counter(course.trellis(np.where(course.kinds.is_weighted[course.kind], course.start, -1)))
