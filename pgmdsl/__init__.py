"""A declarative language for template-based probabilistic graphical models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pgmdsl.diagnostics import PgmError
from pgmdsl.garbage import without_collecting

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

if TYPE_CHECKING:
    from pgmdsl.api import Answer, Model, Network, from_pgmpy, from_pyagrum, load, loads
    from pgmdsl.api.analysis.entry import analyze, closure
    from pgmdsl.query.marginals import Marginals

    __version__: str
else:
    _HOMES = {"analyze": "api.analysis.entry", "closure": "api.analysis.entry", "Marginals": "query.marginals"}

    @without_collecting()
    def __getattr__(name: str) -> Any:
        """The compiler is imported at first use, so that `pgm --help`, `pgm fmt` and the lexer start without it."""
        if name == "__version__":
            return import_module("importlib.metadata").version("pgmdsl")
        if name not in __all__:
            raise AttributeError(f"module 'pgmdsl' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"pgmdsl.{_HOMES.get(name, 'api')}"), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext pgmdsl` adds the `%%pgm` cell magic."""
    from pgmdsl.magic import register

    register(shell)
