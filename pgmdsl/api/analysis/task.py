"""What `pgm analyze` and `:analyze` know of each thing that they can be asked."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from pgmdsl.api.analysis.converted import Conversion
    from pgmdsl.api.answer import Answer


class Option(NamedTuple):
    flag: str
    value: str  # how help shows it
    purpose: str
    type: Callable[[str], Any] = str  # `bool` makes it a flag


class Task(NamedTuple):
    name: str
    about: str  # how help shows the text after the name: "" if it takes none, and in brackets if it may be left out
    purpose: str
    run: "Callable[..., Answer | Conversion]"  # of the analysis, any such text, and the options that were given
    options: Sequence[Option] = ()
    needs_source: bool = True  # if not, the analysis that it gets may be of an empty model
