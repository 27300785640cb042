"""Copies of some pieces of a network, one for each joint state of the hidden finite variables that a piece holds."""

from functools import cached_property

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, owners, places_in_runs, runs
from pgmdsl.network.factors import FactorGroup, Role
from pgmdsl.network.graph import Pairs


def copy_counts(members: Pairs, sizes: Ints, count: int) -> Floats:
    """For each piece, given (piece, variable) once each. They are floats, since they may be huge."""
    return np.round(np.exp(np.bincount(members.first, np.log(sizes[members.second]), count).clip(max=230)))


class Enumeration:
    """`members` is (piece, hidden finite variable), sorted. `known` has each variable's number or state, or NaN."""

    def __init__(self, members: Pairs, count: int, sizes: Ints, known: Floats) -> None:
        lengths = np.bincount(members.first, minlength=count)
        self.scopes = np.full((count, lengths.max(initial=0)), -1, np.int32)
        self.scopes[members.first, runs(np.zeros(count, np.int64), lengths)] = members.second
        self._sizes, self._known = np.where(self.scopes < 0, 1, sizes[self.scopes]).astype(np.int64), known
        self.counts = self._sizes.prod(axis=1)
        self.starts = offsets(self.counts)
        self.piece_of = owners(self.counts)

    @cached_property
    def _members(self) -> list[tuple[Ints, Ints]]:
        """For each place of the scopes, the variable and its state in each copy."""
        found, rest = [], places_in_runs(self.counts).astype(np.int32)
        for variables, sizes in zip(self.scopes.T[::-1], self._sizes.T[::-1]):
            rest, states = np.divmod(rest, np.repeat(sizes.astype(np.int32), self.counts))
            found.append((np.repeat(variables, self.counts), states))
        return found

    def read(self, variables: Ints, copies: Ints) -> Floats:
        values = self._known[variables]
        if np.isnan(values).any():
            for members, states in self._members:
                np.copyto(values, states[copies], where=members[copies] == variables)
        return values

    def copies_of(self, pieces: Ints) -> tuple[Ints, Ints]:
        """Every copy of each of these pieces, and which of them it is a copy of."""
        counts = self.counts[pieces]
        return runs(self.starts[pieces], counts), owners(counts)

    def potentials(self, logs: Floats, beside: Ints | None = None) -> FactorGroup:
        """A factor for each piece, from a log for each copy. `beside` adds a variable with one state to each scope."""
        scopes = self.scopes if beside is None else np.column_stack([self.scopes, beside]).astype(np.int32)
        return FactorGroup(Role.POTENTIAL, scopes, np.arange(len(self.counts)), self.starts[:-1], logs)
