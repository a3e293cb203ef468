"""What every transport makes of a provider's replies, usual and odd."""

import json

import pytest

from senate import v1 as pb
from tests.models.harness import (
    DONE,
    WEATHER,
    after_tools,
    calls_in,
    delta,
    direct_ways,
    events,
    every_way,
    in_turn,
    json_body,
    openai_ways,
    streamed_or_not,
    tokens,
    user,
)
from tests.support.model import Raw, Reply
from tests.support.wires import sse

pytestmark = pytest.mark.anyio


def usage(input_, output, **more):
    return {
        "prompt_tokens": input_,
        "completion_tokens": output,
        "total_tokens": input_ + output,
    } | more


@every_way
@streamed_or_not
async def test_text_and_usage_arrive_exactly(server, caller, stream):
    text = " Héllo,\n\nwörld 🌍 "
    server.script = in_turn(Reply(text, input_tokens=31, output_tokens=7, cache_read_tokens=20))
    reply = await caller.ask(user("Say it"), system="Be brief", stream=stream)

    assert reply.message == pb.Message(role=pb.ROLE_ASSISTANT, text=text)
    (attempt,) = caller.meter.tries
    assert attempt.text == (text if stream else "")
    assert (tokens(attempt.used), attempt.used.cache_read_tokens) == ((31, 7), 20)
    assert not attempt.used.estimated
    (request,) = server.requests
    assert (request.system, request.text) == ("Be brief", "Say it")
    assert request.body.get("stream", False) == stream


@every_way
async def test_a_reply_may_repeat_itself(server, caller):
    server.script = in_turn("same" * 150)
    assert (await caller.ask(stream=True)).message.text == "same" * 150


@openai_ways
@pytest.mark.parametrize(
    "stream",
    [
        [
            sse({"choices": []}),
            delta(content="ab"),
            delta("stop"),
            sse({"choices": [], "usage": usage(9, 2)}),
        ],
        [delta(content="a", usage=usage(9, 1)), delta("stop", content="b", usage=usage(9, 2))],
    ],
    ids=["no choices, first and last", "running totals"],
)
async def test_the_last_reported_usage_stands(server, caller, stream):
    server.script = in_turn(events(*stream, DONE))
    assert (await caller.ask(stream=True)).message.text == "ab"
    assert tokens(caller.meter.last.used) == (9, 2)


@openai_ways
@streamed_or_not
async def test_missing_usage_is_estimated(server, caller, stream):
    whole = {
        "choices": [
            {
                "index": 0,
                "message": {"role": "assistant", "content": "a" * 40},
                "finish_reason": "stop",
            }
        ]
    }
    server.script = in_turn(
        events(delta("stop", content="a" * 40), DONE) if stream else json_body(whole)
    )
    await caller.ask(user("b" * 396), stream=stream)
    used = caller.meter.last.used
    assert used.estimated
    assert tokens(used) == (101, 10)


@pytest.mark.parametrize(("completion", "total"), [(12, 21), (2, 21)], ids=["openai", "xai"])
async def test_output_tokens_include_reasoning(server, caller, completion, total):
    figures = usage(
        9, completion, total_tokens=total, completion_tokens_details={"reasoning_tokens": 10}
    )
    server.script = in_turn(events(delta("stop", figures, content="a")))
    await caller.ask(stream=True)
    used = caller.meter.last.used
    assert (used.output_tokens, used.reasoning_tokens) == (12, 10)


@pytest.mark.parametrize("ending", [delta("stop"), DONE, DONE.strip()])
async def test_a_finish_reason_or_done_is_enough(server, caller, ending):
    server.script = in_turn(events(delta(content="a"), ending))
    assert (await caller.ask(stream=True)).message.text == "a"


@streamed_or_not
async def test_a_server_may_ignore_the_stream_setting(server, caller, way, stream):
    reply = Reply("either way")
    server.script = in_turn(
        json_body(way.wire.whole(reply)) if stream else events(*way.wire.stream(reply))
    )
    assert (await caller.ask(stream=stream)).message.text == "either way"


@every_way
@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
async def test_any_framing_byte_by_byte(server, caller, way, newline):
    stream = b": hello\n\n" + b"".join(way.wire.stream(Reply("é🌍 ok"))).replace(
        b"\\u00e9", "é".encode()
    )

    async def trickle():
        for byte in stream.replace(b"data: ", b"data:").replace(b"\n", newline):
            yield bytes([byte])

    server.script = lambda request: Raw(trickle())
    assert (await caller.ask(stream=True)).message.text == "é🌍 ok"


@every_way
@streamed_or_not
async def test_a_line_of_megabytes_arrives_and_a_larger_one_is_refused(server, caller, stream):
    server.script = in_turn(
        *(Reply("x" * size, chunk_chars=size) for size in (3 << 20, (3 << 20) + 1))
    )
    assert (await caller.ask(stream=stream)).message.text == "x" * (3 << 20)
    assert "3 MiB" in await caller.fail(pb.ERROR_REASON_OUTPUT_TOO_LARGE, stream=stream)
    assert caller.meter.last.used.output_tokens > 0


