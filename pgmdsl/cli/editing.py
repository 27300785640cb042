"""The commands for writing models: `pgm fmt` and `pgm lsp`."""

import sys
from argparse import Namespace
from pathlib import Path

import pgmdsl
from pgmdsl.diagnostics import Diagnostic, PgmError, Source, error
from pgmdsl.files import decode, read_bytes, read_source, replacing


def fmt(options: Namespace) -> int:
    """A file with errors is reported and left alone, and the others are still done."""
    from pgmdsl.editor.formatting import formatted

    if options.files == ["-"]:
        text = decode(sys.stdin.buffer.read(), "<stdin>").replace("\r\n", "\n")
        new = formatted(Source("<stdin>", text))
        sys.stdout.write("" if options.check else new)
        return int(options.check and new != text)
    problems: list[Diagnostic] = []
    has_changes = False
    for path in (each for given in map(Path, options.files) for each in _models_in(given)):
        try:
            source = read_source(path)
            if (new := formatted(source)) != source.text:
                has_changes = True
                if not options.check:
                    _rewrite(path, new)
                print(f"{'would reformat' if options.check else 'reformatted'} {path}")
        except PgmError as failure:
            problems += failure.diagnostics
    if problems:
        raise PgmError(*problems)
    return int(options.check and has_changes)


def _models_in(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(
            each for each in path.rglob("*.pgm") if not any(p.startswith(".") for p in each.relative_to(path).parts)
        )
    if path.suffix.lower() != ".pgm":
        raise error(None, f"{path} is not a .pgm file", "name models, or folders of them")
    return [path]


def _rewrite(path: Path, text: str) -> None:
    """It keeps its line ends."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\r\n" if b"\r\n" in read_bytes(path) else "\n")


def lsp(_: Namespace) -> None:
    from importlib.util import find_spec

    if not find_spec("pygls"):
        raise error(None, "the language server needs pygls", 'in the clone, run `pip install ".[lsp]"`')
    from pgmdsl.editor.server import Server

    Server(pgmdsl.__version__).start_io()
