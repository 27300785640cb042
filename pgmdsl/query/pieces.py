"""The instances of components, cut into pieces that share no inside variable and so are normalised apart."""

from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, offsets, owners, sums_by
from pgmdsl.infer.indexing import cells_at, children_of, scopes_of
from pgmdsl.infer.relevance import component_labels
from pgmdsl.network.factors import Factors, Role, cpd_of_each
from pgmdsl.network.network import Network
from pgmdsl.relational.keys import Groups, group_rows


class Pieces(NamedTuple):
    """All the pieces side by side as one network, each with its own copy of every variable that it holds."""

    factors: Factors
    states: Ints  # (copy,): the state of an observed parent, else -1; an inside variable is always summed over
    originals: Ints  # (copy,)
    is_inside: Mask  # (copy,)
    of_copy: Ints  # (copy,): its piece, ascending
    of_factor: Ints  # (factor,): its piece
    original_factors: Ints  # (factor,)
    component: Ints  # (piece,): which of the network's components it is from
    untouched: Ints  # the inside variables that no factor of their own instance holds

    @property
    def parents(self) -> Ints:
        """The copies that are unobserved parents."""
        return np.flatnonzero(~self.is_inside & (self.states < 0))

    @property
    def table_sizes(self) -> Floats:
        """(piece,): the combinations of its unobserved parents' states."""
        logs = sums_by(self.of_copy[self.parents], np.log(self.factors.sizes[self.parents]), len(self.component))
        return np.exp(logs.clip(max=600)).round()

    def parent_scopes(self, pieces: Ints) -> Ints:
        """For each of these pieces, in ascending order: the copies of its unobserved parents, then -1."""
        parents = self.parents[np.isin(self.of_copy[self.parents], pieces)]
        rows = np.searchsorted(pieces, self.of_copy[parents])
        places = np.arange(len(rows)) - np.searchsorted(rows, rows)
        scopes = np.full((len(pieces), places.max(initial=-1) + 1), -1, np.int32)
        scopes[rows, places] = parents
        return scopes

    def holding(self, is_wanted: Mask) -> Ints:
        """The pieces that have one of these variables inside."""
        return np.unique(self.of_copy[self.is_inside & is_wanted[self.originals]])

    def potentials(self, pieces: Ints | None = None) -> Ints:
        """The network's potentials that these pieces, or all, hold."""
        is_potential = self.factors.role == Role.POTENTIAL
        return self.original_factors[is_potential if pieces is None else is_potential & np.isin(self.of_factor, pieces)]

    def only(self, pieces: Ints) -> tuple[Factors, Ints]:
        """The network and its evidence, with the other pieces' factors deleted and their variables held still."""
        role = np.where(np.isin(self.of_factor, pieces), self.factors.role, Role.DELETED).astype(np.int8)
        states = np.where(np.isin(self.of_copy, pieces), self.states, 0).astype(np.int32)
        return self.factors._replace(role=role), states


class _Uses(NamedTuple):
    """Factors, each for one instance of a component, with their scopes end to end."""

    instance: Ints
    factor: Ints
    of_entry: Ints  # (entry,): which of these factors
    variable: Ints  # (entry,)

    def reads_inside(self, home: Ints) -> Mask:
        return home[self.variable] == self.instance[self.of_entry]


def _uses(factors: Factors, instance: Ints, factor: Ints) -> _Uses:
    scope, arities = scopes_of(factors, factor)
    return _Uses(instance, factor, owners(arities), scope)


def find_pieces(network: Network, factors: Factors, states: Ints, forced: Ints) -> Pieces:
    """A variable that is `forced` by an intervention counts as outside its component."""
    components, states = network.components, states.copy()
    first_instance = offsets(np.array([component.instances for component in components]))
    home = np.full(len(factors.sizes), -1)  # the instance that each variable lies inside
    for component, first in zip(components, first_instance):
        home[component.variables] = component.variable_instances + first
    home[forced] = -1
    instance = np.concatenate([each.factor_instances + first for each, first in zip(components, first_instance)])
    potentials = _uses(factors, instance, np.concatenate([component.factors for component in components]))
    uses = _with_inner_helpers(potentials, factors, network.named_count, home, states)
    is_inside = uses.reads_inside(home)
    of_factor = _connected(factors, uses, is_inside)
    copies = group_rows([of_factor.of_row[uses.of_entry], uses.variable], len(is_inside))
    originals, starts = uses.variable[copies.first], offsets(np.bincount(uses.of_entry, minlength=len(uses.factor)))
    role, tables, scope = factors.role[uses.factor], factors.table_start[uses.factor], copies.of_row.astype(np.int32)
    return Pieces(
        factors=Factors(factors.sizes[originals], role, starts, scope, tables, factors.cells),
        states=np.where(is_inside[copies.first], -1, states[originals]).astype(np.int32),
        originals=originals,
        is_inside=is_inside[copies.first],
        of_copy=of_factor.of_row[uses.of_entry[copies.first]],
        of_factor=of_factor.of_row,
        original_factors=uses.factor,
        component=np.searchsorted(first_instance, uses.instance[of_factor.first], "right") - 1,
        untouched=np.setdiff1d(np.flatnonzero(home >= 0), uses.variable[is_inside]),
    )


def _with_inner_helpers(potentials: _Uses, factors: Factors, named_count: int, home: Ints, states: Ints) -> _Uses:
    """Add the helpers that depend on an inside variable, and enter them in `home`.

    Any other helper is a parent, whose state is entered in `states` if all that it reads is known.
    """
    levels, cpd_of = [potentials], cpd_of_each(factors)
    while len((last := levels[-1]).factor):
        is_read = (last.variable >= named_count) & (cpd_of[last.variable] != last.factor[last.of_entry])
        instance, helper = last.instance[last.of_entry[is_read]], last.variable[is_read]
        once = group_rows([instance, helper], len(helper)).first
        levels.append(_uses(factors, instance[once], cpd_of[helper[once]]))
    kept = [(potentials.instance, potentials.factor)]
    for level in reversed(levels[1:]):
        is_inner = np.bincount(level.of_entry[level.reads_inside(home)], minlength=len(level.factor)) > 0
        kept.append((level.instance[is_inner], level.factor[is_inner]))
        home[children_of(factors, level.factor[is_inner])] = level.instance[is_inner]
        outer = level.factor[~is_inner & (factors.role[level.factor] == Role.FUNCTION)]
        cells = cells_at(factors, outer, states)
        states[children_of(factors, outer[cells >= 0])] = factors.cells[cells[cells >= 0]]
    instance, factor = (np.concatenate(column) for column in zip(*kept))
    once = group_rows([factor], len(factor)).first
    return _uses(factors, instance[once], factor[once])


def _connected(factors: Factors, uses: _Uses, is_inside: Mask) -> Groups:
    """Group the factors so that two that share an inside variable are together."""
    count, scope = len(uses.factor), uses.variable[is_inside]
    lengths = np.bincount(uses.of_entry[is_inside], minlength=count)
    bounds, kept = offsets(lengths), np.ones(count, np.bool_)
    labels = component_labels(factors._replace(scope_start=bounds, scope=scope), kept)
    of_factor = np.where(lengths > 0, np.append(labels[scope], 0)[bounds[:-1]], len(labels) + np.arange(count))
    return group_rows([of_factor], count)
