"""A query about a discrete network, answered for all the cases in one batch."""

from collections.abc import Callable
from math import prod

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, runs
from pgmdsl.cases.answers import Alike, Assignments, Piece
from pgmdsl.cases.batch import Batch, unshared
from pgmdsl.cases.table import Cases
from pgmdsl.cases.views import NotBatched
from pgmdsl.data.dataset import Statement
from pgmdsl.diagnostics import PgmError
from pgmdsl.ground import terms
from pgmdsl.ground.builder import TooLarge
from pgmdsl.ground.evidence import builder_after, with_evidence
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.infer import exact
from pgmdsl.infer.errors import PlanTooLarge
from pgmdsl.infer.problem import Goal
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.network.factors import numbering
from pgmdsl.query import results
from pgmdsl.query.instance import Instance
from pgmdsl.query.normalisers import fully_normalised
from pgmdsl.query.pieces import find_pieces
from pgmdsl.query.results import Instances, Result
from pgmdsl.query.situation import Situation, situate
from pgmdsl.query.subjects import Subject, instances_of, labelled, states_of, subject_of
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.joins import expand


class NeedsEvidence(NotBatched):
    """Some table cannot be made until the evidence is known."""


def in_one_batch(instance: Instance, query: Query, cases: Cases, first: Result, memory: int | None) -> Piece:
    """`first` is the answer in one of the cases, and gives the others their shape."""
    if query.kind not in _KINDS or instance.grounding.outlined:
        raise NeedsEvidence
    try:
        with faults_as_errors():
            return _KINDS[query.kind](_Question(instance, query, cases, first, memory))
    except (TooLarge, PlanTooLarge):
        raise NeedsEvidence from None


