"""A CPD that is written out as a table of numbers, as in a flat model, needs no lowering or evaluation."""

from itertools import chain
from math import prod

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.ground.builder import Builder
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Cpd
from pgmdsl.model.types import Finite
from pgmdsl.network.factors import FactorGroup, Role
from pgmdsl.relational.evaluate import is_in_ranges

_MOST_CASES_PER_ARM = 64  # a sparser match is better off with the helpers that lowering gives it
_Choice = dict[Attribute, list[int]]  # the states that an arm takes, for the parents that it tests


def add_written_table(cpd: Cpd, child: int, builder: Builder) -> bool:
    """Whether the CPD, which is outside any plate, is one."""
    type_ = cpd.attribute.type
    if not isinstance(type_, Finite):
        return False
    body = cpd.value.operands[0]
    arms, last = (body.arms, body.operands[-1]) if isinstance(body, ex.Cases) else ([], body)
    rows = _rows([*(each for _, each in arms), last], type_)
    if rows is None or (choices := _choices([test for test, _ in arms], builder)) is None:
        return False
    sizes = {parent: len(builder.domain(parent)) for parent in dict.fromkeys(chain(*choices))}
    if prod(sizes.values()) > _MOST_CASES_PER_ARM * len(rows) or len(sizes) > 32:
        return False
    builder.reserve_cells(prod(sizes.values()) * (len(type_) if body.has_draws else 1), cpd.value.span)
    arm_of = _first_arms(choices, sizes).ravel()
    role, cells = (Role.CPD, rows[arm_of]) if body.has_draws else (Role.FUNCTION, rows.argmax(axis=1)[arm_of] * 1.0)
    scope = np.array([[*(builder.blocks[parent].first for parent in sizes), child]])
    builder.groups.append(FactorGroup.sharing(role, scope, cells.ravel()))
    return True


def _choices(conditions: list[ex.Expr], builder: Builder) -> list[_Choice] | None:
    states: dict[ex.Expr, list[int]] = {}  # arms share their tests
    choices: list[_Choice] = []
    for condition in conditions:
        choice: _Choice = {}
        choices.append(choice)
        for test in ex.conjuncts(condition):
            if not (isinstance(test, ex.Member) and isinstance(read := test.operands[0], ex.Read)):
                return None
            if test not in states:
                if read.operands or not isinstance(read.type, Finite) or builder.blocks[read.attribute].size != 1:
                    return None
                states[test] = _states_in(test.ranges, read.type)
            if choice.setdefault(read.attribute, states[test]) is not states[test]:
                return None
    return choices


def _states_in(ranges: tuple[tuple[float, float], ...], type_: Finite) -> list[int]:
    if type_.kind != "integers" and all(low == high for low, high in ranges):
        return [int(low) for low, _ in ranges]
    return np.flatnonzero(is_in_ranges(type_.values, ranges)).tolist()


def _rows(bodies: list[ex.Expr], type_: Finite) -> Floats | None:
    """The checker has found any fault in numbers that are written."""
    if len(bodies) * len(type_) > 64 * sum(body.size for body in bodies):
        return None
    state_of = {value: state for state, value in enumerate(type_.values.tolist())}
    rows = [[0.0] * len(type_) for _ in bodies]
    for row, body in zip(rows, bodies):
        weights = [each.value for each in body.operands if isinstance(each, ex.Literal)]
        if isinstance(body, ex.Literal):
            weights, outcomes = [1.0], [body.value]
        elif not isinstance(body, ex.Draw) or len(weights) < len(body.operands):
            return None
        elif body.family == "Bernoulli":
            weights, outcomes = [1 - weights[0], weights[0]], [0, 1]
        elif body.family == "Table":
            outcomes = list(body.outcomes)
        else:
            return None
        for value, weight in zip(outcomes, weights):
            if value not in state_of:
                return None
            row[state_of[value]] = weight
    table = np.array(rows).clip(0, 1)
    return table / table.sum(axis=1, keepdims=True)


def _first_arms(choices: list[_Choice], sizes: dict[Attribute, int]) -> Ints:
    """For each case of the parents, the first arm that takes it."""
    arm_of = np.full(tuple(sizes.values()), len(choices))
    for arm in reversed(range(len(choices))):
        states = [choices[arm].get(parent, range(size)) for parent, size in sizes.items()]
        is_one_case = prod(map(len, states)) == 1
        arm_of[tuple([each[0] for each in states]) if is_one_case else np.ix_(*states)] = arm
    return arm_of
