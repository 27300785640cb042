"""The tasks about conversions and information."""

from collections.abc import Callable
from typing import Any

from pgmdsl.api.task import Option, Task


def _calling(method: str) -> Callable[..., Any]:
    def run(analysis: Any, about: str, **options: Any) -> Any:
        return getattr(analysis, method)(*[about] * bool(about), **options)

    return run


def _task(name: str, about: str, purpose: str, *options: Option, needs_source: bool = True) -> Task:
    return Task(name, about, purpose, _calling(name.replace("-", "_")), options, needs_source)


_OF = Option("--of", '"X, Y | Z"', "the variables to compare on, and any conditions (default: all)")

TASKS = (
    _task("moral", "", "the moral graph"),
    _task("factor-graph", "", "each CPD and factor as a factor"),
    _task("cliques", "", "the maximal cliques of the moral graph"),
    _task("triangulate", "[X, Y, ...]", "a chordal graph, by eliminating in this order or a good one"),
    _task("bayesian", "[X, Y, ...]", "the same distribution as a Bayesian network, with parents first in this order"),
    _task("reduce", "[X = x, ...]", "the network reduced by the evidence and a context"),
    _task(
        "cpd", "X", "a CPD as a table, a tree or rules", Option("--form", "FORM", "table (the default), tree or rules")
    ),
    _task("log-linear", "", "the tables as weighted indicator features"),
    _task("canonical", "[X = x, ...]", "the canonical parameterisation about this assignment, or the first values"),
    _task("entropy", "[X, Y | Z]", "the entropy of these variables or of all, in bits"),
    _task("information", "X; Y | Z", "the mutual information, in bits"),
    _task("relative-entropy", "MODEL", "the relative entropy from this model to another, in bits", _OF),
    _task("distance", "MODEL", "the L1, L2, L∞ and variational distances to another model", _OF),
    _task(
        "rank",
        "X | Z",
        "the unobserved variables, by what each would tell about a target",
        Option("--among", '"Y, ..."', "the variables or attributes to rank (default: all)"),
    ),
    _task("huffman", "X | Z = z", "a Huffman code, with its expected length and the entropy"),
    _task("family", "[DISTRIBUTION]", "the model, or a distribution, as an exponential family", needs_source=False),
)
