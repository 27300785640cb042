"""`pgm analyze`, `:analyze`, and the forms of their answers."""

import io
import json

import pytest
from structure_support import analysis_of, example
from support import ROOT

import pgmdsl
from pgmdsl.cli.main import main

STUDENT = str(ROOT / "examples/student/student.pgm")


@pytest.fixture
def pgm(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        assert main(words) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run


def test_json_has_the_trail_in_a_query_and_in_the_command(pgm):
    asked = json.loads(pgm("query", STUDENT, "-q", "independent(Difficulty; Intelligence | Grade)", "--json"))[-1]
    assert asked["result"] is False and asked["trail"] == ["Difficulty", "->", "Grade", "<-", "Intelligence"]
    assert json.loads(pgm("analyze", STUDENT, "independent", "Difficulty; Intelligence | Grade", "--json")) == asked


def test_each_kind_of_source_and_of_output(pgm, tmp_path):
    pgm("sample", STUDENT, "-n", "4000", "-o", "cases.csv")
    assert "Intelligence  --    HighScore" in pgm("analyze", "cases.csv", "perfect-map", "-o", "edges.csv")
    assert (tmp_path / "edges.csv").read_text().startswith("from,to,directed\nDifficulty,Grade,true\n")
    pgm("analyze", STUDENT, "imap", "StrongLetter, HighScore, Grade, Intelligence, Difficulty", "-o", "turned.bif")
    assert "= true" in pgm("analyze", STUDENT, "is-imap", "turned.bif")
    assert "only the second joins" in pgm("analyze", "equivalent", STUDENT, "turned.bif")
    pgm("analyze", "A -> B <- C, C -> D", "class", "-o", "class.dot")
    assert (tmp_path / "class.dot").read_text().count('dir="none"') == 1
    assert "= true" in pgm("analyze", "closure", "A; B, C", "--implies", "A; B | C")
    assert "perfect-map" in pgm("analyze")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([STUDENT, "perfect-mop"], "did you mean `perfect-map`"),
        ([STUDENT], "there is no task"),
        (["graph"], "nothing to analyse"),
        ([STUDENT, "blanket"], "`blanket` needs more"),
        ([STUDENT, "class", "Grade"], "takes nothing after it"),
        ([STUDENT, "class", "--by", "pairs"], "unrecognized arguments"),
        ([STUDENT, "class", "-o", STUDENT], "among the inputs"),
        ([STUDENT, "blanket", "Grade", "-o", "blanket.svg"], "cannot be written"),
        (["A -> B", "class", "--steps", "3"], "need a model"),
        (["A -> B", "test", "A; B"], "needs a model"),
    ],
)
def test_errors(pgm, words, message):
    assert message in pgm("analyze", *words, status=1)


def test_the_repl_takes_statements_and_graphs_without_quotes(pgm, monkeypatch, tmp_path):
    lines = [
        ":analyze independent Difficulty; HighScore | Grade -o trail.dot",
        ":analyze is-imap Grade -- Difficulty -- Intelligence -- Grade --structural",
        ":analyze statements pairwise -o statements.csv",
        "blanket(StrongLetter)",
    ]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
    shown = pgm("repl", STUDENT)
    assert "active trail: Difficulty -> Grade <- Intelligence -> HighScore" in shown
    assert "-- Grade) = true" in shown and "blanket(StrongLetter)\n  Grade" in shown
    assert (tmp_path / "trail.dot").exists() and "Difficulty; Intelligence" in (tmp_path / "statements.csv").read_text()


def test_a_trail_is_drawn_within_a_small_graph_and_alone_in_a_large_one():
    dot = example("student").independent("Difficulty; Intelligence | StrongLetter").draw().dot
    assert dot.count(" -> n") == 4 and dot.count('color="#94a3b8"') == 1  # only the edge to HighScore is faint
    text = "plate t: Time { attribute X(t): Bool ~ Bernoulli(if not first(t) and X(t - 1) then 0.9 else 0.2) }"
    assert analysis_of(text, steps=100).independent("X(5); X(8)").draw().dot.count(" -> n") == 3


def test_names_stay_text_in_a_notebook_and_can_be_read_back():
    analysis = pgmdsl.analyze("`<b>, or` -> `A|B` -> C(x, y)")
    (statement,) = analysis.statements().result
    assert statement == "C(x, y); `<b>, or` | `A|B`" and analysis.independent(statement)
    assert analysis.blanket("C(x,y)").to_frame()["variable"].to_list() == ["A|B"]
    for answer in (analysis.graph(), analysis.independent("`<b>, or`; C(x, y)")):
        assert "&lt;b&gt;, or" in answer._repr_html_() and "<b>, or" not in answer._repr_html_()


def test_a_folder_of_data_may_be_named_like_a_task_and_an_imported_table_is_kept(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "test").mkdir()
    (tmp_path / "test/P.csv").write_text("id\nann\n")
    (tmp_path / "X.csv").write_text("id,value\nann,true\n")
    (tmp_path / "m.pgm").write_text('import "X.csv"\nclass P\nplate p: P { attribute X(p): Bool }')
    assert main(["analyze", "m.pgm", "test", "graph"]) == 0 and "X(ann)" in capsys.readouterr().out
    assert main(["analyze", "m.pgm", "test", "graph", "-o", "X.csv"]) == 1
    assert "among the inputs" in capsys.readouterr().err
