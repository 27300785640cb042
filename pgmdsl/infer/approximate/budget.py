"""When to stop iterating."""

import math

from pgmdsl.kernels import clock


class Budget:
    """Seconds as a model of the work counts them, so that the same query stops at the same point on every run.

    The clock is read only for a `deadline` that the user set.
    """

    def __init__(self, seconds: float, deadline: float = math.inf, parent: "Budget | None" = None) -> None:
        self._left, self._deadline, self._parent = seconds, deadline, parent

    @property
    def nominal(self) -> float:
        """What is left, whatever the clock says. Plans are made from this."""
        return min(self._left, self._parent.nominal) if self._parent else self._left

    def spend(self, seconds: float) -> bool:
        """Take the seconds, if there are so many left."""
        if seconds > min(self.nominal, self._deadline - clock()):
            return False
        budget: Budget | None = self
        while budget:
            budget._left, budget = budget._left - seconds, budget._parent
        return True

    def part(self, seconds: float) -> "Budget":
        return Budget(seconds, self._deadline, self)

    def share(self, fraction: float) -> "Budget":
        return self.part(self.nominal * fraction)


class Damping:
    """Damps more each time that the residual stops falling."""

    _LEVELS = (0.0, 0.5, 0.8)
    _PATIENCE = (8, 40, 100)  # iterations at each level with no new low

    def __init__(self) -> None:
        self._level, self._low, self._waited = 0, math.inf, 0

    @property
    def value(self) -> float:
        return self._LEVELS[self._level]

    def is_hopeful(self, residual: float) -> bool:
        self._waited += 1
        if residual < 0.9 * self._low:
            self._low, self._waited = residual, 0
        if self._waited < self._PATIENCE[self._level]:
            return True
        if self._level + 1 == len(self._LEVELS):
            return False
        self._level, self._low, self._waited = self._level + 1, math.inf, 0
        return True
