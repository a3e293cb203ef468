"""Which endings of a reply count as success, and which are asked for again."""

import json

import pytest

from senate import v1 as pb
from tests.models.harness import (
    ANTHROPIC,
    DONE,
    GEMINI,
    LITELLM_ANTHROPIC,
    LITELLM_OPENAI,
    OPENAI,
    RESPONSES,
    WEATHER,
    after_tools,
    calls_in,
    delta,
    events,
    every_way,
    in_turn,
    json_body,
    over,
    streamed_or_not,
    tokens,
)
from tests.support.model import Raw, Reply, http_error
from tests.support.wires import sse

pytestmark = pytest.mark.anyio

UNAVAILABLE = pb.ERROR_REASON_PROVIDER_UNAVAILABLE
DENIED = pb.ERROR_REASON_PROVIDER_ACCESS_DENIED
CALL = Reply(tool_calls=[("weather", {"city": "Oslo"})])


@every_way
@streamed_or_not
async def test_an_unknown_reason_for_stopping_is_no_success(server, caller, stream):
    server.script = in_turn(Reply("I'll look.", CALL.tool_calls, finish_reason="brand_new"))
    message = await caller.fail(UNAVAILABLE, tools=[WEATHER], stream=stream)
    assert "brand_new" in message.lower()
    assert [tokens(attempt.used) for attempt in caller.meter.tries] == [(10, 5)]


@streamed_or_not
@pytest.mark.parametrize(
    ("way", "reason", "calls"),
    [
        (ANTHROPIC, "schema_enforcement_failed", [("weather", {"city": "Os"})]),
        (LITELLM_ANTHROPIC, "schema_enforcement_failed", [("weather", {"city": "Os"})]),
        (GEMINI, "MALFORMED_FUNCTION_CALL", []),
        (OPENAI, "function_call_filter: MALFORMED_FUNCTION_CALL", []),
        (OPENAI, "tool_calls", []),
        (LITELLM_OPENAI, "malformed_function_call", []),
    ],
    ids=str,
)
async def test_a_botched_call_never_runs_and_is_asked_for_again(
    server, caller, stream, reason, calls
):
    botched = Reply("I'll look now.", calls, finish_reason=reason)
    server.script = in_turn(botched, CALL)
    assert calls_in(await caller.ask(tools=[WEATHER], stream=stream)) == CALL.tool_calls
    assert [tokens(attempt.used) for attempt in caller.meter.tries] == [(10, 5)] * 2

    server.script = in_turn(botched)
    assert reason in await caller.fail(UNAVAILABLE, tools=[WEATHER], stream=stream)


async def test_an_upstreams_bad_reason_is_not_hidden_by_openrouters_stop(server, caller):
    choice = {"delta": {"content": "I'll look."}, "finish_reason": "stop"}
    choice["native_finish_reason"] = "MALFORMED_FUNCTION_CALL"
    server.script = in_turn(events(sse({"choices": [choice]}), DONE))
    await caller.fail(UNAVAILABLE, tools=[WEATHER], stream=True)
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    "failure",
    [
        http_error(400, "Failed to call a function.", code="tool_use_failed"),
        events(sse({"error": {"message": "No", "code": "tool_use_failed", "status_code": 400}})),
    ],
    ids=["status", "event"],
)
async def test_a_call_that_groq_could_not_parse_is_asked_for_again(server, caller, failure):
    server.script = in_turn(failure, CALL)
    assert calls_in(await caller.ask(tools=[WEATHER], stream=True)) == CALL.tool_calls
    server.script = in_turn(failure)
    await caller.fail(pb.ERROR_REASON_PROVIDER_REJECTED, tools=[WEATHER], stream=True)
    assert len(caller.meter.tries) == 3


