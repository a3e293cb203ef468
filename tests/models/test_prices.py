"""What calls cost, and what is reserved for them."""

from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers as listed_providers
from hypothesis import given
from hypothesis import strategies as st

from senate import v1 as pb
from senate.config import parse_config
from senate.lazy import with_imports
from senate.models.gateway import Models
from senate.models.prices import genai, litellm, pricing
from tests.models.harness import (
    ANTHROPIC,
    GEMINI,
    KEY,
    OPENAI,
    RESPONSES,
    WEATHER,
    RecordingMeter,
    delta,
    events,
    in_turn,
    json_body,
    over,
    streamed_or_not,
    user,
)
from tests.support.model import Reply
from tests.support.wires import sse

pytestmark = pytest.mark.anyio

LONG_REPLY = Reply("ok", input_tokens=100_000, output_tokens=100_000)


def served(way, stream, reply, usage=None, **fields):
    """A reply with more fields at its top, and in its usage."""
    whole = way.wire.whole(reply) | fields
    whole["usageMetadata" if way == GEMINI else "usage"] |= usage or {}
    if not stream:
        return json_body(whole)
    if way == OPENAI:
        return events(delta("stop", content=reply.text), sse(whole | {"choices": []}))
    return events(
        sse(whole if way == GEMINI else {"type": "response.completed", "response": whole})
    )


def listed_cost(provider, model, tier="default"):
    usage = genai_prices.Usage(input_tokens=100_000, output_tokens=100_000)
    context = {"service_tier": tier}
    return float(
        genai_prices.calc_price(
            usage, model, provider_id=provider, price_context=context
        ).total_price
    )


@pytest.mark.parametrize(
    ("name", "is_priced"),
    [
        ("openai/gpt-4o", True),
        ("anthropic/claude-sonnet-5-6", True),
        ("openrouter/anthropic/claude-sonnet-4.6", True),
        ("bedrock/us.amazon.nova-micro-v1:0", True),
        # Only litellm's list has these three.
        ("openai/gpt-mini-latest", True),
        ("dashscope/qwen-flash", True),
        ("azure/mistral-large-latest", True),
        # It lists only the router's fee, and not the price of the model that answers.
        ("azure/model-router", False),
        ("mine/m", True),
        ("local/a/b", True),
        ("azure/support", True),
        ("azure/sales", False),
        ("mine/gpt-4o", False),
        ("openai/new", False),
        ("openai/claude-sonnet-4-5", False),
    ],
)
async def test_which_models_have_a_price(name, is_priced):
    address = {"base_url": "http://127.0.0.1:1"}
    tables = {
        "mine": address | {"prices": {"m": {"input": 1, "output": 2}}},
        "azure": address | {"base_models": {"support": "gpt-5.6"}},
        "local": {"models": ["a/b"]},
        "dashscope": {},
        "bedrock": {},
    }
    keys = {f"{each}_API_KEY": KEY for each in ("OPENAI", "ANTHROPIC", "OPENROUTER", "AZURE")}
    models = Models(parse_config({"providers": tables}), keys)
    assert await with_imports(lambda: models.fault(name)) is None
    assert await with_imports(lambda: models.is_priced(name)) == is_priced


async def test_an_unknown_price_is_unset(caller):
    await caller.ask(names=["mine/gpt-4o"])
    assert not caller.meter.last.used.HasField("cost_usd")
    assert not caller.meter.last.most.HasField("cost_usd")


LISTED = [
    (provider.id, model.id)
    for provider in listed_providers
    for model in provider.models
    if provider.id in ("openai", "anthropic", "google", "aws", "deepseek", "x-ai", "perplexity")
    and provider.find_model(model.id) is model
    and genai.look_up(provider.id, model.id)
]


@given(
    st.sampled_from(LISTED),
    st.tuples(*[st.integers(1, 150_000)] * 5),
    st.sampled_from(["default", "flex", "priority"]),
    st.datetimes(datetime(2026, 1, 1), datetime(2028, 1, 1), timezones=st.just(UTC)),
)
def test_our_sums_are_the_price_lists_own(listed, counts, tier, when):
    provider, model = listed
    fresh, read, written, text, reasoning = counts
    tokens = {
        "input_tokens": fresh + read + written,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "output_tokens": text + reasoning,
    }
    theirs = genai_prices.calc_price(
        genai_prices.Usage(**tokens, output_reasoning_tokens=reasoning),
        model,
        provider_id=provider,
        genai_request_timestamp=when,
        price_context={"service_tier": tier},
    )
    listing = genai.look_up(provider, model)
    tariff = listing.tariff(tier, when) or listing.tariff("default", when)
    ours = tariff.cost(pb.Usage(**tokens, reasoning_tokens=reasoning))
    assert ours == pytest.approx(float(theirs.total_price))


