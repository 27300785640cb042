"""All posteriors of the university model, which is too wide for a junction tree."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from timing import PGM, duration, header, once, ratio, row, warm, whole_processes
from university import MODEL, ground, ground_in_pyagrum, write_tables

QUERIES = [word for name in ("Hard", "Smart", "Grade", "Honors") for word in ("-q", f"P({name})")]
READ_AND_JOIN = "import sys, polars as pl; from pathlib import Path\n{}\nread_and_join(Path(sys.argv[1]))"


def _against_pyagrum(folder: Path) -> None:
    import pyagrum as gum

    network, (theirs, evidence), found = ground(folder), ground_in_pyagrum(folder), {}
    reference = network.marginals(method="gibbs", time=30)

    def by_loopy_bp() -> None:
        engine = gum.LoopyBeliefPropagation(theirs)
        engine.setEvidence(evidence)
        engine.makeInference()
        found.update((name, engine.posterior(name).toarray()) for name in reference)

    def error(posteriors: dict) -> str:
        errors = [np.abs(posteriors[name] - np.array([*reference[name].values()])).max() for name in reference]
        return f"{np.mean(errors):.1e} mean, {max(errors):.1e} worst"

    ours, slow = warm(network.marginals), once(by_loopy_bp)
    header("All posteriors, 1,000 students, warm", "pgmdsl", "pyAgrum's loopy BP", "ratio")
    row("Time", duration(ours), duration(slow), ratio(slow, ours))
    own = {name: np.array([*each.values()]) for name, each in network.marginals().items()}
    row(f"Error against Gibbs (± {reference.diagnostics['standard_error']:.0e})", error(own), error(found), "")


def _peak_megabytes(command: list[str]) -> float:
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    return os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e6


def run(_: Path, scratch: Path) -> None:
    import inspect

    from university import read_and_join

    _against_pyagrum(write_tables(scratch / "small", 1_000))
    (scratch / "model.pgm").write_text(MODEL.read_text(encoding="utf-8").split("query")[0], encoding="utf-8")
    folders = [str(write_tables(scratch / str(students), students)) for students in (100_000, 1_000_000)]
    ours = [[PGM, "query", str(scratch / "model.pgm"), each, *QUERIES, "-o", f"{each}.parquet"] for each in folders]
    polars = [sys.executable, "-c", READ_AND_JOIN.format(inspect.getsource(read_and_join)), folders[1]]
    tenth, whole, floor = whole_processes(*ours, polars, runs=3)
    header(
        "CSV to Parquet, whole process", "pgmdsl", "against 100,000", "polars read and join", "times as long", "peak"
    )
    peak = f"{_peak_megabytes(ours[1]):,.0f} MB"
    row("1,000,000 students", duration(whole), ratio(whole, tenth), duration(floor), ratio(whole, floor), peak)
