"""Clocks, limits and tables that all the benchmarks share."""

import gc
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
PGM = str(Path(sys.executable).with_name("pgm"))
PEER_MEMORY = 12 * 2**30
TABLES: list[list[str]] = []  # the lines of those printed so far


def warm(job: Callable[[], object], budget: float = 2.0, most_runs: int = 200) -> float:
    """The median seconds of a job in this process, after one run that is not counted unless it is very long."""
    times = [once(job)]
    if times[0] > 10 and "pyagrum" in sys.modules:
        return times[0]
    while len(times) < 4 or (sum(times[1:]) < budget and len(times) < most_runs):
        times.append(once(job))
    return median(times[1:])


def once(job: Callable[[], object]) -> float:
    gc.collect(0)
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def whole_processes(*commands: Sequence[str], runs: int = 9) -> list[float]:
    """The median seconds of each command. They take turns, so that a change in the machine's speed hits all alike."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    times = [
        [once(lambda: subprocess.run(each, check=True, capture_output=True, env=environment)) for each in commands]  # noqa: B023
        for _ in range(runs + 1)
    ]
    return [median(column) for column in zip(*times[1:])]


def apart(function: Callable[..., Any], *arguments: Any, seconds: float = 240) -> Any:
    """The function's result from a fresh process, or None if it runs out of time or memory."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run_limited, args=(sender, function, arguments))
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(seconds) else None
    except EOFError:
        return None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()


def _run_limited(sender: Any, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
    os.setsid()  # so that what a peer starts is stopped with it
    resource.setrlimit(resource.RLIMIT_DATA, (PEER_MEMORY, PEER_MEMORY))
    sender.send(function(*arguments))


def peak_megabytes() -> float:
    """This process's own peak: `ru_maxrss` would start from its parent's."""
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) * 1024 / 1e6


def with_best_threads(job: Callable[[], object], budget: float = 2.0) -> float:
    """pyAgrum's time with one thread or two, whichever is less."""
    import pyagrum

    times = []
    for threads in (1, 2):
        pyagrum.setNumberOfThreads(threads)
        times.append(warm(job, budget))
    return min(times)


def require_agreement(ours: Any, theirs: Any, tolerance: float = 1e-8) -> None:
    difference = np.abs(np.asarray(ours) - np.asarray(theirs)).max()
    if not difference <= tolerance:
        raise SystemExit(f"the answers differ by {difference}, so no ratio is reported")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "did not finish"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def ratio(slow: float | None, fast: float) -> str:
    return "" if slow is None else f"{slow / fast:,.0f}×" if slow / fast >= 99.5 else f"{slow / fast:.1f}×"


def header(*titles: str) -> None:
    print()
    TABLES.append([])
    row(*titles)
    _add_line("|" + "---|" * len(titles))


def row(*cells: object) -> None:
    _add_line("| " + " | ".join(map(str, cells)) + " |")


def _add_line(line: str) -> None:
    TABLES[-1].append(line)
    print(line, flush=True)
