"""Formulas whose numbers are all observed, as exact tables over their hidden finite variables."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, offsets
from pgmdsl.diagnostics import error
from pgmdsl.ground.builder import TooLarge
from pgmdsl.ground.formulas import Formula
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.limits import MOST_CELLS
from pgmdsl.network.factors import FactorGroup, Role, append, without
from pgmdsl.network.graph import Pairs
from pgmdsl.query.component_inputs import require_inputs
from pgmdsl.query.enumeration import Enumeration, copy_counts
from pgmdsl.query.relevance import ancestors
from pgmdsl.query.situation import Situation

_CHUNK = 2**16  # cells evaluated at a time, so that the temporary arrays stay in the cache
_MOST_CELLS_EACH = 2**20


class Live(NamedTuple):
    """The rows of a formula that an answer depends on."""

    formula: Formula
    factors: Ints  # each row's stand-in


class Needs(NamedTuple):
    """What some targets and the evidence depend on."""

    situation: Situation  # without the stand-ins of what is live
    live: list[Live]
    known: Floats  # (variable,): its number or state, NaN if hidden
    is_hidden_number: Mask
    is_needed: Mask  # (variable,)

    @property
    def is_finite(self) -> bool:
        return not self.is_hidden_number.any()


def needs_of(situation: Situation, targets: Ints) -> Needs:
    require_inputs(situation.network, situation.stand_ins)
    factors, states = situation.factors, situation.states
    known, is_number = np.where(states < 0, np.nan, states), np.zeros(len(states), bool)
    is_source = states >= 0
    is_source[targets] = True
    with_cpds = {cpd.attribute for cpd in situation.grounding.template.cpds}
    for attribute, block in situation.grounding.blocks.items():
        if block.shape:
            is_source[block.variables] |= is_source[block.elements(np.arange(block.size))].any(axis=1)
        if block.is_real and attribute not in with_cpds:
            is_source[block.variables] = True  # Nothing says that it integrates to one.
    is_needed, live, deleted = ancestors(factors, is_source), [], [np.empty(0, np.int64)]
    for block in (block for block in situation.network.blocks if block.is_real):
        elements = block.elements(np.arange(block.size))
        is_number[elements], is_needed[elements] = True, is_needed[block.variables, None]
    for first, group in situation.stand_ins:
        is_live = factors.role[first : first + len(group.scopes)] != Role.DELETED
        rows = np.flatnonzero(is_live if group.role == Role.POTENTIAL else is_live & is_needed[group.scopes[:, -1]])
        deleted.append(first + rows)
        for formula in group.stands_for if len(rows) and group.stands_for else ():
            live.append(Live(formula.on(rows), deleted[-1]))
            if formula.children is not None and formula.states is None:
                is_number[formula.children] = True
    known[is_number] = np.nan
    if situation.values is not None:
        np.copyto(known[: len(situation.values)], situation.values, where=~np.isnan(situation.values))
    rest = situation._replace(factors=without(factors, np.concatenate(deleted)), stand_ins=())
    return Needs(rest, live, known, is_number & is_needed & np.isnan(known), is_needed)


def is_finite(situation: Situation, targets: Ints) -> bool:
    """Whether no hidden number matters."""
    return not situation.has_reals or needs_of(situation, targets).is_finite


def with_likelihoods(situation: Situation, targets: Ints) -> Situation:
    """With tables in place of the stand-ins that matter. An observed number stays in the scope of its table."""
    if not situation.stand_ins:
        return situation
    needs = needs_of(situation, targets)
    if not needs.is_finite:
        name = situation.network.number_name(int(needs.is_hidden_number.argmax()))
        raise error(None, f"this takes a finite model, and {name} is continuous and unobserved", "observe it")
    return with_tables(needs.situation, likelihoods(needs, needs.live))


def with_tables(situation: Situation, groups: list[FactorGroup]) -> Situation:
    return situation._replace(factors=append(situation.factors, np.empty(0, np.int32), groups))


def likelihoods(needs: Needs, live: list[Live]) -> list[FactorGroup]:
    with faults_as_errors():
        return [group for each in live for group in _tables(each, needs)]


def _tables(live: Live, needs: Needs) -> Iterator[FactorGroup]:
    (formula, stand_ins), factors = live, needs.situation.factors
    count, scope = formula.frame.size, formula.scope
    members = scope.where(np.isnan(needs.known[scope.second]))
    counts = copy_counts(members, factors.sizes, count)
    if counts.max() > _MOST_CELLS_EACH or counts.sum() > MOST_CELLS:
        message = f"the unobserved finite variables that this reads have {counts.max():.3g} joint values"
        raise TooLarge(formula.value.span, message, "observe more of them, or give their total a finite attribute")
    is_leaf = formula.children is not None and formula.states is None
    starts = offsets(counts.astype(np.int64))
    cuts = np.unique(np.append(np.searchsorted(starts, np.arange(0, starts[-1], _CHUNK)), count)).tolist()
    for first, last in pairwise(cuts):
        own = slice(*np.searchsorted(members.first, (first, last)))
        copies = Enumeration(
            Pairs(members.first[own] - first, members.second[own]), last - first, factors.sizes, needs.known
        )
        logs = formula.log_factor(first + copies.piece_of, np.arange(copies.starts[-1]), copies.read)
        if is_leaf and formula.has_atoms_and_densities:
            logs = _atoms_first(formula, first, copies, logs)
        if (logs == np.inf).any():
            hint = "it lies at the very edge of what the distribution allows; move it inside"
            raise error(formula.value.span, "the density of an observed value is infinite", hint)
        leaves = factors.scope[factors.scope_start[stand_ins[first:last] + 1] - 1] if is_leaf else None
        yield copies.potentials(logs, leaves)


def _atoms_first(formula: Formula, first: int, copies: Enumeration, logs: Floats) -> Floats:
    """Where a Real has a probability in some copies of its row, its density in the others counts for nothing."""
    is_atom = formula.is_fixed(first + copies.piece_of, np.arange(len(logs)), copies.read) & (logs > -np.inf)
    return np.where(np.logical_or.reduceat(is_atom, copies.starts[:-1])[copies.piece_of] & ~is_atom, -np.inf, logs)
