"""Time pgmdsl beside its peers, and print Markdown tables. Run it when the machine is otherwise idle."""

from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

JOBS = (
    "startup",
    "university",
    "networks",
    "pedigree",
    "readers",
    "interactive",
    "diagnosis",
    "interfaces",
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

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data that docs/benchmarks.md describes")
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(JOBS)} (default: all)")
    options = parser.parse_args()
    for job in options.jobs or JOBS:
        with TemporaryDirectory() as scratch:
            import_module(job).run(options.data.resolve(), Path(scratch))
