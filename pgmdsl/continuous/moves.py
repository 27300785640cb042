"""Metropolis moves on a population of particles. Variables that share no factor move at the same time."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.continuous.lattices import shrinking
from pgmdsl.continuous.simulation import CELL_SECONDS, STEP_SECONDS, Simulation, Step, scored
from pgmdsl.relational.frame import Fault

_MOST_JOINT, _HUBS = 64, 16  # Numbers also move together, along their correlations: all, or if many just the hubs.
IMPOSSIBLE = -1e290  # in place of the log of zero, so that differences are defined
_LEAPS, _LEAP_WORK, _LEAP_GAIN = 30_000, 2e7, 20
_SWITCH_GAIN, _RARE = 6, 0.05


class Block(NamedTuple):
    """Variables that are proposed at once. A *unit* of them is accepted or refused as one."""

    variables: Ints
    own: list[Step]  # their CPDs and the functions that follow from them, parents first
    others: list[Step]  # the remaining factors that change
    changed: Ints  # the variables, and the children of the functions
    changed_units: Ints
    scored: Ints  # the factors that are not functions, in the order of the steps
    unit_of: Ints  # (factor,)
    sums: Any  # (unit, scored factor)


def _spreads(values: Floats) -> Floats:
    return np.diff(np.quantile(values, (0.25, 0.75), axis=1), axis=0)[0]


def _factors(steps: list[Step]) -> Ints:
    return np.concatenate([np.empty(0, np.int64), *(step.factors for step in steps)])


def _reach(simulation: Simulation, variables: Ints, functions: Ints) -> Any:
    """(factor, one of the variables): whether the factor changes with it, perhaps through functions."""
    reads, count = simulation.reads.where(simulation.is_core[simulation.reads.first]), len(simulation.known)
    readers = sparse.csr_array((np.ones(len(reads.first), bool), tuple(reads)), shape=(len(simulation.children), count))
    shape = (count, len(simulation.children))
    results = sparse.csr_array(
        (np.ones(len(functions), bool), (simulation.children[functions], functions)), shape=shape
    )
    reach = fresh = readers[:, variables]
    while (fresh := readers @ (results @ fresh)).nnz:
        reach = reach + fresh
    return sparse.csc_array(reach)


def _colours(touches: Any, rng: np.random.Generator) -> list[Ints]:
    """Sets of variables in which no two touch one factor, each grown until no more fit."""
    entries, count = touches.tocoo(), touches.shape[1]
    ranks = np.argsort(np.lexsort((rng.random(count), np.diff(touches.indptr)))) + 1
    is_left, colours = np.ones(count, bool), []
    while is_left.any():
        fits, is_chosen = is_left.copy(), np.zeros(count, bool)
        while fits.any():
            best = np.zeros(touches.shape[0], np.int64)
            np.maximum.at(best, entries.row, (ranks * fits)[entries.col])
            wins = fits.copy()
            wins[entries.col[best[entries.row] > ranks[entries.col]]] = False
            is_chosen |= wins
            fits &= touches.T @ (touches @ wins.astype(np.float64)) == 0
        is_left &= ~is_chosen
        colours.append(np.flatnonzero(is_chosen))
    return colours


class Moves:
    """They leave unchanged the prior times the weights raised to `heat`."""

    def __init__(self, simulation: Simulation, rng: np.random.Generator) -> None:
        self._simulation, self._rng = simulation, rng
        self._is_function = simulation.is_core & simulation.is_drawn & simulation.is_function
        self._cpds = simulation.random_core
        self.variables = simulation.children[self._cpds]
        self._sizes = simulation.sizes[self.variables]
        self._is_whole = simulation.per_factor([site.is_whole for site in simulation.sites])[self._cpds]
        count = len(self._cpds)
        self._reach = _reach(simulation, self.variables, np.flatnonzero(self._is_function))
        own = sparse.csc_array((np.ones(count, bool), (self._cpds, np.arange(count))), shape=self._reach.shape)
        self._touches = (self._reach + own).astype(np.float64)
        self._colours = [(each, self._block(each, np.arange(len(each)))) for each in _colours(self._touches, rng)]
        ranked = np.argsort(-np.diff(self._touches.indptr), kind="stable")
        self._switches = self.variables[ranked[self._sizes[ranked] > 1][:_HUBS]]
        reals = ranked[((self._sizes == 0) & ~self._is_whole)[ranked]]
        reals = reals if len(reals) <= _MOST_JOINT else reals[:_HUBS]
        self._hubs = self._block(reals, np.zeros_like(reals)) if len(reals) else None
        self._joint = self._hubs if len(reals) > 1 else None
        self._scales, self._joint_scale = np.ones(count), 1.7 / np.sqrt(max(len(reals), 1))
        self._logs, self._prior_spreads = np.empty((0, 0)), np.empty(0)

    def seconds(self, count: int) -> float:
        """For one sweep of this many particles."""
        blocks = [block for _, block in self._colours] + ([self._joint] * 2 if self._joint else [])
        steps = [step for block in blocks for step in block.own + block.others]
        cells = sum(len(step.rows) * (1 + len(step.site.reads.first) / step.site.size) for step in steps)
        return count * cells * CELL_SECONDS + (len(steps) + len(blocks)) * STEP_SECONDS

    def _block(self, which: Ints, units: Ints) -> Block:
        simulation, entries = self._simulation, self._touches[:, which].tocoo()
        unit_of = np.full(len(simulation.children), -1)
        unit_of[entries.row] = units[entries.col]
        is_other = (unit_of >= 0) & ~self._is_function
        is_other[self._cpds[which]] = False
        functions = np.flatnonzero((unit_of >= 0) & self._is_function)
        others = simulation.steps(np.flatnonzero(is_other))
        own = simulation.steps(self._cpds[which]) + simulation.steps(functions, in_order=True)
        if not units.any():  # One unit may hold a parent and its child.
            own = simulation.steps(np.append(self._cpds[which], functions), in_order=True)
        factors = _factors([step for step in own if not step.site.is_function] + others)
        sums = sparse.csr_array((np.ones(len(factors)), (unit_of[factors], np.arange(len(factors)))))
        changed = np.append(self.variables[which], simulation.children[functions])
        changed_units = np.append(units, unit_of[functions])
        return Block(self.variables[which], own, others, changed, changed_units, factors, unit_of, sums)

    def start(self, states: Floats) -> None:
        simulation = self._simulation
        steps = simulation.steps(np.flatnonzero(simulation.is_core & ~self._is_function))
        self._logs = np.zeros((len(simulation.children), states.shape[1]))
        self._logs[_factors(steps)] = scored(steps, states).clip(IMPOSSIBLE)
        self._prior_spreads = _spreads(states)
        self._scales = np.where(self._prior_spreads > 0, self._prior_spreads, 1)[self.variables]

    def log_weights(self) -> Floats:
        """Each factor that is zero adds `IMPOSSIBLE`."""
        return self._logs[~self._simulation.is_drawn].sum(axis=0)

    def select(self, states: Floats, particles: Ints) -> None:
        states[:], self._logs = states[:, particles], self._logs[:, particles]

    def sweep(self, states: Floats, heat: float, is_tuning: bool) -> None:
        for which, block in self._colours:
            proposal, log_ratio, is_step = self._proposal(which, states[block.variables])
            accepted = self._try(block, states, proposal, log_ratio, heat)
            if is_tuning:
                rates = ((accepted & is_step).sum(axis=1) + 0.4) / (is_step.sum(axis=1) + 1)
                self._scales[which] *= np.exp(2.5 * (rates - 0.4) - 2 * (rates < 0.05))
        if self._joint is not None:
            rate = np.mean([self._try_jointly(self._joint, states, heat, half) for half in (0, 1)])
            self._joint_scale *= np.exp(2 * (rate - 0.25)) if is_tuning else 1

    def leap(self, states: Floats) -> bool:
        """Whether a far higher peak lies near 0, as it may under a vague prior. If so, every particle goes there.

        It shrinks the Reals that the evidence has not narrowed. Particles that follow the posterior would gain so much
        by that less than once in a thousand searches.
        """
        if (block := self._hubs) is None:
            return False
        is_idle, best, count = self._is_idle(block.variables, states), self.log_weights().max(), states.shape[1]
        for _ in range(int(min(_LEAPS, _LEAP_WORK / self._simulation.cost) / count) + 1 if is_idle.any() else 0):
            shrinks = shrinking((len(is_idle), count), self._rng) * is_idle[:, None]
            self._try(block, states, states[block.variables] * np.exp(shrinks), shrinks.sum(axis=0) - _LEAP_GAIN, 1)
            if (logs := self.log_weights()).max() > best + _LEAP_GAIN:
                self.select(states, np.full(count, logs.argmax()))
                return True
        return False

    def hides_a_switch(self, states: Floats) -> bool:
        """Whether a rare value of a finite variable would fit far better, if only some vague Reals were nearer 0."""
        reals = self._hubs.variables if self._hubs else self.variables[:0]
        idle, count, usual = reals[self._is_idle(reals, states)], states.shape[1], np.quantile(self.log_weights(), 0.9)
        for switch in self._switches if len(idle) else ():
            values, size, trial = states[switch].astype(np.int64), self._simulation.sizes[switch], states.copy()
            trial[switch] = others = (values + self._rng.integers(1, size, count)) % size
            with suppress(Fault):
                least = np.maximum(self._log_weights_at(trial), usual) + _SWITCH_GAIN
                trial[idle] *= np.exp(shrinking((len(idle), count), self._rng))
                is_rare = np.bincount(values, minlength=size)[others] < _RARE * count
                if (is_rare & (self._log_weights_at(trial) > least)).any():
                    return True
        return False

    def _is_idle(self, reals: Ints, states: Floats) -> Mask:
        return _spreads(states[reals]) > self._prior_spreads[reals] / 3

    def _log_weights_at(self, states: Floats) -> Floats:
        simulation = self._simulation
        simulation.draw(simulation.steps(np.flatnonzero(self._is_function), in_order=True), states, self._rng)
        return simulation.log_weights(states)

    def _proposal(self, which: Ints, values: Floats) -> tuple[Floats, Floats, Mask]:
        """A step, or now and then a change of scale, which reaches across orders of magnitude; or another state."""
        rng, sizes, is_whole = self._rng, self._sizes[which, None], self._is_whole[which, None]
        noise, uniform = rng.standard_normal(values.shape), rng.random(values.shape)
        is_step = (uniform > 0.15) | is_whole
        steps = noise * self._scales[which, None]
        steps = np.where(is_whole, np.sign(steps) + np.trunc(steps), steps)
        stretch = noise * np.where(uniform < 0.05, 3, 0.5)
        with np.errstate(all="ignore"):
            proposal = np.where(is_step, values + steps, values * np.exp(stretch))
            # Now and then it stays, or a variable with two equal states would only alternate.
            other = (values + np.floor(uniform * (sizes - 0.9) + 0.9)) % sizes
        return np.where(sizes > 0, other, proposal), np.where(is_step | (sizes > 0), 0, stretch), is_step & (sizes == 0)

    def _try_jointly(self, block: Block, states: Floats, heat: float, half: int) -> float:
        """Every other particle steps along the difference of two that stay (differential evolution)."""
        values, rng = states[block.variables], self._rng
        count = values.shape[1] // 2
        first, second = 2 * rng.integers(count, size=(2, count)) + 1 - half
        lengths = np.where(rng.random(count) < 0.1, 1, self._joint_scale * np.exp(0.5 * rng.standard_normal(count)))
        values[:, half::2] += lengths * (values[:, first] - values[:, second])
        return float(self._try(block, states, values, np.zeros((1, 2 * count)), heat)[0, half::2].mean())

    def _try(self, block: Block, states: Floats, proposal: Floats, log_ratio: Floats, heat: float) -> Mask:
        simulation, before = self._simulation, states[block.changed]
        states[block.variables] = np.where(np.isfinite(proposal), proposal, before[: len(proposal)])
        is_inside, logs = np.ones((block.sums.shape[0], states.shape[1]), bool), []
        for step in block.own:
            if step.site.is_function:
                simulation.draw([step], states, self._rng)
                continue
            logs.append(scored([step], states))
            # What a variable's own CPD rules out is taken back before anything that reads it can find fault with it.
            rows, particles = np.nonzero(~np.isfinite(logs[-1]))
            if len(rows):
                is_inside[block.unit_of[step.factors[rows]], particles] = False
                states[block.changed] = np.where(is_inside[block.changed_units], states[block.changed], before)
        after = np.concatenate([*logs, scored(block.others, states)]).clip(IMPOSSIBLE, -IMPOSSIBLE)
        factors, earlier = block.scored, self._logs[block.scored]
        gain = block.sums @ ((after - earlier) * np.where(simulation.children[factors, None] < 0, heat, 1)) + log_ratio
        accepted = is_inside & (gain > -self._rng.standard_exponential(gain.shape))
        states[block.changed] = np.where(accepted[block.changed_units], states[block.changed], before)
        self._logs[factors] = np.where(accepted[block.unit_of[factors]], after, earlier)
        return accepted
