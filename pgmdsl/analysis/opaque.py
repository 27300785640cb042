"""The factors whose tables only stand in for the model. What a context does to them shows in their expressions."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property

import numpy as np

from pgmdsl.analysis.web import CUT, Web
from pgmdsl.arrays import Mask
from pgmdsl.diagnostics import PgmError
from pgmdsl.ground.aggregates import split_guard
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.lowering import EVERYWHERE, Lowering
from pgmdsl.ground.variables import variables_read
from pgmdsl.model import expressions as ex
from pgmdsl.model.template import Cpd
from pgmdsl.network.graph import Graph, Pairs, distinct
from pgmdsl.query.situation import Situation
from pgmdsl.relational.frame import Fault, Frame
from pgmdsl.relational.joins import expand, plate_frame


class Opaque:
    """They are of formulas over Reals, of CPDs too wide for a table, and of whatever reads a param with no value."""

    def __init__(self, situation: Situation, graph: Graph) -> None:
        self._situation, self._graph, grounding = situation, graph, situation.grounding
        cpds, factors = grounding.template.cpds, grounding.template.factors
        self._cpds = [*grounding.outlined, *(cpd for cpd in cpds if self._reads_unset(cpd.value))]
        self._spans = {cpd.attribute.span for cpd in self._cpds}
        self._spans |= {factor.span for factor in factors if self._reads_unset(factor.value)}
        self._cpds += [cpd for cpd in cpds if cpd.value.is_hybrid and cpd not in self._cpds]

    def _reads_unset(self, expr: ex.Expr) -> bool:
        unset = self._situation.grounding.world.unset
        return bool(unset) and any(part.table in unset for part in expr.parts(ex.Lookup))

    @cached_property
    def mask(self) -> Mask:
        is_opaque, first = np.zeros(len(self._situation.factors.role), bool), 0
        for part in self._situation.network.parts if self._spans else ():
            count = sum(len(group.scopes) for group in part.groups)
            is_opaque[first : first + count] = part.span in self._spans
            first += count
        for first, group in self._situation.stand_ins:
            is_opaque[first : first + len(group.scopes)] = True
        return is_opaque

    def cut_unread(self, web: Web, fixed: Mapping[int, int]) -> None:
        """Cut the parents that a CPD passes over when these variables have these states."""
        if not (cpds := [cpd for cpd in self._cpds if not ex.has_shared(cpd.value)]):
            return
        grounding, graph = self._situation.grounding, self._graph
        builder = Builder(grounding.world, grounding.blocks, len(self._situation.states))
        builder.known_states = np.full(len(self._situation.states), -1, np.int32)
        builder.known_states[list(fixed)] = list(fixed.values())
        children = graph.children_of(graph.readers(np.array(list(fixed), np.int64)).second)
        for cpd in cpds:
            is_wanted = np.isin(grounding.blocks[cpd.attribute].variables, children)
            with suppress(Fault, PgmError):  # Then its links all stay.
                for child, read in self._read_by(cpd, is_wanted, builder).items():
                    self._cut_all_but(web, child, read)

    def _read_by(self, cpd: Cpd, is_wanted: Mask, builder: Builder) -> dict[int, set[int]]:
        children, slot = builder.blocks[cpd.attribute].variables, builder.new_slot()
        frame = plate_frame(cpd.attribute.plate, builder.world).extended({slot: children}).where(is_wanted)
        found: dict[int, set[int]] = {child: set() for child in children[is_wanted].tolist()}
        for child, variable in distinct(*self._reads(cpd.value, frame, slot, builder)).rows():
            found[child].add(variable)
        return found

    def _reads(self, expr: ex.Expr, frame: Frame, slot: int, builder: Builder) -> Iterator[Pairs]:
        """(the child, which is in this slot, and a variable that may be read for it)."""
        if not frame.size or not expr.reads_attributes:
            return
        rest, guarded = list(expr.operands), list[tuple[ex.Expr, ex.Expr]]()
        inner = frame
        if isinstance(expr, ex.Read):
            yield Pairs(frame[slot], variables_read(expr, frame, builder))
        elif isinstance(expr, ex.Cases):
            rest, guarded = [], [*expr.arms, (ex.all_of([], expr.span), expr.operands[-1])]
        elif isinstance(expr, ex.Aggregate | ex.Pick):
            known, random = split_guard(rest[1])
            inner = expand(frame, [expr.binder] if isinstance(expr, ex.Pick) else expr.binders, known, expr.span)
            rest, guarded = rest[2:], [(ex.all_of(random, expr.span), rest[0])]
        for operand in rest:
            yield from self._reads(operand, frame, slot, builder)
        for condition, body in guarded:
            yield from self._reads(condition, inner, slot, builder)
            may_hold, may_fail = self._possibilities(condition, inner, builder)
            yield from self._reads(body, inner.where(may_hold), slot, builder)
            inner = inner.where(may_fail)

    def _possibilities(self, condition: ex.Expr, frame: Frame, builder: Builder) -> list[Mask]:
        if not frame.size or condition.parts(ex.Parent) or condition.is_hybrid or self._reads_unset(condition):
            return [np.ones(frame.size, bool)] * 2
        lowering = Lowering(builder, frame)
        found = lowering.possibilities(lowering.residual(condition), EVERYWHERE)
        return [np.broadcast_to(each, frame.size) for each in found]

    def _cut_all_but(self, web: Web, child: int, read: set[int]) -> None:
        """Through the helpers that nothing else reads."""
        waiting = [child]
        for variable in waiting:
            for factor in self._graph.cpds(np.array([variable])).second.tolist():
                for entry in range(web.start[factor], web.start[factor + 1] - 1):
                    if (parent := int(web.variable[entry])) >= self._graph.named_count:
                        waiting += [parent] * (len(web.uses(parent)) == 2)
                    elif parent not in read:
                        web.link[entry] |= CUT
