"""`pgm score`"""

import json
from argparse import Namespace

from pgmdsl.cli.commands import _asked_of, _asking, _load, _warn
from pgmdsl.cli.status import showing_progress


def score(options: Namespace) -> None:
    with showing_progress():
        model, data = _load(options)
        model.check_query(f"P({options.target})")
        scores = _asked_of(model, data, options).score(options.target, options.labels, **_asking(options))
    _warn(scores.warnings)
    print(json.dumps(scores.to_dict()) if options.json else repr(scores))
