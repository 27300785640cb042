"""The cell magic and the lexer."""

import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell
from pygments.lexers import get_lexer_by_name
from pygments.token import Error, Keyword, Name
from support import ROOT, UNIVERSITY

import pgmdsl


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "pgmdsl")
    yield shell
    InteractiveShell.clear_instance()


def test_a_cell_is_ground_on_frames_and_shows_its_answers(shell, capsys):
    shell.user_ns["grades"] = pd.DataFrame({"student": ["ann"], "course": ["cs"], "Grade": ["C"]})
    assert shell.run_cell(f"%%pgm --as net Takes=grades\n{UNIVERSITY}\nquery P(Smart(ann))").success
    assert "true   0.0789" in capsys.readouterr().out
    assert isinstance(shell.user_ns["net"], pgmdsl.Network)


def test_a_cell_with_no_queries_gives_its_model_which_displays_as_a_picture(shell):
    shown, _ = shell.display_formatter.format(shell.run_cell(f"%%pgm\n{UNIVERSITY}").result)
    assert "Grade(s, c)" in shown["image/svg+xml"]


def test_a_stationary_distribution_needs_no_steps(shell, capsys):
    chain = "plate t: Time { attribute X(t): Bool ~ Bernoulli(if not first(t) and X(t - 1) then 0.7 else 0.1) }"
    assert shell.run_cell(f"%%pgm\n{chain}\nquery stationary(X)").success
    assert "true   0.2500" in capsys.readouterr().out


def test_an_error_shows_the_cell_and_no_traceback(shell, capsys):
    assert not shell.run_cell("%%pgm\nattribute X: Bol").success
    printed = capsys.readouterr().out
    assert "<cell>:2:14: error" in printed
    assert "pgmdsl/" not in printed


def test_the_lexer_is_registered_and_reads_every_example():
    lexer = get_lexer_by_name("pgm")
    assert [kind for kind, _ in lexer.get_tokens("attribute `if`")][:3:2] == [Keyword, Name]
    for path in (ROOT / "examples").rglob("*.pgm"):
        assert Error not in {kind for kind, _ in lexer.get_tokens(path.read_text(encoding="utf-8"))}
