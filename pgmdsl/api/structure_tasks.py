"""The tasks about independence and I-maps."""

from pgmdsl.api.analysis import Analysis
from pgmdsl.api.analyzing import closure
from pgmdsl.api.task import Option, Task

_STATEMENT = "X; Y | Z"
_SIGNIFICANCE = Option("--significance", "P", "of the G-test on cases (default: 0.01)", float)
_ORACLE = (Option("--structural", "", "ask the model's graph, not its numbers", bool), _SIGNIFICANCE)
_BY = Option("--by", "blanket|pairwise", "the construction (default: blanket)")
_MOST_GIVEN = Option("--most-given", "N", "the largest witness to look for", int)
_CLOSURE = (
    Option("--positive", "", "add intersection, which holds if the distribution has no zeros", bool),
    Option("--implies", "STATEMENT", "only say whether this follows"),
)

TASKS = (
    Task("graph", "", "the graph of the named variables", lambda each, _: each.graph()),
    Task("independent", _STATEMENT, "whether the structure guarantees it, or an active trail", Analysis.independent),
    Task("test", _STATEMENT, "whether it holds in the distribution, or in the cases", Analysis.test, [_SIGNIFICANCE]),
    Task("parents", "X", "a variable's parents", Analysis.parents),
    Task("blanket", "X", "its Markov blanket", Analysis.blanket),
    Task("separator", "X; Y", "a minimal set that separates the two sides", Analysis.separator),
    Task("spurious", "C = c", "the edges that a context leaves without effect", Analysis.spurious),
    Task(
        "statements",
        "[local|pairwise|global]",
        "the graph's independences",
        lambda each, kind: each.statements(kind or "local"),
    ),
    Task(
        "closure",
        "X; Y | Z and ...",
        "what follows from statements",
        lambda _, text, **options: closure(text, **options),
        _CLOSURE,
        needs_source=False,
    ),
    Task("imap", "[X, Y, ...]", "the minimal I-map for an order", Analysis.imap, _ORACLE),
    Task("markov-imap", "[X, Y, ...]", "the minimal undirected I-map", Analysis.markov_imap, [_BY, *_ORACLE]),
    Task(
        "perfect-map",
        "[X, Y, ...]",
        "the class of perfect maps, or why none exists",
        Analysis.perfect_map,
        [_MOST_GIVEN, *_ORACLE],
    ),
    Task("class", "", "the PDAG of the graph's equivalence class", lambda each, _: each.equivalence_class()),
    Task("equivalent", "GRAPH", "whether a graph or another model has the same independences", Analysis.equivalent),
    Task("is-imap", "GRAPH", "whether a graph's or another model's independences all hold", Analysis.is_imap, _ORACLE),
)
