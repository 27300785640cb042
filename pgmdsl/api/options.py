"""The keywords that say how a query is answered. Every call that takes them hands them to `settings_of`."""

from math import inf
from numbers import Integral, Real
from typing import TypedDict

from pgmdsl.diagnostics import error, suggest
from pgmdsl.query.settings import METHODS, Settings
from pgmdsl.sizes import parse_bytes


class Options(TypedDict, total=False):
    method: str
    memory: int | str | None  # in bytes, or as "4GB"; by default half of what is free
    time: float | None  # seconds for each query
    seed: int


def settings_of(
    method: str = "auto", memory: int | str | None = None, time: float | None = None, seed: int = 0, **unknown: object
) -> Settings:
    for name in unknown:
        hint = suggest(name, Options.__annotations__, f"the options are {', '.join(Options.__annotations__)}")
        raise TypeError(f"unexpected keyword argument `{name}`; {hint}")
    if method not in METHODS:
        hint = suggest(method, METHODS, f"the methods are {', '.join(METHODS)}")
        raise error(None, f"there is no method `{method}`", hint)
    if time is not None and not (isinstance(time, Real) and 0 < float(time) < inf):
        raise error(None, f"the time cannot be {time!r}", "give a number of seconds, above 0")
    if not (isinstance(seed, Integral) and 0 <= int(seed) < 2**63):
        raise error(None, f"the seed cannot be {seed!r}", "give a whole number, 0 or more")
    return Settings(method, _bytes(memory), time, int(seed))


def _bytes(memory: object) -> int | None:
    if isinstance(memory, str):
        return parse_bytes(memory)
    if isinstance(memory, Real) and 0 <= float(memory) < inf:
        return int(float(memory))
    if memory is not None:
        raise error(None, f"the memory cannot be {memory!r}", 'give a number of bytes, or text such as "4GB"')
    return None
