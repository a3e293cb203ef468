"""What an HTTP/2 server may do to a stream or a connection, framed by the h2 package."""

import asyncio
import ctypes
import socket
import struct
import sys

import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.events import StreamEnded
from h2.settings import SettingCodes
from hyperframe.frame import GoAwayFrame

from senate import v1 as pb
from senate.errors import NodeError
from senate.models.wire import sockets
from tests.models.harness import DONE, RecordingMeter, delta, openai_ways, tokens, until

pytestmark = pytest.mark.anyio

UNAVAILABLE = pb.ERROR_REASON_PROVIDER_UNAVAILABLE


class Peer(asyncio.Protocol):
    """One connection. Each request is given to the next of the server's `steps`."""

    def __init__(self, server):
        self.server = server
        self.h2 = H2Connection(H2Configuration(client_side=False))

    def connection_made(self, transport):
        self.transport = transport
        self.server.peers.append(self)
        self.h2.initiate_connection()
        self.flush()

    def data_received(self, data):
        for event in self.h2.receive_data(data):
            if isinstance(event, StreamEnded):
                self.server.requests.append((self, event.stream_id))
                step = self.server.steps.pop(0) if self.server.steps else Peer.answer
                step(self, event.stream_id)
        self.flush()

    def flush(self):
        if not self.transport.is_closing():
            self.transport.write(self.h2.data_to_send())

    def begin(self, stream, text="o"):
        self.h2.send_headers(stream, [(":status", "200"), ("content-type", "text/event-stream")])
        self.send(stream, delta(content=text))

    def send(self, stream, data, end=False):
        for at in range(0, len(data), 16384):
            self.h2.send_data(stream, data[at : at + 16384])
        if end:
            self.h2.end_stream(stream)
        self.flush()

    def finish(self, stream):
        self.send(stream, delta("stop", content="k") + DONE, end=True)

    def answer(self, stream):
        self.begin(stream)
        self.finish(stream)

    def hold(self, stream):
        pass

    def refuse(self, stream):
        self.h2.reset_stream(stream, ErrorCodes.REFUSED_STREAM)

    def reset(self, stream):
        self.h2.reset_stream(stream, ErrorCodes.INTERNAL_ERROR)

    def go_away(self, last_stream):
        # h2's own method would also refuse to finish the streams that were taken.
        self.transport.write(GoAwayFrame(last_stream_id=last_stream).serialize())

    def go_away_before(self, stream):
        self.go_away(max(stream - 2, 0))

    def go_away_after(self, stream):
        self.go_away(stream)
        self.transport.close()

    def close(self, _=None):
        self.transport.close()

    def abort(self, _=None):
        self.transport.abort()


class Server:
    def __init__(self):
        self.steps, self.peers, self.requests = [], [], []


@pytest.fixture
async def server(tls):
    tls.set_alpn_protocols(["h2"])
    server = Server()
    loop = asyncio.get_running_loop()
    listener = await loop.create_server(lambda: Peer(server), "127.0.0.1", ssl=tls)
    server.url = f"https://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1"
    yield server
    listener.close()
    for peer in server.peers:
        peer.abort()


@pytest.fixture
async def caller(connect):
    """It has a connection in its pool, which is when libcurl would send a request again."""
    caller = await connect(max_retries=0)
    await caller.ask(stream=True)
    return caller


def start(caller):
    meter = RecordingMeter()
    return meter, asyncio.create_task(caller.ask(meter=meter, stream=True))


@openai_ways
@pytest.mark.parametrize("step", [Peer.refuse, Peer.go_away_before])
async def test_a_request_that_the_server_did_not_take_is_sent_again(server, caller, step):
    server.steps = [step, step]
    assert (await caller.ask(stream=True)).message.text == "ok"
    assert len(server.requests) == 4


async def test_a_request_that_is_always_refused_is_free(server, caller):
    server.steps = [Peer.refuse] * 50
    await caller.fail(UNAVAILABLE, stream=True)
    assert tokens(caller.meter.last.used) == (0, 0)


@openai_ways
@pytest.mark.parametrize("step", [Peer.close, Peer.abort, Peer.reset, Peer.go_away_after])
async def test_a_request_that_may_be_billed_is_never_sent_again(server, caller, step):
    server.steps = [step]
    assert "the connection broke" in await caller.fail(UNAVAILABLE, stream=True)
    assert len(server.requests) == 2
    assert caller.meter.last.used.input_tokens > 0
    assert (await caller.ask(stream=True)).message.text == "ok"


