"""Short ways to run a program in a test."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import pgmdsl

ROOT = Path(__file__).resolve().parent.parent
UNIVERSITY = (ROOT / "examples/university/university.pgm").read_text(encoding="utf-8").split("query")[0]


def ask(text, query, *paths, **tables):
    return pgmdsl.loads(text).ground(*paths, **tables).query(query).result


def chance(text, event, *paths, **tables):
    return ask(text, f"P({event})", *paths, **tables)["true"]


def failure(text, query="logZ()", *paths, **tables):
    """The errors that loading, grounding or querying gives, as text."""
    with pytest.raises(pgmdsl.PgmError) as raised:
        ask(text, query, *paths, **tables)
    assert all(each.hint for each in raised.value.diagnostics)
    return str(raised.value)


def write(folder, **tables):
    """Each table as NAME.csv, byte for byte."""
    for name, content in tables.items():
        (folder / f"{name}.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def in_a_process(script, folder, **variables):
    """The words that a script prints. It can import from the folder."""
    paths = os.pathsep.join(map(str, [folder, ROOT / "tests", ROOT]))
    settings = {"PYTHONPATH": paths, "PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": "", **variables}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=True).stdout.split()
