"""The Python interface."""

import gc
import json
import weakref
from math import log

import pytest
from support import ROOT, UNIVERSITY, ask

import pgmdsl
from pgmdsl import progress
from pgmdsl.diagnostics import Diagnostic, Source, Span

STUDENT = ROOT / "examples/student/student.pgm"


@pytest.fixture(scope="module")
def university():
    return pgmdsl.load(ROOT / "examples/university/university.pgm").ground(ROOT / "examples/university/data")


def test_observing_gives_a_new_network_and_leaves_the_old(university):
    before = university.query("P(Smart(george))").result
    expected = university.query("P(Smart(george) | Grade(george, logic) = A)").result
    for evidence in ({"Grade(george, logic)": "A", "Hard(logic)": None}, "Grade(george, logic) = A"):
        assert university.observe(evidence).marginals()["Smart(george)"] == pytest.approx(expected)
    assert university.query("P(Smart(george))").result == before != expected


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({"Smrt(mei)": True}, "did you mean `Smart`"),
        ({"Smart(mai)": True}, "did you mean `mei`"),
        ({"Smart": True}, "takes 1 argument"),
        ({"Grade(mei, poetry)": "A"}, "does not exist"),
        ({"Grade(george, logic)": "F"}, "not a value of Letter"),
        ({"Grade(mei, logic)": "A"}, "both C"),
    ],
)
def test_bad_evidence(university, evidence, message):
    with pytest.raises(pgmdsl.PgmError, match=message):
        university.observe(evidence)


def test_every_public_name_is_there():
    assert [getattr(pgmdsl, name).__name__ for name in pgmdsl.__all__] == pgmdsl.__all__


def test_bad_options(university):
    with pytest.raises(TypeError, match="`metod`; did you mean `method`"):
        university.query("P(Smart)", metod="bp")
    for options in ({"memory": -1}, {"memory": [1]}, {"time": 0}, {"seed": 0.5}, {"method": None}):
        with pytest.raises(pgmdsl.PgmError, match=next(iter(options))):
            university.marginals(**options)


def test_arguments_of_the_wrong_kind(university):
    for slip in (lambda: university.query(["Smart"]), lambda: pgmdsl.load([STUDENT]), lambda: pgmdsl.load(UNIVERSITY)):
        with pytest.raises(pgmdsl.PgmError, match=r"not a query|takes the paths|not a path"):
            slip()
    with pytest.raises(pgmdsl.PgmError, match="did you mean `steps`"):
        university.model.ground(step=3)


def test_interventions_cut_the_parents_off():
    network = pgmdsl.load(STUDENT).ground().do({"Grade": "A"})
    assert network.marginals()["Intelligence"] == pytest.approx({"low": 0.7, "high": 0.3})
    assert network.query("P(StrongLetter | do(Grade = B))").result["true"] == pytest.approx(0.6)
    assert network.observe({"StrongLetter": True}).query("loglik()").result == pytest.approx(log(0.9))


def test_marginals_as_a_mapping_arrays_and_frames(university):
    marginals = university.marginals()
    assert len(marginals) == len(list(marginals)) == 22
    assert marginals.array("Grade").shape == (11, 3)
    frame = marginals.to_frame("Grade")
    assert frame.columns == ["s", "c", "C", "B", "A", "most_probable"]
    assert frame.row(0) == ("alice", "algebra", 0, 0, 1, "A")
    assert marginals.to_pandas("Smart")["true"].tolist() == marginals.array("Smart")[:, 1].tolist()
    assert "Smart(nobody)" not in marginals


def test_the_table_of_each_kind_of_answer(university):
    columns = {
        "P(Smart(mei), Hard(logic))": ["Smart(mei)", "Hard(logic)", "probability"],
        "P(Smart(s) for s: Student where s != mei)": ["s", "false", "true", "most_probable"],
        "P(mean(Smart(s) for s: Student))": ["variable", "mean", "sd"],
        "E(Hard(c) + 1 for c: Course)": ["c", "mean"],
        "map(Hard)": ["variable", "value"],
        "loglik()": ["value"],
    }
    for query, expected in columns.items():
        answer = university.query(query)
        assert answer.to_frame().columns == list(answer.to_pandas().columns) == expected
        assert repr(answer).startswith(query)


@pytest.mark.parametrize("query", ["P(X)", "E(Y)", "P(Y)"])
def test_json_by_columns_is_the_same(query, monkeypatch):
    text = """class C
        plate c: C { attribute X(c): {`5%s`, `é`} ~ [1e-9, 1 - 1e-9]; attribute Y(c): Real ~ Normal(1 / 3, sd: 1e9) }"""
    answer = pgmdsl.loads(text).ground(C={"id": ['a"\\%d', "東京"]}).query(query)
    monkeypatch.setattr("pgmdsl.api.answer.MANY_ROWS", 1)
    assert json.loads(answer.to_json()) == answer.to_dict()


def test_several_reals_have_a_covariance():
    result = ask("attribute X: Bool ~ Bernoulli(0.5)", "P(X / 2, 1 - X / 1)")
    assert result == {"mean": [0.25, 0.5], "cov": [[0.0625, -0.125], [-0.125, 0.25]]}


def test_settings_override_in_order():
    text = "type L = {a, b}\nconst n = 1\nparam d[Bool]: Dist(L) = [0.5, 0.5]\nset n = 2\nattribute X: L ~ d[n > 2]"
    settings = {"n": 3, "d[true]": {"a": 0.9, "b": 0.1}}
    assert pgmdsl.loads(text, set=settings).ground().query("P(X)").result == pytest.approx({"a": 0.9, "b": 0.1})


def test_a_model_compiles_before_its_params_have_values():
    network = pgmdsl.loads("param p: Prob\nattribute X: Bool ~ Bernoulli(p)").ground()
    assert network.summary()["variables"] == 1
    with pytest.raises(pgmdsl.PgmError, match="has no value"):
        network.marginals()


def test_a_def_takes_objects_that_only_the_tables_know():
    text = "class A\nclass P { mother: P? }\ndef Sibling(a, b) = a != b and a.mother == b.mother"
    assert ask(text, "E(Sibling(x, y))", P={"id": ["m", "x", "y"], "mother": [None, "m", "m"]}) == 1


def test_a_network_is_freed_without_the_collector():
    takes = {"student": list(range(40)), "course": [0] * 40, "Grade": ["A"] * 40}
    gc.disable()
    try:
        instance = weakref.ref(pgmdsl.loads(UNIVERSITY).ground(Takes=takes).instance)
        assert instance() is None
    finally:
        gc.enable()


def test_an_unexpected_wait_is_logged_once_if_nobody_listens(caplog):
    with progress.listening((heard := []).append):
        progress.announce("waiting")
    assert (heard, caplog.messages) == (["waiting"], [])
    progress.announce("waiting")
    progress.announce("waiting")
    assert caplog.messages == ["pgmdsl: waiting"]


def test_a_place_in_no_text_is_not_shown():
    assert str(Diagnostic(Span(Source("<network>", ""), 0, 0), "too wide", "")) == "error: too wide"
    assert str(Diagnostic(Span(Source("a.csv", ""), 0, 0), "empty", "")).startswith("a.csv:1:1: error: empty")
