"""Keeping the garbage collector out of the way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY = 100_000


@contextmanager
def without_collecting() -> Iterator[None]:
    """Reading makes many small objects that all stay, so the collector's passes over them are a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if gc.get_count()[0] > _MANY and not gc.get_freeze_count():
                gc.freeze()  # There and back puts them in the oldest generation, with no pass over them.
                gc.unfreeze()
            gc.enable()