@every_way
async def test_silence_after_a_result_is_asked_about_twice(server, caller):
    server.script = in_turn(CALL, "", "", "Rain")
    messages = after_tools(await caller.ask(tools=[WEATHER]))
    assert (await caller.ask(*messages, tools=[WEATHER])).message.text == "Rain"
    assert server.requests[2].body == server.requests[1].body
    assert "was empty" in server.requests[3].text

    server.script = in_turn("")
    await caller.fail(pb.ERROR_REASON_REPLY_EMPTY, *messages, tools=[WEATHER])
    assert len(caller.meter.tries) == 3


@every_way
@pytest.mark.parametrize(
    ("answer", "reason", "words"),
    [
        (
            http_error(429, "Over", details={"error_code": "enforced_spend_limit_reached"}),
            DENIED,
            "spending limit",
        ),
        (http_error(429, "Your project has exceeded its monthly spending cap."), DENIED, "renews"),
        (http_error(400, "You have reached your specified API usage limits."), DENIED, "renews"),
        (http_error(429, "Your prepayment credits are depleted."), DENIED, "Add credit"),
        (
            http_error(429, "Request too large for m on tokens per min"),
            pb.ERROR_REASON_PROVIDER_RATE_LIMITED,
            "too large",
        ),
        (
            http_error(429, "Slow down", {"x-should-retry": "false"}),
            pb.ERROR_REASON_PROVIDER_RATE_LIMITED,
            "Slow down",
        ),
        (http_error(503, "Gone for good", {"x-should-retry": "false"}), UNAVAILABLE, "for good"),
    ],
    ids=[
        "cap",
        "gemini's cap",
        "own cap",
        "prepaid",
        "too large",
        "429, no retry",
        "503, no retry",
    ],
)
async def test_what_no_wait_would_mend_gets_one_try(server, caller, answer, reason, words):
    server.script = in_turn(answer)
    assert words in await caller.fail(reason)
    assert len(server.requests) == 1


async def test_a_provider_may_also_ask_for_a_retry(server, caller):
    server.script = in_turn(http_error(400, "Try again", {"x-should-retry": "true"}), "ok")
    assert (await caller.ask()).message.text == "ok"


@pytest.mark.parametrize("raw", ["Too hot", json.dumps({"error": {"message": "Too hot"}})])
async def test_openrouters_upstream_is_quoted(server, caller, raw):
    metadata = {"raw": raw, "provider_name": "Acme"}
    server.script = in_turn(http_error(400, "Provider returned error", metadata=metadata))
    assert "Acme: Too hot" in await caller.fail(pb.ERROR_REASON_PROVIDER_REJECTED)


@pytest.mark.parametrize(
    ("usage", "counted"),
    [
        ({"total_tokens": 174}, (100, 74, 0, 0)),
        ({"cached_tokens": 30}, (100, 12, 30, 0)),
        ({"num_cached_tokens": 30}, (100, 12, 30, 0)),
        ({"prompt_cache_hit_tokens": 30}, (100, 12, 30, 0)),
        (
            {"cache_read_input_tokens": 30, "cache_creation_input_tokens": 8, "total_tokens": 150},
            (138, 12, 30, 8),
        ),
    ],
)
@pytest.mark.parametrize("holder", ["usage", "x_groq"])
async def test_usage_in_any_dialect(server, caller, usage, counted, holder):
    said = {"usage": {"prompt_tokens": 100, "completion_tokens": 12} | usage}
    last = sse(said if holder == "usage" else {"x_groq": said})
    server.script = in_turn(events(delta("stop", content="a"), last, DONE))
    await caller.ask(stream=True)
    used = caller.meter.last.used
    assert (*tokens(used), used.cache_read_tokens, used.cache_write_tokens) == counted


