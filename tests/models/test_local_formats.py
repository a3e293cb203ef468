"""What a local model is shown of tools, and how its calls are read, without running a model."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from senate.models.seam import Chunk
from senate.models.transports.local import prompted_tools
from senate.models.transports.local.prompted_tools import show
from senate.models.transports.local.protocol import Job
from senate.models.transports.local.template import ChatTemplate

TOOL = {"type": "function", "function": {"name": "weather", "parameters": {}}}
OSLO = '{"name": "weather", "arguments": {"city": "Oslo"}}'
READ_OSLO = ("weather", {"city": "Oslo"})
EACH_TURN = "{% for m in messages %}{{ m.role }}: {{ m.content }};{% endfor %}"


def after_calls(*results, arguments='{"city": "Tromsø"}'):
    function = {"name": "weather", "arguments": arguments}
    calls = [{"id": str(n), "type": "function", "function": function} for n in range(len(results))]
    return [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Cold?"},
        {"role": "assistant", "content": None, "tool_calls": calls},
        *({"role": "tool", "tool_call_id": str(n), "content": r} for n, r in enumerate(results)),
    ]


def read(pieces, finish="stop"):
    """The answer, the calls and the finish."""
    chunks = [*(Chunk(text=piece) for piece in pieces), Chunk(finish=finish)]
    chunks = list(prompted_tools.read(chunks))
    calls = [(call.name, json.loads(call.arguments)) for chunk in chunks for call in chunk.calls]
    return "".join(chunk.text for chunk in chunks), calls, chunks[-1].finish


@pytest.mark.parametrize(
    ("reply", "answer", "calls"),
    [
        (f"<tool_call>[{OSLO}]</tool_call>", "", [READ_OSLO]),
        (f"Let me see. <tool_call>\n{OSLO}\n</tool_call>", "Let me see. ", [READ_OSLO]),
        (f"<tool_call>[{OSLO}, {OSLO}]", "", [READ_OSLO] * 2),
        (f"<tool_call>{OSLO}</tool_call>\n<tool_call>{OSLO}</tool_call>", "", [READ_OSLO] * 2),
        (f"<tool_call>{OSLO}</tool_call>It snows. <tool_call>{OSLO}</tool_call>", "", [READ_OSLO]),
        (f"<tool_call>{OSLO.replace('arguments', 'parameters')}</tool_call>", "", [READ_OSLO]),
        ('<tool_call>{"name": "now"}</tool_call>', "", [("now", {})]),
        ('<tool_call>{"name": "f", "arguments": "{\\"a\\": 1}"}', "", [("f", {"a": 1})]),
        ('<tool_call>{"name": "f", "arguments": {"a": "1\n2"}}', "", [("f", {"a": "1\n2"})]),
        ("No need.<tool_call>[]</tool_call>", "No need.", []),
        ("1 < 2, <b>so</b> <tool", "1 < 2, <b>so</b> <tool", []),
        (OSLO, OSLO, []),
    ],
)
def test_a_reply_is_read_the_same_whole_or_letter_by_letter(reply, answer, calls):
    assert read([reply]) == read(reply) == (answer, calls, "stop")


@pytest.mark.parametrize(
    "written",
    [
        "",
        "weather(city='Oslo')",
        OSLO[:-1],
        f"{OSLO} {OSLO}",
        f"[{OSLO}, 3]",
        f"{OSLO}</tool_call><tool_call>{{",
        '{"name": "weather", "city": "Oslo"}',
        '{"arguments": {}}',
        pytest.param("[" * 100_000, id="deep"),
    ],
)
def test_no_call_of_a_reply_runs_if_one_cannot_be_read(written):
    assert read([f"<tool_call>{written}</tool_call>"]) == ("", [], "malformed")


@pytest.mark.parametrize("reply", ["Yes <tool_c", f"Yes <tool_call>{OSLO}"])
def test_a_reply_that_was_cut_off_has_no_call_and_none_of_the_format(reply):
    assert read(reply, "length") == ("Yes ", [], "length")


_TRICKY = st.lists(st.sampled_from(["<tool_call>", "</tool_call>", '"', "\\", "]}", "é", "\n"]))


@given(st.dictionaries(st.text(), _TRICKY.map("".join) | st.integers()), st.integers(1, 9))
def test_a_call_is_read_back_as_it_is_shown(arguments, size):
    shown = show(after_calls("ok", arguments=json.dumps(arguments)), [TOOL])[2]["content"]
    pieces = [shown[at : at + size] for at in range(0, len(shown), size)]
    assert read(pieces) == ("", [("weather", arguments)], "stop")


def test_tools_calls_and_results_are_shown_in_turns_that_alternate():
    shown = show(after_calls("snow", f"<tool_call>{OSLO}</tool_call>"), [TOOL])
    system, _, assistant, results = (message["content"] for message in shown)

    assert [message["role"] for message in shown] == ["system", "user", "assistant", "user"]
    assert system.startswith("Be brief.")
    assert json.dumps(TOOL) in system
    assert assistant.count('{"name": "weather", "arguments": {"city": "Tromsø"}}') == 2
    assert results.startswith("The tool weather returned:\nsnow")
    assert read([results])[1:] == ([], "stop")


def test_a_conversation_without_tools_is_shown_as_it_is():
    assert show(after_calls()[:2], []) == after_calls()[:2]


def template(folder, source, **config):
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": source} | config))
    return ChatTemplate(folder)


@pytest.mark.parametrize(
    ("source", "shows"),
    [
        (EACH_TURN, False),
        (None, False),
        ("{# tools #}You have no tools." + EACH_TURN, False),
        ("{% for m in messages %}{{ m['tools'] }}{% endfor %}", False),
        ("{% if tools %}{{ raise_exception('no tools') }}{% endif %}", False),
        ("{% unknown %}{{ tools }}", False),
        ("{{ ''.__class__.__mro__ }}{{ tools }}", False),
        ("{{ tools | tojson(indent=2) }}", True),
        ("{%- generation %}{{ strftime_now('%Y') }}{% endgeneration -%}{{ tools }}", True),
        ("{% for t in tools %}{{ t.function.name }}{% break %}{% endfor %}", True),
        (
            [{"name": "default", "template": ""}, {"name": "tool_use", "template": "{{tools}}"}],
            True,
        ),
    ],
)
def test_a_template_shows_tools_only_if_they_reach_the_prompt(tmp_path, source, shows):
    assert template(tmp_path, source).shows_tools == shows


def test_a_template_in_a_file_of_its_own_comes_first(tmp_path):
    (tmp_path / "chat_template.jinja").write_text("{{ tools }}")
    assert template(tmp_path, EACH_TURN).shows_tools


def test_a_template_is_given_earlier_calls_and_what_they_returned(tmp_path):
    source = (
        "{{ bos_token }}{{ messages[2].tool_calls[0].function | tojson }} {{ messages[3].name }}"
    )
    own = template(tmp_path, source, bos_token={"content": "<s>"})
    (message,) = own.prerender(Job(after_calls("snow"), [TOOL]))
    assert message["content"] == '<s>{"name": "weather", "arguments": {"city": "Tromsø"}} weather'


def test_a_template_with_no_place_for_a_system_prompt_is_still_shown_it(tmp_path):
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('no system') }}{% endif %}"
    messages = after_calls()[:2]
    assert template(tmp_path, EACH_TURN).fit(messages) == messages
    assert template(tmp_path, refusal + EACH_TURN).fit(messages) == [
        {"role": "user", "content": "Be brief.\n\nCold?"}
    ]
