"""Runs through a real Senate server to a real llama.cpp server, on each wire that both speak."""

import json
import time

import pytest

from senate import v1 as pb
from tests.models.harness import streamed_or_not
from tests.support.flows import agent
from tests.support.llama_cpp import WEATHER, LlamaServer
from tests.support.server import eventually, kind, only

pytestmark = pytest.mark.timeout(900)  # The first run downloads and converts the model.

TRANSPORTS = ["openai", "anthropic", "responses"]
# Only the schema tells the model what to name the field.
CAPITAL = {
    "type": "object",
    "properties": {"town": {"type": "string"}},
    "required": ["town"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    with LlamaServer(tmp_path_factory.mktemp("llama")) as server:
        yield server


@pytest.fixture(params=TRANSPORTS)
def senate(request, serve, llama):
    base_url = llama.origin if request.param == "anthropic" else f"{llama.origin}/v1"
    return serve(providers={"llama": {"base_url": base_url, "transport": request.param}})


def smol(**fields):
    defaults = {"system_prompt": "", "model": "llama/smol", "temperature": 0, "max_tokens": 60}
    return agent("smol", **defaults | fields)


def follow(senate, llama, node, text, stream):
    """Answers the run's tool calls, and holds each model call's usage against llama.cpp's count."""
    events, (read, written) = [], llama.counted()
    run_id = senate.start(node, text, text_deltas=stream)
    for event in senate.watch(run_id):
        events.append(event)
        if kind(event) == "model_call_finished":
            usage = event.model_call_finished.usage
            assert not usage.estimated, event
            read += usage.input_tokens - usage.cache_read_tokens
            written += usage.output_tokens
        elif kind(event) == "call_waiting":
            senate.answer(run_id, event.call_waiting, result=pb.ToolResult(text="foggy"))
    run = events[-1].run_finished.run
    assert not run.HasField("error"), run.error
    assert only(events, "model_call_retried") == []
    assert [read, written] == llama.counted()
    streamed = "".join(event.text_delta.text for event in only(events, "text_delta"))
    assert streamed == (run.output.text if stream else "")
    return run, events


@streamed_or_not
def test_a_tool_loop(senate, llama, stream):
    node = smol(tools=[WEATHER])
    run, events = follow(senate, llama, node, "What is the weather in Oslo?", stream)

    calls = [event.call_waiting for event in only(events, "call_waiting")]
    assert [(call.tool, json.loads(call.arguments_json)) for call in calls] == [
        ("weather", {"city": "Oslo"})
    ]
    assert "foggy" in run.output.text
    assert (run.usage.model_calls, run.usage.tool_calls) == (2, 1)
    # The second turn begins as the first did, so llama.cpp has computed that much already.
    first, second = (e.model_call_finished.usage for e in only(events, "model_call_finished"))
    assert second.input_tokens > second.cache_read_tokens >= first.input_tokens


@streamed_or_not
def test_an_output_schema(senate, llama, stream):
    node = smol(output_schema=json.dumps(CAPITAL))
    run, _ = follow(senate, llama, node, "What is the capital of France?", stream)
    assert json.loads(run.output.text) == {"town": "Paris"}
    assert run.usage.model_calls == 1


@streamed_or_not
def test_cancelling_frees_the_slot(senate, llama, stream):
    endless = "Continue this list up to 5000: " + ", ".join(map(str, range(1, 20)))
    run_id = senate.start(smol(max_tokens=4000), endless, text_deltas=stream)
    eventually(lambda: (slot := llama.slot())["is_processing"] and is_writing(slot))
    senate.cancel(run_id)

    eventually(lambda: is_free(llama))
    assert is_writing(llama.slot()), "the reply came to its own end"
    assert senate.finish(run_id).error.reason == pb.ERROR_REASON_CANCELLED


def is_free(llama):
    if not llama.slot()["is_processing"]:
        return True
    # For a whole reply, it looks for a lost client only after a second in which nobody asks it
    # anything.
    time.sleep(1.5)
    return False


def is_writing(slot):
    """Whether the slot's latest reply has begun and has not reached its last token."""
    return any(each["has_next_token"] and each["n_decoded"] for each in slot.get("next_token", ()))
