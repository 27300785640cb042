"""The commands that start with a colon."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from os.path import expanduser
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from pgmdsl.api.options import Options, settings_of
from pgmdsl.api.outputs import checked_output
from pgmdsl.check.queries import QUERY_KINDS
from pgmdsl.diagnostics import PgmError, Source, counted, error, listing, squeezed, suggest
from pgmdsl.draw.view_names import TEMPLATE_VIEWS, VIEWS
from pgmdsl.repl import describing
from pgmdsl.repl.saving import save
from pgmdsl.repl.session import INPUT, Session
from pgmdsl.syntax import tree
from pgmdsl.syntax.parser import parse_query, parse_statement
from pgmdsl.text.layout import table
from pgmdsl.text.summary import render_summary

_PICTURE_FILE = re.compile(r"""\s*("[^"]*"|\S+\.(?:svg|png|pdf|dot))\s*$""", re.IGNORECASE)


class Output(NamedTuple):
    kind: str  # "text", "answer", "source", "note" or "error"
    text: str


def _lines(lines: Iterable[str]) -> Output:
    return Output("text", "\n".join(lines))


def _paths(argument: str, usage: str, most: int | None = 1) -> list[Path]:
    try:
        words = shlex.split(argument)
    except ValueError:
        words = []
    if not words or len(words) > (most or len(words)):
        raise error(None, "this command takes a path", f"write `{usage}`, with quotes around a path that has spaces")
    return [Path(expanduser(word)) for word in words]


def _count(argument: str, usage: str) -> int:
    if not argument.isdecimal() or not int(argument):
        raise error(None, f"`{argument}` is not a count", f"write `{usage}`")
    return int(argument)


def _setting(name: str, text: str) -> str | float:
    try:
        return text if name in ("method", "memory") else int(text) if name == "seed" else float(text)
    except ValueError:
        raise error(None, f"`{text}` is not a {name}", f"write `:set {name} 10`") from None


@dataclass
class Commands:
    session: Session
    most_rows: int | None
    width: Callable[[], int | None]  # of the terminal, as it is now

    def run(self, line: str) -> Iterator[Output]:
        name, _, argument = line.strip()[1:].replace("\t", " ").partition(" ")
        fitting = [name] if name in COMMANDS else [known for known in COMMANDS if name and known.startswith(name)]
        if not fitting:
            hint = suggest(f":{name}", [f":{known}" for known in COMMANDS], "`:help` lists the commands")
            raise error(None, f"there is no command `:{name}`", hint)
        if len(fitting) > 1:
            raise error(None, f"`:{name}` could be {' or '.join(f'`:{each}`' for each in fitting)}", "type more of it")
        command, argument = COMMANDS[fitting[0]], argument.strip()
        if not command.arguments and argument.partition("#")[0] and fitting != ["help"]:
            raise error(None, f"`:{fitting[0]}` takes nothing after it", "write it alone")
        return command.run(self, argument)

    def ask(self, query: str | tree.Query) -> Iterator[Output]:
        answer, before = self.session.ask(parse_query(Source(INPUT, query)) if isinstance(query, str) else query)
        yield Output("answer", answer.text(self.most_rows, self.width(), before))

    def load(self, argument: str) -> Iterator[Output]:
        self.session.load(_paths(argument, ":load FILE ...", None))
        return self.introduce()

    def reload(self, _: str) -> Iterator[Output]:
        self.session.reload()
        return self.introduce()

    def introduce(self) -> Iterator[Output]:
        """Ground what has been loaded. If that fails, the model stays, since more data may be to come."""
        model = self.session.state.model
        yield from (Output("note", str(warning)) for warning in model.warnings)
        try:
            network = self.session.network
        except PgmError as failure:
            yield Output("note", f"loaded, but not ready for queries:\n{failure}")
            return
        yield from (Output("note", str(warning)) for warning in network.warnings)
        attributes = listing((attribute.signature for attribute in model.program.template.attributes), 6)
        if not network.instance.is_ground:
            yield Output("note", f"not ground, as the template can answer queries: {attributes}")
            return
        variables, observed = network.grounding.network.named_count, int((network.evidence.states >= 0).sum())
        yield Output("note", f"{counted(variables, 'variable')}, {observed:,} observed: {attributes}")

    def answers(self, _: str) -> Iterator[Output]:
        if not self.session.state.model.queries:
            yield Output("note", "the loaded files have no queries")
        for query in self.session.state.model.queries:
            yield from self.ask(query)

    def show(self, argument: str) -> Iterator[Output]:
        model = self.session.state.model
        if not argument:
            yield _lines(render_summary(self.session.network.summary()))
            return
        name = argument.strip("`")
        name = name if name in model.program.names.declared else re.sub(r"\(.*?\)(?=\.|$)|`", "", argument).strip()
        yield from (Output("source", text) for text in describing.sources_of(name, model) if text)
        if name in model.program.names.attributes:
            yield _lines(describing.template_parents(name, model))
            network = self.session.network
            if not network.instance.is_ground and argument.strip("`") == name:
                return
            variables = network.variables(argument)
            if (count := len(variables)) != 1:
                yield Output("text", f"it has {counted(count, 'instance')}" + "; the first:" * bool(count))
            for variable in variables[:1].tolist():
                yield _lines(describing.describe_variable(variable, network, self.most_rows or 1000))

    def evidence(self, _: str) -> Iterator[Output]:
        yield from (Output("text", line) for line in describing.describe_evidence(self.session))

    def retract(self, argument: str) -> Iterator[Output]:
        count = len(self.session.state.amendments)
        if argument and not re.fullmatch(r"[\d\s,]+", argument):
            statement = parse_statement(Source(INPUT, f"retract {argument}"))
            assert isinstance(statement, tree.Retract)
            self.session.amend(statement)
            return
        numbers = list(map(int, re.findall(r"\d+", argument))) or list(range(1, count + 1))
        if not numbers or not all(1 <= number <= count for number in numbers):
            hint = "`:evidence` numbers what was typed; `:retract X(object)` works on any evidence"
            raise error(None, f"{counted(count, 'piece')} of evidence {'was' if count == 1 else 'were'} typed", hint)
        self.session.withdraw([number - 1 for number in numbers])
        yield Output("note", f"took back {counted(len(set(numbers)), 'statement')}")

    def undo(self, _: str) -> Iterator[Output]:
        yield Output("note", f"took back: {squeezed(self.session.undo())}")

    def set(self, argument: str) -> Iterator[Output]:
        name, _, value = argument.partition(" ")
        if "=" in argument:
            self.session.declare([f"set {argument}"])
        elif name in Options.__annotations__:
            options = {**self.session.options, name: _setting(name, value.strip())}
            settings_of(**options)
            self.session.options = options
        elif name == "rows":
            self.most_rows = _count(value.strip(), ":set rows 100")
        elif argument:
            hint = "write `:set w = 1.5`, `:set method gibbs`, `:set time 30`, `:set memory 4GB` or `:set rows 100`"
            raise error(None, "there is nothing here to set", hint)
        else:
            now = {**dict.fromkeys(Options.__annotations__), **self.session.options, "rows": self.most_rows}
            yield _lines(table([list(now), ["default" if each is None else str(each) for each in now.values()]], "<<"))

    def steps(self, argument: str) -> Iterator[Output]:
        self.session.set_steps(_count(argument, ":steps 10"))
        return self.introduce()

    def explain(self, argument: str) -> Iterator[Output]:
        network = self.session.network
        yield _lines(describing.describe_route(parse_query(Source(INPUT, as_query(argument))), network, self.session))

    def draw(self, argument: str) -> Iterator[Output]:
        file = _PICTURE_FILE.search(argument)
        first, _, rest = (argument[: file.start()] if file else argument).partition(" ")
        view, around = (first, rest.strip()) if first in VIEWS else ("", f"{first} {rest}".strip())
        view = view or ("posteriors" if around else "plates")
        if view in TEMPLATE_VIEWS and self.session.state.networks is None:
            picture = self.session.state.model.draw(view)
        else:
            picture = self.session.network.draw(view, around=around, **self.session.options)
        path = Path(expanduser(file[1].strip('"'))) if file else Path(mkdtemp(prefix="pgm-")) / f"{view}.svg"
        picture.save(checked_output(path, self.session.inputs))
        yield Output("note", f"wrote {path}")

    def analyze(self, argument: str) -> Iterator[Output]:
        from pgmdsl.repl.analyzing import analyze_command

        return (Output(*each) for each in analyze_command(argument, self.session, self.most_rows))

    def export(self, argument: str) -> Iterator[Output]:
        (path,) = _paths(argument, ":export net.bif")
        self.session.require_new(path)
        yield from (Output("note", str(warning)) for warning in self.session.network.export(path))
        yield Output("note", f"wrote {path}")

    def save(self, argument: str) -> Iterator[Output]:
        (path,) = _paths(argument, ":save work.pgm")
        yield Output("note", f"wrote {path}; `{save(self.session, path)}` replays it")

    def help(self, _: str) -> Iterator[Output]:
        yield Output(
            "text", "Type any statement or query of the language; a bare expression X asks P(X). Tab completes."
        )
        rows = [(f":{name} {command.arguments}", command.purpose) for name, command in COMMANDS.items()]
        yield _lines(table(list(zip(*rows)), "<<"))

    def quit(self, _: str) -> Iterator[Output]:
        raise EOFError


