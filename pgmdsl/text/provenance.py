"""The line that says how an answer was reached."""

from collections.abc import Iterator
from typing import Any

from pgmdsl.query.settings import Provenance

_WORDING = {"r_hat": "R-hat"}


def render_provenance(provenance: Provenance) -> Iterator[str]:
    """Nothing for an exact answer with no figures."""
    if provenance.diagnostics or not provenance.exact:
        figures = ", ".join(_figure(name, value) for name, value in provenance.diagnostics.items())
        verdict = f"{'exact' if provenance.exact else 'approximate'}, by {provenance.method}"
        yield f"  ({verdict}: {figures})" if figures else f"  ({verdict})"


def _figure(name: str, value: Any) -> str:
    words = _WORDING.get(name, name.replace("_", " "))
    if isinstance(value, bool):
        return words if value else f"{words}: no"
    if isinstance(value, float):
        return f"{words} {value:.2g}" if abs(value) < 0.1 else f"{words} {value:.{10 if abs(value) > 10 else 4}g}"
    return f"{words} {value:,}" if isinstance(value, int) else f"{words} {value}"
