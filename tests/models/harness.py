"""Drives `Models` against the scripted server, and checks the meter's contract on every call."""

import json
from dataclasses import dataclass, field

import anyio
import pytest

from senate import v1 as pb
from senate.config import parse_config
from senate.errors import NodeError
from senate.models.call import Prompt, Reply
from senate.models.gateway import Models
from tests.support.model import Raw
from tests.support.wires import AnthropicWire, GeminiWire, OpenAiWire, ResponsesWire, sse

KEY = "sk-Zq81mXv0Lr7TnB4eWc92HdKy5AfUo3Js"
WEATHER = pb.Tool(name="weather", description="Looks outside")
DONE = b"data: [DONE]\n\n"


@dataclass
class Try:
    model: str
    most: pb.Usage
    started: bool = False
    texts: list = field(default_factory=list)
    reasoning: str = ""
    used: pb.Usage | None = None
    outcome: Reply | NodeError | None = None
    again: bool = False

    @property
    def text(self):
        return "".join(self.texts)


class RecordingMeter:
    def __init__(self, capped=False):
        self.capped = capped
        self.tries = []

    @property
    def last(self):
        return self.tries[-1]

    async def reserve(self, model, most):
        assert not self.tries or self.last.again
        self.tries.append(Try(model, most))

    async def start(self):
        self.last.started = True

    def text(self, text):
        self.last.texts.append(pb.TextDelta(text=text).text)

    def reasoning(self, text):
        self.last.reasoning += pb.ReasoningDelta(text=text).text

    def settle(self, used, outcome, *, again=False):
        assert self.last.used is None
        assert used.model_calls == self.last.started
        self.last.used, self.last.outcome, self.last.again = used, outcome, again


@dataclass(frozen=True)
class Way:
    """A transport, and the wire that it speaks to the scripted server."""

    transport: str
    wire: OpenAiWire | AnthropicWire | ResponsesWire | GeminiWire

    @property
    def is_anthropic(self):
        return isinstance(self.wire, AnthropicWire)

    @property
    def provider(self):
        return "anthropic" if self.is_anthropic else "mine"

    @property
    def model(self):
        return "anthropic/claude-sonnet-4-5" if self.is_anthropic else "mine/m"

    def __str__(self):
        wire = self.wire.name
        return wire if self.transport == wire else f"litellm-{wire}"


OPENAI = Way("openai", OpenAiWire())
ANTHROPIC = Way("anthropic", AnthropicWire())
RESPONSES = Way("responses", ResponsesWire())
GEMINI = Way("gemini", GeminiWire())
LITELLM_OPENAI = Way("litellm", OpenAiWire())
LITELLM_ANTHROPIC = Way("litellm", AnthropicWire())


def over(*ways):
    return pytest.mark.parametrize("way", ways, ids=str)


every_way = over(OPENAI, ANTHROPIC, RESPONSES, GEMINI, LITELLM_OPENAI, LITELLM_ANTHROPIC)
direct_ways = over(OPENAI, ANTHROPIC, RESPONSES, GEMINI)
openai_ways = over(OPENAI, LITELLM_OPENAI)
anthropic_ways = over(ANTHROPIC, LITELLM_ANTHROPIC)
streamed_or_not = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


class Caller:
    """One provider, reached one way. `meter` is that of the latest call."""

    def __init__(self, server, way=OPENAI, provider=None, **settings):
        base_url = server.origin if way.is_anthropic else server.url
        table = {"base_url": base_url, "transport": way.transport, "api_key_env": "MY_KEY"}
        config = parse_config({"providers": {provider or way.provider: table | settings}})
        self.models = Models(config, {"MY_KEY": KEY})
        self._way = way

    async def __aenter__(self):
        await self.models.__aenter__()
        return self

    async def __aexit__(self, *error):
        await self.models.__aexit__(*error)

    async def ask(self, *messages, names=None, meter=None, system="", **fields):
        meter = self.meter = meter or RecordingMeter()
        prompt = Prompt(system, messages or [user("hi")], **fields)
        try:
            return await self.models.complete(names or [self._way.model], prompt, meter)
        finally:
            assert all(attempt.used is not None for attempt in meter.tries)

    async def fail(self, reason, *messages, **fields):
        with pytest.raises(NodeError) as raised:
            await self.ask(*messages, **fields)
        assert raised.value.reason == reason, str(raised.value)
        assert not self.meter.last.again
        return raised.value.to_proto().message


async def until(condition):
    """For what happens in the server's thread, or inside a call."""
    with anyio.fail_after(20):
        while not condition():
            await anyio.sleep(0.002)


def user(text):
    return pb.Message(role=pb.ROLE_USER, text=text)


def after_tools(reply):
    """The conversation of the turn that follows a reply with tool calls."""
    results = [
        pb.Message(role=pb.ROLE_TOOL, tool_call_id=call.id, text=f"result {number}")
        for number, call in enumerate(reply.message.tool_calls)
    ]
    return [user("hi"), reply.message, *results]


def calls_in(reply):
    return [(call.name, json.loads(call.arguments_json)) for call in reply.message.tool_calls]


def tokens(usage):
    return usage.input_tokens, usage.output_tokens


def in_turn(*answers):
    """A script that gives these answers in order, and then the last one for ever."""
    left = list(answers)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]


def delta(finish=None, usage=None, **fields):
    """One event on OpenAI's wire."""
    choice = {"index": 0, "delta": fields, "finish_reason": finish}
    return sse({"id": "c", "choices": [choice]} | ({"usage": usage} if usage else {}))


def events(*pieces):
    return Raw(b"".join(pieces))


def json_body(document):
    return Raw(json.dumps(document).encode(), headers={"Content-Type": "application/json"})
