"""The summary of a network, for reading."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pgmdsl.diagnostics import counted, squeezed
from pgmdsl.sizes import format_bytes
from pgmdsl.text.layout import table

_KINDS = {"bayesian": "Bayesian network", "markov": "Markov network", "chain": "chain graph", "factor": "factor graph"}


def render_summary(summary: Mapping[str, Any]) -> Iterator[str]:
    kind = "dynamic " * summary["dynamic"] + _KINDS[summary["kind"]]
    variables = f"{counted(summary['variables'], 'variable')} ({summary['observed']:,} observed)"
    yield f"{kind[0].upper()}{kind[1:]}: {variables}, {counted(summary['factors'], 'factor')}"
    yield ""
    names = [
        row["name"] if row["kind"] == "attribute" else f"{row['kind']} {row['name']}" for row in summary["templates"]
    ]
    totals = [key for key in ("variables", "observed", "factors", "parameters") if key in summary]
    yield from _counts("template", names, summary["templates"], totals)
    yield ""
    yield from table(list(zip(*_facts(summary))), "<<")
    if loads := summary["loads"]:
        yield ""
        lines = [f"{row['where'].rpartition('/')[2]}  {_shortened(row['line'])}" for row in loads]
        yield from _counts("rows loaded", lines, loads, ("used", "filtered", "missing"))


def _counts(title: str, names: list[str], rows: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> Iterator[str]:
    columns = [[key, *(f"{row[key]:,}" for row in rows)] for key in keys]
    return table([[title, *names], *columns], "<" + ">" * len(keys))


def _facts(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key in ("objects", "tuples"):
        if summary[key]:
            yield key, ", ".join(f"{name} {count:,}" for name, count in summary[key].items())
    if "lifted" in summary:
        yield "lifted", "this network is not built: queries count its objects on the template"
        return
    if "continuous" in summary:  # which has no table and no junction tree
        yield "continuous", counted(summary["continuous"], "variable")
        return
    digits = summary["joint_log10"]
    joint = f"{round(10**digits) - 1:,}" if digits < 12 else f"about 10^{digits:,.0f}"
    yield "parameters", f"{summary['parameters']:,}, against {joint} for the full joint"
    bound = "" if summary["plan_complete"] else "at least "
    memory = bound + format_bytes(summary["exact_bytes"])
    yield "width", f"{bound}{summary['width']}; one junction tree for all posteriors takes {memory}"


def _shortened(line: str) -> str:
    text = squeezed(line)
    return text if len(text) <= 56 else f"{text[:53]}..."
