"""Lines of input to what they do."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from pgmdsl.diagnostics import PgmError, Source, listing
from pgmdsl.repl.commands import Commands, Output, as_query
from pgmdsl.repl.session import INPUT, Session
from pgmdsl.syntax import tree
from pgmdsl.syntax.parser import is_unfinished, parse_program
from pgmdsl.syntax.spelling import STATEMENTS

_FIRST_WORD = re.compile(r"\s*(\w*)")
_CONTINUATION = re.compile(r"\s*(-\s|[+*/%@<>=~]|!=|(then|else|and|or|xor|iff|implies)\b)")
_BARE_COMMANDS = {"help": ":help", "exit": ":quit", "quit": ":quit"}
_NOT_CODE = re.compile(r'`[^`\n]*`|"(?:[^"\\\n]|\\.)*"|#.*')
_FEW_LINES = 20
_IMMEDIATE = (tree.Evidence, tree.Retract, tree.Query)


def _is_statement(text: str) -> bool:
    word = _FIRST_WORD.match(text)
    return word is not None and word[1] in STATEMENTS


class _Pending:
    """The lines of an entry that is not yet whole."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._open_brackets = 0

    def add(self, line: str) -> str:
        """The entry, if this ends it. A long one is not parsed again until its brackets close."""
        self.lines.append(line)
        code = _NOT_CODE.sub("", line)
        self._open_brackets += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
        is_long_and_open = len(self.lines) > _FEW_LINES and self._open_brackets > 0
        return "" if is_long_and_open or _is_unfinished("\n".join(self.lines)) else self.take()

    def take(self) -> str:
        text, self.lines, self._open_brackets = "\n".join(self.lines), [], 0
        return text


def needs_more(text: str) -> bool:
    """Whether Enter should start a new line and not run the text."""
    pending = _Pending()
    for line in text.split("\n"):
        pending.add(line)
    return bool(pending.lines)


def _is_unfinished(text: str) -> bool:
    if _is_statement(text) or _CONTINUATION.match(text):
        return is_unfinished(text if _is_statement(text) else f"const c = 0\n{text}", is_query=False)
    if _is_blank(text) or text.lstrip().startswith(":"):
        return False
    return (
        is_unfinished(text, is_query=True)
        if as_query(text) == text
        else is_unfinished(f"observe {text}", is_query=False)
    )


def _is_blank(line: str) -> bool:
    return not line.partition("#")[0].strip()


class Shell:
    """Declarations wait for `flush` or the next other line, so that those given together may come in any order."""

    def __init__(
        self, emit: Callable[[Output], None], most_rows: int | None, width: Callable[[], int | None] = lambda: None
    ) -> None:
        self.commands = Commands(Session(), most_rows, width)
        self.has_failed = False
        self._emit = emit
        self._pending = _Pending()
        self._declarations: list[str] = []
        self._amends_last = False  # whether the first of them is the last one typed, continued
        self._last_typed: Source | None = None

    @property
    def session(self) -> Session:
        return self.commands.session

    def feed(self, line: str) -> None:
        """Raises EOFError on `:quit`."""
        if not self._pending.lines and line.strip() in _BARE_COMMANDS:
            self._declare()
            if line.strip() not in self.session.state.model.program.names.declared:
                line = _BARE_COMMANDS[line.strip()]
        if line.lstrip().startswith(":"):
            self.flush()
            self._last_typed = None
            self.run(lambda: self.commands.run(line))
            return
        if not self._pending.lines:
            if _is_blank(line):
                return
            line = f"{self._continued(line)}\n{line}".lstrip("\n")
        if text := self._pending.add(line):
            self.run(lambda: self._entry(text))

    def _continued(self, line: str) -> str:
        """The declaration that a line such as `~ Bernoulli(0.5)` goes on with, or nothing."""
        if not _CONTINUATION.match(line):
            return ""
        if self._declarations:
            return self._declarations.pop()
        self._amends_last = self.session.state.typed[-1:] == (self._last_typed,)
        return self._last_typed.text if self._last_typed and self._amends_last else ""

    def flush(self) -> None:
        if text := self._pending.take():
            self.run(lambda: self._entry(text))
        self._declare()

    def abandon(self) -> None:
        """Drop the input that has not taken effect."""
        self._pending, self._declarations, self._amends_last = _Pending(), [], False

    def run(self, action: Callable[[], Iterator[Output]]) -> None:
        try:
            for output in action():
                self._emit(output)
        except (EOFError, BrokenPipeError):
            raise
        except Exception as failure:  # whatever it is, the session's work must survive it
            self.has_failed = True
            self._emit(Output("error", str(failure) if isinstance(failure, PgmError) else f"error: {failure!r}"))

    def _entry(self, text: str) -> Iterator[Output]:
        statements = parse_program(Source(INPUT, text)) if _is_statement(text) else [None]
        for statement in statements:
            if statement is not None and not isinstance(statement, _IMMEDIATE):
                self._declarations.append(text if len(statements) == 1 else statement.span.text)
                continue
            self._declare()
            self._last_typed = None
            if statement is None or isinstance(statement, tree.Query):
                yield from self.commands.ask(statement or as_query(text))
            else:
                self.session.amend(statement)

    def _declare(self) -> None:
        """One mistake must not lose the others: those that errors point at are set aside, and then tried alone."""
        texts, amends_last = self._declarations, self._amends_last
        self._declarations, self._amends_last = [], False
        taken = self._declare_together(texts, amends_last)
        for text in (text for text in texts if text not in taken):
            self.run(partial(self._declared, [text], amends_last and not taken and text is texts[0]))

    def _declare_together(self, texts: list[str], amends_last: bool) -> set[str]:
        """As many as have no errors. Returns those."""
        batch = texts
        while len(batch) > 1:
            try:
                for output in self._declared(batch, amends_last and batch[0] is texts[0]):
                    self._emit(output)
                return set(batch)
            except PgmError as failure:
                spans = (each.span for each in failure.diagnostics if each.span and each.severity == "error")
                at_fault = {(span.called_at or span).source.text for span in spans}
                if at_fault.isdisjoint(batch):  # then it is in a file that one of them names
                    at_fault = {text for text in batch if text.lstrip().startswith(("import", "load"))} or {*batch}
                batch = [text for text in batch if text not in at_fault]
        return set()

    def _declared(self, texts: list[str], amends_last: bool) -> Iterator[Output]:
        known = set(self.session.state.model.warnings)
        replaced = self.session.declare(texts, amends_last)
        self._last_typed = self.session.state.typed[-1]
        yield from (Output("note", str(each)) for each in self.session.state.model.warnings if each not in known)
        if replaced:
            yield Output("note", f"this replaces the earlier {listing(replaced)}")
