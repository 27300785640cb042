"""A template as a list of terms, each about at most two objects."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pgmdsl.diagnostics import Span
from pgmdsl.ground.aggregates import guarded, has_default_fallback, split_guard
from pgmdsl.ground.grounding import log_indicator
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute, Binder
from pgmdsl.model.dependencies import possibly_cyclic
from pgmdsl.model.template import Template
from pgmdsl.model.types import BOOL, INT, REAL, TIME, Class, Finite, Type, root_of

_LARGEST_EXPRESSION = 100_000
OWN_SLOTS = 2**20  # above those of any plate


class NotLiftable(Exception):
    """Counting does not apply, or would take too long. `reason` follows "because"."""

    def __init__(self, span: Span | None, reason: str) -> None:
        super().__init__(reason)
        self.span = span
        self.reason = reason


class Term(NamedTuple):
    """A log weight for each assignment that passes the guards. With a child, `value` gives the child's state."""

    binders: tuple[Binder, ...]
    guards: tuple[ex.Expr, ...]
    value: ex.Expr
    child: Attribute | None = None

    @property
    def guard(self) -> ex.Expr:
        return guard_of(self.binders, self.guards, self.value.span)

    @property
    def is_noisy(self) -> bool:
        """Whether its child stands for an `any` or `all` whose elements are independent chances."""
        return self.child is not None and isinstance(self.value, ex.Aggregate)

    @property
    def attributes(self) -> list[Attribute]:
        return [*([self.child] if self.child else []), *ex.attributes_read(self.value)]


def guard_of(binders: Sequence[Binder], guards: Iterable[ex.Expr], span: Span) -> ex.Expr:
    """The guards, after the tests that let each binder range over its whole root class."""
    tests: list[ex.Expr] = [
        ex.IsA(BOOL, span, (ex.variable(binder, span),), binder.type)
        for binder in binders
        if isinstance(binder.type, Class) and binder.type.parent
    ]
    return ex.all_of([*tests, *guards], span)


def roots(binders: Sequence[Binder]) -> list[Type]:
    return [root_of(binder.type) for binder in binders]


def aggregates(expr: ex.Expr) -> list[ex.Aggregate]:
    return [part for part in expr.parts(ex.Aggregate) if not part.is_known]


def own_read(attribute: Attribute) -> ex.Read:
    span = attribute.span
    return ex.Read(attribute.type, span, tuple(ex.variable(each, span) for each in attribute.arguments), attribute)


def named_read(attribute: Attribute, objects: Iterable[float], span: Span) -> ex.Read:
    named = (ex.constant(float(value), binder.type, span) for value, binder in zip(objects, attribute.arguments))
    return ex.Read(attribute.type, span, tuple(named), attribute)


def each_instance(attribute: Attribute) -> Term:
    return Term(attribute.plate.binders, attribute.plate.guards, own_read(attribute))


def plain(expr: ex.Expr) -> ex.Expr:
    """With the arguments of defs written out where they are read."""

    def rule(part: ex.Expr) -> ex.Expr | None:
        if not isinstance(part, ex.Let | ex.Shared):
            return None
        value = plain(part.operands[0])
        if value.has_draws:
            raise NotLiftable(value.span, "this draw is read in several places")
        result = value if isinstance(part, ex.Shared) else ex.substituted(plain(part.operands[1]), {part.slot: value})
        if result.size > _LARGEST_EXPRESSION:
            raise NotLiftable(part.span, "this expression is too large with its defs written out")
        return result

    return ex.rewritten(expr, rule)


def terms_of(template: Template) -> list[Term]:
    if template.imported.nodes:
        raise NotLiftable(None, "a network from another tool has no objects to count")
    for component in template.components:
        raise NotLiftable(component.span, "a component is normalised on the ground network")
    for attribute in template.attributes:
        if not isinstance(attribute.type, Finite):
            raise NotLiftable(attribute.span, f"the type of `{attribute.name}` is not a listed, finite one")
        require_countable(attribute.arguments, attribute.span)
    if template.has_reals:
        raise NotLiftable(None, "the model has draws that are not of a finite type")
    for attribute in sorted(possibly_cyclic(template), key=template.attributes.index):
        raise NotLiftable(attribute.span, f"`{attribute.name}` depends on its own instances")
    terms = [Term(child.plate.binders, child.plate.guards, plain(value), child) for child, value in template.cpds]
    for factor in template.factors:
        terms += weights(factor.keyword, Term(factor.plate.binders, factor.plate.guards, plain(factor.value)))
    return terms


