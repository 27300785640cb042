"""Choosing an approximation: quadrature over a few Reals, exact draws, likelihood weighting, or chains.

A *switch* is a finite variable that the evidence depends on. One of its values may fit well only in a narrow range of
the Reals, which draws of both together would miss. So where the switches have few joint values, each *case* of them is
estimated apart, and weighed by its mass.
"""

from contextlib import suppress
from functools import cached_property, partial
from itertools import product

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.continuous.annealing import NoFit, Population
from pgmdsl.continuous.drawing import ExactDraws
from pgmdsl.continuous.independent import weighted
from pgmdsl.continuous.moves import Moves
from pgmdsl.continuous.polynomials import NotExact
from pgmdsl.continuous.quadrature import MOST_AXES, Quadrature
from pgmdsl.continuous.questions import Estimate, Question, Statistics, mixed
from pgmdsl.continuous.simulation import Simulation, batch_size
from pgmdsl.continuous.weights import evenness, normalised, resampled
from pgmdsl.diagnostics import error
from pgmdsl.infer.approximate.budget import Budget
from pgmdsl.infer.errors import NotConverged
from pgmdsl.infer.exact import is_possible
from pgmdsl.infer.provenance import Provenance
from pgmdsl.query.likelihoods import Needs
from pgmdsl.query.settings import Settings
from pgmdsl.query.situation import Situation

_PATIENCE = 60.0  # seconds, unless a time is given
_FEW_AXES = 2
_MOST_CASES, _NEGLIGIBLE_CASE = 16, 1e-6
_LEAST_SHARE = 0.02  # of the draws that likelihood weighting must keep
_MOST_EXACT_COST = 200_000  # cells for one exact draw beyond those of the network, as in a large mixture


