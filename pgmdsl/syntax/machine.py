"""Running the grammar's tables. Lark's own loop spends most of its time on rules that make no node."""

from functools import cache
from typing import Any

from pgmdsl.diagnostics import Source, Span, error
from pgmdsl.limits import MOST_BRACKETS
from pgmdsl.syntax.build import MEANINGFUL, NODES
from pgmdsl.syntax.grammar import END, grammar
from pgmdsl.syntax.layout import Layout
from pgmdsl.syntax.tokens import Token


class Stuck(Exception):
    """`found` is None at the end of the statement. `accepted` has the types of token that could have come."""

    def __init__(self, found: Token | None, previous: Token | None, opener: Token | None, accepted: list[str]) -> None:
        self.found, self.previous, self.opener, self.accepted = found, previous, opener, accepted


def run(source: Source, layout: Layout, start: str) -> Any:
    """The node of one statement or query."""
    _, _, actions, rules, ends = grammar()
    state, last_state = ends[start]
    stack = [(state, 0, 0)]  # for each symbol: the state after it, where its text starts, and where its parts do
    parts: list[Any] = []
    previous = opener = None
    end = 0
    while True:
        token = layout.advance(actions[state])
        kind = END if token is None else token.type
        while (action := actions[state].get(kind)) is not None and action < 0:
            origin, size, name, gaps = rules[~action]
            _, begin, first = stack[-size]
            if name:
                for gap in gaps:
                    parts.insert(stack[gap - size][2] if gap < size else len(parts), None)
                span = tuple.__new__(Span, (source, begin, end, None))
                parts[first:] = (NODES[name](span, *parts[first:]),)
            state = _after(stack[-size - 1][0], origin, kind)
            stack[-size:] = ((state, begin, first),)
        if token is None and state == last_state:
            return parts[0]
        if token is None or action is None:
            states = [each[0] for each in stack]
            accepted = [each for each in {*actions[state], END} if each.isupper() and _takes(states, each, last_state)]
            raise Stuck(token, previous, opener, accepted)
        state, end, previous, opener = action, token.end, token, layout.open_bracket
        stack.append((state, token.start, len(parts)))
        if kind in MEANINGFUL:
            parts.append(token)
        elif token is opener and layout.depth > MOST_BRACKETS:
            message = f"this bracket nests past {MOST_BRACKETS} levels"
            raise error(Span(source, token.start, end), message, "give a part of this a name of its own")


@cache
def _after(below: int, symbol: str, kind: str) -> int:
    """The state after a symbol, past the rules that only rename it: a number is an atom, a product, a sum, ..."""
    _, _, actions, rules, _ = grammar()
    state = actions[below][symbol]
    action = actions[state].get(kind, 0)
    if action < 0 and (rule := rules[~action]).size == 1 and not rule.name:
        return _after(below, rule.origin, kind)
    return state


def _takes(states: list[int], kind: str, last_state: int) -> bool:
    _, _, actions, rules, _ = grammar()
    states = states.copy()
    while (action := actions[states[-1]].get(kind)) is not None and action < 0:
        del states[-rules[~action].size :]
        states.append(actions[states[-1]][rules[~action].origin])
    return states[-1] == last_state if kind == END else action is not None
