"""Calls over TLS, in HTTP/1.1 and HTTP/2, through a real Envoy in front of the scripted model."""

import asyncio
import gzip
import threading
import zlib
from contextlib import ExitStack

import anyio
import pytest

from senate import v1 as pb
from senate.errors import NodeError
from tests.models.harness import (
    DONE,
    LITELLM_OPENAI,
    OPENAI,
    Caller,
    RecordingMeter,
    Way,
    delta,
    in_turn,
    openai_ways,
    over,
    streamed_or_not,
    tokens,
    until,
    user,
)
from tests.support.front import front
from tests.support.model import Raw, Reply, forever
from tests.support.wires import OpenAiWire

pytestmark = pytest.mark.anyio

UNAVAILABLE = pb.ERROR_REASON_PROVIDER_UNAVAILABLE
both_protocols = pytest.mark.parametrize("protocol", ["http/1.1", "h2"])


class OwnClient(Way):
    """A provider for which litellm makes its own HTTP client."""

    provider, model = "hosted_vllm", "hosted_vllm/m"

    def __str__(self):
        return "litellm-own-client"


OWN_CLIENT = OwnClient("litellm", OpenAiWire())


@pytest.fixture(scope="module")
def fronts(_shared_model, certificate):
    """Envoy is slow to start, so tests that ask for the same one share it."""
    started = {}

    def get(protocol, **options):
        if (key := (protocol, *options.items())) not in started:
            started[key] = stack.enter_context(
                front(_shared_model.origin, certificate, protocol, **options)
            )
        return started[key]

    with ExitStack() as stack:
        yield get


@pytest.fixture
def server(model, fronts, protocol, tls):
    return fronts(protocol)


async def ask_all_at_once(model, caller, calls):
    """No call is answered until the provider has them all, so none can have queued."""
    gate = threading.Event()

    async def script(_):
        while not gate.is_set():
            await asyncio.sleep(0.05)
        return "ok"

    model.reset(script)
    asking = asyncio.gather(*(caller.ask(meter=RecordingMeter()) for _ in range(calls)))
    try:
        await until(lambda: asking.done() or model.in_flight == calls)
    finally:
        gate.set()
    assert [reply.message.text for reply in await asking] == ["ok"] * calls
    assert len(model.requests) == calls


@both_protocols
async def test_calls_speak_the_protocol_on_offer_and_reuse_a_connection(server, caller, protocol):
    counters = "cx_total", "rq_http2_total"
    before = [server.count(name) for name in counters]
    for stream in (True, False, True):
        assert (await caller.ask(stream=stream)).message.text == "ok"
    added = [server.count(name) - count for name, count in zip(counters, before, strict=True)]
    assert added == [1, 3 if protocol == "h2" else 0]


@both_protocols
@over(OPENAI, LITELLM_OPENAI, OWN_CLIENT)
@pytest.mark.parametrize("when", ["before the headers", "mid-stream", "not streamed"])
async def test_cancelling_stops_the_provider_and_no_other_call(model, connect, when):
    async def half(ending):
        yield delta(content="one")
        await ending()
        yield delta("stop", content=" two") + DONE

    def script(request):
        if request.text == "other":
            return Raw(half(the_cancel))
        return Raw(half(forever)) if when == "mid-stream" else forever()

    async def the_cancel():
        await until(lambda: model.requests[1:] and model.requests[1].closed.is_set())

    model.script = script
    caller, meter = await connect(max_retries=0, models=["m"]), RecordingMeter()
    other = asyncio.create_task(caller.ask(user("other"), meter=meter, stream=True))
    await until(lambda: meter.tries and meter.last.text)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: caller.ask(stream=when != "not streamed"))
        await until(lambda: model.requests[1:] and (when != "mid-stream" or caller.meter.last.text))
        tasks.cancel_scope.cancel()
    await until(model.requests[1].closed.is_set)
    assert (await other).message.text == "one two"


@both_protocols
async def test_a_stall_is_noticed_and_stops_the_provider(model, connect):
    async def stalled():
        yield delta(content="one")
        await forever()

    model.script = lambda _: Raw(stalled())
    caller = await connect(idle_timeout_seconds=0.5, max_retries=0)
    assert "idle_timeout_seconds" in await caller.fail(UNAVAILABLE, stream=True)
    await until(model.requests[0].closed.is_set)