@over(ANTHROPIC)
async def test_cached_tokens_have_their_own_prices(server, connect, way):
    reply = Reply("ok", input_tokens=1100, cache_read_tokens=1000, output_tokens=10)
    server.script = in_turn(served(way, False, reply, {"cache_creation_input_tokens": 400}))
    price = {"input": 1, "output": 2, "cache_read": 0.5, "cache_write": 4}
    for prices, dollars in [
        ({}, 300 + 300 + 1500 + 150),
        ({"claude-sonnet-4-5": price}, 100 + 500 + 1600 + 20),
    ]:
        caller = await connect(prices=prices)
        await caller.ask()
        assert caller.meter.last.used.input_tokens == 1500
        assert caller.meter.last.used.cost_usd == pytest.approx(dollars / 1e6)


@pytest.mark.parametrize(
    ("source", "family", "name", "threshold"),
    [
        (genai, "gemini", "gemini-3.1-pro-preview", 200_000),
        (litellm, "dashscope", "qwen-flash", 256_000),
    ],
)
def test_a_long_input_pays_a_dearer_rate(source, family, name, threshold):
    tariff = source.look_up(family, name).tariff("default", datetime.now(UTC))
    at, over_it = (tariff.cost(pb.Usage(input_tokens=n)) for n in (threshold, threshold + 1))
    assert over_it > 1.5 * at


@over(OPENAI, RESPONSES)
@streamed_or_not
@pytest.mark.parametrize("provider", ["openai", "azure"])
@pytest.mark.parametrize(
    ("asked", "reported", "billed", "reserved"),
    [
        ("", "default", "default", "priority"),
        ("", "priority", "priority", "priority"),
        ("default", "default", "default", "default"),
        ("flex", "flex", "flex", "default"),
        ("flex", "default", "default", "default"),
        ("flex", None, "default", "default"),
        ("priority", "default", "default", "priority"),
        ("priority", None, "priority", "priority"),
    ],
)
async def test_the_dearest_tier_is_reserved_and_the_reported_one_billed(
    server, connect, way, stream, provider, asked, reported, billed, reserved
):
    server.script = in_turn(served(way, stream, LONG_REPLY, service_tier=reported))
    caller = await connect(provider=provider)
    settings = {"service_tier": asked, "max_tokens": 100_000, "stream": stream}
    await caller.ask(names=[f"{provider}/gpt-5.4-mini"], meter=RecordingMeter(True), **settings)

    assert server.requests[0].body.get("service_tier", "") == asked
    attempt = caller.meter.last
    assert attempt.used.cost_usd == pytest.approx(listed_cost("openai", "gpt-5.4-mini", billed))
    factor = listed_cost("openai", "gpt-5.4-mini", reserved) / listed_cost("openai", "gpt-5.4-mini")
    standard = (attempt.most.input_tokens * 0.75 + 100_000 * 4.5) / 1e6
    assert attempt.most.cost_usd == pytest.approx(factor * standard)


@over(GEMINI)
@streamed_or_not
@pytest.mark.parametrize("said", [{"serviceTier": "flex"}, {"trafficType": "ON_DEMAND_FLEX"}])
@pytest.mark.parametrize("name", ["gemini-3.5-flash", "gemini-3.1-pro-preview"])
async def test_flex_costs_half_on_gemini(server, connect, way, stream, said, name):
    server.script = in_turn(served(way, stream, LONG_REPLY, said))
    caller = await connect(provider="gemini")
    await caller.ask(names=[f"gemini/{name}"], service_tier="flex", stream=stream)
    assert server.requests[0].body["serviceTier"] == "flex"
    assert caller.meter.last.used.cost_usd == pytest.approx(listed_cost("google", name) / 2)


@over(ANTHROPIC)
async def test_a_provider_without_tiers_is_not_sent_one(server, caller):
    await caller.ask(service_tier="priority")
    assert "service_tier" not in server.requests[0].body
    assert caller.meter.last.used.cost_usd == pytest.approx((10 * 3 + 5 * 15) / 1e6)


