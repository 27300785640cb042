"""How well a model predicts labels that it was not shown."""

from __future__ import annotations

import math
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from pgmdsl.api.routes import answered
from pgmdsl.cases.scoring import Tally, scored_attribute, states_in, tally, total
from pgmdsl.data.tables import open_table, table_of_frame
from pgmdsl.diagnostics import Diagnostic, counted, error, printable
from pgmdsl.ground.evidence import variables_with_evidence, without_evidence_on
from pgmdsl.infer.provenance import Provenance, merged
from pgmdsl.model.template import Query, TableFile
from pgmdsl.query import results
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Settings
from pgmdsl.query.subjects import named_variables
from pgmdsl.text.frames import render_frame
from pgmdsl.text.provenance import render_provenance

if TYPE_CHECKING:
    from pgmdsl.api.network import Network

_MOST_LABELS_IN_A_SQUARE = 50


class Scores:
    """`log_loss` is the mean of minus the natural logarithm of each label's probability."""

    def __init__(
        self, target: str, parts: Sequence[tuple[Tally, Provenance]], warnings: Sequence[Diagnostic] = ()
    ) -> None:
        self._tally, self.provenance = total([each for each, _ in parts]), merged([each for _, each in parts])
        self.target, self.warnings, self.count = target, warnings, self._tally.pairs.total()
        if not self.count:
            hint = "give its values in the data, where they will be hidden, or in a table after `--labels`"
            raise error(None, f"there are no labels for `{target}` to be scored against", hint)
        self.correct = sum(count for (label, best), count in self._tally.pairs.items() if label == best)
        self.accuracy, self.log_loss = self.correct / self.count, self._tally.loss / self.count
        self.method, self.exact = self.provenance.method, self.provenance.exact
        self.diagnostics = dict(self.provenance.diagnostics)

    @property
    def _is_square(self) -> bool:
        return len(self._tally.labels) <= _MOST_LABELS_IN_A_SQUARE

    @property
    def confusion(self) -> dict[str, dict[str, int]]:
        """Counts by the label, and then by the most probable value. Among many values, zeros are left out."""
        labels = self._tally.labels if self._is_square else ()
        confusion = {label: dict.fromkeys(labels, 0) for label in labels}
        for (label, best), count in self._tally.pairs.items():
            confusion.setdefault(label, {})[best] = count
        return confusion

    def to_frame(self) -> pl.DataFrame:
        """A row for each label and a column for each prediction; among many values, a row for each pair."""
        if not self._is_square:
            rows = [(*pair, count) for pair, count in self._tally.pairs.most_common()]
            return pl.DataFrame(rows, ["label", "predicted", "count"], orient="row")
        labels, pairs = self._tally.labels, self._tally.pairs
        return results.to_frame([("label", labels), *((best, [pairs[own, best] for own in labels]) for best in labels)])

    def to_dict(self) -> dict[str, Any]:
        """JSON has no infinity, so `log_loss` is None if any label is `ruled_out`."""
        head = {"target": self.target, "method": self.method, "exact": self.exact, "count": self.count}
        loss = {"log_loss": self.log_loss if math.isfinite(self.log_loss) else None, "ruled_out": self._tally.ruled_out}
        scores = {**head, "accuracy": self.accuracy, **loss, "confusion": self.confusion}
        return {**scores, "diagnostics": self.diagnostics} if self.diagnostics else scores

    def __repr__(self) -> str:
        ruled_out = f"  ({counted(self._tally.ruled_out, 'label')} of probability 0)" * bool(self._tally.ruled_out)
        lines = [
            printable(self.target),
            f"  accuracy  {self.accuracy:.4f}  ({self.correct:,} of {self.count:,})",
            f"  log-loss  {self.log_loss:.4f}{ruled_out}",
            *render_provenance(self.provenance),
            "",
            *(["  rows are labels, and columns predictions"] if self._is_square else []),
            *render_frame(self.to_frame(), _MOST_LABELS_IN_A_SQUARE),
        ]
        return "\n".join(lines)


def asked(network: Network, target: str) -> Query:
    query = network.checked(f"P({target})")
    scored_attribute(query)
    return query


def score(network: Network, target: str, labels: Any, settings: Settings) -> Scores:
    notes: list[Diagnostic] = []
    query, truth = asked(network, target), None
    if labels is not None:
        is_path = isinstance(labels, str | PathLike)
        table = open_table(TableFile(Path(labels))) if is_path else table_of_frame("<labels>", labels)
        truth = states_in(table, scored_attribute(query), network.grounding, notes)
    return Scores(target, [tallied(network.instance, query, settings, truth)], notes)


def tallied(instance: Instance, query: Query, settings: Settings, truth: Any = None) -> tuple[Tally, Provenance]:
    """`truth` has a state for each variable, and is by default the evidence. What is scored is first hidden."""
    variables, evidence = named_variables(instance.grounding, query), instance.evidence
    truth = (evidence.states if truth is None else truth)[variables]
    if np.isin(scored := variables[truth >= 0], variables_with_evidence(evidence)).any():
        instance = instance.with_only(without_evidence_on(evidence, scored))
    content, provenance = answered(instance, query, settings)
    assert isinstance(content, results.Posteriors | results.Distribution)
    labels = instance.grounding.blocks[scored_attribute(query)].states
    chances = content.probabilities.reshape(len(variables), len(labels))
    return tally(labels, chances, np.arange(len(variables)), truth), provenance
