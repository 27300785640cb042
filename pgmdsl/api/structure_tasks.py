"""The tasks about independence and I-maps."""

from pgmdsl.api.task import Task

TASKS = (
    Task("graph", "", "the graph of the named variables", lambda each, _: each.graph_answer("graph", each.structure)),
)
