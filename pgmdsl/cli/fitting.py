"""`pgm fit`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pgmdsl.cli.options import (
    load_model,
    output_path,
    print_warnings,
)
from pgmdsl.cli.status import showing_progress
from pgmdsl.diagnostics import error
from pgmdsl.files import read_start

_OPTIONS = "cases steps prior fix restarts iterations objective method memory seed scheduler"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help="a .pgm file for the `set` statements (default: print them)")
    add("--cases", metavar="PATH", help="a table with a row for each case, or a folder of worlds")
    add("--prior", default="1", metavar="W", help="its strength (default: 1); `auto` or `0.1,1,10` cross-validates")
    add("--fix", action="append", default=[], metavar="NAME", help="hold a param at its value")
    add("--restarts", type=int, metavar="N", help="how many starts (default: several if hidden states are symmetric)")
    add("--iterations", type=int, metavar="N", help="stop after so many, converged or not")
    add("--objective", default="auto", help="auto (the default), likelihood, pseudo or piecewise")
    add("--method", default="auto", help="the inference: auto (the default), exact, bp, ...")
    add("--memory", metavar="SIZE", help="as 4GB (default: half of what is free)")
    add("--seed", type=int, default=0, metavar="N", help="for whatever is random (default: 0)")
    add("--scheduler", metavar="ADDRESS", help="spread the work over this Dask cluster")
    add("--json", action="store_true", help="print the report as JSON")


def fit(options: Namespace) -> None:
    with showing_progress():
        model, data = load_model(options)
        output = _output(options, bool(model.program.template.imported.nodes))
        fitted = model.fit(*data, **{name: vars(options)[name] for name in _OPTIONS.split()})
        if output:
            fitted.save(output)
    print_warnings(fitted.warnings)
    if options.json:
        print(json.dumps(fitted.to_dict() | ({} if output else {"text": fitted.text}), indent=2))
    elif output:
        print(*fitted.report(), sep="\n")
        print(f"wrote {output}", file=sys.stderr)
    else:
        print(fitted.text, end="")


def _output(options: Namespace, is_network: bool) -> Path | None:
    """Checked before the work. A fit may replace an earlier one, also if it starts from it."""
    from pgmdsl.api.learning.fitted import HEADER

    if options.output is None:
        return None
    path = Path(options.output)
    if not is_network and path.suffix.lower() != ".pgm":
        raise error(None, f"cannot write `set` statements to {path}", "end its name in .pgm")
    if path.is_file() and read_start(path, len(HEADER)) == HEADER.encode():
        return path
    return output_path(options)
