"""Arguments, and how the command ends."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from io import TextIOWrapper
from typing import Any

from pgmdsl.cli import commands, editing, fitting, scoring
from pgmdsl.diagnostics import PgmError, counted
from pgmdsl.draw.view_names import VIEWS

_COMMANDS: dict[str, tuple[Callable[[Namespace], int | None], str]] = {
    "check": (commands.check, "report every error in a model, and in its data if any is given"),
    "compile": (commands.compile_, "ground a model, describe the network, and export it"),
    "query": (commands.query, "answer the queries in the files, then those after -q"),
    "fit": (fitting.fit, "learn the params from data, and write them as `set` statements"),
    "score": (scoring.score, "compare predictions with held-out labels: accuracy, log-loss and confusions"),
    "sample": (commands.sample, "draw samples of every variable, given the evidence"),
    "draw": (commands.draw, "draw a model or its ground network"),
    "repl": (commands.repl, "explore a model interactively"),
    "fmt": (editing.fmt, "lay out .pgm files in the usual way"),
    "lsp": (editing.lsp, "serve an editor, by the Language Server Protocol on standard input and output"),
}
_OF_MODELS = "check compile query fit score sample draw repl"


def _parser(command: str) -> ArgumentParser:
    purpose = _COMMANDS[command][1]
    parser = ArgumentParser(f"pgm {command}", description=f"{purpose[0].upper()}{purpose[1:]}.")

    def add(commands_: str, *names: str, **details: Any) -> None:
        if command in commands_.split():
            parser.add_argument(*names, **details)

    count = "*" if command == "repl" else "+"
    add(
        _OF_MODELS, "files", nargs=count, metavar="FILE", help=".pgm or network files, then tables or folders of tables"
    )
    add(_OF_MODELS, "--steps", type=int, metavar="N", help="the number of time slices")
    add(
        _OF_MODELS,
        "--set",
        dest="settings",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a const or param",
    )
    add("compile query score", "--json", action="store_true", help="print JSON")
    add("compile", "-o", "--output", metavar="FILE", help="write the network: .bif, .xmlbif, .net, .xdsl, .uai or .pgm")
    add("query", "-q", "--query", dest="queries", action="append", default=[], metavar="QUERY", help='as "P(X | Y)"')
    add("query", "-o", "--output", metavar="TABLE", help="write the answers to a .csv, .tsv or .parquet file")
    add("query score draw repl", "--method", default="auto", help="auto (the default), exact, bp, gibbs, ...")
    add("query score draw repl", "--time", type=float, metavar="SECONDS", help="a budget for each query")
    add("query", "--follow", action="store_true", help="filter CSV rows from standard input, as they come")
    add("score", "--target", required=True, metavar="ATTRIBUTE", help="what to hide and predict, written as in P(...)")
    add("score", "--labels", metavar="TABLE", help="its true values (default: those in the data)")
    add("query score", "--cases", metavar="PATH", help="a table with a row for each case, or a folder of worlds")
    add("query score", "--scheduler", metavar="ADDRESS", help="spread the work over this Dask cluster")
    add("sample", "-n", "--count", type=int, default=1, metavar="N", help="how many samples (default: 1)")
    add("sample", "-o", "--output", metavar="PATH", help="a table with a row for each sample, or a folder of tables")
    add(
        "sample query score draw repl",
        "--seed",
        type=int,
        default=0,
        metavar="N",
        help="the random seed (default: 0)",
    )
    add("draw", "--view", help=f"{', '.join(VIEWS)} (default: plates)")
    add("draw", "--around", action="append", default=[], metavar="VARIABLE", help="draw only this, or its neighbours")
    add("draw", "--radius", type=int, default=1, metavar="N", help="how many edges the neighbourhood reaches")
    add("draw", "-o", "--output", metavar="FILE", help="a .svg, .png, .pdf or .dot file (default: print DOT)")
    add("query score sample draw repl", "--memory", metavar="SIZE", help="as 4GB (default: half of what is free)")
    add("fmt", "files", nargs="+", metavar="FILE", help=".pgm files or folders of them, or - for standard input")
    add("fmt", "--check", action="store_true", help="change nothing, and exit with 1 if a file would change")
    add("lsp", "--stdio", action="store_true", help="some editors pass this; it changes nothing")
    if command == "fit":
        fitting.add_arguments(parser)
    return parser


def _run(words: list[str]) -> int:
    if words[:1] == ["analyze"]:
        from pgmdsl.cli import analyzing

        return analyzing.run(words[1:])
    if not words or words[0] not in _COMMANDS:
        _top_parser().parse_args(words or ["--help"])
    status = _COMMANDS[words[0]][0](_parser(words[0]).parse_intermixed_args(words[1:]))
    sys.stdout.flush()
    return status or 0


def _top_parser() -> ArgumentParser:
    from importlib.metadata import version

    parser = ArgumentParser("pgm", description="Compile and query template-based probabilistic graphical models.")
    parser.add_argument("--version", action="version", version=f"pgm {version('pgmdsl')}")
    choices = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (_, purpose) in _COMMANDS.items():
        choices.add_parser(name, help=purpose)
    choices.add_parser("analyze", help="independence, I-maps, conversions and information")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper) and (stream is not sys.stdin or words[:1] == ["repl"]):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        return _run(words)
    except PgmError as failure:
        errors = sum(diagnostic.severity == "error" for diagnostic in failure.diagnostics)
        print(failure, *([counted(errors, "error")] if errors > 1 else []), sep="\n", file=sys.stderr)
        return 1
    except MemoryError:
        print("error: the machine ran out of memory\n  hint: ground a part of the data at a time", file=sys.stderr)
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # so that exiting does not flush it again
        return 141
    except KeyboardInterrupt:
        return 130
