"""`pgm query --follow`: filtering CSV rows from standard input as they come."""

from argparse import Namespace
from collections.abc import Sequence
from itertools import chain
from typing import Any

from pgmdsl.api import Network
from pgmdsl.cli.follow_input import Line, as_arrival, blocks_of_input, whole_slices
from pgmdsl.cli.follow_output import Printer
from pgmdsl.cli.options import checked_all, load_model, print_warnings
from pgmdsl.diagnostics import Diagnostic, PgmError, error
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.syntax import tree
from pgmdsl.temporal.arrivals import unused_column
from pgmdsl.temporal.slices import times_of


def follow(options: Namespace) -> None:
    for flag in ("output", "steps", "time", "cases", "scheduler"):
        if vars(options)[flag] is not None:
            raise error(None, f"`--follow` cannot be used with `--{flag}`", "it prints each slice as its row arrives")
    model, data = load_model(options)
    network = model.populated(data, {}, None)
    print_warnings(network.warnings)
    queries = checked_all(model.check_query, options.queries)
    _filter(network, queries, options.json, method=options.method, memory=options.memory, seed=options.seed)


def _filter(network: Network, asked: Sequence[tree.Query], as_json: bool, **settings: Any) -> None:
    """Without any queries that were asked for, it takes those of the files that filter."""
    queries = asked or [each for each in network.model.queries if each.kind.text == "filter"]
    wanted = [_attribute(network, query) for query in queries]
    stream = network.stream(*(each.name for each in wanted if each), **settings)
    blocks = blocks_of_input()
    if not (lines := next(blocks, [])):
        raise error(None, "standard input is empty", "pipe in CSV rows, after a header that names their columns")
    header = lines.pop(0)
    layout = stream.layout(empty := as_arrival(header, []))
    for place in layout.unused:
        print_warnings([Diagnostic(*unused_column(empty, place, network.instance.template), "warning")])
    # What is not about a slice is known only at the end of a block, so then each slice is a block.
    is_stepwise = any(each is None or not times_of(each.plate) for each in wanted)
    printer = Printer(network, None in wanted, bool(wanted) and not any(wanted), as_json)

    def run(slices: Sequence[list[Line]]) -> None:
        """After a bad row, the rows before it are still answered."""
        if len(slices) == 1:
            return printer.show(stream.take(as_arrival(header, slices[0])))
        try:
            step = None if is_stepwise else stream.take(as_arrival(header, [line for each in slices for line in each]))
        except PgmError:
            step = None
        if step is not None:
            return printer.show(step)
        run(slices[: len(slices) // 2])
        run(slices[len(slices) // 2 :])

    def is_row(line: Line) -> bool:
        """Where nothing else counts the slices, a row of empty cells is one in which nothing was observed."""
        return any(map(str.strip, line.cells)) or (layout.time is None and len(line.cells) == len(header.cells))

    rows = (list(filter(is_row, block)) for block in chain([lines], blocks))
    for slices in whole_slices(rows, layout.time if layout.has_keys else None):
        run(slices)


def _attribute(network: Network, query: tree.Query) -> Attribute | None:
    """None for the log likelihood."""
    kind, targets, binders, _, conditions, span = network.checked(query)[:6]
    if kind == "loglik" and not conditions:
        return None
    if kind in ("filter", "P") and len(targets) == 1 and not binders and not conditions:
        if isinstance(target := targets[0], Attribute):
            return target
        read = target.operands[0] if isinstance(target, ex.Vector) else target
        if isinstance(read, ex.Read) and not read.operands and read.span.text == target.span.text:
            return read.attribute
    hint = "ask `filter(X)` of a whole attribute, or `loglik()`; an expression needs an attribute of its own"
    raise error(span, "`--follow` cannot answer this query", hint)
