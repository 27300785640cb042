"""What `pgm analyze` and `:analyze` can be asked."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pgmdsl.api.analysis.converted import Conversion
from pgmdsl.api.analysis.entry import closure
from pgmdsl.api.analysis.gaussians import FORMS
from pgmdsl.api.analysis.whole import Analysis
from pgmdsl.api.answer import Answer
from pgmdsl.diagnostics import listing


class Option(NamedTuple):
    flag: str
    value: str  # how help shows it
    purpose: str
    type: Callable[[str], Any] = str  # `bool` makes it a flag


class Task(NamedTuple):
    name: str
    about: str  # how help shows the text after the name: "" if it takes none, and in brackets if it may be left out
    purpose: str
    run: Callable[..., Answer | Conversion]  # of the analysis, any such text, and the options that were given
    options: Sequence[Option] = ()
    needs_source: bool = True  # if not, the analysis that it gets may be of an empty model

    @property
    def needs_text(self) -> bool:
        return bool(self.about) and not self.about.startswith("[")


_STATEMENT, _SOME, _VALUES = "X; Y | Z", "[X, Y, ...]", "[X = x, ...]"
_SIGNIFICANCE = Option("--significance", "P", "of the G-test on cases (default: 0.01)", float)
_ORACLE = (Option("--structural", "", "ask the model's graph, not its numbers", bool), _SIGNIFICANCE)
_BY = Option("--by", "blanket|pairwise", "the construction (default: blanket)")
_MOST_GIVEN = Option("--most-given", "N", "the largest witness to look for", int)
_POSITIVE = Option("--positive", "", "add intersection, which holds if the distribution has no zeros", bool)
_IMPLIES = Option("--implies", "STATEMENT", "only say whether this follows")
_FORM = Option("--form", "FORM", "table (the default), tree or rules")
_GAUSSIAN = Option("--form", "FORM", f"{FORMS[0]} (the default), {listing(FORMS[1:])}")
_OF = Option("--of", '"X, Y | Z"', "the variables to compare on, and any conditions (default: all)")
_AMONG = Option("--among", '"Y, ..."', "the variables or attributes to rank (default: all)")


def _method(name: str, about: str, purpose: str, *options: Option, needs_source: bool = True) -> Task:
    return Task(name, about, purpose, getattr(Analysis, name.replace("-", "_")), options, needs_source)


def _closure(_: Analysis, statements: str, **options: Any) -> Answer:
    return closure(statements, **options)


_ALL = (
    _method("graph", "", "the graph of the named variables"),
    _method("independent", _STATEMENT, "whether the structure guarantees it, or an active trail"),
    _method("test", _STATEMENT, "whether it holds in the distribution, or in the cases", _SIGNIFICANCE),
    _method("parents", "X", "a variable's parents"),
    _method("blanket", "X", "its Markov blanket"),
    _method("separator", "X; Y", "a minimal set that separates the two sides"),
    _method("spurious", "C = c", "the edges that a context leaves without effect"),
    _method("statements", "[local|pairwise|global]", "the graph's independences"),
    Task("closure", "X; Y | Z and ...", "what follows from statements", _closure, [_POSITIVE, _IMPLIES], False),
    _method("imap", _SOME, "the minimal I-map for an order", *_ORACLE),
    _method("markov-imap", _SOME, "the minimal undirected I-map", _BY, *_ORACLE),
    _method("perfect-map", _SOME, "the class of perfect maps, or why none exists", _MOST_GIVEN, *_ORACLE),
    Task("class", "", "the PDAG of the graph's equivalence class", Analysis.equivalence_class),
    _method("equivalent", "GRAPH", "whether a graph or another model has the same independences"),
    _method("is-imap", "GRAPH", "whether a graph's or another model's independences all hold", *_ORACLE),
    _method("moral", "", "the moral graph"),
    _method("factor-graph", "", "each CPD and factor as a factor"),
    _method("cliques", "", "the maximal cliques of the moral graph"),
    _method("triangulate", _SOME, "a chordal graph, by eliminating in this order or a good one"),
    _method("bayesian", _SOME, "the same distribution as a Bayesian network, with parents first in this order"),
    _method("reduce", _VALUES, "the network reduced by the evidence and a context"),
    _method("cpd", "X", "a CPD as a table, a tree or rules", _FORM),
    _method("log-linear", "", "the tables as weighted indicator features"),
    _method("canonical", _VALUES, "the canonical parameterisation about this assignment, or the first values"),
    _method("entropy", "[X, Y | Z]", "the entropy of these variables or of all, in bits"),
    _method("information", _STATEMENT, "the mutual information, in bits"),
    _method("relative-entropy", "MODEL", "the relative entropy from this model to another, in bits", _OF),
    _method("distance", "MODEL", "the L1, L2, L∞ and variational distances to another model", _OF),
    _method("rank", "X | Z", "the unobserved variables, by what each would tell about a target", _AMONG),
    _method("huffman", "X | Z = z", "a Huffman code, with its expected length and the entropy"),
    _method("family", "[DISTRIBUTION]", "the model, or a distribution, as an exponential family", needs_source=False),
    _method("gaussian", _SOME, "the properties of a Gaussian's precision, or the model in another form", _GAUSSIAN),
)
TASKS = {task.name: task for task in _ALL}
