"""Which evidence conflicts, where some of it is about numbers."""

from collections.abc import Callable

import numpy as np

from pgmdsl.arrays import Ints
from pgmdsl.continuous.polynomials import NotExact
from pgmdsl.diagnostics import PgmError
from pgmdsl.infer.errors import PlanTooLarge
from pgmdsl.infer.exact import is_possible
from pgmdsl.network.factors import without
from pgmdsl.query.failures import Conflict
from pgmdsl.query.situation import Situation


class HybridConflict(Conflict):
    """`finite` integrates the numbers out of a situation."""

    def __init__(self, situation: Situation, finite: Callable[[Situation], Situation]) -> None:
        super().__init__(situation, np.arange(situation.network.named_count))
        self._finite = finite

    def _can_hold(self, pieces: Ints) -> bool:
        whole, states, variables = self._situation, self._bare.states.copy(), pieces[pieces >= 0]
        assert whole.values is not None and self._bare.values is not None
        states[variables], values = whole.states[variables], self._bare.values.copy()
        for block in (block for block in whole.network.blocks if block.is_real):
            elements = block.elements(np.flatnonzero(states[block.variables] >= 0))
            values[elements] = whole.values[elements]
        factors = without(whole.factors, -1 - np.setdiff1d(self._weighted, pieces))
        try:
            finite = self._finite(whole._replace(factors=factors, states=states, values=values))
            return is_possible(finite.factors, finite.states)
        except (NotExact, PlanTooLarge, PgmError):
            return True
