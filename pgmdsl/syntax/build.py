"""The parser's callbacks: one for each rule of the grammar, making its node of the syntax tree."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from pgmdsl.diagnostics import Span, error
from pgmdsl.limits import MOST_BRACKETS
from pgmdsl.syntax import tree
from pgmdsl.syntax.tokens import Token

# A callback gets a span and its rule's parts. Tokens of other types than these are left out.
MEANINGFUL = frozenset(
    {"NAME", "QUOTED_NAME", "NUMBER", "STRING", "SYMMETRIC", "FACTOR", "FEATURE", "CONSTRAINT", "OBSERVE", "GIVEN"}
    | {"DO", "IFF", "XOR", "IMPLIES", "OR", "AND", "NOT", "OPTIONAL", "DOUBLE_EQUAL", "COMPARE", "PLUS", "MINUS"}
    | {"POWER", "TIMES"}
)


class _Several(NamedTuple):
    parts: tuple[Any, ...]


def _several(_: Span, *parts: Any) -> _Several:
    return _Several(parts)


def _parts(several: _Several | None) -> tuple[Any, ...]:
    return several.parts if several else ()


def _string(span: Span, token: Token) -> tree.String:
    text = re.sub(r'\\(["\\t])', lambda escape: "\t" if escape[1] == "t" else escape[1], token[1:-1])
    return tree.String(Span(span.source, token.start, token.end), text)


def _negated_if(negation: Token | None, test: tree.Expr) -> tree.Expr:
    return tree.Unary(test.span, "not", test) if negation else test


def _short(chain: tree.Expr) -> tree.Expr:
    """Calls, indices and fields nest with no bracket left open, as in `a.b.c`."""
    if isinstance(link := chain, tree.Name):
        return chain
    for _ in range(MOST_BRACKETS):
        if not isinstance(link, tree.Call | tree.Index | tree.FieldOf):
            return chain
        link = link[1]
    message = f"this chains more than {MOST_BRACKETS} calls, indices and fields"
    raise error(chain.span, message, "give a part of it a name of its own")


def _item(span: Span, *parts: tree.Expr) -> tree.Item:
    return tree.Item(span, parts[0] if len(parts) == 2 else None, parts[-1])


def _def(span: Span, name: tree.Name, parameters: _Several, body: Any) -> tree.Statement:
    if isinstance(body, _Several):
        return tree.BlockDef(span, name, parameters.parts, body.parts)
    return tree.Def(span, name, parameters.parts, body)


def _attribute(span: Span, name: tree.Name, parameters: _Several | None, type_: tree.Expr, cpd: Any) -> tree.Attribute:
    if isinstance(cpd, _Several):
        return tree.Attribute(span, name, _parts(parameters), type_, cpd.parts[0], deterministic=False)
    return tree.Attribute(span, name, _parts(parameters), type_, cpd, deterministic=cpd is not None)


NODES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("module", "block", "fields", "places", "axes", "parameters", "binders", "cpd"), _several),
    **dict.fromkeys(("options", "facts", "targets", "expressions", "subjects", "pattern"), _several),
    **dict.fromkeys(("parent", "typed", "value", "guard", "likelihood", "fallback"), lambda s, part: part),
    "import_": lambda s, target: tree.Import(s, _string(s, target) if isinstance(target, Token) else target.parts),
    "type_": tree.TypeAliasOf,
    "class_": lambda s, name, parent, fields: tree.Class(s, name, parent, _parts(fields)),
    "relation": lambda s, both, name, places, fields: tree.Relation(s, name, places.parts, _parts(fields), bool(both)),
    "const": lambda s, name, axes, type_, value: tree.Constant(s, name, _parts(axes), type_, value, learnable=False),
    "param": lambda s, name, axes, type_, value: tree.Constant(s, name, _parts(axes), type_, value, learnable=True),
    "set_": tree.Set,
    "def_": _def,
    "return_": tree.Return,
    "use": tree.Use,
    "plate": lambda s, binders, guard, body: tree.Plate(s, binders.parts, guard, body.parts),
    "attribute": _attribute,
    "factor": lambda s, keyword, item: tree.Factor(s, str(keyword), item.key, item.value),
    "component": lambda s, body: tree.Component(s, body.parts),
    "skeleton": lambda s, facts: tree.Skeleton(s, facts.parts),
    "load": lambda s, path, options, facts: tree.Load(s, _string(s, path), _parts(options), facts.parts),
    "query_statement": lambda s, query: query,
    "field": lambda s, name, type_, optional, default: tree.Field(s, name, type_, bool(optional), default),
    "place": _item,
    "parameter": tree.Parameter,
    "binder": tree.Binder,
    "retract": lambda s, targets: tree.Retract(s, targets.parts),
    "fact": tree.Fact,
    "listing": lambda s, owner, *members: tree.Listing(s, owner, members),
    "claim": tree.Claim,
    "evidence": lambda s, keyword, *rest: tree.Evidence(s, str(keyword), *rest),
    "query": lambda s, kind, targets, generator, conditions: tree.Query(
        s, kind, tuple(group.parts for group in _parts(targets)), generator, _parts(conditions)
    ),
    "conditions": lambda s, expressions: expressions,
    "if_": tree.If,
    "binary": lambda s, left, operator, right: tree.Binary(s, str(operator), left, right),
    "unary": lambda s, operator, operand: tree.Unary(s, str(operator), operand),
    "is_": lambda s, operand, negation, test: _negated_if(negation, tree.Is(s, operand, test)),
    "in_": lambda s, operand, negation, collection: _negated_if(negation, tree.In(s, operand, collection)),
    "range": tree.Range,
    "call": lambda s, callee, *arguments: tree.Call(s, _short(callee), arguments),
    "comprehension": tree.Comprehension,
    "index": lambda s, base, *indices: tree.Index(s, _short(base), indices),
    "field_of": lambda s, owner, name: tree.FieldOf(s, _short(owner), name),
    "number": lambda s, token: tree.Number(s, str(token)),
    "string": _string,
    "group": lambda s, inner: inner._replace(span=s),
    "list_": lambda s, *items: tree.List(s, items),
    "braces": lambda s, *items: tree.Braces(s, items),
    "match_": lambda s, subjects, *arms: tree.Match(s, subjects.parts, arms),
    "item": _item,
    "generator": lambda s, binders, guard, fallback: tree.Generator(s, binders.parts, guard, fallback),
    "arm": lambda s, *parts: tree.Arm(s, tuple(pattern.parts for pattern in parts[:-1]), parts[-1]),
    "name": lambda s, token: tree.Name(s, token[1:-1] if token.type == "QUOTED_NAME" else str(token)),
}
