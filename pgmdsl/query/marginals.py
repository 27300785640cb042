"""All the posteriors of a network, held in one array."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import error, suggest
from pgmdsl.infer.provenance import Provenance
from pgmdsl.network.network import Block, Network
from pgmdsl.query.results import Posteriors, Summaries, VectorSummaries, to_frame, to_pandas

if TYPE_CHECKING:
    import polars as pl


class Marginals(Mapping[str, dict[str, Any]]):
    """Maps a variable's name, such as `Grade(ann, cs170)`, to its posterior. Names are made only when asked for."""

    def __init__(
        self,
        network: Network,
        probabilities: Floats,
        provenance: Provenance,
        summaries: Mapping[str, Summaries | VectorSummaries] = {},
    ) -> None:
        """`probabilities` are those of the finite attributes, and `summaries` hold the others, by name."""
        self.provenance = provenance
        self._summaries = summaries
        self._network = network
        self._probabilities = probabilities
        self._rows: dict[str, dict[str, int]] = {}

    @property
    def method(self) -> str:
        return self.provenance.method

    @property
    def exact(self) -> bool:
        return self.provenance.exact

    @property
    def diagnostics(self) -> dict[str, Any]:
        return dict(self.provenance.diagnostics)

    @cached_property
    def _starts(self) -> dict[str, tuple[Block, int]]:
        starts, start = {}, 0
        for block in self._network.blocks:
            starts[block.name] = (block, start)
            start += 0 if block.is_real else block.size * len(block.states)
        return starts

    def _posteriors(self, attribute: str) -> Posteriors | Summaries | VectorSummaries:
        if attribute in self._summaries:
            return self._summaries[attribute]
        if attribute not in self._starts:
            raise error(
                None, f"no attribute named `{attribute}`", suggest(attribute, self._starts, "give no arguments")
            )
        block, start = self._starts[attribute]
        return Posteriors.of(block, self._probabilities[start : start + block.size * len(block.states)])

    def array(self, attribute: str) -> Floats:
        """A row for each instance, in the order of `to_frame`, and a column for each value, or mean and sd."""
        found = self._posteriors(attribute)
        if isinstance(found, Posteriors):
            return found.probabilities
        return np.column_stack([column for _, column in found.numbers()])

    def to_frame(self, attribute: str) -> pl.DataFrame:
        """The arguments, a column for each value, and the most probable value."""
        return to_frame(self._posteriors(attribute).columns())

    def to_pandas(self, attribute: str) -> Any:
        return to_pandas(self.to_frame(attribute))

    def __getitem__(self, name: str) -> dict[str, Any]:
        readings = (name, re.sub(r"\(.*?\)(?=\.|$)", "", name))
        attribute = next((reading for reading in readings if reading in self._starts), name.partition("(")[0])
        block = self._starts[attribute][0]
        if attribute not in self._rows:
            self._rows[attribute] = {each: row for row, each in enumerate(block.names(np.arange(block.size)))}
        found, rows = self._posteriors(attribute), self._rows[attribute]
        row = rows[name] if name in rows else rows[re.sub(r"\s*,\s*", ", ", name)]
        if isinstance(found, Posteriors):
            return dict(zip(block.states, found.probabilities[row].tolist()))
        if isinstance(found, Summaries):
            return {key: float(column[row]) for key, column in found.numbers()}
        return {"mean": found.mean[row].tolist(), "cov": found.covariance[row].tolist()}

    def __iter__(self) -> Iterator[str]:
        for block in self._network.blocks:
            yield from block.names(np.arange(block.size))

    def __len__(self) -> int:
        return self._network.named_count

    def __repr__(self) -> str:
        return f"<Marginals of {len(self):,} variables{'' if self.exact else f', approximate, by {self.method}'}>"
