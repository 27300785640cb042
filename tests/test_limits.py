"""Input past a limit, damaged input, failed writes, and a cache that cannot be written."""

import gzip
import random
import re
from contextlib import suppress

import pytest
from support import ROOT, failure

import pgmdsl
from pgmdsl import files, limits
from pgmdsl.diagnostics import Source
from pgmdsl.editor.formatting import formatted

STUDENT = ROOT / "examples/student/student.pgm"
DEEP = 2_000
ODD_WORDS = ("", "0", "-1", "1e999", "9" * 30, "nan", '""', "é", "\0", "none", "_", "(", "}", "[]", ",", "\n", "1..0")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("const a = " + "[" * DEEP + "1" + "]" * DEEP, "1:161: error: this bracket nests", id="lists"),
        pytest.param("component {\n" * DEEP + "}\n" * DEEP, "151:11: error: this bracket nests", id="blocks"),
        pytest.param("attribute X: Bool\nobserve X" + "(a)" * DEEP, "chains more than 150", id="calls"),
        pytest.param("attribute X: Bool\nobserve " + "not " * DEEP + "X", "nests past 120", id="operators"),
        pytest.param(
            "".join(f"type T{i} = T{i + 1}\n" for i in range(DEEP)) + "attribute X: T0", "too long a chain", id="types"
        ),
        pytest.param('import "\0"', "unexpected character", id="NUL"),
        pytest.param("param g[0..999999]: Dist(0..999999)", "the limit is 33,554,432", id="cells"),
    ],
)
def test_source_past_a_limit(text, message):
    assert message in failure(text)


def test_a_source_file_that_is_too_large_is_not_read(tmp_path):
    with (tmp_path / "large.pgm").open("wb") as file:
        file.truncate(limits.MOST_SOURCE_BYTES + 1)
    with pytest.raises(pgmdsl.PgmError, match="larger than the limit of 50 MB"):
        pgmdsl.load(tmp_path / "large.pgm")


@pytest.mark.parametrize("name", ["a.pgm.gz", "a.bif.gz", "a.xdsl.gz", "P.csv.gz"])
def test_gzip_that_unpacks_hugely(name, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "UNPACKED_BYTES_ALWAYS_READ", 1_000_000)
    (tmp_path / name).write_bytes(gzip.compress(b" " * 1_000_000) * 1000)
    monkeypatch.setattr(files, "MOST_GZIP_RATIO", 2)
    assert "unpacked, is larger than the limit of 2 MB" in failure(f'class P\nimport "{tmp_path / name}"')


def test_a_small_table_that_stands_for_too_many_cells(tmp_path):
    (tmp_path / "P.csv").write_text(",".join(f"c{i}" for i in range(20_000)) + "\n" * 60_000)
    assert "has 60,000 rows of 20,000 columns; the limit" in failure("class P", "logZ()", tmp_path)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_text_that_is_not_utf8(encoding, tmp_path):
    for name, text in (("P.csv", "id\nZoë\n"), ("a.pgm", "class Zoë\n"), ("a.bif", "network Zoë {}")):
        (tmp_path / name).write_bytes(text.encode(encoding))
        assert "is not UTF-8 text" in failure(f'class P\nimport "{tmp_path / name}"')


def mutated(text, rng):
    words = re.findall(r"\d+\.\d+|\w+|\s+|\W", text)
    for _ in range(rng.randint(1, 2)):
        words[rng.randrange(len(words))] = rng.choice(rng.choice([words, ODD_WORDS]))
    return "".join(words)


@pytest.mark.parametrize("ending", ["pgm", "bif", "xmlbif", "net", "xdsl", "uai"])
def test_a_damaged_file_is_read_or_refused(ending, tmp_path):
    path, rng, refused = tmp_path / f"a.{ending}", random.Random(ending), 0
    pgmdsl.load(STUDENT).ground().export(path)
    sound = path.read_text(encoding="utf-8")
    for _ in range(80):
        path.write_text(text := mutated(sound, rng), encoding="utf-8")
        try:
            pgmdsl.load(path).ground()
            if ending == "pgm":
                assert formatted(Source("", neat := formatted(Source("", text)))) == neat
        except pgmdsl.PgmError as refusal:
            assert path.name in str(refusal)
            refused += 1
    assert 20 < refused < 80


@pytest.mark.parametrize("cause", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_write_that_does_not_finish_leaves_the_old_file(cause, tmp_path):
    (path := tmp_path / "a.csv").write_text("old")
    with suppress(KeyboardInterrupt, pgmdsl.PgmError), files.replacing(path) as scratch:
        scratch.write_text("half")
        raise cause
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path):
    path, link = tmp_path / ("a" * 250), tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    with files.replacing(link) as scratch:
        scratch.write_text("new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (True, "new", 0o600)
