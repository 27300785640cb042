"""One grounding whose cells are a function of the params, so that no iteration grounds again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from pgmdsl.arrays import Floats, Mask, offsets
from pgmdsl.diagnostics import PgmError
from pgmdsl.ground.evidence import Evidence, no_evidence, with_evidence
from pgmdsl.ground.grounding import Grounding, ground
from pgmdsl.ground.tape import Tape
from pgmdsl.learn import graph
from pgmdsl.learn.densities import Density
from pgmdsl.learn.formulas import Formulas
from pgmdsl.learn.graph import Node, Untraceable
from pgmdsl.learn.known import holding, rewritten, with_tables
from pgmdsl.learn.params import Params, places_of
from pgmdsl.learn.roles import tables_of
from pgmdsl.learn.sources import OutOfRange, Score
from pgmdsl.learn.tables import TracedTables
from pgmdsl.model import expressions as ex
from pgmdsl.network.factors import Role
from pgmdsl.query.answering import require_values
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Provenance
from pgmdsl.query.situation import Situation, situate
from pgmdsl.relational.frame import Fault


def bare_situation(instance: Instance) -> Situation:
    """The variables and the evidence, without the tables, which may be costly or impossible without that evidence."""
    if instance.is_ground or instance.stated is None:
        return situate(instance.grounding, instance.evidence)
    bare = ground(replace(instance.template, cpds=(), factors=(), components=()), instance.skeleton)
    return situate(bare, with_evidence(bare, no_evidence(bare.network), instance.stated))


class Trace:
    def __init__(self, instance: Instance, bare: Situation, params: Params, varying: Mask | None = None) -> None:
        self._params, self._source = params, Node((), _generic(params))
        self.values = self._source.now
        names = [param.name for param in params.params]
        places = {table: places_of(table, instance.skeleton, params) for table in tables_of(instance.template, names)}
        self.tables = tables = {table: holding(table, self._source.now[own]) for table, own in places.items()}
        self.rewritten = rewritten(with_tables(instance.template, tables), bare, varying)
        tape = Tape(frozenset(tables.values()))
        try:
            grounding = ground(self.rewritten.template, self.rewritten.skeleton, tape)
        except PgmError:
            raise Untraceable from None
        self.situation = situate(grounding, _moved(bare.evidence, grounding))
        if grounding.outlined or self.situation.stand_ins:
            raise Untraceable
        require_values(grounding.world)
        formulas = Formulas(tape, self._source, {tables[table]: own for table, own in places.items()})
        with _faults_out_of_range():
            self._record(tape, formulas)

    def _record(self, tape: Tape, formulas: Formulas) -> None:
        groups = [group for part in self.situation.network.parts for group in part.groups]
        starts = dict(zip(map(id, groups), offsets(np.array([len(group.cells) for group in groups], np.int64))))
        tables, self._parts = TracedTables(formulas), []
        self.has_hidden_draws = False
        for entry in tape.entries:
            if (cells := tables.cells_of(entry)) is not None and isinstance(cells, Node):
                group = entry.builder.groups[entry.group]
                self._parts.append((slice(starts[id(group)], starts[id(group)] + len(group.cells)), group.role, cells))
                self.has_hidden_draws |= not _is_one_draw(entry.expr)
        self._graph = graph.Graph(self._source, [node for _, _, node in self._parts])
        self.is_learned = np.zeros(len(self.situation.factors.cells), bool)
        for own, _, _ in self._parts:
            self.is_learned[own] = True

    def forward(self, values: Floats) -> tuple[Floats, dict[Node, Floats]]:
        """The cells, and what `score` needs."""
        with _faults_out_of_range():
            results, cells = self._graph.forward(values), self.situation.factors.cells.copy()
        for own, _, node in self._parts:
            cells[own] = results[node]
        return cells, results

    def score(
        self, results: dict[Node, Floats], value: float, counts: Floats, weights: Floats | None, how: Provenance
    ) -> Score:
        """`weights` say how much rests on each cell. With them, the score has its details."""
        stretch = np.where(self._params.is_real, 1, results[self._source])
        with _faults_out_of_range():
            seeds = self._graph.backward(results, self._seeds(results, counts, 1))
            score = Score(value, seeds[self._source] * stretch, how)
            if weights is None:
                return score
            squares = self._graph.backward(results, self._seeds(results, weights, 2), squared=True)[self._source]
            score = replace(score, curvature=np.nan_to_num(squares * stretch**2, posinf=0))
            densities = [node for node in self._graph.nodes if isinstance(node, Density)]
            found = [node.statistics(self._source, results, seeds[node]) for node in densities]
        matrices = [matrix for _, matrix in found if matrix is not None]
        exposure = reduce(add, (each for each, _ in found), np.zeros(len(stretch)))
        return replace(score, exposure=exposure, normal_matrix=reduce(add, matrices) if matrices else None)

    def _seeds(self, results: dict[Node, Floats], counts: Floats, power: int) -> list[Floats]:
        return [
            counts[own] if role == Role.POTENTIAL else counts[own] / (results[node] ** power).clip(1e-300)
            for own, role, node in self._parts
        ]


@contextmanager
def _faults_out_of_range() -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except Fault as fault:
        raise OutOfRange(fault.as_error()) from None


def _generic(params: Params) -> Floats:
    """Values near the start at which nothing is zero or equal by chance, so the structure holds for all values."""
    noise, start = np.random.default_rng(0).random(params.size), params.filled
    values = np.where(params.in_role("weight"), 0, start * (1 - 1e-3 * noise)) + 1e-6 * noise * params.is_real
    chances = params.chances
    values[chances] = 0.999 * start[chances] + 1e-3 * params.normalised(noise + 0.1)[chances]
    return values


def _moved(evidence: Evidence, grounding: Grounding) -> Evidence:
    """The same evidence on a network that has other helpers."""
    named, old, new = grounding.network.named_count, len(evidence.states), len(grounding.network.sizes)
    states = np.full(new, -1, np.int32)
    states[:named] = evidence.states[:named]
    groups = tuple(
        each._replace(scopes=np.where(each.scopes >= old, each.scopes + np.int32(new - old), each.scopes))
        for each in evidence.groups
    )
    return evidence._replace(states=states, groups=groups)


def _is_one_draw(expr: ex.Expr) -> bool:
    """Whether the value of the expression tells how its draws fell."""
    if isinstance(expr, ex.Cases):
        return not any(condition.has_draws for condition, _ in expr.arms) and all(map(_is_one_draw, expr.operands))
    if isinstance(expr, ex.Apply) and expr.operator == "state":
        return _is_one_draw(expr.operands[0])
    return not any(each.has_draws for each in expr.operands)
