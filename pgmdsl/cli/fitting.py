"""`pgm fit`."""

import json
import sys
from argparse import Namespace
from pathlib import Path

from pgmdsl.api import Model
from pgmdsl.cli.options import load_model, output_path, print_warnings
from pgmdsl.cli.status import showing_progress
from pgmdsl.files import read_start

_OPTIONS = "cases steps prior fix restarts iterations objective method memory seed scheduler"


def fit(options: Namespace) -> None:
    with showing_progress():
        model, data = load_model(options)
        output = _output(options, model)
        fitted = model.fit(*data, **{name: vars(options)[name] for name in _OPTIONS.split()})
        if output:
            fitted.save(output)
    print_warnings(fitted.warnings)
    if options.json:
        print(json.dumps(fitted.to_dict() | ({} if output else {"text": fitted.text}), indent=2))
    elif output:
        print(*fitted.report(), sep="\n")
        print(f"wrote {output}", file=sys.stderr)
    else:
        print(fitted.text, end="")


def _output(options: Namespace, model: Model) -> Path | None:
    """Checked before the work. A fit may replace an earlier one, also if it starts from it."""
    from pgmdsl.api.learning.fitted import HEADER, require_source_name

    if options.output is None:
        return None
    path = Path(options.output)
    if not model.program.template.imported.nodes:
        require_source_name(path)
    if path.is_file() and read_start(path, len(HEADER)) == HEADER.encode():
        return path
    return output_path(options, model)
