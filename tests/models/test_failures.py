"""Errors, retries, fallbacks, stalls and cancellation, on every transport."""

import asyncio
import contextlib
import email.utils
import logging
import socket
import time

import anyio
import pytest

from senate import v1 as pb
from senate.errors import NodeError, StoreError
from senate.models import pacing, route
from tests.models.harness import (
    ANTHROPIC,
    KEY,
    LITELLM_ANTHROPIC,
    OPENAI,
    RESPONSES,
    RecordingMeter,
    direct_ways,
    events,
    every_way,
    in_turn,
    json_body,
    over,
    streamed_or_not,
    tokens,
    until,
    user,
)
from tests.support.model import Raw, Reply, forever, http_error
from tests.support.wires import sse

pytestmark = pytest.mark.anyio

UNAVAILABLE = pb.ERROR_REASON_PROVIDER_UNAVAILABLE
LIMITED = pb.ERROR_REASON_PROVIDER_RATE_LIMITED
DENIED = pb.ERROR_REASON_PROVIDER_ACCESS_DENIED
REJECTED = pb.ERROR_REASON_PROVIDER_REJECTED
OVERFLOW = pb.ERROR_REASON_CONTEXT_OVERFLOW


def opening(way):
    """A stream up to the end of its first words."""
    events = 4 if way in (ANTHROPIC, LITELLM_ANTHROPIC, RESPONSES) else 2
    return b"".join(list(way.wire.stream(Reply("Half a reply")))[:events])


@pytest.fixture
def waits(monkeypatch):
    """The back-offs that were asked for, which then take no time."""
    asked = []

    async def note(seconds):
        asked.append(seconds)

    monkeypatch.setattr(route, "sleep", note)
    monkeypatch.setattr(pacing.Lane, "sit_out", lambda _, seconds: note(seconds))
    return asked


@every_way
@streamed_or_not
@pytest.mark.parametrize(
    ("answer", "reason", "tries"),
    [
        (http_error(400, "their words"), REJECTED, 1),
        (http_error(404, "their words"), REJECTED, 1),
        (http_error(401, "their words"), DENIED, 1),
        (http_error(429, "their words", code="insufficient_quota"), DENIED, 1),
        (http_error(400, "their words: Your credit balance is too low"), DENIED, 1),
        (http_error(429, "their words: You exceeded your current quota"), LIMITED, 4),
        (http_error(500, "their words \ud83d\0"), UNAVAILABLE, 4),
        (http_error(529, "their words"), UNAVAILABLE, 4),
        (Raw(b"<html>their words</html>", 502, {"Content-Type": "text/html"}), UNAVAILABLE, 4),
    ],
    ids=["400", "404", "401", "no quota", "no credit", "429", "500", "529", "html"],
)
async def test_http_errors_are_free_and_retried_by_one_layer(
    server, connect, way, stream, answer, reason, tries
):
    caller = await connect(prices={way.model.partition("/")[2]: {"input": 1, "output": 1}})
    server.script = in_turn(answer)
    message = await caller.fail(reason, stream=stream)

    assert message.startswith(way.model)
    assert "their words" in message
    assert "\0" not in message
    assert len(server.requests) == tries
    assert [t.used for t in caller.meter.tries] == [pb.Usage(model_calls=1, cost_usd=0)] * tries


@every_way
@streamed_or_not
async def test_an_error_with_status_200_is_a_failure(server, connect, way, stream):
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "their words"}}
    name = b"event: error\n" if way.is_anthropic else b""
    server.script = in_turn(events(opening(way), name, sse(error)) if stream else json_body(error))
    caller = await connect(max_retries=0)
    with pytest.raises(NodeError, match="their words"):
        await caller.ask(stream=stream)


@direct_ways
@streamed_or_not
@pytest.mark.parametrize("kind", ["text/html", "text/event-stream", "application/json"])
@pytest.mark.parametrize("body", [b"<html>Please log in</html>", b'{"error": "Please log in"}'])
async def test_a_page_in_place_of_a_reply_is_quoted(server, caller, stream, kind, body):
    server.script = in_turn(Raw(body, headers={"Content-Type": kind}))
    assert "Please log in" in await caller.fail(UNAVAILABLE, stream=stream)


@every_way
@streamed_or_not
@pytest.mark.parametrize("body", [b"<html>Hello</html>", b"", b"{}"])
async def test_a_page_in_place_of_a_reply_is_never_a_success(server, connect, stream, body):
    server.script = in_turn(Raw(body, headers={"Content-Type": "text/html"}))
    await (await connect(max_retries=0)).fail(UNAVAILABLE, stream=stream)


