"""Answers and samples to CSV and Parquet files."""

import sys
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from pgmdsl.api.answer import Answer
from pgmdsl.diagnostics import error
from pgmdsl.files import TABLE_FORMATS, format_of, replacing
from pgmdsl.query.samples import Samples

_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def write_answers(answers: Sequence[Answer], path: Path) -> int:
    """Write one table, and return its number of rows. Several answers are stacked, each row with its query."""
    frames = [answer.to_frame() for answer in answers]
    if len(frames) > 1:
        label = "query" + "_" * any("query" in frame.columns for frame in frames)
        labelled = [frame.select(pl.lit(each.query).alias(label), pl.all()) for each, frame in zip(answers, frames)]
        frames = [pl.concat(labelled, how="diagonal_relaxed")]
    _write(frames[0], path)
    return frames[0].height


def write_samples(samples: Samples, count: int, path: Path | None) -> None:
    """A table gets a row for each sample. A folder gets a table for each attribute, in a subfolder for each sample."""
    if path is None:
        sys.stdout.write(as_plain_text(samples.to_frame()).write_csv())
    elif path.suffix.lower() in TABLE_FORMATS:
        _write(samples.to_frame(), path)
    elif path.suffix or (path.exists() and (not path.is_dir() or any(path.iterdir()))):
        hint = f"name a new or empty folder, or a table that ends in {', '.join(TABLE_FORMATS)}"
        raise error(None, f"samples cannot be written to {path}", hint)
    else:
        with replacing(path) as scratch:
            for sample in range(count):
                folder = scratch / f"{sample + 1:0{len(str(count))}}" if count > 1 else scratch
                folder.mkdir(parents=True)
                for name, table in samples.tables(sample).items():
                    _write_for_loading(table, folder, name)


def _write_for_loading(table: pl.DataFrame, folder: Path, name: str) -> None:
    """Parquet, where CSV would have to alter an id to keep it from running as a formula."""
    if Path(name).name != name or name.startswith("."):
        raise error(None, f"`{name}` cannot be the name of a file", "write the samples to one table")
    if as_plain_text(table).equals(table):
        table.write_csv(folder / f"{name}.csv")
    else:
        _write_parquet(table, folder / f"{name}.parquet")


def _write_parquet(frame: pl.DataFrame, path: Path) -> None:
    """polars reports a full disk as a fault of its own."""
    try:
        frame.write_parquet(path)
    except pl.exceptions.ComputeError as cause:
        raise OSError(str(cause).rpartition("IO error: ")[2]) from None


def _write(frame: pl.DataFrame, path: Path) -> None:
    with replacing(path) as scratch:
        if format_of(path) == ".parquet":
            _write_parquet(frame, scratch)
        else:
            as_plain_text(frame).write_csv(scratch, separator="\t" if format_of(path) == ".tsv" else ",")


def as_plain_text(frame: pl.DataFrame) -> pl.DataFrame:
    """An apostrophe before text that a spreadsheet would run as a formula."""

    def guarded(cells: pl.Series) -> pl.Series:
        if isinstance(cells.dtype, pl.Enum) and cells.dtype.categories.str.contains(_FORMULA).any():
            cells = cells.cast(pl.String)
        if cells.dtype != pl.String or not (is_formula := cells.str.contains(_FORMULA)).any():
            return cells
        return ("'" + cells).zip_with(is_formula & ~cells.str.contains(_NUMBER), cells)

    headers = guarded(pl.Series(frame.columns))
    return pl.DataFrame({header: guarded(column) for header, column in zip(headers, frame.get_columns())})