@over(OPENAI, RESPONSES)
@streamed_or_not
@pytest.mark.parametrize(
    ("said", "dollars"),
    [
        ({"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.25}}, 0.25),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, 0.21),
        ({"cost": 0}, 0),
        ({"cost": {"total_cost": 0.5, "request_cost": 0.1}}, 0.5),
        ({"cost_in_usd_ticks": 2_500_000_000}, 0.25),
        ({"cost": -1}, None),
        ({"cost": "free"}, None),
    ],
)
async def test_the_cost_that_a_provider_reports_is_the_bill(
    server, connect, way, stream, said, dollars
):
    server.script = in_turn(served(way, stream, Reply("ok"), said))
    caller = await connect(provider="openrouter")
    await caller.ask(names=["openrouter/maker/newest"], stream=stream)
    used = caller.meter.last.used
    assert (used.cost_usd if used.HasField("cost_usd") else None) == pytest.approx(dollars)


async def test_the_operators_price_comes_before_a_reported_cost(server, connect, way):
    server.script = in_turn(served(way, False, Reply("ok"), {"cost": 9}))
    caller = await connect(prices={"m": {"input": 1, "output": 2}})
    await caller.ask()
    assert caller.meter.last.used.cost_usd == pytest.approx(20 / 1e6)


@streamed_or_not
async def test_a_deployment_is_billed_as_the_model_that_its_reply_names(
    server, connect, way, stream
):
    server.script = in_turn(served(way, stream, LONG_REPLY, model="gpt-5.4-mini-2026-03-17"))
    caller = await connect(provider="azure")
    await caller.ask(names=["azure/support"], stream=stream)
    assert caller.meter.last.used.cost_usd == pytest.approx(listed_cost("openai", "gpt-5.4-mini"))


async def test_a_call_just_before_the_peak_hours_reserves_at_their_price(connect, monkeypatch):
    just_before = datetime(2027, 1, 4, 0, 59, tzinfo=UTC).timestamp()
    monkeypatch.setattr(pricing.time, "time", lambda: just_before)
    caller = await connect(provider="deepseek")
    await caller.ask(names=["deepseek/deepseek-v4-pro"], max_tokens=5, meter=RecordingMeter(True))
    most, used = caller.meter.last.most, caller.meter.last.used
    assert used.cost_usd == pytest.approx((10 * 0.66 + 5 * 1.98) / 1e6)
    assert most.cost_usd == pytest.approx((most.input_tokens * 1.32 + 5 * 3.96) / 1e6)


@over(ANTHROPIC)
async def test_a_capped_call_reserves_the_most_it_could_use(server, connect):
    caller = await connect()
    text = "🌍" * 1000
    await caller.ask(user(text), tools=[WEATHER], max_tokens=100, meter=RecordingMeter(capped=True))
    most = caller.meter.last.most
    assert most.input_tokens > len(text.encode()) + 1000
    assert most.output_tokens == 100
    assert most.cost_usd == pytest.approx((most.input_tokens * 3.75 + 100 * 15) / 1e6)

    image = pb.Attachment(name="a", media_type="image/png", data=b"png")
    await caller.ask(attachments=[image], max_tokens=100, meter=RecordingMeter(capped=True))
    assert caller.meter.last.most.input_tokens == 200_000


@over(ANTHROPIC)
async def test_an_uncapped_call_reserves_a_plain_estimate(caller):
    await caller.ask(user("word" * 1000), max_tokens=100)
    most = caller.meter.last.most
    assert (most.input_tokens, most.output_tokens, most.estimated) == (1002, 0, True)
    assert most.cost_usd == pytest.approx(1002 * 3 / 1e6)


async def test_a_late_word_from_azures_filter_does_not_hide_the_tier(server, connect):
    usage = {"prompt_tokens": 100_000, "completion_tokens": 100_000}
    counted = {"choices": [], "model": "gpt-5.4", "service_tier": "priority", "usage": usage}
    filtered = {"model": "", "choices": [{"content_filter_results": {}}]}
    server.script = in_turn(events(delta("stop", content="ok"), sse(counted), sse(filtered)))
    caller = await connect(provider="azure")
    await caller.ask(names=["azure/support"], stream=True)
    assert caller.meter.last.used.cost_usd == pytest.approx(2 * listed_cost("azure", "gpt-5.4"))
