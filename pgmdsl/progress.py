"""How long work says what it is doing, without printing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def report(activity: str) -> None:
    """Tell the listener, if there is one, what starts now: `grounding Grade`."""
    if listener := _listener.get():
        listener(activity)


def announce(activity: str) -> None:
    """As `report`, for a wait that nobody would expect. With no listener it is logged, once."""
    (_listener.get() or _log_once)(activity)


@cache
def _log_once(activity: str) -> None:
    import logging

    logging.getLogger("pgmdsl").warning("pgmdsl: %s", activity)


@contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