@every_way
@pytest.mark.parametrize("is_abrupt", [False, True], ids=["clean end", "reset"])
async def test_a_stream_that_breaks_off_is_retried_and_estimated(server, caller, way, is_abrupt):
    async def half():
        yield opening(way)
        await until(lambda: caller.meter.last.text)
        if is_abrupt:
            raise ConnectionResetError

    server.script = in_turn(Raw(half()), "A whole reply")
    reply = await caller.ask(stream=True)

    broken, whole = caller.meter.tries
    assert (broken.text, broken.again, broken.outcome.reason) == ("Half a r", True, UNAVAILABLE)
    assert broken.used.estimated
    assert min(tokens(broken.used)) > 0
    assert reply.message.text == whole.text == "A whole reply"


@every_way
async def test_nothing_listening_is_free(connect):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        caller = await connect(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert "base_url" in await caller.fail(UNAVAILABLE)
    assert [tokens(attempt.used) for attempt in caller.meter.tries] == [(0, 0)] * 4


@every_way
@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        (lambda: {"Retry-After": "7"}, 7),
        (lambda: {"Retry-After": "8", "retry-after-ms": "7500"}, 7.5),
        (
            lambda: {"Retry-After": email.utils.formatdate(time.time() + 60, usegmt=True)},
            pytest.approx(45, abs=15),
        ),
        (lambda: {"Retry-After": "-5"}, 0),
        (lambda: {"Retry-After": "nan"}, pytest.approx(0, abs=0.01)),
        (lambda: {"Retry-After": "noon: sharp"}, pytest.approx(0, abs=0.01)),
    ],
    ids=["seconds", "milliseconds", "date", "negative", "nan", "nonsense"],
)
async def test_a_429_waits_as_told(server, caller, waits, headers, seconds):
    server.script = lambda _: "ok" if waits else http_error(429, headers=headers())
    await caller.ask()
    assert waits == [seconds]


async def test_an_unreasonable_wait_is_not_waited(server, caller, waits):
    server.script = in_turn(http_error(429, headers={"Retry-After": "86400"}))
    assert "86400 s" in await caller.fail(LIMITED)
    assert waits == []


@every_way
@pytest.mark.parametrize(
    "said",
    [
        "This model's maximum context length is 8192 tokens",
        "prompt is too long: 210000 tokens > 200000 maximum",
        "request (3031 tokens) exceeds the available context size (2048 tokens)",
        "The input token count (9) exceeds the maximum number of tokens allowed (8)",
    ],
    ids=["openai", "anthropic", "llama.cpp", "gemini"],
)
async def test_an_overflow_goes_to_the_fallback_or_names_the_remedy(server, caller, way, said):
    server.script = lambda request: (
        "ok" if request.body["model"] == "big" else http_error(400, said)
    )
    assert "Shorten the input" in await caller.fail(OVERFLOW)
    reply = await caller.ask(names=[way.model, f"{way.provider}/big"])
    assert reply.message.text == "ok"
    assert [attempt.model for attempt in caller.meter.tries] == [way.model, f"{way.provider}/big"]


async def test_when_every_model_fails_the_error_tells_of_each(server, connect):
    server.script = lambda request: http_error({"a": 503, "b": 401}[request.body["model"]])
    caller = await connect(max_retries=1)
    message = await caller.fail(DENIED, names=["mine/a", "openai/has-no-key", "mine/b"])
    assert [request.body["model"] for request in server.requests] == ["a", "a", "b"]
    assert "mine/b: HTTP 401" in message
    assert "mine/a: HTTP 503" in message


@every_way
async def test_keepalives_are_not_progress(server, connect, way):
    async def chatter():
        yield opening(way)
        while True:
            yield b'event: ping\ndata: {"type": "ping"}\n\n' if way.is_anthropic else b": ping\n\n"
            await asyncio.sleep(0.01)

    server.script = lambda request: Raw(chatter())
    caller = await connect(idle_timeout_seconds=0.3, max_retries=0)
    assert "idle_timeout_seconds" in await caller.fail(UNAVAILABLE, stream=True)
    await until(lambda: server.in_flight == 0)


async def test_a_stalled_reply_is_cut_even_if_a_library_swallows_the_cancel(connect, monkeypatch):
    async def stubborn(*_, **__):
        with contextlib.suppress(asyncio.CancelledError):
            await forever()
        await forever()

    monkeypatch.setattr("senate.models.wire.http.HttpClient.post", stubborn)
    caller = await connect(reply_timeout_seconds=0.05, max_retries=0)
    assert "no progress" in await caller.fail(UNAVAILABLE)
    assert asyncio.current_task().cancelling() == 0


async def test_each_reply_has_its_own_time_to_stall(server, connect):
    server.script = lambda request: "ok" if request.text == "quick" else forever()
    caller = await connect(idle_timeout_seconds=0.1, reply_timeout_seconds=100, max_retries=0)
    patient = asyncio.create_task(caller.ask(meter=RecordingMeter()))
    await until(lambda: server.requests)
    for _ in range(2):
        assert "no progress for 0.1 s" in await caller.fail(UNAVAILABLE, stream=True)
        assert (await caller.ask(user("quick"), stream=True)).message.text == "ok"
    assert asyncio.current_task().cancelling() == 0
    assert patient.cancel()
    await asyncio.wait([patient])


