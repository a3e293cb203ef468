"""Settings are fitted to what a model accepts: by the table of profiles."""

from datetime import date, timedelta

import pytest

from senate import v1 as pb
from senate.cli.models import HOSTED_MODELS
from senate.models import profiles
from senate.models.litellm_setup import litellm
from tests.models.harness import (
    ANTHROPIC,
    GEMINI,
    OPENAI,
    RESPONSES,
    WEATHER,
)

pytestmark = pytest.mark.anyio

REJECTED = pb.ERROR_REASON_PROVIDER_REJECTED
PDF = pb.Attachment(name="a", media_type="application/pdf", data=b"pdf")


def listed(provider, prefix):
    """litellm's entries for a maker's current chat models. Its authors are our judge."""
    for key, entry in litellm.model_cost.items():
        name = key.removeprefix(f"{provider}/")
        if (
            entry.get("litellm_provider") == provider
            and entry.get("mode") in ("chat", "responses")
            and entry.get("supports_reasoning")
            and entry.get("deprecation_date", "9") > "2027"
            and name.startswith(prefix)
            and not name.endswith("-latest")
        ):
            yield name, entry, profiles.look_up(provider, name)


@pytest.mark.parametrize(
    ("provider", "prefix"), [("openai", ("gpt-5", "gpt-6")), ("gemini", "gemini-")]
)
def test_the_table_sends_no_effort_that_litellm_knows_to_be_refused(provider, prefix):
    checked = [
        (name, effort)
        for name, entry, profile in listed(provider, prefix)
        for effort in profiles.EFFORTS
        if entry.get(f"supports_{effort}_reasoning_effort") is False and effort in profile.efforts
    ]
    assert len(list(listed(provider, prefix))) > 5
    assert checked == []


def test_the_table_agrees_with_litellm_on_claude():
    for name, entry, profile in listed("anthropic", "claude"):
        ours = {
            "max_output_tokens": profile.max_output_tokens,
            "supports_adaptive_thinking": profile.thinking_budget is None,
            "supports_between_tools_thinking": profile.thinking_off == "between_tools",
            "thinking_always_on": "none" not in profile.efforts
            or profile.thinking_off != "disabled",
        }
        assert ours == {key: entry.get(key, False) for key in ours}, name
        assert (profile.sampling != "never") == entry.get("supports_sampling_params", True), name


def test_the_table_agrees_with_litellm_on_which_models_have_only_responses():
    for name, entry, profile in listed("openai", ("gpt-5", "gpt-6")):
        assert ("all" in profile.responses_for) == (entry["mode"] == "responses"), name


@pytest.mark.parametrize("name", HOSTED_MODELS.values())
def test_a_suggested_model_has_half_a_year_to_live(name):
    entry = litellm.model_cost.get(name) or litellm.model_cost[name.partition("/")[2]]
    assert entry.get("deprecation_date", "9") > str(date.today() + timedelta(days=183))


@pytest.mark.parametrize(
    "name",
    [
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "claude-sonnet-4-5@20250929",
        "anthropic/claude-sonnet-4.5",
        "claude-sonnet-4-20250514",
        "claude-3-7-sonnet-latest",
    ],
)
def test_a_model_is_known_however_a_cloud_spells_it(name):
    profile = profiles.look_up("bedrock", name)
    assert (profile.thinking_budget, profile.max_output_tokens) == ((1024, 32_000), 64_000)


@pytest.mark.parametrize("provider", ["openai", "azure", "gateway"])
@pytest.mark.parametrize(
    ("name", "settings", "wire"),
    [
        ("gpt-5.6", {"tools": [WEATHER]}, "responses"),
        ("gpt-6.1-sol", {"tools": [WEATHER]}, "responses"),
        ("gpt-7", {"tools": [WEATHER]}, "responses"),
        ("gpt-5.4-mini", {"tools": [WEATHER], "reasoning_effort": "low"}, "responses"),
        ("gpt-5.5-pro", {}, "responses"),
        ("gpt-6-astra", {"reasoning_effort": "max"}, "responses"),
        ("gpt-5.6-sol", {"reasoning_effort": "max"}, "responses"),
        ("gpt-5.4-mini", {"tools": [WEATHER]}, "completions"),
        ("gpt-5.6", {"tools": [WEATHER], "reasoning_effort": "none"}, "completions"),
        ("gpt-5.6", {}, "completions"),
        ("gpt-4o", {"tools": [WEATHER]}, "completions"),
        ("llama3", {"tools": [WEATHER], "reasoning_effort": "low"}, "completions"),
    ],
)
async def test_the_model_and_its_settings_choose_the_wire(
    server, connect, provider, name, settings, wire
):
    caller = await connect(provider=provider, transport=None)
    await caller.ask(names=[f"{provider}/{name}"], **settings)
    assert [request.path.rpartition("/")[2] for request in server.requests] == [wire]


