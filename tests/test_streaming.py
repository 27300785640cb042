"""The streaming filter against the filter of the whole series, and the stationary distribution."""

import io
import json
import pickle

import numpy as np
import polars as pl
import pytest
from dynamic_models import random_model
from test_temporal import PATIENTS, SEEDS, UMBRELLA, WARDS, assert_same

import pgmdsl
from pgmdsl.cli.main import main
from pgmdsl.temporal import sharing


@pytest.mark.parametrize("seed", SEEDS)
def test_a_stream_equals_the_filter_however_its_rows_come(seed):
    case, rng = random_model(seed, 12), np.random.default_rng(seed)
    history = case.program(int(rng.integers(-1, 3)))
    start = max((time + 1 for time, line in case.evidence if line in history.splitlines()), default=0)
    columns = {name: [None if rng.random() < 0.3 else int(rng.integers(2)) for _ in range(start, 12)] for name in "YA"}
    whole = pgmdsl.loads(history).ground(Time=pl.DataFrame({"t": range(start, 12), **columns}))
    text = history.replace("; Time: 0..11", "") if start == 0 or "likelihood" in history or "!=" in history else history
    stream, found, rows = pgmdsl.loads(text).stream(case.hidden[-1], "D", "S"), {}, pl.DataFrame(columns)
    for size in (1, 1, 3, 1, 1, 1, 12):
        step = stream.update(rows.row(0, named=True)) if size == 1 else stream.extend(rows[:size])
        found, rows = found | step.result, rows[size:]
    expected = {**whole.query(f"filter({case.hidden[-1]})").result, **whole.query("filter(D)").result}
    assert found.pop("S") == pytest.approx(whole.query("P(S)").result)
    assert len(found) == 2 * (12 - start)
    assert_same(found, {name: expected[name] for name in found})
    assert step.log_likelihood == pytest.approx(whole.query("loglik()").result)


@pytest.mark.parametrize("link", "01")
def test_a_stream_of_many_sequences_that_share_static_parents_is_exact(link):
    rng, model = np.random.default_rng(1), pgmdsl.loads(WARDS.replace("LINK", link))
    patients = pl.DataFrame({"id": range(50), "ward": np.arange(50) % 2})
    rows = [(p, t, bool(rng.random() < 0.3)) for t in range(4) for p in range(50) if rng.random() < 0.8]
    fevers = pl.DataFrame(rows, schema=["p", "t", "Fever"], orient="row")
    stream, found = model.ground(Patient=patients, steps=1).stream("Ill", "Dirty", "Season"), {}
    for times in ([0], [1, 2], [3]):
        step = stream.extend(fevers.filter(pl.col("t").is_in(times)))
        found |= step.result
    net = model.ground(Patient=patients, Fever=fevers)
    expected = (
        net.query("filter(Ill)").result | net.query("P(Dirty)").result | {"Season": net.query("P(Season)").result}
    )
    assert step["Ill"].exact
    assert_same(found, expected)
    assert_same(step.log_likelihood, net.query("loglik()").result)


@pytest.mark.parametrize("seed", SEEDS)
def test_taking_sequences_apart_changes_no_answer(seed, monkeypatch):
    case = random_model(seed, 6)
    net = pgmdsl.loads(case.program()).ground()

    def answers():
        stream = net.stream("A", "S")
        steps = stream.update({"Y": 1}), stream.extend({"Y": [0, None, 2]}), stream.update()
        return {"A": net.query("filter(A)").result} | {
            each.time: {"log": each.log_likelihood, **each.result} for each in steps
        }

    expected = answers()
    monkeypatch.setattr(sharing, "_NARROW", 0)
    assert_same(answers(), expected)


def test_a_stream_keeps_no_more_as_it_goes():
    stream, sizes = pgmdsl.loads(UMBRELLA).stream(), []
    for _ in range(4):
        stream.extend({"Umbrella": [True, False] * 20})
        kept = stream._feed.skeleton.timeline.length, [each.values for each in stream._feed.stated]
        sizes.append(len(pickle.dumps((kept, stream._stepper._belief.tables))))
    assert len(set(sizes)) == 1


def test_a_stream_remembers_a_hypothesis_that_underflows():
    text = """
    attribute Biased: Bool ~ Bernoulli(0.5)
    plate t: Time { attribute Heads(t): Bool ~ Bernoulli(if Biased then 0.9999 else 0.0001) }"""
    stream = pgmdsl.loads(text).stream("Biased")
    stream.extend({"Heads": [False] * 100})
    assert stream.extend({"Heads": [True] * 100}).result["Biased"]["true"] == pytest.approx(0.5)


SWITCHING = """
class Time { price: Real }
plate t: Time {
  attribute Boom(t): Bool ~ Bernoulli(if t == 0 then 0.5 else 0.1 + 0.7 * Boom(t - 1))
  attribute Growth(t): Real
    ~ Normal(if t < 2 then 0 else t.price * Boom(t - 1) + 0.3 * Growth(t - 2), sd: 1)
  attribute Sales(t): Int ~ Poisson(1 + 4 * Boom(t))
}"""


