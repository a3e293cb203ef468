"""What an agent makes of its replies, through a real server."""

import json

import pytest

from senate import v1 as pb
from senate.engine import sandbox
from senate.engine.answer_check import AnswerCheck
from senate.flow.schemas import violation
from tests.support.flows import agent, by_name, sequential, team, who
from tests.support.mcp_server import stdio_settings
from tests.support.model import call, heard, http_error
from tests.support.server import only

AMOUNT = json.dumps({"properties": {"amount": {"type": "integer"}}, "required": ["amount"]})
REFUND = pb.Tool(name="refund", parameters_schema=AMOUNT)
CALL = '{"name": "refund", "arguments": {"amount": 5}}'
ATTEMPT = f"I'll refund that now.\n<tool_call>{CALL}</tool_call>"
QUOTATION = f"The email says: <tool_call>{CALL}</tool_call>"
FENCED = 'Here it is:\n```json\n{"amount": 1}\n```'
TASKS = json.dumps([{"agent": "a", "task": "first"}])


def test_json_after_a_sentence_is_accepted_at_once(senate, model):
    model.script = lambda _: FENCED
    run = senate.execute(agent("a", output_schema=AMOUNT))
    assert (run.output.text, run.output.data_json) == (FENCED, '{"amount": 1}')
    assert run.usage.model_calls == 1


def test_two_candidates_are_asked_for_again(senate, model):
    model.script = by_name(a=['{"amount": 1}\nor\n{"amount": 2}', '{"amount": 3}'])
    assert senate.execute(agent("a", output_schema=AMOUNT)).output.data_json == '{"amount": 3}'


def test_a_written_call_is_asked_for_again_and_only_the_real_one_runs(senate, model):
    model.script = by_name(a=[ATTEMPT, call("refund", amount=7), heard])
    run_id = senate.start(agent("a", tools=[REFUND]))
    (waiting,) = senate.waiting(run_id)
    assert json.loads(waiting.arguments_json) == {"amount": 7}
    assert "written as text" in model.requests[1].text
    senate.answer(run_id, waiting, result={"text": "sent"})
    run = senate.finish(run_id)
    assert (run.output.text, run.usage.tool_calls) == ("sent", 1)


@pytest.mark.parametrize(("max_turns", "calls"), [(10, 3), (2, 2), (1, 1)])
def test_a_model_that_keeps_writing_its_call_fails_and_a_resume_asks_once_more(
    senate, model, max_turns, calls
):
    model.script = lambda _: ATTEMPT
    failure = senate.fails(agent("a", tools=[REFUND], max_turns=max_turns), request_id="r")
    assert (failure.reason, len(model.requests)) == ("INVALID_OUTPUT", calls)
    assert "wrote a call of 'refund' as text" in failure.message.replace('"', "'")
    model.reset()
    run = senate.resume(failure.run_id)
    assert (run.output.text, run.usage.tool_calls, len(model.requests)) == ("ok", 0, 1)


@pytest.mark.parametrize("words", ["Sure, refunding now.", "Einen Moment, bitte!", "好的。"])
def test_a_call_after_a_finished_sentence_is_no_quotation(senate, model, words):
    model.script = lambda _: f"{words}\n<tool_call>{CALL}</tool_call>"
    assert senate.fails(agent("a", tools=[REFUND]), request_id="r").reason == "INVALID_OUTPUT"


@pytest.mark.parametrize(
    ("reply", "fields", "calls"),
    [
        (QUOTATION, {"tools": [REFUND]}, 2),
        (QUOTATION, {"tools": [REFUND], "max_turns": 1}, 1),
        (CALL, {"tools": [REFUND], "output_schema": '{"properties": {"name": {}}}'}, 2),
        (CALL, {"tools": [REFUND], "output_schema": '{"required": ["name", "arguments"]}'}, 1),
        (CALL, {"tools": [pb.Tool(name="other")]}, 1),
        (CALL, {}, 1),
    ],
)
def test_an_answer_that_only_looks_like_a_call_stands(senate, model, reply, fields, calls):
    model.script = lambda _: reply
    run = senate.execute(agent("a", **fields), request_id="r")
    assert (run.output.text, run.usage.model_calls, run.usage.tool_calls) == (reply, calls, 0)


