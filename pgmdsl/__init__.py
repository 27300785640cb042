"""A declarative language for template-based probabilistic graphical models."""

from typing import Any

from pgmdsl.api import Answer, Model, Network, from_pgmpy, from_pyagrum, load, loads
from pgmdsl.api.analysis.entry import analyze, closure
from pgmdsl.diagnostics import PgmError
from pgmdsl.query.marginals import Marginals

__all__ = [
    "Answer",
    "Marginals",
    "Model",
    "Network",
    "PgmError",
    "analyze",
    "closure",
    "from_pgmpy",
    "from_pyagrum",
    "load",
    "loads",
]


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext pgmdsl` adds the `%%pgm` cell magic."""
    from pgmdsl.magic import register

    register(shell)
