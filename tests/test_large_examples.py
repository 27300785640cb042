"""The examples that are too large for a junction tree."""

import runpy

import numpy as np
import polars as pl
from pytest import approx
from scipy import stats
from support import ROOT

import pgmdsl

DENOISING = ROOT / "examples/denoising"


def test_epidemic():
    carriers, weights = np.arange(6000), []
    for prior, rate in ((0.9, 0.001), (0.1, 0.003)):
        weight = prior * stats.binom.pmf(carriers, 10**6 - 40, rate)
        tested = []
        for first, second in np.ndindex(5, 37):  # carriers among the 4 positive and the 36 negative
            escapes = (1 - 0.00005 * 0.3) ** (carriers + first + second)
            positive = 0.9 * (1 - escapes) + 0.005 * escapes
            ways = stats.binom.pmf(first, 4, rate) * stats.binom.pmf(second, 36, rate)
            tested.append(ways * 0.9**first * 0.1**second * positive ** (4 - first) * (1 - positive) ** (36 - second))
        weights.append(weight @ sum(tested))
    net = pgmdsl.load(ROOT / "examples/epidemic/epidemic.pgm").ground()
    assert net.query("P(Outbreak)").result["true"] == approx(weights[1] / sum(weights), abs=1e-9)
    assert not net.instance.is_ground


def test_denoising(tmp_path):
    script = runpy.run_path(DENOISING / "picture.py")
    script["main"](tmp_path)
    assert (tmp_path / "Seen.csv").read_bytes() == (DENOISING / "Seen.csv").read_bytes()
    assert (tmp_path / "before-and-after.png").read_bytes().startswith(b"\x89PNG")
    clean = script["original"]()
    noisy = pl.read_csv(DENOISING / "Seen.csv")["seen"].to_numpy().reshape(clean.shape) == 1

    def score(image):
        alike = (image[1:] == image[:-1]).sum() + (image[:, 1:] == image[:, :-1]).sum()
        return 0.9 * alike + np.log(np.where(image == noisy, 0.85, 0.15)).sum()

    answer = pgmdsl.load(DENOISING / "denoising.pgm").ground(DENOISING / "Seen.csv").query("map(Ink)")
    best = script["restored"](noisy)
    assert (answer.method, answer.exact, answer.diagnostics["score"]) == ("min-cut", True, approx(score(best)))
    assert score(best) > score(clean) and (best != clean).mean() < 0.03 < (noisy != clean).mean() / 4
