"""Which models a caller may name, where they are reached, and where keys go."""

import json
import re
import subprocess
import sys

import pytest

from senate import v1 as pb
from senate.config import parse_config
from senate.errors import ConfigError, NodeError
from senate.lazy import import_now
from senate.models import providers
from senate.models.call import Prompt
from senate.models.gateway import Models
from tests.models.harness import (
    KEY,
    RecordingMeter,
    user,
)

pytestmark = pytest.mark.anyio

SERVER = {"base_url": "http://127.0.0.1:1/v1"}
KEYS = dict.fromkeys(
    ("OPENAI_API_KEY", "GEMINI_API_KEY", "AWS_SECRET_ACCESS_KEY", "AZURE_API_KEY"), KEY
)


@pytest.fixture(autouse=True)
def _price_lists():
    for name in ("genai", "litellm"):
        import_now(f"senate.models.prices.{name}")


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
        ({"providers": {"mine": SERVER | {"extra_parameters": ["n"]}}}, "Senate decides 'n'"),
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


@pytest.mark.parametrize("transport", ["openai", "responses", "anthropic", "gemini", "litellm"])
async def test_a_well_known_key_is_not_sent_to_another_provider(server, monkeypatch, transport):
    environ = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY, "GEMINI_API_KEY": KEY}
    for variable in environ:
        monkeypatch.setenv(variable, KEY)
    mine = {"base_url": server.url, "transport": transport}
    async with models(environ, providers={"mine": mine}) as found:
        await found.complete(["mine/gpt-4o"], Prompt("", [user("hi")]), RecordingMeter())
    assert KEY not in json.dumps(server.requests[0].headers)


async def test_litellm_may_not_take_a_name_to_another_provider(server):
    azure = {"base_url": server.origin, "transport": "litellm"}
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


@pytest.mark.parametrize(
    ("table", "environ", "path"),
    [
        ({"base_url": "{}"}, {}, "/openai/v1/chat/completions"),
        ({"base_url": "{}/openai/"}, {}, "/openai/v1/chat/completions"),
        ({"base_url": "{}/openai/v1?a=b"}, {}, "/openai/v1/chat/completions?a=b"),
        ({}, {"AZURE_API_BASE": "{}/"}, "/openai/v1/chat/completions"),
        ({"transport": "responses"}, {"AZURE_API_BASE": "{}"}, "/openai/v1/responses"),
    ],
)
async def test_azure_is_reached_directly_at_its_v1_api(server, table, environ, path):
    table, environ = (
        {key: value.format(server.origin) for key, value in each.items()}
        for each in (table, environ)
    )
    async with models(KEYS | environ, providers={"azure": table}) as found:
        await found.complete(["azure/mine"], Prompt("", [user("hi")]), RecordingMeter())
    (request,) = server.requests
    headers = {name.lower(): value for name, value in request.headers.items()}
    assert (request.path, request.body["model"], headers["api-key"]) == (path, "mine", KEY)


@pytest.mark.parametrize(
    ("base_url", "environ"),
    [
        ("https://a.invalid/openai/deployments/mine", KEYS),
        ("https://a.invalid?api-version=2024-10-21", KEYS),
        ("https://a.invalid", {"AZURE_AD_TOKEN": KEY}),
    ],
    ids=["a deployment's address", "a dated version", "Entra ID"],
)
def test_azures_other_ways_in_stay_with_litellm(base_url, environ):
    config = parse_config({"providers": {"azure": {"base_url": base_url}}})
    endpoint = providers.find_endpoints(config, environ)["azure"]
    assert (endpoint.transport, endpoint.base_url) == ("litellm", base_url)


def test_a_route_in_the_name_of_an_azure_model_stays_with_litellm():
    azure = {"base_url": "https://a.invalid", "models": ["gpt-4o", "responses/mine"]}
    endpoint = providers.find_endpoints(parse_config({"providers": {"azure": azure}}), KEYS)[
        "azure"
    ]
    assert (endpoint.transport, endpoint.base_url) == ("litellm", "https://a.invalid")


@pytest.mark.parametrize(("path", "used"), [("/gateway", "/gateway"), ("", "/openai/v1")])
def test_azure_on_openais_transport_keeps_the_operators_path(path, used):
    azure = {"base_url": f"https://a.invalid{path}", "transport": "openai"}
    endpoint = providers.find_endpoints(parse_config({"providers": {"azure": azure}}), KEYS)[
        "azure"
    ]
    assert endpoint.base_url == f"https://a.invalid{used}"


async def test_azure_on_openais_transport_takes_a_bearer_token(server):
    azure = {"base_url": server.url, "transport": "openai"}
    async with models(KEYS, providers={"azure": azure}) as found:
        await found.complete(["azure/mine"], Prompt("", [user("hi")]), RecordingMeter())
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"


def test_azure_without_an_address_names_the_variable():
    assert "AZURE_API_BASE" in models().fault("azure/mine")


@pytest.mark.parametrize("name", ["models/m", "m", "../files/m:delete"])
async def test_a_models_name_cannot_choose_geminis_path(server, name):
    gemini = {"base_url": server.url, "models": [name]}
    async with models(providers={"gemini": gemini}) as found:
        await found.complete([f"gemini/{name}"], Prompt("", [user("hi")]), RecordingMeter())
    (request,) = server.requests
    assert request.body["model"] == name.removeprefix("models/")
    assert re.fullmatch("/v1/models/[^/:]+:generateContent", request.path)


def test_only_the_price_list_is_imported_to_check_a_price_and_nothing_to_start():
    program = """
import asyncio, sys
from senate.config import Config
from senate.lazy import with_imports
from senate.models.gateway import Models
def heavy():
    print(sorted({"litellm", "pycurl", "mistralrs", "genai_prices"} & sys.modules.keys()))
models = Models(Config(), {"GEMINI_API_KEY": "k"})
assert models.fault("gemini/gemini-3.5-flash") is None
heavy()
assert asyncio.run(with_imports(lambda: models.is_priced("gemini/gemini-3.5-flash")))
heavy()
"""
    said = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert said == "[]\n['genai_prices']\n"
