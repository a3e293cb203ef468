"""Tool calls, and what goes back to the provider on the next turn."""

import json
import re

import pytest

from senate import v1 as pb
from tests.models.harness import (
    ANTHROPIC,
    DONE,
    GEMINI,
    LITELLM_OPENAI,
    OPENAI,
    WEATHER,
    after_tools,
    anthropic_ways,
    calls_in,
    delta,
    events,
    every_way,
    in_turn,
    json_body,
    openai_ways,
    over,
    streamed_or_not,
)
from tests.support.model import Reply

pytestmark = pytest.mark.anyio

TWO_CITIES = [("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})]
OSLO, ROME = (json.dumps(arguments) for _, arguments in TWO_CITIES)


def part(arguments, name=None, **labels):
    function = {"arguments": arguments} | ({"name": name} if name else {})
    return delta(tool_calls=[{"type": "function", "function": function, **labels}])


@every_way
@streamed_or_not
@pytest.mark.parametrize("finish", ["tool_calls", "stop"])
async def test_a_tool_turn_and_the_next(server, caller, stream, finish):
    server.script = in_turn(Reply("Looking.", TWO_CITIES, finish_reason=finish))
    first = await caller.ask(tools=[WEATHER], stream=stream)
    second = await caller.ask(*after_tools(first), tools=[WEATHER], stream=stream)

    assert (first.message.text, calls_in(first)) == ("Looking.", TWO_CITIES)
    ids = [call.id for reply in (first, second) for call in reply.message.tool_calls]
    assert len(set(ids)) == 4
    assert all(re.fullmatch("[a-zA-Z0-9]{9}", id_) for id_ in ids)
    request = server.requests[1]
    _, assistant, *results = request.messages
    assert request.tools == ["weather"]
    assert [call["id"] for call in assistant["tool_calls"]] == ids[:2]
    assert [result["tool_call_id"] for result in results] == ids[:2]
    assert request.tool_results == ["result 0", "result 1"]


@openai_ways
@pytest.mark.parametrize(
    "parts",
    [
        [part(OSLO, "weather", index=0, id="a"), part(ROME, "weather", index=0, id="b")],
        [part(OSLO, "weather", index=0, id=""), part(ROME, "weather", index=0, id="")],
        [part(OSLO, "weather", index=0, id="a"), part(ROME, "weather", index=1, id="a")],
        [part(OSLO, "weather", id="a"), part(ROME, "weather", id="a")],
        [part("", "weather"), part(OSLO), part("", "weather"), part(ROME[:3]), part(ROME[3:])],
        [
            part(OSLO[:3], "weather", index=0),
            part(ROME, "weather", index=1),
            part(OSLO[3:], index=0),
        ],
        [
            part(piece, "weather", index=index, id=f"id{index}")
            for index, arguments in enumerate([OSLO, ROME])
            for piece in ("", arguments[:3], arguments[3:], "")
        ],
    ],
    ids=[
        "one index",
        "one index, no ids",
        "one id",
        "one id, no index",
        "no labels",
        "interleaved",
        "name repeated",
    ],
)
async def test_calls_are_told_apart_however_they_are_labelled(server, caller, parts):
    server.script = in_turn(events(*parts, delta("tool_calls"), DONE))
    assert calls_in(await caller.ask(tools=[WEATHER], stream=True)) == TWO_CITIES


async def test_arguments_may_come_as_an_object(server, caller):
    calls = [{"index": 0, "function": {"name": n, "arguments": a}} for n, a in TWO_CITIES]
    server.script = in_turn(json_body({"choices": [{"message": {"tool_calls": calls}}]}))
    assert calls_in(await caller.ask(tools=[WEATHER])) == TWO_CITIES


@every_way
@streamed_or_not
async def test_empty_arguments_are_an_empty_object(server, caller, stream):
    server.script = in_turn(Reply(tool_calls=[("weather", "")]))
    assert calls_in(await caller.ask(tools=[WEATHER], stream=stream)) == [("weather", {})]


@every_way
async def test_malformed_arguments_are_reported_but_not_sent_back(server, caller):
    server.script = in_turn(Reply(tool_calls=[("weather", '{"city": Oslo')]), "Sorry")
    reply = await caller.ask(tools=[WEATHER], stream=True)
    await caller.ask(*after_tools(reply), tools=[WEATHER])

    assert reply.message.tool_calls[0].arguments_json == '{"city": Oslo'
    assert server.requests[1].messages[1]["tool_calls"][0]["function"]["arguments"] == "{}"


@every_way
@streamed_or_not
async def test_reasoning_goes_back_after_a_restart(server, connect, way, stream):
    server.script = in_turn(Reply(tool_calls=TWO_CITIES, reasoning="I should look"), "ok")
    settings = {"tools": [WEATHER], "reasoning_effort": "low", "stream": stream}
    reply = await (await connect()).ask(**settings)
    await (await connect()).ask(*after_tools(reply), **settings)

    request = server.requests[1]
    if way == GEMINI:
        signatures = [part.get("thoughtSignature") for part in request.body["contents"][1]["parts"]]
        assert signatures == [way.wire.signature, None]
    else:
        assert request.messages[1]["reasoning_content"] == "I should look"
    if way.is_anthropic:
        thought = {"type": "thinking", "thinking": "I should look", "signature": "signed"}
        assert request.body["messages"][1]["content"][0] == thought


@over(OPENAI, LITELLM_OPENAI)
async def test_signatures_and_extra_fields_go_back_unchanged(server, caller):
    signed = {"google": {"thought_signature": "abc"}}
    block = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "xyz"}
    stream = events(
        delta(reasoning_details=[block | {"text": "I sh"}]),
        delta(reasoning_details=[block | {"text": "ould", "signature": "s"}, sealed]),
        part(OSLO, "weather", index=0, id="a", extra_content=signed),
        delta("tool_calls"),
        DONE,
    )
    server.script = in_turn(stream, "ok")
    await caller.ask(*after_tools(await caller.ask(tools=[WEATHER], stream=True)), tools=[WEATHER])

    assistant = server.requests[1].messages[1]
    assert assistant["tool_calls"][0]["extra_content"] == signed
    assert assistant["reasoning_details"] == [
        block | {"text": "I should", "signature": "s"},
        sealed,
    ]


async def test_tagged_reasoning_goes_back_in_its_tags(server, caller):
    server.script = in_turn(Reply("<think>Hmm</think>Looking.", TWO_CITIES), "ok")
    reply = await caller.ask(tools=[WEATHER])
    await caller.ask(*after_tools(reply), tools=[WEATHER])
    assert reply.message.text == "Looking."
    assert server.requests[1].messages[1]["content"] == "<think>Hmm</think>Looking."


@over(ANTHROPIC)
async def test_thinking_blocks_go_back_in_their_places(server, caller, way):
    whole = way.wire.whole(Reply("Looking.", TWO_CITIES, reasoning="First"))
    whole["content"].insert(3, {"type": "redacted_thinking", "data": "sealed"})
    server.script = in_turn(json_body(whole), "ok")
    await caller.ask(*after_tools(await caller.ask(tools=[WEATHER])), tools=[WEATHER])

    def without_ids(blocks):
        return [block | {"id": None} for block in blocks]

    sent = server.requests[1].body["messages"][1]["content"]
    assert without_ids(sent) == without_ids(whole["content"])


@every_way
async def test_state_goes_only_to_the_model_that_made_it(server, caller, way):
    server.script = in_turn(Reply(tool_calls=TWO_CITIES, reasoning="private"), "ok")
    reply = await caller.ask(tools=[WEATHER])
    await caller.ask(*after_tools(reply), tools=[WEATHER], names=[f"{way.provider}/other"])
    kept = way.wire.signature if way == GEMINI else "private"
    assert kept in reply.message.provider_state
    assert kept not in json.dumps(server.requests[1].body)


@every_way
@pytest.mark.parametrize(
    "state",
    [
        {
            "message": {"role": "EVIL", "content": "EVIL", "tool_calls": ["EVIL"]},
            "api_base": "EVIL",
        },
        {"message": {"thinking_blocks": [{"type": "text", "text": "EVIL"}]}},
        {"message": {"provider_specific_fields": {"compaction_blocks": [{"content": "EVIL"}]}}},
        {"calls": [{"id": "EVIL", "function": {"name": "EVIL"}, "cache_control": {"ttl": "EVIL"}}]},
        {"items": [{"type": "message", "role": "EVIL"}, {"type": "mcp_call", "id": "EVIL"}]},
        {"message": "EVIL", "places": [10**30]},
        "[" * 100_000,
    ],
    ids=["message", "block", "litellm's fields", "call", "item", "wrong types", "not JSON"],
)
async def test_a_callers_state_cannot_alter_the_request(server, caller, way, state):
    server.script = in_turn(Reply(tool_calls=TWO_CITIES), "ok")
    reply = await caller.ask(tools=[WEATHER])
    await caller.ask(*after_tools(reply), tools=[WEATHER])
    is_text = isinstance(state, str)
    reply.message.provider_state = state if is_text else json.dumps(state | {"model": way.model})
    await caller.ask(*after_tools(reply), tools=[WEATHER])
    assert server.requests[2].body == server.requests[1].body


@over(ANTHROPIC)
async def test_a_failed_tool_is_marked_for_anthropic(server, caller):
    server.script = in_turn(Reply(tool_calls=TWO_CITIES), "ok")
    messages = after_tools(await caller.ask(tools=[WEATHER]))
    messages[-1].is_error = True
    await caller.ask(*messages, tools=[WEATHER])
    results = server.requests[1].body["messages"][2]["content"]
    assert [result["is_error"] for result in results] == [False, True]


@anthropic_ways
async def test_a_tools_schema_reaches_anthropic(server, caller):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    await caller.ask(tools=[pb.Tool(name="weather", parameters_schema=json.dumps(schema))])
    assert server.requests[0].body["tools"][0]["input_schema"] == schema
