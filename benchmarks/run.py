"""Time pgmdsl beside its peers, and print Markdown tables. Run it when the machine is otherwise idle."""

import multiprocessing
import re
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import timing

from pgmdsl.files import replacing

PAGE = timing.ROOT / "docs/benchmarks.md"

JOBS = (
    "startup",
    "university",
    "networks",
    "pedigree",
    "readers",
    "interactive",
    "diagnosis",
    "interfaces",
    "sources",
    "uai",
    "posteriors",
    "smokers",
    "lifted",
    "chains",
    "kalman",
    "structure",
    "cases",
    "information",
    "gaussian",
    "learning",
)


def run_job(job: str, data: Path, is_written: bool) -> None:
    with TemporaryDirectory() as scratch:
        import_module(job).run(data, Path(scratch))
    if is_written:
        page = PAGE.read_text(encoding="utf-8")
        for table in timing.TABLES:
            page = with_table(page, table)
        with replacing(PAGE) as path:
            path.write_text(page, encoding="utf-8")


def with_table(page: str, table: list[str]) -> str:
    """Replace the table that has the same first heading, or add this one at the end."""
    text, first_heading = "\n".join(table) + "\n", table[0].split(" | ")[0]
    old = re.search(rf"(?<=\n\n){re.escape(first_heading)} \|.*\n(\|.*\n)+", page)
    return page[: old.start()] + text + page[old.end() :] if old else f"{page}\n{text}"


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data that docs/benchmarks.md describes")
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(JOBS)} (default: all)")
    parser.add_argument("--write", action="store_true", help="also put the tables in docs/benchmarks.md")
    options = parser.parse_intermixed_args()
    failed = []
    for job in options.jobs or JOBS:
        # A process for each job, so that none gains from what another has loaded.
        arguments = job, options.data.resolve(), options.write
        process = multiprocessing.get_context("spawn").Process(target=run_job, args=arguments)
        process.start()
        process.join()
        failed += [job] if process.exitcode else []
    raise SystemExit(f"failed: {', '.join(failed)}" if failed else 0)
