"""The providers' own SDKs as judges: of every request that we send, and of the scripted server."""

import functools
import json

import anthropic
import jsonschema_rs
import openai
import pydantic
import pytest
from anthropic.types import message_create_params
from google import genai
from google.genai import types as gemini_types
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params

from senate import v1 as pb
from senate.config import parse_config
from senate.models import profiles
from senate.models.adaptation import adapt, uses_responses
from senate.models.assembly import Assembly
from senate.models.call import Prompt
from senate.models.providers import find_endpoints
from senate.models.seam import Chunk, Request
from senate.models.text import to_json
from senate.models.wire.chat_reply import ChatReader
from senate.models.wire.chat_request import chat_body
from senate.models.wire.gemini_reply import GeminiReader
from senate.models.wire.gemini_request import gemini_body
from senate.models.wire.messages_reply import MessagesReader
from senate.models.wire.messages_request import messages_body
from senate.models.wire.responses_reply import ResponsesReader
from senate.models.wire.responses_request import responses_body
from tests.models.harness import (
    ANTHROPIC,
    GEMINI,
    KEY,
    OPENAI,
    RESPONSES,
    WEATHER,
    RecordingMeter,
    after_tools,
    in_turn,
    over,
    streamed_or_not,
    user,
)
from tests.support.model import Reply

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOL_TURN = Reply("Looking.", [("weather", {"city": "Oslo"})], reasoning="Hmm", cache_read_tokens=4)


@functools.cache
def validator(params, *extra_fields):
    """An SDK's type as a JSON Schema that also refuses the fields which the type does not have."""
    schema = pydantic.TypeAdapter(params).json_schema()
    for definition in (schema, *schema["$defs"].values()):
        if "properties" in definition:
            definition["additionalProperties"] = False
    schema["properties"] |= {name: {"type": "number"} for name in extra_fields}
    return jsonschema_rs.validator_for(schema)


def check_chat(body):
    module = completion_create_params
    streaming, whole = (
        module.CompletionCreateParamsStreaming,
        module.CompletionCreateParamsNonStreaming,
    )
    validator(streaming if body.get("stream") else whole).validate(body)


def check_responses(body):
    module = response_create_params
    streaming, whole = module.ResponseCreateParamsStreaming, module.ResponseCreateParamsNonStreaming
    validator(streaming if body.get("stream") else whole).validate(body)


def check_messages(body):
    module = message_create_params
    streaming, whole = module.MessageCreateParamsStreaming, module.MessageCreateParamsNonStreaming
    # The SDK has dropped these, which only models from before Claude 4.7 take.
    is_old = body["model"] in ("claude-haiku-4-5", "claude-sonnet-4-6")
    sampling = ("temperature", "top_p", "top_k") if is_old else ()
    validator(streaming if body.get("stream") else whole, *sampling).validate(body)
    if budget := body.get("thinking", {}).get("budget_tokens"):
        assert 1024 <= budget < body["max_tokens"]


class GeminiRequest(pydantic.BaseModel, extra="forbid"):
    contents: list[gemini_types.Content]
    systemInstruction: gemini_types.Content | None = None
    tools: list[gemini_types.Tool] = []
    generationConfig: gemini_types.GenerationConfig | None = None
    serviceTier: gemini_types.ServiceTier | None = None


def check_gemini(body):
    GeminiRequest.model_validate_json(json.dumps(body))


MODELS = {
    "openai": ["gpt-4o", "o3", "gpt-5.4-mini", "gpt-5.5-pro", "gpt-5.6", "gpt-6.3-astra"],
    "azure": ["gpt-5.6", "support"],
    "anthropic": ["claude-haiku-4-5", "claude-sonnet-4-6", "claude-sonnet-5-5", "claude-opus-5-6"],
    "gemini": ["gemini-2.0-flash", "gemini-2.5-pro", "gemini-3.5-flash", "gemini-4-neon"],
}
ENDPOINTS = find_endpoints(
    parse_config({"providers": {"azure": {"base_url": "https://a.openai.azure.com"}}}),
    {f"{provider.upper()}_API_KEY": KEY for provider in MODELS},
)
EXTRAS = {"top_p": 0.9, "top_k": 5, "seed": 7, "stop": ["END"], "presence_penalty": 0.5}
FILES = [
    pb.Attachment(name="a", media_type="image/png", data=b"png"),
    pb.Attachment(name="b", media_type="application/pdf", data=b"pdf"),
]
SCHEMAS = [CITY, CITY | {"required": []}, {"type": "array", "items": CITY}, {}]


