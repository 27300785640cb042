"""The grammar as plain tables. Lark works them out once, and later runs read them from the cache without it."""

import json
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from pgmdsl.diagnostics import PgmError
from pgmdsl.files import cache_folder, replacing

STARTS = ("statement", "query")
END = "$END"


class Rule(NamedTuple):
    origin: str
    size: int
    name: str  # of the node that it makes; empty if it hands its parts on
    gaps: list[int]  # the symbols before which an optional part is absent, last first


class Grammar(NamedTuple):
    pattern: str  # skips what is ignored, then has a group for each type of token but the keywords
    spellings: dict[str, str]  # by type of token
    actions: list[dict[str, int]]  # by state and symbol: the next state, or ~n to reduce by rule n
    rules: list[Rule]
    ends: dict[str, list[int]]  # the first and the last state for each of `STARTS`


@cache
def grammar() -> Grammar:
    text = files("pgmdsl.grammar").joinpath("pgm.lark").read_text(encoding="utf-8")
    path = cache_folder() / f"grammar-{crc32(text.encode() + Path(__file__).read_bytes()):08x}.json"
    with suppress(OSError, ValueError, TypeError):
        kept = Grammar(*json.loads(path.read_bytes()))
        return kept._replace(rules=[Rule(*rule) for rule in kept.rules])
    built = _built(text)
    with suppress(OSError, PgmError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(built), encoding="utf-8")
    return built


def _built(text: str) -> Grammar:
    from lark import Lark

    lark = Lark(text, parser="lalr", lexer="basic", start=list(STARTS), keep_all_tokens=True)
    table = lark.parse_interactive("", STARTS[0]).parser_state.parse_conf.parse_table
    numbers = {rule: number for number, rule in enumerate(lark.rules)}
    actions = [
        {str(symbol): to if isinstance(to, int) else ~numbers[to] for symbol, (_, to) in table.states[state].items()}
        for state in range(len(table.states))
    ]
    spellings = {terminal.name: terminal.pattern.value for terminal in lark.terminals}
    ends = {start: [table.start_states[start], table.end_states[start]] for start in STARTS}
    return Grammar(_pattern(lark), spellings, actions, list(map(_rule, lark.rules)), ends)


def _pattern(lark: Any) -> str:
    terminals = sorted(lark.terminals, key=lambda each: (-each.priority, -each.pattern.max_width, each.name))
    ignored = [each.pattern.to_regexp() for each in terminals if each.name in lark.ignore_tokens]
    groups = [
        f"(?P<{each.name}>{each.pattern.to_regexp()})"
        for each in terminals
        if each.name not in lark.ignore_tokens and not each.pattern.value.isidentifier()
    ]
    return f"(?:{'|'.join(ignored)})*+(?:{'|'.join(groups)}|(?P<STRAY>.)|$)"


def _rule(rule: Any) -> Rule:
    origin, is_absent = str(rule.origin.name), rule.options.empty_indices
    gaps = [is_absent[:place].count(False) for place in range(len(is_absent)) if is_absent[place]]
    hands_on = rule.options.expand1 or origin.startswith("_")
    return Rule(origin, len(rule.expansion), str(rule.alias or ("" if hands_on else origin)), gaps[::-1])
