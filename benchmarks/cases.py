"""The alarm network on many cases: EM with blanks, counting, and one posterior for each case."""

import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from timing import PGM, duration, header, ratio, require_agreement, row, warm, whole_processes

import pgmdsl

EM_CASES, COUNTED_CASES, QUERIED_CASES = 10_000, 1_000_000, 100_000
TARGET = "LVFAILURE"


def _timed(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def _blanked(frame: pl.DataFrame, share: float) -> pl.DataFrame:
    random = np.random.default_rng(1)
    return pl.DataFrame(
        [each.clone().scatter(np.flatnonzero(random.random(len(each)) < share), None) for each in frame]
    )


def _require_same_tables(ours: pgmdsl.Model, theirs: Any, tolerance: float) -> None:
    mine = ours.ground().to_pyagrum()
    for name in mine.names():
        require_agreement(
            mine.cpt(name).toarray(), theirs.cpt(name).reorganize(mine.cpt(name).names).toarray(), tolerance
        )


def _em(model: pgmdsl.Model, scratch: Path) -> None:
    import pyagrum as gum

    path, truth = scratch / "blanks.csv", model.ground()
    frame, tenth = _blanked(truth.sample(EM_CASES, seed=1).to_frame(), 0.2), scratch / "tenth.csv"
    frame.write_csv(path, null_value="?")
    frame.head(EM_CASES // 10).write_csv(tenth, null_value="?")
    model = model.fit(cases=truth.sample(50, seed=4).to_frame()).model  # both start from these rough tables
    peer = model.ground().to_pyagrum()

    def theirs() -> Any:
        learner = gum.BNLearner(str(tenth), peer, ["?"])
        learner.setNumberOfThreads(2)
        learner.useSmoothingPrior(1)
        learner.useEMWithRateCriterion(1e-12, 0.0)
        learner.EMsetMaxIter(1)
        return learner.learnParameters(peer, False)

    seconds, fitted = _timed(theirs)
    _require_same_tables(model.fit(cases=tenth, iterations=1).model, fitted, 1e-6)
    ours = warm(lambda: model.fit(cases=path, iterations=1), 1)
    title = f"one EM iteration, {EM_CASES:,} cases, 20% blank, from CSV"
    row(title, duration(ours), "pyAgrum, 10 × its time for a tenth", *_against(10 * seconds, ours))
    ours, whole = _timed(lambda: model.fit(cases=path))
    row(f"the same to convergence ({whole.iterations} iterations)", duration(ours), "", "", "")


def _counting(model: pgmdsl.Model, scratch: Path) -> None:
    import pandas as pd
    import pyagrum as gum
    from pgmpy.models import DiscreteBayesianNetwork

    path, network = scratch / "complete.csv", model.ground()
    frame, peer = network.sample(COUNTED_CASES, seed=2).to_frame(), network.to_pyagrum()
    frame.write_csv(path)

    def in_pyagrum() -> Any:
        learner = gum.BNLearner(str(path), peer)
        learner.setNumberOfThreads(2)
        learner.useSmoothingPrior(1)
        return learner.learnParameters(peer, False)

    def in_pgmpy(cases: Any) -> Any:
        return DiscreteBayesianNetwork(network.to_networkx().edges).fit(cases)

    agrum, fitted = _timed(in_pyagrum)
    _require_same_tables(model.fit(cases=path).model, fitted, 1e-9)
    reading, cases = _timed(lambda: pd.read_csv(path, dtype="category", keep_default_na=False))
    counting, fitted = min((_timed(lambda: in_pgmpy(cases)) for _ in range(2)), key=lambda pair: pair[0])
    plain = model.fit(cases=cases, prior=0).model.ground().query(f"P({TARGET})").result
    require_agreement(
        [plain[str(state).upper()] for state in fitted.get_cpds(TARGET).state_names[TARGET]],
        fitted.get_cpds(TARGET).values,
    )
    ours, title = warm(lambda: model.fit(cases=path), 1), f"counting {COUNTED_CASES:,} complete cases"
    row(f"{title}, from CSV", duration(ours), "pyAgrum", *_against(agrum, ours))
    row("", "", "pgmpy", *_against(reading + counting, ours))
    ours = warm(lambda: model.fit(cases=cases), 1)
    row(f"{title}, from a pandas frame", duration(ours), "pgmpy", *_against(counting, ours))


def _peer_posteriors(peer: Any, evidence: list[dict[int, int]]) -> tuple[float, list[Any]]:
    """By whichever of pyAgrum's exact engines, and ways to enter evidence, is quickest on the first cases."""
    import pyagrum as gum

    def answers(kind: Any, entering: str, count: int) -> list[Any]:
        engine, found = kind(peer), []
        engine.addTarget(TARGET)
        for observed in evidence[:count]:
            getattr(engine, entering)(observed)
            found.append(engine.posterior(TARGET).toarray())
        return found

    gum.setNumberOfThreads(1)
    is_full = len({tuple(each) for each in evidence}) == 1
    kinds = (gum.LazyPropagation, gum.ShaferShenoyInference, gum.VariableElimination)
    ways = product(kinds, ("setEvidence", "updateEvidence")[: 1 + is_full])
    best = min(ways, key=lambda way: _timed(lambda: answers(*way, 200))[0])
    return _timed(lambda: answers(*best, len(evidence)))


def _posteriors(model: pgmdsl.Model, network_file: Path, scratch: Path) -> None:
    path, network = scratch / "queried.csv", model.ground()
    leaves = [name for name, children in network.to_networkx().out_degree if not children]
    frame, peer = network.sample(QUERIED_CASES, seed=3).to_frame(), network.to_pyagrum()
    for title, cases in (("leaves observed", frame[leaves]), ("20% blank", _blanked(frame.drop(TARGET), 0.2))):
        cases.write_csv(path)
        ids = [peer.idFromName(name) for name in cases.columns]
        rows = cases.head(QUERIED_CASES // 10).select(pl.all().to_physical()).rows()
        evidence = [{node: state for node, state in zip(ids, own) if state is not None} for own in rows]
        seconds, theirs = _peer_posteriors(peer, evidence)
        found = model.cases(path).query(f"P({TARGET})").to_frame()
        require_agreement(found[: len(theirs), 1:3].to_numpy(), theirs)
        ours = warm(lambda: model.cases(path).query(f"P({TARGET})").to_frame(), 1)
        title = f"one posterior in each of {QUERIED_CASES:,} cases, {title}, from CSV"
        row(title, duration(ours), "pyAgrum, 10 × its time for a tenth", *_against(10 * seconds, ours))
    command = [PGM, "query", str(network_file), "--cases", str(path), "-q", f"P({TARGET})", "-o", f"{scratch}/p.csv"]
    row("the same, as a whole process", duration(whole_processes(command, runs=2)[0]), "", "", "")


def _against(theirs: float, ours: float) -> tuple[str, str]:
    return duration(theirs), ratio(theirs, ours)


def run(data: Path, scratch: Path) -> None:
    header("Cases of alarm, warm", "pgmdsl", "peer", "time", "ratio")
    network_file = data / "networks/alarm.bif.gz"
    model = pgmdsl.load(network_file)
    _posteriors(model, network_file, scratch)
    _counting(model, scratch)
    _em(model, scratch)
