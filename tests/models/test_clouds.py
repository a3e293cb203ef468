"""Bedrock, Vertex and Cohere, which are reached through litellm."""

import json
import struct
import zlib

import pytest
from aiohttp import web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from senate import v1 as pb
from senate.config import parse_config
from senate.errors import NodeError
from senate.models.call import Prompt
from senate.models.gateway import Models
from tests.models.harness import KEY, WEATHER, RecordingMeter, streamed_or_not, tokens, user
from tests.support.model import Reply
from tests.support.wires import AnthropicWire, GeminiWire

pytestmark = pytest.mark.anyio

HAIKU = "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0"


class Cloud:
    """Answers every path with `answer(path)`, a content type and a body, and keeps the requests."""

    def __init__(self):
        self.bodies, self.headers = [], []

    async def handle(self, request):
        if request.path == "/token":
            return web.json_response({"access_token": "granted", "expires_in": 3600})
        self.bodies.append(await request.json())
        self.headers.append(request.headers)
        kind, body = self.answer(request.path)
        return web.Response(body=body, content_type=kind)

    async def ask(self, name, base_path="", **fields):
        table = {"base_url": self.origin + base_path, "max_retries": 0}
        config = parse_config({"providers": {name.partition("/")[0]: table}})
        self.meter = RecordingMeter()
        keys = {"AWS_BEARER_TOKEN_BEDROCK": KEY, "COHERE_API_KEY": KEY}
        async with Models(config, keys) as models:
            return await models.complete([name], Prompt("", [user("hi")], **fields), self.meter)


@pytest.fixture
async def cloud(monkeypatch):
    for name, value in {
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
    }.items():
        monkeypatch.setenv(name, value)
    served, app = Cloud(), web.Application()
    app.router.add_post("/{path:.*}", served.handle)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    served.origin = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield served
    await runner.cleanup()


def as_json(document):
    return "application/json", json.dumps(document).encode()


def aws_event(kind, payload):
    """One message of AWS's event stream encoding."""
    headers = b"".join(
        struct.pack(f"!B{len(name)}sBH{len(value)}s", len(name), name, 7, len(value), value)
        for name, value in [(b":event-type", kind.encode()), (b":message-type", b"event")]
    )
    data = json.dumps(payload).encode()
    prelude = struct.pack("!II", 16 + len(headers) + len(data), len(headers))
    message = prelude + struct.pack("!I", zlib.crc32(prelude)) + headers + data
    return message + struct.pack("!I", zlib.crc32(message))


