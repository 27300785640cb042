"""Dynamic models with finite state, from the model's text and arrays of observations to posteriors."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from timing import duration, header, once, ratio, require_agreement, row, warm

import pgmdsl

CHAIN = """
plate t: Time {
  attribute A(t): 0..2 ~ if first(t) then a0 else a[A(t - 1)]
  attribute B(t): 0..2 ~ if first(t) then b0[A(t)] else b[B(t - 1), A(t)]
  attribute C(t): 0..2 ~ if first(t) then c0[B(t)] else c[C(t - 1), B(t)]
  attribute Y(t): 0..2 ~ y[B(t)]
  attribute Z(t): 0..2 ~ z[C(t)]
}
"""
# Each table's variable and parents, with their slices in a 2-TBN.
FAMILIES = {
    "a0": ["A[0]"],
    "a": ["A[0]", "A[1]"],
    "b0": ["A[0]", "B[0]"],
    "b": ["B[0]", "A[1]", "B[1]"],
    "c0": ["B[0]", "C[0]"],
    "c": ["C[0]", "B[1]", "C[1]"],
    "y": ["B[0]", "Y[0]"],
    "z": ["C[0]", "Z[0]"],
}
HMM = """
plate t: Time {
  attribute State(t): 0..15 ~ if first(t) then start else move[State(t - 1)]
  attribute Symbol(t): 0..31 ~ emit[State(t)]
}
"""


def declared(tables: dict[str, Any]) -> str:
    lines = []
    for name, table in tables.items():
        *parents, own = (f"0..{size - 1}" for size in table.shape)
        indices = f"[{', '.join(parents)}]" if parents else ""
        lines.append(f"param {name}{indices}: Dist({own}) = {json.dumps(table.tolist())}")
    return "\n".join(lines)


def peer_chain(tables: dict[str, Any]) -> Any:
    import pyagrum
    from pyagrum import ktbn

    model = ktbn.KTBN(2)
    for name in "ABCYZ":
        model.addTemporal(pyagrum.RangeVariable(name, "", 0, 2))
    later = [(name, [node.replace("0", "1") for node in FAMILIES[name]]) for name in "yz"]
    for name, (*parents, child) in [*FAMILIES.items(), *later]:
        for parent in reversed(parents):
            model.addArc(parent, child)
        model.cpt(child).fillWith(tables[name].ravel().tolist())
    return model


def chain(steps: int) -> None:
    import pyagrum
    from pyagrum import ktbn

    rng = np.random.default_rng(0)
    tables = {name: rng.dirichlet(np.ones(3), (3,) * (len(family) - 1)) for name, family in FAMILIES.items()}
    seen = {name: rng.integers(3, size=steps) for name in "YZ"}
    model, peer, kept = pgmdsl.loads(declared(tables) + CHAIN), peer_chain(tables), {}

    def ours() -> list[Any]:
        found = model.ground(Time=pl.DataFrame({"t": np.arange(steps), **seen})).marginals()
        return [found.array(name) for name in "ABC"]

    def theirs() -> None:
        kept["inference"] = inference = ktbn.KTBNInference(peer)
        for name, values in seen.items():
            for time, value in enumerate(values.tolist()):
                inference.addObservation(name, time, value)
        for name in "ABC":
            inference.addTarget(name)
        inference.makeInference(steps)

    times = []
    for threads in (1, 2):
        pyagrum.setNumberOfThreads(threads)
        times.append(once(theirs))
    require_agreement(ours(), [[each.toarray() for each in kept["inference"].posteriors(name)] for name in "ABC"])
    own = warm(ours, budget=1)
    row(f"{steps:,}", duration(own), duration(min(times)), ratio(min(times), own))


def hmm(steps: int) -> None:
    from hmmlearn.hmm import CategoricalHMM

    rng = np.random.default_rng(0)
    tables = {
        "start": rng.dirichlet(np.ones(16)),
        "move": rng.dirichlet(np.ones(16), 16),
        "emit": rng.dirichlet(np.ones(32), 16),
    }
    symbols, model = rng.integers(32, size=steps), pgmdsl.loads(declared(tables) + HMM)
    peer, column = CategoricalHMM(16, n_features=32, implementation="scaling"), symbols[:, None]
    peer.startprob_, peer.transmat_, peer.emissionprob_ = tables.values()

    def ask(query: str) -> Any:
        return model.ground(Time=pl.DataFrame({"t": np.arange(steps), "Symbol": symbols})).query(query).to_numpy()

    def score(path: Any) -> float:
        moves, emissions = tables["move"][path[:-1], path[1:]], tables["emit"][path, symbols]
        return np.log(tables["start"][path[0]]) + np.log(moves).sum() + np.log(emissions).sum()

    require_agreement(ask("P(State)"), peer.predict_proba(column))
    require_agreement(score(ask("map(State)")), score(peer.predict(column)), 1e-6)  # paths may tie
    for job, query, method in (("smoothing", "P(State)", peer.predict_proba), ("Viterbi", "map(State)", peer.predict)):
        ours, theirs = warm(lambda: ask(query)), warm(lambda: method(column))  # noqa: B023
        row(job, duration(ours), duration(theirs), ratio(theirs, ours))


def run(data: Path, scratch: Path) -> None:
    header("Smooth chain, slices", "pgmdsl", "pyAgrum KTBNInference", "ratio")
    for steps in (10_000, 100_000):
        chain(steps)
    header("16-state HMM, 1,000,000 steps", "pgmdsl", "hmmlearn", "ratio")
    hmm(1_000_000)
