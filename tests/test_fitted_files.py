"""The `set` statements that a fit writes: a stored format."""

import json

import numpy as np
import polars as pl
import pytest
from support import ask, failure, write

import pgmdsl
from pgmdsl.cli.main import main

WORDS = """
class Word; type Tone = {`<5`, `if`, and}
param rate[Word]: Prob; param tone[Word]: Dist(Tone); param w: Real = 2
plate x: Word { attribute Seen(x): Bool ~ Bernoulli(rate[x] / w * 2); attribute Said(x): Tone ~ tone[x] }
"""
ODD = ["007", "7", "-3", "1.5", "O'Brien", "a b", "if", "none", "true", "w", "rate", "é", "a;b", "#", "1e5", "%s", "x]"]


@pytest.mark.parametrize("ids", [[*ODD, "back`tick", 'q"\\'], [*ODD[:-5], *map("w{}".format, range(40))]])
def test_any_id_loads_back_to_the_same_values(ids, tmp_path):
    tones = (["<5", "if", "and"] * len(ids))[: len(ids)]
    frame = pl.DataFrame({"id": ids, "Seen": np.arange(len(ids)) % 2 == 0, "Said": tones})
    fitted = pgmdsl.loads(WORDS).fit(Word=frame, fix="w", prior=0.7)
    fitted.save(tmp_path / "fitted.pgm")
    (tmp_path / "model.pgm").write_text(WORDS)
    network = pgmdsl.load(tmp_path / "model.pgm", tmp_path / "fitted.pgm").ground(Word=frame.select("id"))
    assert network.marginals().array("Seen")[:, 1] == pytest.approx(fitted.values["rate"], abs=1e-15)
    assert network.marginals().array("Said") == pytest.approx(fitted.values["tone"], abs=1e-14)
    assert fitted.to_frame("rate").rows() == list(zip(ids, fitted.values["rate"]))


def test_a_file_of_the_first_release_still_loads_on_other_objects():
    stored = """# Written by `pgm fit`. Load it after the model.
set rate = 0.5
set rate[old] = 0.25
set rate[`a b`] = 1e-05
set tone = {`<5`: 0.333333333333333, `if`: 0.333333333333333, and: 0.333333333333333}
set tone[old] = {`<5`: 0, `if`: 0.75, and: 0.25}
"""
    text = f"{WORDS}skeleton {{ Word: old, new }}\n{stored}"
    assert [each["true"] for each in ask(text, "P(Seen)").values()] == [0.25, 0.5]
    assert ask(text, "P(Said(old))")["if"] == 0.75


def many(last="0.5", middle="set rate[60] = 0.5"):
    lines = [middle if number == 60 else f"set rate[{number}] = {number / 200}" for number in range(100)]
    return "\n".join([WORDS, "skeleton { Word: 0..99 }; set tone = [1, 0, 0]", *lines, f"set rate[3] = {last}", ""])


def test_a_long_run_of_lines_means_what_each_line_does():
    assert ask(many(last="0.25\n  + 0.5"), "E(rate[3] + 10 * rate[50])") == 3.25
    assert ask(many(middle="set rate[60] = 1 / 8"), "E(rate[60] + rate[50])") == 0.375
    assert ask(many(middle="set rate[60] = 0.5; set w = 4"), "E(w)") == 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("set rate[60] = 1.5", "1.5 is not between 0 and 1"),
        ("set rate[sixty] = 0.5", "there is no Word `sixty`"),
        ("set rate[60, 1] = 0.5", "fewer indices"),
        ("set rate[60] = = 5", "error"),
    ],
)
def test_a_mistake_in_a_long_run_names_its_line(line, message):
    text = many(middle=line)
    found = failure(text)
    assert message in found and f"<model>:{text.splitlines().index(line) + 1}:" in found


def test_the_command_replaces_its_own_output_and_no_other_input(tmp_path, capsys):
    model, fitted = tmp_path / "model.pgm", tmp_path / "fitted.pgm"
    model.write_text("class Coin; param p: Prob; plate c: Coin { attribute Heads(c): Bool ~ Bernoulli(p) }")
    data = str(write(tmp_path, Coin="id,Heads\n1,yes\n2,yes\n3,no\n") / "Coin.csv")
    assert main(["fit", str(model), data, "-o", str(fitted), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["converged"] and fitted.read_text().endswith("set p = 0.6\n")
    assert main(["fit", str(model), str(fitted), data, "--prior", "3.5", "-o", str(fitted)]) == 0
    for options in (["-o", str(model)], ["--prior", "-1", "-o", str(fitted)]):
        assert main(["fit", str(model), data, *options]) == 1
    assert fitted.read_text().endswith("set p = 0.55\n") and model.read_text().startswith("class")
