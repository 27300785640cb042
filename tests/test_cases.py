"""Queries over many cases, against one query for each case and against enumeration."""

import itertools
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import ROOT, UNIVERSITY, write

import pgmdsl
from pgmdsl import kernels
from pgmdsl.cases import querying
from pgmdsl.cases.batch import Batch, ImpossibleCase
from pgmdsl.cases.columns import read_coded
from pgmdsl.cases.views import Findings
from pgmdsl.cli.main import main
from pgmdsl.infer.problem import Goal
from pgmdsl.network.factors import FactorGroup, Role, flatten

SPRINKLER = """
attribute Cloudy: Bool ~ Bernoulli(0.45)
attribute Rain: {none, light, heavy} ~ if Cloudy then [0.2, 0.5, 0.3] else [0.9, 0.1, 0]
attribute Hose: Bool ~ Bernoulli(if Cloudy then 0.1 else 0.6)
attribute Wet: Bool ~ Bernoulli(0.05) or (Hose and Bernoulli(0.8)) or Rain == heavy
attribute Puddles: {0, 2, 5} ~ if Wet then [0.2, 0.45, 0.35] else [0.9, 0.07, 0.03]
"""
CLASS = (
    UNIVERSITY
    + """
skeleton { Student: ann, bob; Course: cs, art; Takes(ann, cs); Takes(ann, art); Takes(bob, cs) }
observe Hard(art) likelihood {true: 0.7, false: 0.2}
"""
)
FIELD = """
attribute X: Bool ~ Bernoulli(0.3)
attribute W: 1..3
component { attribute Y: 1..3; attribute Z: Bool; feature 0.7 * X * Y; feature -0.4 * Y * Z }
feature 0.3 * W * Z
"""
MIXTURE = """
attribute Kind: Bool ~ Bernoulli(0.3)
attribute X: Real ~ Normal(if Kind then 1 else -1, sd: 1.5)
attribute V: Real[2] ~ Normal([Kind, 2 * Kind], cov: [[1, 0.3], [0.3, 2]])
attribute N: Int ~ Poisson(1 + Kind)
"""
WIDE = "\n".join(f"attribute F{i}: Bool ~ Bernoulli(0.4)" for i in range(26)) + (
    f"\nattribute Y: Bool ~ Bernoulli(sigmoid({' + '.join(f'{np.sin(i + 1):.9f} * F{i}' for i in range(26))}))"
)


def blanked(frame, share, seed=0):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        [each.cast(pl.String).scatter(np.flatnonzero(random.random(len(each)) < share), None) for each in frame]
    )


def close(found, expected):
    if isinstance(expected, dict):
        return found.keys() == expected.keys() and all(close(found[key], expected[key]) for key in expected)
    return found == (expected if isinstance(expected, str | bool | list) else pytest.approx(expected, abs=1e-9))


def assert_as_one_by_one(network, frame, query, **options):
    answer = network.cases(frame).query(query, **options)
    expected = [network.observe(row).query(query, **options).result for row in frame.iter_rows(named=True)]
    assert len(answer.result) == len(expected)
    assert all(map(close, answer.result, expected)), (answer.result, expected)
    assert answer.to_frame()["case"].unique(maintain_order=True).to_list() == list(range(1, frame.height + 1))
    return answer


def failure(function, *arguments):
    with pytest.raises(pgmdsl.PgmError) as raised:
        function(*arguments)
    return str(raised.value)


