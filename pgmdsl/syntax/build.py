"""The parser's callbacks: one for each rule of the grammar, making its node of the syntax tree."""

import re
from collections.abc import Callable
from typing import Any

from pgmdsl.diagnostics import Span, error
from pgmdsl.limits import MOST_BRACKETS
from pgmdsl.syntax import tree
from pgmdsl.syntax.runs import NAME
from pgmdsl.syntax.tokens import Token

# These tokens are nodes by themselves.
LEAVES: dict[str, type[tuple[Any, ...]]] = {"NAME": tree.Name, "QUOTED_NAME": tree.Name, "NUMBER": tree.Number}
# A callback gets a span and its rule's parts: nodes, and the tokens of these types.
MEANINGFUL = frozenset(
    {"STRING", "SYMMETRIC", "FACTOR", "FEATURE", "CONSTRAINT", "OBSERVE", "GIVEN", "DO", "IFF", "XOR", "IMPLIES"}
    | {"OR", "AND", "NOT", "OPTIONAL", "DOUBLE_EQUAL", "COMPARE", "PLUS", "MINUS", "POWER", "TIMES"}
)


_Several = tuple[Any, ...]  # a plain tuple, which no node is


def _several(_: Span, *parts: Any) -> _Several:
    return parts


def _only(_: Span, part: Any) -> Any:
    return part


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
    return tuple.__new__(tree.Item, (span, parts[0] if len(parts) == 2 else None, parts[-1]))


def _set_run(span: Span) -> tree.Set:
    name = Span(span.source, *next(re.compile(NAME).finditer(span.source.text, span.start + len("set "))).span())
    return tree.Set(span, tree.Index(name, tree.Name(name, name.text.strip("`")), ()), tree.Run(span))


def _def(span: Span, name: tree.Name, parameters: _Several, body: Any) -> tree.Statement:
    if type(body) is tuple:
        return tree.BlockDef(span, name, parameters, body)
    return tree.Def(span, name, parameters, body)


def _attribute(span: Span, name: tree.Name, parameters: _Several | None, type_: tree.Expr, cpd: Any) -> tree.Attribute:
    if type(cpd) is tuple:
        return tree.Attribute(span, name, parameters or (), type_, cpd[0], deterministic=False)
    return tree.Attribute(span, name, parameters or (), type_, cpd, deterministic=cpd is not None)


NODES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("module", "block", "fields", "places", "axes", "parameters", "binders", "cpd"), _several),
    **dict.fromkeys(("options", "facts", "targets", "expressions", "subjects", "pattern"), _several),
    **dict.fromkeys(("parent", "typed", "value", "guard", "likelihood", "fallback"), _only),
    **dict.fromkeys(("query_statement", "conditions"), _only),
    "import_": lambda s, target: tree.Import(s, _string(s, target) if isinstance(target, Token) else target),
    "type_": tree.TypeAliasOf,
    "class_": lambda s, name, parent, fields: tree.Class(s, name, parent, fields or ()),
    "relation": lambda s, both, name, places, fields: tree.Relation(s, name, places, fields or (), bool(both)),
    "const": lambda s, name, axes, type_, value: tree.Constant(s, name, axes or (), type_, value, learnable=False),
    "param": lambda s, name, axes, type_, value: tree.Constant(s, name, axes or (), type_, value, learnable=True),
    "set_": tree.Set,
    "run": tree.Run,
    "set_run": _set_run,
    "def_": _def,
    "return_": tree.Return,
    "use": tree.Use,
    "plate": lambda s, binders, guard, body: tree.Plate(s, binders, guard, body),
    "attribute": _attribute,
    "factor": lambda s, keyword, item: tree.Factor(s, str(keyword), item.key, item.value),
    "component": lambda s, body: tree.Component(s, body),
    "skeleton": lambda s, facts: tree.Skeleton(s, facts),
    "load": lambda s, path, options, facts: tree.Load(s, _string(s, path), options or (), facts),
    "field": lambda s, name, type_, optional, default: tree.Field(s, name, type_, bool(optional), default),
    "place": _item,
    "parameter": tree.Parameter,
    "binder": tree.Binder,
    "retract": lambda s, targets: tree.Retract(s, targets),
    "fact": tree.Fact,
    "listing": lambda s, owner, *members: tree.Listing(s, owner, members),
    "claim": tree.Claim,
    "evidence": lambda s, keyword, *rest: tree.Evidence(s, str(keyword), *rest),
    "query": lambda s, kind, targets, generator, conditions: tree.Query(
        s, kind, targets or (), generator, conditions or ()
    ),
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
    "string": _string,
    "group": lambda s, inner: inner._replace(span=s),
    "list_": lambda s, *items: tree.List(s, items),
    "braces": lambda s, *items: tree.Braces(s, items),
    "match_": lambda s, subjects, *arms: tree.Match(s, subjects, arms),
    "item": _item,
    "generator": lambda s, binders, guard, fallback: tree.Generator(s, binders, guard, fallback),
    "arm": lambda s, *parts: tree.Arm(s, parts[:-1], parts[-1]),
}
