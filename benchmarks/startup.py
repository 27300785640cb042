"""The README's example as a whole process, and the first runs of larger jobs, which compile kernels."""

import re
import sys
from pathlib import Path

import university
from timing import PGM, ROOT, duration, header, ratio, row, whole_processes

WEATHER = """
plate t: Time {
  attribute Rain(t): Bool ~ Bernoulli(if first(t) then 0.5 else if Rain(t - 1) then 0.7 else 0.3)
  attribute Umbrella(t): Bool ~ Bernoulli(if Rain(t) then 0.9 else 0.2)
}
observe Umbrella(0) = true; observe Umbrella(99999) = false
"""


def without_cache(command: list[str], scratch: Path) -> list[str]:
    return ["sh", "-c", f'XDG_CACHE_HOME=$(mktemp -d -p {scratch}) NUMBA_CACHE_DIR= exec "$@"', "sh", *command]


def large_jobs(data: Path, scratch: Path) -> dict[str, list[object]]:
    students, weather = scratch / "students.pgm", scratch / "weather.pgm"
    students.write_text(re.sub(r"(?m)^query .*", "", university.MODEL.read_text(encoding="utf-8")), encoding="utf-8")
    weather.write_text(WEATHER, encoding="utf-8")
    return {
        "diabetes, `P(bg_24)`": [data / "networks/diabetes.bif.gz", "-q", "P(bg_24)"],
        "10,000 students, `P(Smart)`": [students, university.write_tables(scratch / "data", 10_000), "-q", "P(Smart)"],
        "100,000 slices, `P(Rain)`": [weather, "-q", "P(Rain)"],
    }


def run(data: Path, scratch: Path) -> None:
    example = [PGM, "query", str(university.MODEL), str(ROOT / "examples/university/data")]
    imports = [sys.executable, "-c", "import numpy, lark"]
    floor, usual, first = whole_processes(imports, example, without_cache(example, scratch), runs=15)
    header("README example, whole process", "pgmdsl", "`import numpy, lark`", "times as long")
    row("usual run", duration(usual), duration(floor), ratio(usual, floor))
    row("first run, with an empty cache", duration(first), duration(floor), ratio(first, floor))
    header("Whole process", "usual run", "first run, with an empty cache", "that over the README example's usual run")
    for name, arguments in large_jobs(data, scratch).items():
        job = [PGM, "query", *map(str, arguments)]
        small, later, first = whole_processes(example, job, without_cache(job, scratch), runs=2)
        row(name, duration(later), duration(first), ratio(first, small))
