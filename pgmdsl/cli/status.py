"""Progress on standard error, once work has gone on long enough to need it."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from pgmdsl import progress
from pgmdsl.diagnostics import printable

_QUIET_SECONDS = 1.5
_SECONDS_BETWEEN_LOG_LINES = 3.0


class Status:
    """Shows the latest activity between `start` and `stop`."""

    def __init__(self) -> None:
        self._activity, self._started = "reading the model", 0.0
        self._done = threading.Event()
        self._thread: threading.Thread | None = None

    @contextmanager
    def shown(self) -> Iterator[None]:
        with progress.listening(partial(setattr, self, "_activity")):
            try:
                self.start()
                yield
            finally:
                self.stop()

    def start(self) -> None:
        self._started, self._done = time.monotonic(), threading.Event()
        self._thread = threading.Thread(target=self._show, args=[self._done], daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._done.set()
        if self._thread is not None and self._thread.is_alive():
            self._thread.join()

    def _line(self) -> str:
        return f"{printable(self._activity)} ({time.monotonic() - self._started:.0f} s)"

    def _show(self, done: threading.Event) -> None:
        if done.wait(_QUIET_SECONDS):
            return
        if sys.stderr.isatty():
            self._spin(done)
        shown = None
        while not done.wait(_SECONDS_BETWEEN_LOG_LINES):
            if shown != (shown := self._activity):
                print(f"pgm: {self._line()}", file=sys.stderr)

    def _spin(self, done: threading.Event) -> None:
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status(Text(self._line())) as spinner:
            while not done.wait(0.2):
                spinner.update(Text(self._line()))


def showing_progress() -> AbstractContextManager[None]:
    return Status().shown()
