"""What Python users, the command line and the REPL all call. Nothing here changes: each step gives a new value."""

from pgmdsl.api.answer import Answer
from pgmdsl.api.loading import from_pgmpy, from_pyagrum, load, loads
from pgmdsl.api.model import Model
from pgmdsl.api.network import Network

__all__ = ["Answer", "Model", "Network", "from_pgmpy", "from_pyagrum", "load", "loads"]
