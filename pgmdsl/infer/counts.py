"""The expected count of every cell of the factors' tables, from one pass up and down a junction tree.

A cell's count is the posterior of its states, added over the factors that share its table. FUNCTIONs get no counts.
Nor does a barren CPD, unless its child is a target or an ancestor of one.
"""

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.infer.errors import Cost
from pgmdsl.infer.plan import accepted, best_plan
from pgmdsl.infer.problem import Goal, reduce
from pgmdsl.infer.propagate import Propagation
from pgmdsl.infer.relevance import CPD, POTENTIAL, job_steps, locate
from pgmdsl.kernels import Kernel
from pgmdsl.network.factors import Factors

_NO_TARGETS = np.empty(0, np.int64)


class Counting:
    """A plan for one network and its evidence. Call it with any values of `Factors.cells` that keep the FUNCTIONs."""

    def __init__(self, factors: Factors, evidence: Ints, memory: int | None, targets: Ints) -> None:
        self._evidence, self._memory, self._targets = evidence, memory, targets
        self._plan(factors)

    def __call__(self, cells: Floats) -> tuple[float, Floats]:
        """The logarithm of the mass, and a count for each cell."""
        run = self._collect(cells)
        counts = run.count(self._starts, len(cells))
        return run.log_mass, counts + self._fixed_counts

    def log_mass(self, cells: Floats) -> float:
        return self._collect(cells).log_mass

    @property
    def cost(self) -> Cost:
        return self._tree.cost

    def _plan(self, factors: Factors) -> None:
        problem = reduce(factors, self._evidence, self._targets, Goal.MASS)
        problem.check_constants()
        self._tree = accepted(best_plan(problem.graph, self._memory), self._memory)
        self._problem = problem._replace(targets=_NO_TARGETS, is_target=np.zeros_like(problem.is_target))
        self._starts = np.where(_has_counts(factors), factors.table_start, -1)[problem.source]
        self._fixed, self._fixed_cells = fixed_cells(problem.factors, problem.states)
        self._fixed_counts = np.bincount(self._fixed_cells, minlength=len(factors.cells))
        # The plan holds for as long as these stay zero, since they may be what fixed a state.
        is_forced = np.count_nonzero((problem.states != self._evidence) & (factors.sizes > 1))
        self._zeros = np.flatnonzero((factors.cells == 0) | (factors.cells == -np.inf)) if is_forced else _NO_TARGETS
        self._zero_cells = factors.cells[self._zeros]

    def _collect(self, cells: Floats) -> Propagation:
        factors = self._problem.factors._replace(cells=cells)
        if not np.array_equal(cells[self._zeros], self._zero_cells):
            self._plan(factors)
        constants, fixed = self._problem.constants.copy(), cells[self._fixed_cells]
        with np.errstate(divide="ignore"):
            constants[self._fixed] = np.log(fixed, out=fixed, where=factors.role[self._fixed] == CPD)
        problem = self._problem._replace(factors=factors, constants=constants)
        problem.check_constants()
        run = Propagation(problem, self._tree, _NO_TARGETS)
        run.collect()
        return run


def prepare(factors: Factors, evidence: Ints, memory: int | None = None, targets: Ints | None = None) -> Counting:
    return Counting(factors, evidence, memory, _NO_TARGETS if targets is None else np.array(targets, np.int64))


def expected_counts(
    factors: Factors, evidence: Ints, memory: int | None = None, targets: Ints | None = None
) -> tuple[float, Floats]:
    """The logarithm of the mass, and a count for each cell."""
    return prepare(factors, evidence, memory, targets)(factors.cells)


def fixed_cells(factors: Factors, states: Ints) -> tuple[Ints, Ints]:
    """The CPDs and potentials that have no open variable, and the cell that each one reads."""
    cells = np.full(len(factors.role), -1)
    _find_fixed.sized(job_steps(factors))(factors, states, _has_counts(factors), cells)
    fixed = np.flatnonzero(cells >= 0)
    return fixed, cells[fixed]


def _has_counts(factors: Factors) -> Mask:
    has_counts: Mask = (factors.role == CPD) | (factors.role == POTENTIAL)
    return has_counts


@Kernel
def _find_fixed(factors: Factors, states: Ints, chosen: Mask, cells: Ints) -> None:
    for factor in range(len(chosen)):
        if chosen[factor]:
            offset, agreeing, _ = locate(factors, factor, states)
            if agreeing == 1:
                cells[factor] = factors.table_start[factor] + offset
