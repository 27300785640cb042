"""What the conversions give."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pgmdsl.api.answer import Answer
from pgmdsl.api.network import Network
from pgmdsl.diagnostics import Diagnostic
from pgmdsl.files import format_of
from pgmdsl.model.imported import TableNetwork

if TYPE_CHECKING:
    from pgmdsl.draw.picture import Picture


@dataclass(frozen=True, eq=False, repr=False)
class Conversion(Network):
    """A network like any other, with a `report` that lists what it was converted to."""

    describe: Callable[[], Answer]
    view: str = "network"
    source: Callable[[TableNetwork], Iterator[str]] | None = None  # how a `.pgm` file keeps the form

    @property
    def report(self) -> Answer:
        return self.describe()

    def draw(self, view: str | None = None, **options: Any) -> Picture:
        return super().draw(view or self.view, **options)

    def export(self, path: str | PathLike[str]) -> Sequence[Diagnostic]:
        if self.source is None or format_of(Path(path)) != ".pgm":
            return super().export(path)
        from pgmdsl.formats.writing import save_texts

        save_texts({Path(path): self.source(self._tables())})
        return ()
