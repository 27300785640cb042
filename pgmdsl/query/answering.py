"""Answering one checked query."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import prod

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints, as_index, offsets, runs, sums_by
from pgmdsl.data.dataset import Statement
from pgmdsl.diagnostics import Span, error
from pgmdsl.ground import terms
from pgmdsl.ground.builder import TooLarge
from pgmdsl.ground.evidence import Evidence, builder_after, with_evidence
from pgmdsl.ground.grounding import Grounding, faults_as_errors
from pgmdsl.infer.locality import Locality, locality_of
from pgmdsl.limits import MOST_VALUES
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.model.types import REAL
from pgmdsl.network.factors import numbering
from pgmdsl.network.network import Argument, Block
from pgmdsl.query import results, totals
from pgmdsl.query.engines import Engine
from pgmdsl.query.failures import explained
from pgmdsl.query.results import Instances, Result
from pgmdsl.query.situation import Situation, situate
from pgmdsl.query.subjects import Subject, instances_of, labelled, rows_of, states_of, subject_of, written
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.frame import Frame, World
from pgmdsl.relational.joins import expand
from pgmdsl.relational.keys import group_rows


def answer(grounding: Grounding, evidence: Evidence, query: Query, engine: Engine) -> Result:
    progress.report(f"answering {' '.join(query.span.text.split())}")
    grounding = replace(grounding, world=replace(grounding.world, unset=dict(grounding.world.unset)))
    if query.conditions:
        evidence = with_evidence(grounding, evidence, map(Statement, query.conditions))
    with faults_as_errors():
        try:
            return _Answering(grounding, evidence, query, engine, known_states=None).result()
        except TooLarge:
            if not query.targets:
                raise
        # The query's own expression may be small enough once what is observed counts as known.
        return _Answering(grounding, evidence, query, engine, situate(grounding, evidence).states).result()


def require_values(world: World) -> None:
    for table, cell in world.unset.items():
        hint = f"give it one where it is declared, with `set {cell} = ...`, or with `--set`"
        raise error(table.span, f"the param `{cell}` has no value", hint)


class _Answering:
    def __init__(
        self, grounding: Grounding, evidence: Evidence, query: Query, engine: Engine, known_states: Ints | None
    ) -> None:
        self._grounding, self._evidence, self._query, self._engine = grounding, evidence, query, engine
        self._builder = builder_after(grounding, evidence)
        self._builder.known_states = known_states
        self._is_rearranged = False
        self._frame = Frame(self._builder.world, 1)
        if query.binders:
            self._frame = expand(self._frame, query.binders, ex.conjuncts(query.guard), query.span)

    def result(self) -> Result:
        """With long aggregates arranged to follow the network, or as they are listed if only that is exact."""
        self._builder.ranks = lambda: self._ranks
        return self._engine.chooser.unless_refused(lambda: _KINDS[self._query.kind](self), self._as_listed)

    def _as_listed(self) -> Result | None:
        if not self._is_rearranged:
            return None
        plain = _Answering(self._grounding, self._evidence, self._query, self._engine, self._builder.known_states)
        found: list[Result] = []  # It stays empty on a second refusal.
        with suppress(TooLarge):
            found = self._engine.chooser.unless_refused(lambda: [_KINDS[self._query.kind](plain)], lambda: found)
        return found[0] if found else None

    @cached_property
    def _ranks(self) -> Ints:
        """One order for all of the query's aggregates, so that those over the same objects advance together."""
        reads = (part for each in self._query.targets if isinstance(each, ex.Expr) for part in each.parts(ex.Read))
        blocks = [self._grounding.blocks[each] for each in {read.attribute for read in reads}]
        variables = np.concatenate([np.empty(0, np.int64), *(each.variables for each in blocks)])
        return self._locality(variables, situate(self._grounding, self._evidence)).rank

    def _situation(self) -> Situation:
        require_values(self._builder.world)
        return situate(self._grounding, self._evidence, self._builder.helper_sizes, self._builder.groups)

    def _locality(self, variables: Ints, situation: Situation | None = None) -> Locality:
        situation, self._is_rearranged = situation or self._situation(), True
        return locality_of(situation.factors, situation.states, variables)

    def _marginals(self, variables: Ints) -> Floats:
        """The variables' posteriors end to end. A variable may repeat."""
        situation, once = self._situation(), group_rows([variables], len(variables))
        distinct = variables[once.first]
        with explained(situation, self._query.span):
            found = self._engine.marginals(situation, distinct)
        if np.array_equal(distinct, variables):
            return found
        sizes = situation.factors.sizes[distinct]
        return found[runs(offsets(sizes)[once.of_row], sizes[once.of_row])]

    def probability(self) -> Result:
        query, builder = self._query, self._builder
        first, *others = query.targets
        if isinstance(first, Attribute):
            block = builder.blocks[first]
            return results.Posteriors.of(block, self._marginals(block.variables))
        if others:
            return self._joint([target for target in query.targets if isinstance(target, ex.Expr)])
        subject = subject_of(*self._convolved(first), builder)
        chances, (rows, values) = self._marginals(subject.variables), states_of(subject, builder)
        instances = instances_of(subject, first, query.binders, self._frame, builder)
        if first.type == REAL:
            mean = sums_by(rows, values * chances, instances.size)
            variance = sums_by(rows, (values - mean[rows]) ** 2 * chances, instances.size)
            if query.binders:
                return results.Summaries(instances, mean, np.sqrt(variance))
            return results.Moments([written(first)], mean, variance.reshape(1, 1))
        labels, places = labelled(subject, values, builder)
        table = np.zeros((instances.size, len(labels)))
        table[rows, places] = chances
        if query.binders:
            return results.Posteriors(instances, labels, table)
        return results.Distribution([Argument(instances.names()[0], labels, np.arange(len(labels)))], table[0])

    def _convolved(self, target: ex.Expr) -> tuple[ex.Expr, Frame]:
        """The target, with a long sum worked out beforehand if that is all that is random in it."""
        grounding, total = self._grounding, totals.only_sum_in(target)
        has_hidden_ties = grounding.template.has_reals or grounding.network.components or grounding.outlined
        may_rearrange = self._builder.ranks is not None and self._engine.chooser.method in ("auto", "exact")
        if total is None or self._query.binders or has_hidden_ties or not may_rearrange:
            return target, self._frame
        return totals.convolved(target, total, self._frame, self._builder, self._locality, self._marginals)

    def _joint(self, targets: list[ex.Expr]) -> Result:
        builder, span = self._builder, self._query.span
        subjects = [subject_of(target, self._frame, builder) for target in targets]
        values = [states_of(subject, builder)[1] for subject in subjects]
        sizes = {int(subject.variables[0]): len(each) for subject, each in zip(subjects, values)}
        count = _joint_size(list(sizes.values()), span)
        numbers = np.arange(count)
        joint = builder.new_helpers(np.zeros(1, np.int64), np.array([count]), numbers.astype(np.float64), span)
        builder.groups.append(numbering(list(sizes), int(joint[0]), count))
        chances, states, stride = self._marginals(joint), {}, count
        for variable, size in sizes.items():
            stride //= size
            states[variable] = numbers // stride % size
        picks = [states[int(subject.variables[0])] for subject in subjects]
        names = [instances_of(s, target, (), self._frame, builder).names()[0] for s, target in zip(subjects, targets)]
        if any(target.type == REAL for target in targets):
            return _moments(names, targets, np.array([each[pick] for each, pick in zip(values, picks)]), chances)
        columns = [labelled(subject, each, builder) for subject, each in zip(subjects, values)]
        outcomes = [Argument(name, each[0], each[1][pick]) for name, each, pick in zip(names, columns, picks)]
        return results.Distribution(outcomes, chances)

    def expectation(self) -> Result:
        target, frame, builder = self._query.targets[0], self._frame, self._builder
        assert isinstance(target, ex.Expr)
        weighted = [(*_weighted(term, rows), rows) for term, rows in terms.summands(target, frame)]
        subjects = [subject_of(term, rows, builder) for term, _, rows in weighted]
        chances = self._marginals(np.concatenate([np.empty(0, np.int32), *(each.variables for each in subjects)]))
        total = np.zeros(frame.size)
        for subject, (_, weights, own) in zip(subjects, weighted):
            rows, values = states_of(subject, builder)
            means = sums_by(rows, values * chances[: len(rows)], own.size)
            total += sums_by(own.rows_in(frame), weights * means, frame.size)
            chances = chances[len(rows) :]
        if not self._query.binders:
            return results.Number(float(total[0]))
        if isinstance(target, ex.Read) and subjects:
            return results.Summaries(instances_of(subjects[0], target, (), frame, builder), total, None)
        return results.Summaries(rows_of(target, self._query.binders, frame), total, None)

    def most_probable(self) -> Result:
        builder = self._builder
        asked = [self._to_assign(target) for target in self._query.targets]
        situation = self._situation()
        if not asked:
            finite = ((attribute, block) for attribute, block in builder.blocks.items() if not block.is_real)
            asked = [_unobserved(attribute, block, situation.states) for attribute, block in finite]
        is_asked = np.zeros(len(situation.states), bool)
        for subject, _ in asked:
            is_asked[as_index(subject.variables)] = True
        variables = np.flatnonzero(is_asked)
        best = np.zeros(len(situation.states), np.int64)
        with explained(situation, self._query.span):
            best[as_index(variables)] = self._engine.most_probable(situation, variables)
        parts = []
        for subject, instances in asked:
            states = best[as_index(subject.variables)]
            if subject.attribute is None:
                values = builder.values[builder.value_starts_of(subject.variables) + states]
                parts.append((instances, *labelled(subject, values, builder)))
            else:
                parts.append((instances, builder.domain(subject.attribute).labels, states))
        return results.Assignment(parts)

    def _to_assign(self, target: ex.Expr | Attribute) -> tuple[Subject, Instances]:
        if isinstance(target, Attribute):
            block = self._builder.blocks[target]
            return Subject(target.type, block.variables, target), Instances.of(block)
        subject = subject_of(target, self._frame, self._builder)
        return subject, instances_of(subject, target, self._query.binders, self._frame, self._builder)

    def log_likelihood(self) -> Result:
        situation = self._situation()
        with explained(situation, self._query.span):
            return results.Number(self._engine.log_ratio(situation, situation.only({"given"})))

    def log_partition(self) -> Result:
        self._evidence = self._evidence._replace(findings=())
        situation = self._situation().only(())
        with explained(situation, self._query.span):
            return results.Number(self._engine.log_mass(situation))


