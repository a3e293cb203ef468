"""Which models a caller may name, where keys go, and what calls cost."""

import json
import subprocess
import sys

import pytest

from senate import v1 as pb
from senate.config import parse_config
from senate.errors import ConfigError, NodeError
from senate.models import catalog, providers
from senate.models.call import Prompt
from senate.models.gateway import Models
from tests.models.harness import (
    ANTHROPIC,
    KEY,
    WEATHER,
    RecordingMeter,
    in_turn,
    json_body,
    over,
    user,
)
from tests.support.model import Reply

pytestmark = pytest.mark.anyio

SERVER = {"base_url": "http://127.0.0.1:1/v1"}
KEYS = dict.fromkeys(
    ("OPENAI_API_KEY", "GEMINI_API_KEY", "AWS_SECRET_ACCESS_KEY", "AZURE_API_KEY"), KEY
)


def models(environ=KEYS, **tables):
    return Models(parse_config(tables), environ)


@pytest.mark.parametrize(
    "name",
    [
        "openai/gpt-4o",
        "openai/ft:gpt-4o:acme::9",
        "gemini/gemini-2.5-flash",
        "bedrock/amazon.nova-pro-v1:0",
        "mine/org/any",
        "team/other",
        "local/org/listed",
        "local/org/chosen",
        "few/a",
    ],
)
def test_usable_names(name):
    found = models(
        provider={"name": "team", "model": "m", **SERVER},
        agents=[{"name": "a", "provider": {"name": "local", "model": "org/chosen"}}],
        providers={
            "mine": SERVER,
            "local": {"models": ["org/listed"]},
            "few": SERVER | {"models": ["a"]},
        },
    )
    assert found.fault(name) is None


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("gpt-4o", "provider/model"),
        ("opnai/gpt-4o", "did you mean 'openai'"),
        ("ollama/llama3", "[providers]"),
        ("anthropic/claude-sonnet-4-5", "ANTHROPIC_API_KEY"),
        ("keyed/m", "MY_KEY"),
        ("few/b", "[providers.few]"),
        ("local/org/unlisted", "[providers.local]"),
        ("gemini/../../files", "not a model's name"),
        ("gemini/x?alt=y", "not a model's name"),
        ("openai/http://127.0.0.1:1", "not a model's name"),
        ("openai/m\n", "not a model's name"),
        ("bedrock/agent/ID/ALIAS", "not a known model"),
        ("bedrock/arn:aws:bedrock:eu-west-1:1:x", "not a known model"),
    ],
)
def test_unusable_names_come_with_a_remedy(name, remedy):
    found = models(
        providers={"keyed": SERVER | {"api_key_env": "MY_KEY"}, "few": SERVER | {"models": ["a"]}}
    )
    assert remedy in found.fault(name)
    assert not found.is_priced(name)


def test_a_missing_local_extra_is_named(monkeypatch):
    monkeypatch.setattr(providers, "find_spec", lambda name: None)
    assert "`local` extra" in models(providers={"local": {"models": ["a/b"]}}).fault("local/a/b")


def test_a_malformed_key_is_not_quoted():
    fault = models({"OPENAI_API_KEY": "abc\ndef"}).fault("openai/gpt-4o")
    assert "OPENAI_API_KEY" in fault
    assert "abc" not in fault


@pytest.mark.parametrize(
    ("tables", "remedy"),
    [
        ({"providers": {"antropic": {}}}, "did you mean 'anthropic'"),
        ({"providers": {"a/b": SERVER}}, "no '/'"),
        ({"providers": {"local": SERVER}}, "another name"),
        ({"providers": {"gemini": {"transport": "openai"}}}, "base_url"),
        ({"providers": {"mine": {"base_url": "http://host:port"}}}, "valid URL"),
        (
            {"providers": {"mine": {"base_url": "http://a:b@127.0.0.1", "api_key_env": "K"}}},
            "not both",
        ),
        (
            {
                "provider": {"name": "mine", "model": "m", "base_url": "http://127.0.0.1:2"},
                "providers": {"mine": SERVER},
            },
            "two values of base_url",
        ),
        (
            {"provider": {"name": "openai", "model": "m"}, "providers": {"openai": {"models": []}}},
            "providers.openai.models",
        ),
    ],
)
def test_a_config_that_cannot_work_is_refused(tables, remedy):
    with pytest.raises(ConfigError, match=remedy):
        models(**tables)


@pytest.mark.parametrize("transport", ["openai", "anthropic", "litellm"])
async def test_a_well_known_key_is_not_sent_to_another_provider(server, monkeypatch, transport):
    environ = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
    for variable in environ:
        monkeypatch.setenv(variable, KEY)
    mine = {"base_url": server.url, "transport": transport}
    async with models(environ, providers={"mine": mine}) as found:
        await found.complete(["mine/gpt-4o"], Prompt("", [user("hi")]), RecordingMeter())
    assert KEY not in json.dumps(server.requests[0].headers)


async def test_litellm_may_not_take_a_name_to_another_provider(server):
    azure = {"base_url": server.origin}
    meter = RecordingMeter()
    async with models(providers={"azure": azure}) as found:
        with pytest.raises(NodeError, match="would send this model to openai"):
            await found.complete(["azure/mistral-large-latest"], Prompt("", [user("hi")]), meter)
    assert meter.last.used == pb.Usage()


async def test_a_proxy_in_the_environment_is_used(server):
    mine = {"base_url": "http://provider.invalid/v1"}
    async with models({"HTTP_PROXY": server.origin}, providers={"mine": mine}) as found:
        await found.complete(["mine/m"], Prompt("", [user("hi")]), RecordingMeter())
    assert server.requests[0].headers["Host"] == "provider.invalid"


def test_nothing_heavy_is_imported_to_check_a_name_or_a_price():
    program = """
import sys
from senate.config import Config
from senate.models.gateway import Models
assert Models(Config(), {"GEMINI_API_KEY": "k"}).is_priced("gemini/gemini-2.5-flash")
print(sorted({"litellm", "pyqwest", "mistralrs"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_which_models_have_a_price():
    priced = SERVER | {"prices": {"m": {"input": 1, "output": 2}}}
    found = models(providers={"mine": priced, "local": {"models": ["a/b"]}})
    assert all(
        map(found.is_priced, ["openai/gpt-4o", "openai/gpt-mini-latest", "mine/m", "local/a/b"])
    )
    assert not any(map(found.is_priced, ["mine/gpt-4o", "openai/new", "openai/claude-sonnet-4-5"]))


async def test_an_unknown_price_is_unset(caller):
    await caller.ask(names=["mine/gpt-4o"])
    assert not caller.meter.last.used.HasField("cost_usd")
    assert not caller.meter.last.most.HasField("cost_usd")


@over(ANTHROPIC)
async def test_cached_tokens_have_their_own_prices(server, connect, way):
    whole = way.wire.whole(Reply("ok", input_tokens=1100, cache_read_tokens=1000, output_tokens=10))
    whole["usage"]["cache_creation_input_tokens"] = 400
    server.script = in_turn(json_body(whole))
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
    ("family", "name", "threshold"),
    [("gemini", "gemini-2.5-pro", 200_000), ("dashscope", "qwen-flash", 256_000)],
)
def test_a_long_input_pays_a_dearer_rate(family, name, threshold):
    tariff = catalog.look_up(family, name).tariff
    at, over_it = (tariff.cost(pb.Usage(input_tokens=n)) for n in (threshold, threshold + 1))
    assert over_it > 1.5 * at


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
