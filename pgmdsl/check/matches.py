"""`match`: its patterns, and that they cover every case and each has one."""

from collections.abc import Sequence
from functools import cache
from math import inf, nan
from typing import TypeAlias

from pgmdsl.check.bare_names import check_alike
from pgmdsl.check.scope import Scope, required_constant
from pgmdsl.diagnostics import PgmError, counted, error, rounded
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import BOOL, REAL, TEXT, UNKNOWN, Class, Finite, Maybe, Tensor, Type, base_of
from pgmdsl.syntax import tree

# Inclusive ranges, with NaN for `none`; None for `_`.
_Pattern: TypeAlias = tuple[tuple[float, float], ...] | None
_Seen: TypeAlias = dict[tuple[int, str], _Pattern]  # by subject and text: a table repeats a few patterns in many arms
_MOST_STEPS = 500_000  # past this, coverage is left to be checked on the tables themselves


def check_match(syntax: tree.Match, scope: Scope, expected: Type | None) -> ex.Expr:
    subjects = [scope.once(scope.expr(subject)) for subject in syntax.subjects]
    values = [subject.reference for subject in subjects]
    if vector := next((value for value in values if isinstance(value.type, Tensor)), None):
        raise error(vector.span, "a vector cannot be matched", "test its elements with `if`")
    rows = []
    seen: _Seen = {}
    for arm in syntax.arms:
        with scope.names.reporting():
            rows.append(_patterns(arm, values, scope, seen))
    bodies, type_ = check_alike([arm.body for arm in syntax.arms], scope, expected)
    if len(rows) < len(syntax.arms):
        raise PgmError()
    is_whole = _check_coverage(syntax, values, rows, scope)
    operands: list[ex.Expr] = []
    test = cache(_test)
    for arm, row, body in zip(syntax.arms, rows, bodies):
        tests = [test(value, pattern) for value, pattern in zip(values, row) if pattern is not None]
        operands += [ex.all_of(tests, arm.span), body]
    hint = "add an arm for it: `none` fits a missing value, and `_` fits everything"
    no_arm = ex.Fail(type_, syntax.span, tuple(values), "this match has no arm for", hint)
    result: ex.Expr = ex.Cases(
        type_, syntax.span, tuple(operands[:-2] + operands[-1:]) if is_whole else (*operands, no_arm)
    )
    for subject in subjects:
        result = subject.around(result)
    return result


def _patterns(arm: tree.Arm, subjects: list[ex.Expr], scope: Scope, seen: _Seen) -> list[_Pattern]:
    if len(arm.patterns) == 1 and _is_wild(arm.patterns[0]):
        return [None] * len(subjects)
    if len(arm.patterns) != len(subjects):
        message = f"this arm has {counted(len(arm.patterns), 'pattern')} for {counted(len(subjects), 'subject')}"
        raise error(arm.span, message, "write one pattern for each subject, with `_` for any value")
    keys = [(place, options[0].span.through(options[-1].span).text) for place, options in enumerate(arm.patterns)]
    for key, options, subject in zip(keys, arm.patterns, subjects):
        if key not in seen:
            seen[key] = None if _is_wild(options) else tuple(_range(option, subject, scope) for option in options)
    return [seen[key] for key in keys]


def _is_wild(options: Sequence[tree.Expr]) -> bool:
    return any(isinstance(option, tree.Name) and option.is_word("_") for option in options)


def _range(option: tree.Expr, subject: ex.Expr, scope: Scope) -> tuple[float, float]:
    type_ = base_of(subject.type)
    if type_ == UNKNOWN:
        raise PgmError()
    if isinstance(type_, Class) or type_ == TEXT:
        raise error(subject.span, f"{type_} cannot be matched against patterns", "compare it with `==` in an `if`")
    is_none = isinstance(option, tree.Name) and option.is_word("none") and isinstance(subject.type, Maybe)
    if is_none and not (isinstance(type_, Finite) and "none" in type_.labels):
        return nan, nan
    if isinstance(option, tree.Range) and type_ == REAL:
        raise error(option.span, "a range never applies to a Real", "compare it with `<` in an `if`")
    ends = (option.low, option.high) if isinstance(option, tree.Range) else (option,)
    numbers = [required_constant(scope.value(end, type_), "a pattern") for end in ends]
    low, high = numbers[0], numbers[-1]
    if isinstance(type_, Finite) and not ((type_.values >= low) & (type_.values <= high)).any():
        raise error(option.span, f"`{option.span.text}` fits no value of {type_}", f"it has {type_.spelled_out}")
    return low, high


