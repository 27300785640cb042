"""Fitting to cases, against closed forms, and against the same data written as one plate."""

import numpy as np
import polars as pl
import pytest
from support import ROOT, write
from test_cases import blanked, failure

import pgmdsl
from pgmdsl.cases import batch
from pgmdsl.cli.main import main
from pgmdsl.learn import summed

BODIES = {
    "hidden": (
        "param p: Prob = 0.3\nparam q[Bool]: Prob = [0.2, 0.7]\nparam leak: Prob = 0.2",
        """attribute H@: Bool ~ Bernoulli(p)
        attribute A@: Bool ~ Bernoulli(q[H@])
        attribute B@: Bool ~ Bernoulli(leak) or (H@ and Bernoulli(0.8))""",
    ),
    "markov": (
        "param u: Real = 0.4\nparam v: Real = -0.8",
        "attribute H@: Bool\nattribute A@: Bool\nattribute B@: Bool\nfeature u * (A@ == H@)\nfeature v * (A@ and B@)",
    ),
    "crf": (
        "param u: Real = 0.4\nparam v: Real = -0.8",
        """attribute H@: Bool ~ Bernoulli(0.5)
        component { attribute A@: Bool; attribute B@: Bool; feature u * (A@ == H@); feature v * (A@ and B@) }""",
    ),
}


@pytest.mark.parametrize("kind", BODIES)
@pytest.mark.parametrize("blanks", [0, 0.3])
def test_cases_fit_as_a_plate_does(kind, blanks):
    params, body = BODIES[kind]
    model = pgmdsl.loads(f"{params}\n{body.replace('@', '')}")
    plate = pgmdsl.loads(f"class C\n{params}\nplate c: C {{\n{body.replace('@', '(c)')}\n}}")
    frame = blanked(model.ground().sample(40, seed=3).to_frame(), blanks)
    fitted, expected = model.fit(cases=frame), plate.fit(C=frame.with_row_index("id"))
    assert fitted.objective == pytest.approx(expected.objective, abs=1e-6)
    assert all(fitted.values[name] == pytest.approx(value, abs=1e-3) for name, value in expected.values.items())
    assert sum(fitted.model.cases(frame).query("loglik()").result) == pytest.approx(fitted.log_likelihood)


def test_real_columns_give_least_squares():
    model = pgmdsl.loads("""
    param a: Real; param b: Real; param noise: Positive
    attribute X: Real ~ Normal(0, sd: 2)
    attribute Y: Real ~ Normal(a + b * X, sd: noise)
    """)
    x, noise = np.random.default_rng(0).normal(size=(2, 30))
    values = model.fit(cases={"X": x, "Y": (y := 1 - 2 * x + noise)}, prior=0).values
    line = np.polyfit(x, y, 1)
    assert [values["b"], values["a"], values["noise"]] == pytest.approx([*line, np.std(y - np.polyval(line, x))])


def test_worlds_share_params_that_their_objects_index():
    model = pgmdsl.loads("""
    class Coin; class Toss { coin: Coin }
    param bias[Coin]: Prob
    plate t: Toss { attribute Heads(t): Bool ~ Bernoulli(bias[t.coin]) }
    """)

    def world(coins, heads):
        return {"Coin": {"id": sorted(set(coins))}, "Toss": {"id": range(3), "coin": list(coins), "Heads": heads}}

    fitted = model.fit(cases=[world("aab", [1, 1, 0]), world("bcc", [0, 1, None])])
    assert dict(zip(fitted.labels["bias"][0], fitted.values["bias"])) == pytest.approx(
        {"a": 3 / 4, "b": 1 / 4, "c": 2 / 3}
    )


@pytest.fixture
def student(tmp_path):
    path = tmp_path / "student.bif"
    pgmdsl.load(ROOT / "examples/student/student.pgm").ground().export(path)
    return path


@pytest.mark.parametrize("ending", ["bif", "net", "xdsl", "xmlbif", "pgm", "bif.gz"])
def test_an_imported_network_is_counted_and_written_back(student, tmp_path, ending):
    frame = pgmdsl.load(student).ground().sample(200).to_frame()
    frame.write_csv(cases := tmp_path / "cases.csv")
    output = tmp_path / f"fitted.{ending}"
    assert main(["fit", str(student), "--cases", str(cases), "--fix", "Difficulty", "-o", str(output)]) == 0
    network, rows = pgmdsl.load(output).ground(), frame.filter(Intelligence="high", Difficulty="hard")
    expected = {grade: ((rows["Grade"] == grade).sum() + 1) / (rows.height + 3) for grade in "ABC"}
    assert network.query("P(Grade | Intelligence = high, Difficulty = hard)").result == pytest.approx(expected)
    assert network.query("P(Difficulty)").result == pytest.approx({"easy": 0.6, "hard": 0.4})


def test_the_prior_of_an_imported_network_can_be_cross_validated(student):
    model = pgmdsl.load(student)
    fitted = model.fit(cases=model.ground().sample(30).to_frame(), prior=[1, 1000])
    assert fitted.prior == 1
    assert fitted.held_out[1] > fitted.held_out[1000]


def test_one_em_step_on_an_imported_network_batched_or_not(student, monkeypatch):
    model = pgmdsl.load(student)
    frame = blanked(model.ground().sample(15).to_frame(), 0.3).filter(pl.col("StrongLetter").is_not_null())
    counts = np.sum([list(each.values()) for each in model.cases(frame).query("P(Grade, StrongLetter)").result], axis=0)
    expected = (counts.reshape(3, 2) + 1) / (counts.reshape(3, 2) + 1).sum(axis=1, keepdims=True)
    assert model.fit(cases=frame, iterations=1).values["StrongLetter"] == pytest.approx(expected)
    monkeypatch.setattr(batch, "MOST_BATCH_CELLS", 0)
    assert model.fit(cases=frame, iterations=1).values["StrongLetter"] == pytest.approx(expected)


