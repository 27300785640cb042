"""What Python users, the command line and the REPL all call. Nothing here changes: each step gives a new value."""

from pgmdsl.api.analysis.entry import analyze, closure
from pgmdsl.api.answer import Answer
from pgmdsl.api.loading import from_pgmpy, from_pyagrum, load, loads
from pgmdsl.api.model import Model
from pgmdsl.api.network import Network
from pgmdsl.query.marginals import Marginals

__all__ = [
    "Answer",
    "Marginals",
    "Model",
    "Network",
    "analyze",
    "closure",
    "from_pgmpy",
    "from_pyagrum",
    "load",
    "loads",
]
