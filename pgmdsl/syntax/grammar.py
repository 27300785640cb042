"""The grammar as plain tables. Lark takes longer to work them out than a small query takes, so they ship with it.

An edit to `pgm.lark` takes effect at once. `python -m pgmdsl.syntax.grammar` then brings the shipped tables up to date.
"""

import json
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

STARTS = ("statement", "query", "plain")
END = "$END"


def shipped_folder(name: str) -> Path:
    """`importlib.resources` is slow to import."""
    return Path(import_module(f"pgmdsl.{name}").__path__[0])


_FOLDER = shipped_folder("grammar")


class Rule(NamedTuple):
    origin: str
    size: int
    name: str  # of the node that it makes; empty if it hands its parts on
    gaps: list[int]  # the symbols before which an optional part is absent, last first


class Grammar(NamedTuple):
    checksum: int  # of `pgm.lark`
    spellings: dict[str, str]  # by type, for the tokens that have one spelling
    patterns: dict[str, str]  # for the other types
    ignored: list[str]
    actions: list[dict[str, int]]  # by state and symbol: the next state, or ~n to reduce by rule n
    rules: list[Rule]
    ends: dict[str, list[int]]  # the first and the last state for each of `STARTS`


@cache
def grammar() -> Grammar:
    text, kept = (_FOLDER / "pgm.lark").read_text(encoding="utf-8"), shipped()
    return kept if kept.checksum == crc32(text.encode()) else built(text)


def shipped() -> Grammar:
    kept = Grammar(*json.loads((_FOLDER / "tables.json").read_bytes()))
    return kept._replace(rules=[Rule(*rule) for rule in kept.rules])


def built(text: str) -> Grammar:
    from lark import Lark

    lark = Lark(text, parser="lalr", lexer="basic", start=list(STARTS), keep_all_tokens=True)
    terminals = {each.name: each.pattern for each in lark.terminals}
    ignored = [terminals.pop(name).to_regexp() for name in lark.ignore_tokens]
    spellings = {name: each.value for name, each in terminals.items() if each.type == "str"}
    patterns = {name: each.to_regexp() for name, each in terminals.items() if name not in spellings}
    table = lark.parse_interactive("", STARTS[0]).parser_state.parse_conf.parse_table
    numbers = {rule: number for number, rule in enumerate(lark.rules)}
    actions = [
        {str(symbol): to if isinstance(to, int) else ~numbers[to] for symbol, (_, to) in table.states[state].items()}
        for state in range(len(table.states))
    ]
    ends = {start: [table.start_states[start], table.end_states[start]] for start in STARTS}
    return Grammar(crc32(text.encode()), spellings, patterns, ignored, actions, list(map(_rule, lark.rules)), ends)


def _rule(rule: Any) -> Rule:
    origin, is_absent = str(rule.origin.name), rule.options.empty_indices
    gaps = [is_absent[:place].count(False) for place in range(len(is_absent)) if is_absent[place]]
    hands_on = rule.options.expand1 or origin.startswith("_")
    return Rule(origin, len(rule.expansion), str(rule.alias or ("" if hands_on else origin)), gaps[::-1])


if __name__ == "__main__":
    tables = built((_FOLDER / "pgm.lark").read_text(encoding="utf-8"))
    (_FOLDER / "tables.json").write_text(json.dumps(tables, separators=(",", ":")) + "\n", encoding="utf-8")
