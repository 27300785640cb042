"""Joins on comparisons: `abs(a.x - b.x) <= 1` puts `b.x` in a band around `a.x`, which is a run of the sorted `b`."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.model import expressions as ex
from pgmdsl.model.bounds import bounds
from pgmdsl.model.types import REAL
from pgmdsl.relational import evaluate
from pgmdsl.relational.frame import Fault, Frame

_End: TypeAlias = Floats | float
_Range: TypeAlias = tuple[_End, _End]
_MIRRORED = {"==": "==", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_ROUNDING, _TIDYING = 1e-14, 1e-10  # the shares by which undoing a step widens a range


class Band(NamedTuple):
    """Each row of a frame meets some runs of a domain's rows, once those are put in order."""

    order: Ints
    starts: Ints  # (row, run)
    ends: Ints
    settled: list[ex.Expr]  # the conditions that it makes true; of the others it only rules out most that fail

    @property
    def size(self) -> int:
        return int((self.ends - self.starts).sum())


def narrowest_band(frame: Frame, domain: Frame, slot: int, unbound: set[int], conditions: list[ex.Expr]) -> Band | None:
    """For the binder in `slot`, whose values `domain` has."""
    limits, by_key = _Limits(frame, slot, unbound), dict[Hashable, tuple[Floats, Band]]()
    for condition in (each for each in conditions if slot in each.slots and each.slots - unbound):
        with suppress(Fault), np.errstate(all="ignore"):
            for key, (low, high), is_exact in limits.of(condition):
                if key.key not in by_key:
                    values = evaluate.evaluate(key, domain).astype(np.float64)
                    order, ends = np.argsort(values, kind="stable"), np.full((frame.size, 1), domain.size)
                    by_key[key.key] = values[order], Band(order, np.zeros_like(ends), ends, [])
                keys, (_, starts, ends, settled) = by_key[key.key]
                starts[:, 0] = np.maximum(starts[:, 0], np.searchsorted(keys, np.fmax(low, -np.inf), "left"))
                ends[:, 0] = np.minimum(ends[:, 0], np.searchsorted(keys, np.fmin(high, np.inf), "right"))
                np.maximum(starts, ends, out=ends)
                settled += [condition] * is_exact
    bands = sorted((band for _, band in by_key.values()), key=lambda band: band.size)
    if len(bands) > 1 and bands[0].size > 4 * frame.size:
        bands.append(_crossed(*bands[:2]))
    return min(bands, key=lambda band: band.size, default=None)


def _crossed(first: Band, second: Band) -> Band:
    """For two keys, as in a plane. The first order is cut into strips so wide that a row meets two at most."""
    count, width = len(first.order), (first.ends - first.starts).max()
    keys = np.empty(count, np.int64)
    keys[first.order] = np.arange(count) // width * count
    keys[second.order] += np.arange(count)
    order, strips = np.argsort(keys), first.starts // width + np.arange(2)
    starts, ends = (np.searchsorted(keys[order], strips * count + edge) for edge in (second.starts, second.ends))
    return Band(order, starts, np.where(strips * width < first.ends, ends, starts), second.settled)


class _Limits:
    """Ranges that a condition implies for *keys*: expressions of the one binder alone."""

    def __init__(self, frame: Frame, slot: int, unbound: set[int]) -> None:
        self._frame, self._slot, self._unbound = frame, slot, unbound

    def of(self, condition: ex.Expr) -> Iterator[tuple[ex.Expr, _Range, bool]]:
        """Each key with its range, and whether that is all that the condition says."""
        if isinstance(condition, ex.Member) and condition.ranges:
            lows, highs = zip(*condition.ranges)
            yield from ((*each, False) for each in self._within(condition.operands[0], min(lows), max(highs)))
        if not (isinstance(condition, ex.Apply) and condition.operator in _MIRRORED):
            return
        (own, other), operator = condition.operands, condition.operator
        if not own.slots & self._unbound:
            own, other, operator = other, own, _MIRRORED[operator]
        if is_mixed := bool(other.slots & self._unbound):  # then even a strict comparison may round to 0
            own, other = ex.Apply(REAL, own.span, (own, other), "-"), ex.constant(0, REAL, own.span)
            operator = operator[0] + "="
        limit = self._range(other)[0]
        low = -np.inf if "<" in operator else limit if "=" in operator else np.nextafter(limit, np.inf)
        high = np.inf if ">" in operator else limit if "=" in operator else np.nextafter(limit, -np.inf)
        is_exact = not is_mixed and bool(np.isfinite(limit).all())
        yield from ((key, range_, is_exact and key is own) for key, range_ in self._within(own, low, high))

    def _within(self, expr: ex.Expr, low: _End, high: _End) -> Iterator[tuple[ex.Expr, _Range]]:
        operator = expr.operator if isinstance(expr, ex.Apply) else ""
        places = [at for at, operand in enumerate(expr.operands) if self._slot in operand.slots]
        if expr.slots == {self._slot} and not (operator in ("+", "-", "tidy") and len(places) == 1):
            yield expr, (low, high)
            return
        for at in places:
            if (undone := self._undone(expr, operator, at, low, high)) is not None:
                share = _TIDYING if operator == "tidy" else _ROUNDING
                least, most = (end + side * (share * np.abs(end) + 1e-150) for end, side in zip(undone, (-1, 1)))
                yield from self._within(expr.operands[at], least, most)

    def _undone(self, expr: ex.Expr, operator: str, at: int, low: _End, high: _End) -> _Range | None:
        """The range of one operand, if the result lies in this one."""
        other = expr.operands[at - 1]
        if operator in ("+", "-") and len(expr.operands) == 2:
            least, most = self._range(other)
            low, high = low - _ROUNDING * np.abs(low), high + _ROUNDING * np.abs(high)
            if operator == "+":
                return low - most, high - least
            return (least - high, most - low) if at else (low + least, high + most)
        if isinstance(other, ex.Literal) and other.value > 0 and (operator == "*" or (operator == "/" and not at)):
            scale = 1 / other.value if operator == "*" else other.value
            return low * scale, high * scale
        if _is_square(expr):
            return -np.sqrt(np.maximum(high, 0)), np.sqrt(np.maximum(high, 0))
        return {
            "abs": (-high, high),
            "negate": (-high, -low),
            "sqrt": (-np.inf, np.square(high)),  # a negative operand is kept, to be reported
            "max": (-np.inf, high),
            "min": (low, np.inf),
            "tidy": (low, high),
        }.get(operator)

    def _range(self, expr: ex.Expr) -> _Range:
        if not expr.slots & self._unbound:
            values = evaluate.evaluate(expr, self._frame).astype(np.float64)
            return values, values
        return 0 if _is_never_negative(expr) else -np.inf, np.inf


def _is_square(expr: ex.Expr) -> bool:
    if not isinstance(expr, ex.Apply) or expr.operator not in ("*", "**"):
        return False
    return expr.operands[0].key == expr.operands[1].key if expr.operator == "*" else ex.is_literal(expr.operands[1], 2)


def _is_never_negative(expr: ex.Expr) -> bool:
    is_sum = isinstance(expr, ex.Apply) and expr.operator == "+"
    return all(map(_is_never_negative, expr.operands)) if is_sum else _is_square(expr) or bounds(expr)[0] >= 0
