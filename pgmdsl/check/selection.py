"""Reading an attribute through a random argument, as in `Ability(Teacher(c))`.

It becomes an aggregate over the candidates, so that a thousand of them make many small tables.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from pgmdsl.check.scope import Scope, around, present
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Binder
from pgmdsl.model.types import BOOL, TIME, Class, Finite, Maybe, Type

_BEFORE_ALL_TIMES = -(2.0**60)


def selected(read: ex.Read, scope: Scope) -> ex.Expr:
    if all(operand.is_known for operand in read.operands):
        return read
    if by_cases := _by_cases(read, scope):
        return by_cases
    once = [scope.once(operand) for operand in read.operands]
    operands, span, attribute = [each.reference for each in once], read.span, read.attribute
    binders: list[Binder] = []
    tests: list[ex.Expr] = []
    candidate = list(operands)
    for place, operand in enumerate(operands):
        if not operand.is_known:
            selector, type_ = _selector(operand, attribute.arguments[place].type)
            binders.append(Binder(selector.span.text, scope.next_slot + len(binders), type_))
            value = ex.variable(binders[-1], span)
            tests.append(ex.Apply(BOOL, span, (selector, value), "=="))
            candidate[place] = _substituted(operand, selector, value)
    least = ex.constant(_least(read.type), read.type, span)
    element = ex.Cases(read.type, span, (ex.all_of(tests, span), read.with_operands(candidate), least))
    exists = _exists(
        read, [each if type(each) is ex.Variable else ex.OrNone(Maybe(each.type), span, (each,)) for each in candidate]
    )
    operator = "sum" if read.is_open else "select"
    result: ex.Expr = ex.Aggregate(read.type, span, (element, exists, least), operator, tuple(binders))
    if attribute.plate.guards or not all(map(_always_fits, operands, attribute.arguments)):
        hint = "what a selector may read must exist for every value of its type: guard the read with `if`"
        absent = ex.Fail(read.type, span, tuple(operands), f"`{attribute.name}` does not exist for", hint)
        result = ex.Cases(read.type, span, (_exists(read, operands), result, absent))
    return around(once, result)


def _by_cases(read: ex.Read, scope: Scope) -> ex.Expr | None:
    """`A(if X then p.mother else p.father)` has two candidates, however many people there are."""
    for place, operand in enumerate(read.operands):
        cases = operand.operands[0] if _is_present(operand) else operand
        if isinstance(cases, ex.Cases) and not cases.is_known:
            return replace(ex.with_results(cases, partial(_read_at, read, place, scope), read.type), span=read.span)
    return None


def _read_at(read: ex.Read, place: int, scope: Scope, argument: ex.Expr) -> ex.Expr:
    operands = (*read.operands[:place], present(argument), *read.operands[place + 1 :])
    return argument if isinstance(argument, ex.Fail) else selected(read.with_operands(operands), scope)


def _selector(operand: ex.Expr, argument_type: Type) -> tuple[ex.Expr, Type]:
    """What to range over: for `t - Lag`, the few values of Lag."""
    leaves = {leaf.key: leaf for leaf in _random_leaves(operand)}
    is_always_read = not operand.parts(ex.Cases)
    if len(leaves) == 1 and is_always_read and isinstance((leaf := next(iter(leaves.values()))).type, Finite | Class):
        return leaf, leaf.type
    return operand, argument_type


def _random_leaves(expr: ex.Expr) -> Iterator[ex.Expr]:
    if isinstance(expr, ex.Read | ex.Parent | ex.Shared):
        yield expr
    else:
        for operand in (operand for operand in expr.operands if not operand.is_known):
            yield from _random_leaves(operand)


def _substituted(expr: ex.Expr, old: ex.Expr, new: ex.Expr) -> ex.Expr:
    return ex.rewritten(expr, lambda part: part if part.is_known else new if part.key == old.key else None)


def _is_present(expr: ex.Expr) -> bool:
    return isinstance(expr, ex.Apply) and expr.operator == "present"


def _exists(read: ex.Read, operands: list[ex.Expr]) -> ex.Expr:
    attribute = read.attribute
    in_plate_order = tuple(operands[attribute.arguments.index(binder)] for binder in attribute.plate.binders)
    return ex.InPlate(BOOL, read.span, in_plate_order, attribute.plate)


def _always_fits(operand: ex.Expr, argument: Binder) -> bool:
    if not isinstance(operand, ex.Read | ex.Variable | ex.Shared) or argument.type == TIME:
        return False
    return argument.type in operand.type.lineage if isinstance(operand.type, Class) else operand.type == argument.type


def _least(type_: Type) -> float:
    """Every candidate but the selected one gives this, so the greatest is the selected one's value."""
    return float(type_.values.min()) if isinstance(type_, Finite) else _BEFORE_ALL_TIMES if type_ == TIME else 0
