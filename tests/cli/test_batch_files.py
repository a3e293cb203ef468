"""Reading a batch's rows, and writing them with their results."""

import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from senate import v1 as pb
from senate.cli.batch.options import FileOptions
from senate.cli.batch.results import render
from senate.cli.batch.table import read_table
from senate.errors import ConfigError

INPUTS = ["héllo, world", "a; b\nc"]


def read(content, name="in.csv", column=None, **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(Path(name), FileOptions(column, **options))


def rows(text, **dialect):
    return list(csv.reader(io.StringIO(text), **dialect))


@pytest.mark.parametrize(
    "content",
    [
        'id,ticket text\n1,"héllo, world"\n2,"a; b\nc"\n',
        '\ufeffticket text,id\r\n"héllo, world",1\r\n"a; b\r\nc",2',
        'id;Ticket_Text\n1;héllo, world\n2;"a; b\nc"\n',
        'sep=;\nid;ticket text\n1;héllo, world\n2;"a; b\nc"\n',
        'id\tticket text\n1\théllo, world\n2\t"a; b\nc"\n',
        'Ticket text,,\nOn,Monday,\n\nid, TICKET TEXT ,\n1, "héllo, world",\n,,\n2,"a; b\nc",\n',
        'id,ticket text\n1,"héllo, world"\nid,ticket text\n2,"a; b\nc"\n',
        'ticket text\nhéllo, world\n"a; b\nc"\n',
    ],
)
def test_a_table_gives_the_same_inputs_however_it_was_saved(content):
    assert read(content, column="ticket text").inputs() == INPUTS


@pytest.mark.parametrize(
    ("name", "content", "inputs"),
    [
        ("in.txt", "a,b\n\n c\u2028d \n", ["a,b", "c\u2028d"]),
        ("in.csv", "review\ngood\ntext\nreview\n", ["good", "text", "review"]),
        ("in.csv", "A title\nid,Input\n1,x\n2\n", ["x", ""]),
        ("in.tsv", "id\ttext\n1\t" + "x" * 200_000, ["x" * 200_000]),
        (
            "in.jsonl",
            '{"n": 1, "Text": "é"}\n\n{"Text": {"a": 1}}\n{"Text": null}',
            ["é", '{"a": 1}', ""],
        ),
        ("in.jsonl", '"a"\n"b"', ["a", "b"]),
        ("in.json", '"a"\n"b"', ["a", "b"]),
        ("in.json", '\ufeff [\r\n {"id": 1, "text": "a"},\r\n {"id": 2}\r\n]', ["a", ""]),
        ("in.json", '["a", "b"]', ["a", "b"]),
        ("in.csv", "review\nwell, fine\nok&nbsp;\n", ["well, fine", "ok&nbsp;"]),
        ("in.csv", "```csv\ntext,id\na,1\n```\n", ["a"]),
    ],
    ids=range(11),
)
def test_an_obvious_column_need_not_be_named(name, content, inputs):
    assert read(content, name).inputs() == inputs


@pytest.mark.parametrize(
    ("name", "content", "column", "message"),
    [
        ("in.csv", "id,body\n1,x\n", "bdy", "no column is named 'bdy'; did you mean 'body'?"),
        ("in.csv", "id;body\n1;x\n", None, "with --column; it has 'id', 'body'"),
        ("in.csv", "body,body\n1,x\n", "body", "2 columns are named 'body'"),
        ("in.csv", "id,body\n1,x\n2,x, y\n", "body", "line 3 has 3 cells"),
        ("in.csv", 'id,body\n1,"x\n2,y\n', "body", "line 2 has a stray or unclosed quote"),
        ("in.csv", "id,body\n", "body", "it has no inputs"),
        ("in.csv", "Reviews\n\nreview\ngood\n", None, "line 1 may be a title"),
        ("in.csv", 'Reviews\n""\nreview\ngood\n', None, "line 1 may be a title"),
        ("in.csv", "\n", None, "it is empty"),
        ("in.csv", "body\né".encode("cp1252"), "body", "save it as UTF-8"),
        ("in.csv", "body\nx".encode("utf-16-le"), "body", "save it as UTF-8"),
        ("in.xlsx", b"PK", None, "not a workbook that can be read"),
        ("in.json", '[{"text": "a"}, 5]', None, "item 2: "),
        ("in.json", '[{"text": "a"},]', None, "trailing comma"),
        ("in.json", '{\n"rows": [{"text": "a"}]\n}', None, "in one array or one on each line"),
        ("in.json", "[]", None, "it has no inputs"),
        ("in.jsonl", '{"text": "a"}\n[1]\n', None, "line 2: "),
        ("in.jsonl", '{"text": "\\ud800"}', None, "line 1: "),
    ],
)
def test_a_file_that_cannot_be_read_says_why(name, content, column, message):
    with pytest.raises(ConfigError) as caught:
        read(content, name, column)
    assert str(caught.value).startswith(f"{name}: ")
    assert message in str(caught.value)


def test_no_result_takes_the_place_of_an_input_column():
    table = read("text;Result;team;team\n;;;\nx;mine;red;blue\n;kept\n")
    data = '{"team": "billing", "error": false}'
    output = pb.Output(text=data, data_json=data, vote={"winner": "w"})
    assert rows(render(table, [pb.BatchItem(index=0, output=output)], "csv"), delimiter=";") == [
        [
            "text",
            "Result",
            "team",
            "team_2",
            "result_2",
            "vote",
            "team_3",
            "error_2",
            "error",
            "cost_usd",
        ],
        ["x", "mine", "red", "blue", data, "w", "billing", "false", "", ""],
        ["", "kept", "", "", "", "", "", "", "not run: the row has no input", ""],
    ]


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-2+3", "@SUM(1)", " \n=1", "\t1", "\uff1d1"])
def test_no_text_becomes_a_formula(formula):
    table = read("text,=mine\n-5,=1\n")
    output = pb.Output(text=formula, data_json=json.dumps({"=key": formula}))
    items = [pb.BatchItem(output=output)]
    header, row = rows(render(table, items, "csv"))
    assert header[:4] == ["text", "'=mine", "result", "'=key"]
    assert row[:4] == ["-5", "'=1", f"'{formula}", f"'{formula}"]
    assert json.loads(render(table, items, "jsonl"))["result"] == formula


def test_json_passes_through_exactly():
    table = read('{"id": 123456789012345678901234567890, "price": 1.10, "text": "x"}', "in.jsonl")
    output = pb.Output(text="t", data_json='{\n  "n": 9007199254740993\n}')
    assert render(table, [pb.BatchItem(output=output)], "jsonl") == (
        '{"id":123456789012345678901234567890,"price":1.10,"text":"x",'
        '"result":"t","data":{"n":9007199254740993}}\n'
    )


def test_an_array_gives_an_array_or_one_line_for_each_item():
    table = read('[\n {"text": "x", "n": 1.10, "tags": [\n "a b"\n ]},\n {"text": "y"}]', "in.json")
    items = [pb.BatchItem(index=at, output={"text": "t"}) for at in range(2)]
    first = '{"text":"x","n":1.10,"tags":["a b"],"result":"t"}'
    assert render(table, items, "jsonl").splitlines()[0] == first
    assert json.loads(render(table, items, table.format))[0] == json.loads(first)


@pytest.mark.parametrize(
    ("saved_as", "encoding", "is_marked"),
    [
        ("utf-8", None, False),
        ("utf-8", "UTF8", False),
        ("utf-8-sig", None, True),
        ("cp1252", "windows-1252", True),
        ("utf-16", "utf-16", True),
    ],
)
def test_any_answer_fits_the_output_and_excel_can_tell_its_encoding(
    cli, model, flow_file, saved_as, encoding, is_marked
):
    model.script = lambda _: "日本"
    Path("in.csv").write_text("text\ncafé\n", encoding=saved_as)
    command = ["batch", flow_file({"agent": {}}), "in.csv"]
    command += ["--encoding", encoding] if encoding else []
    cli(*command, "-o", "out.csv")
    written = Path("out.csv").read_bytes().decode()
    assert written.startswith("\ufeff" * is_marked + "text,result,error,cost_usd\r\ncafé,日本,")
    assert cli(*command).out == written
    cli(*command, "-o", "out.json")
    assert json.loads(Path("out.json").read_bytes().decode())[0]["text"] == "café"


@pytest.mark.parametrize(
    ("encoding", "words"), [("klingon", "unknown"), ("hex", "unknown"), ("ascii", "not ASCII")]
)
def test_a_wrong_encoding_is_named(encoding, words):
    with pytest.raises(ConfigError, match=words):
        read("text\né", encoding=encoding)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.tsv", 'id\ttext\n1\t"a\n2\tb\n3\tc"\n'),
        ("in.tsv", 'text\tid\n"a\t1\nb\t2\nc"\t3\n'),
        ("in.tsv", 'id\ttext\tnote\n1\t"a\n2\tb\tx\n3\tc"\n'),
        ("in.tsv", 'text\n"a\nb\nc"\n'),
        ("in.csv", 'id,text\n1,"a\n2,b\n3,c"\n'),
    ],
)
def test_stray_quotes_never_join_rows_in_silence(name, content):
    with pytest.raises(ConfigError, match="lines 2 to 4 may be one row"):
        read(content, name)
    assert read(content, name, quotes=False).inputs() == ['"a', "b", 'c"']
    assert len(read(content, name, quotes=True).inputs()) == 1


