"""Independent draws from the posterior, where the evidence bears only on conditional linear Gaussians."""

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.continuous.mixtures import Mixture
from pgmdsl.continuous.polynomials import NotExact
from pgmdsl.continuous.simulation import Simulation
from pgmdsl.ground.builder import TooLarge
from pgmdsl.infer.errors import PlanTooLarge
from pgmdsl.infer.sampling import Sampler
from pgmdsl.query.engines import completed
from pgmdsl.query.likelihoods import likelihoods, needs_of, with_tables
from pgmdsl.query.settings import Settings
from pgmdsl.query.situation import Situation

_NO_TARGETS = np.empty(0, np.int64)
_CHUNK = 2**22  # cells of Gaussian draws at a time


class ExactDraws:
    """The finite part comes from a junction tree, then the Gaussian that it selects, then the rest forward."""

    def __init__(self, situation: Situation, simulation: Simulation, memory: int | None) -> None:
        self._simulation, needs = simulation, needs_of(situation, _NO_TARGETS)
        self._finite = np.flatnonzero(needs.is_needed & np.isnan(needs.known) & ~needs.is_hidden_number)
        try:
            self._mixture = None if needs.is_finite else Mixture(needs, Settings(memory=memory))
            if self._mixture is None:
                finite, self._numbers = with_tables(needs.situation, likelihoods(needs, needs.live)), _NO_TARGETS
            else:
                finite, self._numbers = self._mixture.numbered(np.arange(len(self._mixture.pieces.copies.counts)))
            finite = completed(finite, np.append(self._finite, self._numbers), memory)
            self._sampler = Sampler(finite.factors, finite.states, memory)
        except (PlanTooLarge, TooLarge):
            raise NotExact(None, "its finite part is too large") from None
        is_done = np.pad(needs.is_needed, (0, len(simulation.known) - len(needs.known)))
        rest = np.flatnonzero((simulation.children >= 0) & ~is_done[simulation.children])
        self._rest = simulation.steps(rest, in_order=True)
        self.is_forward = not is_done[np.isnan(simulation.known)].any()
        self.cost = len(finite.states) + (0 if self._mixture is None else 4 * len(self._mixture.system.block_of))

    def __call__(self, count: int, rng: np.random.Generator) -> Floats:
        states = self._simulation.blank(count)
        if not self.is_forward:
            finite = self._sampler.draw(count, rng).states
            states[self._finite] = finite[self._finite]
            if self._mixture is not None:
                self._add_numbers(self._mixture, states, finite[self._numbers], rng)
        self._simulation.draw(self._rest, states, rng)
        return states

    def _add_numbers(self, mixture: Mixture, states: Floats, choices: Ints, rng: np.random.Generator) -> None:
        pieces, length = mixture.pieces, max(1, _CHUNK // len(mixture.system.block_of))
        own = pieces.piece_of[pieces.variables]
        for start in range(0, states.shape[1], length):
            copies = pieces.copies.starts[own, None] + choices[own, start : start + length]
            draws = mixture.solution.draws(copies.shape[1], rng)
            unknowns = pieces.unknowns(pieces.variables[:, None], copies)
            states[pieces.variables, start : start + length] = np.take_along_axis(draws, unknowns, axis=0)
