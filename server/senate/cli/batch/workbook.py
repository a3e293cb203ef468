"""Finds the table in a workbook, and gives each cell's value as text."""

from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import python_calamine as calamine

from senate.cli.batch.header import (
    SAMPLE_ROWS,
    ErrorCell,
    Grid,
    Record,
    find_header,
    refuse_likely_title,
    rows_below,
    to_grid,
)
from senate.errors import ConfigError, quote, shorten, suggest


def read_workbook(path: Path, column: str | None, sheet: str | None) -> tuple[Grid, str]:
    """The table, and the name of its sheet."""
    try:
        with path.open("rb") as file, calamine.load_workbook(file) as book:
            sheets = {name: list(_records(book, name)) for name in _sheet_names(book, sheet)}
    except OSError as error:
        raise ConfigError(error.strerror or str(error)) from None
    except calamine.PasswordError:
        raise ConfigError("it has a password; save a copy without one") from None
    except calamine.CalamineError as error:
        raise ConfigError(
            f"not a workbook that can be read ({shorten(str(error), 200)}); save it again or, if "
            "it is text, pass --format"
        ) from None
    headers = {
        name: find_header(records[:SAMPLE_ROWS], column)
        for name, records in sheets.items()
        if records
    }
    if not headers:
        raise ConfigError("it is empty")
    names = [name for name, (_, is_named) in headers.items() if is_named] or list(headers)
    if len(names) > 1:
        listed = shorten(", ".join(map(quote, names)), 300)
        raise ConfigError(f"say which sheet holds the inputs with --sheet; it has {listed}")
    header, is_named = headers[name := names[0]]
    rows = rows_below(header, sheets[name])
    if not (column or is_named):
        refuse_likely_title(header, rows)
    return to_grid(header, rows), name


def _sheet_names(book: calamine.CalamineWorkbook, sheet: str | None) -> list[str]:
    sheets = [each for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
    if sheet is None:
        return [each.name for each in sheets if each.visible == calamine.SheetVisibleEnum.Visible]
    names = [each.name for each in sheets]
    if found := [name for name in names if name.strip().casefold() == sheet.strip().casefold()]:
        return [sheet] if sheet in found else found
    raise ConfigError(f"no sheet is named {quote(sheet)}; {suggest(sheet, names)}")


def _records(book: calamine.CalamineWorkbook, name: str) -> Iterator[Record]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    first_row = sheet.start[0] + 1 if sheet.start else 1
    rows = sheet.to_python(preserve_errors=True, empty_as_none=True)
    for number, values in enumerate(rows, first_row):
        if values.count(None) == len(values):  # One stray cell can bring a million empty rows.
            continue
        cells = [_text(value) for value in values]
        if any(map(str.strip, cells)):
            yield Record(number, cells)


def _text(value: object) -> str:
    match value:
        case str():
            return value.replace("\r\n", "\n")
        case None:
            return ""
        case bool():
            return str(value).upper()
        case float():
            # Every number is stored as a float, and a spreadsheet shows 15 digits of a fraction.
            digits = repr(value) if value.is_integer() else f"{value:.15g}"
            return f"{Decimal(digits):f}".removesuffix(".0")
        case timedelta():
            minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
            sign = "-" if value < timedelta() else ""
            return f"{sign}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case calamine.CellError():
            return ErrorCell(value.value)
    return str(value)  # A whole number, or a date or a time in ISO 8601's order.
