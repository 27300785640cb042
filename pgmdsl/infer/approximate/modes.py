"""The fixed points of belief propagation, and their weights. A magnet has one for each way that it can lean."""

from functools import cached_property
from typing import Any

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, offsets, softmax_by, sums_by
from pgmdsl.infer.approximate.budget import Budget
from pgmdsl.infer.approximate.loopy import FixedPoint, Loopy
from pgmdsl.infer.errors import NotConverged
from pgmdsl.infer.relevance import component_labels

APART = 0.02  # Marginals that differ by more belong to different fixed points,
_FAR = 0.3  # and by this much even if they were found roughly
_MOST_SWEEPS = 2_000
_MOST_LEANINGS = 32  # states that all variables are made to favour, in turn
_NEGLIGIBLE = 20.0  # A fixed point whose log mass is lower by so much is ignored.
_ROUGH_TOLERANCE = 5e-3  # is enough to see whether another start returns to a known fixed point


class Mode:
    def __init__(self, loopy: Loopy, point: FixedPoint) -> None:
        self._loopy, self.point, self.marginals = loopy, point, loopy.marginals(point)

    @cached_property
    def log_masses(self) -> Floats:
        return self._loopy.log_masses(self.point)

    def gaps(self, other: "Mode") -> Floats:
        """(core variable,)"""
        return np.maximum.reduceat(np.abs(self.marginals - other.marginals), offsets(self._loopy.core_sizes)[:-1])

    def is_among(self, others: "list[Mode]") -> bool:
        return any(np.abs(self.marginals - other.marginals).max() < APART for other in others)

    def outweighs(self, other: "Mode") -> bool:
        """Where they differ in several regions, the totals say nothing of any one."""
        if self.log_masses.sum() - other.log_masses.sum() < _NEGLIGIBLE:
            return False
        residue, gaps = self._loopy.residue, np.zeros(len(self._loopy.degrees))
        gaps[residue.is_core] = self.gaps(other)
        regions = component_labels(residue.factors, residue.is_core_factor, np.where(gaps > APART / 10, -1, 0))
        return not np.ptp(regions[gaps >= APART])


class Mixture:
    """Each component of the core leans its own way, so each weighs the fixed points for itself."""

    def __init__(self, loopy: Loopy, budget: Budget) -> None:
        search = _Search(loopy, budget)
        self.loopy, self.modes = loopy, search.modes
        self._labels: Ints = np.zeros(len(loopy.degrees), np.int32)
        self.shares: Floats = np.ones((1, 1))  # (component, mode)
        self.undecided = 0  # components that have several fixed points
        if len(self.modes) > 1 or search.scattered:
            labels = component_labels(loopy.residue.factors, loopy.residue.is_core_factor)
            self._labels = np.unique(np.where(loopy.residue.is_core, labels, 0), return_inverse=True)[1]
            self._weigh()
        self.best = int(self.shares.sum(axis=0).argmax())
        self.has_traps = len(search.seen) > len(self.modes)  # fixed points of no weight
        self.is_partial = search.scattered is not None and self._leaves_out(search.scattered, search.seen)

    def _differs(self, one: Mode, other: Mode, least: float) -> Mask:
        """(component,)"""
        labels = self._labels[self.loopy.residue.is_core]
        return sums_by(labels, one.gaps(other) >= least, self._labels.max() + 1) > 0

    def _leaves_out(self, mode: Mode, seen: list[Mode]) -> bool:
        """So it is if regions of one component can lean apart. They have too many fixed points to list."""
        is_new = np.all([self._differs(mode, other, _FAR) for other in seen], axis=0)
        return bool(is_new.any()) and not self.modes[self.best].outweighs(mode)

    def _weigh(self) -> None:
        logs = np.column_stack([sums_by(self._labels, mode.log_masses, 0) for mode in self.modes])
        for number, mode in enumerate(self.modes):
            for earlier in self.modes[:number]:
                logs[~self._differs(mode, earlier, APART), number] = -np.inf
        shares, self._log_totals = softmax_by(logs.ravel(), np.full(len(logs), len(self.modes)))
        self.shares = shares.reshape(logs.shape)
        is_undecided = (logs[:, 1:] > -np.inf).any(axis=1)
        self.undecided = int(is_undecided.sum())
        if self.undecided == 1:
            self.shares = np.broadcast_to(self.shares[is_undecided], logs.shape)

    def shares_of(self, variables: Ints) -> Floats:
        """(variable, mode)"""
        return self.shares[self._labels[variables]]

    @property
    def log_mass(self) -> float:
        return float((self._log_totals if len(self.modes) > 1 else self.modes[0].log_masses).sum())

    @property
    def marginals(self) -> Floats:
        """Of the core."""
        labels = np.repeat(self._labels[self.loopy.residue.is_core], self.loopy.core_sizes)
        return np.sum([self.shares[labels, number] * mode.marginals for number, mode in enumerate(self.modes)], axis=0)

    @property
    def counts(self) -> Floats:
        shares = self.shares[self._labels].T
        return np.sum([self.loopy.counts(mode.point, share) for mode, share in zip(self.modes, shares)], axis=0)

    @property
    def diagnostics(self) -> dict[str, Any]:
        point = self.modes[self.best].point
        figures: dict[str, Any] = {"converged": True, "iterations": point.iterations, "residual": point.residual}
        figures |= {"fixed_points": len(self.modes)} if len(self.modes) > 1 else {}
        return figures | ({"misses_fixed_points": True} if self.is_partial else {})


