"""The closure of statements of independence under the semi-graphoid rules.

A statement about sets holds if and only if certain statements about two single variables do, so the rules run on those.
Sets of variables are bit masks.
"""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from pgmdsl.analysis import notation
from pgmdsl.diagnostics import PgmError, error
from pgmdsl.query.reports import Report, verdict

Statement: TypeAlias = tuple[int, int, int]  # left, right, given
MOST_STATEMENTS = 100_000


def members(mask: int) -> Iterator[int]:
    while mask:
        yield (lowest := mask & -mask)
        mask ^= lowest


def _subsets(mask: int) -> Iterator[int]:
    subset = mask
    while True:
        yield subset
        if not subset:
            return
        subset = (subset - 1) & mask


def _too_many(hint: str) -> PgmError:
    return error(None, f"the closure has more than {MOST_STATEMENTS:,} statements, which is the limit", hint)


def elementary_closure(statements: Sequence[Statement], is_positive: bool) -> set[Statement]:
    """Those about two single variables, each in both orders."""
    found: set[Statement] = set()
    waiting: list[Statement] = []
    everything = 0

    def add(x: int, y: int, given: int) -> None:
        if (x, y, given) not in found:
            found.update(both := [(x, y, given), (y, x, given)])
            waiting.extend(both)
            if len(found) > 2 * MOST_STATEMENTS:
                raise _too_many("state less, or about fewer variables")

    for left, right, given in statements:
        everything |= left | right | given
        for x, y in ((x, y) for x in members(left) for y in members(right)):
            for more in _subsets((left | right) ^ x ^ y):
                add(x, y, given | more)
    singles = list(members(everything))
    while waiting:
        x, y, given = waiting.pop()
        for w in singles:
            rest = given & ~w
            # Either half of a contraction, or half of an intersection, gives `x; y, w | rest`.
            if w & given:
                is_joined = (x, w, rest) in found or (is_positive and (x, w, rest | y) in found)
            else:
                is_joined = (x, w, given | y) in found
            for one, other in ((y, w), (w, y)) if is_joined else ():
                add(x, one, rest)
                add(x, one, rest | other)
    return found


def follows(statement: Statement, elementary: set[Statement]) -> bool:
    """By the chain rule: each pair, given those before them on both sides."""
    left, right, given = statement
    pairs = ((x, y) for x in members(left) for y in members(right))
    return all((x, y, given | left & (x - 1) | right & (y - 1)) in elementary for x, y in pairs)


def all_statements(elementary: set[Statement]) -> list[Statement]:
    """One of each two that mirror each other. Each grows from a smaller one by a variable past its side's last."""
    singles = sorted({x for x, _, _ in elementary})
    found = sorted(each for each in elementary if each[0] < each[1])
    seen = set(found)
    for left, right, given in found:
        for w in (w for w in singles if not w & (left | right | given)):
            grown = [(left | w, right, given)] * (w > left) + [(left, right | w, given)] * (w > right)
            found += (new := [each for each in grown if each not in seen and follows(each, elementary)])
            seen.update(new)
        if len(found) > MOST_STATEMENTS:
            raise _too_many("ask whether it implies one statement, with `implies`")
    return found


def closure_report(texts: Sequence[str], is_positive: bool, asked: str | None) -> Report:
    place: dict[str, int] = {}

    def parsed(text: str) -> Statement:
        left, right, given, context = notation.parse_statement(text)
        masks = [sum({1 << place.setdefault(name, len(place)) for name in names}) for names in (left, right, given)]
        if context or sum(masks) != masks[0] | masks[1] | masks[2]:
            raise error(None, f"`{text}` has a value, or a variable in two places", "write `X; Y | Z`, with no overlap")
        return masks[0], masks[1], masks[2]

    written = [part for text in texts for part in notation.split(text, r"\sand\s|\n")[::2] if part]
    elementary = elementary_closure(list(map(parsed, written)), is_positive)
    if asked is not None:
        return verdict(follows(parsed(asked), elementary))
    found = ([[bit.bit_length() - 1 for bit in members(mask)] for mask in each] for each in all_statements(elementary))
    return notation.statements_report(found, list(place))
