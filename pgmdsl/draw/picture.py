"""A finished picture: DOT text, and the files that Graphviz renders from it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from pgmdsl.diagnostics import PgmError, error, printable
from pgmdsl.files import replacing

FORMATS = (".svg", ".png", ".pdf", ".dot")
_PNG_SETTINGS = {"dpi": "144", "size": "50,50"}  # sharp on dense screens, and at most 7,200 pixels a side


class Picture:
    def __init__(self, dot: str, engine: str = "dot") -> None:
        self._dot = dot
        self._engine = engine

    @property
    def dot(self) -> str:
        return self._dot

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the format that the name ends in: `.svg`, `.png`, `.pdf` or `.dot`."""
        path = Path(path)
        ending = path.suffix.lower()
        if ending not in FORMATS:
            raise error(None, f"cannot tell the format of {path}", f"end its name in {', '.join(FORMATS)}")
        with replacing(path) as scratch:  # Rendering writes temporary files, so it too may find the disk full.
            scratch.write_bytes(f"{self.dot}\n".encode() if ending == ".dot" else self._rendered(ending[1:]))

    def svg(self) -> str:
        """An `<svg>` element, to put in a page."""
        document = self._rendered("svg").decode()
        return document[document.index("<svg") :]

    def _rendered(self, format_: str) -> bytes:
        graph = _graphviz().AGraph(string=self.dot)
        if format_ == "png":
            graph.graph_attr.update(_PNG_SETTINGS)
        with TemporaryFile() as log:
            with _errors_sent_to(log), suppress(ValueError, OSError):
                if content := graph.draw(format=format_, prog=self._engine):
                    return content
            log.seek(0)
            reason = printable(log.read().decode(errors="replace").strip().rpartition("\n")[2])
        raise error(None, f"Graphviz could not draw this picture: {reason}", "save it as `.dot`, or draw less of it")

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        try:
            return {"image/svg+xml": self.svg()}
        except PgmError as failure:
            return {"text/plain": f"{failure}\n\n{self._dot}"}

    def __repr__(self) -> str:
        return "<Picture: read `.dot`, or call `.save(path)`>"


def _graphviz() -> Any:
    try:
        return import_module("pygraphviz")
    except ImportError:
        hint = 'install it with `pip install ".[draw]"`, or save the picture as `.dot`'
        raise error(None, "rendering a picture needs pygraphviz, which is not installed", hint) from None


@contextmanager
def _errors_sent_to(log: IO[bytes]) -> Iterator[None]:
    """Graphviz and its font library write advice straight to the process's standard error."""
    sys.stderr.flush()
    original = os.dup(2)
    try:
        os.dup2(log.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
