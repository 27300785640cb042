"""Where a command may write. It is checked before the work."""

from collections.abc import Iterable
from os import PathLike
from os.path import realpath
from pathlib import Path

from pgmdsl.diagnostics import error
from pgmdsl.files import is_table_file


def checked_output(path: Path, inputs: Iterable[str | PathLike[str]]) -> Path:
    """`inputs` are the files and the folders of tables that are read."""
    real = Path(realpath(path))
    folders = [real.parent, path.parent] if is_table_file(path) else []
    if real.exists() and set(map(realpath, [real, *folders])) & set(map(realpath, inputs)):
        raise error(None, f"{path} is left as it is, because it is among the inputs", "write to another place")
    if not path.parent.is_dir():
        raise error(None, f"cannot write {path}: there is no folder {path.parent}", "make the folder first")
    return path
