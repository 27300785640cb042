"""The `%%pgm` cell magic for IPython and Jupyter."""

import shlex
import sys
from importlib import import_module
from typing import Any

from pgmdsl.api import Model, Network
from pgmdsl.api.loading import load_sources
from pgmdsl.diagnostics import Source, error

_USAGE = "write `%%pgm [--as NAME] [--steps N] [PATH ...] [Table=frame ...]`"


def register(shell: Any) -> None:
    def pgm(line: str, cell: str) -> Model | Network | None:
        """%%pgm [--as NAME] [--steps N] [PATH ...] [Table=frame ...]

        Check the cell as a program and show the answers to its queries, or else a picture of it. With data, steps or
        queries it is ground. `--as` keeps the network, or the model if it was not ground, under that name.
        """
        return _run(line, cell, shell.user_ns)

    shell.register_magic_function(pgm, "cell")


def _run(line: str, cell: str, variables: dict[str, Any]) -> Model | Network | None:
    options, paths, frames = _arguments(line, variables)
    model = load_sources([Source("<cell>", cell, first_line=2)])
    network = None
    if paths or frames or model.queries or "--steps" in options:
        steps = int(options["--steps"]) if "--steps" in options else None
        network = model.ground_for(model.queries, paths, frames, steps)
    for warning in (*model.warnings, *(network.warnings if network else ())):
        sys.stderr.write(f"{warning}\n")
    if "--as" in options:
        variables[options["--as"]] = network or model
    if network is None or not model.queries:
        return network or model
    import_module("IPython.display").display(*network.query_all(model.queries))
    return None


def _arguments(line: str, variables: dict[str, Any]) -> tuple[dict[str, str], list[str], dict[str, Any]]:
    options, paths, frames = {}, [], {}
    try:
        words = iter(shlex.split(line))
    except ValueError:
        raise error(None, "a quote on the magic's line is never closed", _USAGE) from None
    for word in words:
        table, _, frame = word.partition("=")
        if word.startswith("-"):
            value = options[word] = next(words, "")
            if not {"--as": value.isidentifier(), "--steps": value.isdecimal()}.get(word):
                raise error(None, f"`{word} {value}` is not an option of %%pgm", _USAGE)
        elif not frame:
            paths.append(word)
        elif frame in variables:
            frames[table] = variables[frame]
        else:
            raise error(None, f"there is no Python variable `{frame}`", _USAGE)
    return options, paths, frames
