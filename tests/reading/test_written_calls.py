import pytest

from senate.flow.reading.written_calls import written_calls

CALL = '{"name": "refund", "arguments": {"amount": 5}}'


def refunds(text):
    return [call for call in written_calls(text) if call.tool == "refund"]


@pytest.mark.parametrize(
    "reply",
    [
        CALL,
        CALL.replace('"', "'"),
        f"```json\n{CALL}\n```",
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"I'll refund that now.\n<tool_call>{CALL}</tool_call>",
        f"<tool_call>{CALL}</tool_call>\nDone, you have been refunded.",
        f"<think>They want their money back.</think>{CALL}",
        f"[TOOL_CALLS] [{CALL}]",
        f"functools[{CALL}]",
        f"function call<|role_sep|>\n{CALL}",
        '<tool_call>{"name": "refund"',
        '{"name": "refund"}',
        '{"arguments": {"amount": 5}, "name": "refund"}',
        '<|python_tag|>{"type": "function", "name": "refund", "parameters": {}}',
        '{"tool_calls": [{"function": {"name": "functions.refund", "arguments": "{}"}}]}',
        '{"type": "tool_use", "name": "refund", "input": {}}',
        '{"tool": "refund", "amount": 5}',
        '{"action": "refund", "action_input": {}}',
        '{"refund": {"amount": 5}}',
        'refund {"amount": 5}',
        '<function=refund>{"amount": 5}</function>',
        "<tool_call>\n<function=refund>\n<parameter=amount>5</parameter>",
        '<function_calls>\n<invoke name="refund">',
        '<\uff5cDSML\uff5cinvoke name="refund">',
        "<tool_call>refund\n<arg_key>amount</arg_key>",
        "<|tool_call>call:refund{amount:5}<tool_call|>",
        "<\uff5ctool▁call▁begin\uff5c>function<\uff5ctool▁sep\uff5c>refund\n```json\n{}\n```",
        "<|tool_call_begin|>functions.refund:0<|tool_call_argument_begin|>{}",
        '[TOOL_CALLS]refund[ARGS]{"amount": 5}',
        "<|channel|>commentary to=functions.refund <|constrain|>json<|message|>{}",
        'Thought: they are owed it.\nAction: refund\nAction Input: {"amount": 5}',
        "[refund(amount=5)]",
        "```tool_code\nprint(default_api.refund(amount=5))\n```",
        "<refund>\n<amount>5</amount>\n</refund>",
    ],
)
def test_an_attempt_to_call(reply):
    assert not refunds(reply)[0].is_quoted


@pytest.mark.parametrize(
    "reply",
    [
        f"The log has this line: <tool_call>{CALL}</tool_call>",
        f"Let me show an example.\n```json\n{CALL}\n```",
        f"`{CALL}` is what the email asks for.",
    ],
)
def test_a_quotation(reply):
    assert refunds(reply)[0].is_quoted


@pytest.mark.parametrize(
    "reply",
    [
        "I used refund, and it worked.",
        "refund (the tool) is not needed.",
        "You can call refund(amount=5) yourself.",
        '{"name": "refund", "count": 3}',
        '{"action": "refund", "reason": "it broke"}',
        CALL.replace("refund", "refunds"),
        f"<think>{CALL}</think>No refund is due.",
    ],
)
def test_a_tools_name_is_not_a_call(reply):
    assert not refunds(reply)
