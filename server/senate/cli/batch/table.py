"""Reads a file of inputs: CSV, TSV, a workbook, JSON, JSON Lines or plain lines."""

import codecs
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import msgspec

from senate.cli.batch.columns import choose_column
from senate.cli.batch.delimited import read_delimited
from senate.cli.batch.header import ErrorCell, Grid
from senate.cli.batch.options import FileOptions
from senate.errors import ConfigError, quote

# A value from JSON stays as its text, so that no number is rounded on its way through.
Cell: TypeAlias = str | msgspec.Raw
Row: TypeAlias = dict[str, Cell]

# By a name's ending: the formats that are both read and written.
FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
BYTE_ORDER_MARK = "\ufeff"
_OTHER_ENCODINGS = "save it as UTF-8, or pass --encoding, such as cp1252 or utf-16"
_JSON_FORMS = "give objects or strings, either in one array or one on each line"


@dataclass(frozen=True)
class Table:
    format: str
    columns: list[str]
    rows: list[Row]
    # The column that holds the inputs.
    column: str
    sheet: str | None = None
    # These two are for a table of results, which the same spreadsheet will open. Excel takes a
    # file for UTF-8 only if it begins with the mark.
    delimiter: str = ","
    wants_byte_order_mark: bool = False

    def inputs(self) -> list[str]:
        """One for each row; empty where the row has none."""
        cells = (row.get(self.column, "") for row in self.rows)
        return ["" if isinstance(cell, ErrorCell) else text_of(cell).strip() for cell in cells]


def read_table(path: Path, options: FileOptions) -> Table:
    is_workbook = path.suffix.lower() in WORKBOOKS and not options.format
    try:
        table = _from_workbook(path, options) if is_workbook else _from_text(path, options)
        if not any(table.inputs()):
            raise ConfigError("it has no inputs")
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return table


def text_of(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    text = bytes(cell).decode()
    return "" if text == "null" else json.loads(text) if text.startswith('"') else text


def distinct(names: Iterable[str], taken: Sequence[str] = ()) -> list[str]:
    """The names, with a number after any that is in use, ignoring case."""
    used, result = {name.casefold() for name in taken}, []
    for name in names:
        free, number = name, 1
        while free.casefold() in used:
            free = f"{name}_{(number := number + 1)}"
        used.add(free.casefold())
        result.append(free)
    return result


def _from_workbook(path: Path, options: FileOptions) -> Table:
    from senate.cli.batch.workbook import read_workbook

    grid, sheet = read_workbook(path, options.column, options.sheet)
    return replace(_from_grid(grid, "csv", options), sheet=sheet, wants_byte_order_mark=True)


def _from_text(path: Path, options: FileOptions) -> Table:
    suffix, encoding = path.suffix.lower(), options.encoding or "utf-8"
    if suffix == ".numbers":
        raise ConfigError("a Numbers file cannot be read; export it to Excel or CSV")
    if options.sheet is not None:
        raise ConfigError("only a workbook has sheets; leave out --sheet")
    text = _decode(path, encoding)
    wants_mark = text.startswith(BYTE_ORDER_MARK) or codecs.lookup(encoding).name != "utf-8"
    # Spreadsheets save tables as .txt too, and only a table has columns.
    format = options.format or FORMATS.get(suffix, "csv" if options.column else "lines")
    table = _parse(text.removeprefix(BYTE_ORDER_MARK), format, options)
    return replace(table, wants_byte_order_mark=wants_mark)


def _decode(path: Path, encoding: str) -> str:
    try:
        text = path.read_text(encoding=encoding)
    except OSError as error:
        raise ConfigError(error.strerror) from None
    except LookupError:
        raise ConfigError(f"--encoding: {quote(encoding)} is unknown; try cp1252") from None
    except UnicodeError:
        raise ConfigError(f"not {encoding.upper()} text; {_OTHER_ENCODINGS}") from None
    # UTF-16 can pass for another encoding, with a NUL beside each letter.
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise ConfigError(f"line {line} has a NUL character; remove it, {_OTHER_ENCODINGS}")
    return text


def _parse(text: str, format: str, options: FileOptions) -> Table:
    if not text.strip():
        raise ConfigError("it is empty")
    if format in ("csv", "tsv"):
        expected = "\t" if format == "tsv" else ","
        grid, delimiter = read_delimited(text, options.column, expected, options.quotes)
        table = _from_grid(grid, "tsv" if delimiter == "\t" else "csv", options)
        return replace(table, delimiter=";" if delimiter == ";" else ",")
    # Not `splitlines`, which also breaks at characters that may stand within a line.
    lines = ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    rows: list[Row]
    if format == "lines":
        rows = [{"input": line} for _, line in lines]
    elif text.lstrip().startswith("["):
        format, rows = "json", _json_array(text)
    else:  # People name JSON Lines .json too.
        format, rows = "jsonl", [_json_row(f"line {number}", line) for number, line in lines]
    if not (names := list(dict.fromkeys(name for row in rows for name in row))):
        raise ConfigError("it has no inputs")
    return Table(format, names, rows, names[choose_column(names, options.column)])


def _from_grid(grid: Grid, format: str, options: FileOptions) -> Table:
    names = distinct(name or f"column_{at}" for at, name in enumerate(grid.header, 1))
    rows: list[Row] = [dict(zip(names, row, strict=False)) for row in grid.rows]
    return Table(format, names, rows, names[choose_column(grid.header, options.column)])


def _json_array(text: str) -> list[Row]:
    try:
        items = msgspec.json.decode(text, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise ConfigError(f"{error}; {_JSON_FORMS}") from None
    # Each item is put on one line, as its values may go into JSON Lines.
    return [
        _json_row(f"item {number}", msgspec.json.format(item, indent=0))
        for number, item in enumerate(items, 1)
    ]


def _json_row(place: str, text: str | bytes) -> Row:
    try:
        # Checks the strings too, which `Raw` passes over.
        if isinstance(value := msgspec.json.decode(text), str):
            return {"input": value}
        return {**msgspec.json.decode(text, type=dict[str, msgspec.Raw])}
    except (msgspec.DecodeError, RecursionError) as error:
        raise ConfigError(f"{place}: {error}; {_JSON_FORMS}") from None
