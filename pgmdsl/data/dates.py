"""Dates, months and quarters as people spell them, put in one form: 2024-01-31, 2024-01, 2024Q1."""

import re
from datetime import date

import polars as pl

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTH_NUMBERS = {name[:end]: at + 1 for at, name in enumerate(_MONTHS) for end in (3, None)} | {"sept": 9}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY, _YEAR, _NAME, _GAP = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4})", r"(?P<month>[a-z]+)", "[-/., ]+"
_MONTH = r"(?P<month>\d\d?|[a-z]+)"
_CLOCK = r"(?:(?P<joint>,? |T)(?P<hour>\d\d?)(?P<rest>:\d\d\S*?)(?: ?(?P<half>[ap])m)?)?"
_CERTAIN = (
    f"{_YEAR}{_GAP}{_MONTH}{_GAP}{_DAY}",
    f"{_DAY}{_GAP}{_NAME}{_GAP}{_YEAR}",
    f"{_NAME}{_GAP}{_DAY}{_GAP}{_YEAR}",
    rf"{_DAY}\. ?{_MONTH}\. ?{_YEAR}",  # nobody puts the month first with dots
)
_DAY_FIRST, _MONTH_FIRST = f"{_DAY}[-/ ]{_MONTH}[-/ ]{_YEAR}", f"{_MONTH}[-/ ]{_DAY}[-/ ]{_YEAR}"
_PERIOD = re.compile(rf"(?:q(?P<quarter>[1-4])|{_MONTH})[-/ ]+{_YEAR}", re.IGNORECASE)
_MIDNIGHT = r"[ T]00:00(:00(\.0+)?)?$"


def readings(text: pl.Series) -> list[pl.Series]:
    """One, or two if the day or the month may come first. A column that is not all dates is left as it is."""
    cells = text.drop_nulls().unique(maintain_order=True)
    if cells.str.contains(r"^\d{4}-\d\d-\d\d([ T]\d\d:\S+\d)?$").all():
        return [_without_midnights(text)]
    found: list[list[str]] = []
    for order in (_DAY_FIRST, _MONTH_FIRST):
        forms = [re.compile(_WEEKDAY + form + _CLOCK, re.IGNORECASE) for form in (order, *_CERTAIN)]
        if (dates := _all_standard(cells, forms)) and dates not in found:
            found.append(dates)
    return [_without_midnights(text.replace(cells, dates)) for dates in found] or [text]


def _without_midnights(text: pl.Series) -> pl.Series:
    return text.str.replace(_MIDNIGHT, "") if text.str.contains(_MIDNIGHT + r"|^[^:]*$").all() else text


def _all_standard(cells: pl.Series, forms: list[re.Pattern[str]]) -> list[str] | None:
    try:
        return [_standard(cell, forms) for cell in cells]
    except ValueError:
        return None


def _standard(cell: str, forms: list[re.Pattern[str]]) -> str:
    for form in forms:
        if parts := form.fullmatch(cell):
            return date(int(parts["year"]), _month(parts["month"]), int(parts["day"])).isoformat() + _clock(parts)
    if not (parts := _PERIOD.fullmatch(cell)):
        raise ValueError(cell)
    if parts["quarter"]:
        return f"{parts['year']}Q{parts['quarter']}"
    return date(int(parts["year"]), _month(parts["month"]), 1).isoformat()[:7]


def _month(text: str) -> int:
    return MONTH_NUMBERS.get(text.lower()) or int(text)


def _clock(parts: re.Match[str]) -> str:
    if not parts["hour"]:
        return ""
    hour = int(parts["hour"]) % 12 + 12 * (parts["half"] in "pP") if parts["half"] else int(parts["hour"])
    return f"{parts['joint'][-1]}{hour:02}{parts['rest']}"
