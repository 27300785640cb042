"""The former home of `with_files`."""

from pgmdsl.check.program import with_files

__all__ = ["with_files"]
