"""Run one function interpreted or compiled, whichever is sooner done.

A kernel is plain Python over numbers, arrays and NamedTuples of arrays. It allocates nothing: its caller passes
every array that it writes. So it needs no reference counts, which makes it quicker to compile, load and run.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Ints

P = ParamSpec("P")
R = TypeVar("R")

# Indexing by an unsigned number spares the check for a negative one, which keeps a loop from being vectorised.
unsigned = np.uint64

_LOAD_SECONDS = 0.3  # to import numba and load cached kernels
_STEP_SECONDS = 1e-6  # to interpret one turn of a simple loop
_WAKE_SECONDS = 0.05  # A signal does not always wake a thread that waits.
_MOST_THREADS = 4
_COMPILING = f"{__name__}.compiling"

_forced: ContextVar[bool | None] = ContextVar("forced", default=None)
_calls: ContextVar[list["Call"] | None] = ContextVar("calls", default=None)
_lock = threading.Lock()
helpers: list[Callable[..., Any]] = []
_interpreted_seconds = 0.0
_loading_seconds = 0.0
_is_loaded = False


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that kernels call. It is compiled once for each combination of argument types."""
    helpers.append(function)
    return function


class Call(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class Kernel(Generic[P, R]):
    """Decorates a function that Python calls, as `function.sized(steps)(arguments)`."""

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        self._compiled: Callable[P, R] | None = None

    def sized(self, steps: float) -> Callable[P, R]:
        """The form to call for a job of about this many turns of a simple loop."""
        if not is_compiled(steps):
            return self._interpret
        return self._compiled or self._load()

    def stoppable(self, steps: float, calls: Sequence[tuple[Any, ...]], stop: Ints) -> list[R]:
        """Call it with each tuple of arguments, side by side, in a way that Ctrl-C can end.

        Compiled code sees no signals, so the kernel must return, with any result, soon after `stop[0]` is set.
        """
        function: Any = self.sized(steps)
        if not is_compiled(steps):
            return [function(*arguments) for arguments in calls]
        return _on_threads([partial(function, *arguments) for arguments in calls], stop)

    def _interpret(self, *args: P.args, **kwargs: P.kwargs) -> R:
        global _interpreted_seconds
        if (calls := _calls.get()) is not None:
            calls.append(Call(self._function, args))
        start = time.perf_counter()
        result = self._function(*args, **kwargs)
        _interpreted_seconds += time.perf_counter() - start
        return result

    def _load(self) -> Callable[P, R]:
        global _is_loaded
        with _lock:
            self._compiled = self._compiled or _dispatcher(self._function)
            _is_loaded = True
            return self._compiled


def is_compiled(steps: float) -> bool:
    """Whether a job of this size runs compiled."""
    if (choice := _forced.get()) is not None:
        return choice
    return _is_loaded or _interpreted_seconds + steps * _STEP_SECONDS > _LOAD_SECONDS


def clock() -> float:
    """Seconds for deadlines. It stands still while kernels compile or load, so a first run answers as later ones do."""
    return time.monotonic() - _loading_seconds


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


@contextmanager
def forced(compiled: bool) -> Iterator[None]:
    """Run every kernel in one form, whatever its size."""
    token = _forced.set(compiled)
    try:
        yield
    finally:
        _forced.reset(token)


def calls_of(job: Callable[[], object]) -> list[Call]:
    """Run a small job interpreted, and list its calls of kernels."""
    calls: list[Call] = []
    token = _calls.set(calls)
    try:
        with forced(False):
            job()
    finally:
        _calls.reset(token)
    return calls


def _on_threads(jobs: Sequence[Callable[[], R]], stop: Ints) -> list[R]:
    """Run each job on a thread of its own. An interrupt sets `stop[0]`, and is raised once they have all ended."""
    from concurrent.futures import ThreadPoolExecutor, wait

    with ThreadPoolExecutor(len(jobs)) as pool:
        try:
            futures = [pool.submit(job) for job in jobs]
            while wait(futures, _WAKE_SECONDS).not_done:
                pass
        except BaseException:
            stop[0] = 1
            progress.report("stopping")
            raise
    return [future.result() for future in futures]


def _uninterrupted(function: Callable[..., R], *arguments: Any) -> R:
    """Hold Ctrl-C back until the call returns. Inside numba it is lost, or leaves the compiler broken."""
    global _loading_seconds
    start = clock()
    result = _on_threads([partial(function, *arguments)], np.zeros(1, np.int64))[0]
    _loading_seconds = time.monotonic() - start
    return result


def _dispatcher(function: Callable[P, R]) -> Callable[P, R]:
    compiling = sys.modules.get(_COMPILING) or _uninterrupted(import_module, _COMPILING)
    compiled = compiling.dispatcher(function)
    compiled.compile = partial(_uninterrupted, compiled.compile)
    return compiled