async def test_a_pdf_for_azure_goes_through_responses(server, connect):
    caller = await connect(provider="azure", transport=None)
    await caller.ask(names=["azure/gpt-4o"], attachments=[PDF])
    assert server.requests[0].body["input"][0]["content"][0]["filename"] == "a.pdf"


async def test_mistral_has_its_own_names(server, connect):
    caller = await connect(provider="mistral")
    await caller.ask(names=["mistral/m"], attachments=[PDF], extra_json='{"seed":1}', stream=True)
    body = server.requests[0].body
    url = "data:application/pdf;base64,cGRm"
    document = {"type": "document_url", "document_url": url, "document_name": "a"}
    assert (body["messages"][0]["content"][0], body["random_seed"]) == (document, 1)
    assert not body.keys() & {"seed", "stream_options"}


ADAPTIVE = {"type": "adaptive", "display": "summarized"}
GONE = None


@pytest.mark.parametrize(
    ("way", "name", "settings", "sent"),
    [
        (OPENAI, "gpt-5.6", {"temperature": 0}, {"temperature": GONE}),
        (OPENAI, "gpt-5.6", {"temperature": 0, "reasoning_effort": "none"}, {"temperature": 0}),
        (OPENAI, "gpt-5.4-mini", {"temperature": 0}, {"temperature": 0}),
        (
            OPENAI,
            "gpt-5.4-mini",
            {"temperature": 0, "reasoning_effort": "minimal", "extra_json": '{"top_p":1,"seed":2}'},
            {"temperature": GONE, "top_p": GONE, "seed": 2, "reasoning_effort": "low"},
        ),
        (OPENAI, "gpt-6-astra", {"reasoning_effort": "none"}, {"reasoning_effort": "low"}),
        (OPENAI, "gpt-4o", {"reasoning_effort": "high"}, {"reasoning_effort": GONE}),
        (OPENAI, "o3", {"max_tokens": 9}, {"max_completion_tokens": 9, "max_tokens": GONE}),
        (OPENAI, "other", {"reasoning_effort": "default"}, {"reasoning_effort": "default"}),
        (RESPONSES, "gpt-5.6", {"max_tokens": 5}, {"max_output_tokens": 16, "store": False}),
        (ANTHROPIC, "claude-sonnet-5-6", {"temperature": 0}, {"temperature": GONE}),
        (ANTHROPIC, "claude-haiku-4-5", {"temperature": 1.5}, {"temperature": 1}),
        (
            ANTHROPIC,
            "claude-haiku-4-5",
            {"temperature": 0, "extra_json": '{"top_p":0.5,"stop":"x"}'},
            {"temperature": 0, "top_p": GONE, "stop_sequences": ["x"]},
        ),
        (
            ANTHROPIC,
            "claude-sonnet-5-5",
            {"reasoning_effort": "none"},
            {"thinking": {"type": "between_tools"}},
        ),
        (
            ANTHROPIC,
            "claude-opus-5-5",
            {"reasoning_effort": "none"},
            {"thinking": ADAPTIVE, "output_config": {"effort": "low"}},
        ),
        (
            ANTHROPIC,
            "claude-opus-4-6",
            {"reasoning_effort": "xhigh"},
            {"output_config": {"effort": "high"}},
        ),
        (
            ANTHROPIC,
            "claude-haiku-4-5",
            {"reasoning_effort": "low", "max_tokens": 1024},
            {"thinking": {"type": "disabled"}, "max_tokens": 1024},
        ),
        (ANTHROPIC, "claude-haiku-4-5", {"max_tokens": 99_000}, {"max_tokens": 64_000}),
        (GEMINI, "gemini-2.5-flash", {"reasoning_effort": "none"}, {"thinkingBudget": 0}),
        (GEMINI, "gemini-2.5-pro", {"reasoning_effort": "none"}, {"thinkingBudget": 128}),
        (GEMINI, "gemini-3.5-flash", {"reasoning_effort": "none"}, {"thinkingLevel": "MINIMAL"}),
        (GEMINI, "gemini-3.8-flash", {"reasoning_effort": "none"}, {"thinkingLevel": "LOW"}),
        (GEMINI, "gemini-2.0-flash", {"reasoning_effort": "high"}, {"generationConfig": GONE}),
    ],
)
async def test_settings_are_fitted_before_the_first_try(server, caller, way, name, settings, sent):
    await caller.ask(names=[f"{way.provider}/{name}"], **settings)
    (request,) = server.requests
    body = request.body.get("generationConfig", {}).get("thinkingConfig", request.body)
    assert {key: body.get(key) for key in sent} == sent


async def test_the_operator_can_say_which_model_a_deployment_is(server, connect):
    caller = await connect(provider="azure", transport=None, base_models={"support": "gpt-5.6"})
    await caller.ask(names=["azure/support"], tools=[WEATHER], temperature=0)
    (request,) = server.requests
    assert (request.path, request.body["model"]) == ("/v1/responses", "support")
    assert "temperature" not in request.body
