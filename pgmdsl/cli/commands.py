"""What each command does."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pgmdsl import api, progress
from pgmdsl.api.network import settings_of
from pgmdsl.cli.status import showing_progress
from pgmdsl.diagnostics import Diagnostic, PgmError, counted, error, printable
from pgmdsl.draw.view_names import TEMPLATE_VIEWS
from pgmdsl.files import TABLE_FORMATS, is_data
from pgmdsl.query.settings import Provenance
from pgmdsl.sizes import parse_bytes
from pgmdsl.syntax.tree import Query
from pgmdsl.text.provenance import render_provenance
from pgmdsl.text.summary import render_summary

if TYPE_CHECKING:
    from pgmdsl.api.cases import CaseSet

_MOST_ROWS_ON_A_TERMINAL = 50


def check(options: Namespace) -> None:
    from pgmdsl.editor.slips import likely_slips

    with showing_progress():
        model, data = _load(options)
        _warn(likely_slips(model.program, [str(Path(each)) for each in options.files]))
        if is_whole := bool(data or options.steps is not None or not model.needs_data):
            _ground(model, data, options)
    print("ok" if is_whole else "ok, as far as can be told without grounding; `pgm compile` checks the data too")


def compile_(options: Namespace) -> None:
    with showing_progress():
        network = _ground(*_load(options), options)
        if options.output:
            progress.report(f"writing {options.output}")
            _warn(network.export(_new_path(options)))
        progress.report("measuring the width")
        summary = network.summary()
    print(json.dumps(summary, indent=2) if options.json else "\n".join(render_summary(summary)))


def query(options: Namespace) -> None:
    if options.follow:
        return _follow(options)
    output = _output_path(options)
    asking = _asking(options)
    with showing_progress():
        model, data = _load(options)
        queries = model.queries + _checked_queries(model, options.queries)
        if not queries:
            raise error(
                None, "there is no query to answer", 'add one, as in `-q "P(X)"`, or a `query` line to the file'
            )
        needs_slices = data or options.cases or any(each.kind.text != "stationary" for each in queries)
        subject = _asked_of(model, data, options) if needs_slices else model.populated((), {}, options.steps)
        if isinstance(subject, api.Network):
            answers = subject.query_all(queries, **asking)
        else:
            answers = [subject.query(each, **asking) for each in queries]
        if output:
            from pgmdsl.cli.output import write_answers

            progress.report(f"writing {output}")
            print(f"wrote {counted(write_answers(answers, output), 'row')} to {output}", file=sys.stderr)
            for each in answers:
                for line in render_provenance(each.provenance):
                    print(printable(each.query), line.strip(), file=sys.stderr)
    if options.json:
        print("[\n" + ",\n".join(json.dumps(answer.to_dict()) for answer in answers) + "\n]")
    elif not output:
        most_rows = _MOST_ROWS_ON_A_TERMINAL if sys.stdout.isatty() else None
        print("\n\n".join("\n".join(each.lines(most_rows)) for each in answers))


def _follow(options: Namespace) -> None:
    from pgmdsl.cli.follow import follow

    for flag in ("output", "steps", "time", "cases", "scheduler"):
        if vars(options)[flag] is not None:
            raise error(None, f"`--follow` cannot be used with `--{flag}`", "it prints each slice as its row arrives")
    model, data = _load(options)
    network = model.populated(data, {}, None)
    _warn(network.warnings)
    queries = _checked_queries(model, options.queries)
    follow(network, queries, options.json, method=options.method, memory=options.memory, seed=options.seed)


def draw(options: Namespace) -> None:
    with showing_progress():
        model, data = _load(options)
        view = options.view or ("network" if options.around else "plates")
        if view in TEMPLATE_VIEWS and not data and not options.around:
            picture = model.draw(view)
        else:
            network = _ground(model, data, options)
            picture = network.draw(view, around=options.around, radius=options.radius, **_asking(options))
        if options.output:
            progress.report(f"writing {options.output}")
            picture.save(options.output)
    if not options.output:
        print(picture.dot)


def sample(options: Namespace) -> None:
    from pgmdsl.cli.output import write_samples

    with showing_progress():
        network = _ground(*_load(options), options)
        progress.report("sampling")
        samples = network.sample(options.count, seed=options.seed, memory=options.memory)
        if options.output:
            progress.report(f"writing {options.output}")
            write_samples(samples, options.count, _new_path(options))
    if options.output:
        print(f"wrote {counted(options.count, 'sample')} ({samples.method}) to {options.output}", file=sys.stderr)
    else:
        write_samples(samples, options.count, None)
    if samples.diagnostics:
        print(*render_provenance(Provenance(samples.method, False, samples.diagnostics)), file=sys.stderr)


def repl(options: Namespace) -> int:
    from pgmdsl.cli.terminal import run_repl

    return run_repl(options.files, options.settings, options.steps, _asking(options))


def _output_path(options: Namespace) -> Path | None:
    if options.output is None:
        return None
    if Path(options.output).suffix.lower() not in TABLE_FORMATS:
        raise error(None, f"cannot tell the format of {options.output}", f"end its name in {', '.join(TABLE_FORMATS)}")
    return _new_path(options)


def _new_path(options: Namespace) -> Path:
    path = Path(options.output)
    inputs = {Path(given).resolve() for given in filter(None, [*options.files, vars(options).get("cases")])}
    if path.exists() and {path.resolve(), path.resolve().parent} & inputs:
        raise error(None, f"{path} is among the inputs, and would be overwritten", "write to another place")
    if not path.parent.is_dir():
        raise error(None, f"cannot write {path}: there is no folder {path.parent}", "make the folder first")
    return path


def _load(options: Namespace) -> tuple[api.Model, list[Path]]:
    paths = [Path(each) for each in options.files]
    data = [path for path in paths if is_data(path)]
    if len(data) == len(paths):
        raise error(None, "only data was given, and no model", "name a `.pgm` file or a network file too")
    model = api.load(*(path for path in paths if path not in data), set=options.settings)
    _warn(model.warnings)
    return model, data


def _checked_queries(model: api.Model, texts: list[str]) -> list[Query]:
    queries = []
    problems: list[Diagnostic] = []
    for text in texts:
        try:
            queries.append(model.check_query(text))
        except PgmError as failure:
            problems += failure.diagnostics
    if problems:
        raise PgmError(*problems)
    return queries


def _ground(model: api.Model, data: list[Path], options: Namespace) -> api.Network:
    network = model.ground(*data, steps=options.steps)
    _warn(network.warnings)
    return network


def _asked_of(model: api.Model, data: list[Path], options: Namespace) -> "api.Network | CaseSet":
    if options.cases is None:
        return _ground(model, data, options)
    cases = model.cases(options.cases, *data, steps=options.steps)
    _warn(cases.warnings)
    return cases


def _asking(options: Namespace) -> dict[str, Any]:
    memory = None if options.memory is None else parse_bytes(options.memory)
    settings_of(options.method, memory, options.time, options.seed)  # so that a slip is reported before data is read
    names = ("method", "time", "seed", "scheduler")
    return {"memory": memory, **{name: value for name, value in vars(options).items() if name in names}}


def _warn(warnings: Iterable[Diagnostic]) -> None:
    for warning in warnings:
        print(warning, file=sys.stderr)
