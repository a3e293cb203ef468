"""What each model and provider accepts, as one table.

The wires read a `Profile` and never look at a model's name. A model that is newer than the table
is taken to be like the newest of its family, and `refusals.py` corrects that guess.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

# From the least reasoning to the most.
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

# The kinds of call that a model may serve only through OpenAI's Responses API.
ResponsesCase: TypeAlias = Literal["all", "tools", "tools_while_reasoning", "max_effort"]
# Parts of a request that a call can do without.
Feature: TypeAlias = Literal[
    "stream", "stream_options", "system_prompt", "reasoning_summary", "encrypted_reasoning"
]


@dataclass(frozen=True, slots=True)
class Profile:
    """What one model, at one provider, accepts. The defaults suit an OpenAI-compatible server."""

    # Which of OpenAI's wires the server is thought to have, and the calls that go to Responses.
    has_chat: bool = True
    has_responses: bool = True
    responses_for: frozenset[ResponsesCase] = frozenset()
    lacks: frozenset[Feature] = frozenset()

    # None passes any effort on. An empty tuple is for a model that does not reason.
    efforts: tuple[str, ...] | None = None
    reasons_by_default: bool = False
    # The least and the most tokens, for a model that takes a budget in place of an effort.
    thinking_budget: tuple[int, int] | None = None
    # The type of thinking that turns it off, on Anthropic's wire.
    thinking_off: Literal["disabled", "between_tools"] = "disabled"
    # Whose reasoning is sent back. "turn" is only what followed the user's latest input.
    resends_reasoning: Literal["all", "turn", "none"] = "all"
    # DeepSeek refuses an assistant's message without reasoning, and Gemini an unsigned tool call.
    demands_reasoning_content: bool = False
    demands_signatures: bool = False

    # When it takes temperature, top_p and the like.
    sampling: Literal["always", "unless_reasoning", "never"] = "always"
    max_temperature: float = 2
    takes_temperature_with_top_p: bool = True
    # What `Agent.extra_json` may hold.
    extra_parameters: frozenset[str] = frozenset(
        {"top_p", "seed", "stop", "frequency_penalty", "presence_penalty"}
    )
    # By our name, the provider's name for a parameter.
    renamed: Mapping[str, str] = field(default_factory=dict)

    # A server that wants the newer name refuses the older, and the next try mends that. One that
    # knows only the older would ignore the newer and write without limit, so this is the default.
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    max_output_tokens: int | None = None
    # What is sent when the agent sets none, where the provider needs it or would choose too few.
    default_max_tokens: int | None = None

    # Whose rules a schema must follow to be enforced. None if the provider enforces no schema.
    schema_dialect: Literal["openai", "anthropic", "gemini"] | None = "openai"
    # Other servers refuse a schema beside tools, or enforce it so that no tool can be called.
    takes_schema_with_tools: bool = False
    takes_only_object_schemas: bool = False
    # Other servers, such as vLLM, constrain the tokens and never let the model read the schema.
    shows_schema: bool = False
    # The type of a PDF's part in chat completions. None if only the Responses API takes one.
    pdf_part: Literal["file", "document_url"] | None = "file"

    # The service tiers beside the default one. Each has its price as a multiple of the default's,
    # which is used when the price list has none for that tier.
    tiers: Mapping[str, float] = field(default_factory=dict)
    # A call that names no tier may be served at any, because the account has a setting for it.
    account_chooses_tier: bool = False

    # Only refusals fill these: parameters, each with the effort at which it was refused, and the
    # hashes of schemas. One odd schema says nothing about the rest.
    refused_parameters: frozenset[tuple[str, str]] = frozenset()
    refused_schemas: frozenset[int] = frozenset()


class _Row(NamedTuple):
    provider: re.Pattern[str]
    model: re.Pattern[str]
    changes: Mapping[str, Any]


def _row(provider: str, model: str, **changes: Any) -> _Row:
    """`provider` must match whole, and `model` anywhere. Sets may be written as plain ones."""
    frozen = {k: frozenset(v) if isinstance(v, set) else v for k, v in changes.items()}
    return _Row(re.compile(provider), re.compile(model), frozen)


def _efforts(least: str, most: str, *, off: bool = False) -> tuple[str, ...]:
    return ("none",) * off + EFFORTS[EFFORTS.index(least) : EFFORTS.index(most) + 1]


# Providers are named by litellm's names. These three stand for servers that we do not know: one
# that speaks OpenAI's wires, one that speaks Anthropic's, and one that speaks Gemini's.
OPENAI_LIKE, ANTHROPIC_LIKE, GEMINI_LIKE = "openai-like", "anthropic-like", "gemini-like"

_ANY = ".*"
# Where a model of OpenAI's is served by OpenAI's own software, perhaps behind a gateway.
_OPENAI = f"openai|azure|{OPENAI_LIKE}"
_ANTHROPIC = f"anthropic|{ANTHROPIC_LIKE}"
_CLAUDE_CLOUDS = f"{_ANTHROPIC}|bedrock|vertex_ai|azure_ai"
_GOOGLE = f"gemini|vertex_ai|{GEMINI_LIKE}"

_GPT = r"^(gpt-\d|o\d|chatgpt-)"
# Azure writes GPT-3.5 as gpt-35.
_GPT_5_ON = r"^gpt-([5-9]|[12]\d)(?!\d)"
_GPT_5_4_ON = r"^gpt-(5\.([4-9]|\d\d)|[6-9]|[12]\d)(?!\d)"
_GPT_6_ON = r"^gpt-([6-9]|[12]\d)(?!\d)"
# A version, with no further number after it. A date, as in claude-opus-4-20250514, is none.
_END = r"(?![-.]?\d\d?(?!\d))"
_CLAUDE_BEFORE_4_6 = rf"claude-(3|[a-z]+-4([-.][015])?{_END}|4([-.][015])?{_END})"
_CLAUDE_4_6 = rf"claude-([a-z]+-)?4[-.]6{_END}"
_CLAUDE_4_7_AND_8 = rf"claude-([a-z]+-)?4[-.][78]{_END}"

_OPENAI_SCHEMAS = {
    "takes_schema_with_tools": True,
    "takes_only_object_schemas": True,
    "shows_schema": True,
}
_OPENAI_TIERS = {"tiers": {"flex": 0.5, "priority": 2}, "account_chooses_tier": True}
_OPEN_SAMPLING = {*Profile().extra_parameters, "top_k", "min_p", "repetition_penalty"}

# Every row that matches applies, in order, so a later one overrides an earlier one.
_TABLE = [
    # Providers.
    _row("openai", _ANY, max_tokens_field="max_completion_tokens", **_OPENAI_SCHEMAS),
    _row("openai|azure", _ANY, **_OPENAI_TIERS),
    _row("azure", _ANY, pdf_part=None),
    _row(f"{OPENAI_LIKE}|together_ai|fireworks_ai", _ANY, extra_parameters=_OPEN_SAMPLING),
    _row("openrouter", _ANY, extra_parameters=_OPEN_SAMPLING, tiers={"flex": 0.5}),
    _row(
        "mistral",
        _ANY,
        lacks={"stream_options"},
        max_temperature=1.5,
        pdf_part="document_url",
        renamed={"seed": "random_seed"},
    ),
    # litellm misses the last event of Cohere's streams, so that none of them would ever finish.
    _row("cohere_chat", _ANY, max_temperature=1, lacks={"stream"}),
    _row("bedrock", _ANY, extra_parameters={"top_p", "stop"}),
    _row("bedrock", "nova|qwen|gpt-oss|deepseek", tiers={"flex": 0.5, "priority": 1.75}),
    _row(
        f"deepseek|{OPENAI_LIKE}",
        "^deepseek-(v[4-9]|flash|reasoner)",
        demands_reasoning_content=True,
    ),
    _row("deepseek", _ANY, demands_reasoning_content=True, schema_dialect=None),
    _row(
        "local",
        _ANY,
        extra_parameters={
            *("top_p", "top_k", "min_p", "stop", "frequency_penalty", "presence_penalty")
        },
    ),
    # OpenAI's models.
    _row(_OPENAI, _GPT, extra_parameters=Profile().extra_parameters, **_OPENAI_TIERS),
    _row(_OPENAI, _GPT, **_OPENAI_SCHEMAS),
    _row(_OPENAI, r"^(gpt-[34]|chatgpt-4)", efforts=()),
    _row(
        _OPENAI,
        rf"^o\d|{_GPT_5_ON}",
        efforts=_efforts("low", "high"),
        reasons_by_default=True,
        sampling="unless_reasoning",
        extra_parameters=Profile().extra_parameters - {"stop"},
        max_tokens_field="max_completion_tokens",
    ),
    _row(_OPENAI, r"^gpt-5($|-)", efforts=_efforts("minimal", "high")),
    _row(_OPENAI, r"^gpt-5\.1(?!\d)", efforts=_efforts("low", "high", off=True)),
    _row(_OPENAI, rf"^gpt-5\.[23]|{_GPT_5_4_ON}", efforts=_efforts("low", "xhigh", off=True)),
    _row(_OPENAI, r"^gpt-5\.[1-4](?!\d)", reasons_by_default=False),
    _row(_OPENAI, _GPT_5_4_ON, responses_for={"tools_while_reasoning", "max_effort"}),
    _row(_OPENAI, r"^gpt-5\.([6-9]|\d\d)", efforts=_efforts("low", "max", off=True)),
    _row(_OPENAI, _GPT_6_ON, efforts=_efforts("low", "max")),
    _row(
        _OPENAI, r"^gpt-(6-sol|[6-9][.\d]*-(luna|terra))", efforts=_efforts("low", "max", off=True)
    ),
    _row(
        _OPENAI, r"^gpt-5\.\d-pro\b", efforts=_efforts("medium", "xhigh"), reasons_by_default=True
    ),
    _row(_OPENAI, r"^gpt-5-pro\b", efforts=("high",)),
    _row(_OPENAI, r"^gpt-5\.[12]-codex", efforts=_efforts("low", "high"), reasons_by_default=True),
    _row(_OPENAI, r"^gpt-5\.\d-chat\b", efforts=("medium",), reasons_by_default=True),
    _row(_OPENAI, r"^gpt-5-chat\b", efforts=(), reasons_by_default=False),
    _row(
        _OPENAI,
        rf"{_GPT}.*-(pro|codex|deep-research|healthcare)\b|^codex-|^computer-use",
        responses_for={"all"},
    ),
    # Anthropic's wire, whichever model is behind it.
    _row(
        _ANTHROPIC,
        _ANY,
        default_max_tokens=8192,
        schema_dialect="anthropic",
        takes_schema_with_tools=True,
        extra_parameters={"top_p", "top_k", "stop"},
    ),
    # Claude, as the newest models are, and then how earlier ones differ.
    _row(
        _ANY,
        "claude",
        efforts=_efforts("low", "max"),
        reasons_by_default=True,
        # A thinking block is signed together with all that came before it, and an earlier turn's
        # attachments and system prompt are gone. Blocks may be dropped from the front.
        resends_reasoning="turn",
        sampling="never",
        max_temperature=1,
        takes_temperature_with_top_p=False,
        max_output_tokens=128_000,
    ),
    _row(
        _CLAUDE_CLOUDS,
        "claude",
        default_max_tokens=128_000,
        schema_dialect="anthropic",
        shows_schema=True,
        extra_parameters={"top_p", "top_k", "stop"},
    ),
    _row(
        _ANY,
        rf"claude-(sonnet|opus)-5{_END}|claude-(haiku|sonnet)-5[-.]5{_END}|{_CLAUDE_4_7_AND_8}",
        efforts=_efforts("low", "max", off=True),
    ),
    _row(_ANY, rf"claude-sonnet-5[-.]5{_END}", thinking_off="between_tools"),
    _row(_ANY, _CLAUDE_4_6, efforts=("none", "low", "medium", "high", "max")),
    _row(_ANY, f"{_CLAUDE_BEFORE_4_6}|{_CLAUDE_4_6}", sampling="unless_reasoning"),
    _row(
        _ANY,
        f"{_CLAUDE_BEFORE_4_6}|{_CLAUDE_4_6}|{_CLAUDE_4_7_AND_8}",
        reasons_by_default=False,
        resends_reasoning="all",
    ),
    _row(
        _ANY,
        _CLAUDE_BEFORE_4_6,
        efforts=EFFORTS,
        thinking_budget=(1024, 32_000),
        max_output_tokens=64_000,
    ),
    _row(_ANY, rf"claude-opus-4([-.][01])?{_END}", max_output_tokens=32_000),
    _row(_CLAUDE_CLOUDS, rf"claude-(3|[a-z]+-4([-.]0)?{_END})", schema_dialect=None),
    _row(_ANY, r"claude-3[-.]5", efforts=(), max_output_tokens=8192),
    _row(_ANY, r"claude-3-[a-z]", efforts=(), max_output_tokens=4096),
    # Gemini, in the same way.
    _row(
        _GOOGLE,
        "^gem(ini|ma)",
        schema_dialect="gemini",
        shows_schema=True,
        extra_parameters={*Profile().extra_parameters, "top_k"},
    ),
    _row(f"gemini|{GEMINI_LIKE}", _ANY, schema_dialect="gemini"),
    _row(
        _GOOGLE,
        "^gemini",
        efforts=_efforts("low", "xhigh"),
        reasons_by_default=True,
        demands_signatures=True,
        takes_schema_with_tools=True,
        tiers={"flex": 0.5, "priority": 1.8},
    ),
    _row(_GOOGLE, r"^gemini-(3|4-(argon|carbon))", efforts=_efforts("low", "high")),
    _row(_GOOGLE, r"^gemini-3(\.[1-6])?-flash", efforts=_efforts("minimal", "high")),
    _row(_GOOGLE, r"^gemini-3-pro", efforts=("low", "high")),
    _row(_GOOGLE, r"^gemini-3\.(5-flash-lite|[6-9])", sampling="never"),
    _row(_GOOGLE, r"^gemini-[12]\.", demands_signatures=False, takes_schema_with_tools=False),
    _row(_GOOGLE, r"^gemini-2\.5", efforts=EFFORTS, thinking_budget=(512, 24_576)),
    _row(_GOOGLE, r"^gemini-2\.5-pro", efforts=EFFORTS[1:], thinking_budget=(128, 32_768)),
    _row(_GOOGLE, r"^gemini-2\.5-flash-lite", reasons_by_default=False),
    _row(_GOOGLE, r"^gemini-(1\.|2\.0)|^gemma-[23]", efforts=(), reasons_by_default=False),
    _row(_GOOGLE, r"^gemma-[23]", lacks={"system_prompt"}, schema_dialect=None),
]


def look_up(provider: str, model: str) -> Profile:
    # Gateways put the maker's name in front.
    name = model.lower().rpartition("/")[2]
    # What follows the base of a model that OpenAI has fine-tuned is its owner's choice of words.
    if name.startswith("ft:"):
        name = name.split(":")[1]
    # Open models are often named after their teacher too, as in qwen3.5-27b-claude-opus-distilled.
    if re.search(r"\db\b|distill", name):
        name = name.partition("claude")[0]
    profile = Profile()
    for row in _TABLE:
        if row.provider.fullmatch(provider) and row.model.search(name):
            profile = replace(profile, **row.changes)
    return profile
