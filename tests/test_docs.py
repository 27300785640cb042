"""Each page's snippets run in order, in one folder, and print what they show. `...` stands for any text.

A word after a fence's language is the name of a file, which later snippets on the page may read.
"""

import doctest
import gzip
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, write

import pgmdsl
from pgmdsl.cli.main import main

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [*MANUAL, *sorted((ROOT / "examples").rglob("*.md"))]
FENCE = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# How the fences start that need an editor or the benchmarks' data, and the diagram of the design.
NOT_RUN = ("(cd grammar/vscode", "vim.filetype", "uv run --group peers", ".pgm ─")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def read(page):
    return page.read_text(encoding="utf-8")


def run_program(text):
    model = pgmdsl.loads(text)
    assert not model.warnings
    for query in model.queries:
        assert model.ground().query(query).result != {}


def run_commands(transcript):
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for entry in f"\n{transcript}".split("\n$ ")[1:]:
        command, _, shown = entry.removeprefix("uv run ").partition("\n")
        done = subprocess.run(command, shell=True, capture_output=True, encoding="utf-8", env=environment)
        fails = "error: " in shown
        assert done.returncode == int(fails), done.stderr
        printed = (done.stderr if fails else done.stdout).strip()
        assert doctest.OutputChecker().check_output(shown.strip(), printed, doctest.ELLIPSIS), printed


def run_session(text, names):
    session = doctest.DocTestParser().get_doctest(text, names, "", "", 0)
    assert doctest.DocTestRunner().run(session, clear_globs=False).failed == 0
    names.update(session.globs)


@each_page
def test_every_snippet_runs(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    fences = FENCE.findall(read(page))
    assert 2 * len(fences) == read(page).count("```")
    names = {}
    for language, file, text in fences:
        if file:
            Path(file).write_text(text, encoding="utf-8")
        if language == "pgm":
            run_program(text)
        elif language == "console":
            run_commands(text)
        elif language == "pycon":
            run_session(text, names)
        else:
            assert file or text.lstrip().startswith(NOT_RUN), text


@pytest.mark.parametrize(
    ("name", "part", "parts", "labels"),
    [
        ("cora", "fold", ("0", "1"), ("Theory", "Case_Based")),
        ("webkb", "site", ("texas", "cornell"), ("staff", "course")),
    ],
)
def test_a_recipe_labels_an_item_by_its_words(name, part, parts, labels, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = str(shutil.copy(ROOT / f"docs/recipes/{name}.pgm", tmp_path))
    (test, train), (like, unlike) = parts, labels
    items = f"id,label,{part}\na,{like},{train}\nb,{unlike},{train}\nc,{unlike},{test}\n"
    write(tmp_path, items=items, links="source,target\na,b\n")
    Path("words.csv.gz").write_bytes(gzip.compress(b"id,word\na,one\nb,two\nc,one\n"))
    assert main(["fit", recipe, "--set", f"test={test}", "-o", "fitted.pgm"]) == 0
    assert main(["query", recipe, "fitted.pgm", "--set", f"test={test}", "-o", "out.csv"]) == 0
    assert read(Path("out.csv")).split()[1].endswith(like)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r'(?:\]\(|src=")([\w./-]*)(?:#([\w-]+))?[)"]', read(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_pages_that_messages_name_exist():
    named = {page for source in (ROOT / "pgmdsl").rglob("*.py") for page in re.findall(r"docs/\w+\.md", read(source))}
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in MANUAL[1:] if f"(docs/{page.name})" not in read(MANUAL[0])] == []


@pytest.mark.parametrize("command", ["check", "compile", "query", "sample", "draw", "fit", "score", "repl", "fmt"])
def test_every_option_is_documented(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    options = set(re.findall(r"--[a-z-]+", capsys.readouterr().out)) - {"--help"}
    assert options - set(re.findall(r"--[a-z-]+", "".join(map(read, MANUAL)))) == set()