def message_item(id_, phase, text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    fixed = {"type": "message", "role": "assistant", "status": "completed"}
    return fixed | {"id": id_, "phase": phase, "content": content}


@over(RESPONSES)
async def test_remarks_on_the_way_are_no_part_of_the_answer(server, caller):
    output = [message_item("a", "commentary", "Hm."), message_item("b", "final_answer", "{}")]
    server.script = in_turn(json_body({"status": "completed", "output": output}))
    assert (await caller.ask()).message.text == "{}"


@over(RESPONSES)
@pytest.mark.parametrize("ending", ["items", "response"])
async def test_a_turn_goes_back_as_it_came(server, caller, way, ending):
    thought, call = way.wire.whole(Reply("", CALL.tool_calls, reasoning="Hm"))["output"]
    output = [thought, message_item("a", "commentary", "One."), call]
    output += [thought | {"id": "rs_2"}, message_item("b", "commentary", "Two.")]
    done = [sse({"type": "response.output_item.done", "item": item}) for item in output]
    response = {"output": output if ending == "response" else []}
    last = sse({"type": "response.completed", "response": response})
    server.script = in_turn(events(*(done if ending == "items" else []), last, DONE), "ok")
    reply = await caller.ask(tools=[WEATHER], stream=True)
    await caller.ask(*after_tools(reply), tools=[WEATHER])

    call["call_id"] = reply.message.tool_calls[0].id
    assert reply.message.text == "One.Two."
    assert server.requests[1].body["input"][1:-1] == output
    assert server.requests[1].body["include"] == ["reasoning.encrypted_content"]


@over(RESPONSES)
async def test_reasoning_that_the_provider_would_have_to_look_up_is_not_sent(server, caller, way):
    whole = way.wire.whole(Reply("Looking.", CALL.tool_calls, reasoning="Hm"))
    del whole["output"][0]["encrypted_content"]
    server.script = in_turn(json_body(whole), "ok")
    await caller.ask(*after_tools(await caller.ask(tools=[WEATHER])), tools=[WEATHER])
    assert not any("id" in item for item in server.requests[1].body["input"])


@over(RESPONSES)
@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("server_error", UNAVAILABLE),
        ("rate_limit_exceeded", pb.ERROR_REASON_PROVIDER_RATE_LIMITED),
        ("bio_policy", pb.ERROR_REASON_REPLY_REFUSED),
        ("invalid_image", pb.ERROR_REASON_PROVIDER_REJECTED),
        ("context_length_exceeded", pb.ERROR_REASON_CONTEXT_OVERFLOW),
    ],
)
async def test_a_failed_response_is_named_and_billed(server, connect, way, code, reason):
    failed = way.wire.whole(Reply()) | {
        "status": "failed",
        "error": {"code": code, "message": "No"},
    }
    server.script = in_turn(events(sse({"type": "response.failed", "response": failed})))
    caller = await connect(max_retries=0)
    await caller.fail(reason, stream=True)
    assert tokens(caller.meter.last.used) == (10, 5)


@over(GEMINI)
async def test_a_blocked_prompt_is_a_refusal(server, caller):
    server.script = in_turn(json_body({"promptFeedback": {"blockReason": "BLOCKLIST"}}))
    assert "BLOCKLIST" in await caller.fail(pb.ERROR_REASON_REPLY_REFUSED)


@over(GEMINI)
async def test_geminis_stream_may_come_as_one_array(server, caller, way):
    responses = [event.removeprefix(b"data: ") for event in way.wire.stream(Reply("Two parts"))]
    body = b"[" + b",".join(responses) + b"]"
    server.script = in_turn(Raw(body, headers={"Content-Type": "application/json"}))
    assert (await caller.ask(stream=True)).message.text == "Two parts"


@over(RESPONSES)
async def test_a_remark_with_no_call_after_it_is_asked_about_again(server, caller):
    content = [{"type": "output_text", "text": "I'll refund that now."}]
    remark = {"type": "message", "phase": "commentary", "content": content}
    server.script = in_turn(json_body({"status": "completed", "output": [remark]}), "Refunded")
    assert (await caller.ask(tools=[WEATHER])).message.text == "Refunded"