def test_an_imported_markov_network_matches_the_frequencies_and_keeps_its_zeros(tmp_path):
    (path := tmp_path / "pair.uai").write_text("MARKOV\n2\n2 2\n1\n2 0 1\n4\n1 0 1 1\n")
    fitted = pgmdsl.load(path).fit(cases={"X0": [0, 0, 0, 1, 1, 1, 1, 1], "X1": [0, 0, 0, 0, 1, 1, 1, 1]}, prior=0)
    fitted.save(tmp_path / "fitted.uai")
    joint = pgmdsl.load(tmp_path / "fitted.uai").ground().query("P(X0, X1)").result
    assert list(joint.values()) == pytest.approx([3 / 8, 0, 1 / 8, 4 / 8], abs=1e-5)


def test_data_that_cannot_be_is_named(tmp_path):
    model = pgmdsl.loads("param p: Prob\nattribute A: Bool ~ Bernoulli(p)\nattribute B: Bool = not A")
    write(tmp_path, cases="A,B\n1,0\n1,0\n,1\n1,1\n")
    assert "cases.csv:5:1: error: this case has probability zero" in failure(
        lambda: model.fit(cases=tmp_path / "cases.csv")
    )
    worlds = {"fine": {"A": {"A": [1]}}, "odd": {"A": {"A": [1]}, "B": {"B": [1]}}}
    assert "the world `odd`" in failure(lambda: model.fit(cases=worlds))
    fixed = pgmdsl.loads("param p: Prob\nattribute A: Bool ~ Bernoulli(p)\nobserve A")
    assert "<cases>:3:1: error: A is given as both" in failure(lambda: fixed.fit(cases={"A": [1, 0]}))


def test_a_long_table_with_a_late_spelling_and_a_late_mistake():
    model = pgmdsl.loads("param p: Prob; attribute A: Bool ~ Bernoulli(p); attribute B: Bool ~ Bernoulli(0.5)")
    cells = ["true", "false", "false", None] * 15_000
    fitted = model.fit(cases={"A": [*cells, "yes"], "B": [*cells, "true"]}, prior=0)
    assert abs(fitted.values["p"] - 15_001 / 45_001) < 1e-6
    with pytest.raises(pgmdsl.PgmError, match="maybe"):
        model.fit(cases={"A": [*cells, "true"], "B": [*cells, "maybe"]})


def test_an_imported_markov_network_takes_any_objective_and_a_fixed_factor(tmp_path):
    (path := tmp_path / "pair.uai").write_text("MARKOV\n2\n2 2\n2\n2 0 1\n1 0\n4\n1 1 1 1\n2\n1 3\n")
    cases = {"X0": [0, 0, 0, 1, 1, 1, 1, 1], "X1": [0, 0, 1, 0, 1, 1, 1, 1]}
    fitted = pgmdsl.load(path).fit(cases=cases, prior=0, objective="pseudo", fix="factor(X0)")
    assert fitted.criterion == "pseudo-likelihood" and list(fitted.values) == ["factor(X0, X1)"]
    joint = fitted.model.ground().query("P(X0, X1)").result
    assert list(joint.values()) == pytest.approx([2 / 8, 1 / 8, 1 / 8, 4 / 8], abs=1e-5)


def test_worlds_with_blanks_fit_as_their_union_does():
    model = pgmdsl.loads("""class Row; param p: Prob; param q[Bool]: Prob; param w: Real
        plate r: Row {
          attribute A(r): Bool ~ Bernoulli(p); attribute B(r): Bool ~ Bernoulli(q[A(r)])
          attribute C(r): Bool ~ Bernoulli(sigmoid(w * A(r)))
        }""")
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"id": range(40), **{name: random.choice([True, False, None], 40).tolist() for name in "ABC"}})
    worlds, union = model.fit(cases=[{"Row": each} for each in rows.iter_slices(15)]), model.fit(Row=rows)
    assert worlds.objective == pytest.approx(union.objective, abs=1e-7)
    assert worlds.values["w"] == pytest.approx(union.values["w"], abs=1e-3)


def test_a_mistake_among_columns_that_are_read_together_names_its_cell(tmp_path):
    (path := tmp_path / "cases.csv").write_text("X(1),X(2),X(3)\n1,2,3\n3,9,1\n")
    with pytest.raises(pgmdsl.PgmError, match=r"cases.csv:3:3: error: `9` is not a value"):
        pgmdsl.loads("plate i: 1..3 { attribute X(i): 1..3 }").cases(path)


def test_worlds_that_are_too_large_together_are_planned_together_only_once(monkeypatch):
    model = pgmdsl.loads("""class Row; param p: Prob
        plate r: Row {
          attribute A(r): 1..30; attribute B(r): 1..30
          attribute C(r): Bool ~ Bernoulli(if A(r) < B(r) then p else 0.5)
        }""")
    worlds = [{"Row": {"id": [1], "C": [at % 3 > 0]}} for at in range(12)]
    expected, tries, joined = model.fit(cases=worlds), [], summed.joined
    monkeypatch.setattr(summed, "joined", lambda *given: tries.append(1) or joined(*given))
    fitted = model.fit(cases=worlds, method="exact", memory=10_000)
    assert fitted.values == pytest.approx(expected.values) and len(tries) == 1