def as_query(text: str) -> str:
    """A bare expression asks for its distribution."""
    is_query = re.match(rf"\s*(query\b|({'|'.join(QUERY_KINDS)})\s*\()", text)
    return text if is_query or not text.strip() else f"P({text}\n)" if "#" in text else f"P({text.strip()})"


class Command(NamedTuple):
    run: Callable[[Commands, str], Iterator[Output]]
    arguments: str
    purpose: str


COMMANDS = {
    "load": Command(Commands.load, "FILE ...", "add models, networks, tables or folders"),
    "reload": Command(Commands.reload, "", "read the files again, keeping what was typed"),
    "answers": Command(Commands.answers, "", "answer the queries in the loaded files"),
    "show": Command(Commands.show, "[X]", "a name's source, parents and table; alone, the whole network"),
    "evidence": Command(Commands.evidence, "", "list the evidence"),
    "retract": Command(
        Commands.retract, "[X | N]", "withdraw evidence by variable or number; alone, all that was typed"
    ),
    "undo": Command(Commands.undo, "", "take back the last change"),
    "set": Command(
        Commands.set, "NAME = VALUE", "change a const or param; also `method`, `time`, `seed`, `memory`, `rows`"
    ),
    "steps": Command(Commands.steps, "N", "make N time slices"),
    "explain": Command(Commands.explain, "QUERY", "its method, width and memory, without running it"),
    "draw": Command(Commands.draw, "[VIEW] [X, ...] [FILE]", f"draw {', '.join(VIEWS)}"),
    "analyze": Command(Commands.analyze, "[TASK ...]", "independence, I-maps and information; alone, list the tasks"),
    "export": Command(Commands.export, "FILE", "write the ground network as .bif, .xmlbif, .net, .xdsl, .uai or .pgm"),
    "save": Command(Commands.save, "FILE.pgm", "write a program that replays this work"),
    "help": Command(Commands.help, "", "this list"),
    "quit": Command(Commands.quit, "", "leave; so does Ctrl-D"),
}