def _test(subject: ex.Expr, pattern: tuple[tuple[float, float], ...]) -> ex.Expr:
    test: ex.Expr = ex.Member(BOOL, subject.span, (subject,), tuple(each for each in pattern if each[0] == each[0]))
    if any(low != low for low, _ in pattern):
        return ex.either(ex.Apply(BOOL, subject.span, (subject,), "is none"), test, subject.span)
    return test


def _check_coverage(syntax: tree.Match, subjects: list[ex.Expr], rows: list[list[_Pattern]], scope: Scope) -> bool:
    """Report what is missing or unreachable. Returns whether every value is sure to fit an arm."""
    samples = [_samples(subject, [row[place] for row in rows]) for place, subject in enumerate(subjects)]
    search = _Search(samples, rows)
    search.visit((), tuple(range(len(rows))))
    if search.steps > _MOST_STEPS:
        return False
    if search.missing is not None:
        case = ", ".join(_label(subject.type, value) for subject, value in zip(subjects, search.missing))
        case += ", _" * (len(subjects) - len(search.missing))
        span = syntax.span.through(syntax.subjects[-1].span)
        scope.report(
            error(span, f"this match has no arm for `{case}`", f"add `{case} -> ...`, or a last arm `_`"), span
        )
    for place, arm in enumerate(syntax.arms):
        if place not in search.reached:
            hint = "the arms above it take all of its cases: remove it, or move it up"
            scope.report(error(arm.span, "this arm is never reached", hint), arm.span)
    return not search.has_gaps


def _samples(subject: ex.Expr, patterns: list[_Pattern]) -> list[tuple[float, bool]]:
    """A value from each stretch that the patterns treat alike, and whether it must be covered."""
    type_ = base_of(subject.type)
    ends = {end for pattern in patterns for each in pattern or () for end in each if end == end}
    if isinstance(type_, Finite):
        samples = [(value, True) for value in type_.values.tolist()]
    elif type_ == REAL:
        samples = [*((end, False) for end in ends), (inf, True)]
    else:
        # Which integers can arise depends on the data, so a gap among them is an error only when one falls in it.
        samples = [(point, False) for point in sorted({end + step for end in ends for step in (-1, 0, 1)} or {0})]
    return [*samples, (nan, False)] if isinstance(subject.type, Maybe) else samples


def _label(type_: Type, value: float) -> str:
    type_ = base_of(type_)
    if isinstance(type_, Finite) and type_.kind != "integers":
        return type_.labels[int(value)]
    return "_" if value == inf else rounded(value)


class _Search:
    """Walks the cases one subject at a time, merging those that leave the same arms in play."""

    def __init__(self, samples: list[list[tuple[float, bool]]], rows: list[list[_Pattern]]) -> None:
        self._samples = samples
        self._rows = rows
        self._seen: set[tuple[int, tuple[int, ...], bool]] = set()
        self.reached: set[int] = set()
        self.missing: tuple[float, ...] | None = None
        self.has_gaps = False
        self.steps = 0

    def visit(self, case: tuple[float, ...], arms: tuple[int, ...], must_cover: bool = True) -> None:
        place = len(case)
        if (place, arms, must_cover) in self._seen or self.steps > _MOST_STEPS:
            return
        self._seen.add((place, arms, must_cover))
        if not arms:
            self.has_gaps = True
            self.missing = case if must_cover and self.missing is None else self.missing
        elif all(pattern is None for pattern in self._rows[arms[0]][place:]):
            self.reached.add(arms[0])
        else:
            for value, is_needed in self._samples[place]:
                self.steps += len(arms)
                fitting = tuple(arm for arm in arms if _fits(value, self._rows[arm][place]))
                self.visit((*case, value), fitting, must_cover and is_needed)


def _fits(value: float, pattern: _Pattern) -> bool:
    if pattern is None:
        return True
    return any(low <= value <= high or (value != value and low != low) for low, high in pattern)
