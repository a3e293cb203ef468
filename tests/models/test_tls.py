"""Whom we trust, proxies, and large replies that a hang-up follows at once."""

import asyncio
import base64
import json
import socket
import time
from contextlib import ExitStack

import pytest

from senate import v1 as pb
from senate.config import parse_config
from senate.errors import NodeError
from senate.models.call import Prompt
from senate.models.gateway import Models
from tests.models.harness import Caller, RecordingMeter, openai_ways, streamed_or_not, user
from tests.support.certificates import Authority
from tests.support.envoy import free_port
from tests.support.front import front
from tests.support.model import Reply
from tests.support.wires import OpenAiWire

pytestmark = pytest.mark.anyio

# Loopback's usual names never go through a proxy. libcurl resolves this one to loopback by itself.
HOST = "provider.localhost"


async def ask(base_url, environ, transport="openai", stream=True):
    provider = {"base_url": base_url, "transport": transport, "max_retries": 0}
    async with Models(parse_config({"providers": {"mine": provider}}), environ) as models:
        prompt = Prompt("", [user("hi")], stream=stream)
        return (await models.complete(["mine/m"], prompt, RecordingMeter())).message.text


def named(url):
    return url.replace("127.0.0.1", HOST)


@openai_ways
async def test_a_provider_that_is_not_trusted_is_sent_nothing(secure_model, tls, tmp_path, way):
    tls.load_cert_chain(*Authority(tmp_path, "stranger").issue("impostor"))
    async with Caller(secure_model, way, max_retries=0) as caller:
        said = await caller.fail(pb.ERROR_REASON_PROVIDER_UNAVAILABLE)
    assert "cannot connect" in said
    assert "certificate" in said
    assert not secure_model.requests


@pytest.mark.parametrize("protocol", ["http/1.1", "h2"])
@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_https_proxy_carries_calls_unless_no_proxy_names_the_host(
    model, certificate, tls, protocol, scheme, monkeypatch
):
    with (
        front(model.origin, certificate, protocol) as provider,
        front(
            provider.origin, scheme == "https" and certificate, "http/1.1", tunnels=True
        ) as proxy,
    ):
        environ = {"HTTPS_PROXY": proxy.origin}
        assert await ask(named(provider.url), environ) == "ok"
        assert await ask(named(provider.url), environ, "litellm") == "ok"
        # What Senate has decided stands, whatever libcurl would make of the environment.
        monkeypatch.setenv("HTTPS_PROXY", proxy.origin)
        assert await ask(named(provider.url), environ | {"NO_PROXY": f"other,{HOST}"}) == "ok"
        assert await ask(provider.url, environ) == "ok"
        assert proxy.count("rq_total") == 2
        assert provider.count("rq_http2_total") == (4 if protocol == "h2" else 0)


async def test_a_proxy_gets_its_password_and_the_error_does_not():
    async def refuse(reader, writer):
        heard.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    heard = []
    async with await asyncio.start_server(refuse, "127.0.0.1") as proxy:
        address = f"http://alice:p%40ss@127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        with pytest.raises(NodeError, match=r"cannot connect.*407") as raised:
            await ask(f"https://{HOST}/v1", {"HTTPS_PROXY": address})
    assert base64.b64encode(b"alice:p@ss") in heard[0]
    assert "alice" not in str(raised.value)


@pytest.mark.parametrize("transport", ["openai", "litellm"])
@pytest.mark.parametrize(
    "proxy", ["", "http://bob:hunter2@127.0.0.1:{}", "http://bob:hunter2@a b:{}"]
)
async def test_no_error_quotes_the_secret_parts_of_a_url(transport, proxy):
    port = free_port()
    with pytest.raises(NodeError, match="cannot connect") as raised:
        await ask(
            f"https://alice:sesame@{HOST}:{port}/v1?key=swordfish",
            {"HTTPS_PROXY": proxy.format(port)},
            transport,
        )
    secrets = "alice", "sesame", "swordfish", "bob", "hunter2"
    assert not [secret for secret in secrets if secret in str(raised.value)]


@streamed_or_not
@pytest.mark.parametrize("transport", ["openai", "litellm"])
@pytest.mark.parametrize("route", ["direct", "through an https proxy"])
async def test_a_large_reply_arrives_whole_from_a_server_that_hangs_up_at_once(
    tls, certificate, transport, stream, route
):
    def answer(reply):
        wire = OpenAiWire()
        body = b"".join(wire.stream(reply)) if stream else json.dumps(wire.whole(reply)).encode()
        with tls.wrap_socket(listener.accept()[0], server_side=True) as connection:
            request = b""
            while not request.endswith(b"}"):
                request += connection.recv()
            head = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
            connection.sendall(head % len(body) + body)

    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as stack:
        listener.settimeout(60)
        origin, environ = f"https://{HOST}:{listener.getsockname()[1]}", {}
        if route != "direct":
            proxy = stack.enter_context(front(origin, certificate, "http/1.1", tunnels=True))
            environ["HTTPS_PROXY"] = proxy.origin
        for size in (1_100_000, 2_500_000) * 2:
            reply = Reply("x" * size, chunk_chars=5000)
            asking = ask(f"{origin}/v1", environ, transport, stream)
            both = asyncio.gather(asking, asyncio.to_thread(answer, reply))
            # A busy loop finds the hang-up and much of the reply waiting together.
            while not both.done():
                time.sleep(0.005)
                await asyncio.sleep(0)
            assert both.result()[0] == reply.text
