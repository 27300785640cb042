"""`pgm repl`: the prompt and its colours on a terminal, and plain lines anywhere else."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import suppress

from pgmdsl.cli.options import query_settings, terminal_width
from pgmdsl.cli.status import Status
from pgmdsl.files import cache_folder
from pgmdsl.repl.commands import Output
from pgmdsl.repl.shell import Shell, needs_more

_MOST_ROWS = 30
_STYLES = {
    "answer": [
        (r"\A.*", "bold"),
        (r"[█▏▎▍▌▋▊▉]+", "cyan"),
        (r"▲\S+", "green"),
        (r"▼\S+", "red"),
        (r"  \.\.\. .*", "dim"),
    ],
    "error": [(r"error:", "bold red"), (r"(?m)\^+$", "red"), (r"(?m)^  hint:", "cyan")],
    "note": [(r"(?s).+", "dim"), (r"warning:", "not dim yellow")],
}


def repl(options: Namespace) -> int:
    is_interactive = sys.stdin.isatty() and sys.stdout.isatty()
    status, show = Status(), _styled_printer() if is_interactive else _print_plainly

    def emit(output: Output) -> None:
        status.stop()
        show(output)
        status.start()

    shell = Shell(emit, _MOST_ROWS if is_interactive else None, terminal_width)
    shell.session.options = query_settings(options)

    def open_files() -> Iterator[Output]:
        shell.session.open(options.files, options.settings, options.steps)
        return shell.commands.introduce() if options.files else iter(())

    _work(shell, status, lambda: shell.run(open_files))
    with suppress(EOFError):
        if is_interactive:
            show(Output("note", "Type a statement or a query. `:help` lists the commands, and Ctrl-D leaves."))
            _converse(shell, status)
        for line in sys.stdin:
            with status.shown():
                shell.feed(line.rstrip("\r\n").removeprefix("\ufeff"))
        with status.shown():
            shell.flush()
    return int(shell.has_failed and not is_interactive)


def _work(shell: Shell, status: Status, action: Callable[[], None]) -> None:
    try:
        with status.shown():
            action()
    except KeyboardInterrupt:
        shell.abandon()
        print("interrupted; nothing has changed", file=sys.stderr)


def _converse(shell: Shell, status: Status) -> None:
    read = _prompt(shell)

    def enter(text: str) -> None:
        for line in text.split("\n"):
            shell.feed(line)
        shell.flush()

    while True:
        with suppress(KeyboardInterrupt):  # at the prompt it clears the line
            text = read()
            _work(shell, status, lambda: enter(text))  # noqa: B023


def _prompt(shell: Shell) -> Callable[[], str]:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.auto_suggest import AutoSuggestFromHistory
    from prompt_toolkit.filters import has_focus
    from prompt_toolkit.history import FileHistory, History, InMemoryHistory
    from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
    from prompt_toolkit.lexers import PygmentsLexer

    from pgmdsl.lexer import PgmLexer
    from pgmdsl.repl.completion import SessionCompleter

    keys = KeyBindings()

    @keys.add("enter", filter=has_focus("DEFAULT_BUFFER"))
    def _(event: KeyPressEvent) -> None:
        """Run the text if it is whole, or ends in an empty line."""
        buffer = event.current_buffer
        if buffer.document.current_line.strip() and needs_more(buffer.text):
            buffer.newline()
            buffer.insert_text("  " * buffer.document.text_before_cursor.rstrip().endswith("{"))
        else:
            buffer.validate_and_handle()

    history: History = InMemoryHistory()
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        (cache_folder() / "history").touch(mode=0o600)  # evidence is users' data
        history = FileHistory(cache_folder() / "history")
    session: PromptSession[str] = PromptSession(
        "pgm> ",
        multiline=True,
        prompt_continuation="...  ",
        key_bindings=keys,
        history=history,
        auto_suggest=AutoSuggestFromHistory(),
        lexer=PygmentsLexer(PgmLexer),
        completer=SessionCompleter(shell.session),
        complete_while_typing=False,
    )
    return session.prompt


def _print_plainly(output: Output) -> None:
    print(output.text, file=sys.stderr if output.kind in ("error", "note") else sys.stdout, flush=True)


def _styled_printer() -> Callable[[Output], None]:
    from rich.console import Console
    from rich.syntax import Syntax
    from rich.text import Text

    from pgmdsl.lexer import PgmLexer

    console = Console(highlight=False, soft_wrap=True)

    def show(output: Output) -> None:
        text = Text(output.text)
        if output.kind == "source":
            text = Syntax("", PgmLexer(), theme="ansi_dark", background_color="default").highlight(output.text)
            text.rstrip()
        for pattern, style in _STYLES.get(output.kind, ()):
            text.highlight_regex(pattern, style)
        console.print(text)

    return show
