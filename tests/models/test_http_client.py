"""What `HttpClient` sends, as Hypercorn sees it over HTTP/1.1 and HTTP/2."""

import asyncio
import base64
import json
import socket

import pytest
from hypercorn.asyncio import serve
from hypercorn.config import Config

from senate.models.wire.http import HttpClient
from tests.support.wires import sse

pytestmark = pytest.mark.anyio


class Events:
    """A reader for a wire that has no last event."""

    done = False

    def __init__(self):
        self.events = []

    def read_events(self, events, chunk):
        self.events += map(json.loads, events)
        chunk.text = "some"


async def echo(scope, receive, send):
    if scope["type"] != "http":
        return
    body, message = b"", {"more_body": True}
    while message.get("more_body"):
        message = await receive()
        body += message["body"]
    target = f"{scope['raw_path'].decode()}?{scope['query_string'].decode()}"
    headers = [[name.decode(), value.decode()] for name, value in scope["headers"]]
    kind = [(b"content-type", b"text/event-stream")]
    await send({"type": "http.response.start", "status": 200, "headers": kind})
    for event in (scope["http_version"], target, headers, json.loads(body)):
        await send({"type": "http.response.body", "body": sse(event), "more_body": True})
    await send({"type": "http.response.body"})


@pytest.fixture(params=["1.1", "2"])
def version(request):
    return request.param


@pytest.fixture
async def address(tls, certificate, version):
    listener, config, stop = socket.create_server(("127.0.0.1", 0)), Config(), asyncio.Event()
    address = f"127.0.0.1:{listener.getsockname()[1]}"
    config.bind = [f"fd://{listener.detach()}"]
    config.certfile, config.keyfile = map(str, certificate)
    config.alpn_protocols = ["h2" if version == "2" else "http/1.1"]
    config.h2_max_concurrent_streams = 3
    config.graceful_timeout = 0
    serving = asyncio.create_task(serve(echo, config, shutdown_trigger=stop.wait))
    yield address
    stop.set()
    await serving


async def post(client, path="/x", body=None, **options):
    reader = Events()
    await client.post(path, body or {}, reader, lambda _: None, stream=True, **options)
    return reader.events


async def test_the_path_and_query_join_those_of_the_base_url(address, version):
    client = HttpClient(f"https://{address}/a%2Fb/é/?key=k%26&v=1 2", {}, None)
    spoken, target, *_ = await post(client, "/models/m:stream", query={"alt": "s&e"})
    await client.close()
    assert spoken == version
    assert target == "/a%2Fb/%C3%A9/models/m:stream?key=k%26&v=1%202&alt=s%26e"


async def test_a_calls_headers_replace_the_clients_and_a_user_in_the_url_logs_in(address):
    client = HttpClient(f"https://me:p%40ss@{address}", {"X-One": "1", "X-Two": "2"}, None)
    *_, first, _ = await post(client, headers={"x-two": "mine"})
    *_, second, _ = await post(client)
    await client.close()
    assert [value for name, value in first if name.startswith("x-")] == ["1", "mine"]
    assert dict(second)["x-two"] == "2"
    assert dict(second)["authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


async def test_each_of_many_calls_of_any_size_gets_its_own_reply(address):
    client = HttpClient(f"https://{address}", {}, None)
    bodies = [{"text": f"{number}é\0" * 4**number} for number in range(10)]
    for _ in range(3):
        replies = await asyncio.gather(*(post(client, body=body) for body in bodies))
        assert [reply[-1] for reply in replies] == bodies
    await client.close()


def test_a_header_cannot_smuggle_another():
    with pytest.raises(ValueError, match="x-title"):
        HttpClient("https://provider.localhost", {"X-Title": "a\r\nAuthorization: b"}, None)
