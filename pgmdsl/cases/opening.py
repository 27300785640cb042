"""A file or a frame as a table with a row for each case."""

import re
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pgmdsl import progress
from pgmdsl.arrays import Ints
from pgmdsl.data.cell_text import clean_text
from pgmdsl.data.delimited import Delimited
from pgmdsl.data.tables import Column, DataTable, open_table, table_of_frame, table_of_text
from pgmdsl.diagnostics import error
from pgmdsl.files import TABLE_FORMATS, format_of, is_table_file
from pgmdsl.model.template import TableFile

GUARD = r"^'([=+\-@])"  # `pgm` writes an apostrophe before text that a spreadsheet would run
_EMPTY_LINE = re.compile(rb"\n[ \r]*\n")


class CaseTable(DataTable):
    """Unlike in other tables, a row of blank cells counts: it is a case of which nothing is known."""

    @property
    def columns(self) -> list[Column]:
        return self._columns

    @cached_property
    def places(self) -> list[int]:
        """All the columns but those with no name that are empty or, as pandas and R write, number the rows."""
        return [place for place, header in enumerate(self.headers) if header or self._holds_data(place)]

    def _holds_data(self, place: int) -> bool:
        column = self.column(place)
        is_index = place == 0 and column.numbers is not None and bool((np.diff(column.numbers) > 0).all())
        return not is_index and bool(clean_text(column).is_not_null().any())

    @staticmethod
    def of(table: DataTable, columns: list[pl.Series], records: Ints | None) -> "CaseTable":
        headers = [re.sub(GUARD, r"\1", each) for each in table.headers]
        cases = CaseTable(table.name, headers, table.read, table.locate, table.title, table.has_decimal_commas)
        vars(cases)["_content"] = columns if records is None else [each.gather(records) for each in columns], records
        return cases


class _CaseFile(Delimited):
    def filled_records(self, columns: list[pl.Series]) -> Ints | None:
        """The records that are not empty lines. With one column, only those at the end are told from blank cells."""
        content, count = self._content, len(columns[0])
        end = len(content)
        while end and content[end - 1] in b" \r\n":
            end -= 1
        last = count - content.count(b"\n", end) + content.endswith(b"\n")
        if len(columns) > 1 and columns[-1].head(last).has_nulls() and _EMPTY_LINE.search(content, 0, end):
            records = self._records(self._decoded(content))
            return np.flatnonzero([len(record.fields) > 1 for record in records][1:])
        return None if last == count else np.arange(last)


def open_cases(source: Any) -> CaseTable:
    """From a path, a polars or pandas frame, or a mapping of names to columns."""
    progress.report("reading the cases")
    if not isinstance(source, str | PathLike):
        table = table_of_frame("<cases>", source)
    elif not is_table_file(path := Path(source)):
        message = f"cannot tell the format of {path}" if path.exists() else f"there is no file or folder {path}"
        raise error(None, message, f"a table of cases has a name that ends in {', '.join(TABLE_FORMATS)}")
    elif format_of(path) == ".parquet":
        table = open_table(TableFile(path))
    else:
        text = _CaseFile(TableFile(path))
        table, columns = table_of_text(str(path), text), text.read()
        return CaseTable.of(table, columns, text.filled_records(columns))
    return CaseTable.of(table, table.read(), None)
