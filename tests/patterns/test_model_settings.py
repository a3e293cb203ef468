"""`Agent.service_tier` and `Agent.extra_json`, through a server."""

import json

import pytest

from tests.support.flows import agent
from tests.support.server import CALL_COST, PRICE


def test_sampling_parameters_and_the_operators_own_reach_the_provider(serve, model):
    senate = serve(providers={"test": {"extra_parameters": ["chat_template_kwargs"]}})
    extras = {"top_p": 0.9, "seed": 7, "stop": ["END"], "chat_template_kwargs": {"a": False}}
    senate.execute(agent("a", extra_json=json.dumps(extras)))
    assert model.requests[0].body.items() >= extras.items()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"extra_json": '{"api_base": "http://127.0.0.1:1"}'}, "extra_parameters"),
        ({"extra_json": '{"n": 9}'}, "Senate decides 'n'"),
        ({"extra_json": '{"max_tokens": 99999}'}, "Senate decides"),
        ({"extra_json": '{"topp": 0.9}'}, "did you mean 'top_p'"),
        ({"extra_json": '{"top_p": 5}'}, "top_p: Expected `float` <= 1"),
        ({"extra_json": '{"seed": "7"}'}, "seed: Expected `int`"),
        ({"extra_json": "[1]"}, "must be a JSON object"),
        ({"extra_json": "[" * 4000}, "must be a JSON object"),
        ({"extra_json": json.dumps({"stop": "x" * 5000})}, "4,096 characters"),
        ({"extra_json": '{"top_k": 5}', "fallback_models": ["test/gpt-4o"]}, "'test/gpt-4o' does"),
        ({"service_tier": "flexible"}, "did you mean 'flex'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_other_setting_is_refused_before_a_call(senate, model, fields, words):
    faults = senate.fails(agent("a", **fields)).faults
    assert words in faults[f"spec.node.agent.{next(iter(fields))}"]
    assert model.requests == []


def test_a_limit_holds_though_the_account_chooses_the_dearer_tier(serve, model):
    senate = serve(providers={"test": {"prices": {"gpt-5.6": PRICE}}})
    # At the default tier's price, the most that this call could use is about 0.16.
    node = agent("a", model="test/gpt-5.6", max_tokens=5, limits={"max_cost_usd": 0.2})
    assert senate.fails(node).reason == "COST_LIMIT"
    node.agent.service_tier = "default"
    assert senate.execute(node).usage.cost_usd == pytest.approx(CALL_COST)
    assert [request.body["service_tier"] for request in model.requests] == ["default"]
