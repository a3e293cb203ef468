"""How an output schema reaches a model."""

import json
from typing import Literal

import anthropic
import jsonschema_rs
import openai
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from senate.models.call import Prompt
from senate.models.profiles import Profile
from senate.models.seam import Request
from senate.models.wire.schemas import system_and_schema
from tests.models.harness import (
    ANTHROPIC,
    GEMINI,
    LITELLM_ANTHROPIC,
    LITELLM_OPENAI,
    OPENAI,
    RESPONSES,
    WEATHER,
    user,
)
from tests.support.model import http_error

pytestmark = pytest.mark.anyio

CLOSED = {
    "type": "object",
    "properties": {"n": {"type": "integer"}},
    "required": ["n"],
    "additionalProperties": False,
}
# In the form that zod's toJSONSchema writes.
FROM_ZOD = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": {
        "age": {"type": "integer", "minimum": 0, "maximum": 9007199254740991},
        "mail": {"type": "string", "format": "email", "pattern": "^(?!\\.)[a-z.]+@[a-z.]+$"},
        "site": {"type": "string", "format": "uri", "default": "x", "description": "Home"},
        "pet": {"oneOf": [{"type": "null"}, {"const": "cat"}]},
    },
    "required": ["age", "mail", "site", "pet"],
    "additionalProperties": False,
}


def enforced(schema, dialect="openai"):
    prompt = Prompt("", [user("hi")], output_schema=json.dumps(schema))
    return system_and_schema(Request("p/m", "m", Profile(schema_dialect=dialect), prompt, False))[1]


def sent_schema(body):
    # litellm uses the older name of Anthropic's parameter.
    for holder in (
        body.get("response_format", {}).get("json_schema"),
        body.get("text", {}).get("format"),
        body.get("output_config", {}).get("format"),
        body.get("output_format"),
    ):
        if holder:
            return holder["schema"]
    return body.get("generationConfig", {}).get("responseJsonSchema")


@pytest.mark.parametrize(
    ("way", "name", "tools", "is_enforced", "is_stated"),
    [
        # A server such as vLLM holds the model to a schema that it never shows it.
        (OPENAI, "m", [], True, True),
        (OPENAI, "m", [WEATHER], False, True),
        (LITELLM_OPENAI, "m", [], True, True),
        (OPENAI, "gpt-4o", [WEATHER], True, False),
        (RESPONSES, "gpt-5.6", [WEATHER], True, False),
        (ANTHROPIC, "claude-haiku-4-5", [WEATHER], True, False),
        (ANTHROPIC, "claude-sonnet-4-0", [], False, True),
        (LITELLM_ANTHROPIC, "claude-haiku-4-5", [], True, False),
        (LITELLM_ANTHROPIC, "claude-haiku-4-5", [WEATHER], False, True),
        (GEMINI, "gemini-3.5-flash", [WEATHER], True, False),
        (GEMINI, "gemini-2.5-flash", [], True, False),
        (GEMINI, "gemini-2.5-flash", [WEATHER], False, True),
    ],
    ids=lambda value: str(len(value)) if isinstance(value, list) else str(value),
)
async def test_a_schema_is_enforced_or_stated_or_both(
    server, caller, way, name, tools, is_enforced, is_stated
):
    schema = json.dumps(CLOSED)
    await caller.ask(
        names=[f"{way.provider}/{name}"], system="A", tools=tools, output_schema=schema
    )
    (request,) = server.requests
    assert sent_schema(request.body) == (CLOSED if is_enforced else None)
    assert (schema in request.system) == is_stated
    assert "tool_choice" not in request.body


async def test_openai_is_sent_only_the_schema_of_an_object(server, caller):
    schema = json.dumps({"type": "array", "items": CLOSED})
    await caller.ask(names=["mine/gpt-4o"], output_schema=schema)
    assert (sent_schema(server.requests[0].body), schema in server.requests[0].system) == (
        None,
        True,
    )


async def test_one_refused_schema_says_nothing_of_another(server, caller):
    server.script = lambda request: (
        http_error(400, "Invalid schema for response_format: 'temperature' is not permitted")
        if sent_schema(request.body) == CLOSED
        else "ok"
    )
    for schema in (CLOSED, FROM_ZOD):
        await caller.ask(output_schema=json.dumps(schema), temperature=0)
    assert [bool(sent_schema(each.body)) for each in server.requests] == [True, False, True]
    assert all("temperature" in request.body for request in server.requests)


def test_strict_mode_stays_on_for_what_zod_writes():
    schema, is_strict = enforced(FROM_ZOD)
    assert is_strict
    assert schema == {
        "type": "object",
        "properties": {
            "age": FROM_ZOD["properties"]["age"],
            "mail": {
                "type": "string",
                "format": "email",
                "description": '{"pattern":"^(?!\\\\.)[a-z.]+@[a-z.]+$"}',
            },
            "site": {"type": "string", "description": 'Home {"format":"uri","default":"x"}'},
            "pet": {"anyOf": [{"type": "null"}, {"const": "cat", "type": "string"}]},
        },
        "required": FROM_ZOD["required"],
        "additionalProperties": False,
    }


