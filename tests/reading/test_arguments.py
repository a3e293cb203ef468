import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from senate.flow.reading.arguments import mended

INTEGER, NUMBER, STRING = ({"type": name} for name in ("integer", "number", "string"))
POINT = {"type": "object", "properties": {"x": INTEGER}, "required": ["x"]}
TAGS = {"type": "array", "items": STRING}


def mend(schema, value):
    """What becomes of the JSON text of one argument."""
    text = mended(json.dumps({"properties": {"v": schema}}), f'{{"v":{value}}}')
    return text and text.removeprefix('{"v":').removesuffix("}")


@pytest.mark.parametrize(
    ("schema", "given_value", "value"),
    [
        (INTEGER, '"25"', "25"),
        (INTEGER, '"-25.0"', "-25"),
        (INTEGER, '"123456789012345678901234567890"', "123456789012345678901234567890"),
        (NUMBER, '"0.10000000000000000001"', "0.10000000000000000001"),
        ({"type": "boolean"}, '"False"', "false"),
        ({"type": ["integer", "null"]}, '"null"', "null"),
        ({"anyOf": [INTEGER, {"type": "null"}]}, '"25"', "25"),
        ({"anyOf": [POINT, {"type": "null"}]}, '{"x":"1"}', '{"x":1}'),
        ({"enum": [1, 2]}, '"2"', "2"),
        ({"const": "2"}, "2", '"2"'),
        (STRING, "1.10", '"1.10"'),
        (POINT, r'"{\"x\":\"1\"}"', '{"x":1}'),
        (TAGS, r'"[\"a\"]"', '["a"]'),
        (TAGS, '"urgent"', '["urgent"]'),
        ({"type": "array", "items": POINT}, '{"x":"1"}', '[{"x":1}]'),
        ({"type": "array", "items": INTEGER}, '[1,"2"]', "[1,2]"),
        ({"type": ["string", "integer"]}, '"25"', '"25"'),
    ],
)
def test_what_is_plainly_meant_is_mended(schema, given_value, value):
    assert mend(schema, given_value) == value


@pytest.mark.parametrize(
    ("schema", "given_value"),
    [
        *(
            (INTEGER, value)
            for value in ('"007"', "2.5", '"2.5"', '"1,000"', '"1_0"', '""', "true")
        ),
        *((NUMBER, value) for value in ('"NaN"', '"5%"', '"12e3"', '"1e+999"', '"٣"', "null")),
        *(({"type": "boolean"}, value) for value in ('"yes"', "1", '"0"')),
        *((TAGS, value) for value in ('"a,b"', '"none"', '""', r'"[\"a\""', "null")),
        *((STRING, value) for value in ("null", "true", '["a"]', '{"a":1}')),
        (POINT, "\"{'x': 1}\""),
        ({"type": "integer", "maximum": 9}, '"25"'),
        ({"enum": ["mb"]}, '"MB"'),
        ({"anyOf": [INTEGER, TAGS]}, '"25"'),
    ],
)
def test_what_would_be_a_guess_or_a_loss_is_not(schema, given_value):
    assert mend(schema, given_value) is None


@pytest.mark.parametrize(
    "text",
    [
        json.dumps('{"x":1}'),
        json.dumps(json.dumps('{"x":"1"}')),
        '[{"x":1}]',
        '{"arguments":{"x":1}}',
        json.dumps({"parameters": '{"x":1}'}),
    ],
)
def test_what_is_around_the_arguments_is_taken_off(text):
    assert mended(json.dumps(POINT), text) == '{"x":1}'


def test_an_argument_that_is_named_like_a_wrapper_is_kept():
    schema = json.dumps({"properties": {"input": STRING}})
    assert mended(schema, '{"input":{"x":1}}') is None


def test_other_values_keep_every_digit():
    rest = '"a":0.10000000000000000001,"b":9007199254740993,"c":"007"'
    assert mended(json.dumps(POINT), f'{{"x":"1",{rest}}}') == f'{{"x":1,{rest}}}'


def schema_of(value):
    if isinstance(value, dict):
        return {"type": "object", "properties": {key: schema_of(v) for key, v in value.items()}}
    if isinstance(value, list):
        return {"type": "array", "prefixItems": [*map(schema_of, value), True]}
    return {"type": {bool: "boolean", int: "integer", str: "string"}[type(value)]}


KEYS = st.sampled_from(["a", "1", "", "a/b"])
VALUES = st.recursive(
    st.booleans() | st.integers() | st.sampled_from(["007", "25", "true", "[1]"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=6,
)


@given(st.dictionaries(KEYS, VALUES), st.randoms())
def test_values_written_as_strings_come_back_whole(arguments, chance):
    def garbled(value):
        if isinstance(value, str):
            return value
        if isinstance(value, dict):
            value = {key: garbled(each) for key, each in value.items()}
        elif isinstance(value, list):
            value = list(map(garbled, value))
        return json.dumps(value) if chance.random() < 0.4 else value

    text = mended(json.dumps(schema_of(arguments)), json.dumps(garbled(arguments)))
    assert json.dumps(json.loads(text)) == json.dumps(arguments)
