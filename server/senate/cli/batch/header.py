"""Finds the header among a sheet's rows, which may begin with a title and notes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from senate.cli.batch.columns import plain, wanted_names
from senate.errors import ConfigError

SAMPLE_ROWS = 100


class ErrorCell(str):
    """A formula's error, such as #N/A. It is copied to the output, but gets no model call."""


class Record(NamedTuple):
    """A row that is not empty."""

    line: int
    cells: list[str]
    # Those within its cells, in a text file.
    line_breaks: int = 0

    @property
    def width(self) -> int:
        """Without the empty cells that spreadsheets pad a row with."""
        width = len(self.cells)
        while not self.cells[width - 1].strip():
            width -= 1
        return width

    @property
    def last_line(self) -> int:
        return self.line + self.line_breaks

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def find_header(sample: Sequence[Record], column: str | None) -> tuple[Record, bool]:
    """The header among the first records, and whether it names the column of inputs."""
    wanted, first_full = wanted_names(column), _first_full_row(sample)
    naming = [record for record in sample if any(plain(cell) in wanted for cell in record.cells)]
    if not column:
        # Without a name to go by, a row further down that happens to hold "text" is no header.
        naming = [record for record in naming if record.line <= first_full.line]
    if not naming:
        return first_full, False
    # A title has one cell, and may be the column's very name.
    return next((each for each in naming if each.filled > 1), naming[0]), True


def rows_below(header: Record, records: Iterable[Record]) -> list[Record]:
    # An export of several pages repeats the header.
    repeated = header.cells if header.width > 1 else None
    return [each for each in records if each.line > header.line and each.cells != repeated]


def refuse_likely_title(header: Record, rows: Sequence[Record]) -> None:
    """For a header that was not found by its name.

    Above a single column, only a comment mark or a gap sets a title apart from the header.
    """
    has_gap = any(
        below.line > above.last_line + 1 for above, below in pairwise([header, *rows[:3]])
    )
    if header.filled == 1 and (has_gap or header.cells[0].startswith(("#", "```"))):
        raise ConfigError(
            f"line {header.line} may be a title or the header; name the column with --column"
        )


def to_grid(header: Record, rows: Sequence[Record]) -> Grid:
    width = max(record.width for record in (header, *rows))
    return Grid([name.strip() for name in header.cells[:width]], [row.cells for row in rows])


def _first_full_row(sample: Sequence[Record]) -> Record:
    """The first that is as wide as most are. Those above it are a title and notes."""
    usual = max(Counter(row.width for row in sample).items(), key=lambda each: each[::-1])[0]
    return next(row for row in sample if row.width >= usual)