def test_observed_numbers_may_be_leaves_and_parents():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {"t": range(9), "price": rng.random(9), "Growth": rng.normal(size=9), "Sales": [*rng.poisson(3, 8), None]},
        strict=False,
    )
    model = pgmdsl.loads(SWITCHING)
    stream, filtered = model.stream(), model.ground(Time=table).query("filter(Boom)")
    for time, row in enumerate(table.rows(named=True)):
        step, short = stream.update(row), model.ground(Time=table[: time + 1])
        expected = short.query(f"P(Boom({time}))")
        assert (expected.method, filtered.method) == ("junction tree", "interface")
        assert_same(step.result, {f"Boom({time})": expected.result})
        assert_same(filtered.result[f"Boom({time})"], expected.result)
        assert step.log_likelihood == pytest.approx(short.query("loglik()").result)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"t": 3, "Umbrella": True}, "the time `3` is not after the one before"),
        ({"Umbrela": True}, "did you mean `Umbrella`"),
        ({"Umbrella": "maybe"}, "`maybe` is not a value of Bool"),
        ({"t": 10**9}, "skips 999,999,996 slices"),
        ({"Umbrella": True, "Rain": False}, "the evidence at time 4 is impossible"),
        ({"t": "2024-01-01"}, "is a date, but the slices so far are numbered"),
        ([True], "a list is not a row"),
    ],
)
def test_a_row_that_is_refused_changes_nothing(row, message):
    stream, twin = (pgmdsl.loads(UMBRELLA.replace("0.2)", "0)")).stream("Rain") for _ in range(2))
    stream.update({"t": 3, "Umbrella": False}), twin.update({"t": 3, "Umbrella": False})
    with pytest.raises(pgmdsl.PgmError, match=message):
        stream.update(row)
    assert stream.update().result == twin.update().result


def test_an_interface_that_grows_too_wide_goes_to_particles():
    text = """plate t: Time, m: 0..29 {
      attribute On(m, t): Bool
        ~ Bernoulli(if first(t) then 0.2 else 0.1 + 0.5 * On(m, t - 1) + 0.3 * On((m + 1) % 30, t - 1))
    }"""
    stream = pgmdsl.loads(text).stream()
    first, second = stream.update({"On(1)": True})["On"], stream.update()["On"]
    assert (first.exact, second.exact) == (True, False)
    assert second.result["On(0, 1)"]["true"] == pytest.approx(0.5, abs=0.03)


def test_a_forecast_of_an_observed_count_is_exact():
    rows = {"t": range(3), "price": [1, 1, 1], "Growth": [0, 1, 2], "Sales": [3, None, 7]}
    model = pgmdsl.loads(SWITCHING)
    found, short = model.ground(Time=rows).query("filter(Sales)"), model.ground(Time=pl.DataFrame(rows)[:2])
    assert found.exact
    assert found.result["Sales(1)"]["mean"] == pytest.approx(1 + 4 * short.query("P(Boom(1))").result["true"])
    assert found.result["Sales(2)"] == {"mean": 7, "sd": 0}


def test_a_model_that_reads_all_its_past_is_refused():
    with pytest.raises(pgmdsl.PgmError, match="may read any of them"):
        pgmdsl.loads(UMBRELLA + "attribute Wet: Bool = any(Rain(t) for t: Time)").stream()


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    def run(text, rows, *words):
        (tmp_path / "model.pgm").write_text(text, encoding="utf-8")
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(rows.encode())))
        return main(["query", str(tmp_path / "model.pgm"), "--follow", *words]), *capsys.readouterr()

    return run


@pytest.mark.parametrize("block", [7, 1 << 16])
def test_follow_prints_a_line_for_each_slice_and_fills_gaps(follow, monkeypatch, block):
    monkeypatch.setattr("pgmdsl.cli.follow_input._BLOCK_BYTES", block)
    status, out, _ = follow(UMBRELLA, "\ufeffyear;umbrella\r\n2001;yes\r\n\r\n2002;\r\n2005;no", "--json")
    table = pl.DataFrame({"t": [2001, 2005], "Umbrella": [True, False]})
    expected = pgmdsl.loads(UMBRELLA).ground(Time=table).query("filter(Rain)").result
    lines = [json.loads(line) for line in out.splitlines()]
    assert (status, [line["time"] for line in lines]) == (0, [2001, 2002, 2003, 2004, 2005])
    assert_same({name: value for line in lines for name, value in line["result"].items()}, expected)