async def test_the_cap_counts_bytes_arguments_and_state(server, caller):
    mebibyte = "x" * (1 << 20)
    for reply in (
        Reply("é" * (2 << 20)),
        Reply(mebibyte, [("weather", {"a": mebibyte})], reasoning=mebibyte),
    ):
        server.script = in_turn(reply)
        await caller.fail(pb.ERROR_REASON_OUTPUT_TOO_LARGE)


@direct_ways
@streamed_or_not
async def test_an_endless_line_is_refused(server, caller, stream):
    async def endless():
        yield b"data: "
        while True:
            yield b"x" * (1 << 20)

    kind = "text/event-stream" if stream else "application/json"
    server.script = lambda request: Raw(endless(), headers={"Content-Type": kind})
    await caller.fail(pb.ERROR_REASON_OUTPUT_TOO_LARGE, stream=stream)


@every_way
@streamed_or_not
async def test_lone_surrogates_and_nul_are_replaced(server, caller, stream):
    server.script = in_turn(Reply("a\ud83db\0c\ude00d\ud83d", chunk_chars=2))
    assert (await caller.ask(stream=stream)).message.text == "a\ufffdb\ufffdc\ufffdd\ufffd"


@every_way
@streamed_or_not
async def test_arguments_with_surrogates_survive_the_next_turn(server, caller, stream):
    arguments = json.dumps({"a": "x\ud83dy"}, ensure_ascii=False)
    server.script = in_turn(Reply(tool_calls=[("weather", arguments)], reasoning="\ud83d\0"), "ok")
    reply = await caller.ask(tools=[WEATHER], stream=stream)
    assert calls_in(reply)[0][1]["a"] in ("x\ufffdy", "x\ud83dy")
    assert (await caller.ask(*after_tools(reply), tools=[WEATHER])).message.text == "ok"


@every_way
async def test_an_emoji_split_between_events_is_whole(server, caller):
    server.script = in_turn(Reply("a\ud83d\ude00b", chunk_chars=1, chunk_delay=0.001))
    assert (await caller.ask(stream=True)).message.text == caller.meter.last.text == "a😀b"


@every_way
@streamed_or_not
@pytest.mark.parametrize(
    "reply",
    [Reply("B", reasoning="Maybe A"), Reply("\n<think>Maybe A</think>\n\nB")],
    ids=["field", "tags"],
)
async def test_reasoning_is_kept_out_of_the_answer(server, caller, stream, reply):
    server.script = in_turn(reply)
    assert (await caller.ask(stream=stream)).message == pb.Message(role=pb.ROLE_ASSISTANT, text="B")
    if stream:
        assert (caller.meter.last.reasoning, caller.meter.last.text) == ("Maybe A", "B")


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning": "Maybe A"},
        {"reasoning": "Maybe A", "reasoning_content": "Maybe A"},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Maybe A"}]}]},
    ],
)
async def test_reasoning_under_other_names(server, caller, fields):
    server.script = in_turn(events(delta(**fields), delta("stop", content="B")))
    assert (await caller.ask(stream=True)).message.text == "B"
    assert caller.meter.last.reasoning == "Maybe A"


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Maybe A\n</think>\n\nB", "B"),
        ("Wrap it in <think> and </think>.", "Wrap it in <think> and </think>."),
        ("<thin", "<thin"),
    ],
)
async def test_think_tags_in_odd_places(server, caller, text, answer):
    server.script = in_turn(text)
    assert (await caller.ask()).message.text == answer


@every_way
@streamed_or_not
@pytest.mark.parametrize(
    ("reply", "reason", "words"),
    [
        (
            Reply("I was say", finish_reason="content_filter"),
            pb.ERROR_REASON_REPLY_REFUSED,
            "filter",
        ),
        (Reply(reasoning="Hmm"), pb.ERROR_REASON_REPLY_EMPTY, "reasoning but no answer"),
        (Reply("<think>Hmm"), pb.ERROR_REASON_REPLY_EMPTY, "reasoning but no answer"),
        (Reply(" \n"), pb.ERROR_REASON_REPLY_EMPTY, "empty"),
        (
            Reply("Once upon", finish_reason="length"),
            pb.ERROR_REASON_REPLY_TRUNCATED,
            "allow_truncation",
        ),
    ],
    ids=["filtered", "only reasoning", "unclosed tag", "blank", "truncated"],
)
async def test_a_reply_that_is_no_answer_fails_and_is_paid_for(
    server, caller, stream, reply, reason, words
):
    server.script = in_turn(reply)
    assert words in await caller.fail(reason, stream=stream)
    (attempt,) = caller.meter.tries
    assert tokens(attempt.used) == (10, 5)


@openai_ways
@streamed_or_not
async def test_a_refusal_is_quoted(server, caller, stream):
    message = {"role": "assistant", "content": None, "refusal": "I cannot help"}
    whole = json_body({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})
    server.script = in_turn(events(delta(**message), delta("stop"), DONE) if stream else whole)
    assert "I cannot help" in await caller.fail(pb.ERROR_REASON_REPLY_REFUSED, stream=stream)


@every_way
async def test_allowed_truncation_keeps_the_text_and_runs_no_tool(server, caller):
    server.script = in_turn(Reply("Once upon", [("weather", '{"ci')], finish_reason="length"))
    reply = await caller.ask(allow_truncation=True, tools=[WEATHER], stream=True)
    assert reply.truncated
    assert reply.message == pb.Message(role=pb.ROLE_ASSISTANT, text="Once upon")
