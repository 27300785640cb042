"""`:analyze TASK [ABOUT] [OPTIONS]`"""

import re
import shlex
from collections.abc import Iterator
from os.path import expanduser
from pathlib import Path

from pgmdsl.api.analysis import running as tasks
from pgmdsl.api.analysis.entry import analyze
from pgmdsl.diagnostics import error
from pgmdsl.files import is_data
from pgmdsl.repl.session import Session
from pgmdsl.text.layout import table

_FIRST_OPTION = re.compile(r"(?:^|\s)(?=--[a-z][a-z-]+(?:[\s=]|$)|-o(?:\s|$))")


def analyze_command(argument: str, session: Session, most_rows: int | None) -> Iterator[tuple[str, str]]:
    """The kind and the text of each piece of output. What the task is about needs no quotes."""
    name, _, rest = argument.partition(" ")
    if not name:
        yield "text", "\n".join(table(list(zip(*tasks.usage_rows())), "<<"))
        return
    task = tasks.task_named(name, ":analyze")
    about, *flags = _FIRST_OPTION.split(rest, maxsplit=1)
    parser, words = tasks.parser_for(task, ":analyze", add_help=False), _words("".join(flags))
    if "--help" in words:
        yield "text", parser.format_help().rstrip()
        return
    options = parser.parse_args(words)
    options.about = [about.strip().strip('"'), *options.about]
    path = _new_path(options.output, session) if options.output else None
    data = list(filter(is_data, session.state.files))
    outcome = tasks.run_task(task, analyze(session.network, memory=session.memory, data=data), options)
    yield "answer", "\n".join(tasks.answer_of(outcome).lines(most_rows))
    if path:
        from pgmdsl.api.writing import write_answers  # polars is slow to import

        yield from (("note", str(warning)) for warning in tasks.save_outcome(outcome, path, write_answers))
        yield "note", f"wrote {path}"


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        raise error(None, "a quote in the options is not closed", "close it") from None


def _new_path(text: str, session: Session) -> Path:
    path = Path(expanduser(text))
    inputs = {each.resolve() for each in (*session.state.parsed, *session.state.files) if isinstance(each, Path)}
    if path.exists() and (path.suffix == ".pgm" or {path.resolve(), path.resolve().parent} & inputs):
        raise error(None, f"{path} is left as it is, because it may be a model or its data", "write under a new name")
    return path
