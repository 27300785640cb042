"""Answers and samples to CSV and Parquet files."""

import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from pgmdsl import progress
from pgmdsl.api.answer import Answer
from pgmdsl.diagnostics import error
from pgmdsl.files import TABLE_FORMATS, format_of, replacing
from pgmdsl.limits import MOST_COLUMNS
from pgmdsl.query.samples import Samples

_FORMULA = re.compile(r"^[=+\-@\t\r]")
_WIDE = 50_000  # columns
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def write_answers(answers: Sequence[Answer], path: Path) -> int:
    """Write one table, and return its number of rows. Several answers are stacked, each row with its query."""
    frames = [answer.to_frame() for answer in answers]
    if len(frames) > 1:
        label = "query" + "_" * any("query" in frame.columns for frame in frames)
        labelled = [frame.select(pl.lit(each.query).alias(label), pl.all()) for each, frame in zip(answers, frames)]
        frames = [pl.concat(labelled, how="diagonal_relaxed")]
    _write(frames[0] if format_of(path) == ".parquet" else as_plain_text(frames[0]), path)
    return frames[0].height


def sample_writer(path: Path | None, variables: int) -> Callable[[Samples], object]:
    """What writes samples to a table, a folder or standard output. A place that cannot take them is refused now."""
    if path is None or path.suffix.lower() in TABLE_FORMATS:
        if variables > MOST_COLUMNS:
            message = f"a table of these samples would have {variables:,} columns; the limit is {MOST_COLUMNS:,}"
            raise error(None, message, "name a folder after `-o`, which gets a table for each attribute")
        return partial(_write_sample_table, path)
    if path.suffix or (path.exists() and (not path.is_dir() or any(path.iterdir()))):
        hint = f"name a new or empty folder, or a table that ends in {', '.join(TABLE_FORMATS)}"
        raise error(None, f"samples cannot be written to {path}", hint)
    return partial(_write_sample_folder, path)


def _write_sample_table(path: Path | None, samples: Samples) -> None:
    if path is None:
        sys.stdout.write(samples.to_frame(_guarded).write_csv())
    elif format_of(path) != ".parquet":
        _write(samples.to_frame(_guarded), path)
    else:
        if (frame := samples.to_frame()).width > _WIDE:
            progress.report(f"writing {frame.width:,} columns of Parquet; CSV or a folder would be far quicker")
        _write(frame, path)


def _write_sample_folder(path: Path, samples: Samples) -> None:
    """A table for each attribute, in a subfolder for each sample."""
    count = len(samples)
    with replacing(path) as scratch:
        scratch.mkdir()
        for sample in range(count):
            folder = scratch / f"{sample + 1:0{len(str(count))}}" if count > 1 else scratch
            folder.mkdir(exist_ok=True)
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
    """In a table that is wider than it is long, compression and statistics take half the time and save nothing."""
    is_long = frame.height >= frame.width
    try:
        frame.write_parquet(path, compression="zstd" if is_long else "uncompressed", statistics=is_long)
    except pl.exceptions.ComputeError as cause:  # as polars reports a full disk
        raise OSError(str(cause).rpartition("IO error: ")[2]) from None


def _write(frame: pl.DataFrame, path: Path) -> None:
    with replacing(path) as scratch:
        if format_of(path) == ".parquet":
            _write_parquet(frame, scratch)
        else:
            frame.write_csv(scratch, separator="\t" if format_of(path) == ".tsv" else ",")


def as_plain_text(frame: pl.DataFrame) -> pl.DataFrame:
    headers = _guarded(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame({header: _guarded(column) for header, column in zip(headers, frame.get_columns())})


def _guarded(cells: pl.Series) -> pl.Series:
    """An apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cells.dtype, pl.Enum) and any(map(_FORMULA.match, cells.dtype.categories)):
        cells = cells.cast(pl.String)
    if cells.dtype != pl.String or not (is_formula := cells.str.contains(_FORMULA.pattern)).any():
        return cells
    return ("'" + cells).zip_with(is_formula & ~cells.str.contains(_NUMBER), cells)