@pytest.mark.parametrize(
    "rows", ["t,p,Fever\n0,ann,yes\n1,ann,no\n1,bob,yes\n2,bob,yes\n", "Fever(ann),Fever(bob)\nyes,\nno,yes\n,yes\n"]
)
def test_follow_takes_objects_in_a_column_or_in_the_header(follow, rows):
    text = PATIENTS + "skeleton { Patient: ann, bob; ann.start = 0; ann.end = 1; bob.start = 1; bob.end = 2 }\n"
    status, out, _ = follow(text, rows, "-q", "filter(Ill)", "-q", "P(Epidemic)", "-q", "loglik()")
    net = pgmdsl.loads(
        text + "observe Fever(ann, 0) and not Fever(ann, 1) and Fever(bob, 1) and Fever(bob, 2)"
    ).ground()
    table = pl.read_csv(io.StringIO(out))
    ill = table.filter(query="filter(Ill)")
    assert status == 0
    assert_same(
        {f"Ill({p}, {t})": v for p, t, v in ill["p", "time", "true"].rows()},
        {k: v["true"] for k, v in net.query("filter(Ill)").result.items()},
    )
    assert table.filter(query="filter(Epidemic)")["true"][-1] == pytest.approx(net.query("P(Epidemic)").result["true"])
    assert table["value"].drop_nulls()[-1] == pytest.approx(net.query("loglik()").result)


def test_follow_answers_the_rows_before_a_bad_one(follow):
    status, out, err = follow(UMBRELLA, "day,Umbrella\n2024-02-28,yes\n2024-02-29,no\n2024-02-27,no\n2024-03-01,no\n")
    assert (status, [line.split(",")[0] for line in out.splitlines()]) == (1, ["time", "2024-02-28", "2024-02-29"])
    assert "<stdin>:4:1: error: the time `2024-02-27` is not after the one before" in err
    assert "<stdin>:3:1: error: this row has 1 cell" in follow(UMBRELLA, "t,Umbrella\n0,no\n1\n")[2]
    assert "`--follow` cannot answer this query" in follow(UMBRELLA, "", "-q", "map()")[2]


def test_without_times_an_empty_row_is_a_slice(follow):
    assert len(follow(UMBRELLA, "Umbrella\nyes\n\nno\n")[1].splitlines()) == 4
    assert len(follow(UMBRELLA, "t,Umbrella\n0,yes\n,\n\n1,no\n")[1].splitlines()) == 3


def chain(rows, start="[1, 0, 0]"):
    return pgmdsl.loads(f"""
    param move[0..2]: Dist(0..2) = {rows}
    plate t: Time {{ attribute X(t): 0..2 ~ if first(t) then {start} else move[X(t - 1)] }}""")


def test_the_stationary_distribution_in_closed_form():
    assert pgmdsl.loads(UMBRELLA).stationary("Umbrella").result["true"] == pytest.approx(0.55)
    periodic = chain([[0, 1, 0], [0.25, 0, 0.75], [0, 1, 0]]).stationary("X")
    assert (list(periodic.result.values()), periodic.diagnostics) == (pytest.approx([0.125, 0.5, 0.375]), {})
    sticky = chain("[[1, 1e-17, 0], [3e-17, 1, 0], [0.5, 0, 0.5]]").stationary("X")
    assert list(sticky.result.values()) == pytest.approx([0.75, 0.25, 0])


def test_a_chain_with_several_closed_classes_settles_by_its_start_and_evidence():
    ruin = chain([[1, 0, 0], [0.1, 0.6, 0.3], [0, 0, 1]], start="[0.2, 0.8, 0]")
    found = ruin.stationary("X")
    assert (list(found.result.values()), found.diagnostics) == (pytest.approx([0.4, 0, 0.6]), {"closed_classes": 2})
    assert ruin.ground(steps=3).query("stationary(X | X(2) = 1)").result["2"] == pytest.approx(0.75)


@pytest.mark.parametrize("seed", [0, 1, 3, 4])
def test_the_stationary_distribution_is_where_predictions_settle(seed):
    text = "\n".join(
        line for line in random_model(seed, 3, is_regular=True).program().splitlines() if "feature" not in line
    )
    model = pgmdsl.loads(text.replace("; Time: 0..2", ""))
    assert model.ground().query("stationary(Y)").result == pytest.approx(
        model.ground(steps=1000).query("P(Y(999))").result
    )


def test_stationary_refuses_what_is_no_homogeneous_chain():
    with pytest.raises(pgmdsl.PgmError, match="changes with time"):
        pgmdsl.loads(UMBRELLA.replace("0.7", "0.7 * (t % 2)")).stationary("Rain")


def test_a_decimal_comma_casts_doubt_on_a_point_in_a_later_row():
    text = UMBRELLA + "plate t: Time { attribute Heat(t): Real ~ Normal(Rain(t), sd: 1) }"
    stream, twin = (pgmdsl.loads(text).stream("Rain") for _ in range(2))
    assert stream.update({"Heat": "1,5"}).result == twin.update({"Heat": 1.5}).result
    with pytest.raises(pgmdsl.PgmError, match="may be"):
        stream.update({"Heat": "1.234"})
