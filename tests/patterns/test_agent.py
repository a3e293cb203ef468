import base64
import json

import grpc

from senate import v1 as pb
from tests.support.flows import agent, by_name, echo, parallel, sequential, who
from tests.support.model import Raw, Reply, http_error
from tests.support.server import flatten, kind, only
from tests.support.wires import sse

SCHEMA = json.dumps({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]})


def test_structured_output_is_asked_for_again_with_the_error(senate, model):
    model.script = by_name(a=["no", '{"n": "one"}', '```json\n{"n": 9007199254740993}\n```'])
    output = senate.execute(agent("a", output_schema=SCHEMA)).output
    assert output.data_json == '{"n": 9007199254740993}'
    assert 'at /n: "one" is not of type "integer"' in model.requests[-1].text


def test_an_answer_that_stays_invalid_fails_and_a_resume_asks_once_more(senate, model):
    failure = senate.fails(agent("a", output_schema=SCHEMA))
    assert (failure.reason, len(model.requests)) == ("INVALID_OUTPUT", 3)
    model.reset(lambda _: '{"n": 1}')
    assert senate.resume(failure.run_id).output.data_json == '{"n": 1}'
    assert len(model.requests) == 1


def test_a_schema_with_references_is_enforced(senate, model):
    schema = json.dumps({"$defs": {"n": {"type": "integer"}}, "items": {"$ref": "#/$defs/n"}})
    model.script = by_name(a=['["x"]', "[1]"])
    assert senate.execute(agent("a", output_schema=schema)).output.data_json == "[1]"


def test_a_cut_off_reply_fails_unless_that_is_allowed(senate, model):
    model.script = lambda _: Reply("half", finish_reason="length")
    failure = senate.fails(agent("a"))
    assert (failure.reason, senate.get(failure.run_id).usage.output_tokens) == (
        "REPLY_TRUNCATED",
        5,
    )
    output = senate.execute(agent("a", allow_truncation=True)).output
    assert (output.text, output.stop_reason) == ("half", pb.STOP_REASON_TRUNCATED)
    assert output.truncated


def test_each_agent_has_its_own_model_and_an_unknown_price_leaves_no_cost(senate, model):
    run = senate.execute(sequential("a", agent("b", model="test/unpriced"), "c"), model="test/m")
    assert [request.body["model"] for request in model.requests] == ["m", "unpriced", "m"]
    ends = only(senate.events(run.id), "node_finished")
    assert [e.node_finished.usage.HasField("cost_usd") for e in ends] == [True, False, True, False]
    assert not run.usage.HasField("cost_usd")


def test_a_fallback_answers_when_the_model_has_failed(senate, model):
    model.script = lambda request: http_error(404) if request.body["model"] == "gone" else "ok"
    run = senate.execute(agent("a", model="test/gone", fallback_models=["test/m"]))
    assert (run.output.text, run.usage.model_calls) == ("ok", 2)


def test_a_retry_after_streamed_text_gives_the_text_once(senate, model):
    answers = iter([Raw(sse({"choices": [{"delta": {"content": "Par"}}]})), "Paris"])
    model.script = lambda _: next(answers)
    text, retries = "", 0
    for event in flatten(senate.stream(agent("a"))):
        retries += (retried := kind(event) == "model_call_retried")
        text = "" if retried else text + event.text_delta.text
    assert (text, retries) == ("Paris", 1)


def test_history_goes_first_and_messages_continue_it(senate, model):
    model.script = echo
    first = senate.execute(agent("a"), "one").output.messages
    second = senate.execute(agent("a"), "two", history=first).output.messages
    assert [m["content"] for m in model.requests[-1].messages] == ["a", "one", "a(one)", "two"]
    assert [(m.role, m.text) for m in second] == [
        (pb.ROLE_USER, "two"),
        (pb.ROLE_ASSISTANT, "a(two)"),
    ]
    assert not senate.execute(sequential("a")).output.messages


def test_messages_that_would_not_fit_are_left_out_openly(senate):
    output = senate.execute(agent("a"), "x" * 5_000_000).output
    assert (output.text, output.messages_omitted, len(output.messages)) == ("ok", True, 0)


def test_an_agent_sees_only_the_attachments_that_it_names(senate, model):
    files = [
        pb.Attachment(name="photo", media_type="image/png", data=b"PNG bytes"),
        pb.Attachment(name="report", media_type="application/pdf", data=b"PDF bytes"),
    ]
    flow = parallel(agent("all", attachments=["*"]), agent("one", attachments=["report"]), "none")
    senate.execute(flow, attachments=files)
    seen = {
        who(request): [
            f.name for f in files if base64.b64encode(f.data).decode() in str(request.body)
        ]
        for request in model.requests
    }
    assert seen == {"all": ["photo", "report"], "one": ["report"], "none": []}


def test_a_providers_key_reaches_no_status_event_log_or_stored_row(serve, model, store, caplog):
    key = "sk-very-secret-0123456789"
    senate = serve({"KEY": key}, providers={"test": {"api_key_env": "KEY"}})
    model.script = lambda request: http_error(401, f"{request.headers['Authorization']} is wrong")
    failure = senate.fails(agent("a"))
    assert (failure.code, failure.reason) == (grpc.StatusCode.ABORTED, "PROVIDER_ACCESS_DENIED")
    stored = b"".join(
        path.read_bytes() for path in store.parent.glob("senate.db*") if path.is_file()
    )
    assert b"is wrong" in stored and key.encode() not in stored
    assert key not in f"{failure} {senate.events(failure.run_id)} {caplog.text}"
