"""The local normalisers of components, worked out for the evidence at hand.

Each piece's normaliser is a table over its parents that are not observed. One run of the junction tree over all the
pieces side by side gives all the tables.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, offsets, owners, runs, sums_by
from pgmdsl.diagnostics import PgmError, counted, error, listing
from pgmdsl.infer import exact
from pgmdsl.infer.errors import ImpossibleEvidence, PlanTooLarge
from pgmdsl.limits import MOST_CELLS, MOST_VALUES
from pgmdsl.network.factors import FactorGroup, Factors, Role, append, freed, numbered, without
from pgmdsl.network.network import Network
from pgmdsl.query.failures import explained
from pgmdsl.query.pieces import find_pieces
from pgmdsl.query.relevance import needed_variables
from pgmdsl.query.situation import Situation

LogPartition: TypeAlias = Callable[[Factors, Ints], float]

_FLOOR = 1e-250  # below this a share may have lost digits, and its cell is boosted and tried again
_SMALL_TABLE = 256  # with none larger, it is quicker to make every table than to find which are needed
_NONE = np.empty(0, np.int32)


def normalised(
    situation: Situation,
    targets: Ints,
    memory: int | None,
    with_constants: bool = False,
    log_partition: LogPartition | None = None,
) -> Situation:
    """Only a query about the total mass needs the constants, such as the normaliser of a CRF whose inputs are known.

    `log_partition` finds those, and by default does so exactly.
    """
    if not situation.network.components:
        return situation
    normalisers = _Normalisers(
        situation.network, situation.factors, situation.states, situation.evidence.forced, memory
    )
    pieces, kept = normalisers.pieces, normalisers.everything
    if pieces.table_sizes.max(initial=0) > _SMALL_TABLE:
        kept = pieces.holding(needed_variables(situation, targets, pieces))
    with explained(situation, None):
        return situation._replace(factors=normalisers.applied(kept, with_constants, log_partition))


def fully_normalised(situation: Situation) -> Situation:
    """Right for any evidence, as an exported network must be."""
    if not situation.network.components:
        return situation
    states, forced = situation.only(()).states, situation.evidence.forced
    normalisers = _Normalisers(situation.network, situation.factors, states, forced, None)
    with explained(situation, None):
        return situation._replace(factors=normalisers.applied(normalisers.everything, with_constants=True))


def require_normalisers(network: Network) -> None:
    """A zero normaliser is an error whatever the evidence. A piece too wide for this is checked when it is queried."""
    if network.components and np.isneginf(network.factors.cells).any():
        with suppress(PlanTooLarge):
            _Normalisers(network, network.factors, np.full(len(network.sizes), -1), _NONE, None).require_nonzero()


def _constant(log_value: float) -> FactorGroup:
    one = np.zeros(1, np.int64)
    return FactorGroup(Role.POTENTIAL, np.empty((1, 0), np.int32), one, one, np.array([log_value], np.float64))


def _support(factors: Factors) -> Factors:
    """The network with every potential's positive values made 1."""
    is_potential, arities = factors.role == Role.POTENTIAL, np.diff(factors.scope_start)
    lengths = np.exp(sums_by(owners(arities), np.log(factors.sizes[factors.scope]), len(arities))).round()
    starts, room = factors.table_start[is_potential], len(factors.cells) + 1
    ends = starts + lengths[is_potential].astype(np.int64)
    is_log = np.cumsum(np.bincount(starts, minlength=room) - np.bincount(ends, minlength=room))[:-1] > 0
    return factors._replace(cells=np.where(is_log & (factors.cells > -np.inf), 0, factors.cells))


