"""The JSON of an answer with many rows of numbers, written by columns. `json.dumps` takes five times as long."""

import json

from pgmdsl.query.results import Posteriors, Summaries


def json_rows(content: Posteriors | Summaries) -> str:
    import polars as pl

    keys, columns = zip(*content.numbers())
    is_bare = isinstance(content, Summaries) and content.sd is None
    value = "%s" if is_bare else "{" + ", ".join(json.dumps(key).replace("%", "%%") + ": %s" for key in keys) + "}"
    names = map(json.encoder.encode_basestring_ascii, content.instances.names())
    numbers = (pl.Series(column).cast(pl.String).to_list() for column in columns)
    return "{" + ", ".join(map(f"%s: {value}".__mod__, zip(names, *numbers))) + "}"
