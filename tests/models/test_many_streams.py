import asyncio
import random
import zlib

import anyio
import pytest

from senate import v1 as pb
from senate.models.wire import streams
from tests.models.harness import DONE, RecordingMeter, delta, direct_ways, tokens, until
from tests.support.model import Raw, Reply, sse

pytestmark = pytest.mark.anyio

TEXT = "".join(f"{n:03} " for n in range(60))


@pytest.fixture(autouse=True)
def _few_are_many(monkeypatch):
    monkeypatch.setattr(streams, "MANY_STREAMS", 1)


@pytest.fixture(params=["http", "https"])
def server(request):
    return request.getfixturevalue("model" if request.param == "http" else "secure_model")


async def test_replies_read_on_a_beat_arrive_whole_and_leave_their_connections_usable(
    server, connect
):
    server.script = lambda _: Reply(TEXT, chunk_delay=0.004)
    caller = await connect()
    for _ in range(2):
        meters = [RecordingMeter() for _ in range(5)]
        await asyncio.gather(*(caller.ask(meter=meter, stream=True) for meter in meters))
        assert [meter.last.text for meter in meters] == [TEXT] * 5
    assert len({request.peer for request in server.requests}) == 5


async def test_a_resting_reply_has_given_its_first_text_and_can_be_cancelled(
    server, connect, monkeypatch
):
    monkeypatch.setattr(streams, "BEAT_SECONDS", 1e9)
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


async def test_a_resting_reply_comes_token_by_token_again_once_streams_are_few(
    server, caller, monkeypatch
):
    async def stream():
        yield delta(content="a")
        await until(lambda: caller.meter.last.text)
        monkeypatch.setattr(streams, "MANY_STREAMS", 2)
        for sent, letter in enumerate("bcd", 2):
            yield delta(content=letter)
            await until(lambda sent=sent: len(caller.meter.last.texts) == sent)
            # One more beat would now take for ever.
            monkeypatch.setattr(streams.Beat, "add", lambda *_: None)
        yield DONE

    server.script = lambda _: Raw(stream())
    assert (await caller.ask(stream=True)).message.text == "abcd"


@direct_ways
@pytest.mark.parametrize("many", [1, 100], ids=["on the beat", "alone"])
async def test_a_reply_that_came_whole_before_its_connection_broke_is_not_paid_for_again(
    server, caller, way, many, monkeypatch
):
    async def stream():
        *early, last = way.wire.stream(Reply(TEXT))
        yield b"".join(early[:5])
        await until(lambda: caller.meter.last.text)
        yield b"".join(early[5:]) + last
        server.requests[-1].drop()

    monkeypatch.setattr(streams, "MANY_STREAMS", many)
    # The break has then been noticed by the time that the reply is read.
    monkeypatch.setattr(streams, "_ARRIVAL_SECONDS", 0.05)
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
async def test_a_resting_reply_that_goes_wrong_fails_with_the_cause(server, connect, ending, said):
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
async def test_any_sizes_and_silences_give_each_reply_its_own_text(
    server, connect, monkeypatch, gzip
):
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

    monkeypatch.setattr(streams, "BEAT_SECONDS", 0.01)
    headers = {"Content-Encoding": "gzip"} if gzip else {}
    server.script = lambda request: Raw(stream(int(request.system)), headers=headers)
    caller = await connect(max_retries=0)
    for first in (0, 20):
        await asyncio.gather(*map(ask, range(first, first + 20)))