def random_network(random):
    """CPDs with zeros, potentials of a huge range, and a function; with their joint as logarithms."""
    sizes = random.integers(1, 4, 6).astype(np.int32)
    groups, zero = [], np.zeros(1, np.int64)
    for child in range(6):
        scope = [*random.permutation(child)[: random.integers(3)], child]
        role = random.choice([Role.CPD, Role.CPD, Role.POTENTIAL, Role.FUNCTION])
        table = random.random(sizes[scope]) * (random.random(sizes[scope]) > 0.1) + 1e-9 * (
            np.arange(sizes[child]) == 0
        )
        if role == Role.POTENTIAL:
            table = random.normal(size=table.shape) * random.choice([1, 900])
        table = {Role.CPD: table / table.sum(-1, keepdims=True), Role.FUNCTION: table.argmax(-1)}.get(role, table)
        groups.append(FactorGroup(role, np.array([scope], np.int32), zero, zero, np.ravel(table).astype(float)))
    factors, states = flatten(sizes, groups), np.array(list(itertools.product(*map(range, sizes))))
    logs, cells = np.zeros(len(states)), []
    for group, start in zip(groups, factors.table_start):
        axes = group.scopes[0][: -1 if group.role == Role.FUNCTION else None]
        at = start + (np.ravel_multi_index(states[:, axes].T, sizes[axes]) if len(axes) else zero)
        values = (
            factors.cells[at] == states[:, group.scopes[0, -1]] if group.role == Role.FUNCTION else factors.cells[at]
        )
        with np.errstate(divide="ignore"):
            logs += values if group.role == Role.POTENTIAL else np.log(values.astype(float))
        cells += [] if group.role == Role.FUNCTION else [at]
    return factors, states, logs, cells


@pytest.mark.parametrize("seed", range(40))
def test_a_batch_agrees_with_enumeration(seed):
    random = np.random.default_rng(seed)
    factors, states, logs, cells = random_network(random)
    truth = states[random.choice(np.flatnonzero(logs > -np.inf), 7)]
    columns, shared = np.flatnonzero(random.random(6) < 0.7), np.full(6, -1, np.int32)
    codes = np.where(random.random((7, 6)) < random.choice([0, 0.5], 6), -1, truth)[:, columns].T.astype(np.int8)
    findings, targets = Findings(columns, codes), random.permutation(6)[:2]
    agrees = ((codes.T[:, None] < 0) | (codes.T[:, None] == states[:, columns])).all(axis=2)
    joint = np.where(agrees, logs, -np.inf)
    masses = np.logaddexp.reduce(joint, axis=1)
    posterior, weights = np.exp(joint - masses[:, None]), random.integers(1, 4, 7).astype(float)
    marks = np.hstack([np.eye(factors.sizes[each])[states[:, each]] for each in targets])

    with kernels.forced(seed == 39):
        assert Batch(factors, shared, findings, Goal.MASS, None).log_masses(factors.cells) == pytest.approx(masses)
        found = Batch(factors, shared, findings, Goal.MARGINALS, None, targets).marginals(factors.cells)
        best = Batch(factors, shared, findings, Goal.MAXIMUM, None, targets).marginals(factors.cells)
        total, counts = Batch(factors, shared, findings, Goal.MASS, None, weights=weights).expected_counts(
            factors.cells
        )
    assert found == pytest.approx(posterior @ marks, abs=1e-9)
    outcomes = (marks[:, None] == marks).all(axis=2)
    assert ((best @ marks.T == 2) * posterior).sum(axis=1) == pytest.approx((posterior @ outcomes).max(axis=1))
    assert total == pytest.approx(masses @ weights)
    for own in cells:
        expected = np.bincount(own, weights @ posterior, len(counts))[own]
        is_barren = not counts[own].any() and own.min() in factors.table_start[factors.role == Role.CPD]
        assert is_barren or counts[own] == pytest.approx(expected, abs=1e-8)


def test_evidence_that_underflows_and_then_turns_is_kept():
    network = pgmdsl.loads("""
    type I = 1..12
    attribute C: Bool ~ Bernoulli(0.5)
    plate i: I { attribute X(i): Bool ~ Bernoulli(if C then 1e-90 else 0.5) }
    attribute Proof: Bool ~ Bernoulli(if C then 0.5 else 0)
    """).ground()
    frame = pl.DataFrame({**{f"X({i})": [True, None, True] for i in range(1, 13)}, "Proof": [True, None, False]})
    assert [each["true"] for each in network.cases(frame).query("P(C)").result] == pytest.approx([1, 0.5, 0])
    assert network.cases(frame).query("loglik()").result[0] == pytest.approx(np.log(0.25) + 12 * np.log(1e-90))