def require_countable(binders: Sequence[Binder], span: Span) -> None:
    if len(binders) > 2:
        raise NotLiftable(span, f"this ranges over {len(binders)} objects at once, and counting takes two")
    if any(binder.type == TIME for binder in binders):
        raise NotLiftable(span, "time slices are in order, so they are not exchangeable")


def weights(keyword: str, term: Term) -> Iterator[Term]:
    """The log weights of a `feature`, `factor` or `constraint`, with the aggregates opened that can be."""
    value = term.value
    if keyword == "feature":
        for each in summands(term):
            yield each._replace(value=ex.Apply(REAL, each.value.span, (each.value,), "log weight"))
    elif keyword == "constraint":
        yield from (each._replace(value=log_indicator(each.value)) for each in conditions(term))
    elif isinstance(value, ex.Apply) and value.operator == "exp":
        yield from weights("feature", term._replace(value=value.operands[0]))
    elif _opens(value, "prod"):
        yield from weights(keyword, _opened(term))
    else:
        yield term._replace(value=ex.Apply(REAL, value.span, (value,), "log of factor"))


def summands(term: Term) -> Iterator[Term]:
    """Terms whose values, over all their assignments, have the same sum."""
    value, span = term.value, term.value.span
    operator = value.operator if isinstance(value, ex.Apply) and aggregates(value) else ""
    if operator in ("+", "-", "negate"):
        for place, operand in enumerate(value.operands):
            for each in summands(term._replace(value=operand)):
                is_negative = operator == "negate" or (operator == "-" and place == 1)
                yield each._replace(value=ex.Apply(REAL, span, (each.value,), "negate")) if is_negative else each
    elif operator in ("*", "/") and not aggregates(scale := value.operands[1]) and not scale.has_draws:
        for each in summands(term._replace(value=value.operands[0])):
            yield each._replace(value=ex.Apply(REAL, span, (each.value, scale), operator))
    elif operator == "*" and not aggregates(value.operands[0]):
        yield from summands(term._replace(value=replace(value, operands=value.operands[::-1])))
    elif _opens(value, "sum") or _opens(value, "count"):
        yield from summands(_opened(term))
    else:
        yield term


def conditions(term: Term) -> Iterator[Term]:
    """Terms that hold for all their assignments exactly if this one does."""
    parts, denied = ex.conjuncts(term.value), ex.negation(term.value)
    if len(parts) > 1 and all(ex.as_assignment(part) or isinstance(part, ex.Aggregate) for part in parts):
        for part in parts:
            yield from conditions(term._replace(value=part))
    elif _opens(term.value, "all"):
        yield from conditions(_opened(term))
    elif _opens(denied, "any"):
        element = _opened(term._replace(value=denied))
        yield from conditions(element._replace(value=ex.negation(element.value)))
    else:
        yield term


def _opens(expr: ex.Expr, operator: str) -> bool:
    is_wanted = isinstance(expr, ex.Aggregate) and expr.operator == operator and has_default_fallback(expr)
    return is_wanted and not expr.is_known


def _opened(term: Term) -> Term:
    """An aggregate's elements as a term. Its binders take new slots, as a def's may hide the term's own."""
    aggregate = term.value
    assert isinstance(aggregate, ex.Aggregate)
    first = OWN_SLOTS + len(term.binders)
    binders = [binder._replace(slot=first + place) for place, binder in enumerate(aggregate.binders)]
    renamed = {old.slot: ex.variable(new, aggregate.span) for old, new in zip(aggregate.binders, binders)}
    body, guard = (ex.substituted(each, renamed) for each in aggregate.operands[:2])
    (known, random), neutral = split_guard(guard), aggregate.operands[2]
    type_ = BOOL if body.type == BOOL else REAL if aggregate.type == REAL else INT
    return Term((*term.binders, *binders), (*term.guards, *known), guarded(body, random, neutral, type_))
