"""Panels over time, painted by matplotlib."""

import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from io import BytesIO
from typing import Any

import numpy as np

from pgmdsl.arrays import Array, Ints
from pgmdsl.diagnostics import error
from pgmdsl.draw import style
from pgmdsl.draw.picture import Picture
from pgmdsl.draw.series import Bands, Shares

_MOST_POINTS = 1500  # along one line; more slices than that are pooled
_MOST_COLOURS = 8  # states; more than that are shown as shades
_STACK = (*style.HUES, style.LAG, style.FAINT)
_SETTINGS = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "pgm",
    "font.size": 9,
    "text.color": style.INK,
    "axes.edgecolor": style.FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": style.LINE,
    "ytick.color": style.LINE,
}


class Plot(Picture):
    def __init__(
        self, panels: Sequence[Bands | Shares], labels: Any, last_observed: int | None, given: str, notes: Sequence[str]
    ) -> None:
        """`labels` name the slices."""
        super().__init__("")
        self.panels, self._labels, self._last_observed = panels, labels, last_observed
        self._given, self._notes = given, notes

    @property
    def dot(self) -> str:
        raise error(None, "a plot over time has no DOT form", "save it as .svg, .png or .pdf, with `-o`")

    def _rendered(self, format_: str) -> bytes:
        content = BytesIO()
        with _matplotlib().rc_context(_SETTINGS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|.*constrained_layout")
            self._figure().savefig(content, format=format_, dpi=144, facecolor=style.PAPER)
        return content.getvalue()

    def _figure(self) -> Any:
        heights = [2.2 if isinstance(panel, Bands) else 1.2 + (len(panel.states) > 4) for panel in self.panels]
        figure = import_module("matplotlib.figure").Figure(figsize=(8, sum(heights) + 0.6), layout="constrained")
        column = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
        is_forecast = self._last_observed is not None and self._last_observed < len(self._labels) - 1
        for axes, panel in zip(column, self.panels):
            axes.set_title(style.shown(panel.title), loc="left", fontsize=10, fontweight="bold")
            _key(axes, _bands(axes, panel) if isinstance(panel, Bands) else _shares(axes, panel))
            if is_forecast:
                axes.axvline(self._last_observed, color=style.LINE, linestyle=(0, (3, 3)), linewidth=0.8)
        self._mark_slices(column[-1])
        has_bands = any(isinstance(panel, Bands) for panel in self.panels)
        marks = [self._given, *["line: mean", "band: 95%"] * has_bands, *["dashes: last evidence"] * is_forecast]
        figure.supxlabel("\n".join(["  ·  ".join(marks), *self._notes]), fontsize=8, color=style.MUTED, wrap=True)
        return figure

    def _mark_slices(self, axes: Any) -> None:
        ticker, labels = import_module("matplotlib.ticker"), self._labels
        origin = labels.start if isinstance(labels, range) else 0
        most = int(np.clip(80 // (len(str(labels[-1])) + 3), 1, 10))
        times = ticker.MaxNLocator(most, integer=True, steps=[1, 2, 5, 10]).tick_values(
            origin, origin + len(labels) - 1
        )
        ticks = sorted({round(time) - origin for time in times if 0 <= round(time) - origin < len(labels)}) or [0]
        axes.set_xticks(ticks, [style.shown(str(labels[tick])) for tick in ticks])
        axes.set_xlim(-0.5, len(labels) - 0.5)

    def __repr__(self) -> str:
        return "<Picture: call `.save(path)` or `.svg()`>"


def _matplotlib() -> Any:
    try:
        return import_module("matplotlib")
    except ImportError:
        hint = 'install it with `pip install ".[draw]"`'
        raise error(None, "a plot over time needs matplotlib, which is not installed", hint) from None


def _pooling(slices: Ints) -> Callable[[np.ufunc, Array], Array]:
    """Reduces runs of slices, so that a long series keeps its extremes. Sums become means."""
    starts = np.arange(0, len(slices), -(-len(slices) // _MOST_POINTS))
    sizes = np.diff(starts, append=len(slices))

    def pooled(how: np.ufunc, values: Array) -> Array:
        return (how.reduceat(values, starts).T / (sizes if how is np.add else 1)).T

    return pooled


def _bands(axes: Any, panel: Bands) -> list[tuple[Any, str]]:
    key = []
    for band, hue in zip(panel.bands, style.HUES):
        pooled = _pooling(band.slices)
        times, low, high = pooled(np.add, band.slices), pooled(np.minimum, band.low), pooled(np.maximum, band.high)
        if len(times) == 1:
            axes.errorbar(times, band.mean, [band.mean - low, high - band.mean], fmt="_", color=hue)
        axes.fill_between(times, low, high, color=hue, alpha=0.18, linewidth=0)
        (line,) = axes.plot(times, pooled(np.add, band.mean), color=hue, linewidth=1.5, zorder=3)
        key += [(line, band.name)] if band.name else []
        for dots, shape in zip(band.dots, "ox+^sv"):
            is_many, colour = len(dots.values) > _MOST_POINTS, hue if len(panel.bands) > 1 else style.INK
            size, alpha = (1, 0.1) if is_many else (2.5, 0.65)
            look = {"markersize": size, "markeredgewidth": 0.8 * (shape in "x+"), "color": colour, "alpha": alpha}
            (marks,) = axes.plot(dots.slices, dots.values, shape, rasterized=is_many, **look)
            key += [(marks, dots.name)] if band is panel.bands[-1] else []
    axes.grid(axis="y", color=style.TRACK)
    axes.set_axisbelow(True)
    return key


def _shares(axes: Any, panel: Shares) -> list[tuple[Any, str]]:
    pooled = _pooling(panel.slices)
    edges = np.append(pooled(np.minimum, panel.slices), panel.slices[-1] + 1) - 0.5
    chances, states = pooled(np.add, panel.chances), panel.states
    if len(states) > _MOST_COLOURS:
        rows = range(0, len(states), -(-len(states) // 14))
        axes.pcolormesh(
            edges, np.arange(len(states) + 1) - 0.5, chances.T, cmap="Blues", vmin=0, vmax=1, rasterized=True
        )
        axes.set_yticks(rows, [style.shown(states[row]) for row in rows])
        return []
    if tuple(states) == ("false", "true"):
        chances, states = chances[:, 1:], states[1:]
    tops = chances.cumsum(axis=1)
    axes.set(ylim=(0, 1), yticks=(0, 0.5, 1), facecolor=style.TRACK)
    layers = zip(tops.T, (tops - chances).T, _STACK, states)
    return [
        (axes.stairs(top, edges, baseline=base, fill=True, color=hue, alpha=0.75, linewidth=0), state)
        for top, base, hue, state in layers
    ][::-1]


def _key(axes: Any, entries: Sequence[tuple[Any, str]]) -> None:
    if entries:
        key = axes.legend(
            [mark for mark, _ in entries], ["x"] * len(entries), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
        for text, (_, name) in zip(key.get_texts(), entries):  # matplotlib would drop a name that starts with `_`
            text.set_text(style.shown(name))