class _Normalisers:
    def __init__(self, network: Network, factors: Factors, states: Ints, forced: Ints, memory: int | None) -> None:
        self._network, self._factors, self._states, self._memory = network, factors, states, memory
        self.pieces = find_pieces(network, factors, states, forced)
        self._sizes = self.pieces.table_sizes
        self.everything = np.arange(len(self._sizes))

    def applied(self, kept: Ints, with_constants: bool, log_partition: LogPartition | None = None) -> Factors:
        """A piece that is not kept sums to one, so a uniform distribution stands in for it."""
        pieces, sizes, network = self.pieces, self._sizes[kept], self._network
        if sizes.max(initial=0) > MOST_VALUES or sizes.sum() > MOST_CELLS:
            raise self._too_wide(int(kept[sizes.argmax()]))
        with_parents, dropped = kept[sizes > 1], np.setdiff1d(self.everything, kept)
        tables = self._weights(with_parents, self._levelling(with_parents))
        groups = [self._in_the_network(tables)]
        if with_constants:
            uniform = np.append(pieces.untouched, pieces.originals[pieces.is_inside & np.isin(pieces.of_copy, dropped)])
            mass = self._log_mass(kept, tables, log_partition or partial(exact.log_partition, memory=self._memory))
            mass += np.log(network.sizes[uniform[uniform < network.named_count]]).sum()
            piece_of = owners(self._sizes[with_parents].astype(np.int64))
            groups.append(_constant(np.log(np.bincount(piece_of[tables.cells > -np.inf])).sum() - mass))
        return append(without(self._factors, pieces.potentials(dropped)), _NONE, groups)

    def _log_mass(self, kept: Ints, tables: FactorGroup, log_partition: LogPartition) -> float:
        factors, states = self.pieces.only(kept)
        try:
            return log_partition(append(factors, _NONE, [tables]), states)
        except ImpossibleEvidence as failure:
            raise self._zero_among(failure.variables) from None

    def _weights(self, which: Ints, logs: Floats) -> FactorGroup:
        starts = offsets(self._sizes[which].astype(np.int64))[:-1]
        return FactorGroup(Role.POTENTIAL, self.pieces.parent_scopes(which), np.arange(len(which)), starts, logs)

    def _levelling(self, which: Ints) -> Floats:
        """The weights under which every state of a piece's parents has the same mass; -inf if it cannot arise."""
        logs, is_checked = np.zeros(int(self._sizes[which].sum())), False
        while len(which):
            shares = self._shares(*self.pieces.only(which), self._weights(which, logs))
            if shares.min() < _FLOOR and not is_checked:
                logs[self._harmless_zeros(which)], is_checked = -np.inf, True
            logs = logs - np.log(shares.clip(min=_FLOOR))
            if shares[logs > -np.inf].min() >= _FLOOR:
                break
        return logs

    def _shares(self, factors: Factors, states: Ints, weights: FactorGroup) -> Floats:
        """For each piece, how its mass is shared among its parents' states, after these weights on them."""
        weighted = append(factors, np.empty(0, np.int32), [weights])
        try:
            return exact.marginals(*numbered(weighted, states.astype(np.int32), weights.scopes), self._memory)
        except ImpossibleEvidence as failure:
            raise self._zero_among(failure.variables) from None

    def require_nonzero(self) -> None:
        self._harmless_zeros(np.flatnonzero(self._sizes <= MOST_VALUES))

    def _harmless_zeros(self, which: Ints) -> Mask:
        """The cells whose normaliser is zero. Unless helpers among the parents rule a cell out, it is an error."""
        bounds = offsets(self._sizes[which].astype(np.int64))
        if not len(which):
            return np.zeros(0, bool)
        factors, states = self.pieces.only(which)
        is_zero = self._shares(_support(factors), states, self._weights(which, np.zeros(bounds[-1]))) == 0
        suspects = np.unique(owners(np.diff(bounds))[is_zero])
        cells = runs(bounds[suspects], np.diff(bounds)[suspects])
        for cell in cells[is_zero[cells] & self._can_arise(which[suspects], len(cells))][:1] if len(cells) else ():
            place = int(np.searchsorted(bounds, cell, "right")) - 1
            raise self._zero(int(which[place]), int(cell - bounds[place]))
        return is_zero

    def _can_arise(self, which: Ints, cell_count: int) -> Mask:
        """Which states of these pieces' parents follow from some values of the named variables."""
        factors, weights = self._factors, self._in_the_network(self._weights(which, np.zeros(cell_count)))
        if (weights.scopes < self._network.named_count).all():
            return np.ones(cell_count, bool)
        return self._shares(freed(factors, np.arange(self._network.named_count)), self._states, weights) > 0

    def _in_the_network(self, group: FactorGroup) -> FactorGroup:
        return group._replace(scopes=np.where(group.scopes < 0, -1, self.pieces.originals[group.scopes]))

    def _names(self, piece: int) -> tuple[str, list[int]]:
        """The piece's inside variables in words, and its unobserved parents."""
        pieces, network = self.pieces, self._network
        inside = pieces.originals[(pieces.of_copy == piece) & pieces.is_inside]
        names = listing(map(network.name_of, inside[inside < network.named_count][:1000].tolist()), 4)
        parents = pieces.originals[pieces.parents[pieces.of_copy[pieces.parents] == piece]]
        return names or "this component", parents.tolist()

    def _error(self, piece: int, message: str, hint: str) -> PgmError:
        return error(self._network.components[self.pieces.component[piece]].span, message, hint)

    def _too_wide(self, piece: int) -> PgmError:
        inside, parents = self._names(piece)
        message = f"the normaliser of {inside} depends on {counted(len(parents), 'unobserved variable')}"
        hint = "observe the component's inputs; for `loglik` after `given`, make them all `given`"
        return self._error(piece, f"{message}, too many for a table", hint)

    def _zero_among(self, copies: Ints) -> PgmError:
        pieces, factors = self.pieces, self.pieces.factors
        is_zero_alone = (np.diff(factors.scope_start) == 0) & np.isneginf(factors.cells[factors.table_start])
        return self._zero(
            int(pieces.of_copy[copies.min()] if len(copies) else pieces.of_factor[is_zero_alone][0]), None
        )

    def _zero(self, piece: int, cell: int | None) -> PgmError:
        (inside, parents), network = self._names(piece), self._network
        states = np.unravel_index(cell, network.sizes[parents]) if cell is not None and parents else ()
        named = [(parent, state) for parent, state in zip(parents, states) if parent < network.named_count]
        case = listing(f"{network.name_of(each)} = {network.block_of(each).states[state]}" for each, state in named)
        message = f"the factors give every value of {inside} weight zero{f' when {case}' if case else ''}"
        hint = "a component's normaliser is never zero: loosen a constraint, or move it outside"
        return self._error(piece, message, hint)
