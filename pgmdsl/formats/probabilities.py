"""Written numbers as checked rows of probabilities."""

import re
from collections.abc import Callable
from contextlib import suppress
from math import inf

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import Span, counted, error, listing, rounded
from pgmdsl.formats.families import Family
from pgmdsl.formats.words import Words, words_in

TOLERANCE = 0.001 + 1e-12  # the slack lets 0.333 + 0.333 + 0.333 pass, whichever way it rounds
SUM_HINT = "they must sum to 1 within 0.001"
_FLOAT_ERROR = 1e-13


def read_rows(text: str, span: Span, pattern: re.Pattern[str], family: Family) -> Floats:
    """A whole table, in which the child's own state changes fastest.

    `text` has only the numbers, and `pattern` finds them in `span`, for errors.
    """
    with suppress(ValueError):  # A faultless table is read in bulk.
        line = text.replace("\n", " ").replace("\r", " ").strip() or "none"
        numbers = np.loadtxt([line], comments=None, ndmin=1).reshape(family.height, family.width)
        if are_within(numbers, 1 + TOLERANCE) and (rows := normalised(numbers, TOLERANCE)) is not None:
            return rows
    words = words_in(text.split(), span, pattern)
    rows = read_probabilities(words, family.height, family, "table").reshape(-1, family.width)
    return checked_rows(rows, family.row_name, lambda row: words.span_of(row * family.width))


def read_probabilities(words: Words, row_count: int, family: Family, what: str) -> Floats:
    hint = "write probabilities as numbers from 0 to 1, such as 0.25"
    numbers, wanted = read_numbers(words, 1 + TOLERANCE, "probability", hint), row_count * family.width
    if len(numbers) != wanted:
        message = f"this {what} has {counted(len(numbers), 'number')}, but `{family.child.name}` needs {wanted:,}"
        cases = f" in each of {row_count:,} cases" if row_count > 1 else ""
        raise error(words.span, message, f"give one for each of {listing(family.child.states)}{cases}")
    return numbers


def read_numbers(words: Words, most: float, noun: str, hint: str) -> Floats:
    """Numbers from 0 to `most`."""
    with suppress(ValueError):
        if are_within(numbers := floats(words.texts), most):
            return numbers
    at, fault = next((at, fault) for at, text in enumerate(words.texts) if (fault := _fault(text, most, noun)))
    raise error(words.span_of(at), f"`{words.texts[at][:40]}` is {fault}", hint)


def _fault(text: str, most: float, noun: str) -> str | None:
    try:
        number = floats([text])[0]
    except ValueError:
        return "not a number"
    if not abs(number) < inf:
        return "not a finite number"
    return f"a negative {noun}" if number < 0 else f"a {noun} above 1" if number > most else None


def floats(texts: list[str]) -> Floats:
    if "_" in "".join(texts):  # Python would read the state name `0_1` as 1
        raise ValueError
    return np.fromiter(map(float, texts), np.float64, len(texts))


def are_within(numbers: Floats, most: float) -> bool:
    return bool(numbers.min(initial=0) >= 0 and numbers.max(initial=0) <= most)


def checked_rows(
    rows: Floats, name_of: Callable[[int], str], span_of: Callable[[int], Span | None], hint: str = SUM_HINT
) -> Floats:
    result = normalised(rows, TOLERANCE)
    if result is None:
        sums = rows.sum(axis=1)
        row = int((np.abs(sums - 1) > TOLERANCE).argmax())
        raise error(span_of(row), f"the probabilities for {name_of(row)} sum to {rounded(sums[row])}", hint)
    return result


def normalised(rows: Floats, tolerance: float) -> Floats | None:
    """None if a row's sum is further than `tolerance` from one. A row that is already right keeps every bit."""
    sums = rows.sum(axis=-1, keepdims=True)
    errors = np.abs(sums - 1)
    worst = errors.max()
    if worst <= _FLOAT_ERROR:
        return rows
    return rows / np.where(errors > _FLOAT_ERROR, sums, 1) if worst <= tolerance else None
