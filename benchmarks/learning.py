"""EM on a hidden Markov model beside hmmlearn, and collective classification beside logistic regression."""

import logging
import re
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits
from timing import ROOT, duration, header, ratio, require_agreement, row, warm

import pgmdsl

STATES, SYMBOLS, STEPS, ITERATIONS = 16, 32, 200_000, 6
HMM = f"""
type State = 0..{STATES - 1}
param start: Dist(State)
param next[State]: Dist(State)
plate t: Time {{ attribute Hidden(t): State ~ if first(t) then start else next[Hidden(t - 1)] }}
"""
EMISSIONS = {
    "categorical": f"""param emit[State]: Dist(0..{SYMBOLS - 1})
        plate t: Time {{ attribute Seen(t): 0..{SYMBOLS - 1} ~ emit[Hidden(t)] }}""",
    "Poisson": "param emit[State]: Positive; plate t: Time { attribute Seen(t): Int ~ Poisson(emit[Hidden(t)]) }",
}


def _hmm(kind: str) -> None:
    from hmmlearn import hmm

    random = np.random.default_rng(0)
    start, moves = random.dirichlet(np.ones(STATES)), random.dirichlet(np.ones(STATES), STATES)
    emit = random.dirichlet(np.ones(SYMBOLS), STATES) if kind == "categorical" else random.uniform(1, 30, STATES)
    seen = random.integers(SYMBOLS, size=STEPS)
    model = pgmdsl.loads(HMM + EMISSIONS[kind], set={"start": start, "next": moves, "emit": emit})
    frame = pl.DataFrame({"t": np.arange(STEPS), "Seen": seen})

    def ours(iterations: int) -> Any:
        return model.fit(Time=frame, prior=0, iterations=iterations).values["next"]

    def theirs(iterations: int) -> Any:
        family = hmm.CategoricalHMM if kind == "categorical" else hmm.PoissonHMM
        peer = family(STATES, n_iter=iterations, tol=-np.inf, init_params="", implementation="scaling")
        peer.startprob_, peer.transmat_ = start, moves
        setattr(peer, *(("emissionprob_", emit) if kind == "categorical" else ("lambdas_", emit[:, None])))
        return peer.fit(seen[:, None]).transmat_

    require_agreement(ours(2), theirs(2))
    whole = [warm(lambda: job(ITERATIONS), 0) for job in (ours, theirs)]  # noqa: B023
    single = [warm(lambda: job(1), 0) for job in (ours, theirs)]  # noqa: B023
    each = [(many - one) / (ITERATIONS - 1) for many, one in zip(whole, single)]
    for name, (own, peer) in {"each further iteration": each, f"{ITERATIONS} iterations, from a frame": whole}.items():
        row(f"{kind}: {name}", duration(own), duration(peer), ratio(peer, own))


def _predicted(data: Path, name: str, test: object, **options: Any) -> pl.DataFrame:
    """From the files to the most probable label of each held-out item."""
    text = (ROOT / "docs/recipes" / f"{name}.pgm").read_text(encoding="utf-8")
    text = re.sub(r'load "', lambda _: f'load "{(data / name).as_posix()}/', text)
    model = pgmdsl.loads(text, set={"test": test, **dict.fromkeys(options.get("fix", ()), 0)}).fit(**options).model
    return model.ground().query(model.queries[0]).to_frame()


def _accuracy(data: Path, name: str, test: object, **options: Any) -> float:
    found, items = _predicted(data, name, test, **options), pl.read_csv(data / name / "items.csv", infer_schema=False)
    found = found.join(items, left_on=found.columns[0], right_on="id")
    return float(np.mean((found[found.columns[-len(items.columns)]] == found["label"]).to_numpy()))


def _logistic_regression(data: Path) -> float:
    from scipy.sparse import csr_matrix
    from sklearn.linear_model import LogisticRegression

    items, words = pl.read_csv(data / "cora/items.csv"), pl.read_csv(data / "cora/words.csv.gz")
    rows = words["id"].replace_strict(items["id"], range(len(items))).to_numpy()
    features = csr_matrix((np.ones(len(rows)), (rows, words["word"].rank("dense").to_numpy() - 1)))
    labels, is_test = items["label"].rank("dense").to_numpy(), (items["fold"] == 0).to_numpy()
    peer = LogisticRegression(max_iter=1000).fit(features[~is_test], labels[~is_test])
    return float(np.mean(peer.predict_proba(features[is_test]).argmax(axis=1) + 1 == labels[is_test]))


def run(data: Path, _: Path) -> None:
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    header(f"EM, {STATES} states and {STEPS:,} steps, warm", "pgmdsl", "hmmlearn", "ratio")
    for kind in EMISSIONS:
        _hmm(kind)

    header("One Cora fold, read, fitted and predicted, warm", "pgmdsl", "scikit-learn, words alone", "times as long")
    require_agreement(_accuracy(data, "cora", 0, fix=["agree"], objective="pseudo"), _logistic_regression(data), 0.006)
    theirs = warm(lambda: _logistic_regression(data), 1)
    with threadpool_limits(1):  # Its BLAS is often far quicker on one thread.
        theirs = min(theirs, warm(lambda: _logistic_regression(data), 1))
    for objective in ("piecewise", "auto"):
        ours = warm(lambda: _predicted(data, "cora", 0, objective=objective), 1)  # noqa: B023
        row(f"`--objective {objective}`", duration(ours), duration(theirs), ratio(ours, theirs))

    header("Mean accuracy", "options", "with links", "words alone")
    splits = {"cora": ("agree", range(5)), "webkb": ("link", ("cornell", "texas", "washington", "wisconsin"))}
    for name, (links, tests) in splits.items():
        choices: tuple[dict[str, Any], ...] = ({}, {"objective": "piecewise", "fix": [links]})
        scores = (mean(_accuracy(data, name, test, **each) for test in tests) for each in choices)
        row(name, "none", *(f"{score:.1%}" for score in scores))
    score = mean(_accuracy(data, "webkb", test, objective="pseudo", prior="auto") for test in splits["webkb"][1])
    row("webkb", "`--objective pseudo --prior auto`", f"{score:.1%}", "")