def _weighted(term: ex.Expr, frame: Frame) -> tuple[ex.Expr, Floats]:
    """The term without its known factors, and their product. So a weighted variable needs no helper."""
    weights = np.ones(frame.size)
    while isinstance(term, ex.Apply) and term.operator == "*" and sum(each.is_known for each in term.operands) == 1:
        term, known = sorted(term.operands, key=lambda each: each.is_known)
        weights *= evaluate(ex.Apply(REAL, known.span, (known,), "finite"), frame)
    return term, weights


def _unobserved(attribute: Attribute, block: Block, states: Ints) -> tuple[Subject, Instances]:
    rows = np.flatnonzero(states[block.first : block.first + block.size] < 0)
    instances = Instances(block.name, [argument.take(rows) for argument in block.arguments], len(rows))
    return Subject(attribute.type, rows + block.first, attribute), instances


def _joint_size(sizes: list[int], span: Span) -> int:
    if prod(sizes) > MOST_VALUES:
        message = f"this joint has {prod(sizes):,} outcomes; the limit is {MOST_VALUES:,}"
        raise error(span, message, "ask about fewer variables at a time, or use `map`")
    return prod(sizes)


def _moments(names: list[str], targets: list[ex.Expr], values: Floats, chances: Floats) -> Result:
    if finite := next((target for target in targets if target.type != REAL), None):
        raise error(finite.span, "a joint is of Reals or of finite values", "ask for them apart, or give one after `|`")
    mean = values @ chances
    centred = values - mean[:, None]
    return results.Moments(names, mean, (centred * chances) @ centred.T)


_KINDS: dict[str, Callable[[_Answering], Result]] = {
    "P": _Answering.probability,
    "E": _Answering.expectation,
    "map": _Answering.most_probable,
    "loglik": _Answering.log_likelihood,
    "logZ": _Answering.log_partition,
}
