import asyncio
import json
import socket
import time
from types import SimpleNamespace

import pytest

from senate import v1 as pb
from tests.models.harness import Caller, openai_ways, streamed_or_not
from tests.support.certificates import Authority
from tests.support.model import OpenAiWire, Reply

pytestmark = pytest.mark.anyio


async def test_a_provider_that_is_not_trusted_is_sent_nothing(secure_model, tls, tmp_path):
    tls.load_cert_chain(*Authority(tmp_path, "stranger").issue("impostor"))
    async with Caller(secure_model, max_retries=0) as caller:
        assert "certificate" in await caller.fail(pb.ERROR_REASON_PROVIDER_UNAVAILABLE)
    assert not secure_model.requests


@openai_ways
@streamed_or_not
@pytest.mark.parametrize("size", [1_100_000, 2_500_000])
async def test_a_large_reply_arrives_whole_from_a_server_that_hangs_up_at_once(
    tls, way, stream, size
):
    reply, wire = Reply("x" * size, chunk_chars=1000), OpenAiWire()
    body = b"".join(wire.stream(reply)) if stream else json.dumps(wire.whole(reply)).encode()

    def answer():
        with tls.wrap_socket(listener.accept()[0], server_side=True) as connection:
            request = b""
            while not request.endswith(b"}"):
                request += connection.recv()
            head = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
            connection.sendall(head % len(body) + body)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(20)
        server = SimpleNamespace(url=f"https://127.0.0.1:{listener.getsockname()[1]}/v1")
        async with Caller(server, way, max_retries=0) as caller:
            for _ in range(5):
                asking = asyncio.create_task(caller.ask(stream=stream))
                both = asyncio.gather(asking, asyncio.to_thread(answer))
                # A busy loop finds much to read at once, and so pauses its reading.
                while not both.done():
                    time.sleep(0.01)
                    await asyncio.sleep(0)
                assert both.result()[0].message.text == reply.text
