"""Finds the table in a CSV or TSV file, as spreadsheets and people save them."""

import csv
import io
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from senate.cli.batch.header import (
    SAMPLE_ROWS,
    Grid,
    Record,
    find_header,
    refuse_likely_title,
    rows_below,
    to_grid,
)
from senate.errors import ConfigError

DELIMITERS = ",;\t|"


class _Layout(NamedTuple):
    """A delimiter and a header. The greatest is the likeliest."""

    names_the_column: bool
    width: int
    fits_its_rows: bool
    is_expected: bool
    delimiter: str
    header: Record


def read_delimited(
    text: str, column: str | None, expected_delimiter: str, quotes: bool | None
) -> tuple[Grid, str]:
    """The table and its delimiter. `quotes` says whether they enclose cells, if the user has said.

    `csv.Sniffer` is misled by a title and by prose, but the column's name marks the header.
    """
    delimiters = DELIMITERS
    if declared := re.match(r'"?sep=(.)"?\n', text):  # Excel's own first line.
        delimiters, text = declared[1], text[declared.end() - 1 :]
    if text.startswith("```"):  # It was copied from a chat, and the first fence reads as a title.
        text = text.rstrip().removesuffix("```")
    layouts = (_layout(text, each, column, expected_delimiter, quotes) for each in delimiters)
    layout = max(filter(None, layouts), key=lambda each: each[:4], default=None)
    if layout is None:
        list(_records(text, expected_delimiter, quotes))  # Raises, if bad quoting is the cause.
        raise ConfigError("it has no rows")
    header, delimiter = layout.header, layout.delimiter
    rows = rows_below(header, _records(text, delimiter, quotes))
    if header.width == 1 and not (column or layout.names_the_column):
        refuse_likely_title(header, rows)
    if quotes is None and (header.width > 1 or expected_delimiter == "\t"):
        _refuse_swallowed_rows(rows, delimiter, len(header.cells))
    if wide := next((row for row in rows if row.width > len(header.cells)), None):
        raise ConfigError(
            f"line {wide.line} has {wide.width} cells, and the header on line {header.line} has "
            f"{len(header.cells)}; put quotes around text that holds {delimiter!r}"
        )
    return to_grid(header, rows), delimiter


def _layout(
    text: str, delimiter: str, column: str | None, expected_delimiter: str, quotes: bool | None
) -> _Layout | None:
    sample: list[Record] = []
    # With the wrong delimiter, quotes seem to be misplaced.
    with suppress(ConfigError):
        for record in islice(_records(text, delimiter, quotes), SAMPLE_ROWS):
            sample.append(record)
    if not sample:
        return None
    header, is_named = find_header(sample, column)
    # Empty cells count here, or a single column would lose a `;` at the end of its text.
    fits = all(len(row.cells) <= len(header.cells) for row in sample if row.line > header.line)
    return _Layout(is_named, header.width, fits, delimiter == expected_delimiter, delimiter, header)


def _refuse_swallowed_rows(rows: list[Record], delimiter: str, width: int) -> None:
    """Where a file does not quote its cells, two stray quotes make one cell of the rows between."""
    for row in rows:
        if row.line_breaks and _are_rows(delimiter.join(row.cells), delimiter, width):
            raise ConfigError(
                f"lines {row.line} to {row.last_line} may be one row with a cell in quotes, or "
                "several with stray quotes; pass --quotes if they are one, or else --no-quotes"
            )


def _are_rows(text: str, delimiter: str, width: int) -> bool:
    lines = [line.split(delimiter) for line in text.split("\n") if line.strip()]
    if delimiter == "\t":
        # Many programs never quote a TSV, and text seldom holds tabs.
        like_rows = sum(min(2, width) <= len(cells) <= width for cells in lines)
        has_spare_tabs = sum(len(cells) - 1 for cells in lines) >= width
        return like_rows > len(lines) / 2 and (has_spare_tabs or width == 1)
    # Prose is full of commas, so here each line must also begin with a number, as an id does.
    return len(lines) > 1 and all(len(cells) == width and cells[0].isdigit() for cells in lines)


def _records(text: str, delimiter: str, quotes: bool | None) -> Iterator[Record]:
    csv.field_size_limit(sys.maxsize)
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if quotes is False else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Record(line, cells, reader.line_num - line)
            line = reader.line_num + 1
    except csv.Error:
        raise ConfigError(
            f'line {line} has a stray or unclosed quote; within quotes, write " as "", or pass '
            "--no-quotes if this file never puts cells in quotes"
        ) from None