class _Question:
    def __init__(self, instance: Instance, query: Query, cases: Cases, first: Result, memory: int | None) -> None:
        self._query, self._first, self._memory, self._count = query, first, memory, cases.count
        self._grounding = instance.grounding
        self._evidence = with_evidence(self._grounding, instance.evidence, map(Statement, query.conditions))
        self._findings = cases.findings(self._grounding)
        self._builder = builder_after(self._grounding, self._evidence)
        self._frame = Frame(self._builder.world, 1)
        if query.binders:
            self._frame = expand(self._frame, query.binders, ex.conjuncts(query.guard), query.span)

    def _situation(self, with_constants: bool = False) -> Situation:
        """With the components' normalisers, unless every case observes all that they depend on."""
        situation = situate(self._grounding, self._evidence, self._builder.helper_sizes, self._builder.groups)
        if not situation.network.components:
            return situation
        known = situation.states.copy()
        known[self._findings.variables[self._findings.codes.min(axis=1) >= 0]] = 0
        pieces = find_pieces(situation.network, situation.factors, known, self._evidence.forced)
        if not with_constants and not len(pieces.parents):
            return situation
        try:
            return fully_normalised(situation)
        except PgmError:
            raise NeedsEvidence from None

    def _batch(self, situation: Situation, goal: Goal, targets: Ints) -> Batch:
        findings = unshared(self._findings, situation.states)
        return Batch(situation.factors, situation.states, findings, goal, self._memory, targets)

    def _marginals(self, variables: Ints, goal: Goal = Goal.MARGINALS) -> Floats:
        """(case, state): the variables' posteriors end to end. A variable may repeat."""
        situation, (distinct, places) = self._situation(), np.unique(variables, return_inverse=True)
        found = self._batch(situation, goal, distinct.astype(np.int64)).marginals(situation.factors.cells)
        if np.array_equal(distinct, variables):
            return found
        sizes = situation.factors.sizes[distinct]
        return found[:, runs(offsets(sizes)[places], sizes[places])]

    def _alike(self, **fields: Floats) -> Alike:
        return Alike.shaped(self._first, fields)

    def _subject(self, target: ex.Expr | Attribute) -> Subject:
        if isinstance(target, Attribute):
            return Subject(target.type, self._builder.blocks[target].variables, target)
        return subject_of(target, self._frame, self._builder)

    def probability(self) -> Piece:
        first, *others = map(self._subject, self._query.targets)
        if others:
            return self._joint([first, *others])
        chances, (rows, values) = self._marginals(first.variables), states_of(first, self._builder)
        if isinstance(self._first, results.Moments | results.Summaries):
            mean = _sums(values * chances, rows, len(first.variables))
            variance = _sums((values - mean[:, rows]) ** 2 * chances, rows, len(first.variables))
            is_one = isinstance(self._first, results.Moments)
            return self._alike(mean=mean, **({"covariance": variance} if is_one else {"sd": np.sqrt(variance)}))
        if first.attribute is not None:
            return self._alike(probabilities=chances)
        labels, places = labelled(first, values, self._builder)
        table = np.zeros((self._count, len(first.variables), len(labels)))
        table[:, rows, places] = chances
        # Another route may have listed the values of an expression otherwise.
        if isinstance(self._first, results.Distribution):
            outcomes = self._first.values[0]._replace(labels=labels, positions=np.arange(len(labels)))
            self._first = results.Distribution([outcomes], table[0, 0])
        elif isinstance(self._first, results.Posteriors):
            self._first = self._first._replace(states=labels, probabilities=table[0])
        return self._alike(probabilities=table)

    def _joint(self, subjects: list[Subject]) -> Piece:
        builder = self._builder
        sizes = {int(subject.variables[0]): len(states_of(subject, builder)[0]) for subject in subjects}
        count = prod(sizes.values())
        if not isinstance(self._first, results.Distribution) or count != len(self._first.probabilities):
            raise NotBatched
        numbers = np.arange(count, dtype=np.float64)
        joint = builder.new_helpers(np.zeros(1, np.int64), np.array([count]), numbers, self._query.span)
        builder.groups.append(numbering(list(sizes), int(joint[0]), count))
        return self._alike(probabilities=self._marginals(joint))

    def expectation(self) -> Piece:
        target, frame, builder = self._query.targets[0], self._frame, self._builder
        assert isinstance(target, ex.Expr)
        variables, owners, values = [np.empty(0, np.int64)], [np.empty(0, np.int64)], [np.empty(0)]
        for term, rows in terms.summands(target, frame):
            subject = subject_of(term, rows, builder)
            own_rows, own_values = states_of(subject, builder)
            variables.append(subject.variables)
            owners.append(rows.rows_in(frame)[own_rows])
            values.append(own_values)
        weighted = self._marginals(np.concatenate(variables)) * np.concatenate(values)
        return self._alike(
            **{"mean" if self._query.binders else "value": _sums(weighted, np.concatenate(owners), frame.size)}
        )

    def most_probable(self) -> Piece:
        builder, targets = self._builder, self._query.targets or tuple(self._builder.blocks)
        subjects = list(map(self._subject, targets))
        variables = np.concatenate([np.empty(0, np.int64), *(subject.variables for subject in subjects)])
        best = np.nonzero(self._marginals(variables, Goal.MAXIMUM))[1].reshape(self._count, len(variables))
        names, labels, places = [], [], [np.empty(0, np.int64)]
        for target, subject in zip(targets, subjects):
            own_labels, own_places = labelled(subject, states_of(subject, builder)[1], builder)
            if isinstance(target, Attribute):
                names += Instances.of(builder.blocks[target]).names()
            else:
                names += instances_of(subject, target, self._query.binders, self._frame, builder).names()
            labels += [own_labels] * len(subject.variables)
            places.append(own_places)
        states = np.concatenate(places)[best]
        if not self._query.targets:
            states[:, self._findings.variables] = np.where(
                self._findings.codes.T >= 0, -1, states[:, self._findings.variables]
            )
        shared = situate(self._grounding, self._evidence).states
        asked = np.arange(len(names)) if self._query.targets else np.flatnonzero(shared[variables] < 0)
        asked = np.array(list({names[at]: at for at in asked}.values()), np.int64)
        return Assignments([names[at] for at in asked], [labels[at] for at in asked], states[:, asked])

    def log_likelihood(self) -> Piece:
        situation = self._situation(with_constants=True)
        given = situation.only({"given"})
        masses = self._batch(situation, Goal.MASS, np.empty(0, np.int64)).log_masses(situation.factors.cells)
        return self._alike(value=masses - exact.log_partition(given.factors, given.states, self._memory))


def _sums(terms_: Floats, rows: Ints, count: int) -> Floats:
    """(case, row): the sum of the columns that belong to each row."""
    sums = np.zeros((count, len(terms_)))
    np.add.at(sums, rows, terms_.T)
    return sums.T


_KINDS: dict[str, Callable[[_Question], Piece]] = {
    "P": _Question.probability,
    "E": _Question.expectation,
    "map": _Question.most_probable,
    "loglik": _Question.log_likelihood,
}