@st.composite
def requests(draw, provider):
    model = draw(st.sampled_from(MODELS[provider]))
    profile = ENDPOINTS[provider].profile(model)
    allowed = sorted(EXTRAS.keys() & profile.extra_parameters)
    extras = {name: EXTRAS[name] for name in draw(st.sets(st.sampled_from(allowed)))}
    tools = [WEATHER, pb.Tool(name="2fa", parameters_schema=json.dumps(CITY))]
    foreign_call = pb.ToolCall(id="a.b", name="weather", arguments_json="not JSON")
    earlier_turn = [
        user(""),
        pb.Message(role=pb.ROLE_ASSISTANT, tool_calls=[foreign_call]),
        pb.Message(role=pb.ROLE_TOOL, tool_call_id="a.b", is_error=True),
        pb.Message(role=pb.ROLE_ASSISTANT, text="Sorry"),
    ]
    history = draw(st.sampled_from([[], earlier_turn]))
    prompt = Prompt(
        draw(st.sampled_from(["", "Be brief"])),
        [*history, user("hi")],
        input_index=len(history),
        attachments=FILES[: draw(st.integers(0, 2))],
        tools=tools[: draw(st.integers(0, 2))],
        output_schema=draw(st.sampled_from(["", *map(json.dumps, SCHEMAS)])),
        temperature=draw(st.sampled_from([None, 0, 1.7])),
        max_tokens=draw(st.sampled_from([None, 5, 1024, 1500, 500_000])),
        reasoning_effort=draw(st.sampled_from(["", *profiles.EFFORTS])),
        service_tier=draw(st.sampled_from(["", "default", "flex", "priority"])),
        extra_json=json.dumps(extras) if extras else "",
    )
    return Request(f"{provider}/{model}", model, profile, prompt, draw(st.booleans()))


def wire_for(request):
    """The body's writer, its judge, the scripted wire, and the reader of its replies."""
    if request.name.startswith("anthropic/"):
        write = functools.partial(messages_body, cache_system=True)
        return write, check_messages, ANTHROPIC.wire, MessagesReader
    if request.name.startswith("gemini/"):
        return gemini_body, check_gemini, GEMINI.wire, GeminiReader
    if uses_responses(request.prompt, request.profile):
        return responses_body, check_responses, RESPONSES.wire, ResponsesReader
    return chat_body, check_chat, OPENAI.wire, ChatReader


@pytest.mark.filterwarnings("error:.* is not a valid ")  # Google's enums only warn.
@pytest.mark.parametrize("provider", MODELS)
@settings(max_examples=250)
@given(data=st.data())
def test_every_request_fits_the_sdks_types(provider, data):
    request = data.draw(requests(provider))
    asked = request.prompt
    request.prompt = adapt(asked, request.profile)
    write, check, wire, reader = wire_for(request)
    # The Responses API has no stop sequences. It says so, which is better than leaving them out.
    assume(not (wire.name == "responses" and "stop" in request.prompt.extra_json))
    check(json.loads(to_json(write(request))))

    # OpenAI's own chat completions never show reasoning, and so never get it back.
    scripted = Reply(
        "Looking.", TOOL_TURN.tool_calls, reasoning="" if wire.name == "openai" else "Hm"
    )
    assembly, chunk = Assembly(request, RecordingMeter()), Chunk()
    reader().read_whole(json.dumps(wire.whole(scripted)).encode(), chunk)
    assembly.add(chunk)
    asked.messages = [*asked.messages, *after_tools(assembly.reply())[1:]]
    request.prompt = adapt(asked, request.profile)
    check(json.loads(to_json(write(request))))


@pytest.mark.parametrize(
    ("check", "body"),
    [
        (check_chat, {"model": "m", "messages": [{"role": "user", "content": "a", "x": 1}]}),
        (check_responses, {"model": "m", "input": [{"type": "reasoning", "summary": []}]}),
        (check_responses, {"model": "m", "input": "a", "seed": 1}),
        (check_messages, {"model": "m", "max_tokens": 1, "messages": [], "temperature": 1}),
        (check_gemini, {"contents": [{"parts": [{"functionCall": {"arguments": {}}}]}]}),
    ],
)
def test_the_judges_refuse_a_wrong_request(check, body):
    with pytest.raises((jsonschema_rs.ValidationError, pydantic.ValidationError)):
        check(body)


