"""One d-separation query on a million variables, and the perfect-map procedure on sampled cases of alarm."""

from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from timing import duration, header, once, ratio, row, warm, with_best_threads
from university import MODEL, write_tables

import pgmdsl

STUDENTS = 143_000  # with their courses, grades and honours, a million variables
CASES = 20_000
SIGNIFICANCE = 0.01


def run(data: Path, scratch: Path) -> None:
    separation(scratch)
    perfect_map(data)


def separation(scratch: Path) -> None:
    """networkx gets its graph ready-made. pgmdsl parses the query and builds its index of the network each time."""
    import networkx as nx

    network = pgmdsl.load(MODEL).ground(write_tables(scratch / "university", STUDENTS))
    graph = network.to_networkx()
    grades = {name for name in graph if name.startswith("Grade")}
    first = min(name for name in graph.successors("Smart(s0)") if name in grades)
    course = next(name for name in graph.predecessors(first) if name.startswith("Hard"))
    far = f"Smart(s{STUDENTS - 1})"
    questions = [
        ("nothing", "Smart(s0)", far, "", set()),
        ("one grade", "Smart(s0)", course, first, {first}),
        ("every grade", "Smart(s0)", far, "Grade", grades),
        (
            "every grade and course",
            "Smart(s0)",
            far,
            "Grade, Hard",
            grades | {n for n in graph if n.startswith("Hard")},
        ),
    ]
    header(f"d-separation, {len(graph):,} variables, given", "answer", "pgmdsl", "networkx", "ratio")
    for title, left, right, written, given in questions:
        ask = partial(network.query, f"independent({left}; {right}{f' | {written}' if written else ''})")
        answers: list[bool] = []
        theirs = once(lambda: answers.append(nx.is_d_separator(graph, left, right, given)))  # noqa: B023
        if answers != [ask().result]:
            raise SystemExit(f"the answers given {title} differ, so no ratio is reported")
        ours = warm(ask, budget=1)
        row(title, str(answers[0]).lower(), duration(ours), duration(theirs), ratio(theirs, ours))


def perfect_map(data: Path) -> None:
    """Each tool starts from categorical columns. Their searches differ, so each is scored against the true skeleton."""
    import pyagrum
    from pgmpy.causal_discovery import PC

    network = pgmdsl.load(data / "networks/alarm.bif.gz").ground()
    cases = network.sample(CASES, seed=0).to_frame()
    frame = as_pandas(cases)
    found: dict[str, Any] = {}

    def ours() -> None:
        graph = pgmdsl.analyze(cases).perfect_map(significance=SIGNIFICANCE)
        found["pgmdsl"] = [*graph.directed, *graph.undirected]

    def in_pyagrum() -> None:
        learner = pyagrum.BNLearner(frame)
        learner.usePC()
        learner.useG2Test()
        learner.setPCAlpha(SIGNIFICANCE)
        graph = learner.learnPDAG()
        found["pyAgrum"] = [tuple(map(learner.nameFromId, edge)) for edge in (*graph.arcs(), *graph.edges())]

    def in_pgmpy(variant: str) -> None:
        """`stable` is the same procedure as the others'. `orig` is quicker, and depends on the order of the columns."""
        search = PC(variant=variant, ci_test="g_sq", significance_level=SIGNIFICANCE, show_progress=False)
        found[f"pgmpy, {variant}"] = list(search.fit(frame).causal_graph_.edges())

    seconds = {"pgmdsl": warm(ours), "pyAgrum": with_best_threads(in_pyagrum, 1)}
    seconds |= {f"pgmpy, {variant}": warm(partial(in_pgmpy, variant), 1) for variant in ("stable", "orig")}
    truth = set(map(frozenset, network.to_networkx().edges))
    skeletons = {tool: set(map(frozenset, edges)) for tool, edges in found.items()}
    errors = {tool: len(skeleton ^ truth) for tool, skeleton in skeletons.items()}
    if errors.pop("pgmdsl") > max(errors.values()):
        raise SystemExit("pgmdsl's skeleton is further from the truth than every peer's, so no ratio is reported")
    header(f"perfect map, {CASES:,} cases of alarm", "time", "ratio", f"missed, of {len(truth)} edges", "added")
    for tool, taken in seconds.items():
        slower = "" if tool == "pgmdsl" else ratio(taken, seconds["pgmdsl"])
        row(tool, duration(taken), slower, len(truth - skeletons[tool]), len(skeletons[tool] - truth))


def as_pandas(cases: pl.DataFrame) -> Any:
    import pandas

    return pandas.DataFrame(
        {column.name: pandas.Categorical(column.cast(pl.String).to_list()) for column in cases.get_columns()}
    )
