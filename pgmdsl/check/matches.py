"""`match`: its patterns, and that they cover every case and each has one."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from functools import cache
from math import ceil, inf, nan
from typing import TypeAlias

from pgmdsl.check.bare_names import check_alike
from pgmdsl.check.folding import required_constant
from pgmdsl.check.labels import has_name
from pgmdsl.check.scope import Scope, around
from pgmdsl.diagnostics import PgmError, counted, error, rounded
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import BOOL, REAL, TEXT, UNKNOWN, Class, Finite, Maybe, Tensor, Type, base_of
from pgmdsl.syntax import tree

# Inclusive ranges, with NaN for `none`; None for `_`.
_Pattern: TypeAlias = tuple[tuple[float, float], ...] | None
_Seen: TypeAlias = dict[tuple[int, str], _Pattern]  # by subject and text: a table repeats a few patterns in many arms
_CATCH_ALLS = ("else", "otherwise", "default")  # of other languages
_MOST_STEPS = 500_000  # past this and a few for each pattern, coverage is left to be checked on the tables themselves


def check_match(syntax: tree.Match, scope: Scope, expected: Type | None) -> ex.Expr:
    subjects = [scope.once(scope.expr(subject)) for subject in syntax.subjects]
    values = [subject.reference for subject in subjects]
    if vector := next((value for value in values if isinstance(value.type, Tensor)), None):
        raise error(vector.span, "a vector cannot be matched", "test its elements with `if`")
    rows = []
    seen: _Seen = {}
    for arm in syntax.arms:
        try:
            rows.append(_patterns(arm, values, scope, seen))
        except PgmError as failure:
            scope.report(failure, arm.span)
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
    return around(
        subjects, ex.Cases(type_, syntax.span, (*operands[:-2], operands[-1]) if is_whole else (*operands, no_arm))
    )


def _patterns(arm: tree.Arm, subjects: list[ex.Expr], scope: Scope, seen: _Seen) -> list[_Pattern]:
    if len(arm.patterns) == 1 and _is_wild(arm.patterns[0]):
        return [None] * len(subjects)
    if len(arm.patterns) != len(subjects):
        message = f"this arm has {counted(len(arm.patterns), 'pattern')} for {counted(len(subjects), 'subject')}"
        raise error(arm.span, message, "write one pattern for each subject, with `_` for any value")
    row, text = [], arm.span.source.text
    for place, options in enumerate(arm.patterns):
        if (key := (place, text[options[0].span.start : options[-1].span.end])) not in seen:
            seen[key] = None if _is_wild(options) else tuple(_range(each, subjects[place], scope) for each in options)
        row.append(seen[key])
    return row


def _is_wild(options: Sequence[tree.Expr]) -> bool:
    return any(isinstance(option, tree.Name) and option.is_word("_") for option in options)


def _range(option: tree.Expr, subject: ex.Expr, scope: Scope) -> tuple[float, float]:
    type_ = base_of(subject.type)
    if type_ == UNKNOWN:
        raise PgmError()
    if isinstance(type_, Class) or type_ == TEXT:
        raise error(subject.span, f"{type_} cannot be matched against patterns", "compare it with `==` in an `if`")
    is_none = isinstance(option, tree.Name) and option.is_word("none") and isinstance(subject.type, Maybe)
    if is_none and not has_name(type_, "none"):
        return nan, nan
    if isinstance(option, tree.Range) and type_ == REAL:
        raise error(option.span, "a range never applies to a Real", "compare it with `<` in an `if`")
    if isinstance(option, tree.Name) and option.text in _CATCH_ALLS and not _means_something(option.text, scope):
        raise error(option.span, f"`{option.text}` is not a pattern", "the pattern that fits every value is `_`")
    ends = (option.low, option.high) if isinstance(option, tree.Range) else (option,)
    numbers = [required_constant(scope.value(end, type_), "a pattern") for end in ends]
    low, high = numbers[0], numbers[-1]
    if isinstance(type_, Finite) and not _has_any(type_, low, high):
        raise error(option.span, f"`{option.span.text}` fits no value of {type_}", f"it has {type_.spelled_out}")
    return low, high


def _means_something(name: str, scope: Scope) -> bool:
    return any(name in each for each in (scope.locals, scope.names.declared, scope.names.value_types))


def _has_any(type_: Finite, low: float, high: float) -> bool:
    if isinstance(held := type_.held_as, range):
        return low <= held[-1] and ceil(max(held[0], low)) <= min(held[-1], high)
    return bool(((type_.values >= low) & (type_.values <= high)).any())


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
    if search.steps_left < 0:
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
        samples: list[tuple[float, bool]] = [(value, True) for value in type_.held_as]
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
        self._fitting = [_fitting(column, [value for value, _ in each]) for column, each in zip(zip(*rows), samples)]
        self._tests = [max((at + 1 for at, pattern in enumerate(row) if pattern), default=0) for row in rows]
        self._seen: set[tuple[int, tuple[int, ...], bool]] = set()
        self.reached: set[int] = set()
        self.missing: tuple[float, ...] | None = None
        self.has_gaps = False
        self.steps_left = _MOST_STEPS + 8 * len(rows) * len(samples)

    def visit(self, case: tuple[float, ...], arms: tuple[int, ...], must_cover: bool = True) -> None:
        place = len(case)
        if not arms:
            self.has_gaps = True
            self.missing = case if must_cover and self.missing is None else self.missing
        elif self._tests[arms[0]] <= place:
            self.reached.add(arms[0])
        elif (place, arms, must_cover) not in self._seen and self.steps_left >= 0:
            self._seen.add((place, arms, must_cover))
            samples, fitting = self._samples[place], self._fitting[place]
            self.steps_left -= len(samples) + sum([len(fitting[arm]) for arm in arms])
            by_sample: list[list[int]] = [[] for _ in samples]
            for arm in arms if self.steps_left >= 0 else ():
                for sample in fitting[arm]:
                    by_sample[sample].append(arm)
            for (value, is_needed), left in zip(samples, by_sample):
                self.visit((*case, value), tuple(left), must_cover and is_needed)


def _fitting(patterns: Sequence[_Pattern], values: list[float]) -> list[Collection[int]]:
    """For each pattern, the places of the values that it fits. NaN may be the last value."""
    order = sorted((at for at, value in enumerate(values) if value == value), key=values.__getitem__)
    ordered = [values[at] for at in order]

    def places(low: float, high: float) -> list[int]:
        return order[bisect_left(ordered, low) : bisect_right(ordered, high)] if low == low else [len(order)]

    found: dict[_Pattern, Collection[int]] = {None: range(len(values))}
    found.update((each, {at for ends in each for at in places(*ends)}) for each in set(patterns) if each)
    return [found[pattern] for pattern in patterns]
