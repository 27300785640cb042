"""Posteriors against held-out labels."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.cases.answers import Alike, CaseResults
from pgmdsl.data.cells import read_keys, read_values
from pgmdsl.data.dataset import Values
from pgmdsl.data.named_tables import table_batches
from pgmdsl.data.tables import DataTable
from pgmdsl.diagnostics import Diagnostic, error
from pgmdsl.ground.evidence import no_evidence, with_evidence
from pgmdsl.ground.grounding import Grounding
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Observed, Query
from pgmdsl.model.types import is_unbounded
from pgmdsl.relational.keys import group_rows


class Tally(NamedTuple):
    labels: Sequence[str]
    pairs: Counter[tuple[str, str]]  # by the label, and then the most probable value
    loss: float  # the sum of minus the natural logarithms of the labels' probabilities
    ruled_out: int  # labels of probability zero


def tally(labels: Sequence[str], chances: Floats, of_truth: Ints, truth: Ints) -> Tally:
    """`chances` is (row, label), and `of_truth` the row for each true state. A true state of -1 is left out."""
    of_truth, truth = of_truth[truth >= 0], truth[truth >= 0].astype(np.int64)
    best, given = chances.argmax(axis=1)[of_truth], chances[of_truth, truth]
    same = group_rows([truth, best], len(truth))
    pairs = zip(truth[same.first].tolist(), best[same.first].tolist(), np.bincount(same.of_row).tolist())
    with np.errstate(divide="ignore"):
        loss = 0.0 - float(np.log(given.clip(max=1)).sum())
    return Tally(labels, Counter({(labels[a], labels[b]): n for a, b, n in pairs}), loss, int((given == 0).sum()))


def tally_cases(labels: Sequence[str], answers: CaseResults, truth: Ints) -> Tally:
    """`truth` is (variable, case)."""
    pieces = [piece for piece in answers.pieces if isinstance(piece, Alike)]
    chances = np.concatenate([piece.field("probabilities").reshape(-1, len(labels)) for piece in pieces])
    rows = answers.of_case * len(truth) + np.arange(len(truth))[:, None]
    return tally(labels, chances, rows.ravel(), truth.ravel())


def total(tallies: Sequence[Tally]) -> Tally:
    labels = list(dict.fromkeys(label for each in tallies for label in each.labels))
    pairs: Counter[tuple[str, str]] = Counter()
    for each in tallies:
        pairs.update(each.pairs)
    return Tally(labels, pairs, sum(each.loss for each in tallies), sum(each.ruled_out for each in tallies))


def scored_attribute(query: Query) -> Attribute:
    """The attribute of a query `P(target)`."""
    target = query.targets[0]
    attribute = target.attribute if isinstance(target, ex.Read) else target
    if len(query.targets) > 1 or not isinstance(attribute, Attribute):
        hint = "name one, as in `Topic`, `Topic(ann)` or `Topic(p) for p: Paper where p.test`"
        raise error(query.span, "what is scored is one attribute, or some of its instances", hint)
    if is_unbounded(attribute.type):
        hint = "accuracy needs a finite type; `loglik()` on held-out data scores any model"
        raise error(query.span, f"`{attribute.name}` is of type {attribute.type}, so it has no labels", hint)
    return attribute


def states_in(table: DataTable, attribute: Attribute, grounding: Grounding, notes: list[Diagnostic]) -> Ints:
    """(variable,): what a table with the attribute's arguments and values says, or -1."""
    skeleton, (batch,) = grounding.world.skeleton, table_batches(table, attribute, grounding.template, 0, notes)
    assert batch.value is not None
    keys = [read_keys(column, type_, skeleton) for column, type_ in batch.typed_keys()]
    values = read_values(batch.value, attribute.type, skeleton)
    stated = Values(Observed("observe", attribute), keys, values, batch.value.locate)
    return with_evidence(grounding, no_evidence(grounding.network), [stated]).states
