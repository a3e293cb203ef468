import csv
import io
import json
import signal
from pathlib import Path

import pytest

from senate import v1 as pb
from tests.support.flows import agent, batch, echo, sequential
from tests.support.model import forever, http_error
from tests.support.server import eventually, server_in_thread, settings, until

COMMAND = ("batch", "flow.json", "in.csv")
TEXTS = [f"row {number}" for number in range(6)]
ANSWERS = [f"a({text})" for text in TEXTS]


@pytest.fixture(autouse=True)
def _files(_own_world, model, flow_file):
    model.script = echo
    flow_file(agent("a", max_tokens=5))
    Path("in.csv").write_text("id,Text\n" + "".join(f"{n},{t}\n" for n, t in enumerate(TEXTS)))


def column(text, name="result"):
    return [row[name] for row in csv.DictReader(io.StringIO(text))]


def test_each_row_is_written_with_its_result(cli):
    assert cli(*COMMAND, "-o", "out.csv").out == ""
    header, first, *_ = Path("out.csv").read_text().splitlines()
    assert (header, first) == ("id,Text,result,error,cost_usd", "0,row 0,a(row 0),,0.02")
    assert column(Path("out.csv").read_text()) == ANSWERS
    cli(*COMMAND, "-o", "out.jsonl")
    first = json.loads(Path("out.jsonl").read_text().splitlines()[0])
    assert first == {"id": "0", "Text": "row 0", "result": "a(row 0)", "cost_usd": 0.02}


@pytest.mark.parametrize(("options", "at_once"), [((), 64), (("--concurrency", 3), 3)])
def test_concurrency(cli, model, options, at_once):
    async def script(_):
        await until(lambda: model.most_in_flight >= at_once)
        return "ok"

    model.script = script
    Path("in.txt").write_text("line\n" * 80)
    assert len(cli("batch", "flow.json", "in.txt", *options).out.splitlines()) == 80
    assert model.most_in_flight == at_once


def test_finished_work_is_paid_for_once_unless_it_is_asked_for_afresh(cli, model, configure):
    first = cli(*COMMAND)
    configure(providers={"test": {"max_concurrency": 2}}, agents=[{"name": "unrelated"}])
    again = cli(*COMMAND, "--concurrency", 2, "--max-cost", 9)
    assert (again.out, len(model.requests)) == (first.out, 6)
    assert "has these results already" in again.err
    model.script = lambda _: "new"
    assert column(cli(*COMMAND, "--fresh").out) == column(cli(*COMMAND).out) == ["new"] * 6


def test_no_change_yields_stale_results(cli, model, configure, flow_file):
    def config(prompt="one", **tables):
        configure(
            flows={"outer": {"use": "a"}}, agents=[{"name": "a", "system_prompt": prompt}], **tables
        )

    config()
    flow_file(pb.Node(use="outer"))
    options = []
    changes = [
        lambda: None,
        lambda: Path("in.csv").write_text("text\nother\n"),
        lambda: flow_file(pb.Node(use="outer", output="text + '!'")),
        lambda: config("two"),
        lambda: config("two", provider={"model": "other"}),
        lambda: options.extend(["--model", "test/third"]),
        lambda: options.extend(["--var", "a=b"]),
    ]
    for change in changes:
        change()
        model.reset()
        cli(*COMMAND, *options)
        assert model.requests


def test_a_servers_own_flow_runs_again_only_once_it_has_changed(cli, model, store):
    calls = []
    for prompt in ("one", "one", "two"):
        agents = [{"name": "named", "system_prompt": prompt}]
        with server_in_thread(settings(model, store, agents=agents)) as senate:
            cli("batch", "named", "in.csv", "--server", senate.address)
        calls.append(len(model.requests))
    assert calls == [6, 6, 12]


def test_a_spent_limit_keeps_its_results_and_can_be_raised(cli, model, configure):
    configure(providers={"test": {"prices": {"m": {"input": 0, "output": 4000}}}})
    stopped = cli(*COMMAND, "--concurrency", 1, "--max-cost", 0.06, status=1)
    assert column(stopped.out) == [*ANSWERS[:3], "", "", ""]
    assert column(stopped.out, "error")[-1].startswith("not finished")
    assert "with a higher --max-cost" in stopped.err
    assert column(cli(*COMMAND, "--max-cost", 1).out) == ANSWERS
    assert len(model.requests) == 6


def test_only_the_failures_are_tried_again(cli, model):
    model.script = lambda r: http_error(400, "bad row") if r.text == "row 2" else echo(r)
    failed = cli(*COMMAND, status=1)
    assert "bad row" in column(failed.out, "error")[2]
    assert "6/6, 1 failed" in failed.err
    model.reset(echo)
    assert cli(*COMMAND, status=1).out == failed.out
    assert column(cli(*COMMAND, "--retry-failed").out) == ANSWERS
    assert [request.text for request in model.requests] == ["row 2"]


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_it_goes_on_after_an_interruption(cli, spawn, model, how, status):
    model.script = lambda request: forever() if request.text == "row 3" else echo(request)
    Path("out.csv").write_text("earlier")
    command = (*COMMAND, "--concurrency", "1", "-o", "out.csv")
    process = spawn(*command, terminal=["stderr"])
    process.expect(r"3/6, \$0.0600, .* left")
    eventually(lambda: len(model.requests) == 4)
    process.popen.send_signal(how)
    process.finish(status)
    assert Path("out.csv").read_text() == "earlier"
    model.reset(echo)
    cli(*command, "--max-calls", 5, status=1)  # A new limit holds, and counts the lost call.
    cli(*command, "--max-calls", 50)
    assert column(Path("out.csv").read_text()) == ANSWERS
    assert [request.text for request in model.requests] == TEXTS[3:]


def test_it_goes_on_after_a_kill_under_the_same_limit(cli, spawn, model):
    model.script = lambda request: forever() if request.text == "row 3" else echo(request)
    command = (*COMMAND, "--concurrency", "1", "--max-calls", "50")
    process = spawn(*command)
    eventually(lambda: len(model.requests) == 4)
    process.popen.kill()
    process.finish(-signal.SIGKILL)
    model.reset(echo)
    assert column(cli(*command).out) == ANSWERS
    assert [request.text for request in model.requests] == TEXTS[3:]


def test_a_flow_that_is_a_batch_is_not_put_in_another(cli, model, flow_file):
    flow_file(batch("a"))
    assert column(cli(*COMMAND).out) == ANSWERS
    flow_file(sequential(batch("a"), "b"))
    assert "reads all the inputs" in cli(*COMMAND, status=1).err
    assert len(model.requests) == 6


def test_a_fault_is_named_as_the_flow_file_has_it(cli, flow_file):
    flow_file(agent("a", temperature=3))
    assert cli(*COMMAND, status=1).err.endswith(
        "flow.json: agent.temperature: must be from 0 to 2\n"
    )


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("link.csv", "would overwrite in.csv"),
        ("flow.json", "would overwrite flow.json"),
        ("missing/out.csv", "cannot write"),
        ("out.doc", "must end in"),
    ],
)
def test_a_bad_output_is_refused_before_anything_is_paid(cli, model, output, message):
    Path("link.csv").symlink_to("in.csv")
    assert message in cli(*COMMAND, "-o", output, status=1).err
    assert model.requests == []
