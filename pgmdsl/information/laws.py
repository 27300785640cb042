"""A distribution as ground factors and their evidence, and the same with some of its variables summed out."""

from typing import NamedTuple

import numpy as np

from pgmdsl.analysis.potentials import group_of, groups_of, potentials_in
from pgmdsl.arrays import Ints, Mask, offsets, owners
from pgmdsl.infer.indexing import children_of, scopes_of
from pgmdsl.infer.problem import Goal, reduce
from pgmdsl.information.clumps import Copies, distinct_clumps
from pgmdsl.information.merging import MergingSummer
from pgmdsl.network.factors import FactorGroup, Factors, Role, append, numbered, without

MOST_SUMMED_CELLS = 2**22  # in a table that summing out makes


class Law(NamedTuple):
    factors: Factors
    states: Ints  # int32 (variable,): -1 where it is open

    def cell_count(self, variables: Ints) -> float:
        """Of the joint of these variables."""
        with np.errstate(over="ignore"):
            return float(self.factors.sizes[variables].prod(dtype=np.float64))

    def extended(self, sizes: Ints, groups: list[FactorGroup]) -> "Law":
        """With more open variables, and more factors."""
        states = np.concatenate([self.states, np.full(len(sizes), -1, np.int32)])
        return Law(append(self.factors, sizes.astype(np.int32), groups), states)

    def numbered(self, scopes: Ints) -> tuple["Law", Ints]:
        """With a new variable for each row of `scopes`, whose posterior is that row's joint. -1 pads a row."""
        factors, states, joints = numbered(self.factors, self.states, scopes)
        return Law(factors, states), joints


def padded(scope: Ints, lengths: Ints) -> Ints:
    """Scopes that lie end to end, as rows that -1 pads."""
    rows, scopes = owners(lengths), np.full((len(lengths), lengths.max(initial=0)), -1, np.int32)
    scopes[rows, np.arange(len(scope)) - offsets(lengths)[rows]] = scope
    return scopes


class Parted(NamedTuple):
    """A law without the factors that cannot bear on some kept variables. Variables that it then lacks are fixed.

    A variable is visible if it is kept, or a function of those that are.
    """

    law: Law
    hidden: Ints  # the open variables that are not visible
    touching: Ints  # the factors that hold one


def parted(law: Law, kept: Ints) -> Parted:
    factors, is_visible = law.factors, law.states >= 0
    is_visible[kept] = is_visible[children_of(factors, np.flatnonzero(factors.role == Role.FUNCTION))] = True
    if is_visible.all():
        return Parted(law, kept[:0], kept[:0])
    problem = reduce(factors, law.states, np.unique(kept).astype(np.int64), Goal.MAXIMUM)
    problem.check_constants()
    variables = problem.graph.variables
    states, role = problem.states.clip(min=0).astype(np.int32), np.full_like(factors.role, Role.DELETED)
    states[variables], role[problem.source] = -1, factors.role[problem.source]
    is_hidden: Mask = (states < 0) & ~problem.graph.is_maximised
    scope, lengths = scopes_of(factors, problem.source)
    touching = problem.source[np.unique(owners(lengths)[is_hidden[scope]])]
    return Parted(Law(factors._replace(role=role), states), np.flatnonzero(is_hidden), touching)


def summed_out(parts: Parted) -> Law:
    """The marginal of the visible variables, up to a constant. Raises `TooWide`."""
    (factors, states), hidden = parts.law, parts.hidden
    if not len(hidden):
        return parts.law
    is_hidden = np.bincount(hidden, minlength=len(states)) > 0
    few, copies = distinct_clumps(factors, states, parts.touching, is_hidden)
    summer = MergingSummer(few.sizes.tolist(), MOST_SUMMED_CELLS)
    tables = list(potentials_in(few, np.arange(len(few.role)), states[copies.firsts], MOST_SUMMED_CELLS))
    groups = groups_of(summer.without(tables, set(np.flatnonzero(is_hidden[copies.firsts]).tolist())))
    groups.append(group_of(Role.FUNCTION, summer.functions))
    counts = copies.counts.tolist()
    for scope, _ in summer.functions:  # Each makes a new variable, in the clump of its parents.
        counts.append(counts[scope[0]])
    sizes = np.repeat(np.array(summer.sizes), counts)[len(copies.originals) :]
    copies = Copies(np.array(counts), np.append(copies.originals, len(states) + np.arange(len(sizes))))
    law = Law(without(factors, parts.touching), np.where(is_hidden, 0, states))
    return law.extended(sizes, list(map(copies.of, groups)))
