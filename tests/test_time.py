"""Which slices there are, lags, and sequences."""

from datetime import date

import numpy as np
import pytest
from support import ask, failure

import pgmdsl

WEATHER = """plate t: Time {
    attribute Rain(t): Bool ~ Bernoulli(if first(t) then 0.5 else if Rain(t - 1) then 0.7 else 0.3)
    attribute Umbrella(t): Bool ~ Bernoulli(if Rain(t) then 0.9 else 0.2)
}\n"""


def slices(text="", **data):
    return [name[5:-1] for name in ask(WEATHER + text, "P(Rain)", **data)]


def diary(*times):
    return {"day": list(times), "Umbrella": [True] + [None] * (len(times) - 1)}


def test_where_the_slices_come_from():
    assert slices("observe Umbrella(2)") == ["0", "1", "2"]
    assert slices("skeleton { Time: 1871..1873 }") == ["1871", "1872", "1873"]
    assert slices(Time=diary(2003, 2000)) == ["2000", "2001", "2002", "2003"]
    assert slices(Time=diary(7, 8), steps=3) == ["7", "8", "9"]
    assert slices(Time=diary("1951Q2", "1950Q4", "1951Q1")) == ["1950Q4", "1951Q1", "1951Q2"]
    early, late = "2024-10-27T02:30:00+02:00", "2024-10-27T02:00:00+01:00"
    assert slices(Time=diary(late, early)) == [early, late]
    assert slices(Time=diary("t10", "t9"), steps=3) == ["t9", "t10", "t10+1"]
    assert slices(Time=diary(date(2024, 3, 1), date(2024, 2, 29))) == ["2024-02-29", "2024-03-01"]


def test_a_query_never_adds_slices_and_steps_never_drop_data():
    assert "no time slice `9`" in failure(WEATHER + "observe Umbrella(2)", "P(Rain(9))")
    assert "would leave out data" in failure(WEATHER, Time=diary(1, 5), steps=4)


@pytest.mark.parametrize("times", [("01/02/2024", "02/01/2024"), ("1/13/24", "1/14/24"), ("2024-01-02", "2024-13-45")])
def test_times_whose_order_is_unclear_are_refused(times):
    assert "with the year first" in failure(WEATHER, Time=diary(*times))


def test_uneven_dates_draw_a_warning_but_months_do_not():
    def warnings(*dates):
        return [str(each) for each in pgmdsl.loads(WEATHER).ground(Time=diary(*dates)).warnings]

    assert "unevenly spaced from `2024-01-05`" in warnings("2024-01-01", "2024-01-02", "2024-01-05")[0]
    assert warnings("1951Q1", "1951Q2", "1955Q1") and warnings("2024-01-01", "2024-01-10")
    assert not warnings("1951Q4", "1952Q1", "1952Q2")
    assert not warnings("2024-01-31", "2024-02-29", "2024-03-31")


def test_a_long_chain_matches_the_forward_algorithm():
    seen = np.random.default_rng(1).random(5000) < 0.5
    belief, total = np.array([0.5, 0.5]), 0.0
    for step, umbrella in enumerate(seen):
        belief = belief @ [[0.7, 0.3], [0.3, 0.7]] if step else belief
        belief = belief * ([0.2, 0.9] if umbrella else [0.8, 0.1])
        total, belief = total + np.log(belief.sum()), belief / belief.sum()
    network = pgmdsl.loads(WEATHER).ground(Time={"t": np.arange(5000), "Umbrella": seen})
    assert network.query("loglik()").result == pytest.approx(total)
    assert network.query("P(Rain(4999))").result["true"] == pytest.approx(belief[1])


def test_fields_of_slices_and_factors_that_span_them():
    text = """class Time { pull: Real = 0 }
        plate t: Time { attribute Up(t): Bool; feature t.pull * Up(t) }
        plate t: Time where not first(t) { constraint Up(t) == Up(t - 1) }"""
    assert ask(text, "E(Up(3))", Time={"id": [1, 4], "pull": [1, 2]}) == pytest.approx(1 / (1 + np.exp(-3)))


def test_the_template_proves_a_lagged_cycle_harmless():
    model = pgmdsl.loads(WEATHER)
    assert dict(model.dependency_graph().edges) == {
        ("Rain", "Rain"): {"lagged": True},
        ("Rain", "Umbrella"): {"lagged": False},
    }
    loop = "attribute S: Bool = any(X(t) for t: Time)\nplate t: Time { attribute X(t): Bool = first(t) and S }"
    assert "cycle" in failure(loop, steps=2)
