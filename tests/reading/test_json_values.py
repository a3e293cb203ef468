import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from senate.flow.reading.json_values import json_in

VALUE = '{"n": 1.10, "note": "a } and a ``` in text"}'
DRESSINGS = [
    "@",
    "\ufeff@\n",
    "```json\n@\n```",
    "```JSON\r\n@\r\n```",
    "```@```",
    "Here it is:\n```json\n@\n```",
    "Here it is:\n\n```\n@\n```\nAs in [1], use {} for none.",
    "Here it is: ```json @ ```",
    "Sure.\n~~~json\n@\n~~~",
    "Here it is:\n```json\n@",
    "Here it is: @",
    "The result is @.",
    "The result is `@`.",
    "@\n\nI hope that helps.",
    "@ That is all.",
    "<result>@</result>",
    '<think>Perhaps {"n": 2}.</think>\n@',
    '```python\nprint({"n": 2})\n```\nIt prints:\n```json\n@\n```',
    "For x in [0, 1), see [the docs](x) and {name}:\n@",
    "@\nOnce more:\n@",
]


@pytest.mark.parametrize("dressing", DRESSINGS)
def test_the_one_value_is_found_as_it_was_written(dressing):
    assert json_in(dressing.replace("@", VALUE)) == VALUE


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        (" 7 ", "7"),
        ("null", "null"),
        ('It is:\n```json\n"yes"\n```', '"yes"'),
        ("None match:\n[]", "[]"),
        ("The primes are: [2, 3, 5].", "[2, 3, 5]"),
        ('Topics: ["a", "b"]', '["a", "b"]'),
    ],
)
def test_values_other_than_objects(reply, value):
    assert json_in(reply) == value


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "It is 7.",
        "As Smith showed [1].",
        "[1] Smith, 2020.",
        "Sources: [1]",
        "An empty dict is {}.",
        'Set {"n": 1} in the file and restart.',
        'Read row["n"] first.',
        '{"n": 1}\n{"n": 2}',
        '{"n": 1}\n{"n": true}',
        '```json\n{"n": 1}\n```\nor\n```json\n{"n": 2}\n```',
        'Either {"n": 1} or this: {"n": 2}',
        'I cannot tell. An example:\n```json\n{"n": 1}\n```',
        '```python\nx = {"n": 1}\n```',
        # No part of a broken value is taken for the whole.
        '{"items": [\n{"n": 1}\n',
        '[\n{"n": 1}\n,',
        '[1,\n{"n": 1}\n',
        '{items:\n["a"]\n}',
        "{'items':\n[1, 2]\n}",
        '```json\n{"a":\n{"n": 1}\n,}\n```',
        '{"n": 1}\nCorrected:\n{"n": 2,}',
        'It is: {"n": NaN}',
        "[" * 100_000,
    ],
    ids=lambda reply: reply[:40],
)
def test_prose_broken_json_and_two_candidates_are_not_data(reply):
    assert json_in(reply) is None


TEXT = st.text('ab"`{}[]\\\n:</>', max_size=8) | st.sampled_from(["```", "</think>"])
VALUES = st.recursive(
    st.none() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=5,
)


@given(
    st.dictionaries(TEXT, VALUES, min_size=1, max_size=3),
    st.sampled_from(DRESSINGS),
    st.sampled_from([None, 2]),
)
def test_any_object_is_found_in_any_dressing(value, dressing, indent):
    text = json.dumps(value, indent=indent)
    assert json_in(dressing.replace("@", text)) == text


@given(st.dictionaries(TEXT, VALUES, min_size=1, max_size=3), st.integers(1, 40))
def test_a_cut_off_object_gives_nothing(value, cut):
    assert json_in(f"Here it is:\n{json.dumps(value, indent=1)[:-cut]}") is None


def test_the_format_that_a_refusal_shows_is_no_answer():
    assert json_in('I cannot do that. The format is {"a": 1}.') is None


def test_a_longer_fence_inside_a_string_closes_nothing():
    assert json_in('Here it is:\n```json\n{"````": null}') == '{"````": null}'
