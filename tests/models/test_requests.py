"""What is sent: limits, schemas, attachments, thinking and cache marks."""

import json

import pytest

from senate import v1 as pb
from tests.models.harness import (
    ANTHROPIC,
    GEMINI,
    LITELLM_ANTHROPIC,
    RESPONSES,
    WEATHER,
    Caller,
    anthropic_ways,
    calls_in,
    every_way,
    in_turn,
    openai_ways,
    over,
    streamed_or_not,
    tokens,
    user,
)
from tests.support.model import Reply, http_error

pytestmark = pytest.mark.anyio

CLOSED = {
    "type": "object",
    "properties": {"n": {"type": "integer"}},
    "required": ["n"],
    "additionalProperties": False,
}


def marks(body):
    """The text of each block that asks for caching."""
    system = body.get("system", [])
    blocks = [*system] if isinstance(system, list) else []
    blocks += [b for m in body["messages"] if isinstance(m["content"], list) for b in m["content"]]
    return [block.get("text") for block in blocks if "cache_control" in block]


@every_way
async def test_settings_reach_the_provider(server, caller, way):
    await caller.ask(max_tokens=77, temperature=0)
    body = server.requests[0].body
    body = body.get("generationConfig", body)
    field = {RESPONSES: "max_output_tokens", GEMINI: "maxOutputTokens"}.get(way, "max_tokens")
    assert (body[field], body["temperature"]) == (77, 0)


@openai_ways
async def test_the_token_limit_can_be_named(server, connect):
    await (await connect(max_tokens_field="max_completion_tokens")).ask(max_tokens=77)
    assert server.requests[0].body["max_completion_tokens"] == 77
    assert "max_tokens" not in server.requests[0].body


@openai_ways
@pytest.mark.parametrize(
    ("field", "complaint"),
    [
        ("max_tokens", "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        ("stream_options", "Unrecognized request argument supplied: stream_options"),
        ("response_format", "This response_format type is unavailable now"),
    ],
)
async def test_a_refused_field_is_done_without_from_then_on(server, caller, field, complaint):
    server.script = lambda request: http_error(400, complaint) if field in request.body else "ok"
    for _ in range(2):
        await caller.ask(max_tokens=77, stream=True, output_schema=json.dumps(CLOSED))

    assert [field in request.body for request in server.requests] == [True, False, False]
    last = server.requests[-1]
    assert 77 in (last.body.get("max_tokens"), last.body.get("max_completion_tokens"))
    assert json.dumps(CLOSED) in last.system


@every_way
async def test_attachments_go_with_the_input(server, caller):
    attachments = [
        pb.Attachment(name="a.png", media_type="image/png", data=b"png"),
        pb.Attachment(name="b.pdf", media_type="application/pdf", data=b"pdf"),
    ]
    history = [user("Before"), pb.Message(role=pb.ROLE_ASSISTANT, text="Yes")]
    await caller.ask(*history, user("Look"), input_index=2, attachments=attachments)

    before, _, (image, document, text) = (m["content"] for m in server.requests[0].messages)
    assert (before, text["text"]) == ("Before", "Look")
    assert image["image_url"]["url"] == "data:image/png;base64,cG5n"
    assert document["file"]["file_data"] == "data:application/pdf;base64,cGRm"


@over(ANTHROPIC)
@pytest.mark.parametrize(
    ("name", "max_tokens", "thinking", "config"),
    [
        ("claude-sonnet-4-5", None, {"type": "enabled", "budget_tokens": 16384}, None),
        ("claude-sonnet-4-5", 4096, {"type": "enabled", "budget_tokens": 2048}, None),
        (
            "claude-opus-4-6",
            4096,
            {"type": "adaptive", "display": "summarized"},
            {"effort": "high"},
        ),
    ],
)
async def test_effort_becomes_thinking_within_max_tokens(
    server, caller, name, max_tokens, thinking, config
):
    await caller.ask(
        names=[f"anthropic/{name}"], reasoning_effort="high", max_tokens=max_tokens, temperature=0.5
    )
    body = server.requests[0].body
    assert (body["thinking"], body.get("output_config")) == (thinking, config)
    assert body["max_tokens"] == (max_tokens or 64000)
    assert "temperature" not in body


@anthropic_ways
async def test_only_a_prefix_that_will_come_again_is_cached(server, caller):
    await caller.ask(user("Once"), system="Be brief")
    await caller.ask(user("Loop"), tools=[WEATHER])
    await caller.ask(
        user("A"), pb.Message(role=pb.ROLE_ASSISTANT, text="B"), user("Chat"), input_index=2
    )
    await caller.ask(user("topic one two now speak"), cache_points=[5, 9, 10, 13])

    assert [marks(request.body) for request in server.requests] == [
        [],
        ["Loop"],
        ["Chat"],
        [" one", " two"],
    ]
    assert server.requests[-1].text == "topic one two now speak"


@over(ANTHROPIC)
async def test_a_long_system_prompt_is_cached_once_it_repeats(server, caller):
    system = "Be brief. " * 500
    await caller.ask(system=system)
    await caller.ask(system=system)
    for _ in range(2):
        await caller.ask(user("a b c d"), system=system, cache_points=[1, 3, 5], tools=[WEATHER])
    assert [len(marks(request.body)) for request in server.requests] == [0, 1, 3, 4]


@streamed_or_not
@pytest.mark.parametrize(
    "scripted",
    [
        Reply("Plain words", input_tokens=900, cache_read_tokens=800),
        Reply("Looking", [("weather", {"city": "Oslo", "days": [1, 2]}), ("weather", {})]),
        Reply("Cut of", finish_reason="length"),
        Reply("", [("weather", {})], reasoning="Let me see", output_tokens=50),
    ],
    ids=["cached", "tools", "truncated", "thinking"],
)
async def test_the_direct_anthropic_wire_agrees_with_litellm(server, scripted, stream):
    server.script = in_turn(scripted)
    seen = []
    for way in (ANTHROPIC, LITELLM_ANTHROPIC):
        async with Caller(server, way) as caller:
            reply = await caller.ask(
                system="Be brief", tools=[WEATHER], allow_truncation=True, stream=stream
            )
        attempt, sent = caller.meter.last, server.requests[-1]
        state = json.loads(reply.message.provider_state or "{}").get("message", {})
        seen.append(
            {
                "sent": (sent.system, sent.text, sent.tools, sent.body["max_tokens"]),
                "reply": (reply.message.text, calls_in(reply), reply.truncated),
                "deltas": (attempt.text, attempt.reasoning),
                "state": state.get("thinking_blocks"),
                "tokens": (*tokens(attempt.used), attempt.used.cache_read_tokens),
                "cost": round(attempt.used.cost_usd, 12),
            }
        )
    assert seen[0] == seen[1]
