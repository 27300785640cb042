"""`pgm check`, `compile`, `query`, `draw` and `sample`."""

import json
import sys
from argparse import Namespace
from pathlib import Path

from pgmdsl import api, progress
from pgmdsl.cli.options import (
    MOST_ROWS_ON_A_TERMINAL,
    checked_all,
    ground_model,
    load_model,
    network_or_cases,
    output_path,
    print_warnings,
    query_settings,
    terminal_width,
)
from pgmdsl.cli.status import showing_progress
from pgmdsl.diagnostics import counted, error, printable
from pgmdsl.draw.view_names import TEMPLATE_VIEWS
from pgmdsl.files import TABLE_FORMATS
from pgmdsl.query.mentions import require_objects
from pgmdsl.query.settings import Provenance
from pgmdsl.text.provenance import render_provenance
from pgmdsl.text.summary import render_summary


def check(options: Namespace) -> None:
    from pgmdsl.editor.slips import likely_slips

    with showing_progress():
        model, data = load_model(options)
        print_warnings(likely_slips(model.program, [str(Path(each)) for each in options.files]))
        if is_whole := bool(data or options.steps is not None or not model.needs_data):
            network = ground_model(model, data, options)
            checked_all(lambda each: require_objects(network.checked(each), network.dataset.skeleton), model.queries)
    print("ok" if is_whole else "ok, as far as can be told without grounding; `pgm compile` checks the data too")


def compile_(options: Namespace) -> None:
    with showing_progress():
        model, data = load_model(options)
        output = options.output and output_path(options, model)
        network = ground_model(model, data, options)
        if output:
            progress.report(f"writing {output}")
            print_warnings(network.export(output))
        progress.report("measuring the width")
        summary = network.summary()
    print(json.dumps(summary, indent=2) if options.json else "\n".join(render_summary(summary)))


def query(options: Namespace) -> None:
    if options.follow:
        from pgmdsl.cli.follow import follow

        return follow(options)
    if options.output is not None and Path(options.output).suffix.lower() not in TABLE_FORMATS:
        raise error(None, f"cannot tell the format of {options.output}", f"end its name in {', '.join(TABLE_FORMATS)}")
    asking = query_settings(options)
    with showing_progress():
        model, data = load_model(options)
        output = options.output and output_path(options, model)
        if not (queries := model.queries + checked_all(model.check_query, options.queries)):
            hint = 'add one, as in `-q "P(X)"`, or a `query` line to the file'
            raise error(None, "there is no query to answer", hint)
        subject = network_or_cases(model, data, options, queries)
        if isinstance(subject, api.Network):
            answers = subject.query_all(queries, **asking)
        else:
            answers = [subject.query(each, **asking) for each in queries]
        if output:
            _write_answers(answers, output)
    if options.json:
        print("[", ",\n".join(each.to_json() for each in answers), "]", sep="\n")
    elif not output:
        most_rows = MOST_ROWS_ON_A_TERMINAL if sys.stdout.isatty() else None
        print(*(each.text(most_rows, terminal_width()) for each in answers), sep="\n\n")


def _write_answers(answers: list[api.Answer], output: Path) -> None:
    from pgmdsl.api.writing import write_answers  # polars is slow to import

    progress.report(f"writing {output}")
    print(f"wrote {counted(write_answers(answers, output), 'row')} to {output}", file=sys.stderr)
    for each in answers:
        for line in render_provenance(each.provenance):
            print(printable(each.query), line.strip(), file=sys.stderr)


def draw(options: Namespace) -> None:
    asking = query_settings(options)
    with showing_progress():
        model, data = load_model(options)
        output = options.output and output_path(options, model)
        view = options.view or ("network" if options.around else "plates")
        if view in TEMPLATE_VIEWS and not data and not options.around:
            picture = model.draw(view)
        else:
            network = ground_model(model, data, options)
            picture = network.draw(view, around=options.around, radius=options.radius, **asking)
        if output:
            progress.report(f"writing {output}")
            picture.save(output)
    if not output:
        print(picture.dot)


def sample(options: Namespace) -> None:
    from pgmdsl.api.writing import sample_writer  # polars is slow to import

    asking = query_settings(options)
    with showing_progress():
        model, data = load_model(options)
        output = output_path(options, model) if options.output else None
        network = ground_model(model, data, options)
        write = sample_writer(output, network.grounding.network.named_count)
        samples = network.sample(options.count, **asking)
        if output:
            progress.report(f"writing {output}")
            write(samples)
    if output:
        print(f"wrote {counted(options.count, 'sample')} ({samples.method}) to {output}", file=sys.stderr)
    else:
        write(samples)
    if samples.diagnostics:
        print(*render_provenance(Provenance(samples.method, False, samples.diagnostics)), file=sys.stderr)
