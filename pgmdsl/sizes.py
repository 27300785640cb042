"""Amounts of memory, as people write them."""

import re

from pgmdsl.diagnostics import error

_PREFIXES = "KMGTPE"


def parse_bytes(text: str) -> int:
    """`4GB` is 4,000,000,000 bytes and `4GiB` is 4 * 2**30."""
    found = re.fullmatch(rf"\s*(\d{{1,30}}\.?\d*|\.\d+)\s*(?:([{_PREFIXES}])(i)?)?B?\s*", text, re.IGNORECASE)
    if found is None:
        raise error(None, f"`{text}` is not an amount of memory", "write it like 500MB or 4GB")
    power = _PREFIXES.index(found[2].upper()) + 1 if found[2] else 0
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)


def format_bytes(count: float) -> str:
    power = next((power for power in range(len(_PREFIXES)) if count < 1000 * 1024**power), len(_PREFIXES))
    return f"{count / 1024**power:.3g} {_PREFIXES[power - 1]}iB" if power else f"{count:.0f} bytes"
