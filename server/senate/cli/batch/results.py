"""Writes each input row with its result."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec

from senate import v1 as pb
from senate.cli.batch.header import ErrorCell
from senate.cli.batch.table import BYTE_ORDER_MARK, Row, Table, distinct, text_of

_FORMULA_SIGN = r"[=+\-@\uff1d\uff0b\uff0d\uff20]"
_FORMULA = re.compile(rf"[\t\r]|\s*{_FORMULA_SIGN}")
# A spreadsheet may split at more delimiters than ours, and must find no formula after any of them.
_NEEDS_QUOTES = re.compile(rf'["\r\n]|[,;\t] *{_FORMULA_SIGN}')
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")


def render(table: Table, items: Iterable[pb.BatchItem], format: str) -> str:
    """`items` are those of the rows that have an input. Some may be missing."""
    is_json = format in ("json", "jsonl")
    results = list(_results(table, items, spread_data=not is_json))
    own = dict.fromkeys(["result", *(key for result in results for key in result)])
    last = ["error", "cost_usd"]
    keys = [*(key for key in own if key not in last), *last]
    # Ours are named first, so that `error` is never a field of a model's answer.
    by_right = sorted(keys, key=lambda key: key.startswith("data."))
    shown = distinct((key.removeprefix("data.") for key in by_right), taken=table.columns)
    names = dict(zip(by_right, shown, strict=True))
    rows = (
        row | {names[key]: cell for key, cell in result.items()}
        for row, result in zip(table.rows, results, strict=True)
    )
    if is_json:
        lines = [msgspec.json.encode(row).decode() for row in rows]
        return "[\n" + ",\n".join(lines) + "\n]\n" if format == "json" else "\n".join([*lines, ""])
    columns = [*table.columns, *(names[key] for key in keys)]
    delimiter = "\t" if format == "tsv" else table.delimiter
    records = ([text_of(row.get(name, "")) for name in columns] for row in rows)
    lines = [_line(cells, delimiter) for cells in chain([columns], records)]
    return (BYTE_ORDER_MARK if table.wants_byte_order_mark else "") + "".join(lines)


def _results(table: Table, items: Iterable[pb.BatchItem], *, spread_data: bool) -> Iterator[Row]:
    finished = {item.index: _result(item, spread_data) for item in items}
    index = 0
    for row, text in zip(table.rows, table.inputs(), strict=True):
        if text:
            yield finished.get(index) or {"error": "not finished: the run stopped first"}
            index += 1
        elif isinstance(cell := row.get(table.column), ErrorCell):
            yield {"error": f"not run: its input is the error {cell}"}
        else:
            yield {"error": "not run: the row has no input"}


def _result(item: pb.BatchItem, spread_data: bool) -> Row:
    if item.HasField("error"):
        return {"error": item.error.message}
    output = item.output
    result: Row = {"result": output.text}
    if output.HasField("vote"):
        result["vote"] = output.vote.winner
    if output.data_json:
        data = msgspec.json.format(output.data_json.encode(), indent=-1)
        if not spread_data:
            result["data"] = msgspec.Raw(data)
        elif data.startswith(b"{"):
            fields = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
            result |= {f"data.{name}": value for name, value in fields.items()}
    if output.usage.HasField("cost_usd"):
        dollars = f"{output.usage.cost_usd:.12f}".rstrip("0").rstrip(".")
        result["cost_usd"] = msgspec.Raw(dollars)
    return result


def _line(cells: Iterable[str], delimiter: str) -> str:
    """Not `csv.writer`, which cannot be told to quote one cell."""
    quoted = (
        '"' + cell.replace('"', '""') + '"'
        if delimiter in cell or _NEEDS_QUOTES.search(cell)
        else cell
        for cell in map(_inert, cells)
    )
    return delimiter.join(quoted) + "\r\n"


def _inert(cell: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
