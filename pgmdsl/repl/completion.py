"""Completion in the REPL: commands and paths, and then whatever the language allows."""

import re
from collections.abc import Iterator

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from pgmdsl.draw.view_names import VIEWS
from pgmdsl.editor.suggestions import Typing, candidates
from pgmdsl.repl.commands import COMMANDS
from pgmdsl.repl.session import Session

_PATH = re.compile(r':(?:load|export|save)\s+(?:\S+\s+)*(\S*)$|\b(?:import|load)\s+"([^"]*)$')


class SessionCompleter(Completer):
    def __init__(self, session: Session) -> None:
        self._session = session

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        line = document.current_line_before_cursor
        if path := _PATH.search(line):
            yield from PathCompleter(expanduser=True).get_completions(
                Document(path[1] or path[2] or ""), complete_event
            )
            return
        typing = Typing.of(line)
        for text, kind in typing.fitting(self._candidates(typing)):
            yield Completion(text, -len(typing.word), display_meta=kind)

    def _candidates(self, typing: Typing) -> Iterator[tuple[str, str]]:
        state, command = self._session.state, typing.before.strip()
        if command == ":":
            yield from ((name, each.purpose) for name, each in COMMANDS.items())
        elif command == ":analyze":
            from pgmdsl.api.analysis.running import TASKS

            yield from ((name, "keyword") for name in TASKS)
        else:
            yield from ((view, "view") for view in VIEWS if command == ":draw")
            yield from candidates(state.model.program, state.networks and state.networks[0].dataset.skeleton, typing)
