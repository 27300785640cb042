"""Where compiled kernels are kept."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from pgmdsl import files
from pgmdsl.kernels import helpers


def folder_of(function: Callable[..., Any]) -> Path | None:
    """A writable folder for this very version of a kernel. numba alone would watch only the kernel's own file."""
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or files.cache_folder() / "kernels")
    try:
        folder = root / f"{function.__name__.strip('_')}-{_fingerprint(function.__module__)}"
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def is_empty(folder: Path) -> bool:
    return not any(folder.glob("*/*.nbc"))


@contextmanager
def locked(folder: Path, wait_seconds: float) -> Iterator[bool]:
    """Hold the lock for compiling into the folder, if it can be had in time. It only spares work, so none needs it."""
    from filelock import FileLock

    with ExitStack() as held:
        lock = FileLock(folder / "lock")
        with suppress(OSError):  # a timeout is one
            held.enter_context(lock.acquire(wait_seconds))
        yield lock.is_locked


@cache
def _compiler_source() -> bytes:
    """What shapes the code of every kernel: Python's version, and this package."""
    return sys.version.encode() + b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))


def _fingerprint(module: str) -> str:
    """A hash of a module's source and constants, and those of the modules in its package that it draws on."""
    digest = hashlib.sha256(_compiler_source())
    package = module.partition(".")[0]
    helper_modules = {helper.__module__ for helper in helpers}
    modules = [module]
    for name in modules:
        digest.update(Path(sys.modules[name].__file__ or "").read_bytes())
        for key, value in vars(sys.modules[name]).items():
            home = getattr(value, "__module__", None) or ""
            if isinstance(value, ModuleType) and value.__name__ in helper_modules:
                home = value.__name__
            if home.partition(".")[0] == package and home not in modules:
                modules.append(home)
            elif key.isupper() and isinstance(value, int | float):
                digest.update(repr(value).encode())
    return digest.hexdigest()[:16]
