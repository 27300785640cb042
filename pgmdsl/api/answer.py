"""The answer to one query."""

from __future__ import annotations

import json
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pgmdsl.arrays import Array
from pgmdsl.diagnostics import display_width, error
from pgmdsl.query.reports import Report
from pgmdsl.query.results import MANY_ROWS, Assignment, Posteriors, Result, Summaries, to_frame, to_pandas
from pgmdsl.query.settings import Provenance
from pgmdsl.text.answers import render_answer
from pgmdsl.text.json_rows import json_rows
from pgmdsl.text.provenance import render_provenance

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

    def to_numpy(self) -> Array:
        """With no names. Of `P(X)`, a row for each instance and a column for each value; of `map(X)`, the position of
        each instance's value in its type."""
        if isinstance(self.content, Posteriors):
            return self.content.probabilities
        if isinstance(self.content, Assignment) and len(self.content.parts) == 1:
            return self.content.parts[0][2]
        raise error(None, f"`{self.query}` is not about one finite attribute", "use `result` or `to_frame()`")

    def to_pandas(self) -> Any:
        return to_pandas(self.to_frame())

    def _repr_html_(self) -> str:
        from html import escape

        from pgmdsl.draw.markup import answer_html

        notes = (f"<small>{escape(line.strip())}</small>" for line in render_provenance(self.provenance))
        return "".join([answer_html(self.query, self.content), *notes])

    def to_dict(self) -> dict[str, Any]:
        return self._with_result(self.result)

    def _with_result(self, result: Any) -> dict[str, Any]:
        head = {"query": self.query, "method": self.method, "exact": self.exact, "result": result}
        head |= self.content.extras if isinstance(self.content, Report) else {}
        return {**head, "diagnostics": self.diagnostics} if self.diagnostics else head

    def to_json(self) -> str:
        if not isinstance(self.content, Posteriors | Summaries) or self.content.instances.size < MANY_ROWS:
            return json.dumps(self.to_dict())
        fields = {key: json.dumps(value) for key, value in self._with_result(None).items()}
        fields["result"] = json_rows(self.content)
        return "{" + ", ".join(f'"{key}": {text}' for key, text in fields.items()) + "}"

    def __repr__(self) -> str:
        return "\n".join(self.lines(most_rows=20))

    def lines(self, most_rows: int | None = None, before: Result | None = None) -> list[str]:
        """As the command line shows it. `before` is an earlier answer, to show the change from."""
        return [*render_answer(self.query, self.content, most_rows, before), *render_provenance(self.provenance)]

    def text(self, most_rows: int | None, width: int | None, before: Result | None = None) -> str:
        """For a terminal of this width, without the bars if its lines would be broken with them."""
        lines = self.lines(most_rows, before)
        if width and any("█" in line and display_width(line) > width for line in lines):
            rows = render_answer(self.query, self.content, most_rows, before, has_bars=False)
            lines = [*rows, *render_provenance(self.provenance)]
        return "\n".join(lines)