@pytest.mark.parametrize(
    ("model", "queries"),
    [
        (SPRINKLER, "P(Rain); P(Rain, Hose, Rain); P(Puddles + Hose); P(Puddles / 2); E(Puddles * Wet + 1); map()"),
        (SPRINKLER, "map(Rain, Puddles + Wet); loglik(); logZ(); P(Puddles / 2, Wet / 3); E(2)"),
        (CLASS, "P(Grade); P(Honors(s) and Smart(s) for s: Student); E(Smart); map(Smart); loglik()"),
        (CLASS, "P(count(Smart(s) for s: Student) | Hard(cs) or not Hard(cs)); P(Smart(s) / 2 for s: Student)"),
        (FIELD, "P(Y); P(X); map(Y, Z); loglik()"),
    ],
)
@pytest.mark.parametrize("blanks", [0, 0.4])
def test_each_kind_of_query_is_as_for_one_case(model, queries, blanks):
    network = pgmdsl.loads(model).ground()
    frame = blanked(network.sample(8, seed=1).to_frame(), blanks)
    frame = frame.drop(frame.columns[1])
    for query in queries.split("; "):
        assert assert_as_one_by_one(network, frame, query).exact


def test_conditions_and_interventions_hold_in_every_case():
    network = pgmdsl.loads(SPRINKLER + "given Cloudy").ground()
    frame = pl.DataFrame({"Wet": [True, False, None], "Cloudy": [True, None, True]})
    for query in ("P(Rain | do(Hose = true))", "loglik(| Puddles > 0)", "map(| Puddles = 2)"):
        assert_as_one_by_one(network, frame, query)
    text = failure(network.cases({"Cloudy": [True, None, False]}).query, "P(Rain)")
    assert "<cases>:4:1: error: Cloudy is given as both true" in text


def test_a_cpd_too_wide_for_a_table_is_answered_for_all_cases_at_once():
    random = np.random.default_rng(0)
    frame = pl.DataFrame({f"F{i}": random.random(6) < 0.5 for i in range(26)})
    answer = pgmdsl.loads(WIDE).cases(frame).query("P(Y)")
    expected = 1 / (1 + np.exp(frame.to_numpy() @ -np.sin(np.arange(1, 27))))
    assert answer.to_frame()["true"].to_list() == pytest.approx(expected)
    assert len(answer.content.pieces) == 1


@pytest.mark.parametrize(
    ("model", "query"),
    [(CLASS, "P(Grade | Hard(cs))"), (CLASS, "E(Smart(s) + Honors(s) for s: Student)"), (FIELD, "P(Y)")],
)
def test_stacked_cases_keep_plates_components_and_shared_evidence(model, query, monkeypatch):
    def refuse(*_):
        raise querying.NeedsEvidence

    monkeypatch.setattr(querying, "in_one_batch", refuse)
    network = pgmdsl.loads(model).ground()
    frame = blanked(network.sample(4).to_frame()[:, 2:], 0.4)
    assert len(assert_as_one_by_one(network, frame, query).content.pieces) == 1


def test_another_method_answers_each_case_by_itself():
    network = pgmdsl.loads(SPRINKLER).ground()
    frame = pl.DataFrame({"Wet": [True, False, True], "Cloudy": [True, True, True]})
    answer = assert_as_one_by_one(network, frame, "P(Rain)", method="bp")
    assert (answer.method, answer.exact, len(answer.content.pieces)) == ("bp", False, 2)
    assert answer.to_dict()["diagnostics"]["converged"]