def converse(stop_reason="end_turn", **more):
    usage = {"usage": {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}} | more

    def answer(path):
        if not path.endswith("-stream"):
            message = {"role": "assistant", "content": [{"text": "ok"}]}
            return as_json({"output": {"message": message}, "stopReason": stop_reason} | usage)
        events = [
            aws_event("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "ok"}}),
            aws_event("messageStop", {"stopReason": stop_reason}),
            aws_event("metadata", usage | {"metrics": {"latencyMs": 1}}),
        ]
        return "application/vnd.amazon.eventstream", b"".join(events)

    return answer


@pytest.mark.parametrize(
    ("name", "settings", "config", "thinking"),
    [
        (HAIKU, {}, {"maxTokens": 64_000}, None),
        (HAIKU, {"temperature": 1.5, "max_tokens": 9}, {"maxTokens": 9, "temperature": 1}, None),
        (
            HAIKU,
            {"reasoning_effort": "high", "max_tokens": 3000, "temperature": 0},
            {"maxTokens": 3000},
            {"type": "enabled", "budget_tokens": 1500},
        ),
        (
            "bedrock/global.anthropic.claude-sonnet-5-6",
            {"reasoning_effort": "high", "temperature": 0},
            {"maxTokens": 128_000},
            {"type": "adaptive", "display": "summarized"},
        ),
        (
            "bedrock/global.anthropic.claude-sonnet-5-5",
            {"reasoning_effort": "none"},
            {"maxTokens": 128_000},
            {"type": "between_tools"},
        ),
    ],
)
async def test_claude_on_bedrock_is_sent_what_it_accepts(cloud, name, settings, config, thinking):
    cloud.answer = converse()
    await cloud.ask(name, **settings)
    (body,) = cloud.bodies
    fields = body.get("additionalModelRequestFields", {})
    assert (body["inferenceConfig"], fields.get("thinking")) == (config, thinking)
    assert cloud.meter.last.used.cost_usd > 0
    if thinking and thinking["type"] == "adaptive":
        assert fields["output_config"] == {"effort": "high"}


@streamed_or_not
@pytest.mark.parametrize("reason", ["malformed_tool_use", "malformed_model_output", "brand_new"])
async def test_a_bad_ending_on_bedrock_is_no_success(cloud, stream, reason):
    cloud.answer = converse(reason)
    with pytest.raises(NodeError, match=reason):
        await cloud.ask(HAIKU, tools=[WEATHER], stream=stream)
    assert tokens(cloud.meter.last.used) == (10, 5)


@streamed_or_not
async def test_bedrock_bills_the_tier_that_it_reports(cloud, stream):
    costs = []
    for tier in ("default", "flex"):
        cloud.answer = converse(serviceTier={"type": tier})
        await cloud.ask("bedrock/us.amazon.nova-pro-v1:0", service_tier="flex", stream=stream)
        assert cloud.bodies[-1]["serviceTier"] == {"type": "flex"}
        costs.append(cloud.meter.last.used.cost_usd)
    assert costs[1] == pytest.approx(costs[0] / 2)


@pytest.fixture
def service_account(cloud, tmp_path, monkeypatch):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {
        "type": "service_account",
        "project_id": "project",
        "client_email": "senate@project.invalid",
        "private_key": key.decode(),
        "token_uri": f"{cloud.origin}/token",
    }
    (tmp_path / "account.json").write_text(json.dumps(account))
    monkeypatch.setenv("VERTEXAI_CREDENTIALS", str(tmp_path / "account.json"))


@streamed_or_not
@pytest.mark.parametrize(
    ("name", "wire", "botched"),
    [
        ("gemini-3.5-flash", GeminiWire(), "MALFORMED_FUNCTION_CALL"),
        ("claude-haiku-4-5", AnthropicWire(), "schema_enforcement_failed"),
    ],
    ids=["gemini", "claude"],
)
async def test_vertex_signs_in_and_answers(cloud, service_account, stream, name, wire, botched):
    def answer_with(reply):
        events = "text/event-stream", b"".join(wire.stream(reply))
        return lambda _: events if stream else as_json(wire.whole(reply))

    cloud.answer = answer_with(Reply("ok"))
    assert (await cloud.ask(f"vertex/{name}", "/v1/m", stream=stream)).message.text == "ok"
    assert cloud.headers[0]["Authorization"] == "Bearer granted"
    assert tokens(cloud.meter.last.used) == (10, 5)

    cloud.answer = answer_with(Reply("I'll refund that now.", finish_reason=botched))
    with pytest.raises(NodeError, match=botched) as raised:
        await cloud.ask(f"vertex/{name}", "/v1/m", tools=[WEATHER], stream=stream)
    assert raised.value.reason == pb.ERROR_REASON_PROVIDER_UNAVAILABLE


async def test_a_prompt_that_vertex_blocks_is_a_refusal(cloud, service_account):
    feedback = {"blockReason": "SAFETY", "blockReasonMessage": "Blocked"}
    usage = {"promptTokenCount": 9, "totalTokenCount": 9}
    blocked = {"candidates": [], "promptFeedback": feedback, "usageMetadata": usage}
    cloud.answer = lambda _: as_json(blocked)
    with pytest.raises(NodeError) as raised:
        await cloud.ask("vertex/gemini-3.5-flash", "/v1/m")
    assert raised.value.reason == pb.ERROR_REASON_REPLY_REFUSED


async def test_cohere_answers_a_caller_who_asked_for_a_stream(cloud):
    usage = {"tokens": {"input_tokens": 900, "output_tokens": 12}}
    message = {"role": "assistant", "content": [{"type": "text", "text": "ok"}]}
    whole = {"id": "c", "message": message, "finish_reason": "COMPLETE", "usage": usage}
    cloud.answer = lambda _: as_json(whole)
    await cloud.ask("cohere/command-a-03-2025", "/v2/chat", stream=True)
    assert not cloud.bodies[0].get("stream")
    assert (cloud.meter.last.text, tokens(cloud.meter.last.used)) == ("ok", (900, 12))
