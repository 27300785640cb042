"""Join-graph propagation: belief propagation among clusters of bounded size.

The clusters are those of a junction tree for the network with some variables split. Each copy has a potential that
stands for what the other copies know. An iteration runs the tree exactly, and then passes messages among the copies.
"""

import math
from typing import NamedTuple

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, offsets, runs, softmax_by, sums_by
from pgmdsl.infer.approximate.budget import Budget, Damping
from pgmdsl.infer.approximate.splitting import Split
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.infer.plan import seconds_for, tree_along
from pgmdsl.infer.problem import Goal, reduce
from pgmdsl.infer.propagate import Propagation
from pgmdsl.network.factors import FactorGroup, Role, append

_AIM, _TOLERANCE = 1e-4, 1e-3  # for the difference between two copies' marginals; near zeros it falls slowly
_LEAST_BELIEF = 1e-3  # at the start
_RANGE = 200.0  # A copy's potential is kept within this, in logarithms, so that it never rounds a state to zero.


class Consensus(NamedTuple):
    marginals: Floats  # of the original variables
    log_mass: float
    iterations: int
    residual: float
    is_converged: bool


class Clusters:
    def __init__(self, split: Split) -> None:
        self.split, original, sizes = split, split.original, split.factors.sizes
        copy_counts = np.bincount(original)
        self.copies = np.flatnonzero(copy_counts[original] > 1)
        self._sizes, starts = sizes[self.copies], offsets(sizes)
        divided = np.flatnonzero(copy_counts > 1)
        self._divided_sizes = sizes[divided]
        self._cells = runs(starts[self.copies], self._sizes)  # among the posteriors
        shared_start = offsets(self._divided_sizes)[np.searchsorted(divided, original[self.copies])]
        self._shared = runs(shared_start, self._sizes)  # among the states of the variables that are split
        self._original_states = runs(starts[original[self.copies]], self._sizes)
        self._others_share = np.repeat(1 - 1 / copy_counts[original[self.copies]], self._sizes)
        self._original_cells = starts[len(copy_counts)]
        scopes, tables = self.copies.astype(np.int32)[:, None], np.arange(len(self.copies))
        group = FactorGroup(Role.POTENTIAL, scopes, tables, offsets(self._sizes)[:-1], np.zeros(len(self._cells)))
        self.factors = append(split.factors, sizes[:0], [group])
        self._problem = reduce(self.factors, np.full(len(sizes), -1), np.arange(len(sizes)), Goal.MARGINALS)
        self.tree = tree_along(self._problem.graph, split.order)

    @property
    def iteration_seconds(self) -> float:
        return seconds_for(self.tree)

    def solve(self, budget: Budget, beliefs: Floats | None = None) -> Consensus | None:
        """From the original variables' `beliefs`, if given.

        None if the budget is too small for one iteration, or the copies come to contradict each other.
        """
        potentials, damping, found, count = np.zeros(len(self._cells)), Damping(), None, 0
        if beliefs is not None:
            potentials = np.log(beliefs[self._original_states].clip(min=_LEAST_BELIEF)) * self._others_share
        while budget.spend(self.iteration_seconds):
            try:
                run = self._run(potentials)
                posteriors = run.both_ways()
            except ImpossibleEvidence as failure:
                if count:
                    return None
                raise ImpossibleEvidence(np.unique(self.split.original[failure.variables])) from None
            count += 1
            with np.errstate(divide="ignore", invalid="ignore"):
                heard = np.fmax(np.log(posteriors[self._cells]) - potentials, -np.inf)
                together = sums_by(self._shared, heard, int(self._divided_sizes.sum()))
                wanted = np.fmax(together[self._shared] - heard, -np.inf)
            agreed, log_totals = softmax_by(together, self._divided_sizes)
            if log_totals.min(initial=0) == -np.inf:
                return None
            residual = float(np.abs(agreed[self._shared] - posteriors[self._cells]).max(initial=0))
            marginals, log_mass = posteriors[: self._original_cells], run.log_mass + math.fsum(log_totals)
            found = Consensus(marginals, log_mass, count, residual, residual <= _TOLERANCE)
            if residual <= _AIM or not damping.is_hopeful(residual):
                break
            progress.report(f"passing messages among clusters of {self.tree.cost.largest:,}: change {residual:.1g}")
            potentials = self._moved(potentials, wanted, damping.value)
        return found

    def _run(self, potentials: Floats) -> Propagation:
        cells = self.factors.cells
        cells[len(cells) - len(potentials) :] = potentials
        return Propagation(self._problem, self.tree, self._problem.targets)

    def _moved(self, potentials: Floats, wanted: Floats, damping: float) -> Floats:
        is_possible = wanted > -np.inf
        moved = np.full(len(wanted), -np.inf)
        moved[is_possible] = damping * potentials[is_possible] + (1 - damping) * wanted[is_possible]
        moved -= np.repeat(np.maximum.reduceat(moved, offsets(self._sizes)[:-1]), self._sizes)
        return np.where(is_possible, np.maximum(moved, -_RANGE), moved)