def test_real_columns_and_vectors_are_evidence(tmp_path):
    network = pgmdsl.loads(MIXTURE).ground()
    frame = pl.DataFrame({"X": [0.5, None, -2, 0.5], "V[1]": [None, 2.0, 1, None], "N": [3, 0, None, 3]})
    for query in ("P(Kind)", "E(Kind)", "map(Kind)", "loglik()"):
        answer = assert_as_one_by_one(network, frame, query)
        assert (len(answer.content.pieces) == 1) == (query[0] in "PE")
    write(tmp_path, whole='V\n"[0.5, 1]"\n"[2, NA]"\n')
    parts = pl.DataFrame({"v[0]": [0.5, 2], "V[ 1 ]": [1, None]})
    assert network.cases(tmp_path / "whole.csv").query("P(Kind)").result == network.cases(parts).query("P(Kind)").result
    assert "no such element" in failure(network.cases, {"V[2]": [1]})


def test_an_impossible_case_is_named_with_its_conflict(tmp_path):
    write(tmp_path, cases="Cloudy,Rain,Wet\nT,heavy,T\nT,heavy,T\n\n,light,\nF,heavy,\n")
    text = failure(pgmdsl.loads(SPRINKLER).cases(tmp_path / "cases.csv").query, "P(Hose)")
    assert "cases.csv:6:" in text
    assert "Cloudy = false and Rain = heavy cannot all hold" in text
    factors = pgmdsl.loads(SPRINKLER).ground().grounding.network.factors
    findings = Findings(np.arange(2), np.array([[1, 0], [2, 2]], np.int8))
    with pytest.raises(ImpossibleCase) as raised:
        Batch(factors, np.full(len(factors.sizes), -1), findings, Goal.MASS, None).log_masses(factors.cells)
    assert raised.value.case == 1


def test_a_blank_row_is_a_case_and_an_empty_line_is_not(tmp_path):
    model = pgmdsl.loads(SPRINKLER)
    write(tmp_path, two="id,wet\r\na,yes\r\n\r\n,\r\nc, NA\r\n\r\n", one="Cloudy\n1\n\n0\n\n")
    table = model.cases(tmp_path / "two.csv").query("P(Wet)").to_frame()
    assert [each.message for each in model.cases(tmp_path / "two.csv").warnings] == ["1 row with nothing observed"]
    assert table.columns == ["id", "false", "true", "most_probable"]
    assert table["id"].to_list() == ["a", None, "c"]
    assert table["true"][0] == 1 > table["true"][1] == table["true"][2]
    assert model.cases(tmp_path / "one.csv").query("E(Cloudy)").result == pytest.approx([1, 0.45, 0])
    frame = pd.DataFrame({"Cloudy": [None, True], "Rain": pd.Categorical([None, "light"], ["hail", "light"])})
    assert model.cases(frame).query("E(Cloudy)").result == pytest.approx([0.45, 1])


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("Smart(ann),Hard(cs)\nT,T\nT,maybe\n", "cases.csv:3:3: error: `maybe` is not a value of Bool"),
        ("Smart(eve)\nT\n", "no Student `eve`"),
        ('"Grade(bob, art)"\nA\n', "cases.csv:2:1: error: Grade(bob, art) does not exist"),
        ("Smart\nT\n", "write it like `Smart(s)`"),
        ("Smart(ann),smart( `ann` )\nT,T\n", "two columns are for `Smart(ann)`"),
        ("Smrt(ann),x\nT,1\n", "no column of the cases names a variable"),
        ("Smart(ann)\n", "holds no cases"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, table, expected):
    write(tmp_path, cases=table)
    assert expected in failure(lambda: pgmdsl.loads(CLASS).cases(tmp_path / "cases.csv").query("P(Hard)"))


def test_an_unused_column_is_reported():
    (warning,) = pgmdsl.loads(SPRINKLER).cases({"Wet": [True], "Rian": ["none"]}).warnings
    assert (warning.message, warning.hint) == ("unused column `Rian`", "did you mean `Rain` for `Rian`?")


