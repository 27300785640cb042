"""Blocked Gibbs sampling, with several chains from scattered starts."""

import math
from collections.abc import Sequence

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints, offsets
from pgmdsl.infer import mixing
from pgmdsl.infer.approximate.blocks import plan_sweep
from pgmdsl.infer.approximate.budget import Budget
from pgmdsl.infer.approximate.chain import Chain, run_sweeps
from pgmdsl.infer.approximate.loopy import Loopy
from pgmdsl.infer.approximate.modes import Mixture
from pgmdsl.infer.approximate.question import Estimate, Question
from pgmdsl.infer.approximate.residue import Residue
from pgmdsl.infer.errors import ImpossibleEvidence, NotConverged
from pgmdsl.infer.indexing import FUNCTION, cells_at, children_of

_STRONG = 5.0  # a ratio of 150 between two cells of a table
_TARGET_ERROR, _TARGET_R_HAT = 2e-3, 1.01
_FIRST_SWEEPS = 8  # of the burn-in, and of each half
_LEAST_SWEEPS = 256  # of each half, before the errors are believed enough to stop early
_MANY_VARIABLES = 20_000  # get four chains, and fewer get eight
_FEW_VARIABLES = 50  # are started at random, and no more
_CALL_WORK = 20_000_000
_TABLE_SECONDS = 1.2e-8  # on two threads
_PENALTIES = np.repeat(-np.geomspace(1, 40, 12), 2)  # what stands for a zero while a start is sought


class Chains:
    def __init__(
        self, residue: Residue, strong: float, count: int, rng: np.random.Generator, starts: Sequence[Ints] = ()
    ) -> None:
        """`starts` are the core's states for the first chains. The others start at random."""
        progress.report("planning the blocks")
        self.program, self._residue, self._rng = plan_sweep(residue, strong, rng), residue, rng
        sizes, cells = residue.factors.sizes, self.program.factors.cells
        self._chains = [
            Chain(cells.copy(), rng.integers(0, sizes, dtype=np.int32), np.zeros(residue.starts[-1]), np.empty(room))
            for room in [sizes.max() + 16] * count  # The margin keeps two threads off one cache line.
        ]
        for chain, states in zip(self._chains, starts):
            chain.states[residue.is_core] = states
        self.sweep_seconds = count * self.program.work * _TABLE_SECONDS

    def start(self, budget: Budget) -> bool:
        """Move every chain to a possible state, if one can be found: zeros are softened, and then hardened."""
        if self.program.is_complete:
            return True
        residue, lost, length = self._residue, self._chains, 1
        is_zero = np.flatnonzero(residue.logs == -np.inf)
        while lost and budget.spend(len(_PENALTIES) * length * self.sweep_seconds * len(lost) / len(self._chains)):
            progress.report("looking for states that are possible")
            for penalty in _PENALTIES:
                for chain in lost:
                    chain.cells[is_zero] = residue.peaks[is_zero] + penalty
                self._sweep(lost, length, penalty)
            lost, length = [each for each in lost if not self._is_possible(each.states)], 2 * length
        for chain in self._chains:
            chain.cells[is_zero] = -np.inf
        return not lost

    def _is_possible(self, states: Ints) -> bool:
        factors, core = self._residue.factors, np.flatnonzero(self._residue.is_core_factor)
        values, children = self._residue.logs[cells_at(factors, core, states)], states[children_of(factors, core)]
        return bool(np.where(factors.role[core] == FUNCTION, values == children, values > -np.inf).all())

    def advance(self, sweeps: int) -> Floats:
        """The mean chance (chain, state) over so many more sweeps."""
        for chain in self._chains:
            chain.sums[:] = 0
        if (empty := self._sweep(self._chains, sweeps, -math.inf)) >= 0:
            raise ImpossibleEvidence(np.array([empty]))
        sizes = self._residue.factors.sizes
        visits = np.repeat(np.bincount(self.program.steps.variable, minlength=len(sizes)), sizes)
        return np.array([chain.sums for chain in self._chains]) / (sweeps * visits)

    def _sweep(self, chains: list[Chain], sweeps: int, penalty: float) -> int:
        factors, steps, work, *_ = self.program
        stop, at_once = np.zeros(1, np.int64), max(1, int(_CALL_WORK / work / len(chains)))
        for done in range(0, sweeps, at_once):
            shape = min(at_once, sweeps - done), len(steps.variable)
            calls = [
                (factors, steps, self._residue.starts, chain, self._rng.random(shape), penalty, stop)
                for chain in chains
            ]
            if (empty := max(run_sweeps.stoppable(_LEAST_SWEEPS * 30 * work, calls, stop))) >= 0:
                return empty
        return -1


