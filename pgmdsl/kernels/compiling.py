"""A kernel's compiled form: loaded from the cache, or made by numba."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable

from pgmdsl import progress
from pgmdsl.garbage import without_collecting
from pgmdsl.kernels import Call, cache, helpers, simd_code  # noqa: F401  The last registers itself with numba.
from pgmdsl.kernels.pipeline import OptimisingOnce

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": OptimisingOnce}
_WAIT_SECONDS = 30  # for another process that compiles the same kernel, and may have been suspended
_registered: set[Callable[..., Any]] = set()


def dispatcher(function: Callable[..., Any]) -> Any:
    """It loads or compiles the function at its first call."""
    folder = cache.folder_of(function)
    compiled = _decorated(function, folder)
    if folder is None or cache.is_empty(folder):
        progress.announce("compiling kernels (first run only)")
        compiled.compile = partial(_compile_or_wait, compiled.compile, folder)
        if folder is not None:
            from pgmdsl.kernels import ahead

            ahead.start_workers(function)
    return compiled


def fill_cache(call: Call) -> None:
    """Compile for such a call, unless another process has done so or is at it."""
    if folder := cache.folder_of(call.function):
        with cache.locked(folder, wait_seconds=0) as is_locked:
            if is_locked and cache.is_empty(folder):
                _decorated(call.function, folder).compile(tuple(map(numba.typeof, call.arguments)))


def _compile_or_wait(compile_: Callable[[Any], Any], folder: Path | None, signature: Any) -> Any:
    with cache.locked(folder, _WAIT_SECONDS) if folder else nullcontext(), without_collecting():
        return compile_(signature)


def _decorated(function: Callable[..., Any], folder: Path | None) -> Any:
    for helper in set(helpers) - _registered:
        _registered.add(register_jitable(forceinline=True, **_OPTIONS)(helper))
    # numba reads this setting as it decorates, and other users of numba must not see it changed.
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        compiled = numba.njit(nogil=True, cache=folder is not None, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = usual
    _load_lightly(compiled)
    return compiled


def _load_lightly(compiled: Any) -> None:
    """Before it reads its cache, numba sets up its whole compiler and its allocator. A kernel needs neither.

    This is half the time of a start. It relies on private names, so it does nothing where they are missing.
    """
    stored = getattr(compiled, "_cache", None)
    if stored is not None and hasattr(stored, "_load_overload"):
        usual = stored.load_overload

        def load(signature: Any, context: Any) -> Any:
            try:
                return stored._load_overload(signature, context)
            except Exception:
                stored.flush()  # A damaged cache is written afresh.
                return usual(signature, context)

        stored.load_overload = load
