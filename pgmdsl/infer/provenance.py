"""How an answer was reached."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

_SMALLER_IS_WORSE = ("converged", "effective_sample_size", "samples", "chains", "cluster_cells", "evidence_checked")
_ERRORS = ("estimated_error", "standard_error")


class Provenance(NamedTuple):
    method: str
    exact: bool = True
    diagnostics: Mapping[str, Any] = {}  # plain JSON values; never empty unless the answer is exact


def merged(parts: Iterable[Provenance], is_sum: bool = False) -> Provenance:
    """Of an answer with several parts: each method once, and the worst of each figure. The errors of a sum add up."""
    methods, is_exact, is_estimated = dict[str, None](), True, True
    figures: dict[str, list[Any]] = {}
    for part in parts:
        methods.update(dict.fromkeys(part.method.split(" + ")))
        is_exact &= part.exact
        is_estimated &= part.exact or "estimated_error" in part.diagnostics
        for name, value in part.diagnostics.items():
            figures.setdefault(name, []).append(value)
    if not is_estimated and not any(figures.get("estimated_error", ())):
        figures.pop("estimated_error", None)  # One part's zero says nothing of the others.

    def worst(name: str, values: list[Any]) -> Any:
        rule: Callable[..., Any] = min if name in _SMALLER_IS_WORSE else sum if is_sum and name in _ERRORS else max
        return rule(values) if all(isinstance(value, int | float) for value in values) else values[0]

    return Provenance(" + ".join(methods), is_exact, {name: worst(name, values) for name, values in figures.items()})
