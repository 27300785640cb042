"""Markov chains for any hybrid network, started by annealing from the prior, which also estimates the total mass.

The particles live on islands. Resampling stays within an island, so each counts as one chain for the diagnostics.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from scipy.special import logsumexp, softmax

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints
from pgmdsl.continuous.moves import Moves
from pgmdsl.continuous.questions import Question, Statistics
from pgmdsl.continuous.simulation import Simulation, log_weights
from pgmdsl.continuous.weighting import CELL_SECONDS, Estimate, batch_size
from pgmdsl.infer.approximate.budget import Budget
from pgmdsl.infer.errors import NotConverged
from pgmdsl.infer.mixing import LEAST_EFFECTIVE_SIZE, MIXED_R_HAT, chain_diagnostics
from pgmdsl.infer.provenance import Provenance

_ISLANDS, _BATCHES = 8, 8
_POPULATION_CELLS = 2**18
_HASTE = 6.0  # seconds that a round may take, once the chains have mixed and given a few samples
_ENOUGH, _FEW = 40_000, 2_000  # effective samples
_MOST_HEATS = 400
_GOOD_MASS_ERROR, _MOST_MASS_ERROR, _MASS_SECONDS = 0.01, 0.25, 15.0
_NO_FIT = "no draw from the model fits the evidence: it is impossible, or too unlikely to sample"
_NO_FIT_HINT = "check that each value can arise; a Real that is observed needs a draw in its own CPD"


class Population:
    def __init__(self, simulation: Simulation, rng: np.random.Generator, budget: Budget, growth: int = 1) -> None:
        """`growth` multiplies the usual number of particles."""
        self._simulation, self._rng = simulation, rng
        self._budget = budget
        self._cost = len(simulation.known) + int(simulation.is_core[simulation.reads.first].sum())
        self._each = int(np.clip(_POPULATION_CELLS // self._cost // _ISLANDS // 2, 2, 256)) * 2 * growth
        self._rest = simulation.steps(np.flatnonzero(~simulation.is_core), in_order=True)
        self._moves, self._sweeps = Moves(simulation, rng), 0
        self._sweep_seconds = self._moves.seconds(_ISLANDS * self._each)
        self.states, log_share, self._share_error = self._possible_states()
        self._moves.start(self.states)
        self._log_masses = self._anneal() + log_share

    def _possible_states(self) -> tuple[Floats, float, float]:
        """Draws from the prior that the evidence allows, the log of their share, and its standard error."""
        simulation, wanted = self._simulation, _ISLANDS * self._each
        draws = simulation.steps(np.flatnonzero(simulation.is_core & (simulation.children >= 0)), in_order=True)
        weights, found, tried = simulation.steps(np.flatnonzero(simulation.children < 0)), list[Floats](), 0
        budget = self._budget.share(0.1)
        while (count := sum(each.shape[1] for each in found)) < wanted:
            if tried and not budget.spend(batch_size(self._cost) * self._cost * CELL_SECONDS):
                if count >= 2 * _ISLANDS:
                    break
                raise NotConverged(_NO_FIT, _NO_FIT_HINT)
            states = simulation.blank(batch_size(self._cost) if tried else wanted)
            simulation.draw(draws, states, self._rng)
            found.append(states[:, log_weights(weights, states) > -np.inf])
            tried += states.shape[1]
        picks = np.arange(wanted) * min(count, wanted) // wanted
        states = np.ascontiguousarray(np.concatenate(found, axis=1)[:, picks])
        return states, float(np.log(count / tried)), float(np.sqrt(1 / count - 1 / tried))

    def _anneal(self) -> Floats:
        heat, log_masses = 0.0, np.zeros(_ISLANDS)
        for steps_left in range(_MOST_HEATS, 0, -1):
            logs = self._moves.log_weights().reshape(_ISLANDS, -1)
            rise = _rise(logs, 1 - heat)
            # However uneven the weights, the heat must reach 1 in the steps that are left.
            rise = max(rise, heat ** (1 - 1 / steps_left) - heat) if steps_left > 1 else 1 - heat
            log_masses += logsumexp(rise * logs, axis=1) - np.log(self._each)
            totals = np.cumsum(softmax(rise * logs, axis=1))
            marks = (np.arange(self._each) + self._rng.random((_ISLANDS, 1))) / self._each + np.arange(_ISLANDS)[
                :, None
            ]
            self._moves.select(self.states, np.searchsorted(totals, marks.ravel()).clip(max=logs.size - 1))
            heat = 1.0 if rise >= 1 - heat else heat + rise
            for _ in range(4):
                self._sweep(heat, is_tuning=True)
            if heat == 1:
                break
        return log_masses

    def _sweep(self, heat: float = 1, is_tuning: bool = False) -> None:
        if not self._budget.spend(self._sweep_seconds):
            raise NotConverged("the time ran out before the chains had mixed", "allow more `--time`")
        progress.report(f"sampling: sweep {self._sweeps:,}")
        self._moves.sweep(self.states, heat, is_tuning)
        self._sweeps += 1

    @property
    def _mass_error(self) -> float:
        ratios = softmax(self._log_masses) * _ISLANDS
        of_islands = max(ratios.std(ddof=1), self._log_masses.std(ddof=1)) / np.sqrt(_ISLANDS)
        return float(np.hypot(of_islands, self._share_error))

    def mass(self) -> Estimate:
        """From a second, larger population, if this one's estimate is rough and there is time."""
        seconds = _MASS_SECONDS if self._mass_error < _MOST_MASS_ERROR else np.inf
        growth = min(seconds, self._budget.nominal / 2.5) / (self._sweeps * self._sweep_seconds)
        if (growth := np.nan_to_num(min(growth, (self._mass_error / _GOOD_MASS_ERROR) ** 2, 32))) >= 2:
            with suppress(NotConverged):
                return Population(self._simulation, self._rng, self._budget, int(growth))._mass()
        return self._mass()

    def _mass(self) -> Estimate:
        if not (error := self._mass_error) < _MOST_MASS_ERROR:
            message = f"independent runs disagree on the log of the total mass: its standard error is {error:.3g}"
            raise NotConverged(message, "observe more of the Reals, or ask about a part of the data")
        diagnostics = {"samples": self.states.shape[1], "chains": _ISLANDS, "standard_error": error}
        log_mass = float(logsumexp(self._log_masses) - np.log(_ISLANDS))
        return Estimate(np.empty(0), log_mass, Provenance("annealed importance", False, diagnostics))

    def estimate(self, statistics: Statistics) -> Estimate:
        """Rounds that double in length; all before the last are warm-up."""
        length, found, size = 2, None, 0
        while (seconds := (_BATCHES + 1) * length * self._sweep_seconds) < self._budget.nominal or length == 2:
            if found and size > (_ENOUGH if seconds < _HASTE else _FEW if seconds < 4 * _HASTE else 0):
                break
            try:
                last = self._estimate(statistics, length)
            except NotConverged:
                if found is None:
                    raise
                break
            r_hat, size = (last.provenance.diagnostics[key] for key in ("r_hat", "effective_sample_size"))
            found, length = last if r_hat < MIXED_R_HAT and size >= LEAST_EFFECTIVE_SIZE else None, 2 * length
        if found is None:
            message = f"the chains have not mixed: R-hat is {r_hat:.3g}, with {size:,} effective samples"
            raise NotConverged(message, "allow more `--time`; or break a symmetry, or tighten a vague prior")
        return found

    def _estimate(self, statistics: Statistics, length: int) -> Estimate:
        watched = self._moves.variables
        for _ in range(length):
            self._sweep(is_tuning=True)
        means, squares = self._round(statistics, watched, length)
        checked = np.r_[: statistics.plain, statistics.count : means.shape[2]]
        variances = (squares - means.mean(axis=(0, 1)) ** 2).clip(0)
        mixing = chain_diagnostics(means[:, :, checked], variances[checked])
        if not np.isfinite(variances[checked]).all():
            hint = "check that the model can be normalised, and that what is asked for has a mean"
            raise NotConverged("the draws run off to infinity", hint)
        samples = length * _BATCHES * self.states.shape[1]
        r_hat, size = mixing.r_hat.max(initial=1), min(mixing.effective_size.min(initial=samples), samples)
        diagnostics = {
            "samples": samples,
            "chains": _ISLANDS,
            "r_hat": float(r_hat),
            "effective_sample_size": round(size),
        }
        if statistics.plain:
            diagnostics["standard_error"] = float(mixing.standard_error[: statistics.plain].max())
        return Estimate(
            means.mean(axis=(0, 1))[: statistics.count], np.nan, Provenance("annealed Metropolis", False, diagnostics)
        )

    def _round(self, statistics: Statistics, watched: Ints, length: int) -> tuple[Floats, Floats]:
        """The means (island, batch, quantity) of the statistics and of the core, and their mean squares."""
        means = np.zeros((_ISLANDS, _BATCHES, statistics.count + len(watched)))
        squares, centre = np.zeros(means.shape[2]), self.states[watched, :1]
        for batch in range(_BATCHES):
            for states in self._draws(length):
                values = np.concatenate([statistics(states), states[watched] - centre])
                means[:, batch] += values.reshape(len(values), _ISLANDS, self._each).mean(axis=2).T / length
                squares += (values**2).mean(axis=1) / (length * _BATCHES)
        return means, squares

    def thinned(self, count: int) -> tuple[Floats, Provenance]:
        """(variable, draw). The chains run until they mix, and then as far apart as their draws stay correlated."""
        provenance = self.estimate(Statistics(Question(), self._simulation.sizes)).provenance
        apart = -(-provenance.diagnostics["samples"] // provenance.diagnostics["effective_sample_size"])
        self._budget = Budget(np.inf)
        rounds = [each.copy() for each in self._draws(count // self.states.shape[1] + 1, apart)]
        return self._rng.permutation(np.concatenate(rounds, axis=1), axis=1)[:, :count], provenance

    def _draws(self, count: int, apart: int = 1) -> Iterator[Floats]:
        for _ in range(count):
            for _ in range(apart):
                self._sweep()
            self._simulation.draw(self._rest, self.states, self._rng)
            yield self.states


def _rise(logs: Floats, most: float) -> float:
    """The greatest rise in heat, within a few percent, after which the weights stay fairly even."""
    low, high, apart = -700.0, np.log(most), logs - logs.max(axis=1, keepdims=True)

    def is_even(log_rise: float) -> bool:
        weights = np.exp(np.exp(log_rise) * apart)
        return bool((weights.mean(axis=1) ** 2 / (weights**2).mean(axis=1)).mean() > 0.75)

    if is_even(high):
        return most
    while high - low > 0.02:
        middle = (low + high) / 2
        low, high = (middle, high) if is_even(middle) else (low, middle)
    return float(np.exp(low))
