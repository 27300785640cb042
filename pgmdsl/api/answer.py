"""The answer to one query."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from pgmdsl.query.results import Result, to_frame, to_pandas
from pgmdsl.query.settings import Provenance

if TYPE_CHECKING:
    import polars as pl


class Answer:
    def __init__(self, query: str, content: Result, provenance: Provenance) -> None:
        self.query = query
        self.content = content
        self.provenance = provenance
        self.method, self.exact, self.diagnostics = provenance.method, provenance.exact, dict(provenance.diagnostics)

    @cached_property
    def result(self) -> Any:
        """The answer as plain Python values, as in the JSON of `pgm query`."""
        return self.content.result()

    def to_frame(self) -> pl.DataFrame:
        return to_frame(self.content.columns())

    def to_pandas(self) -> Any:
        return to_pandas(self.to_frame())

    def _repr_html_(self) -> str:
        from pgmdsl.draw.notebook import answer_html

        return answer_html(self.query, self.content)

    def to_dict(self) -> dict[str, Any]:
        head = {"query": self.query, "method": self.method, "exact": self.exact, "result": self.result}
        return {**head, "diagnostics": self.diagnostics} if self.diagnostics else head

    def __repr__(self) -> str:
        from pgmdsl.text.answers import render_answer

        return "\n".join(render_answer(self.query, self.content, most_rows=20))
