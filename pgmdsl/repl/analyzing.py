"""`:analyze TASK [ABOUT] [OPTIONS]`"""

import re
import shlex
from collections.abc import Iterator
from os.path import expanduser
from pathlib import Path

from pgmdsl.api.analysis import running as tasks
from pgmdsl.api.analysis.entry import analyze
from pgmdsl.diagnostics import error
from pgmdsl.repl.session import Session

_FIRST_OPTION = re.compile(r"(?:^|\s)(?=--[a-z][a-z-]+(?:[\s=]|$)|-o(?:\s|$))")


def analyze_command(argument: str, session: Session, most_rows: int | None) -> Iterator[tuple[str, str]]:
    """The kind and the text of each piece of output. What the task is about needs no quotes."""
    name, _, rest = argument.partition(" ")
    if not name:
        yield "text", tasks.usage()
        return
    task = tasks.task_named(name, ":analyze")
    about, *flags = _FIRST_OPTION.split(rest, maxsplit=1)
    parser, words = tasks.parser_for(task, ":analyze", add_help=False), _words("".join(flags))
    if "--help" in words:
        yield "text", parser.format_help().rstrip()
        return
    options = parser.parse_args(words)
    options.about = [about.strip().strip('"'), *options.about]
    if path := options.output and Path(expanduser(options.output)):
        session.require_new(path)
    outcome = tasks.run_task(task, analyze(session.network, memory=session.memory, data=session.state.data), options)
    yield "answer", "\n".join(tasks.answer_of(outcome).lines(most_rows))
    if path:
        yield from (("note", str(warning)) for warning in tasks.save_outcome(outcome, path))
        yield "note", f"wrote {path}"


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        raise error(None, "a quote in the options is not closed", "close it") from None
