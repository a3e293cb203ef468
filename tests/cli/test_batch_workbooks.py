"""Workbooks as a batch's input."""

import datetime
from pathlib import Path

import openpyxl
import pytest

from senate.cli.batch.options import FileOptions
from senate.cli.batch.table import read_table
from senate.errors import ConfigError


def save(hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save("in.xlsx")
    return Path("in.xlsx")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (7, "7"),
        (0, "0"),
        (123456789012345, "123456789012345"),
        (0.1 + 0.2, "0.3"),
        (1e-7, "0.0000001"),
        ("007", "007"),
        ("one\r\ntwo", "one\ntwo"),
        (False, "FALSE"),
        (datetime.date(2024, 3, 1), "2024-03-01"),
        (datetime.datetime(2024, 3, 1, 9, 30), "2024-03-01 09:30:00"),
        (datetime.time(9, 5), "09:05:00"),
        (datetime.timedelta(hours=30, minutes=5), "30:05:00"),
    ],
)
def test_a_cell_is_read_as_a_person_would_write_it(value, text):
    assert read_table(save(a=[["text"], [value]]), FileOptions()).inputs() == [text]


def test_the_sheet_is_the_one_that_has_the_column():
    path = save(
        Notes=[["Read me"], ["Sorted by date"]],
        Empty=[],
        Old=[["body"], ["old"]],
        Tickets=[
            [],
            [None, "Report"],
            [],
            [None, "id", "Body"],
            [None, 1, "a"],
            [],
            [None, 2, "b"],
        ],
        hidden=["Old"],
    )
    table = read_table(path, FileOptions("body"))
    assert (table.sheet, table.columns, table.inputs()) == ("Tickets", ["id", "Body"], ["a", "b"])
    assert read_table(path, FileOptions(sheet="old")).inputs() == ["old"]


MONTHS = {"May": [["text"], ["a"]], "June": [["text"], ["b"]]}


@pytest.mark.parametrize(
    ("sheets", "options", "words"),
    [
        (MONTHS, {}, "with --sheet; it has 'May', 'June'"),
        (MONTHS, {"sheet": "Jun"}, "did you mean 'June'"),
        ({"a": []}, {}, "it is empty"),
        ({"a": [["Reviews"], [], ["review"], ["good"]]}, {}, "line 1 may be a title"),
    ],
)
def test_a_workbook_that_is_unclear_says_why(sheets, options, words):
    with pytest.raises(ConfigError, match=words):
        read_table(save(**sheets), FileOptions(**options))


def test_a_workbook_gives_a_csv_and_an_error_cell_costs_nothing(cli, model, flow_file):
    model.script = lambda _: "=1+1"
    path = save(Tickets=[["id", "text"], [1, "é"], [2, "#N/A"]])
    command = ("batch", flow_file({"agent": {}}), path)
    assert "name a .csv" in cli(*command, "-o", "out.xlsx", status=1).err
    outcome = cli(*command)
    header, first, second = outcome.out.splitlines()
    assert header == "\ufeffid,text,result,error,cost_usd"
    assert first.startswith("1,é,'=1+1,,")
    assert second == "2,#N/A,,not run: its input is the error #N/A,"
    assert "of the sheet 'Tickets'" in outcome.err
    assert len(model.requests) == 1