def _converged(loopy: Loopy, budget: Budget) -> FixedPoint:
    point = loopy.solve(budget, _MOST_SWEEPS)
    if not point.is_converged:
        message = f"belief propagation has not converged: messages still change by {min(point.residual, 1):.2g}"
        raise NotConverged(f"{message} after {point.iterations:,} sweeps", "")
    if loopy.is_strained(point):
        raise NotConverged("belief propagation met conflicting weights too far apart for its arithmetic", "")
    return point


class _Search:
    """Start again from the opposite of each new fixed point, as a magnet has two, and may have one between them.

    If that leads elsewhere, start from each state if there are more than two, and last from scattered states.
    """

    def __init__(self, loopy: Loopy, budget: Budget) -> None:
        self._loopy, self._budget = loopy, budget
        self.modes = [first := Mode(loopy, _converged(loopy, budget))]  # those that may have weight
        self.seen, self._has_strayed = [first], False
        self.scattered: Mode | None = None
        if len(loopy.edges.factor) and self._adds_one(loopy.leaning(first.point)):
            self._adds_one(loopy.leaning(self.modes[-1].point))
        if not self._has_strayed:
            return
        sizes = loopy.core_sizes
        for state in range(min(sizes.max(), _MOST_LEANINGS) if sizes.max() > 2 else 0):
            self._adds_one(loopy.leaning(first.point, np.full(len(sizes), state)))
        self.scattered = self._rough(loopy.leaning(first.point, np.random.default_rng(0).integers(sizes, dtype=int)))

    def _rough(self, start: Floats) -> Mode | None:
        """Where the start leads, if that is a new fixed point."""
        loopy = self._loopy
        if not self._budget.spend(2 * loopy.sweep_seconds):
            return None
        allowed = self._budget.part((50 + 3 * self.seen[0].point.iterations) * loopy.sweep_seconds)
        rough = Mode(loopy, loopy.solve(allowed, _MOST_SWEEPS, _ROUGH_TOLERANCE, leaning=start))
        if rough.is_among(self.seen):
            return None
        self._has_strayed = True
        return rough if rough.point.is_converged else None

    def _adds_one(self, start: Floats) -> bool:
        if (rough := self._rough(start)) is None:
            return False
        self.seen.append(rough)
        if any(mode.outweighs(rough) for mode in self.modes):
            return False
        new = Mode(self._loopy, self._loopy.solve(self._budget.share(0.3), _MOST_SWEEPS, after=rough.point))
        if is_new := new.point.is_converged and not new.is_among(self.modes):
            self.modes = [*(mode for mode in self.modes if not new.outweighs(mode)), new]
        return is_new
