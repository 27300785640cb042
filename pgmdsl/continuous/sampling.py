"""Choosing an approximation: quadrature over a few Reals, exact draws, likelihood weighting, or chains."""

from functools import cached_property

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.continuous.annealing import Population
from pgmdsl.continuous.drawing import ExactDraws
from pgmdsl.continuous.polynomials import NotExact
from pgmdsl.continuous.quadrature import MOST_AXES, Quadrature
from pgmdsl.continuous.questions import Findings, Question, Statistics
from pgmdsl.continuous.simulation import Simulation, log_weights
from pgmdsl.continuous.weighting import Estimate, batch_size, weighted
from pgmdsl.diagnostics import error
from pgmdsl.infer.approximate.budget import Budget
from pgmdsl.infer.errors import NotConverged
from pgmdsl.infer.mixing import LEAST_EFFECTIVE_SIZE, effective_size
from pgmdsl.infer.provenance import Provenance
from pgmdsl.query.likelihoods import Needs
from pgmdsl.query.settings import Settings
from pgmdsl.query.situation import Situation

_PATIENCE = 60.0  # seconds, unless a time is given
_FEW_AXES = 2
_LEAST_SHARE = 0.02  # of the draws that likelihood weighting must keep
_MOST_EXACT_COST = 200_000  # cells for one exact draw beyond those of the network, as in a large mixture


class Sampling:
    def __init__(self, situation: Situation, needs: Needs, settings: Settings, deadline: float) -> None:
        self._situation, self._settings = situation, settings
        self._budget = Budget(settings.time or _PATIENCE, deadline)
        self._rng = np.random.default_rng(settings.seed)
        self._simulation = simulation = Simulation(needs, settings.memory)
        self._cost = simulation.cost
        self._draws = simulation.steps(np.flatnonzero(simulation.children >= 0), in_order=True)
        self._weights = simulation.steps(np.flatnonzero(simulation.children < 0))

    @cached_property
    def _exact(self) -> ExactDraws | None:
        if self._settings.method != "auto":
            return None
        try:
            draws = ExactDraws(self._situation, self._simulation, self._settings.memory)
        except NotExact:
            return None
        return draws if draws.cost < 8 * self._cost + _MOST_EXACT_COST else None

    def _weighted_draws(self, count: int) -> tuple[Floats, Floats]:
        states = self._simulation.blank(count)
        self._simulation.draw(self._draws, states, self._rng)
        return states, log_weights(self._weights, states)

    def _can_weigh(self) -> bool:
        if self._settings.method == "gibbs" and self._simulation.is_core[self._simulation.children >= 0].any():
            return False
        count = max(batch_size(self._cost), 256)
        return effective_size(self._weighted_draws(count)[1]) > max(_LEAST_SHARE * count, 50)

    def _population(self) -> Population:
        return Population(self._simulation, self._rng, self._budget)

    def _independent(self, statistics: Statistics, exact: ExactDraws | None) -> Estimate:
        if exact is None:
            estimate = weighted("likelihood weighting", self._weighted_draws, statistics, self._cost, self._budget)
        else:
            method, cost = "forward sampling" if exact.is_forward else "exact sampling", self._cost + exact.cost
            estimate = weighted(method, lambda n: (exact(n, self._rng), np.zeros(n)), statistics, cost, self._budget)
        if (size := estimate.provenance.diagnostics["effective_sample_size"]) < LEAST_EFFECTIVE_SIZE:
            raise NotConverged(f"the time ran out after {size} effective samples", "allow more `--time`")
        return estimate

    def _integrated(self, axes: Ints, most: int, statistics: Statistics) -> Estimate | None:
        simulation = self._simulation
        is_continuous = simulation.per_factor([site.is_continuous for site in simulation.sites])
        if self._settings.method != "auto" or not 0 < len(axes) <= most or not is_continuous[axes].all():
            return None
        return Quadrature(simulation, axes, self._rng, self._budget.share(0.5)).estimate(statistics)

    def _without_chains(self, statistics: Statistics, may_draw_exactly: bool) -> Estimate | None:
        """Quadrature is first if nothing is left to sample and the axes are few. Otherwise it only replaces chains."""
        random = self._simulation.random
        if found := self._integrated(random, _FEW_AXES, statistics):
            return found
        if (exact := self._exact if may_draw_exactly else None) or self._can_weigh():
            return self._independent(statistics, exact)
        core = random[self._simulation.is_core[random]]
        return self._integrated(core, MOST_AXES, statistics) if len(random) > min(len(core), _FEW_AXES) else None

    def findings(self, question: Question) -> tuple[Findings, Provenance]:
        statistics = Statistics(question, self._simulation.sizes)
        with np.errstate(over="ignore", invalid="ignore"):
            estimate = self._without_chains(statistics, True) or self._population().estimate(statistics)
        if not np.isfinite(estimate.means[statistics.numbers]).all():
            raise NotConverged("some draws are infinite, so there is no mean or sd", "ask for a probability, or a log")
        return statistics.findings(estimate.means), estimate.provenance

    def log_mass(self) -> tuple[float, Provenance]:
        if self._settings.method == "gibbs":
            raise NotConverged("Gibbs sampling gives no `logZ` or `loglik`", "use `auto` or `importance`")
        statistics = Statistics(Question(), self._simulation.sizes)
        with np.errstate(over="ignore", invalid="ignore"):
            estimate = self._without_chains(statistics, False) or self._population().mass()
        return estimate.log_mass, estimate.provenance

    def draws(self, count: int) -> tuple[Floats, Provenance]:
        """(variable, draw)."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self._exact is not None:
                states = self._exact(count, self._rng) if count else self._simulation.blank(0)
                provenance = Provenance("forward" if self._exact.is_forward else "junction tree and Gaussian")
            else:
                states, provenance = self._population().thinned(count)
        if not np.isfinite(states).all():
            raise error(None, "some draws are infinite", "a value overflows: narrow the distribution, or take its log")
        return states, provenance
