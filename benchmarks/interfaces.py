"""Every kind of query and every command, through Python, the command line and the REPL, at three sizes."""

import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from timing import PGM, header, once, row

import pgmdsl

SIZES = (20, 20_000, 200_000)
MODELS = {
    "homes": """
class Home
class Person { home: Home }
param risk[Bool]: Prob = [0.02, 0.5]
plate h: Home { attribute Damp(h): Bool ~ Bernoulli(0.2) }
plate p: Person {
  attribute Ill(p): Bool ~ Bernoulli(risk[Damp(p.home)])
  attribute Cough(p): Bool ~ Bernoulli(if Ill(p) then 0.9 else 0.1)
}
plate h: Home { attribute Visited(h): Bool = any(Ill(p) for p: Person where p.home == h) }
""",
    "towns": """
class Town { end: Time }
plate p: Town, t: Time where t <= p.end {
  attribute Rain(p, t): Bool ~ Bernoulli(if first(t) then 0.5 else if Rain(p, t - 1) then 0.7 else 0.3)
  attribute Umbrella(p, t): Bool ~ Bernoulli(if Rain(p, t) then 0.9 else 0.2)
}
""",
    "schools": """
class School
class Pupil { school: School }
attribute Mean: Real ~ Normal(50, sd: 20)
plate s: School { attribute Effect(s): Real ~ Normal(0, sd: 5) }
plate p: Pupil { attribute Mark(p): Real ~ Normal(Mean + Effect(p.school), sd: 10) }
""",
}
QUERIES = [
    ("homes", "P(Ill(1))"),
    ("homes", "P(Ill)"),
    ("homes", "P(Ill(1), Ill(2) | do(Damp(0) = true))"),
    ("homes", "E(count(Ill(p) for p: Person))"),
    ("homes", "map()"),
    ("homes", "loglik()"),
    ("homes", "entropy()"),
    ("homes", "information(Ill(1); Ill(2))"),
    ("homes", "independent(Ill(1); Ill(9) | Cough)"),
    ("homes", "blanket(Ill(1))"),
    ("towns", "P(Rain)"),
    ("towns", "filter(Rain)"),
    ("schools", "P(Effect)"),
]
# Each has its words on the command line, its line in the REPL if there is one, and its call in Python.
COMMANDS: list[tuple[str, str | None, Callable[[pgmdsl.Model, Path], object]]] = [
    ("check", "", lambda model, data: model.ground(data)),
    ("compile", ":show", lambda model, data: model.ground(data).summary()),
    ("compile -o out.bif", ":export out.bif", lambda model, data: model.ground(data).export(data.parent / "out.bif")),
    ("query -q P(Ill) --json", None, lambda model, data: model.ground(data).query("P(Ill)").result),
    ("query -q P(Ill) -o out.csv", None, lambda model, data: model.ground(data).query("P(Ill)").to_frame()),
    ("sample -o out.csv", None, lambda model, data: model.ground(data).sample().to_frame()),
    ("sample -o out.parquet", None, lambda model, data: model.ground(data).sample().to_frame()),
    (
        "draw --around Ill(1) -o out.dot",
        ":draw network Ill(1) out.dot",
        lambda model, data: model.ground(data).draw(around="Ill(1)").dot,
    ),
    ("fit -o out.pgm", None, lambda model, data: model.fit(data)),
    ("score --target Cough", None, lambda model, data: model.ground(data).score("Cough")),
    (
        "analyze separator Ill(1);Ill(2)",
        ":analyze separator Ill(1); Ill(2)",
        lambda model, data: model.ground(data).analyze().separator("Ill(1); Ill(2)"),
    ),
]


def _write(scratch: Path, size: int) -> None:
    """`size` is the number of people, of days in all towns, or of pupils."""
    rng, ids = np.random.default_rng(size), np.arange(size)
    town, day = np.divmod(ids, 20)
    tables = {
        "homes/Home": {"id": ids[: size // 4]},
        "homes/Person": {"id": ids, "home": ids // 4, "Cough": rng.random(size) < 0.2},
        "towns/Town": {"id": town[::20], "end": day[19::20]},
        "towns/Umbrella": {"town": town, "day": day, "seen": rng.random(size) < 0.5},
        "schools/School": {"id": ids[: size // 10]},
        "schools/Pupil": {"id": ids, "school": ids // 10, "Mark": rng.normal(55, 11, size)},
    }
    for name, columns in tables.items():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame(columns).write_csv(scratch / f"{name}.csv")
    for name, text in MODELS.items():
        (scratch / f"{name}.pgm").write_text(text, encoding="utf-8")


def _seconds(folder: Path, name: str, words: list[str], typed: str | None, call: Callable[..., object]) -> str:
    def in_python() -> None:
        call(pgmdsl.load(folder / f"{name}.pgm"), folder / name)

    def process(command: str, *more: str, text: str = "") -> float:
        line = [PGM, command, f"{name}.pgm", name, *more]
        return once(
            lambda: subprocess.run(line, input=text.encode(), cwd=folder, check=True, stdout=subprocess.DEVNULL)
        )

    times = [
        min(once(in_python), once(in_python)),
        process(*words),
        *([] if typed is None else [process("repl", text=typed)]),
    ]
    return " / ".join(f"{each:.2g}" if each >= 0.01 else f"{each:.3f}" for each in times)


def run(_: Path, scratch: Path) -> None:
    folders = [scratch / str(size) for size in SIZES]
    for folder, size in zip(folders, SIZES):
        _write(folder, size)
    header("Seconds: Python / `pgm` / REPL", *(f"{size:,} rows" for size in SIZES))
    for name, text in QUERIES:

        def ask(model: pgmdsl.Model, data: Path, text: str = text) -> object:
            return model.ground(data).query(text)

        label = f"{name}: `{text}`".replace("|", "\\|")
        row(label, *(_seconds(folder, name, ["query", "-q", text], text, ask) for folder in folders))
    for words, typed, call in COMMANDS:
        row(f"homes: `pgm {words}`", *(_seconds(folder, "homes", words.split(), typed, call) for folder in folders))
