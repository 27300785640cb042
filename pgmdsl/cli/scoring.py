"""`pgm score`"""

import json
from argparse import Namespace

from pgmdsl.cli.options import load_model, network_or_cases, print_warnings, query_settings
from pgmdsl.cli.status import showing_progress


def score(options: Namespace) -> None:
    with showing_progress():
        model, data = load_model(options)
        model.check_query(f"P({options.target})")
        scores = network_or_cases(model, data, options).score(options.target, options.labels, **query_settings(options))
    print_warnings(scores.warnings)
    print(json.dumps(scores.to_dict()) if options.json else repr(scores))