@pytest.mark.parametrize("name", ["s.csv", "s.tsv", "s.parquet", "worlds"])
def test_samples_load_as_cases(tmp_path, capsys, name):
    model = tmp_path / "model.pgm"
    model.write_text("""
    class P; skeleton { P: `a, b`, `c (d)`, `007` }
    def Flaky(x) { attribute Up: Bool ~ Bernoulli(0.7); return Up and x }
    attribute `-x`: {`=1`, `-`, NA} ~ [0.3, 0.3, 0.4]
    attribute Best: P ~ Choice(1 for p: P)
    plate p: P, t: Time { attribute On(p, t): Bool ~ Flaky(p == Best) }
    """)
    assert main(["sample", str(model), "--steps", "2", "-n", "6", "-o", str(tmp_path / name)]) == 0
    capsys.readouterr()
    assert main(["query", str(model), "--cases", str(tmp_path / name), "-q", "loglik()", "--json"]) == 0
    network, printed = pgmdsl.load(model).ground(steps=2), capsys.readouterr()
    rows = network.sample(6).to_frame()
    ups = rows.select(pl.sum_horizontal(pl.col("^.*Up$") == "true")).to_series().to_numpy()
    expected = np.log(np.where(rows["-x"] == "NA", 0.4, 0.3) / 3 * 0.7**ups * 0.3 ** (6 - ups))
    assert json.loads(printed.out)[0]["result"] == pytest.approx(expected)
    assert not printed.err


def test_worlds_have_their_own_skeletons(tmp_path, capsys):
    model, takes = pgmdsl.loads(UNIVERSITY), {"a": "s,c,Grade\nann,cs,A\n", "b": "s,c,Grade\nbob,cs,C\ncy,cs,\n"}
    for name, table in takes.items():
        (tmp_path / name).mkdir()
        write(tmp_path / name, Takes=table)
    (tmp_path / "c").mkdir()
    (tmp_path / "c/facts.pgm").write_text("skeleton { Takes(di, art) }\nobserve Smart(di)")
    answer = model.cases(tmp_path).query("P(Smart)")
    assert answer.result[:2] == [model.ground(tmp_path / name).query("P(Smart)").result for name in takes]
    assert answer.to_frame().select("world", "s").rows() == [("a", "ann"), ("b", "bob"), ("b", "cy"), ("c", "di")]
    assert answer.result[2]["Smart(di)"]["true"] == 1
    frames = [{"Takes": pl.read_csv(table.encode())} for table in takes.values()]
    assert model.cases(frames).query("P(Smart)").result == answer.result[:2]
    assert "in the world `b`" in failure(model.cases(tmp_path).query, "P(Smart(ann))")
    assert "no subfolders" in failure(model.cases, tmp_path / "a")
    (tmp_path / "c/facts.pgm").write_text("attribute Z: Bool")
    assert "facts.pgm:1:" in failure(model.cases, tmp_path)


def test_the_command_prints_and_writes_a_row_for_each_case(tmp_path, capsys):
    write(tmp_path, cases="case,StrongLetter,HighScore\n=x,true,\ny,,true\n")
    words = ["query", str(ROOT / "examples/student/student.pgm"), "--cases", str(tmp_path / "cases.csv")]
    assert main([*words, "-q", "map(Grade, HighScore)"]) == 0
    assert capsys.readouterr().out.splitlines()[-1].split()[::2] == ["y", "true"]
    assert main([*words, "-q", "E(HighScore)", "-o", str(tmp_path / "out.csv")]) == 0
    assert pl.read_csv(tmp_path / "out.csv").filter(query="E(HighScore)")["case"].to_list() == ["'=x", "y"]
    assert main([*words, "-o", str(tmp_path / "cases.csv")]) == 1


