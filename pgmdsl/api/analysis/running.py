"""The tasks of `pgm analyze` and `:analyze`: their options, running one, and saving what it gives."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from pgmdsl.api.analysis.converted import Conversion
from pgmdsl.api.analysis.graphs import Graph
from pgmdsl.api.analysis.tasks import TASKS as TASKS
from pgmdsl.api.analysis.tasks import Task
from pgmdsl.api.analysis.whole import Analysis
from pgmdsl.api.answer import Answer
from pgmdsl.diagnostics import Diagnostic, error, squeezed, suggest
from pgmdsl.draw.picture import FORMATS
from pgmdsl.files import TABLE_FORMATS
from pgmdsl.garbage import without_collecting
from pgmdsl.text.layout import table


def task_named(name: str, where_listed: str) -> Task:
    if name not in TASKS:
        raise error(None, f"there is no analysis `{name}`", suggest(name, TASKS, f"`{where_listed}` lists them"))
    return TASKS[name]


def usage() -> str:
    names = [f"{task.name} {task.about}" for task in TASKS.values()]
    return "\n".join(table([names, [task.purpose for task in TASKS.values()]], "<<"))


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise error(None, message, squeezed(self.format_usage()))


def parser_for(task: Task, command: str, add_help: bool = True) -> ArgumentParser:
    description = f"{task.purpose[0].upper()}{task.purpose[1:]}."
    parser = _Parser(f"{command} {task.name}", description=description, add_help=add_help, allow_abbrev=False)
    parser.add_argument("about", nargs="*", metavar="ABOUT", help=task.about or SUPPRESS)
    for flag, value, purpose, type_ in task.options:
        details: dict[str, Any] = {"action": "store_true"} if type_ is bool else {"metavar": value, "type": type_}
        parser.add_argument(flag, help=purpose, default=SUPPRESS, **details)
    parser.add_argument("-o", "--output", metavar="FILE", help="write a picture, a network or a table, by its ending")
    return parser


@without_collecting()
def run_task(task: Task, analysis: Analysis, options: Namespace) -> Answer | Conversion:
    about = " ".join(options.about).strip()
    if about and not task.about:
        raise error(None, f"`{task.name}` takes nothing after it, and got `{about}`", "files come before its name")
    if not about and task.needs_text:
        raise error(None, f"`{task.name}` needs more", f'write `{task.name} "{task.about}"`')
    names = (option.flag.lstrip("-").replace("-", "_") for option in task.options)
    given = {name: getattr(options, name) for name in names if name in options}
    return task.run(analysis, about, **given) if task.about else task.run(analysis, **given)


def answer_of(outcome: Answer | Conversion) -> Answer:
    return outcome if isinstance(outcome, Answer) else outcome.report


@without_collecting()
def save_outcome(outcome: Answer | Conversion, path: Path) -> Sequence[Diagnostic]:
    """Write a table, a picture or a network. Returns what the file leaves out."""
    if path.suffix.lower() in TABLE_FORMATS:
        from pgmdsl.api.writing import write_answers  # polars is slow to import

        write_answers([answer_of(outcome)], path)
        return ()
    if isinstance(outcome, Graph):
        return outcome.save(path)
    if path.suffix.lower() in FORMATS and hasattr(outcome, "draw"):
        outcome.draw().save(path)
        return ()
    if isinstance(outcome, Conversion):
        return outcome.export(path)
    endings = [*TABLE_FORMATS, *(FORMATS if hasattr(outcome, "draw") else ())]
    raise error(None, f"this answer cannot be written to {path}", f"end its name in {', '.join(endings)}")
