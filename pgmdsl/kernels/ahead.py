"""On a first run, spare cores compile the kernels that the job is about to need.

A worker rehearses a tiny query to learn the kernels and their argument types. It compiles them last first, and so
meets the job halfway. If it fails, the job compiles them all itself.
"""

import atexit
import gc
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import pgmdsl
from pgmdsl.kernels import Call, calls_of, thread_count

_NARROW = """
type Node = 0..3
plate n: Node { attribute X(n): Bool ~ Bernoulli(0.3) }
plate a: Node, b: Node where a < b { attribute Y(a, b): Bool ~ Bernoulli(if X(a) and X(b) then 0.9 else 0.2) }
attribute Z: Bool = Y(0, 1) or Y(2, 3)
observe Z = false; observe Y(0, 2) = true; observe Y(1, 2) = true
"""
_WIDE = """
type Node = 0..19
plate n: Node { attribute X(n): Bool ~ Bernoulli(0.3) }
plate a: Node, b: Node where a < b { feature 0.01 * (X(a) == X(b)) }
"""
_DYNAMIC = """
plate t: Time { attribute X(t): Bool ~ Bernoulli(if first(t) or X(t - 1) then 0.7 else 0.3) }
observe X(2) = true
"""
REHEARSALS = {
    "pgmdsl.infer": (_NARROW, "exact", "1MB"),
    "pgmdsl.infer.approximate": (_WIDE, "bp", "1KB"),
    "pgmdsl.temporal": (_DYNAMIC, "interface", "1MB"),
}


def start_workers(function: Callable[..., Any]) -> None:
    """Have the other kernels of this one's package compiled, for as long as this process lasts."""
    if (package := _package_of(function)) in REHEARSALS:
        with suppress(OSError):
            _start_once(package)


def rehearsed(package: str) -> list[Call]:
    model, method, memory = REHEARSALS[package]
    calls = calls_of(lambda: pgmdsl.loads(model).ground().query("P(X)", method=method, memory=memory))
    return list({call.function: call for call in calls if _package_of(call.function) == package}.values())


def _package_of(function: Callable[..., Any]) -> str:
    return function.__module__.rpartition(".")[0]


@cache
def _start_once(package: str) -> None:
    command, nowhere = [sys.executable, "-P", "-m", __name__, package], subprocess.DEVNULL
    for _ in range(thread_count() - 1):
        worker = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
        atexit.register(worker.wait)
        atexit.register(worker.terminate)


if __name__ == "__main__":
    from pgmdsl.kernels.compiling import fill_cache

    gc.disable()
    for call in reversed(rehearsed(sys.argv[1])):
        fill_cache(call)
