"""`pgm analyze FILE... TASK [ABOUT] [OPTIONS]`"""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from pgmdsl import api
from pgmdsl.analysis.notation import is_graph_text
from pgmdsl.api.analysis import running as tasks
from pgmdsl.api.analysis.entry import analyze
from pgmdsl.api.analysis.tasks import Task
from pgmdsl.api.analysis.whole import Analysis
from pgmdsl.cli.arguments import JSON, MEMORY, SET, STEPS
from pgmdsl.cli.options import (
    MOST_ROWS_ON_A_TERMINAL,
    ground_model,
    load_model,
    output_path,
    print_warnings,
    terminal_width,
)
from pgmdsl.cli.status import showing_progress
from pgmdsl.diagnostics import error
from pgmdsl.files import is_table_file

_USAGE = """usage: pgm analyze FILE... TASK [ABOUT] [OPTIONS]

FILE is a model with its data, one table of cases, or a graph such as "A -> B <- C, B -- D".
`pgm analyze TASK --help` lists a task's options. The tasks:
"""


def run(words: list[str]) -> int:
    if not (places := [at for at, word in enumerate(words) if word in tasks.TASKS]):
        return _without_a_task(words)
    at = min(places, key=lambda at: os.path.exists(words[at]))  # A folder of data may be called `test`.
    task = tasks.TASKS[words[at]]
    options = _with_common_options(tasks.parser_for(task, "pgm analyze FILE...")).parse_intermixed_args(words[at + 1 :])
    options = _files_parser().parse_intermixed_args(words[:at], options)
    if not options.files:
        _take_files_from_about(task, options)
    output = output_path(options) if options.output else None
    with showing_progress():
        outcome = tasks.run_task(task, _analysis(task, options), options)
        if output:
            print_warnings(tasks.save_outcome(outcome, output))
            print(f"wrote {output}", file=sys.stderr)
    answer = tasks.answer_of(outcome)
    if options.json:
        print(json.dumps(answer.to_dict()))
    else:
        print(answer.text(MOST_ROWS_ON_A_TERMINAL if sys.stdout.isatty() or output else None, terminal_width()))
    sys.stdout.flush()
    return 0


def _without_a_task(words: Sequence[str]) -> int:
    if not words or {"-h", "--help"} & set(words):
        print(_USAGE, tasks.usage(), sep="\n")
        return 0
    for word in words:
        if word.replace("-", "").isalpha() and not word.startswith("-") and not Path(word).exists():
            tasks.task_named(word, "pgm analyze --help")
    raise error(None, "there is no task after the files", "add one, such as `graph`; `pgm analyze --help` lists them")


def _with_common_options(parser: ArgumentParser) -> ArgumentParser:
    for argument in (JSON, STEPS, SET, MEMORY):
        argument.add_to(parser)
    return parser


def _files_parser() -> ArgumentParser:
    parser = ArgumentParser("pgm analyze", usage="pgm analyze FILE... TASK [ABOUT] [OPTIONS]")
    parser.add_argument("files", nargs="*")
    return _with_common_options(parser)


def _take_files_from_about(task: Task, options: Namespace) -> None:
    """The task may also come first, with the files between it and what it is about."""
    while len(options.about) > task.needs_text and os.path.exists(options.about[0]):
        options.files.append(options.about.pop(0))


def _analysis(task: Task, options: Namespace) -> Analysis:
    files = options.files
    if not files:
        if task.needs_source:
            hint = f"the files come first, as in `pgm analyze model.pgm {task.name}`"
            raise error(None, "there is nothing to analyse", hint)
        return analyze(api.loads(""), memory=options.memory)
    if len(files) == 1 and (is_table_file(Path(files[0])) or is_graph_text(files[0])):
        if options.settings or options.steps is not None:
            raise error(None, "`--set` and `--steps` need a model", "leave them out")
        return analyze(files[0], memory=options.memory)
    model, data = load_model(options)
    if options.output:
        output_path(options, model)
    return analyze(ground_model(model, data, options), memory=options.memory, data=data)