class Sampling:
    def __init__(self, situation: Situation, needs: Needs, settings: Settings, deadline: float) -> None:
        self._situation, self._needs, self._settings = situation, needs, settings
        self._budget = Budget(settings.time or _PATIENCE, deadline)
        self._rng = np.random.default_rng(settings.seed)
        self._whole = Simulation(needs, settings.memory)

    def estimate(self, question: Question | None) -> Estimate:
        """With no question, of the mass."""
        if question is None and self._settings.method == "gibbs":
            raise NotConverged("Gibbs sampling gives no `logZ` or `loglik`", "use `auto` or `importance`")
        with np.errstate(over="ignore", invalid="ignore"):
            found = self._estimate(question)
        shown = (each[: 1 + question.wants_spread] for each in found.findings.moments) if question else ()
        if not all(np.isfinite(part).all() for each in shown for part in each):
            raise NotConverged("some draws are infinite, so there is no mean or sd", "ask for a probability, or a log")
        return found

    def draws(self, count: int) -> tuple[Floats, Provenance]:
        """(variable, draw)."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self._exact is not None:
                states = self._exact(count, self._rng) if count else self._whole.blank(0)
                provenance = Provenance("forward" if self._exact.is_forward else "junction tree and Gaussian")
            else:
                states, provenance = Population(self._whole, self._rng, self._budget).thinned(count)
        if not np.isfinite(states).all():
            raise error(None, "some draws are infinite", "a value overflows: narrow the distribution, or take its log")
        return states, provenance

    def _estimate(self, question: Question | None) -> Estimate:
        whole, (switches, cases) = self._whole, self._cases
        if found := self._integrated(whole, whole.random, _FEW_AXES, question):
            return found
        if question and (exact := self._exact):
            method, cost = "forward sampling" if exact.is_forward else "exact sampling", whole.cost + exact.cost
            statistics = Statistics(question, whole.sizes)
            return weighted(method, lambda n: (exact(n, self._rng), np.zeros(n)), cost, statistics, self._budget)
        if cases and (len(whole.random_core) - len(switches) <= MOST_AXES or self._can_weigh(whole)):
            return self._by_cases(question)
        if not cases and (found := self._without_chains(whole, question, 1)):
            return found
        population = Population(whole, self._rng, self._budget)
        is_hidden = population.moves.hides_a_switch(population.states)
        if cases and (is_hidden or len(np.unique(population.states[switches], axis=1).T) < len(cases)):
            return self._by_cases(question)
        if is_hidden:
            message = "the chains cannot weigh a finite value that fits only a narrow range of a vague Real"
            raise NotConverged(message, "narrow the priors of the Reals that finite variables switch on")
        return population.estimate(question) if question else population.mass()

    @cached_property
    def _exact(self) -> ExactDraws | None:
        with suppress(NotExact):
            if self._settings.method == "auto":
                draws = ExactDraws(self._situation, self._whole, self._settings.memory)
                return draws if draws.cost < 8 * self._whole.cost + _MOST_EXACT_COST else None
        return None

    @cached_property
    def _cases(self) -> tuple[Ints, list[Needs]]:
        """The switches; and unless they have too many joint values, the network with each that its tables allow."""
        whole, needs, cases = self._whole, self._needs, []
        drawn = whole.children[whole.random_core]
        switches = drawn[(whole.sizes[drawn] > 1) & (drawn < len(needs.known))]
        if self._settings.method == "auto" and 0 < np.log2(whole.sizes[switches]).sum() <= np.log2(_MOST_CASES):
            for values in product(*map(range, whole.sizes[switches])):
                known, states = needs.known.copy(), needs.situation.states.copy()
                known[switches] = states[switches] = values
                if is_possible(needs.situation.factors, states):
                    cases.append(needs._replace(situation=needs.situation._replace(states=states), known=known))
        return switches, cases

    def _by_cases(self, question: Question | None) -> Estimate:
        cases, parts = self._cases[1], list[Estimate | Population]()
        for case in (Simulation(needs, self._settings.memory) for needs in cases):
            with suppress(NoFit):
                found = self._integrated(case, case.random, _FEW_AXES, question)
                found = found or self._without_chains(case, question, 1 / len(cases))
                parts.append(found or Population(case, self._rng, self._budget))
        if not parts:
            raise NoFit
        estimates, shares = [], normalised(np.array([part.log_mass for part in parts]))[0]
        for left, (part, share) in enumerate(zip(parts, shares), -len(parts)):
            if isinstance(part, Population):
                part.budget = self._budget.share(-1 / left)
                is_rough = share < _NEGLIGIBLE_CASE
                part = part.glance(question) if is_rough else part.estimate(question) if question else part.mass()
            estimates.append(part)
        return mixed(estimates, question is None)

    def _without_chains(self, simulation: Simulation, question: Question | None, effort: float) -> Estimate | None:
        """Quadrature over three axes, or with something left to sample, comes only before chains."""
        if self._can_weigh(simulation):
            draw, statistics = partial(simulation.weighted_draws, self._rng), Statistics(question, simulation.sizes)
            return weighted("likelihood weighting", draw, simulation.cost, statistics, self._budget, effort)
        is_tried = len(simulation.random) <= min(len(simulation.random_core), _FEW_AXES)
        return None if is_tried else self._integrated(simulation, simulation.random_core, MOST_AXES, question)

    def _can_weigh(self, simulation: Simulation) -> bool:
        if not len(simulation.random_core):
            return bool(simulation.weighted_draws(self._rng, 1)[1][0] > -np.inf)
        count = max(batch_size(simulation.cost), 256)
        states, logs = simulation.weighted_draws(self._rng, count)
        if self._settings.method == "gibbs" or evenness(logs) <= max(_LEAST_SHARE, 50 / count):
            return False
        moves, states = Moves(simulation, self._rng), states[:, :4096].copy()
        moves.start(states)
        moves.select(states, resampled(logs[:4096], states.shape[1], self._rng))
        return not (moves.leap(states) or moves.hides_a_switch(states))

    def _integrated(self, simulation: Simulation, axes: Ints, most: int, question: Question | None) -> Estimate | None:
        is_continuous = simulation.per_factor([site.is_continuous for site in simulation.sites])
        if self._settings.method != "auto" or not 0 < len(axes) <= most or not is_continuous[axes].all():
            return None
        quadrature = Quadrature(simulation, axes, self._rng, self._budget.share(0.5))
        effort = 1 if simulation is self._whole else 1 / _MOST_CASES
        return quadrature.estimate(Statistics(question, simulation.sizes), effort)
