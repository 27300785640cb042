"""Checking a formula for every combination of its finite parents' values, whatever the evidence or the query.

A part that reads a number is checked when the number has a value.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pgmdsl.arrays import Array
from pgmdsl.ground.formulas import Formula, Input, Pooled, Regression
from pgmdsl.model import expressions as ex
from pgmdsl.relational.draws import outcomes
from pgmdsl.relational.evaluate import branches, evaluate
from pgmdsl.relational.families import FAMILIES, parameter, parameters
from pgmdsl.relational.frame import Fault, Frame
from pgmdsl.relational.keys import group_rows

_VALUE_SLOT = 2**43  # plus an input's own slot: its value in a combination
_MOST_COMBINATIONS = 2**22
_Test = Callable[[ex.Expr, Frame], object]


class _TooMany(Exception):
    """The combinations are left to the queries that reach them."""


def require_valid(formula: Formula) -> None:
    try:
        _check(formula.value, formula.frame, _Combinations())
    except Fault:
        if not formula.frame.world.unset:  # If a param has no value yet, the fault may be that of its stand-in.
            raise


class _Combinations(frozenset[int]):
    """The slots of the inputs whose values a frame already runs through."""

    def covering(self, expr: ex.Expr, frame: Frame) -> tuple[ex.Expr, Frame, "_Combinations"]:
        """The expression with variables for its inputs, and a row for each combination of their values."""
        slots = self
        for part in expr.parts(Input):
            if part.meanings is not None and part.slot not in slots:
                frame = slots.extended(frame, part.slot, part.meanings.values)
                slots = _Combinations({*slots, part.slot})
        return _with_variables(expr), frame, slots

    def extended(self, frame: Frame, slot: int, values: Array) -> Frame:
        if frame.size * len(values) > _MOST_COMBINATIONS:
            raise _TooMany
        rows = np.repeat(np.arange(frame.size), len(values))
        frame = frame.take(rows, {_VALUE_SLOT + slot: np.tile(values, frame.size)})
        for other in self:  # Two inputs may read one variable.
            is_apart = (frame[slot] != frame[other]) | (frame[slot] < 0)
            frame = frame.where(is_apart | (frame[_VALUE_SLOT + slot] == frame[_VALUE_SLOT + other]))
        return frame


def _with_variables(expr: ex.Expr) -> ex.Expr:
    def rule(part: ex.Expr) -> ex.Expr | None:
        if isinstance(part, Input):
            return ex.Variable(part.type, part.span, (), _VALUE_SLOT + part.slot)
        return None if part.reads_attributes else part

    return ex.rewritten(expr, rule)


def _is_closed(expr: ex.Expr) -> bool:
    """Whether it draws nothing and reads only finite attributes. A helper's values may not all arise together."""
    return not expr.has_draws and not any(
        isinstance(part, Pooled)
        or (isinstance(part, Input) and (part.meanings is None or part.meanings.start_slot is not None))
        for part in expr.walk()
    )


def _check(expr: ex.Expr, frame: Frame, done: _Combinations, test: _Test = evaluate) -> None:
    """`test` is put to each result that has a value."""
    with suppress(_TooMany):
        if _is_closed(expr):
            test(*done.covering(expr, _unlike_rows(expr, frame, done))[:2])
        elif isinstance(expr, ex.Cases):
            _check_cases(expr, frame, done, test)
        elif isinstance(expr, ex.Draw):
            _check_draw(expr, frame, done)
        elif not isinstance(expr, Pooled | Regression):
            for operand in expr.operands:
                _check(operand, frame, done)
            if isinstance(expr, ex.Apply) and expr.operator == "/":
                _check(expr.operands[1], frame, done, _as_operand(expr, 1, evaluate))


def _unlike_rows(expr: ex.Expr, frame: Frame, done: _Combinations) -> Frame:
    """One row serves for all, if the expression reads no data and no variable twice."""
    inputs = {part.slot for part in expr.parts(Input)}
    if expr.slots - inputs or len(inputs) > 1:
        return frame
    columns = [frame[_VALUE_SLOT + slot] for slot in inputs & done]
    return frame.take(group_rows(columns, frame.size).first if columns else np.arange(min(frame.size, 1)))


def _as_operand(whole: ex.Expr, place: int, test: _Test) -> _Test:
    """The test of the whole, with 1 for its other operands."""
    one = ex.constant(1, whole.operands[place].type, whole.span)
    return lambda part, frame: test(
        replace(whole, operands=tuple(part if at == place else one for at in range(len(whole.operands)))), frame
    )


def _check_cases(expr: ex.Cases, frame: Frame, done: _Combinations, test: _Test) -> None:
    """What an undecided condition guards may never be reached."""
    arms, skipped = list[ex.Expr](), ex.constant(0, expr.type, expr.span)
    for condition, body in expr.arms:
        if not _is_closed(condition):
            break
        decided, frame, done = done.covering(condition, frame)
        arms += [decided, body]
    last = expr.operands[-1] if len(arms) == len(expr.operands) - 1 else skipped
    for body, _, inner in branches(replace(expr, operands=(*arms, last)), frame) if arms else ():
        if body is not skipped:
            _check(body, inner, done, test)


def _check_draw(draw: ex.Draw, frame: Frame, done: _Combinations) -> None:
    is_family = draw.family in FAMILIES
    if all(map(_is_closed, draw.operands)) and (draw.family == "Uniform" or not is_family):
        decided, frame, _ = done.covering(draw, frame)
        assert isinstance(decided, ex.Draw)
        (parameters if is_family else outcomes)(decided, frame)
        return
    for place, operand in enumerate(draw.operands):

        def of_family(each: ex.Expr, rows: Frame, place: int = place) -> object:
            assert isinstance(each, ex.Draw)
            return parameter(each, place, rows) if is_family else outcomes(each, rows)

        is_tested = is_family or draw.family == "Bernoulli"
        _check(operand, frame, done, _as_operand(draw, place, of_family) if is_tested else evaluate)
