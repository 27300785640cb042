"""What `--follow` prints for each step."""

import json
import sys
from typing import Any

import numpy as np
import polars as pl

from pgmdsl.api import Answer, Network
from pgmdsl.api.stream import Step
from pgmdsl.api.writing import as_plain_text
from pgmdsl.model.types import TIME
from pgmdsl.network.network import Argument
from pgmdsl.query.results import Number, claim
from pgmdsl.text.provenance import render_provenance

_LOGLIK = "loglik()"


class Printer:
    """JSON has a line for each slice and query. CSV has the table that `-o` writes, in order of time."""

    def __init__(self, network: Network, shows_loglik: bool, is_only_loglik: bool, as_json: bool) -> None:
        self._attributes = {each.name: each for each in network.instance.template.attributes}
        self._shows_loglik, self._is_only_loglik, self._as_json = shows_loglik, is_only_loglik, as_json
        self._is_first = True

    def show(self, step: Step) -> None:
        parts = [] if self._is_only_loglik else [(each, self._time_place(name)) for name, each in step.items()]
        if self._shows_loglik:
            parts.append((Answer(_LOGLIK, Number(step.log_likelihood), next(iter(step.values())).provenance), None))
        sys.stdout.write(_json(parts, step) if self._as_json else _csv(parts, step, self._is_first))
        sys.stdout.flush()
        if self._is_first and not self._as_json:
            for line in render_provenance(parts[0][0].provenance):
                print(line.strip(), file=sys.stderr)
        self._is_first = False

    def _time_place(self, name: str) -> int | None:
        return next((place for place, each in enumerate(self._attributes[name].arguments) if each.type == TIME), None)


def _times(answer: Answer, place: int) -> Argument:
    return answer.content.instances.arguments[place]  # type: ignore[union-attr]


def _json(parts: list[tuple[Answer, int | None]], step: Step) -> str:
    lines: list[tuple[float, dict[str, Any]]] = []
    for answer, place in parts:
        whole = answer.to_dict()
        if place is None:
            lines.append((np.inf, {"time": step.time, **whole}))
            continue
        times, by_slice = _times(answer, place), dict[int, dict[str, Any]]()
        for position, (name, result) in zip(times.positions.tolist(), whole["result"].items()):
            by_slice.setdefault(position, {})[name] = result
        lines += [(at, {"time": times.labels[at], **whole, "result": result}) for at, result in by_slice.items()]
    return "".join(json.dumps(line) + "\n" for _, line in sorted(lines, key=lambda pair: pair[0]))


def _csv(parts: list[tuple[Answer, int | None]], step: Step, with_header: bool) -> str:
    frames, positions = [answer.to_frame() for answer, _ in parts], []
    taken = {name for frame, (_, place) in zip(frames, parts) for at, name in enumerate(frame.columns) if at != place}
    time, query = claim("time", taken), claim("query", taken)
    for at, ((answer, place), frame) in enumerate(zip(parts, frames)):
        own = pl.lit(step.time) if place is None else pl.nth(place)
        labels = [own.alias(time), *[pl.lit(answer.query).alias(query)] * (len(parts) > 1)]
        frames[at] = frame.select(*labels, *(pl.nth(each) for each in range(frame.width) if each != place))
        last = np.full(frame.height, np.inf)
        positions.append(last if place is None else _times(answer, place).positions)
    table = pl.concat(frames, how="diagonal_relaxed")[np.argsort(np.concatenate(positions), kind="stable")]
    return as_plain_text(table).write_csv(include_header=with_header)
