"""Aligned columns, bars and numbers."""

from collections.abc import Iterator, Sequence

from pgmdsl.diagnostics import counted, display_width, printable

_EIGHTHS = " ▏▎▍▌▋▊▉"


def bar(share: float, width: int) -> str:
    whole, part = divmod(round(share * width * 8), 8)
    return "█" * whole + _EIGHTHS[part].strip()


def probability(value: float) -> str:
    """Four decimals, but never 0 or 1 for what is merely close to them."""
    if 0 < value < 0.0001:
        return f"{value:.1e}"
    return ">0.9999" if 0.9999 < value < 1 - 1e-12 else f"{value:.4f}"


def table(columns: Sequence[Sequence[str]], alignment: str) -> Iterator[str]:
    """Indented rows. `alignment` has `<` or `>` for each column."""
    fields, cells = [], []
    for column, side in zip(columns, alignment, strict=True):
        even = column if _is_even(column) else _padded(column, side)
        width = max(map(len, column), default=0) if even is column else 0
        fields.append(f"  %{'-' * (side == '<')}{width or ''}s")
        cells.append(even)
    return map(str.rstrip, map("".join(fields).__mod__, zip(*cells)))


def _is_even(column: Sequence[str]) -> bool:
    """Whether each character takes one place on a terminal."""
    text = "".join(column)
    if text.isascii():
        return text.isprintable()
    return all(character.isprintable() and display_width(character) == 1 for character in set("".join(set(column))))


def _padded(column: Sequence[str], side: str) -> list[str]:
    pad, cells = str.ljust if side == "<" else str.rjust, list(map(printable, column))
    widths = list(map(display_width, cells))
    widest = max(widths)
    return [pad(cell, len(cell) + widest - width) for cell, width in zip(cells, widths)]


def left_out(count: int, most_rows: int | None) -> list[str]:
    """The line under a table that was cut short, if it was."""
    more = 0 if most_rows is None else count - most_rows
    return [f"  ... and {counted(more, 'more row')}"] if more > 0 else []
