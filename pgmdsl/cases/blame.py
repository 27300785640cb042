"""Saying which case or world an error is about."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from pgmdsl.diagnostics import Diagnostic, PgmError, Span


@contextmanager
def noting(span: Callable[[], Span | None], where: str) -> Iterator[None]:
    """An error gets this note, unless it points there already."""
    try:
        yield
    except PgmError as failure:
        place = span()
        if not (place and any(each.span and each.span.where == place.where for each in failure.diagnostics)):
            note = Diagnostic(place, where, "", "note")
            failure.args, failure.diagnostics = (*failure.args, note), (*failure.diagnostics, note)
        raise


def in_world(name: str) -> AbstractContextManager[None]:
    """A world with no name is the only one."""
    return noting(lambda: None, f"in the world `{name}`") if name else nullcontext()