async def test_a_stream_outlasts_a_goaway_and_the_next_call_takes_a_new_connection(server, caller):
    server.steps = [Peer.begin]
    meter, first = start(caller)
    await until(lambda: meter.tries and meter.last.text)
    peer, stream = server.requests[-1]
    peer.go_away(stream)
    assert (await caller.ask(stream=True)).message.text == "ok"
    peer.finish(stream)
    assert (await first).message.text == "ok"
    assert server.requests[-1][0] is not peer


async def test_a_refusal_frees_only_its_own_request_from_the_bill(server, caller):
    server.steps = [Peer.hold, Peer.refuse]
    meter, held = start(caller)
    await until(lambda: len(server.steps) == 1)
    assert (await caller.ask(stream=True)).message.text == "ok"
    server.peers[0].close()
    with pytest.raises(NodeError, match="the connection broke"):
        await held
    assert meter.last.used.input_tokens > 0
    assert len(server.requests) == 4


async def test_a_cap_that_is_lowered_later_opens_more_connections(server, caller):
    server.peers[0].h2.update_settings({SettingCodes.MAX_CONCURRENT_STREAMS: 2})
    await caller.ask(stream=True)
    server.steps = [Peer.hold] * 6
    calls = [start(caller)[1] for _ in range(6)]
    await until(lambda: not server.steps)
    assert sum(peer is server.peers[0] for peer, _ in server.requests[2:]) == 2
    for peer, stream in server.requests[2:]:
        peer.answer(stream)
    assert [reply.message.text for reply in await asyncio.gather(*calls)] == ["ok"] * 6


@pytest.mark.parametrize("others", [1, 6])
async def test_streams_that_wait_for_the_beat_hold_back_no_first_token(
    server, connect, monkeypatch, others
):
    monkeypatch.setattr(sockets, "BEAT_SECONDS", 1e9)
    caller = await connect(max_retries=0)
    await caller.ask(stream=True)
    server.steps = [Peer.begin] * (others + 1)
    calls = []
    for _ in range(others + 1):
        meter, call = start(caller)
        calls.append(call)
        await until(lambda meter=meter: meter.tries and meter.last.text)
    assert len(server.peers) == 1
    for call in calls:
        call.cancel()
    await asyncio.wait(calls)


@pytest.mark.parametrize("step", [Peer.close, Peer.abort])
async def test_replies_that_came_whole_before_a_hang_up_are_whole(server, caller, step):
    server.steps = [Peer.begin] * 5
    meters, calls = zip(*(start(caller) for _ in range(5)), strict=True)
    await until(lambda: all(meter.tries and meter.last.text for meter in meters))
    [peer] = server.peers
    for _, stream in server.requests[1:]:
        peer.send(stream, delta("stop", content="k" * 10_000) + DONE)
    step(peer)
    assert {reply.message.text for reply in await asyncio.gather(*calls)} == {"o" + "k" * 10_000}


async def test_a_large_reply_that_a_hang_up_follows_is_whole(server, caller):
    def answer_and_close(peer, stream):
        peer.begin(stream)
        peer.send(stream, delta(content="x" * 5000) * 300)
        peer.finish(stream)
        peer.close()

    server.steps = [answer_and_close]
    assert (await caller.ask(stream=True)).message.text == f"o{'x' * 1_500_000}k"


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's socket filters")
async def test_a_dead_peer_is_noticed(server, connect, monkeypatch):
    quick = {"TCP_KEEPIDLE": 1, "TCP_KEEPINTVL": 1, "TCP_USER_TIMEOUT": 1000}
    monkeypatch.setattr(sockets, "_KEEPALIVE", sockets._KEEPALIVE | quick)

    def die(peer, stream):
        """From now on the server's socket drops every packet, as an unplugged machine would."""
        peer.begin(stream)
        drop_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0))
        program = struct.pack("HP", 1, ctypes.addressof(drop_all))
        attach_filter = 26
        peer.transport.get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, attach_filter, program
        )

    server.steps = [die]
    caller = await connect(max_retries=0)
    assert "the connection broke" in await caller.fail(UNAVAILABLE, stream=True)
