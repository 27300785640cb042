"""How a command starts and ends."""

import atexit
import codecs
import gc
import os
import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper

from pgmdsl.cli.arguments import COMMANDS, parser_of, top_parser
from pgmdsl.diagnostics import PgmError, counted, error, suggest

_UNCOLLECTED_SECONDS = 2.0
_OBJECTS_BETWEEN_COLLECTIONS = 10_000
_IN_ASCII = str.maketrans("█▉▊▋▌▍▎▏▲▼", "#####   +-")


def main(arguments: Sequence[str] | None = None) -> int:
    """Without arguments it takes those of the process, and treats the process as its own."""
    if arguments is None:
        _spare_the_collector()
    words = list(sys.argv[1:] if arguments is None else arguments)
    _prepare_streams(reads_text=words[:1] == ["repl"])
    try:
        status = _run(words)
        sys.stdout.flush()
        return status or 0
    except PgmError as failure:
        return _failed(failure)
    except MemoryError:
        return _failed(error(None, "the machine ran out of memory", "ground a part of the data at a time"))
    except OSError as cause:
        if arguments is None:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # so that exiting does not flush the output again
        if isinstance(cause, BrokenPipeError):
            return 141
        message = ": ".join(filter(None, [cause.filename and str(cause.filename), cause.strerror or str(cause)]))
        return _failed(error(None, message, "check the paths, their permissions, and the room on the disk"))
    except KeyboardInterrupt:
        return 130


def _spare_the_collector() -> None:
    """Imports make most of a short run's objects, and they all stay. Walking them, then and at exit, is wasted."""
    gc.set_threshold(0)
    resuming = threading.Timer(_UNCOLLECTED_SECONDS, gc.set_threshold, [_OBJECTS_BETWEEN_COLLECTIONS])
    resuming.daemon = True
    resuming.start()
    atexit.register(gc.freeze)


def _run(words: list[str]) -> int | None:
    name, *rest = words or ["--help"]
    if name not in COMMANDS:
        if not name.startswith("-"):
            top_parser().error(f"there is no command `{name}`; {suggest(name, COMMANDS, '`pgm --help` lists them')}")
        top_parser().parse_args([name, *rest])
    # The options of `analyze` depend on its task, so it parses them itself.
    options = rest if name == "analyze" else parser_of(name).parse_intermixed_args(rest)
    module, function = COMMANDS[name].function.split(".")
    return getattr(import_module(f"pgmdsl.cli.{module}"), function)(options)


def _failed(failure: PgmError) -> int:
    errors = sum(diagnostic.severity == "error" for diagnostic in failure.diagnostics)
    print(failure, *([counted(errors, "error")] if errors > 1 else []), sep="\n", file=sys.stderr)
    return 1


def _prepare_streams(reads_text: bool) -> None:
    """Files and pipes are UTF-8. A terminal keeps its own encoding, and gets ASCII for what that lacks."""
    codecs.register_error("in ascii", _in_ascii)
    for name in (name for name in ("stdin", "stdout", "stderr") if getattr(sys, name) is None):  # it was closed
        setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr, *[sys.stdin] * reads_text):
        if isinstance(stream, TextIOWrapper):
            errors = "backslashreplace" if stream is sys.stdin else "in ascii"
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors=errors)


def _in_ascii(failure: UnicodeError) -> tuple[bytes, int]:
    assert isinstance(failure, UnicodeEncodeError)
    text = failure.object[failure.start : failure.end]
    return text.translate(_IN_ASCII).encode("ascii", "backslashreplace"), failure.end
