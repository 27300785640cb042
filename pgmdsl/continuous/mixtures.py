"""Conditional linear Gaussians, exactly: a Gaussian for each state of a piece's finite variables, and its mass."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints, Mask, offsets, owners, runs
from pgmdsl.continuous.linear import Linearised
from pgmdsl.continuous.pieces import Pieces
from pgmdsl.continuous.solutions import Improper, Solution
from pgmdsl.continuous.weights import pooled
from pgmdsl.diagnostics import PgmError, error
from pgmdsl.network.factors import numbered
from pgmdsl.network.graph import Pairs
from pgmdsl.query.likelihoods import Needs, likelihoods, with_tables
from pgmdsl.query.settings import Settings
from pgmdsl.query.situation import Situation

_NO_PAIRS = Pairs(np.empty(0, np.int64), np.empty(0, np.int64))


class Components(NamedTuple):
    """The Gaussians in the posteriors of some groups of numbers."""

    bounds: Ints  # (group + 1,)
    weights: Floats
    means: Floats  # (component, member)
    covariances: Floats  # (component, member, member)

    def moments(self) -> tuple[Floats, Floats]:
        return (self.means, self.covariances) if len(self.bounds) > len(self.means) else pooled(*self)

    def signs(self) -> Floats:
        """(group, 3): the chances that its one member is below, at and above 0."""
        if not len(self.means):
            return np.empty((0, 3))
        from scipy.special import ndtr

        sd = np.sqrt(self.covariances[:, 0])
        smooth = ndtr(self.means / np.where(sd > 0, sd, 1) * [-1, 0, 1]) * [1, 0, 1]
        chances = np.where(sd > 0, smooth, np.sign(self.means.round(12)) == [-1, 0, 1])
        return np.add.reduceat(self.weights[:, None] * chances, self.bounds[:-1])


class Mixture:
    """`groups` are arrays (group, member) of the numbers whose joint moments will be asked for."""

    def __init__(
        self, needs: Needs, settings: Settings, groups: Sequence[Ints] = (), is_loose: Mask | None = None
    ) -> None:
        self._needs, self._settings = needs, settings
        pairs = _pairs(groups, needs.is_hidden_number)
        self.pieces = pieces = Pieces(needs, pairs)
        self._linearised = Linearised(pieces, needs, np.zeros(len(needs.known), bool) if is_loose is None else is_loose)
        self.system = self._linearised.system()
        copies, which = pieces.copies.copies_of(pieces.piece_of[pairs.first])
        self._pairs = Pairs(*(pieces.unknowns(each[which], copies) for each in pairs))
        self.is_plain = bool((pieces.copies.counts == 1).all())

    @cached_property
    def solution(self) -> Solution:
        progress.report(f"factorising a Gaussian of {len(self.system.block_of):,} variables")
        try:
            return Solution(self.system, self._pairs, self._settings)
        except Improper as failure:
            raise self._improper(min(failure.unknown, len(self.system.block_of) - 1)) from None

    def _improper(self, unknown: int) -> PgmError:
        situation, variable = self._needs.situation, self.pieces.variable_of(unknown)
        name, span = situation.network.number_name(variable), None
        for formula in (formula for formula in self.pieces.formulas if variable in formula.scope.second):
            span = formula.value.span
        for attribute, block in situation.grounding.blocks.items():
            span = span or (attribute.span if block.is_real and block.holds(variable) else None)
        message = f"the Gaussian field cannot be normalised: its precision is not positive definite, as shows at {name}"
        hint = "observe the Real, or give it a CPD or a term like `feature -0.5 * X ** 2` that outweighs its couplings"
        return error(span, message, hint)

    @cached_property
    def situation(self) -> Situation:
        """The finite network that is left once the numbers are integrated out."""
        linearised, solution, copies = self._linearised, self.solution, self.pieces.copies
        logs = linearised.logs + solution.log_masses() + linearised.log_potentials(solution.mean)
        atoms = np.where(logs > -np.inf, linearised.atoms + solution.repeats, -np.inf)
        most = np.maximum.reduceat(atoms, copies.starts[:-1])[copies.piece_of]
        masses = copies.potentials(np.where((atoms == most) & (most >= 0), logs, -np.inf))
        return with_tables(self._needs.situation, [*likelihoods(self._needs, self.pieces.leaves), masses])

    def numbered(self, pieces: Ints) -> tuple[Situation, Ints]:
        """The finite network with a variable for each of these pieces, whose state is its copy."""
        situation = self.situation
        factors, states, variables = numbered(situation.factors, situation.states, self.pieces.copies.scopes[pieces])
        return situation._replace(factors=factors, states=states), variables

    def posterior(
        self, finite: Ints, groups: Sequence[Ints], marginals: Callable[[Situation, Ints], Floats]
    ) -> tuple[Floats, list[Components]]:
        """The marginals of some finite variables, and the components of the groups."""
        copies, is_asked = self.pieces.copies, np.zeros(len(self.pieces.copies.counts), bool)
        for group in groups:
            is_asked[self.pieces.piece_of[group[self._needs.is_hidden_number[group]]]] = True
        asked = np.flatnonzero(is_asked & (copies.counts > 1))
        situation, numbers = self.numbered(asked)
        found, weights = marginals(situation, np.append(finite, numbers)), np.ones(len(copies.piece_of))
        cut = len(found) - copies.counts[asked].sum()
        weights[copies.copies_of(asked)[0]] = found[cut:]
        return found[:cut], self._components(groups, weights)

    def _components(self, groups: Sequence[Ints], weights: Floats) -> list[Components]:
        """The covariances of all the groups come from one inversion."""
        found, places, wanted = [], [], [_NO_PAIRS]
        for group in groups:
            is_hidden = self._needs.is_hidden_number[group]
            pieces = np.where(is_hidden, self.pieces.piece_of[group], -1).max(axis=1)
            counts = np.where(pieces < 0, 1, self.pieces.copies.counts[pieces])
            copies, rows = runs(self.pieces.copies.starts[pieces.clip(0)], counts), owners(counts)
            is_hidden, unknowns = is_hidden[rows], self.pieces.unknowns(group[rows], copies[:, None])
            means = np.where(is_hidden, self.solution.mean[unknowns * is_hidden], self._needs.known[group[rows]])
            places.append(np.nonzero(is_hidden[:, :, None] & is_hidden[:, None, :]))
            wanted.append(Pairs(*(unknowns[places[-1][0], each] for each in places[-1][1:])))
            covariances = np.zeros((*means.shape, means.shape[1]))
            shares = np.where(pieces[rows] < 0, 1, weights[copies])
            found.append(Components(offsets(counts), shares, means, covariances))
        first, second = (np.concatenate(column) for column in zip(*wanted))
        entries = self.solution.covariances(np.minimum(first, second), np.maximum(first, second))
        entries = np.where(first == second, entries.clip(0), entries)
        for components, place in zip(found, places):
            components.covariances[place], entries = entries[: len(place[0])], entries[len(place[0]) :]
        return found


def _pairs(groups: Sequence[Ints], is_hidden: Mask) -> Pairs:
    """Each two hidden members of a group."""
    found = [_NO_PAIRS]
    for group in groups:
        first, second = (group[:, places].ravel() for places in np.triu_indices(group.shape[1], 1))
        found.append(Pairs(first, second).where(is_hidden[first] & is_hidden[second]))
    return Pairs(*(np.concatenate(column) for column in zip(*found)))
