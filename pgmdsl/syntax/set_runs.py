"""The former home of `parse_with_runs`."""

from pgmdsl.syntax.parser import parse_with_runs

__all__ = ["parse_with_runs"]