WORDS = st.text('ab" ', min_size=1, max_size=5).map(str.strip).filter(bool)


@given(st.lists(WORDS, min_size=1, max_size=5))
def test_a_tsv_that_quotes_nothing_keeps_its_rows_or_is_refused(texts):
    texts = ["first", *texts]  # A cell of two quotes is empty, and a file needs some input.
    content = "id\ttext\n" + "".join(f"{at}\t{text}\n" for at, text in enumerate(texts))
    assert read(content, "in.tsv", quotes=False).inputs() == texts
    try:
        assert len(read(content, "in.tsv").rows) == len(texts)
    except ConfigError as error:
        assert "--no-quotes" in str(error)


@given(st.text(st.sampled_from('a,;\t"\n\r= '), max_size=8), st.sampled_from(["csv", "tsv"]))
def test_the_csv_module_reads_back_any_answer(answer, format):
    written = render(read("text\nx\n"), [pb.BatchItem(output={"text": answer})], format)
    _, row = csv.reader(io.StringIO(written, ""), delimiter="," if format == "csv" else "\t")
    assert row in (["x", answer, "", ""], ["x", f"'{answer}", "", ""])


def test_no_formula_follows_another_delimiter_outside_quotes():
    written = render(read("text\nx\n"), [pb.BatchItem(output={"text": "a;=1+1"})], "csv")
    assert written.splitlines()[1] == 'x,"a;=1+1",,'
