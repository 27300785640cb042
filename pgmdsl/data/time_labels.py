"""Putting labelled times in order: dates, periods, decimals, and anything else by its text."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from pgmdsl.arrays import Array
from pgmdsl.data.dates import MONTH_NUMBERS
from pgmdsl.data.numerals import Unclear

_UNSORTABLE = (
    r"(?i)^\d{1,2}[-/. ]\d{1,2}[-/. ]\d{2,4}\b|^(\d{1,2}|[qh]\d|w\d+)[-/. ]+\d{4}$|\d ?[ap]m$"
    rf"|(\b|\d)({'|'.join(MONTH_NUMBERS)})(\b|\d)"
    r"|^(mon|tue|wed|thu|fri|sat|sun)(day|sday|nesday|rsday|urday)?\b"
)
_DATE = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(.*)")
_PERIOD = r"^(\d{4})(?:[-/]|-?[QqMm])(\d\d?)$"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = timedelta(days=1) // timedelta(microseconds=1)


def in_time_order(labels: pl.Series) -> tuple[pl.Series, str | None]:
    """Distinct labels sorted, and the first date that follows a gap unlike the others, if there is one."""
    keys, ticks = _keys(labels)
    if len(twice := labels.filter(keys.is_duplicated())):
        raise Unclear(twice[0], f"the time `{twice[0]}` is also written another way")
    order = keys.arg_sort().to_numpy()
    labels = labels.gather(order)
    if ticks is None or len(labels) < 2:
        return labels, None
    gaps = np.diff(ticks[order])
    is_odd = gaps != gaps.min() if len(gaps) > 1 else (gaps > _DAY) & (gaps != 7 * _DAY)
    return labels, labels[int(is_odd.argmax()) + 1] if is_odd.any() else None


def _keys(labels: pl.Series) -> tuple[pl.Series, Array | None]:
    """What to sort by; and for calendar times, a number whose steps are even when the times are."""
    if not (numbers := labels.cast(pl.Float64, strict=False)).has_nulls():
        return numbers, None
    if len(wrong := labels.filter(labels.str.contains(_UNSORTABLE))):
        raise Unclear(wrong[0], f"the order of times written like `{wrong[0]}` cannot be told")
    if _DATE.match(labels[0]):
        return _instants(labels)
    shapes = labels.str.replace_all(r"\d+", "0")
    if shapes.str.starts_with("0").any() and len(odd := labels.filter(shapes != shapes[0])):
        raise Unclear(odd[0], f"the time `{odd[0]}` is not written the way `{labels[0]}` is")
    if labels.str.contains(_PERIOD).all():
        year, part = (labels.str.extract(_PERIOD, group).cast(pl.Int64) for group in (1, 2))
        ticks = year * (4 if "q" in labels[0].lower() else 12) + part
        return year * 100 + part, ticks.to_numpy()
    # `t2` comes before `t10`.
    return pl.Series([re.sub(r"\d+", lambda digits: digits[0].zfill(20), label) for label in labels]), None


def _instants(labels: pl.Series) -> tuple[pl.Series, Array]:
    moments = [_moment(label, labels[0]) for label in labels]
    instants = np.array([(moment - _EPOCH) // timedelta(microseconds=1) for moment in moments])
    if len({(moment.hour, moment.minute, moment.second, moment.microsecond) for moment in moments}) > 1:
        return pl.Series(instants), instants
    if len({moment.day for moment in moments}) == 1 or all((each + timedelta(days=1)).day == 1 for each in moments):
        return pl.Series(instants), np.array([moment.year * 12 + moment.month for moment in moments])
    return pl.Series(instants), np.array([moment.toordinal() * _DAY for moment in moments])


def _moment(label: str, first: str) -> datetime:
    parts = _DATE.match(label)
    if parts is None:
        raise Unclear(label, f"the time `{label}` is not written the way `{first}` is")
    try:
        clock = re.sub(r"^([ T])(\d):", r"\g<1>0\2:", parts[4]) if parts[4] else ""
        moment = datetime.fromisoformat(f"{parts[1]}-{parts[2]:0>2}-{parts[3]:0>2}{clock}")
    except ValueError:
        raise Unclear(label, f"`{label}` is not a date") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
