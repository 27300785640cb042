"""One grounding whose cells are a function of the params, so that no iteration grounds again."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Mask, offsets
from pgmdsl.diagnostics import PgmError
from pgmdsl.ground.evidence import Evidence, no_evidence, with_evidence
from pgmdsl.ground.grounding import Grounding, ground
from pgmdsl.ground.tape import Tape
from pgmdsl.learn.params import Params, places_of
from pgmdsl.learn.tracing.cells import Cells, Part, faults_out_of_range
from pgmdsl.learn.tracing.formulas import Formulas
from pgmdsl.learn.tracing.graph import Node, Untraceable
from pgmdsl.learn.tracing.known import Rewritten, holding, rewritten, with_tables
from pgmdsl.learn.tracing.tables import TracedTables
from pgmdsl.model import expressions as ex
from pgmdsl.model.template import Template
from pgmdsl.network.factors import Role
from pgmdsl.query.answering import require_values
from pgmdsl.query.instance import Instance
from pgmdsl.query.situation import Situation, situate
from pgmdsl.relational.skeleton import Skeleton


def bare_situation(instance: Instance) -> Situation:
    """The variables and the evidence, without the tables, which may be costly or impossible without that evidence."""
    if instance.is_ground or instance.stated is None:
        return situate(instance.grounding, instance.evidence)
    bare = ground(replace(instance.template, cpds=(), factors=(), components=()), instance.skeleton)
    return situate(bare, with_evidence(bare, no_evidence(bare.network), instance.stated))


class Trace(NamedTuple):
    situation: Situation
    cells: Cells
    is_latent: bool
    are_components_given: bool  # see `Rewritten`
    has_hidden_draws: bool


class _Recording(NamedTuple):
    grounding: Grounding
    parts: list[Part]
    has_hidden_draws: bool


class Tracer:
    """For one skeleton. It grounds again only if other evidence changes how the template is rewritten."""

    def __init__(self, template: Template, skeleton: Skeleton, params: Params, source: Node) -> None:
        self._params, self._source = params, source
        places = places_of(template, skeleton, params)
        self.tables = {table: holding(table, source.now[own]) for table, own in places.items()}
        self._places = {self.tables[table]: own for table, own in places.items()}
        self._template = with_tables(template, self.tables)
        self._last: _Recording | None = None

    def trace(self, bare: Situation, varying: Mask | None) -> Trace:
        """`varying` marks what a table of cases observes."""
        known = rewritten(self._template, bare, varying)
        if self._last is None or _values(self._last.grounding.template) != _values(known.template):
            self._last = self._recorded(known)
        grounding, parts, has_hidden_draws = self._last
        situation = situate(grounding, _moved(bare.evidence, grounding))
        if situation.stand_ins:
            raise Untraceable
        cells = Cells(self._source, self._params.is_real, situation.factors.cells, parts)
        return Trace(situation, cells, known.is_latent, known.are_components_given, has_hidden_draws)

    def _recorded(self, known: Rewritten) -> _Recording:
        tape = Tape(frozenset(self._places))
        try:
            grounding = ground(known.template, known.skeleton, tape)
        except PgmError:
            raise Untraceable from None
        groups = [group for part in grounding.network.parts for group in part.groups]
        if grounding.outlined or any(group.stands_for is not None for group in groups):
            raise Untraceable
        require_values(grounding.world)
        starts = dict(zip(map(id, groups), offsets(np.array([len(group.cells) for group in groups], np.int64))))
        tables, parts, has_hidden_draws = TracedTables(Formulas(tape, self._source, self._places)), [], False
        with faults_out_of_range():
            for entry in tape.entries:
                if isinstance(node := tables.cells_of(entry), Node):
                    group = entry.builder.groups[entry.group]
                    parts.append(Part(starts[id(group)] + np.arange(len(node)), group.role == Role.POTENTIAL, node))
                    has_hidden_draws |= not _is_one_draw(entry.expr)
        return _Recording(grounding, parts, has_hidden_draws)


def _values(template: Template) -> list[ex.Expr]:
    return [each.value for each in template.cpds] + [each.value for each in template.factors]


def generic_values(params: Params) -> Floats:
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