def by_gibbs(question: Question, budget: Budget, usual_seconds: float) -> Estimate:
    """Chains that have mixed stop after the usual time. If they do not mix, the blocks are made as large as can be."""
    rng = np.random.default_rng(question.seed)
    count = 4 if len(question.residue.variables) > _MANY_VARIABLES else 8
    starts = _likely_starts(question.residue, count, budget.share(0.1), rng)
    chains = Chains(question.residue, _STRONG, count, rng, starts)
    if chains.sweep_seconds * 50 * _LEAST_SWEEPS > budget.nominal:
        return _sampled(question, chains, budget, usual_seconds)
    try:
        return _sampled(question, chains, budget.part(min(usual_seconds, budget.nominal / 2)), usual_seconds)
    except NotConverged:
        return _sampled(question, Chains(question.residue, 0.0, count, rng, starts), budget, usual_seconds)


def _likely_starts(residue: Residue, count: int, budget: Budget, rng: np.random.Generator) -> list[Ints]:
    """On a large network, random starts all fall into one mode, and agree there although it may have no weight.

    So half of the chains start from the fixed points of belief propagation; all do, if it met such a trap.
    """
    if np.count_nonzero(residue.is_core) <= _FEW_VARIABLES:
        return []
    try:
        mixture = Mixture(Loopy(residue), budget)
    except NotConverged:
        return []
    modes, sizes, starts = mixture.modes, mixture.loopy.core_sizes, []
    for number in range(count if mixture.has_traps and not mixture.is_partial else count // 2):
        totals = modes[(mixture.best + number) % len(modes)].marginals.cumsum()
        cells = np.searchsorted(totals, np.arange(len(sizes)) + rng.random(len(sizes)))
        starts.append(np.clip(cells - offsets(sizes)[:-1], 0, sizes - 1))
    return starts


def _sampled(question: Question, chains: Chains, budget: Budget, usual_seconds: float) -> Estimate:
    """Each round joins the two halves into one, and draws as many sweeps again."""
    if not chains.start(budget.share(0.5)):
        raise NotConverged("Gibbs sampling found no state of probability above zero to start each chain from", "")
    sweeps = _FIRST_SWEEPS
    if not budget.spend(3 * sweeps * chains.sweep_seconds):
        raise NotConverged(f"there is no time for even {3 * sweeps} sweeps of Gibbs sampling", "")
    _, first, second = (chains.advance(sweeps) for _ in range(3))
    while True:
        found, r_hat = _judged(question, np.stack([first, second], axis=1), sweeps, chains)
        error, seconds = found.diagnostics["standard_error"], 2 * sweeps * chains.sweep_seconds
        progress.report(f"Gibbs sampling: {2 * sweeps:,} sweeps, R-hat {min(r_hat, 99):.3g}, error {error:.2g}")
        is_mixed = r_hat <= mixing.MIXED_R_HAT
        is_precise = sweeps >= _LEAST_SWEEPS and r_hat <= _TARGET_R_HAT and error <= _TARGET_ERROR
        if is_precise or (is_mixed and 2 * seconds > usual_seconds) or not budget.spend(seconds):
            break
        sweeps *= 2
        first, second = (first + second) / 2, chains.advance(sweeps)
    if not is_mixed:
        figure = f"R-hat is {r_hat:.3g}" if r_hat < 100 else "they are stuck in different states"
        raise NotConverged(f"the chains of Gibbs sampling have not mixed after {2 * sweeps:,} sweeps: {figure}", "")
    return found


def _judged(question: Question, halves: Floats, sweeps: int, chains: Chains) -> tuple[Estimate, float]:
    """R-hat is taken over every variable, as a target can look steady while what it depends on is stuck."""
    mean = halves.mean(axis=(0, 1))
    found = mixing.chain_diagnostics(halves, mean * (1 - mean))
    r_hat, error = float(found.r_hat.max()), float(question.pick(found.standard_error).max())
    diagnostics = {"chains": len(halves), "samples": 2 * sweeps * len(halves), "r_hat": r_hat, "standard_error": error}
    return Estimate(
        "gibbs", question.pick(mean), 2 * error, {**diagnostics, "largest_block": chains.program.largest_block}
    ), r_hat
