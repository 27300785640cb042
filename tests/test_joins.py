"""Guards become joins: each is compared with nested loops, and the large ones could not be done as products."""

import random
from math import log

import numpy as np
import polars as pl
import pytest
from support import ask, failure

import pgmdsl
from pgmdsl.data.lookup import positions_among
from pgmdsl.relational.keys import RowIndex, group_rows

SCHEMA = "class N { x: Int; y: Int?; up: N? }\nrelation R(N, N)\n"


def equal(a, b):
    return a is not None and a == b


GUARDS = {
    "R(a, b)": lambda a, b, r: (a["id"], b["id"]) in r,
    "R(b, a) and a.x < b.x": lambda a, b, r: (b["id"], a["id"]) in r and a["x"] < b["x"],
    "R(a, b) or R(b, a)": lambda a, b, r: (a["id"], b["id"]) in r or (b["id"], a["id"]) in r,
    "R(a, a) and not R(a, b)": lambda a, b, r: (a["id"], a["id"]) in r and (a["id"], b["id"]) not in r,
    "R(a.up, b)": lambda a, b, r: (a["up"], b["id"]) in r,
    "a.y == b.y and a != b": lambda a, b, r: equal(a["y"], b["y"]) and a is not b,
    "a.x + 1 == b.x or a.up == b": lambda a, b, r: a["x"] + 1 == b["x"] or a["up"] == b["id"],
    "a.x <= b.x and b.x < 2 * a.x": lambda a, b, r: a["x"] <= b["x"] < 2 * a["x"],
    "a < b and b.y is not none and b.y > a.x": lambda a, b, r: a["id"] < b["id"] and (b["y"] or -9) > a["x"],
    "a.up == b.up and a.y == b.x": lambda a, b, r: equal(a["up"], b["up"]) and a["y"] == b["x"],
    "a.x < b.x and b.x - 2 <= a.x": lambda a, b, r: a["x"] < b["x"] <= a["x"] + 2,
    "abs(a.x / 10 - b.x / 10) <= 0.1": lambda a, b, r: abs(a["x"] - b["x"]) <= 1,
    "2 * (a.x - b.x) in 1..4 and -b.x > -4": lambda a, b, r: 1 <= a["x"] - b["x"] <= 2 and b["x"] < 4,
    "a.y is not none and b.y is not none and sqrt((a.x - b.x) ** 2 + (a.y - b.y) ** 2) < 3.5": lambda a, b, r: (
        a["y"] and b["y"] and (a["x"] - b["x"]) ** 2 + (a["y"] - b["y"]) ** 2 < 3.5**2
    ),
    "b.y is not none and max(a.x - b.x, b.y - a.x) < 1": lambda a, b, r: b["y"] and b["y"] <= a["x"] <= b["x"],
}


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("seed", range(3))
def test_a_plate_has_the_assignments_that_loops_find(guard, seed):
    rng = random.Random(seed)
    nodes = [
        {"id": n, "x": rng.randrange(6), "y": rng.choice([None, 1, 2, 5]), "up": rng.choice([None, rng.randrange(14)])}
        for n in range(14)
    ]
    links = {(rng.randrange(14), rng.randrange(14)) for _ in range(50)}
    tables = {"N": {key: [node[key] for node in nodes] for key in nodes[0]}, "R": dict(zip("ab", zip(*links)))}
    found = ask(SCHEMA + f"plate a: N, b: N where {guard} {{ attribute X(a, b): Bool }}", "P(X)", **tables)
    assert list(found) == [f"X({a['id']}, {b['id']})" for a in nodes for b in nodes if GUARDS[guard](a, b, links)]


def test_a_band_does_not_hide_the_root_of_a_negative_number():
    text = SCHEMA + "plate a: N, b: N where sqrt(b.x - a.x) <= 1 { factor 2 }"
    assert "`sqrt` is not defined for -1" in failure(text, N={"id": [1, 2], "x": [1, 2]})


def test_a_grid_from_equalities_needs_no_cross_product():
    x, y = np.divmod(np.arange(200 * 200), 200)
    text = (
        SCHEMA
        + """plate a: N, b: N where (a.x + 1 == b.x and a.y == b.y) or (a.x == b.x and a.y + 1 == b.y) {
        factor 2 }"""
    )
    assert ask(text, "logZ()", N={"id": np.arange(len(x)), "x": x, "y": y}) == pytest.approx(2 * 200 * 199 * log(2))


@pytest.mark.parametrize(
    ("guard", "count"),
    [
        ("abs(a.x - b.x) + abs(a.y - b.y) == 1", 4 * 200 * 199),
        ("a < b and (a.x - b.x) ** 2 + (a.y - b.y) ** 2 <= 2", 2 * 200 * 199 + 2 * 199 * 199),
        ("a.z < b.z and b.z <= a.z + 0.2", 2 * 200 * 200 - 3),
    ],
)
def test_neighbours_by_distance_need_no_cross_product(guard, count):
    ids = np.arange(200 * 200)
    text = (
        f"class N {{ x: Int; y: Int; z: Real }}\nrelation R(N)\nplate a: N, b: N where R(a) and {guard} {{ factor 2 }}"
    )
    tables = {"N": {"id": ids, "x": ids // 200, "y": ids % 200, "z": ids / 10}, "R": {"n": ids}}
    assert ask(text, "logZ()", **tables) == pytest.approx(count * log(2))


def test_short_sequences_on_a_long_timeline_need_no_cross_product():
    start = np.arange(30_000)
    text = """class P { start: Time; end: Time }
        plate t: Time, p: P where p.start <= t and t <= p.end { attribute New(p, t): Bool = first(t) }"""
    summary = pgmdsl.loads(text).ground(P={"id": start, "start": start, "end": start + 2}).summary()
    assert summary["variables"] == 90_000


def test_keys_too_wide_for_one_integer():
    rng = np.random.default_rng(0)
    rows = np.unique(rng.integers(0, 2**30, (50, 4)), axis=0)
    index = RowIndex(list(rows.T), [2**30] * 4, len(rows))
    assert index.find(list(rows[::-1].T), len(rows)).tolist() == list(range(len(rows)))[::-1]
    assert (index.find(list((rows + np.array([0, 0, 0, 1])).T), len(rows)) == -1).all()
    assert group_rows(list(np.concatenate([rows, rows]).T), 100).of_row.tolist() == [*range(50), *range(50)]


@pytest.mark.parametrize("count", [0, 5, 20_000])
def test_text_ids_are_found_whatever_slots_they_share(count):
    names = [f"id {number}" for number in range(count)]
    cells = [*random.Random(count).choices([*names, None, "", "other"], k=150_000), None]
    position = {name: at for at, name in enumerate(names)}
    found = positions_among(pl.Series(names, dtype=pl.String), pl.Series(cells))
    assert found.tolist() == [position.get(cell, -1) for cell in cells]