@every_way
async def test_a_slow_healthy_stream_outlasts_the_timeouts(server, connect):
    await (await connect()).ask(stream=True)  # Loading a transport is not what is tested.
    server.script = in_turn(Reply("x" * 40, chunk_chars=1, chunk_delay=0.02))
    caller = await connect(idle_timeout_seconds=0.6, reply_timeout_seconds=0.1, max_retries=0)
    assert (await caller.ask(stream=True)).message.text == "x" * 40


@every_way
async def test_a_silent_unstreamed_reply_outlasts_the_idle_timeout(server, connect):
    server.script = lambda request: asyncio.sleep(0.1, "slow")
    caller = await connect(idle_timeout_seconds=0.01, max_retries=0)
    assert (await caller.ask()).message.text == "slow"


@every_way
async def test_an_unstreamed_reply_that_never_comes_is_asked_for_as_a_stream(server, connect):
    server.script = lambda request: "ok" if request.body.get("stream") else forever()
    caller = await connect(reply_timeout_seconds=0.1)
    assert (await caller.ask()).message.text == "ok"
    assert "reply_timeout_seconds" in str(caller.meter.tries[0].outcome)
    assert caller.meter.last.text == ""


@over(OPENAI, ANTHROPIC, RESPONSES)
async def test_a_finished_stream_that_stays_open_is_not_waited_for(server, caller, way):
    async def lingering():
        yield b"".join(way.wire.stream(Reply("ok")))
        await forever()

    server.script = lambda request: Raw(lingering())
    assert (await caller.ask(stream=True)).message.text == "ok"


@every_way
@streamed_or_not
async def test_cancelling_closes_the_connection_and_settles(server, caller, way, stream):
    async def stalled():
        yield opening(way)
        await forever()

    server.script = lambda request: Raw(stalled()) if stream else forever()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: caller.ask(stream=stream))
        await until(lambda: server.requests and (caller.meter.last.text or not stream))
        tasks.cancel_scope.cancel()

    await until(server.requests[0].closed.is_set)
    (attempt,) = caller.meter.tries
    assert attempt.outcome.reason == pb.ERROR_REASON_CANCELLED
    assert attempt.used.estimated
    assert attempt.used.input_tokens > 0


@pytest.mark.parametrize("step", ["reserve", "start", "text"])
@pytest.mark.parametrize(
    "error", [StoreError("full"), NodeError(pb.ERROR_REASON_COST_LIMIT, "spent")]
)
async def test_the_meters_errors_pass_through_and_free_the_slot(connect, step, error):
    def fail(*_):
        raise error

    meter = RecordingMeter()
    setattr(meter, step, fail)
    caller = await connect(max_concurrency=1)
    with pytest.raises(type(error)):
        await caller.ask(meter=meter, names=["mine/a", "mine/b"], stream=True)
    assert len(meter.tries) == (step != "reserve")
    assert (await caller.ask()).message.text == "ok"


@every_way
@streamed_or_not
@pytest.mark.parametrize(
    "said",
    [
        f"Bad key {KEY}",
        f"Bad key {KEY[:12]}...{KEY[-4:]}",
        *(f"{'.' * n}{KEY}" for n in (1175, 3980)),
    ],
    ids=["whole", "masked", "where we shorten", "where we stop reading"],
)
async def test_the_key_reaches_no_error_or_log(server, caller, caplog, capfd, stream, said):
    caplog.set_level(logging.INFO)
    server.script = in_turn(http_error(401, said))
    with pytest.raises(NodeError) as raised:
        await caller.ask(stream=stream)

    assert KEY in "".join(server.requests[0].headers.values())
    assert raised.value.__context__ is None
    out, err = capfd.readouterr()
    shown = f"{raised.value} {caller.meter.last.outcome} {caplog.text} {err}"
    assert not any(KEY[at : at + 4] in shown for at in range(len(KEY) - 3))
    assert out == ""


@pytest.mark.parametrize(("name", "connections"), [("any", 1), ("llama.cpp", 2)])
async def test_a_connection_is_used_again_unless_it_will_be_dropped(
    server, caller, way, name, connections
):
    async def stream():
        for event in way.wire.stream(Reply("ok")):
            await asyncio.sleep(0.01)
            yield event

    server.script = lambda request: Raw(stream(), headers={"Server": name})
    for _ in range(2):
        await caller.ask(stream=True)
    assert len({request.peer for request in server.requests}) == connections


@every_way
async def test_a_redirect_is_not_followed(server, caller, way):
    server.script = in_turn(Raw(b"", 307, {"Location": server.origin + way.wire.path}), "ok")
    assert "base_url" in await caller.fail(REJECTED)
    assert len(server.requests) == 1