def test_columns_are_coded_without_a_model():
    coded = read_coded({"n": [10, None, 9], "b": ["yes", "No", "?"], "s": ["b", "a", "b"]})
    assert [each.labels for each in coded.types] == [("9", "10"), ("false", "true"), ("a", "b")]
    assert coded.codes.tolist() == [[1, -1, 0], [1, 0, -1], [1, 0, 1]]
    assert "holds fractions" in failure(read_coded, {"x": [1, 2.5]})
    assert read_coded({"s": ["a", "N/A"]}).types[0].labels == ("N/A", "a")


def test_scores_of_cases_hide_the_label():
    network = pgmdsl.loads(SPRINKLER).ground()
    frame = blanked(network.sample(30, seed=2).to_frame(), 0.2)
    rows = [row for row in frame.iter_rows(named=True) if row["Rain"]]
    found = [network.observe({**row, "Rain": None}).query("P(Rain)").result for row in rows]
    pairs = [(row["Rain"], max(each, key=each.get)) for row, each in zip(rows, found)]
    for scores in (
        network.cases(frame).score("Rain"),
        network.cases(frame.drop("Rain")).score("Rain", frame[["Rain"]]),
    ):
        assert scores.count == len(rows) < 30
        assert scores.accuracy == pytest.approx(np.mean([a == b for a, b in pairs]))
        assert scores.log_loss == pytest.approx(-np.mean([np.log(each[row["Rain"]]) for row, each in zip(rows, found)]))
        assert all(count == pairs.count((a, b)) for a, row in scores.confusion.items() for b, count in row.items())
    assert "no labels" in failure(network.cases(frame.drop("Rain")).score, "Rain")
    assert "gives it away" in failure(network.observe("Wet").cases({"Wet": [True]}).score, "Wet")
    ruled_out = network.cases({"Cloudy": [False], "Rain": ["heavy"]}).score("Rain").to_dict()
    assert (ruled_out["log_loss"], ruled_out["ruled_out"]) == (None, 1)


def test_scores_of_relational_data(tmp_path, capsys):
    (tmp_path / "model.pgm").write_text(UNIVERSITY)
    write(tmp_path, Takes="s,c,Grade\nann,cs,A\nbob,cs,C\ncy,cs,A\n", held="id,x,Smart\nann,1,T\nbob,1,T\ncy,1,\n")
    model, takes = pgmdsl.loads(UNIVERSITY), tmp_path / "Takes.csv"
    found = model.ground(takes).observe({"Smart(cy)": False}).query("P(Smart)").result
    loss = -np.log(found["Smart(ann)"]["true"] * found["Smart(bob)"]["true"]) / 2
    write(tmp_path, Student="id,Smart\nann,T\nbob,T\ncy,F\n")
    words = ["score", str(tmp_path / "model.pgm"), str(takes), str(tmp_path / "Student.csv"), "--target", "Smart"]
    assert main([*words, "--labels", str(tmp_path / "held.csv"), "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert (scores["count"], scores["accuracy"], scores["log_loss"]) == (2, 0.5, pytest.approx(loss))
    assert scores["confusion"] == {"false": {"false": 0, "true": 0}, "true": {"false": 1, "true": 1}}
    network = model.ground(takes, tmp_path / "Student.csv")
    assert network.score("Smart(s) for s: Student where s != cy").log_loss == pytest.approx(loss)
    world = {"Takes": takes, "Student": tmp_path / "Student.csv"}
    both = model.cases([world, world]).score("Smart")
    assert (both.count, both.log_loss) == (6, pytest.approx(network.score("Smart").log_loss))
    assert "one attribute" in failure(network.score, "Smart(ann) or Smart(bob)")


def test_the_name_of_a_case_loses_its_padding(tmp_path):
    (path := tmp_path / "cases.csv").write_text("id,A\n ann , true\nbob,false\n")
    assert pgmdsl.loads("attribute A: Bool").cases(path).query("P(A)").to_dict()["cases"] == ["ann", "bob"]
