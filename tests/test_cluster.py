"""A Dask cluster on loopback gives what one process gives, also when a worker is killed."""

import json
import os
import signal
import socket

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from support import UNIVERSITY
from test_cases import SPRINKLER, blanked, close, failure

import pgmdsl
from pgmdsl.cases import spreading
from pgmdsl.cli.main import main
from pgmdsl.learn import shards

FAMILIES = """
class Family
param risk: Prob = 0.3
param shown[Bool]: Prob = [0.2, 0.7]
type Child = 1..3
attribute Season: Bool ~ Bernoulli(0.5)
plate f: Family {
  attribute Gene(f): Bool ~ Bernoulli(risk)
  plate c: Child { attribute Ill(f, c): Bool ~ Bernoulli(shown[Gene(f)]) }
  attribute Worried(f): Bool = Season and any(Ill(f, c) for c: Child)
}
"""


def families(seed, count=12):
    ill = np.random.default_rng(seed).random((count, 3)) < np.where(np.arange(count) % 3, 0.1, 0.8)[:, None]
    return {"Ill": pl.DataFrame({"f": np.repeat(np.arange(count), 3), "c": [1, 2, 3] * count, "Ill": ill.ravel()})}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0", "silence_logs": 60}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as own,
    ):
        yield own


def tasks_done(client):
    return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


def assert_same_answer(subject, query, client, **options):
    before, alone = tasks_done(client), subject.query(query, **options)
    spread = subject.query(query, scheduler=client, **options)
    pairs = zip(spread.result, alone.result) if isinstance(alone.result, list) else [(spread.result, alone.result)]
    assert all(close(*pair) for pair in pairs)
    assert (spread.method, spread.exact, spread.to_frame().shape) == (alone.method, alone.exact, alone.to_frame().shape)
    assert tasks_done(client) >= before + 4


def assert_same_fit(model, client, **options):
    before, alone = tasks_done(client), model.fit(iterations=3, **options)
    spread = model.fit(iterations=3, scheduler=client, **options)
    assert spread.objective == pytest.approx(alone.objective, abs=1e-9)
    assert spread.model.ground(**families(0)).query("loglik()").result == pytest.approx(
        alone.model.ground(**families(0)).query("loglik()").result, abs=1e-9
    )
    assert tasks_done(client) >= before + 4


def test_cases_worlds_and_components_are_queried_as_in_one_process(client):
    network, model = pgmdsl.loads(SPRINKLER).ground(), pgmdsl.loads(FAMILIES)
    cases = network.cases(blanked(network.sample(20).to_frame(), 0.4))
    for query in ("P(Rain)", "map()", "loglik()"):
        assert_same_answer(cases, query, client)
    assert cases.score("Rain", scheduler=client).to_dict() == cases.score("Rain").to_dict()
    assert_same_answer(model.cases([families(seed, 2 + seed) for seed in range(5)]), "P(Gene)", client)
    one = model.ground(**families(0)).observe("Season")
    for query in ("P(Gene)", "P(Worried)", "map(Gene)", "loglik()"):
        assert_same_answer(one, query, client)


def test_cases_worlds_and_components_are_fitted_as_in_one_process(client):
    model, wide = pgmdsl.loads(FAMILIES), families(0)["Ill"].pivot("c", index="f").drop("f")
    assert_same_fit(model, client, cases=wide.rename(lambda child: f"Ill(a, {child})"))
    assert_same_fit(model, client, cases=[families(seed, 3) for seed in range(3)])
    assert_same_fit(model, client, **families(0))


def test_errors_come_back_with_their_place(client):
    cases = pgmdsl.loads(SPRINKLER).cases({"Cloudy": [True, True, False], "Rain": ["none", "heavy", "heavy"]})
    assert failure(lambda: cases.query("P(Wet)", scheduler=client)) == failure(cases.query, "P(Wet)")
    one = pgmdsl.loads(FAMILIES).ground(**families(0)).observe({"Season": False, "Worried(7)": True})
    assert failure(lambda: one.query("P(Gene)", scheduler=client)) == failure(one.query, "P(Gene)")


def test_the_command_takes_an_address(client, tmp_path, capsys):
    (tmp_path / "model.pgm").write_text(UNIVERSITY)
    (tmp_path / "Takes.csv").write_text("s,c,Grade\nann,cs,A\nbob,art,C\n")
    words = ["query", str(tmp_path / "model.pgm"), str(tmp_path / "Takes.csv"), "-q", "P(Smart)", "--json"]
    assert main(words) == 0
    alone = json.loads(capsys.readouterr().out)[0]["result"]
    assert main([*words, "--scheduler", client.scheduler.address]) == 0
    assert close(json.loads(capsys.readouterr().out)[0]["result"], alone)


def test_a_worker_that_is_killed_in_its_work_changes_nothing(client, tmp_path):
    model, worlds, flag = pgmdsl.loads(FAMILIES), [families(seed, 3) for seed in range(4)], tmp_path / "armed"
    usual, victim = shards._score, next(iter(client.run(os.getpid).values()))

    def dying(*arguments):
        if os.getpid() == victim:
            if flag.exists():  # its second step, so that a prepared state is lost too
                os.kill(victim, signal.SIGKILL)
            flag.touch()
        return usual(*arguments)

    alone = model.fit(cases=worlds, iterations=4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "_score", dying)
        spread = model.fit(cases=worlds, iterations=4, scheduler=client)
    assert spread.objective == pytest.approx(alone.objective, abs=1e-10)
    assert victim not in client.run(os.getpid).values()
    assert_same_answer(model.cases(worlds), "loglik()", client)


def test_a_scheduler_that_is_absent_or_has_no_workers_is_an_error(monkeypatch):
    monkeypatch.setattr(spreading, "CONNECT_SECONDS", 0.3)
    monkeypatch.setattr(spreading, "WORKERLESS_SECONDS", 0.2)
    cases = pgmdsl.loads(SPRINKLER).cases({"Wet": [True, False]})
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert "cannot reach a Dask scheduler" in failure(lambda: cases.query("P(Rain)", scheduler=address))
    assert "is not a scheduler" in failure(lambda: cases.query("P(Rain)", scheduler=" "))
    with LocalCluster(n_workers=0, host="127.0.0.1", scheduler_port=0, dashboard_address="127.0.0.1:0") as empty:
        monkeypatch.setattr(spreading, "CONNECT_SECONDS", 10)
        assert "no workers" in failure(lambda: cases.query("P(Rain)", scheduler=empty))
