"""The graph that users see: named variables, joined through whatever helper variables lie between them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Ints, Mask, owners, runs
from pgmdsl.network.factors import Factors, Role, cpd_of_each
from pgmdsl.network.network import Network

_LOW_BITS = 32


class Pairs(NamedTuple):
    """Two columns of equal length."""

    first: Ints
    second: Ints

    def where(self, mask: Mask) -> "Pairs":
        return Pairs(self.first[mask], self.second[mask])

    def rows(self) -> list[tuple[int, int]]:
        return list(zip(self.first.tolist(), self.second.tolist()))


def distinct(*parts: Pairs) -> Pairs:
    """The pairs of all the parts, sorted, and each once."""
    keys = _distinct_values(np.concatenate([np.empty(0, np.int64), *map(_packed, parts)]))
    return Pairs(keys >> _LOW_BITS, _low_half(keys))


def _packed(pairs: Pairs) -> Ints:
    keys = pairs.first.astype(np.int64)
    keys <<= _LOW_BITS
    keys |= pairs.second
    return keys


def _low_half(keys: Ints) -> Ints:
    return keys & ((1 << _LOW_BITS) - 1)


def _distinct_values(values: Ints) -> Ints:
    """Several times as fast as `np.unique`, which hashes."""
    values = np.sort(values)
    return values[np.diff(values, prepend=-1) != 0]


class Graph:
    """A *real* factor is a potential, or the CPD of a named variable. Deleted factors join nothing."""

    def __init__(self, factors: Factors, named_count: int) -> None:
        self.factors = factors
        self.named_count = named_count

    @cached_property
    def _cpd_of(self) -> Ints:
        return cpd_of_each(self.factors)

    @cached_property
    def _uses(self) -> Ints:
        """Every (variable, factor that holds it), packed and sorted."""
        keys = _packed(Pairs(self.factors.scope, owners(np.diff(self.factors.scope_start))))
        keys.sort()
        return keys

    def children_of(self, factors: Ints) -> Ints:
        """The child of each factor, or -1 if it has none."""
        children, is_conditional = np.full(len(factors), -1), self.factors.role[factors] <= Role.FUNCTION
        children[is_conditional] = self.factors.scope[self.factors.scope_start[factors[is_conditional] + 1] - 1]
        return children

    def cpds(self, variables: Ints) -> Pairs:
        """(variable, its CPD), for those that have one."""
        cpds = self._cpd_of[variables]
        return Pairs(variables, cpds).where(cpds >= 0)

    def inputs(self, owned: Pairs) -> Pairs:
        """For each (owner, factor): (owner, named variable that the factor reads). A CPD does not read its child."""
        found = []
        while len(owned.first):
            starts = self.factors.scope_start[owned.second]
            is_conditional = self.factors.role[owned.second] != Role.POTENTIAL
            lengths = self.factors.scope_start[owned.second + 1] - starts - is_conditional
            read = Pairs(np.repeat(owned.first, lengths), self.factors.scope[runs(starts, lengths)])
            found.append(read.where(read.second < self.named_count))
            helpers = distinct(read.where(read.second >= self.named_count))
            owned = Pairs(helpers.first, self._cpd_of[helpers.second])
        return distinct(*found)

    def scopes(self, factors: Ints) -> Pairs:
        """(factor, named variable that it reads)."""
        return self.inputs(Pairs(factors, factors))

    def parents(self, variables: Ints) -> Pairs:
        """(variable, real parent)."""
        return self.inputs(self.cpds(variables))

    def readers(self, variables: Ints) -> Pairs:
        """(variable, real factor that reads it)."""
        found, reached = [], Pairs(variables, variables.astype(np.int64))
        while len(reached.first):
            starts = np.searchsorted(self._uses, reached.second << _LOW_BITS)
            lengths = np.searchsorted(self._uses, (reached.second + 1) << _LOW_BITS) - starts
            uses = Pairs(np.repeat(reached.first, lengths), _low_half(self._uses[runs(starts, lengths)]))
            children = self.children_of(uses.second)
            is_read = (self.factors.role[uses.second] != Role.DELETED) & (
                children != np.repeat(reached.second, lengths)
            )
            found.append(uses.where(is_read & (children < self.named_count)))
            reached = distinct(Pairs(uses.first, children).where(is_read & (children >= self.named_count)))
        return distinct(*found)

    def links(self, variables: Ints) -> tuple[Pairs, Pairs, Pairs]:
        """(variable, parent), (variable, child) and (variable, another that shares a potential with it)."""
        readers = self.readers(variables)
        children = Pairs(readers.first, self.children_of(readers.second))
        sharers = self.inputs(readers.where(children.second < 0))
        return (
            self.parents(variables),
            children.where(children.second >= 0),
            sharers.where(sharers.first != sharers.second),
        )


def real_parents(network: Network, variable: int) -> Ints:
    """The named variables that this one's CPD reads, in ascending order."""
    return Graph(network.factors, network.named_count).parents(np.array([variable])).second


def cliques(scopes: Pairs) -> Pairs:
    """Each two variables that share a scope, the lower first. `scopes` is sorted."""
    places = np.arange(len(scopes.first))
    later = np.searchsorted(scopes.first, scopes.first, "right") - places - 1
    return distinct(Pairs(np.repeat(scopes.second, later), scopes.second[runs(places + 1, later)]))


class Neighbourhood(NamedTuple):
    variables: Ints  # ascending
    is_sampled: bool  # whether some that lie within the radius were left out


def neighbourhood(graph: Graph, centre: Ints, radius: int, most: int, kinds: Ints, sample: int) -> Neighbourhood:
    """The variables within `radius` edges of the centre. It stops growing once it has more than `most`.

    Where the next ring would not fit, each variable brings only `sample` neighbours of each kind. A kind is a run of
    ids, and `kinds` are where the runs start.
    """
    variables = ring = _distinct_values(centre.astype(np.int64))
    is_sampled = False
    for _ in range(radius):
        if not len(ring) or len(variables) > most:
            break
        links = distinct(*graph.links(ring))
        links = links.where(~np.isin(links.second, variables))
        ring = _distinct_values(links.second)
        if len(variables) + len(ring) > most:
            ring, is_sampled = _distinct_values(_first_of_each_kind(links, kinds, sample)), True
        variables = np.sort(np.concatenate([variables, ring]))
    return Neighbourhood(variables, is_sampled)


def _first_of_each_kind(links: Pairs, kinds: Ints, sample: int) -> Ints:
    keys = _packed(Pairs(links.first, np.searchsorted(kinds, links.second, "right")))
    return links.second[np.arange(len(keys)) - np.searchsorted(keys, keys) < sample]


def parts_of(network: Network, factors: Ints) -> Ints:
    """Which of the network's parts each factor came from."""
    return np.searchsorted(network.part_bounds, factors, "right") - 1
