"""A report as text."""

from collections.abc import Iterator

from pgmdsl.diagnostics import counted, printable
from pgmdsl.query.reports import Report
from pgmdsl.text.layout import table


def render_report(title: str, report: Report, most_rows: int | None) -> Iterator[str]:
    yield f"{title} = {printable(report.headline)}" if report.headline else title
    if report.row_count:
        cells = report.cells(most_rows)
        columns = [[header, *texts] if len(cells) > 1 else texts for header, texts, _ in cells]
        yield from table(columns, "".join(">" if is_numeric else "<" for _, _, is_numeric in cells))
    if most_rows is not None and report.row_count > most_rows:
        yield f"  ... and {counted(report.row_count - most_rows, 'more row')}"
    yield from (f"  {printable(note)}" for note in report.notes)
