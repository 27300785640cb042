"""The commands and their arguments. Nothing that is slow to import is needed to parse them."""

from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any, NamedTuple

import pgmdsl
from pgmdsl.draw.view_names import VIEWS


class Argument:
    def __init__(self, names: str, metavar: str | None, purpose: str, **details: Any) -> None:
        """One with no `metavar` is a switch."""
        self._names = names.split()
        self._details = {"help": purpose, **({"metavar": metavar} if metavar else {"action": "store_true"}), **details}

    def add_to(self, parser: ArgumentParser) -> None:
        parser.add_argument(*self._names, **self._details)


class Command(NamedTuple):
    function: str  # in this package; it takes the parsed arguments
    purpose: str
    arguments: Sequence[Argument] = ()


def _output(metavar: str, purpose: str) -> Argument:
    return Argument("-o --output", metavar, purpose)


_REPEATED: dict[str, Any] = {"action": "append", "default": []}
_FILES = ".pgm or network files, and tables or folders of tables"
_METHODS = "auto (the default), exact, bp, gibbs, importance or lifted; in time, interface, kalman, ekf, switching"

STEPS = Argument("--steps", "N", "the number of time slices", type=int)
SET = Argument("--set", "NAME=VALUE", "set a const or param", dest="settings", **_REPEATED)
JSON = Argument("--json", None, "print JSON")
MEMORY = Argument("--memory", "SIZE", "the most that exact inference may take, as 4GB (default: half of what is free)")
_SEED = Argument("--seed", "N", "the random seed (default: 0)", type=int, default=0)
_MODEL = (Argument("files", "FILE", _FILES, nargs="+"), STEPS, SET)
_ASKING = (
    Argument("--method", "METHOD", f"{_METHODS} or particle", default="auto"),
    MEMORY,
    Argument("--time", "SECONDS", "a budget for each query", type=float),
    _SEED,
)
_CASES = (
    Argument("--cases", "PATH", "a table with a row for each case, or a folder of worlds"),
    Argument("--scheduler", "ADDRESS", "spread the work over this Dask cluster"),
)

_COMPILE = (_output("FILE", "write the network: .bif, .xmlbif, .net, .xdsl, .uai or .pgm"), JSON)
_QUERY = (
    Argument("-q --query", "QUERY", 'as "P(X | Y)"; it may be repeated', dest="queries", **_REPEATED),
    _output("TABLE", "write the answers to a .csv, .tsv or .parquet file"),
    JSON,
    Argument("--follow", None, "filter CSV rows from standard input, as they come"),
)
_FIT = (
    _output("FILE", "a .pgm file for the `set` statements (default: print them)"),
    Argument("--prior", "W", "its strength (default: 1); `auto` or `0.1,1,10` cross-validates", default="1"),
    Argument("--fix", "NAME", "hold a param at its value", **_REPEATED),
    Argument("--restarts", "N", "how many starts (default: several if hidden states are symmetric)", type=int),
    Argument("--iterations", "N", "stop after so many, converged or not", type=int),
    Argument("--objective", "OBJECTIVE", "auto (the default), likelihood, pseudo or piecewise", default="auto"),
    Argument("--method", "METHOD", "auto (the default), exact, bp, interface, kalman, ekf, switching", default="auto"),
    MEMORY,
    _SEED,
    JSON,
)
_SCORE = (
    Argument("--target", "ATTRIBUTE", "what to hide and predict, written as in P(...)", required=True),
    Argument("--labels", "TABLE", "its true values (default: those in the data)"),
    JSON,
)
_SAMPLE = (
    Argument("-n --count", "N", "how many samples (default: 1)", type=int, default=1),
    _output("PATH", "a table with a row for each sample, or a folder of tables (default: print CSV)"),
    MEMORY,
    _SEED,
)
_DRAW = (
    Argument("--view", "VIEW", f"{', '.join(VIEWS)} (default: plates, or with --around, network)"),
    Argument("--around", "VARIABLE", "draw only this, or its neighbours", **_REPEATED),
    Argument("--radius", "N", "how many edges the neighbourhood reaches (default: 1)", type=int, default=1),
    _output("FILE", "a .svg, .png, .pdf or .dot file (default: print DOT)"),
)
_REPL = (Argument("files", "FILE", _FILES, nargs="*"), STEPS, SET)
_FMT = (
    Argument("files", "FILE", ".pgm files or folders of them, or - for standard input", nargs="+"),
    Argument("--check", None, "change nothing, and exit with 1 if a file would change"),
)
_LSP = (Argument("--stdio", None, "some editors pass this; it changes nothing"),)

COMMANDS = {
    "check": Command("commands.check", "report every error in a model, and in its data if any is given", _MODEL),
    "compile": Command("commands.compile_", "ground a model, describe the network, and export it", _MODEL + _COMPILE),
    "query": Command(
        "commands.query", "answer the queries in the files, then those after -q", _MODEL + _QUERY + _ASKING + _CASES
    ),
    "fit": Command(
        "fitting.fit", "learn the params from data, and write them as `set` statements", _MODEL + _FIT + _CASES
    ),
    "score": Command(
        "scoring.score",
        "compare predictions with held-out labels: accuracy, log-loss and confusions",
        _MODEL + _SCORE + _ASKING + _CASES,
    ),
    "sample": Command("commands.sample", "draw samples of every variable, given the evidence", _MODEL + _SAMPLE),
    "draw": Command("commands.draw", "draw a model or its ground network", _MODEL + _DRAW + _ASKING),
    "analyze": Command("analyzing.run", "independence, I-maps, conversions and information"),
    "repl": Command("terminal.repl", "explore a model interactively", _REPL + _ASKING),
    "fmt": Command("editing.fmt", "lay out .pgm files in the usual way", _FMT),
    "lsp": Command("editing.lsp", "serve an editor by the Language Server Protocol on standard input and output", _LSP),
}


def parser_of(name: str) -> ArgumentParser:
    _, purpose, arguments = COMMANDS[name]
    parser = ArgumentParser(f"pgm {name}", description=f"{purpose[0].upper()}{purpose[1:]}.")
    for argument in arguments:
        argument.add_to(parser)
    return parser


def top_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "pgm",
        description="Compile and query template-based probabilistic graphical models.",
        epilog="`pgm COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"pgm {pgmdsl.__version__}")
    choices = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        choices.add_parser(name, help=command.purpose)
    return parser
