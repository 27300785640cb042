"""The conversions and measures through the command line."""

import json

import pytest
from support import ROOT

import pgmdsl
from pgmdsl.cli.main import main

STUDENT = str(ROOT / "examples/student/student.pgm")
NETWORKS = {
    "moral": [],
    "factor-graph": [],
    "cliques": [],
    "triangulate": ["Grade, Difficulty, Intelligence, HighScore, StrongLetter"],
    "bayesian": ["StrongLetter, HighScore, Grade, Intelligence, Difficulty"],
    "reduce": [],
    "cpd": ["Grade", "--form", "rules"],
    "log-linear": [],
    "canonical": ["Grade = B"],
}
ANSWERS = {
    "entropy": (["Grade | Intelligence"], lambda each: each.entropy("Grade | Intelligence")),
    "information": (["Grade; HighScore"], lambda each: each.information("Grade; HighScore")),
    "relative-entropy": ([STUDENT, "--of", "Grade"], lambda each: each.relative_entropy(STUDENT, "Grade")),
    "distance": ([STUDENT], lambda each: each.distance(STUDENT)),
    "rank": (["Grade", "--among", "HighScore, Difficulty"], lambda each: each.rank("Grade", "HighScore, Difficulty")),
    "huffman": (["Grade"], lambda each: each.huffman("Grade")),
    "family": ([], lambda each: each.family()),
}


@pytest.mark.parametrize("task", NETWORKS)
def test_a_conversion_is_saved_and_drawn(task, tmp_path):
    for name in ("saved.pgm", "drawn.dot"):
        assert main(["analyze", STUDENT, task, *NETWORKS[task], "-o", str(tmp_path / name)]) == 0
    assert "StrongLetter" in (tmp_path / "drawn.dot").read_text(encoding="utf-8")
    assert pgmdsl.analyze(STUDENT).distance(tmp_path / "saved.pgm").result["L1"] < 1e-12


@pytest.mark.parametrize("task", ANSWERS)
def test_the_command_gives_what_python_gives(task, tmp_path, capsys):
    words, call = ANSWERS[task]
    assert main(["analyze", STUDENT, task, *words, "--json", "-o", str(tmp_path / "answer.csv")]) == 0
    answer = call(pgmdsl.analyze(STUDENT))
    assert json.loads(capsys.readouterr().out)["result"] == answer.result
    assert len((tmp_path / "answer.csv").read_text(encoding="utf-8").splitlines()) == answer.to_frame().height + 1
