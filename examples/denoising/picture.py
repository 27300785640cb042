"""Draws some shapes, adds noise, and removes it. Writes Seen.csv and before-and-after.png to the folder given."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import pgmdsl

HEIGHT, WIDTH, FLIP = 48, 72, 0.15


def original():
    """A ring, a square and a triangle."""
    row, column = np.mgrid[:HEIGHT, :WIDTH]
    ring = abs(np.hypot(row - 23.5, column - 20) - 12.5) < 4
    square = (abs(row - 13) < 8) & (abs(column - 55) < 10)
    triangle = (row < 44) & (abs(column - 55) < row - 27)
    return ring | square | triangle


def as_table(image):
    row, column = np.indices(image.shape) + 1
    return pl.DataFrame({"row": row.ravel(), "column": column.ravel(), "seen": image.ravel().astype(int)})


def restored(noisy):
    net = pgmdsl.load(Path(__file__).with_name("denoising.pgm")).ground(Seen=as_table(noisy))
    return (net.query("map(Ink)").to_frame()["value"] == "true").to_numpy().reshape(noisy.shape)


def main(folder):
    clean = original()
    noisy = clean ^ (np.random.default_rng(0).random(clean.shape) < FLIP)
    as_table(noisy).write_csv(folder / "Seen.csv")
    figure = Figure(figsize=(9, 2.4), layout="constrained")
    for axes, (title, image) in zip(
        figure.subplots(1, 3), [("original", clean), ("seen", noisy), ("map(Ink)", restored(noisy))]
    ):
        axes.imshow(image, cmap="binary")
        axes.set(
            xticks=[], yticks=[], title=title if image is clean else f"{title}: {np.mean(image != clean):.1%} wrong"
        )
    figure.savefig(folder / "before-and-after.png")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
