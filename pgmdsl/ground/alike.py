"""Statements outside any plate that differ only in their variables and numbers, tabulated as if they shared one.

A flat model has thousands of them, and a step of the evaluator costs as much for one row as for a thousand.
"""

from collections.abc import Hashable
from math import prod
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.lowering import SMALL_TABLE
from pgmdsl.ground.tabulate import add_cpd, add_potential
from pgmdsl.ground.variables import variables_read
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import BOOL
from pgmdsl.network.factors import FactorGroup, Role
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.frame import Fault, Frame

_MOST_TERMS = 500


class _Unsuited(Exception):
    """The expression needs lowering."""


class _Statement(NamedTuple):
    expr: ex.Expr
    leaves: dict[ex.Expr, int]  # the slot of each read and each known number
    row: list[float]  # by slot: a variable's id, or the number
    cells: Floats  # to be filled


class Alike:
    def __init__(self, builder: Builder) -> None:
        self._builder, self._one_row = builder, Frame(builder.world, 1)
        self._waiting: dict[tuple[Hashable, int], list[_Statement]] = {}

    def add(self, expr: ex.Expr, frame: Frame, child: int | None = None, size: int = 0) -> bool:
        """Add the CPD of a child with so many states, or else a potential, if it suits. Its cells are filled later."""
        if (
            frame.size != 1
            or frame.world.texts
            or expr.slots
            or expr.is_hybrid
            or expr.size > _MOST_TERMS
            or self._builder.tape.tables
        ):
            return False
        statement, slots = _Statement(expr, {}, [], np.empty(0)), dict[int, int]()
        try:
            shape = self._shape(expr, statement, slots)
        except (_Unsuited, Fault):
            return False
        reads = {slot: leaf for leaf, slot in statement.leaves.items() if isinstance(leaf, ex.Read)}
        if (cases := prod(len(self._builder.domain(read.attribute)) for read in reads.values())) > SMALL_TABLE:
            return False
        if (count := cases * (size if expr.has_draws else 1)) > SMALL_TABLE**2:
            return False
        self._builder.reserve_cells(count, expr.span)
        role = Role.POTENTIAL if child is None else Role.CPD if expr.has_draws else Role.FUNCTION
        group = FactorGroup.sharing(role, np.array([[*slots, *([] if child is None else [child])]]), np.empty(count))
        self._builder.groups.append(group)
        self._waiting.setdefault((shape, size), []).append(statement._replace(cells=group.cells))
        return True

    def _shape(self, expr: ex.Expr, found: _Statement, slots: dict[int, int]) -> Hashable:
        """Equal for expressions that differ only in their leaves. `slots` gains each variable that is read."""
        if isinstance(expr, ex.Literal) and expr.type == BOOL:
            return expr.value
        if expr in found.leaves:
            return (found.leaves[expr],)
        if isinstance(expr, ex.Read) or (expr.is_known and expr.type != BOOL):
            value, slot = self._leaf(expr), len(found.row)
            found.leaves[expr] = slots.setdefault(int(value), slot) if isinstance(expr, ex.Read) else slot
            found.row.append(value)
            return found.leaves[expr], expr.type, expr.is_known
        if not isinstance(expr, ex.Apply | ex.Member | ex.Cases | ex.Draw) or _may_skip_a_read(expr):
            raise _Unsuited
        details = [getattr(expr, name) for name in expr.__match_args__[3:]]
        operands = [self._shape(operand, found, slots) for operand in expr.operands]
        return type(expr).__name__, expr.type, *details, *operands

    def _leaf(self, expr: ex.Expr) -> float:
        if not isinstance(expr, ex.Read):
            return expr.value if isinstance(expr, ex.Literal) else float(evaluate(expr, self._one_row)[0])
        if not all(operand.is_known for operand in expr.operands):
            raise _Unsuited
        if not expr.operands and (block := self._builder.blocks[expr.attribute]).size:
            return block.first
        return int(variables_read(expr, self._one_row, self._builder)[0])

    def fill(self) -> None:
        for (_, size), statements in self._waiting.items():
            self._tabulate(statements, size)

    def _tabulate(self, statements: list[_Statement], size: int) -> None:
        (expr, leaves, *_), scratch = statements[0], self._builder.scratch()
        columns = dict(enumerate(np.array([statement.row for statement in statements], np.float64).T))

        def as_column(part: ex.Expr) -> ex.Expr | None:
            if not isinstance(part, ex.Read):
                return ex.Variable(part.type, part.span, (), leaves[part]) if part in leaves else None
            return ex.Parent(part.type, part.span, (), leaves[part], part.attribute)

        expr, frame = ex.rewritten(expr, as_column), Frame(scratch.world, len(statements), columns)
        try:
            if size:
                add_cpd(expr, frame, scratch, np.zeros(frame.size, np.int32), size)
            else:
                add_potential(expr, frame, scratch)
        except Fault as fault:
            if len(statements) > 1:  # Alone, it is reported at its own place.
                self._tabulate([statements[fault.rows_in(frame).min()]], size)
            raise
        (group,) = scratch.groups
        for statement, start in zip(statements, group.table_start[group.table_of].tolist()):
            statement.cells[:] = group.cells[start : start + len(statement.cells)]


def _may_skip_a_read(expr: ex.Expr) -> bool:
    """What a condition that is certain rules out is no parent, and only lowering sees that."""
    if not isinstance(expr, ex.Cases):
        return False
    is_settled = expr.type == BOOL and all(result.is_known for result in ex.results(expr))
    return is_settled or any(condition.is_known for condition in expr.operands[:-1:2])
