"""Accuracy on the UAI 2014 instances, against their published marginals and partition functions."""

import math
from pathlib import Path

import numpy as np
from timing import duration, header, once, row

import pgmdsl


def _reference(path: Path) -> list[np.ndarray]:
    words, marginals = iter(path.read_text().split()[2:]), []
    for size in words:
        marginals.append(np.array([next(words) for _ in range(int(size))], float))
    return marginals


def _errors(found: pgmdsl.Marginals, reference: list[np.ndarray]) -> np.ndarray:
    return np.array([np.abs(list(ours.values()) - theirs).max() for ours, theirs in zip(found.values(), reference)])


def _require_exact(network: pgmdsl.Network, path: Path, found: pgmdsl.Marginals, errors: np.ndarray) -> str:
    log_z, given = network.query("logZ()"), Path(f"{path}.PR").read_text().split()[1]
    likelihood = network.query("loglik()")
    if found.exact and errors.max() > 1e-5:
        raise SystemExit(f"{path.name} is marked exact, but is off by {errors.max()}")
    off = abs((log_z.result + likelihood.result) / math.log(10) - float(given))
    if log_z.exact and likelihood.exact and off > 0.51 * 10 ** -len(given.partition(".")[2]):
        raise SystemExit(f"log10 Z of {path.name} is marked exact, but is off by {off}")
    return f"{off:.0e}"


def run(data: Path, _: Path) -> None:
    header("Instance", "default", "error", "of log10 Z", "8 MB and 20 s", "error", "time")
    means = []
    for marginals_file in sorted((data / "uai").glob("*.uai.MAR")):
        path, reference = marginals_file.with_suffix(""), _reference(marginals_file)
        network, limited = pgmdsl.load(path, f"{path}.evid").ground(), []
        usual = network.marginals()
        errors = _errors(usual, reference)
        seconds = once(lambda: limited.append(network.marginals(memory="8MB", time=20)))  # noqa: B023
        means.append(_errors(limited[0], reference).mean())
        methods = [each.method.rpartition(" + ")[2] for each in (usual, limited[0])]
        off = _require_exact(network, path, usual, errors)
        row(path.stem, methods[0], f"{errors.mean():.0e}", off, methods[1], f"{means[-1]:.0e}", duration(seconds))
    row("mean", "", "", "", "", f"{np.mean(means):.0e}", "")
