"""The `pgm` command."""

import io
import json
import subprocess
import sys

import polars as pl
import pytest
from support import ROOT, UNIVERSITY, write

from pgmdsl.cli.main import main
from pgmdsl.files import replacing

EXAMPLE = [str(ROOT / "examples/university/university.pgm"), str(ROOT / "examples/university/data")]


def test_json_has_the_files_queries_first(capsys):
    assert main(["query", EXAMPLE[0], "-q", "logZ()", EXAMPLE[1], "--json"]) == 0
    answers = json.loads(capsys.readouterr().out)
    assert [answer["query"] for answer in answers] == ["P(Smart)", "P(Grade(george, logic))", "logZ()"]
    assert answers[-1] == {"query": "logZ()", "method": "junction tree", "exact": True, "result": 0}


def test_check_finds_the_unknown_objects_of_every_query(tmp_path, capsys):
    write(tmp_path, Takes="student,course\nann,cs\n")
    (tmp_path / "m.pgm").write_text(UNIVERSITY + "query P(Smart(bob))\nquery P(Smart(ann))\nquery P(Hard(art))")
    assert main(["check", str(tmp_path / "m.pgm"), str(tmp_path / "Takes.csv")]) == 1
    said = capsys.readouterr().err
    assert "there is no Student `bob`" in said and "there is no Course `art`" in said and "2 errors" in said


def test_compile_as_json(capsys):
    assert main(["compile", *EXAMPLE, "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["kind"], summary["dynamic"], summary["variables"]) == ("bayesian", False, 22)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["check", "nowhere.pgm"], "there is no file nowhere.pgm"),
        (["query", *EXAMPLE, "-q", "P(Smrt)", "-q", "Q(X)"], "2 errors"),
        (["query", *EXAMPLE, "--set", "w=1"], "--set:1:5: error: no const or param named `w`"),
        (["query", *EXAMPLE, "--memory", "lots"], "not an amount of memory"),
        (["query", *EXAMPLE, "--method", "exakt"], "did you mean `exact`?"),
        (["query", *EXAMPLE, "--steps", "3"], "the model has no Time"),
        (["query", *EXAMPLE, "-o", "answers.xlsx"], "cannot tell the format"),
        (["query", EXAMPLE[1]], "no model"),
        (["query", *EXAMPLE, "P(Smart)"], "needs `-q` before it"),
        (["query", *EXAMPLE, "-q", "Smart"], "write `P(Smart)`"),
    ],
)
def test_errors_exit_with_1_and_print_nothing_else(words, message, capsys):
    assert main(words) == 1
    printed = capsys.readouterr()
    assert message in printed.err
    assert printed.out == ""


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_output_tables_keep_users_text_as_text(name, tmp_path):
    (tmp_path / "model.pgm").write_text(UNIVERSITY)
    write(tmp_path, Student='id\n=1+1\n-7\n"a,""b"""\n')
    words = ["query", str(tmp_path / "model.pgm"), str(tmp_path / "Student.csv"), "-q", "P(Smart)"]
    assert main([*words, "-o", str(tmp_path / name)]) == 0
    frame = pl.read_csv(tmp_path / name) if name == "out.csv" else pl.read_parquet(tmp_path / name)
    assert frame["s"].to_list() == ["'=1+1" if name == "out.csv" else "=1+1", "-7", 'a,"b"']
    assert frame["true"].to_list() == pytest.approx([0.3] * 3)


@pytest.mark.parametrize("words", [["query", "-q", "logZ()"], ["sample"], ["compile"]])
def test_a_file_that_the_model_reads_is_not_overwritten(words, tmp_path, capsys):
    (tmp_path / "model.pgm").write_text('import "base.pgm"\nload "ids.csv" { Student: id }')
    (tmp_path / "base.pgm").write_text(UNIVERSITY)
    write(tmp_path, ids="id\nann\n")
    output = tmp_path / ("base.pgm" if words == ["compile"] else "ids.csv")
    before = output.read_bytes()
    assert main([*words, str(tmp_path / "model.pgm"), "-o", str(output)]) == 1
    assert "among the inputs" in capsys.readouterr().err
    assert output.read_bytes() == before


def test_samples_keep_users_text_as_text_and_a_table_has_a_limit(tmp_path, capsys, monkeypatch):
    (tmp_path / "model.pgm").write_text("plate i: 1..2 { attribute `=X`(i): {`+a`, `-1`} ~ [i - 1, 2 - i] }")
    assert main(["sample", str(tmp_path / "model.pgm")]) == 0
    assert capsys.readouterr().out == "'=X(1),'=X(2)\n-1,'+a\n"
    monkeypatch.setattr("pgmdsl.api.writing.MOST_COLUMNS", 1)
    assert main(["sample", str(tmp_path / "model.pgm")]) == 1
    assert "name a folder" in capsys.readouterr().err


def test_a_terminal_that_is_not_utf_8_gets_bars_in_ascii(monkeypatch):
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(terminal := Terminal(), "latin-1"))
    assert main(["query", *EXAMPLE]) == 0
    assert b"0.9304 #########" in terminal.getvalue()


def test_several_answers_are_stacked_in_one_table(tmp_path):
    assert main(["query", *EXAMPLE, "-o", str(tmp_path / "out.csv")]) == 0
    assert pl.read_csv(tmp_path / "out.csv")["query"].to_list() == ["P(Smart)"] * 4 + ["P(Grade(george, logic))"] * 3


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "out.csv") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


@pytest.mark.parametrize(
    ("files", "unwanted"),
    [(EXAMPLE, {"numba", "networkx", "rich"}), ([str(ROOT / "examples/student/student.pgm")], {"numba", "polars"})],
)
def test_small_jobs_do_not_import_what_is_slow_to_start(files, unwanted, tmp_path):
    script = f"import sys; from pgmdsl.cli.main import main; main({['query', *files]!r}); print(*sys.modules)"
    (tmp_path / "blocked").write_text("a file where the cache folder should be")
    environment = {"XDG_CACHE_HOME": str(tmp_path / "blocked")}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8", env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    assert not unwanted & set(done.stdout.split())


def test_closed_streams_are_no_fault(monkeypatch):
    for name in ("stdin", "stdout", "stderr"):
        monkeypatch.setattr(sys, name, None)
    assert main(["query", *EXAMPLE]) == main(["repl"]) == 0
