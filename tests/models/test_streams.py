import asyncio
import random
import zlib

import anyio
import pytest

from senate import v1 as pb
from senate.models.wire import http, sockets
from tests.models.harness import (
    DONE,
    RecordingMeter,
    delta,
    direct_ways,
    openai_ways,
    tokens,
    until,
)
from tests.support.model import Raw, Reply, forever
from tests.support.wires import sse

pytestmark = pytest.mark.anyio

TEXT = "".join(f"{n:03} " for n in range(60))


@pytest.fixture(params=["http", "https"])
def server(request):
    return request.getfixturevalue("model" if request.param == "http" else "secure_model")


async def test_replies_arrive_whole_and_leave_their_connections_usable(server, connect):
    server.script = lambda _: Reply(TEXT, chunk_delay=0.004)
    caller = await connect()
    for _ in range(2):
        meters = [RecordingMeter() for _ in range(5)]
        await asyncio.gather(*(caller.ask(meter=meter, stream=True) for meter in meters))
        assert [meter.last.text for meter in meters] == [TEXT] * 5
    assert len({request.peer for request in server.requests}) == 5


@direct_ways
async def test_a_reply_that_came_whole_before_its_connection_broke_is_not_paid_for_again(
    server, caller, way
):
    async def stream():
        *early, last = way.wire.stream(Reply(TEXT))
        yield b"".join(early[:5])
        await until(lambda: caller.meter.last.text)
        yield b"".join(early[5:]) + last
        server.requests[-1].drop()

    server.script = lambda _: Raw(stream())
    assert (await caller.ask(stream=True)).message.text == TEXT
    assert (tokens(caller.meter.last.used), len(server.requests)) == ((10, 5), 1)


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        (sse({"error": {"message": "overloaded"}}), "overloaded"),
        (b"data: <html>\n\n", "something other than a reply"),
        (b"", "ended before the model had finished"),
        (None, "the connection broke"),
    ],
)
async def test_a_reply_that_goes_wrong_fails_with_the_cause(server, connect, ending, said):
    async def stream():
        yield delta(content="one")
        await until(lambda: caller.meter.last.text)
        yield delta(content=" two") + (ending or b"")
        if ending is None:
            server.requests[-1].drop()

    server.script = lambda _: Raw(stream())
    caller = await connect(max_retries=0)
    assert said in await caller.fail(pb.ERROR_REASON_PROVIDER_UNAVAILABLE, stream=True)
    assert caller.meter.last.text == "one two"


async def test_a_stream_with_no_body_is_a_failure(server, caller):
    server.script = lambda _: Raw(b"", 204)
    assert "ended before" in await caller.fail(pb.ERROR_REASON_PROVIDER_UNAVAILABLE, stream=True)


@pytest.mark.parametrize("gzip", [False, True], ids=["plain", "gzip"])
async def test_any_sizes_and_silences_give_each_reply_its_own_text(server, connect, gzip):
    def pieces(seed):
        draw = random.Random(seed)
        return [f"{seed}.{at} " * draw.choice([1, 1, 1, 50, 150_000]) for at in range(4)]

    async def stream(seed):
        draw, packer = random.Random(seed), zlib.compressobj(wbits=31)
        data = b"".join(delta(content=piece) for piece in pieces(seed)) + DONE
        cuts = sorted(draw.sample(range(len(data)), 6))
        for start, end in zip([0, *cuts], [*cuts, None], strict=True):
            part = data[start:end]
            yield packer.compress(part) + packer.flush(zlib.Z_SYNC_FLUSH) if gzip else part
            await asyncio.sleep(draw.choice([0, 0.001, 0.03]))
        if gzip:
            yield packer.flush()

    async def ask(seed):
        reply = await caller.ask(system=str(seed), meter=RecordingMeter(), stream=True)
        assert reply.message.text == "".join(pieces(seed))

    headers = {"Content-Encoding": "gzip"} if gzip else {}
    server.script = lambda request: Raw(stream(int(request.system)), headers=headers)
    caller = await connect(max_retries=0)
    for first in (0, 20):
        await asyncio.gather(*map(ask, range(first, first + 20)))


async def test_a_reply_gives_its_first_text_at_once_and_the_rest_on_the_beat(
    server, connect, monkeypatch
):
    monkeypatch.setattr(sockets, "BEAT_SECONDS", 1e9)
    server.script = lambda _: Reply(TEXT * 10, chunk_delay=0.02)
    caller, meter = await connect(), RecordingMeter()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: caller.ask(meter=meter, stream=True))
        await until(lambda: meter.tries and meter.last.text)
        first = meter.last.text
        await anyio.sleep(0.1)
        assert meter.last.text == first
        tasks.cancel_scope.cancel()
    await until(server.requests[0].closed.is_set)


@openai_ways
async def test_a_request_whose_reused_connection_breaks_is_not_sent_again(server, connect):
    def drop(request):
        request.drop()
        return forever()

    caller = await connect(max_retries=0)
    await caller.ask()
    server.script = drop
    assert "the connection broke" in await caller.fail(pb.ERROR_REASON_PROVIDER_UNAVAILABLE)
    assert len({request.peer for request in server.requests}) == 1
    assert len(server.requests) == 2
    assert caller.meter.last.used.input_tokens > 0


async def test_an_error_whose_body_stalls_is_reported_with_what_came(server, connect, monkeypatch):
    async def body():
        yield b"Slow down"
        await forever()

    monkeypatch.setattr(http, "_ERROR_SECONDS", 0.3)
    server.script = lambda _: Raw(body(), 429)
    caller = await connect(max_retries=0)
    assert "HTTP 429: Slow down" in await caller.fail(pb.ERROR_REASON_PROVIDER_RATE_LIMITED)