def read_chat(server, stream):
    with openai.OpenAI(api_key=KEY, base_url=server.url) as client:
        ask = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
        if stream:
            chunks = list(client.chat.completions.create(**ask, stream=True))
            deltas = [chunk.choices[0].delta for chunk in chunks if chunk.choices]
            text, usage = "".join(each.content or "" for each in deltas), chunks[-1].usage
            calls = [call for each in deltas for call in each.tool_calls or ()]
        else:
            whole = client.chat.completions.create(**ask)
            message, usage = whole.choices[0].message, whole.usage
            text, calls = message.content, message.tool_calls
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in calls]
    return text, calls, usage.prompt_tokens, usage.completion_tokens


def read_responses(server, stream):
    with openai.OpenAI(api_key=KEY, base_url=server.url) as client:
        if stream:
            with client.responses.stream(model="m", input=[user_item()]) as events:
                whole = events.get_final_response()
        else:
            whole = client.responses.create(model="m", input=[user_item()])
    calls = [(i.name, json.loads(i.arguments)) for i in whole.output if i.type == "function_call"]
    return whole.output_text, calls, whole.usage.input_tokens, whole.usage.output_tokens


def user_item():
    return {"type": "message", "role": "user", "content": "hi"}


def read_messages(server, stream):
    with anthropic.Anthropic(api_key=KEY, base_url=server.origin) as client:
        ask = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
        if stream:
            with client.messages.stream(**ask) as events:
                whole = events.get_final_message()
        else:
            whole = client.messages.create(**ask)
    text = "".join(block.text for block in whole.content if block.type == "text")
    calls = [(block.name, block.input) for block in whole.content if block.type == "tool_use"]
    input_tokens = whole.usage.input_tokens + whole.usage.cache_read_input_tokens
    return text, calls, input_tokens, whole.usage.output_tokens


def gemini_client(server):
    options = gemini_types.HttpOptions(base_url=server.origin, api_version="v1")
    return genai.Client(vertexai=False, api_key=KEY, http_options=options)


def read_gemini(server, stream, **ask):
    with gemini_client(server) as client:
        ask = {"model": "m", "contents": "hi"} | ask
        generate = (
            client.models.generate_content_stream if stream else client.models.generate_content
        )
        responses = list(generate(**ask)) if stream else [generate(**ask)]
    parts = [part for response in responses for part in response.parts]
    text = "".join(part.text or "" for part in parts if not part.thought)
    calls = [(call.name, call.args) for each in responses for call in each.function_calls or ()]
    usage = responses[-1].usage_metadata
    return text, calls, usage.prompt_token_count, usage.candidates_token_count


@streamed_or_not
@pytest.mark.parametrize("read", [read_chat, read_responses, read_messages, read_gemini])
def test_the_sdks_read_what_the_scripted_server_means(server, read, stream):
    server.script = in_turn(TOOL_TURN)
    assert read(server, stream) == ("Looking.", [("weather", {"city": "Oslo"})], 10, 5)


@pytest.mark.anyio
@over(GEMINI)
@streamed_or_not
async def test_gemini_is_asked_as_googles_sdk_asks(server, connect, stream):
    caller = await connect(provider="gemini")
    tool = pb.Tool(name="weather", description="Looks", parameters_schema=json.dumps(CITY))
    await caller.ask(
        names=["gemini/gemini-3.5-flash"],
        system="Be brief",
        tools=[tool],
        max_tokens=99,
        reasoning_effort="low",
        service_tier="flex",
        extra_json='{"top_p": 0.5, "stop": "END"}',
        stream=stream,
    )
    declared = {"name": "weather", "description": "Looks", "parameters_json_schema": CITY}
    config = {
        "system_instruction": "Be brief",
        "tools": [{"function_declarations": [declared]}],
        "max_output_tokens": 99,
        "thinking_config": {"thinking_level": "LOW", "include_thoughts": stream or None},
        "service_tier": "flex",
        "top_p": 0.5,
        "stop_sequences": ["END"],
    }
    read_gemini(server, stream, model="gemini-3.5-flash", config=config)

    def essence(request):
        body = {k: v for k, v in request.body.items() if k not in ("model", "stream")}
        body["systemInstruction"].pop("role", None)
        headers = {name.lower(): value for name, value in request.headers.items()}
        return request.path, headers["x-goog-api-key"], GeminiRequest.model_validate(body)

    ours, theirs = server.requests
    assert essence(ours) == essence(theirs)