@both_protocols
async def test_a_redirect_is_not_followed(model, server, caller):
    model.script = in_turn(Raw(b"", 307, {"Location": f"{server.url}/chat/completions"}), "ok")
    assert "base_url" in await caller.fail(pb.ERROR_REASON_PROVIDER_REJECTED)
    assert len(model.requests) == 1


@both_protocols
@pytest.mark.parametrize("finish", ["stop", None])
async def test_what_came_before_a_break_is_kept(model, connect, finish):
    async def stream():
        yield delta(content="one")
        await until(lambda: caller.meter.last.text)
        yield delta(finish, {"prompt_tokens": 7, "completion_tokens": 9}, content=" two")
        # Envoy drops what it has not passed on when its upstream breaks.
        await asyncio.sleep(0.03)
        model.requests[-1].drop()

    model.script = lambda _: Raw(stream())
    caller = await connect(max_retries=0)
    if finish:
        await caller.ask(stream=True)
    else:
        assert "the connection broke" in await caller.fail(UNAVAILABLE, stream=True)
    assert (caller.meter.last.text, tokens(caller.meter.last.used)) == ("one two", (7, 9))


@pytest.mark.parametrize(("cap", "calls"), [(1, 8), (10, 35), (100, 120), (128, 150), (250, 270)])
async def test_no_call_waits_behind_a_cap_on_streams(model, fronts, tls, cap, calls):
    capped = fronts("h2", cap=cap)
    async with Caller(capped, max_retries=0) as caller:
        # The cap is not yet known when these start.
        await ask_all_at_once(model, caller, calls)
    async with Caller(capped, max_retries=0) as caller:
        before = capped.count("cx_total")
        await caller.ask()
        for _ in range(2):
            await ask_all_at_once(model, caller, calls)
        assert capped.count("cx_total") - before <= calls - min(cap, 100) + 1


@both_protocols
@over(LITELLM_OPENAI, OWN_CLIENT)
async def test_litellm_has_no_cap_on_connections(model, connect):
    await ask_all_at_once(model, await connect(max_retries=0, models=["m"]), 110)


@both_protocols
async def test_a_server_that_retires_its_connections_costs_no_call(model, fronts, tls, protocol):
    retiring = fronts(protocol, max_requests_per_connection=3)

    async def lane():
        for _ in range(15):
            assert (await caller.ask(meter=RecordingMeter(), stream=True)).message.text == "ok"

    async with Caller(retiring, max_retries=0) as caller:
        await asyncio.gather(*(lane() for _ in range(4)))
    assert len(model.requests) == 60


@both_protocols
async def test_a_connection_closed_while_idle_costs_no_call(model, fronts, tls, protocol):
    impatient = fronts(protocol, idle_timeout="0.1s")
    async with Caller(impatient, max_retries=0) as caller:
        for _ in range(2):
            await caller.ask()
            await until(lambda: impatient.count("cx_active") == 0)
    assert (impatient.count("cx_total"), len(model.requests)) == (2, 2)


@both_protocols
@openai_ways
@streamed_or_not
async def test_a_compressed_reply_is_read(model, caller, way, stream):
    whole = b'{"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}]}'
    body = gzip.compress(b"".join(way.wire.stream(Reply("ok"))) if stream else whole)
    kind = "text/event-stream" if stream else "application/json"
    model.script = lambda _: Raw(body, headers={"Content-Type": kind, "Content-Encoding": "gzip"})
    assert (await caller.ask(stream=stream)).message.text == "ok"


@both_protocols
@pytest.mark.parametrize(
    ("status", "kind", "said"),
    [
        (200, "application/json", "the reply is over 32 MiB"),
        (200, "text/event-stream", "one event of the reply is over 32 MiB"),
        (400, "application/json", "HTTP 400: xxx"),
    ],
)
@pytest.mark.parametrize("encoding", ["identity", "gzip"])
async def test_an_endless_reply_is_cut(model, connect, status, kind, said, encoding):
    async def endless():
        piece = b"x" * (1 << 20)
        if encoding == "gzip":
            packer = zlib.compressobj(wbits=31)
            yield packer.compress(piece) + packer.flush(zlib.Z_FULL_FLUSH)
            piece = packer.compress(piece) + packer.flush(zlib.Z_FULL_FLUSH)
        while True:
            yield piece
            await asyncio.sleep(0)

    headers = {"Content-Type": kind, "Content-Encoding": encoding}
    model.script = lambda _: Raw(endless(), status, headers)
    with pytest.raises(NodeError, match=said):
        await (await connect(max_retries=0)).ask()
    await until(model.requests[0].closed.is_set)
