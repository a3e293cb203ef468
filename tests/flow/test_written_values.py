"""A flow says what its author wrote, and a schema that nothing can fit is refused first."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from senate.errors import ConfigError
from senate.flow.documents import load_flow
from senate.flow.enums import enum_fault
from tests.support.flows import agent
from tests.support.server import refused


@pytest.fixture
def load(tmp_path):
    def load(text, name="flow.yaml"):
        (tmp_path / name).write_text(text)
        return load_flow(tmp_path / name).agent

    return load


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ("{type: string, enum: [1.10, 007]}", "007 is read as 7"),
        ("{type: string, enum: [a, 1.10]}", "enum: 1.10 is read as 1.1"),
        ("{properties: {v: {enum: [1.9, 1.10]}}}", "properties.v.enum: 1.10 is read as 1.1"),
        ("{items: {type: [string, 'null'], const: true}}", "items.const: true is read as true"),
        ("{anyOf: [{enum: [True, Maybe]}]}", "anyOf[0].enum: True is read as true"),
        ("{type: string, default: 1e3}", "default: 1e3 is read as 1000.0"),
        ("{type: string, enum: [SET, NULL]}", "NULL is read as null"),
        ("{enum: [0x1F]}", "0x1F is read as 31"),
        ("{type: integer, enum: [1,000]}", "000 is read as 0"),
        ("{enum: [2024-01-31]}", "nothing like 2024-01-31"),
        ("{description: Low, or else high}", "has no value"),
        ('{pattern: "\\bword"}', "backspace"),
    ],
)
def test_a_schema_that_yaml_would_change_is_refused(load, schema, words):
    with pytest.raises(ConfigError, match=r"agent\.output_schema") as caught:
        load(f"agent: {{output_schema: {schema}}}")
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("schema", "meant"),
    [
        ("{enum: ['1.10', !!str 007, no, =]}", {"enum": ["1.10", "007", "no", "="]}),
        ("{type: number, enum: [0.50, 1_000]}", {"type": "number", "enum": [0.5, 1000]}),
        ("{enum: [1, 2.5, true, null]}", {"enum": [1, 2.5, True, None]}),
        ("{type: string, enum: [a, null]}", {"type": "string", "enum": ["a", None]}),
        (
            "{properties: {007: {}, 1.10: {}, True: {}}}",
            {"properties": {"007": {}, "1.10": {}, "True": {}}},
        ),
        ("{items: &a {minimum: 1}, <<: *a}", {"items": {"minimum": 1}, "minimum": 1}),
    ],
)
def test_a_schema_is_what_was_written(load, schema, meant):
    assert json.loads(load(f"agent: {{output_schema: {schema}}}").output_schema) == meant


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("agent:\n  system_prompt: Answer ticket #12 first", "line 2"),
        ("agent:\n  system_prompt: #general is the channel", "from `#` on"),
        ("agent: {}\noutput: ! data.ok", "drops the `!`"),
        ("agent: {model: 1.10}", "put 1.10 in quotes"),
        ("agent: {max_tokens: 1, maxTokens: 2}", "set twice"),
    ],
)
def test_text_that_yaml_would_drop_is_refused(load, text, words):
    with pytest.raises(ConfigError, match=words):
        load(text)


def test_comments_are_comments(load):
    text = "agent: #one\n  model: a/b #two\n  system_prompt: Be brief # three\n  max_turns: 2 #four"
    assert load(text).system_prompt == "Be brief"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("f.yaml", "agent: {extra_json: {top_p: 0.90, seed: 7}}"),
        ("f.toml", "agent.extra_json = {top_p = 0.90, seed = 7}"),
        ("f.json", '{"agent": {"extraJson": "{\\"top_p\\": 0.9, \\"seed\\": 7}"}}'),
    ],
)
def test_extra_json_may_be_a_mapping(load, name, text):
    assert json.loads(load(text, name).extra_json) == {"top_p": 0.9, "seed": 7}


@given(st.from_regex(r"[+-]?[0-9][0-9_.:exo-]{0,8}|true|True|NULL|\.inf", fullmatch=True))
def test_a_word_in_an_enum_is_kept_or_refused(load, word):
    try:
        schema = load(f"agent:\n  output_schema:\n    enum:\n      - {word}\n").output_schema
    except ConfigError:
        return
    assert schema in (f'{{"enum": [{word}]}}', f'{{"enum": ["{word}"]}}') or word.endswith(":")


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"properties": {"v": {"type": "string", "enum": [1.1, 7]}}}, "properties.v.enum: 1.1 is"),
        ({"$defs": {"n": {"type": "integer", "const": "1"}}}, "$defs.n.const"),
        ({"type": "array", "items": {"enum": []}}, "it is empty"),
        ({"type": "array", "enum": ["a", "b"]}, 'not of type "array"'),
        ({"enum": ["long"], "maxLength": 2}, "longer than 2"),
        ({"enum": ["a"], "const": "b"}, "const"),
    ],
)
def test_an_enum_that_nothing_fits_is_found(schema, words):
    assert words in enum_fault(json.dumps(schema))


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "enum": ["a", None]},
        {"type": "integer", "const": 1.0},
        {"const": None},
        {"properties": {"enum": {"type": "string"}, "const": {"type": "string"}}},
        {"default": {"type": "string", "enum": [1]}},
        {"enum": [2], "minimum": 1, "exclusiveMinimum": True},
    ],
)
def test_an_enum_that_something_fits_is_accepted(schema):
    assert enum_fault(json.dumps(schema)) is None


def test_any_caller_is_refused_before_a_call(senate, model):
    node = agent("a", output_schema='{"type": "string", "enum": [1.1, 7]}')
    assert "no value can fit enum" in str(refused(senate.start, node))
    assert not model.requests
