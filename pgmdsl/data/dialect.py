"""What the first lines of a text table show: its separator, its decimal mark, and any title above its header."""

import re
from collections import Counter
from collections.abc import Sequence

_SEPARATORS = ",|;\t"
_MOST_TITLE_ROWS = 20
_NUMBER = re.compile(r"[+-]?[\d.,]+")
_DECIMAL_COMMA = re.compile(r"-?(?:0,\d+|\d+,(?:\d\d?|\d{4,}))")


def likely_separator(head: str) -> str:
    """The mark that most lines have equally often. A comma loses a tie, since it is also a decimal mark."""
    lines = [line.strip(" \r") for line in re.sub(r'"[^"]*"', "x", head).split("\n") if line.strip()][:100]
    if len(lines) > 1 and "," not in lines[0] and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines[1:]):
        return ";"  # one column, with decimal commas

    def agreement(mark: str) -> int:
        counts = Counter(line.count(mark) for line in lines if mark in line)
        return max(counts.values()) if counts and (mark in lines[0] or all(mark in x for x in lines[-2:])) else 0

    best = max(reversed(_SEPARATORS), key=agreement)
    return best if agreement(best) else ","


def has_decimal_commas(rows: Sequence[Sequence[str]]) -> bool:
    return any("," in cell and _DECIMAL_COMMA.fullmatch(cell.strip()) for row in rows for cell in row)


def header_place(rows: Sequence[Sequence[str]]) -> int:
    """How many of these rows, none of them blank, are a title: too short for a header, and above one that is not."""
    width = Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]
    for place, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        filled = [cell.strip() for cell in row if cell.strip()]
        if len(row) >= width and (width == 1 or any(cell.strip() for cell in row[1:])):
            is_header = len(filled) > 1 and not any(map(_NUMBER.fullmatch, filled))
            return place if is_header else 0
    return 0