def test_the_approver_and_an_mcp_server_get_mended_arguments(serve, model):
    senate = serve(mcp={"m": stdio_settings()})
    model.script = by_name(a=[call("add", a="25", b=1), heard])
    run_id = senate.start(agent("a", mcp_servers=["m"], require_approval=["add"]))
    (waiting,) = senate.waiting(run_id)
    assert waiting.arguments_json == '{"a":25,"b":1}'
    senate.answer(run_id, waiting, approval={"allow": True})
    assert senate.finish(run_id).output.text.count("26")


def test_arguments_under_a_costly_schema_are_mended_in_a_worker(senate, model):
    schema = '{"$defs": {"n": {"type": "integer"}}, "additionalProperties": {"$ref": "#/$defs/n"}}'
    model.script = by_name(a=[call("t", n="25"), heard])
    run_id = senate.start(agent("a", tools=[pb.Tool(name="t", parameters_schema=schema)]))
    assert senate.waiting(run_id)[0].arguments_json == '{"n":25}'


def test_a_lead_whose_tasks_are_a_string_delegates(senate, model):
    model.script = by_name(lead=[call("delegate_task", tasks=TASKS), heard])
    assert json.loads(senate.text(team("a", "b"))) == [{"agent": "a", "result": "a(first)"}]


@pytest.fixture
def strict_rules(monkeypatch):
    """The rules of 0.1.0, until `undo`: nothing is mended, found in prose, or seen as a call."""

    async def nothing(*_):
        return None

    async def whole_text(check, text):
        return violation(AMOUNT, text) if check.data_json(text) else None

    monkeypatch.setattr(sandbox, "mended", nothing)
    monkeypatch.setattr(AnswerCheck, "_written_call", nothing)
    monkeypatch.setattr(AnswerCheck, "_violation", whole_text)
    return monkeypatch


def resumed_under_todays_rules(senate, model, strict_rules, flow, **answers):
    """Fails at the agent `last`. Gives the resumed run, which may call nobody else."""
    model.script = by_name(**answers, last=http_error(400))
    failure = senate.fails(sequential(flow, "last"), request_id="r")
    strict_rules.undo()
    model.reset(by_name())
    run = senate.resume(failure.run_id)
    assert list(map(who, model.requests)) == ["last"]
    return run


@pytest.mark.parametrize(
    ("fields", "replies"),
    [({"tools": [REFUND]}, [ATTEMPT]), ({"output_schema": AMOUNT}, [FENCED, '{"amount": 2}'])],
)
def test_a_finished_agents_answer_stands(senate, model, strict_rules, fields, replies):
    run = resumed_under_todays_rules(senate, model, strict_rules, agent("a", **fields), a=replies)
    assert run.output.text == f"last({replies[-1]})"


def test_an_unfinished_agent_follows_its_logged_turns(senate, model, strict_rules):
    model.script = by_name(a=[FENCED, "No.", http_error(400)])
    failure = senate.fails(agent("a", output_schema=AMOUNT))
    unanswered = model.requests[-1].messages
    strict_rules.undo()
    model.reset(lambda _: '{"amount": 3}')
    assert senate.resume(failure.run_id).output.data_json == '{"amount": 3}'
    assert [request.messages for request in model.requests] == [unanswered]


def test_a_refused_delegation_takes_no_number_on_replay(senate, model, strict_rules):
    lead = [call("delegate_task", tasks=TASKS), call("delegate_task", tasks=json.loads(TASKS))]
    model.script = by_name(lead=[*lead, heard], payer=[call("refund", amount=1), heard])
    member = sequential("worker", agent("payer", tools=[REFUND]), name="a")
    run_id = senate.start(team(member, "b"))
    senate.waiting(run_id)
    senate.cancel(run_id)
    senate.finish(run_id)
    strict_rules.undo()
    senate.runs.ResumeRun(pb.ResumeRunRequest(run_id=run_id))
    senate.answer(run_id, *senate.waiting(run_id), result={"text": "paid"})
    started = only(senate.events(run_id), "model_call_started")
    assert [event.path for event in started if "worker" in event.path] == ["team/a#1/worker"]


def test_replaying_a_finished_agent_needs_no_mcp_server(serve_process, model):
    written = '{"name": "add", "arguments": {"a": 1, "b": 2}}'
    model.script = by_name(a=[written, call("add", a="1", b=2), "3"], last=http_error(400))
    server = serve_process(mcp={"m": stdio_settings()})
    failure = server.caller.fails(sequential(agent("a", mcp_servers=["m"]), "last"))
    server.config.write_text(server.config.read_text().replace("mcp_server.py", "missing.py"))
    model.reset(by_name())
    assert server.crash_and_restart().resume(failure.run_id).output.text == "last(3)"
    assert len(model.requests) == 1
