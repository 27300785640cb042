"""The expected count of every cell of the factors' tables, from one pass up and down a junction tree.

A cell's count is the posterior of its states, added over the factors that share its table. FUNCTIONs get no counts.
Nor does a barren CPD, unless its child is a target or an ancestor of one.
"""

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, sums_by
from pgmdsl.infer.batches import Batch
from pgmdsl.infer.errors import Cost
from pgmdsl.infer.exact import plan_marginals
from pgmdsl.infer.indexing import CPD, POTENTIAL, cells_at, children_of
from pgmdsl.infer.plan import Plan, accepted, best_plan
from pgmdsl.infer.problem import NO_TARGETS, Goal, Problem, reduce
from pgmdsl.infer.propagate import Propagation
from pgmdsl.network.factors import Factors, cpds_of


class Counting:
    """A plan for one network and its evidence. Call it with any values of `Factors.cells` that keep the FUNCTIONs."""

    def __init__(self, problem: Problem, memory: int | None, is_counted: Mask, plan: Plan | None = None) -> None:
        self._evidence, self._targets = problem.evidence, problem.targets
        self._memory, self._is_counted = memory, is_counted
        self._plan(problem, plan)

    def __call__(self, cells: Floats, copies: Floats | None = None) -> tuple[float, Floats]:
        """The logarithm of the mass, and a count for each cell. Each factor's component may stand for some `copies`."""
        run = self._collect(cells)
        if copies is not None:
            log_mass, fixed = run.repeat(copies), sums_by(self._fixed_cells, copies[self._fixed], len(cells))
            return log_mass, run.count(self._starts, len(cells)) + fixed
        counts = run.count(self._starts, len(cells))
        return run.log_mass, counts + self._fixed_counts

    @property
    def cost(self) -> Cost:
        return self._tree.cost

    def _plan(self, problem: Problem, plan: Plan | None = None) -> None:
        problem.check_constants()
        factors, self._problem = problem.factors, _without_targets(problem)
        self._tree = accepted(plan or best_plan(problem.graph, self._memory), self._memory)
        self._starts = np.where(self._is_counted, factors.table_start, -1)[problem.source]
        self._fixed, self._fixed_cells = fixed_cells(problem.factors, problem.states)
        self._fixed_counts = np.bincount(self._fixed_cells[self._is_counted[self._fixed]], minlength=len(factors.cells))
        # The plan holds for as long as these stay zero, since they may be what fixed a state.
        is_forced = np.count_nonzero((problem.states != self._evidence) & (factors.sizes > 1))
        self._zeros = np.flatnonzero((factors.cells == 0) | (factors.cells == -np.inf)) if is_forced else NO_TARGETS
        self._zero_cells = factors.cells[self._zeros]

    def _collect(self, cells: Floats) -> Propagation:
        factors = self._problem.factors._replace(cells=cells)
        if not np.array_equal(cells[self._zeros], self._zero_cells):
            self._plan(reduce(factors, self._evidence, self._targets, Goal.MASS))
        constants, fixed = self._problem.constants.copy(), cells[self._fixed_cells]
        with np.errstate(divide="ignore"):
            constants[self._fixed] = np.log(fixed, out=fixed, where=factors.role[self._fixed] == CPD)
        problem = self._problem._replace(factors=factors, constants=constants)
        problem.check_constants()
        run = Propagation(problem, self._tree, NO_TARGETS)
        run.collect()
        return run


def prepare(factors: Factors, evidence: Ints, memory: int | None = None) -> Counting:
    return Counting(reduce(factors, evidence, NO_TARGETS, Goal.MASS), memory, _has_counts(factors))


def expected_counts(
    factors: Factors, evidence: Ints, memory: int | None = None, targets: Ints = NO_TARGETS
) -> tuple[float, Floats]:
    """The logarithm of the mass, and a count for each cell.

    Barren CPDs that are hard together and easy apart are counted in batches, as posteriors are.
    """
    if not len(targets):
        return prepare(factors, evidence, memory)(factors.cells)
    problem, is_counted = reduce(factors, evidence, np.array(targets, np.int64), Goal.MASS), _has_counts(factors)
    problem.check_constants()
    barren = problem.source[~problem.is_above_evidence()]
    cpds = barren[is_counted[barren] & (problem.states[children_of(factors, barren)] < 0)]
    children = children_of(factors, cpds).astype(np.int64)
    plan, batches = plan_marginals(problem._replace(targets=children), memory) if len(cpds) > 1 else (None, [])
    if not batches:
        return Counting(problem, memory, is_counted, plan)(factors.cells)
    is_counted[cpds] = False
    forced = np.flatnonzero(problem.states != evidence)
    log_mass, counts = Counting(reduce(factors, evidence, forced, Goal.MASS), memory, is_counted)(factors.cells)
    for batch in batches:
        counts += _barren_counts(batch)
    return log_mass, counts


def _barren_counts(batch: Batch) -> Floats:
    """Of the CPDs of the batch's targets."""
    problem = batch.part.reduced()
    factors, starts = problem.factors, np.full(len(problem.factors.role), -1)
    cpds = cpds_of(factors, problem.targets)
    starts[cpds] = factors.table_start[cpds]
    run = Propagation(_without_targets(problem), batch.tree, NO_TARGETS)
    run.collect()
    return run.count(starts[problem.source], len(factors.cells))


def _without_targets(problem: Problem) -> Problem:
    return problem._replace(targets=NO_TARGETS, is_target=np.zeros_like(problem.is_target))


def fixed_cells(factors: Factors, states: Ints) -> tuple[Ints, Ints]:
    """The CPDs and potentials that have no open variable, and the cell that each one reads."""
    chosen = np.flatnonzero(_has_counts(factors))
    cells = cells_at(factors, chosen, states)
    return chosen[cells >= 0], cells[cells >= 0]


def _has_counts(factors: Factors) -> Mask:
    has_counts: Mask = (factors.role == CPD) | (factors.role == POTENTIAL)
    return has_counts