class Pet(pydantic.BaseModel):
    kind: Literal["cat", "dog"]
    age: int = pydantic.Field(ge=0, description="In years")


class Owner(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=9, pattern="^[a-z]+$")
    pets: list[Pet] = pydantic.Field(min_length=2)
    favourite: Pet | None


def test_a_strict_schema_is_the_one_that_openais_sdk_makes():
    theirs = openai.pydantic_function_tool(Owner)["function"]["parameters"]
    assert enforced(Owner.model_json_schema()) == (theirs, True)


@pytest.mark.parametrize("schema", [Owner.model_json_schema(), FROM_ZOD])
def test_anthropics_sdk_finds_nothing_more_to_take_out(schema):
    def descriptions(value):
        if not isinstance(value, dict | list):
            return []
        inner = value.values() if isinstance(value, dict) else value
        own = [value["description"]] if "description" in value else []
        return sorted(own + [text for each in inner for text in descriptions(each)])

    # What the SDK takes out of a schema, it adds to a description.
    ours = enforced(schema, "anthropic").schema
    assert descriptions(anthropic.transform_schema(ours)) == descriptions(ours)
    assert "minimum" in "".join(descriptions(ours))


OPEN = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
MORE = {"properties": {"m": {"type": "string"}}, "required": ["m"]}


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object", "additionalProperties": {"type": "integer"}},
        {"type": "object", "properties": {"a": True}},
        {"type": "array"},
        CLOSED | {"required": ["n", "other"]},
        CLOSED | {"allOf": [{"properties": {"m": {"type": "string"}}}, {"required": ["m"]}]},
        CLOSED | {"additionalProperties": {}},
        OPEN | {"minProperties": 2},
        OPEN | {"unevaluatedProperties": {"type": "string"}},
        OPEN | {"dependentRequired": {"n": ["m"]}},
        {"anyOf": [OPEN]} | MORE,
        {"$defs": {"base": OPEN}, "$ref": "#/$defs/base"} | MORE,
        {"$defs": {"base": OPEN}, "type": "array", "items": {"$ref": "#/$defs/base"} | MORE},
        {"$defs": {"base": OPEN}, "type": "object", "allOf": [{"$ref": "#/$defs/base"}]} | MORE,
        {},
    ],
)
def test_a_schema_that_cannot_be_closed_is_not_held_to_less(schema):
    assert enforced(schema) == (schema, False)
    assert enforced(schema, "anthropic") is None


@pytest.mark.parametrize(
    ("pattern", "is_kept"), [("^https://", False), ("@", False), ("^a+$", True)]
)
def test_only_a_pattern_for_the_whole_string_is_enforced(pattern, is_kept):
    schema = OPEN | {"properties": {"n": {"type": "string", "pattern": pattern}}}
    written = enforced(schema).schema["properties"]["n"]
    assert pattern in written["pattern" if is_kept else "description"]
    assert ("pattern" in written) == is_kept


def test_an_optional_property_keeps_strict_mode_off():
    assert enforced(CLOSED | {"required": []}) == (CLOSED | {"required": []}, False)


leaves = st.sampled_from(
    [
        ({"type": "integer", "minimum": 1, "multipleOf": 2}, 4),
        ({"type": "string", "pattern": "^(?!b)a", "format": "uri"}, "a:b"),
        ({"const": "x", "default": "x"}, "x"),
        ({"enum": [1, "a", None]}, None),
        ({"$ref": "#/$defs/n", "description": "A number"}, 1.5),
        ({"allOf": [{"$ref": "#/$defs/n"}]}, 2),
    ]
)


def objects(inner):
    return st.dictionaries(st.sampled_from(["a", "id", "type", "$ref"]), inner, min_size=1).map(
        lambda named: (
            {
                "type": "object",
                "properties": {k: v[0] for k, v in named.items()},
                "required": [*named],
            },
            {name: value for name, (_, value) in named.items()},
        )
    )


schemas_with_values = st.recursive(
    leaves,
    lambda inner: (
        objects(inner)
        | inner.map(lambda one: ({"type": "array", "items": one[0], "uniqueItems": True}, [one[1]]))
        | inner.map(lambda one: ({"oneOf": [one[0], {"type": "boolean"}]}, one[1]))
    ),
)


@given(objects(schemas_with_values), st.sampled_from(["openai", "anthropic", "gemini"]))
def test_a_right_answer_still_fits_the_enforced_schema(pair, dialect):
    schema, value = pair[0] | {"$defs": {"n": {"type": "number"}}}, pair[1]
    narrow, is_strict = enforced(schema, dialect)
    assert is_strict
    assert jsonschema_rs.is_valid(schema, value)
    assert jsonschema_rs.is_valid(narrow, value)
