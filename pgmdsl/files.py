"""Reading and writing whole files, with errors that name them."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pgmdsl.diagnostics import PgmError, Source, Span, error, suggest
from pgmdsl.limits import MOST_GZIP_RATIO, MOST_NETWORK_BYTES, MOST_SOURCE_BYTES, UNPACKED_BYTES_ALWAYS_READ

TABLE_FORMATS = (".csv", ".tsv", ".parquet")


def unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def format_of(path: Path) -> str:
    """`.csv` for `Takes.CSV.gz`."""
    return unzipped(path).suffix.lower()


def is_data(path: Path) -> bool:
    return is_table_file(path) or os.path.isdir(path)


def is_table_file(path: Path) -> bool:
    return format_of(path) in TABLE_FORMATS


def read_bytes(path: Path, named_at: Span | None = None, most: int = MOST_NETWORK_BYTES) -> bytes:
    """The file's content, unpacked if its name ends in `.gz`. `named_at` is the statement that asks for it."""
    with _opened(path, named_at) as file:
        size, is_packed = path.stat().st_size, unzipped(path) != path
        if size > most:
            raise too_large(str(path), most, named_at)
        if size and not is_packed:
            return file.read()
        most = min(most, max(UNPACKED_BYTES_ALWAYS_READ, size * MOST_GZIP_RATIO))
        content = io.BytesIO()
        while piece := file.read(1 << 22):
            content.write(piece)
            if content.tell() > most:
                raise too_large(f"{path}, unpacked," if is_packed else str(path), most, named_at)
        return content.getvalue()


def read_start(path: Path, count: int, named_at: Span | None = None) -> bytes:
    with _opened(path, named_at) as file:
        return file.read(count)


def too_large(name: str, most: int, named_at: Span | None = None) -> PgmError:
    hint = "keep data in tables, split what is larger, and unpack a .gz file that is truly so repetitive"
    return error(named_at, f"{name} is larger than the limit of {most / 1e6:,.0f} MB", hint)


@contextmanager
def _opened(path: Path, named_at: Span | None) -> Iterator[io.BufferedIOBase]:
    import gzip
    import zlib

    try:
        with gzip.open(path) if unzipped(path) != path else path.open("rb") as file:
            yield file
    except FileNotFoundError:
        neighbours = os.listdir(path.parent) if path.parent.is_dir() else []
        raise error(named_at, f"there is no file {path}", suggest(path.name, neighbours, "check the path")) from None
    except (OSError, EOFError, zlib.error) as cause:
        reason = getattr(cause, "strerror", None) or cause
        raise error(named_at, f"cannot read {path}: {reason}", "check that it is a whole, readable file") from None


def decode(content: bytes, name: str) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as cause:
        raise _not_text(name, cause.object[: cause.start].decode()) from None
    if "\0" in text[:2]:  # UTF-16 with no byte-order mark passes for UTF-8
        raise _not_text(name, "")
    return text


def _not_text(name: str, before: str) -> PgmError:
    span = Span(Source(name, before), len(before), len(before))
    return error(span, "this file is not UTF-8 text", "save it again with the encoding UTF-8")


def read_source(path: Path, named_at: Span | None = None) -> Source:
    most = MOST_SOURCE_BYTES if format_of(path) in (".pgm", "") else MOST_NETWORK_BYTES
    text = decode(read_bytes(path, named_at, most), str(path))
    return Source(str(path), io.StringIO(text, newline=None).read() if "\r" in text else text)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that takes the place of `path` only if the block finishes.

    A link stays a link, and a file keeps its permissions.
    """
    target = Path(os.path.realpath(path))
    scratch = target.parent / f".{target.name[:40]}.{os.urandom(4).hex()}.part"
    try:
        if target.exists() and not (target.is_file() or target.is_dir()):
            yield target  # a pipe or a device, which must not be replaced
            return
        yield scratch
        if target.is_file() and scratch.is_file():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as cause:
        reason = cause.strerror or str(cause).replace(str(scratch), str(path))
        raise error(None, f"cannot write {path}: {reason}", "check that its folder exists and has room") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        with suppress(OSError):
            scratch.unlink()


def cache_folder() -> Path:
    """Where tables and kernels that are costly to rebuild are kept. It may not exist or be writable."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "pgmdsl"
