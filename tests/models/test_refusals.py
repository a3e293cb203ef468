"""What a provider's refusal teaches, and which reasoning is sent back."""

import json

import pytest

from senate import v1 as pb
from senate.models import profiles
from tests.models.harness import (
    ANTHROPIC,
    GEMINI,
    OPENAI,
    RESPONSES,
    WEATHER,
    after_tools,
    anthropic_ways,
    in_turn,
    over,
    streamed_or_not,
    user,
)
from tests.support.model import Raw, Reply, http_error

pytestmark = pytest.mark.anyio

REJECTED = pb.ERROR_REASON_PROVIDER_REJECTED
PDF = pb.Attachment(name="a", media_type="application/pdf", data=b"pdf")
THOUGHTFUL_CALL = Reply(tool_calls=[("weather", {})], reasoning="I should look")
NO_TOOLS_ON_CHAT = (
    "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)


def has(*words):
    return lambda request: all(word in json.dumps(request.body) for word in words)


@pytest.mark.parametrize(
    ("way", "name", "settings", "is_refused", "complaint", "then"),
    [
        (OPENAI, "m", {"tools": [WEATHER]}, has("messages"), NO_TOOLS_ON_CHAT, has('"input"')),
        (
            OPENAI,
            "m",
            {},
            has("messages"),
            "This model is only supported in v1/responses and not in v1/chat/completions.",
            has('"input"'),
        ),
        (
            OPENAI,
            "m",
            {"temperature": 0},
            has("temperature"),
            "Unsupported value: 'temperature' does not support 0 with this model. Only the "
            "default (1) value is supported.",
            has(),
        ),
        (
            RESPONSES,
            "m",
            {"extra_json": '{"top_p":0.5}', "reasoning_effort": "high"},
            has("top_p"),
            "Unsupported parameter: 'top_p' is not supported with this model.",
            has("high"),
        ),
        (
            OPENAI,
            "m",
            {"temperature": 1.5},
            has("1.5"),
            "temperature: range: 0..1",
            has('"temperature": 1'),
        ),
        (
            OPENAI,
            "m",
            {"reasoning_effort": "none"},
            has("none"),
            "Unsupported value: 'reasoning_effort' does not support 'none' with this model. "
            "Supported values are: 'medium', 'high', and 'xhigh'.",
            has("medium"),
        ),
        (
            OPENAI,
            "m",
            {"reasoning_effort": "high"},
            has("reasoning_effort"),
            "Unrecognized request argument supplied: reasoning_effort",
            has(),
        ),
        (
            OPENAI,
            "m",
            {"max_tokens": 99_000},
            has("99000"),
            "max_tokens is too large: 99000. This model supports at most 16384 completion tokens",
            has("16384"),
        ),
        (
            OPENAI,
            "m",
            {"max_tokens": 99_000},
            has("99000"),
            "`max_tokens` must be less than or equal to `8192`, the maximum value for `max_tokens` "
            "is less than the `context_window` for this model",
            has("8192"),
        ),
        (
            OPENAI,
            "o1-mini",
            {"system": "Be brief"},
            has("system"),
            "Unsupported value: 'messages[0].role' does not support 'system' with this model.",
            has("Be brief"),
        ),
        (
            OPENAI,
            "gpt-5.6",
            {"service_tier": "flex"},
            has("flex"),
            "Flex is not available for this model.",
            has('"service_tier": "default"'),
        ),
        (
            RESPONSES,
            "gpt-5.6",
            {"stream": True},
            has("summary"),
            "Your organization must be verified to generate reasoning summaries.",
            has("stream"),
        ),
        (
            OPENAI,
            "o3",
            {"stream": True},
            has("stream"),
            "Your organization must be verified to stream this model.",
            has(),
        ),
        (
            ANTHROPIC,
            "claude-haiku-4-5",
            {"temperature": 0},
            has("temperature"),
            "`temperature` is deprecated for this model.",
            has(),
        ),
        (
            ANTHROPIC,
            "claude-haiku-4-5",
            {"reasoning_effort": "high"},
            has("budget_tokens"),
            '"thinking.type.enabled" is not supported for this model. Use "thinking.type.adaptive" '
            'and "output_config.effort" to control thinking behavior.',
            has("adaptive", "high"),
        ),
        (
            ANTHROPIC,
            "claude-tiny-6",
            {"reasoning_effort": "medium"},
            has("adaptive"),
            "adaptive thinking is not supported on this model",
            has("budget_tokens"),
        ),
        (
            ANTHROPIC,
            "claude-sonnet-5",
            {"reasoning_effort": "none"},
            has("disabled"),
            '"thinking.type.disabled" is not supported for this model.',
            has("adaptive", "low"),
        ),
        (
            ANTHROPIC,
            "claude-tiny-6",
            {"reasoning_effort": "xhigh"},
            has("xhigh"),
            "This model does not support effort level 'xhigh'. Supported levels: high, low.",
            has('"high"'),
        ),
        (
            ANTHROPIC,
            "claude-tiny-6",
            {},
            has("128000"),
            "max_tokens: 128000 > 64000, which is the maximum allowed number of output tokens",
            has("64000"),
        ),
        (
            GEMINI,
            "gemini-9",
            {"reasoning_effort": "max"},
            has("XHIGH"),
            "Thinking level XHIGH is not supported for this model. Please retry with other "
            "thinking level.",
            has('"HIGH"'),
        ),
        (
            GEMINI,
            "gemma-9",
            {"system": "Be brief"},
            has("systemInstruction"),
            "Developer instruction is not enabled for models/gemma-9",
            has("Be brief"),
        ),
        (
            GEMINI,
            "gemini-2.5-flash",
            {"extra_json": '{"frequency_penalty":1,"presence_penalty":1,"seed":7}'},
            has("Penalty"),
            "Penalty is not enabled for this model",
            has("seed"),
        ),
        (
            GEMINI,
            "gemini-flash-lite-latest",
            {"stream": True},
            has("includeThoughts"),
            "Thinking_config.include_thoughts is only enabled when thinking is enabled.",
            has(),
        ),
        (
            GEMINI,
            "gemini-9",
            {"max_tokens": 99_000},
            has("99000"),
            "Unable to submit request because it has a maxOutputTokens value of 99000 but the "
            "supported range is from 1 (inclusive) to 65537 (exclusive).",
            has("65536"),
        ),
        (
            OPENAI,
            "m",
            {"temperature": 0},
            has("temperature"),
            "This model doesn't support the temperature field. Remove temperature and try again.",
            has(),
        ),
        (
            OPENAI,
            "gpt-4o-search-preview",
            {"temperature": 0},
            has("temperature"),
            "Model incompatible request argument supplied: temperature",
            has(),
        ),
        (
            OPENAI,
            "m",
            {"extra_json": '{"top_k":5}'},
            has("top_k"),
            "property 'top_k' is unsupported",
            has(),
        ),
        (
            OPENAI,
            "m",
            {"reasoning_effort": "high"},
            has("reasoning_effort"),
            "`reasoning_effort` must be one of `none` or `default`",
            has(),
        ),
        (
            OPENAI,
            "m",
            {"reasoning_effort": "max"},
            has("max"),
            "Invalid reasoning_effort: max. Valid values are: high, low, medium",
            has('"high"'),
        ),
        (
            OPENAI,
            "llama3.2",
            {"reasoning_effort": "low"},
            has("reasoning_effort"),
            '"llama3.2" does not support thinking',
            has(),
        ),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
async def test_one_refusal_teaches_every_later_call(
    server, caller, way, name, settings, is_refused, complaint, then
):
    server.script = lambda request: http_error(400, complaint) if is_refused(request) else "ok"
    for _ in range(2):
        assert (await caller.ask(names=[f"{way.provider}/{name}"], **settings)).message.text == "ok"
    assert [is_refused(request) for request in server.requests] == [True, False, False]
    assert then(server.requests[-1])


async def test_a_deployment_with_its_own_name_learns_all_that_it_needs(server, connect):
    def deployment(request):
        if "max_tokens" in request.body:
            return http_error(400, "Use 'max_completion_tokens' instead.")
        if "messages" in request.body:
            return http_error(400, NO_TOOLS_ON_CHAT)
        if "temperature" in request.body:
            return http_error(400, "Unsupported parameter: 'temperature'")
        return "ok"

    server.script = deployment
    caller = await connect(provider="azure", transport=None, max_retries=0)
    for tries in (4, 1):
        await caller.ask(names=["azure/support"], tools=[WEATHER], temperature=0, max_tokens=99)
        assert len(caller.meter.tries) == tries


async def test_a_server_with_only_chat_completions_gets_them(server, connect):
    missing = Raw(b"404 page not found", 404, {"Content-Type": "text/plain"})
    server.script = lambda request: "ok" if "messages" in request.body else missing
    caller = await connect(transport=None)
    for tries in (2, 1):
        await caller.ask(names=["mine/gpt-5.6"], tools=[WEATHER])
        assert len(caller.meter.tries) == tries

    refusal = http_error(400, NO_TOOLS_ON_CHAT)
    server.script = lambda request: refusal if "messages" in request.body else missing
    assert "/v1/responses" in await caller.fail(REJECTED, names=["mine/gpt-6"], tools=[WEATHER])
    assert len(caller.meter.tries) == 2


async def test_one_callers_mistake_teaches_nothing(server, caller):
    server.script = lambda request: (
        http_error(400, "'temperature' is not allowed in a tool's name")
        if request.tools
        else http_error(400, "Invalid 'top_p': expected a value above 0")
        if request.body.get("top_p") == 0
        else "ok"
    )
    await caller.fail(REJECTED, tools=[WEATHER], temperature=0.5)
    await caller.fail(REJECTED, extra_json='{"top_p": 0}')
    await caller.ask(temperature=0.5, extra_json='{"top_p": 0.1}')
    body = server.requests[-1].body
    assert (body["temperature"], body["top_p"]) == (0.5, 0.1)


async def test_stop_sequences_are_never_left_out(server, caller):
    server.script = in_turn(http_error(400, "Unsupported parameter: 'stop'"), "ok")
    assert "'stop'" in await caller.fail(REJECTED, extra_json='{"stop": "x"}')


@anthropic_ways
@streamed_or_not
async def test_claude_gets_no_thinking_that_was_bound_to_another_turn(server, caller, stream):
    server.script = in_turn(THOUGHTFUL_CALL)
    settings = {"names": ["anthropic/claude-sonnet-5-5"], "tools": [WEATHER], "stream": stream}
    first = await caller.ask(attachments=[PDF], **settings)
    history = [*after_tools(first), pb.Message(role=pb.ROLE_ASSISTANT, text="Rain")]
    second = await caller.ask(*history, user("hi"), input_index=4, system="New", **settings)
    await caller.ask(*history, *after_tools(second), input_index=4, system="New", **settings)

    thinking = [
        [at for at, message in enumerate(request.messages) if "reasoning_content" in message]
        for request in server.requests
    ]
    assert thinking == [[], [], [6]]


@pytest.mark.parametrize(
    ("way", "sealed", "complaint"),
    [
        (
            ANTHROPIC,
            '"signed"',
            "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to "
            "a different conversation.",
        ),
        (RESPONSES, '"sealed"', "The encrypted content gAAA could not be verified."),
        (GEMINI, GEMINI.wire.signature, "Corrupted thought signature."),
    ],
    ids=str,
)
async def test_reasoning_that_no_longer_holds_is_dropped_for_that_call_alone(
    server, caller, sealed, complaint
):
    server.script = in_turn(THOUGHTFUL_CALL, http_error(400, complaint), "ok")
    messages = after_tools(await caller.ask(tools=[WEATHER]))
    for _ in range(2):
        await caller.ask(*messages, tools=[WEATHER])
    assert [has(sealed)(request) for request in server.requests] == [False, True, False, True]


@over(GEMINI)
async def test_gemini_is_told_not_to_check_a_call_that_it_did_not_write(server, caller):
    server.script = in_turn(Reply(tool_calls=[("_2fa", {}), ("_plain", {})]), "ok")
    tools = [pb.Tool(name="2fa"), pb.Tool(name="_plain")]
    reply = await caller.ask(tools=tools)
    await caller.ask(*after_tools(reply), tools=tools, names=["mine/gemini-3.5-flash"])

    assert [call.name for call in reply.message.tool_calls] == ["2fa", "_plain"]
    _, calls, results = (content["parts"] for content in server.requests[1].body["contents"])
    assert ["thoughtSignature" in part for part in calls] == [True, False]
    assert [part["functionResponse"]["name"] for part in results] == ["_2fa", "_plain"]


@pytest.mark.parametrize(("provider", "tries"), [("deepseek", 1), ("mine", 2)])
async def test_deepseek_gets_reasoning_on_every_message(server, connect, provider, tries):
    def strict(request):
        said = [m.get("reasoning_content") for m in request.messages if m["role"] == "assistant"]
        if not all(said):
            return http_error(
                400, "The `reasoning_content` in the thinking mode must be passed back"
            )
        return Reply("Rain", reasoning="It says rain") if said else THOUGHTFUL_CALL

    server.script = strict
    caller = await connect(provider=provider)
    settings = {"names": [f"{provider}/m"], "tools": [WEATHER]}
    messages = after_tools(await caller.ask(**settings))
    answer = (await caller.ask(*messages, **settings)).message
    foreign = pb.Message(role=pb.ROLE_ASSISTANT, text="Hello")
    await caller.ask(user("hi"), foreign, *messages, answer, user("And now?"), **settings)

    assert len(caller.meter.tries) == tries
    said = [
        m["reasoning_content"] for m in server.requests[-1].messages if m["role"] == "assistant"
    ]
    assert said == [" ", "I should look", "It says rain" if provider == "deepseek" else " "]


@pytest.mark.parametrize(
    ("name", "base"),
    [
        ("gpt-5-prod", "gpt-5"),
        ("gpt-5.4-production", "gpt-5.4"),
        ("gpt-5-chatbot", "gpt-5"),
        ("gpt-5.2-chatbot", "gpt-5.2"),
        ("gpt-4o-prod", "gpt-4o"),
        ("ft:gpt-4o-mini:acme-pro:claude-style:a1", "gpt-4o-mini"),
        ("qwen3.5-27b-claude-4.6-opus", "qwen3.5"),
        ("someone/GLM-4.7-Flash-Claude-Opus-Distill", "glm-4.7-flash"),
    ],
)
def test_an_owners_words_in_a_name_do_not_make_it_another_model(name, base):
    for provider in ("azure", profiles.OPENAI_LIKE):
        assert profiles.look_up(provider, name) == profiles.look_up(provider, base)


@pytest.mark.parametrize(
    "effort", ["thinking is not supported", "max_tokens: 1 > 100, thinking is not supported"]
)
async def test_a_callers_words_that_an_error_quotes_teach_nothing(server, caller, effort):
    refusal = http_error(400, f"Invalid value: '{effort}'.")
    server.script = lambda request: refusal if has(effort)(request) else "ok"
    await caller.ask(reasoning_effort=effort, max_tokens=4000)
    await caller.ask(reasoning_effort="high", max_tokens=4000)
    body = server.requests[-1].body
    assert (body["reasoning_effort"], body["max_tokens"]) == ("high", 4000)


async def test_a_remedy_that_did_not_help_is_not_remembered(server, caller):
    refusal = http_error(400, "Unknown parameter: temperature. Hint: max_tokens: 1 > 100")
    server.script = lambda request: refusal if "temperature" in request.body else "ok"
    await caller.ask(temperature=0, max_tokens=4000)
    await caller.ask(max_tokens=4000)
    assert [request.body["max_tokens"] for request in server.requests] == [4000, 100, 100, 4000]


async def test_a_quoted_schema_does_not_move_other_calls_to_responses(server, caller):
    schema = '{"type": "object", "properties": {"v1/responses": {}}}'
    refusal = http_error(400, "Invalid schema for response_format: at 'v1/responses', no type")
    server.script = in_turn(
        refusal, "{}", http_error(400, "Invalid schema for function 'a': at 'v1/responses'")
    )
    await caller.ask(output_schema=schema)
    await caller.fail(REJECTED, tools=[WEATHER])
    assert [request.path for request in server.requests] == ["/v1/chat/completions"] * 3


async def test_an_effort_that_is_refused_beside_tools_stays_for_other_calls(server, caller):
    refusal = http_error(400, "reasoning_effort is not supported together with tools")
    server.script = lambda request: refusal if has("effort", "tools")(request) else "ok"
    await caller.fail(REJECTED, tools=[WEATHER], reasoning_effort="high")
    await caller.ask(reasoning_effort="high")
    assert server.requests[-1].body["reasoning_effort"] == "high"


async def test_reasoning_that_is_not_found_is_not_taken_for_a_missing_api(server, connect):
    missing = http_error(404, "Item with id 'rs_1' not found. Items are not persisted.")
    server.script = in_turn(THOUGHTFUL_CALL, missing, "ok")
    caller = await connect(transport=None)
    settings = {"names": ["mine/gpt-5.6"], "tools": [WEATHER]}
    await caller.ask(*after_tools(await caller.ask(**settings)), **settings)
    assert [request.path for request in server.requests] == ["/v1/responses"] * 3
    assert not has("rs_1")(server.requests[-1])


async def test_claude_does_not_begin_to_think_in_another_models_turn(server, connect):
    refusal = http_error(400, "Expected `thinking` or `redacted_thinking`, but found `tool_use`.")
    server.script = in_turn(THOUGHTFUL_CALL, refusal, "ok")
    caller = await connect(provider="anthropic", transport="anthropic")
    messages = after_tools(await caller.ask(names=["anthropic/other"], tools=[WEATHER]))
    settings = {"names": ["anthropic/claude-haiku-4-5"], "reasoning_effort": "low"}
    await caller.ask(*messages, tools=[WEATHER], **settings)
    await caller.ask(**settings)
    assert ["thinking" in request.body for request in server.requests[1:]] == [True, False, True]


async def test_gemini_on_openais_wire_takes_over_another_models_tool_loop(server, caller):
    refusal = http_error(400, "Function call is missing a thought_signature in functionCall parts.")
    server.script = in_turn(THOUGHTFUL_CALL, refusal, "ok")
    messages = after_tools(await caller.ask(tools=[WEATHER]))
    await caller.ask(*messages, tools=[WEATHER], names=["mine/gemini-3.5-flash"])
    (call,) = server.requests[-1].messages[1]["tool_calls"]
    assert call["extra_content"]["google"]["thought_signature"].startswith("skip_")


@streamed_or_not
@pytest.mark.parametrize("name", ["openai/gpt-5.6", "openai/support", "mine/gpt-5.6"])
async def test_litellm_too_takes_tools_to_responses(server, connect, name, stream):
    refusal = http_error(400, NO_TOOLS_ON_CHAT)
    server.script = lambda request: (
        refusal if "messages" in request.body else "ok" if request.turn > 1 else THOUGHTFUL_CALL
    )
    caller = await connect(provider=name.partition("/")[0], transport="litellm")
    settings = {"names": [name], "tools": [WEATHER], "stream": stream}
    reply = await caller.ask(*after_tools(await caller.ask(**settings)), **settings)
    assert (reply.message.text, len(caller.meter.tries)) == ("ok", 1)
    assert server.requests[-1].body["model"] == name.partition("/")[2]
    body = server.requests[-1].body
    assert (body["store"], body["tools"][0]["strict"]) == (False, False)
    assert has('"sealed"', "reasoning.encrypted_content")(server.requests[-1])
    # litellm's own guess at the cost is not the provider's word.
    assert caller.meter.last.used.HasField("cost_usd") == (name == "openai/gpt-5.6")
