"""Running the grammar's tables. Lark's own loop spends most of its time on rules that make no node."""

from functools import cache
from typing import Any

from pgmdsl.diagnostics import Source, Span, error
from pgmdsl.limits import MOST_BRACKETS
from pgmdsl.syntax.build import LEAVES, MEANINGFUL, NODES
from pgmdsl.syntax.grammar import END, grammar
from pgmdsl.syntax.layout import Layout
from pgmdsl.syntax.tokens import Token


class Stuck(Exception):
    """`found` is None at the end of the statement. `accepted` has the types of token that could have come."""

    def __init__(self, found: Token | None, previous: Token | None, opener: Token | None, accepted: list[str]) -> None:
        self.found, self.previous, self.opener = found, previous, opener
        self.accepted = {kind: grammar().spellings.get(kind, "") for kind in sorted(accepted)}  # with their spellings


def run(source: Source, layout: Layout, start: str) -> Any:
    """The node of one statement or query."""
    actions, rules, (state, last_state) = grammar().actions, grammar().rules, grammar().ends[start]
    stack = [(state, 0, 0)]  # for each symbol: the state after it, where its text starts, and where its parts do
    parts: list[Any] = []
    previous = opener = None
    end, advance, new = 0, layout.advance, tuple.__new__
    while True:
        token = advance(actions[state])
        kind = END if token is None else token.type
        if previous is not None and (leaf := LEAVES.get(previous.type)) and kind in actions[state]:
            state = _after(stack[-2][0], previous.type, kind)
            stack[-1] = (state, previous.start, len(parts))
            text = previous[1:-1] if previous.type == "QUOTED_NAME" else previous[:]
            parts.append(new(leaf, (new(Span, (source, previous.start, end, None)), text)))
        while (action := actions[state].get(kind)) is not None and action < 0:
            origin, size, name, gaps = rules[~action]
            _, begin, first = stack[-size]
            if name:
                for gap in gaps:
                    parts.insert(stack[gap - size][2] if gap < size else len(parts), None)
                parts[first:] = (NODES[name](new(Span, (source, begin, end, None)), *parts[first:]),)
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
    actions, rules = grammar().actions, grammar().rules
    state = actions[below][symbol]
    action = actions[state].get(kind, 0)
    if action < 0 and (rule := rules[~action]).size == 1 and not rule.name:
        return _after(below, rule.origin, kind)
    return state


def _takes(states: list[int], kind: str, last_state: int) -> bool:
    actions, rules, states = grammar().actions, grammar().rules, states.copy()
    while (action := actions[states[-1]].get(kind)) is not None and action < 0:
        del states[-rules[~action].size :]
        states.append(actions[states[-1]][rules[~action].origin])
    return states[-1] == last_state if kind == END else action is not None
