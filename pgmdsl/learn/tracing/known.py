"""The template as a fit sees it. What is observed becomes known data, and a Real's CPD becomes its log density.

So a sum over observed parents needs no chain of totals, and a regression no inference.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Mask
from pgmdsl.learn.tracing.densities import is_there, log_density
from pgmdsl.learn.tracing.graph import Untraceable
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute, Component, Field, Plate, Relation, Setting, Table
from pgmdsl.model.template import Cpd, Factor, Template
from pgmdsl.model.types import BOOL, REAL, element_type, is_unbounded, width_of
from pgmdsl.query.situation import Situation
from pgmdsl.relational.joins import plate_rows
from pgmdsl.relational.skeleton import Skeleton

_MOST_READS_IN_A_TABLE = 6
_FIRST_SLOT = 2**29  # above the checker's slots, and below grounding's
UNSCORED_WHEN_GIVEN = "observed density"  # labels the densities that are no part of the mass of the `given` evidence


class Rewritten(NamedTuple):
    template: Template
    skeleton: Skeleton
    are_components_given: bool  # whether the `given` evidence, or a loose factor, bears on a component
    is_latent: bool


def with_tables(template: Template, tables: Mapping[Table, Table]) -> Template:
    @cache  # What several statements share stays shared.
    def swapped(expr: ex.Expr) -> ex.Expr:
        expr = expr.with_operands(map(swapped, expr.operands))
        return replace(expr, table=tables[expr.table]) if isinstance(expr, ex.Lookup) and expr.table in tables else expr

    return replace(
        template,
        cpds=tuple(each._replace(value=swapped(each.value)) for each in template.cpds),
        factors=tuple(each._replace(value=swapped(each.value)) for each in template.factors),
    )


def holding(table: Table, values: Floats) -> Table:
    return replace(table, settings=(Setting((), values, table.span),))


def rewritten(template: Template, situation: Situation, varying: Mask | None = None) -> Rewritten:
    """`situation` need only have the variables and the evidence. `varying` marks what a table of cases observes."""
    data = _Data(template, situation)
    is_given, is_observed = situation.only({"given"}).states >= 0, situation.states >= 0
    above_given = _above_given(template, situation, data.attributes_in(is_given & ~data.is_forced))
    are_components_given = any(each.component for each in above_given)
    strict = _Rewriter(data, is_given, None)
    free = _Rewriter(data, is_observed, strict)

    @cache
    def inside(component: Component) -> _Rewriter:
        is_known = (is_given if are_components_given else is_observed).copy()
        for attribute in (each for each in template.attributes if each.component is component):
            is_known[data.blocks[attribute].variables] = False
        return _Rewriter(data, is_known, strict)

    cpds, factors, is_given_value, is_scored = [], [], is_given & ~data.is_forced, is_observed & ~is_given
    for attribute, value in template.cpds:
        if is_unbounded(attribute.type):
            factors += strict.densities(attribute, value, is_given_value, "")
            factors += free.densities(attribute, value, is_scored, UNSCORED_WHEN_GIVEN)
        else:
            cpds.append(Cpd(attribute, (strict if attribute in above_given else free).statement(value)))
    is_seen = is_observed if varying is None else is_observed | np.pad(varying, (0, len(is_given) - len(varying)))
    is_latent = any(each.value.has_draws for each in factors) or _has_latent(template, data.attributes_in(is_seen))
    for factor in template.factors:
        rewriter = inside(factor.component) if factor.component else strict
        factors.append(factor._replace(value=rewriter.visit(factor.value)))
    template = replace(template, cpds=tuple(cpds), factors=tuple(factors))
    return Rewritten(template, data.skeleton(), are_components_given, is_latent)


def _above_given(template: Template, situation: Situation, given: set[Attribute]) -> set[Attribute]:
    """The attributes that the mass of the `given` evidence depends on. With one component come all the others."""
    if any(each.keyword == "given" for each in situation.evidence.weightings):
        return set(template.attributes)
    loose = ex.attributes_read(*(each.value for each in template.factors if not each.component))
    above = _ancestors(template, {*given, *loose})
    if any(each.component for each in above):
        return _ancestors(template, above | {each for each in template.attributes if each.component})
    return above


def _ancestors(template: Template, attributes: set[Attribute]) -> set[Attribute]:
    parents = {each.attribute: ex.attributes_read(each.value) for each in template.cpds}
    for attribute in (each for each in template.attributes if each.component):
        own = (each for each in template.factors if each.component is attribute.component)
        parents[attribute] = ex.attributes_read(*(each.value for each in own))
    found, pending = set(attributes), list(attributes)
    while pending:
        new = set(parents.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


def _has_latent(template: Template, seen: set[Attribute]) -> bool:
    relevant = _ancestors(template, {*seen, *ex.attributes_read(*(each.value for each in template.factors))})
    determined = {each.attribute for each in template.cpds if not each.value.has_draws}
    return any(not is_unbounded(each.type) for each in relevant - seen - determined)


def is_latent(template: Template, situation: Situation) -> bool:
    return _has_latent(template, _Data(template, situation).attributes_in(situation.states >= 0))


class _Data:
    """The evidence, as fields of relations that hold wherever an attribute exists."""

    def __init__(self, template: Template, situation: Situation) -> None:
        self._situation, self._world = situation, situation.grounding.world
        self.blocks = situation.grounding.blocks
        self.definitions = {each.attribute: each.value for each in template.cpds if not each.value.has_draws}
        self.is_forced = np.zeros(len(situation.states), bool)
        self.is_forced[situation.evidence.forced] = True
        self.slots = count(_FIRST_SLOT)
        self._relations: dict[Attribute, Relation] = {}
        self._fields: dict[Field, Floats] = {}

    def any(self, attribute: Attribute, mask: Mask) -> bool:
        block = self.blocks[attribute]
        return bool(mask[block.first : block.first + block.size].any())

    def attributes_in(self, mask: Mask) -> set[Attribute]:
        return {attribute for attribute in self.blocks if self.any(attribute, mask)}

    def values(self, attribute: Attribute, element: int, is_known: Mask) -> Floats:
        block, situation = self.blocks[attribute], self._situation
        own = slice(block.first, block.first + block.size)
        if not is_known[own].any():
            return np.full(block.size, np.nan)
        if not is_unbounded(attribute.type):
            values = self._world.skeleton.finite(attribute.type).values[situation.states[own]].astype(np.float64)
        else:
            assert situation.values is not None
            values = situation.values[block.elements(np.arange(block.size))[:, element]]
        return np.where(is_known[own], values, np.nan)

    def field(self, attribute: Attribute, values: Floats) -> Field:
        types = tuple(binder.type for binder in attribute.plate.binders)
        relation = Relation(attribute.name, (None,) * len(types), types, False, attribute.span)
        field = Field(attribute.name, self._relations.setdefault(attribute, relation), REAL, None, attribute.span)
        self._fields[field] = values
        return field

    def skeleton(self) -> Skeleton:
        old = self._world.skeleton
        tuples = {relation: plate_rows(each.plate, self._world) for each, relation in self._relations.items()}
        return replace(old, tuples={**old.tuples, **tuples}, fields={**old.fields, **self._fields})


class _Rewriter:
    def __init__(self, data: _Data, is_known: Mask, for_shared: "_Rewriter | None") -> None:
        self._data, self._is_known = data, is_known
        self._for_shared = for_shared or self  # several statements read it, so it assumes the least
        self._fields: dict[tuple[Attribute, int], tuple[Field, float]] = {}
        self._found: dict[tuple[ex.Expr, bool], ex.Expr] = {}

    def statement(self, value: ex.Expr) -> ex.Expr:
        """An attribute with blanks stays a parent of a small table, and elsewhere only where it is blank."""
        random = [part for part in value.walk() if part.reads_attributes]
        reads = {part.key for part in random if isinstance(part, ex.Read)}
        is_wide = len(reads) > _MOST_READS_IN_A_TABLE or any(isinstance(part, ex.Aggregate) for part in random)
        return self.visit(value, is_wide)

    def densities(self, attribute: Attribute, value: ex.Expr, is_scored: Mask, label: str) -> list[Factor]:
        if not self._data.any(attribute, is_scored):
            return []
        span, plate, data = value.span, attribute.plate, self._data
        columns = [data.values(attribute, element, is_scored) for element in range(width_of(attribute.type))]
        keys = tuple(ex.variable(binder, span) for binder in plate.binders)
        point = [ex.FieldOf(element_type(attribute.type), span, keys, data.field(attribute, each)) for each in columns]
        if (is_blank := np.isnan(columns).all(axis=0)).any():
            guard = ex.FieldOf(BOOL, span, keys, data.field(attribute, np.where(is_blank, 0.0, 1.0)))
            plate = Plate(plate.binders, (*plate.guards, guard), plate.span or span)
        density = log_density(self.statement(value), point, data.slots)
        return [Factor("feature", label, plate, ex.Apply(REAL, span, (density,), "log weight"), span, None)]

    def visit(self, expr: ex.Expr, is_wide: bool = False) -> ex.Expr:
        if (expr, is_wide) not in self._found:
            self._found[expr, is_wide] = self._rewritten(expr, is_wide)
        return self._found[expr, is_wide]

    def _rewritten(self, expr: ex.Expr, is_wide: bool) -> ex.Expr:
        if expr.is_known:
            return expr
        if isinstance(expr, ex.Read):
            return self._read(expr, is_wide)
        if isinstance(expr, ex.Shared):
            return expr.with_operands([self._for_shared.visit(expr.operands[0])])
        expr = expr.with_operands([self.visit(each, is_wide) for each in expr.operands])
        if isinstance(expr, ex.Let) and expr.operands[0].is_known:
            return self.visit(self._substituted(expr.operands[1], {expr.slot: expr.operands[0]}), is_wide)
        if isinstance(expr, ex.Aggregate) and expr.operator == "select" and expr.is_known:
            return replace(expr, operator="max")
        return _drawn_in_each_arm(expr) if isinstance(expr, ex.Draw) else expr

    def _read(self, read: ex.Read, is_wide: bool) -> ex.Expr:
        attribute, span = read.attribute, read.span
        if (attribute, read.element) not in self._fields:
            values = self._data.values(attribute, read.element, self._is_known)
            blank_share = float(np.isnan(values).sum() / max(len(values), 1))
            self._fields[attribute, read.element] = self._data.field(attribute, values), blank_share
        field, blank_share = self._fields[attribute, read.element]
        keys = tuple(read.operands[attribute.arguments.index(binder)] for binder in attribute.plate.binders)
        known = ex.FieldOf(read.type, span, keys, field)
        if not blank_share:
            return known
        if not is_unbounded(attribute.type):
            return ex.Cases(read.type, span, (is_there(known), known, read)) if is_wide and blank_share < 1 else read
        if blank_share < 1 or attribute not in self._data.definitions:
            return ex.Apply(read.type, span, (known,), "present")
        definition = self._data.definitions[attribute]
        if attribute in ex.attributes_read(definition) or ex.has_shared(definition) or definition.type != read.type:
            raise Untraceable
        bindings = {binder.slot: key for binder, key in zip(attribute.plate.binders, keys)}
        return self.visit(self._substituted(definition, bindings), is_wide)

    def _substituted(self, expr: ex.Expr, bindings: Mapping[int, ex.Expr]) -> ex.Expr:
        """Whatever it binds gets a new slot, so that nothing that is put in is captured."""
        if isinstance(expr, ex.Variable):
            return bindings.get(expr.slot, expr)
        if isinstance(expr, ex.Shared):
            return expr
        if isinstance(expr, ex.Let):
            slot, (value, _) = next(self._data.slots), expr.operands
            bindings = {**bindings, expr.slot: ex.Parent(value.type, value.span, (), slot, None)}
            expr = replace(expr, slot=slot)
        elif isinstance(expr, ex.Aggregate | ex.Pick):
            old = expr.binders if isinstance(expr, ex.Aggregate) else (expr.binder,)
            new = tuple(binder._replace(slot=next(self._data.slots)) for binder in old)
            bindings = {**bindings, **{a.slot: ex.variable(b, expr.span) for a, b in zip(old, new)}}
            expr = replace(expr, binders=new) if isinstance(expr, ex.Aggregate) else replace(expr, binder=new[0])
        return expr.with_operands([self._substituted(each, bindings) for each in expr.operands])


def _drawn_in_each_arm(draw: ex.Draw) -> ex.Expr:
    """`Bernoulli(if c then p else q)` as `if c then Bernoulli(p) else Bernoulli(q)`, so that p and q get counts."""
    chance = draw.operands[-1]
    if draw.family not in ("Bernoulli", "Binomial", "Geometric") or not isinstance(chance, ex.Cases | ex.Let):
        return draw
    return ex.with_results(
        chance, lambda arm: _drawn_in_each_arm(draw.with_operands([*draw.operands[:-1], arm])), draw.type
    )
