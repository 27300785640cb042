"""Markov chains for any hybrid network, started by annealing from the prior, which also estimates the total mass.

The particles live on islands. Resampling stays within an island, so each counts as one chain for the diagnostics.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints
from pgmdsl.continuous.moves import IMPOSSIBLE, Moves
from pgmdsl.continuous.questions import Estimate, Question, Statistics
from pgmdsl.continuous.simulation import CELL_SECONDS, Simulation, batch_size
from pgmdsl.continuous.weights import evenness, greatest, normalised, resampled
from pgmdsl.infer.approximate.budget import Budget
from pgmdsl.infer.errors import NotConverged
from pgmdsl.infer.mixing import LEAST_EFFECTIVE_SIZE, MIXED_R_HAT, chain_diagnostics
from pgmdsl.infer.provenance import Provenance

_ISLANDS, _BATCHES = 8, 8
_POPULATION_CELLS = 2**18
_HASTE = 6.0  # seconds that a round may take, once the chains have mixed and given a few samples
_ENOUGH, _FEW = 40_000, 2_000  # effective samples
_MOST_HEATS, _SETTLING = 400, 60
_GOOD_MASS_ERROR, _MOST_MASS_ERROR, _MASS_SECONDS = 0.01, 0.25, 15.0
_MOST_PENALTY = 30  # for each factor that is zero, in log weight


class NoFit(NotConverged):
    def __init__(self) -> None:
        message = "no draw from the model fits the evidence: it is impossible, or too unlikely to sample"
        super().__init__(message, "check that each value can arise; an observed Real needs a draw in its own CPD")


class Population:
    def __init__(self, simulation: Simulation, rng: np.random.Generator, budget: Budget, growth: int = 1) -> None:
        """`growth` multiplies the usual number of particles."""
        self._simulation, self._rng, self.budget = simulation, rng, budget
        self._cost = len(simulation.known) + int(simulation.is_core[simulation.reads.first].sum())
        self._each = int(np.clip(_POPULATION_CELLS // self._cost // _ISLANDS // 2, 2, 256)) * 2 * growth
        self._rest = simulation.steps(np.flatnonzero(~simulation.is_core), in_order=True)
        self.states = self._from_prior(_ISLANDS * self._each)
        if not len(simulation.random_core):
            raise NoFit
        self.moves, self._sweeps = Moves(simulation, rng), 0
        self._sweep_seconds = self.moves.seconds(_ISLANDS * self._each)
        log_share, share_error = self._start()
        ratios, log_total = normalised(log_masses := self._anneal())
        of_islands = max((ratios * _ISLANDS).std(ddof=1), log_masses.std(ddof=1)) / np.sqrt(_ISLANDS)
        self.log_mass = float(log_total + log_share - np.log(_ISLANDS))
        self._mass_error = float(np.hypot(of_islands, share_error))
        if self.moves.leap(self.states):
            self._mass_error = np.inf  # It is the mass of a lesser peak.
            for _ in range(_SETTLING):
                self._sweep(is_tuning=True)

    def _from_prior(self, count: int) -> Floats:
        states = self._simulation.blank(count)
        self._simulation.draw(self._simulation.drawing_core, states, self._rng)
        return states

    def _start(self) -> tuple[float, float]:
        """Keeps the draws that the evidence allows, and returns the log of their share with its standard error.

        If they are too rare, all are kept. Annealing then brings the factors that are zero in by degrees.
        """
        self.moves.start(self.states)
        zeros, wanted = np.round(self.moves.log_weights() / IMPOSSIBLE), self.states.shape[1]
        found, tried, size = [self.states[:, zeros < 1]], wanted, batch_size(self._cost)
        budget = self.budget.share(0.1 if np.median(zeros) < 2 else 0.002)
        while sum(each.shape[1] for each in found) < wanted and budget.spend(size * self._cost * CELL_SECONDS):
            states, tried = self._from_prior(size), tried + size
            found.append(states[:, self._simulation.log_weights(states) > -np.inf])
        if (count := sum(each.shape[1] for each in found)) < 2 * _ISLANDS or tried == wanted == count:
            return 0.0, 0.0
        self.states[:] = np.concatenate(found, axis=1)[:, np.arange(wanted) * min(count, wanted) // wanted]
        self.moves.start(self.states)
        return float(np.log(count / tried)), float(np.sqrt(1 / count - 1 / tried))

    def _anneal(self) -> Floats:
        """Returns the log mass that each island finds."""
        heat, log_masses = 0.0, np.zeros(_ISLANDS)
        for steps_left in range(_MOST_HEATS, 0, -1):
            logs = self.moves.log_weights().reshape(_ISLANDS, -1)
            fits, penalty = logs.max(axis=1).min() > IMPOSSIBLE / 2, -heat * IMPOSSIBLE
            if not fits and (penalty > _MOST_PENALTY or steps_left == 1):
                raise NoFit
            rise = _rise(logs, 1 - heat if fits else -1 / IMPOSSIBLE)
            if penalty > _MOST_PENALTY or steps_left == 1:  # However uneven the weights, the heat must reach 1.
                rise = max(rise, heat ** (1 - 1 / steps_left) - heat)
            log_masses += normalised(rise * logs)[1] - np.log(self._each)
            self.moves.select(self.states, resampled(rise * logs, self._each, self._rng))
            heat = 1.0 if rise >= 1 - heat else heat + rise
            for _ in range(4):
                self._sweep(heat, is_tuning=True)
            if heat == 1:
                break
        return log_masses

    def _sweep(self, heat: float = 1, is_tuning: bool = False) -> None:
        if not self.budget.spend(self._sweep_seconds):
            raise NotConverged("the time ran out before the chains had mixed", "allow more `--time`")
        progress.report(f"sampling: sweep {self._sweeps:,}")
        self.moves.sweep(self.states, heat, is_tuning)
        self._sweeps += 1

    def mass(self) -> Estimate:
        """From a second, larger population, if this one's estimate is rough and there is time."""
        seconds, best = _MASS_SECONDS if self._mass_error < _MOST_MASS_ERROR else np.inf, self
        growth = min(seconds, self.budget.nominal / 2.5) / (self._sweeps * self._sweep_seconds)
        if (growth := min(growth, (self._mass_error / _GOOD_MASS_ERROR) ** 2, 32)) >= 2 and self._mass_error < np.inf:
            with suppress(NotConverged):
                best = Population(self._simulation, self._rng, self.budget, int(growth))
        if not (error := best._mass_error) < _MOST_MASS_ERROR:
            message = f"independent runs disagree on the log of the total mass: its standard error is {error:.3g}"
            raise NotConverged(message, "observe more of the Reals, or ask about a part of the data")
        return best.glance(None)

    def glance(self, question: Question | None) -> Estimate:
        """From the particles as they are."""
        statistics = Statistics(question, self._simulation.sizes)
        self._simulation.draw(self._rest if question else [], self.states, self._rng)
        diagnostics = {"samples": self.states.shape[1], "chains": _ISLANDS, "standard_error": self._mass_error}
        findings = statistics.findings(statistics(self.states).mean(axis=1))
        return Estimate(
            findings, self.log_mass, self._mass_error, Provenance("annealed importance", False, diagnostics)
        )

    def estimate(self, question: Question | None) -> Estimate:
        """Rounds that double in length; all before the last are warm-up."""
        statistics, length, found, size = Statistics(question, self._simulation.sizes), 2, None, 0
        while (seconds := (_BATCHES + 1) * length * self._sweep_seconds) < self.budget.nominal or length == 2:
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
        watched = self.moves.variables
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
        findings = statistics.findings(means.mean(axis=(0, 1))[: statistics.count])
        return Estimate(
            findings, self.log_mass, self._mass_error, Provenance("annealed Metropolis", False, diagnostics)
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
        provenance = self.estimate(None).provenance
        apart = -(-provenance.diagnostics["samples"] // provenance.diagnostics["effective_sample_size"])
        self.budget = Budget(np.inf)
        rounds = [each.copy() for each in self._draws(count // self.states.shape[1] + 1, apart)]
        return self._rng.permutation(np.concatenate(rounds, axis=1), axis=1)[:, :count], provenance

    def _draws(self, count: int, apart: int = 1) -> Iterator[Floats]:
        for _ in range(count):
            for _ in range(apart):
                self._sweep()
            self._simulation.draw(self._rest, self.states, self._rng)
            yield self.states


def _rise(logs: Floats, most: float) -> float:
    """The greatest rise in heat after which the weights stay fairly even."""
    apart = logs - logs.max(axis=1, keepdims=True)
    return greatest(lambda rise: bool(evenness(rise * apart).mean() > 0.75), 1e-304, most)
