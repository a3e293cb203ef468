"""A scripted model server that speaks real HTTP on loopback.

A script is a function, plain or async, from a `Request` to a string, a `Reply` or a `Raw`.
"""

import asyncio
import functools
import inspect
import json
import threading
from collections.abc import AsyncIterable, Callable, Iterable
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.wires import WIRES


@dataclass
class Request:
    """What a client sent. `messages` are in OpenAI's shape, whichever wire brought them."""

    body: dict
    headers: dict
    messages: list
    tools: list  # their names
    closed: threading.Event = field(default_factory=threading.Event)  # the client hung up
    path: str = ""  # with its query
    peer: tuple = ()  # the client's address and port
    drop: Callable = lambda: None  # ends the connection at once, with no farewell in TLS either

    def _texts(self, role):
        contents = [message["content"] for message in self.messages if message["role"] == role]
        return [
            content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
            for content in contents
            if content is not None
        ]

    @property
    def system(self):
        return "".join(self._texts("system"))

    @property
    def text(self):
        """The last thing that the user said."""
        return self._texts("user")[-1]

    @property
    def tool_results(self):
        return self._texts("tool")

    @property
    def turn(self):
        return 1 + sum(message["role"] == "assistant" for message in self.messages)


@dataclass
class Reply:
    text: str = ""
    tool_calls: Iterable = ()  # (name, arguments), the arguments as a dict or as raw text
    finish_reason: str | None = None
    input_tokens: int = 10
    output_tokens: int = 5
    chunk_chars: int = 4
    chunk_delay: float = 0
    reasoning: str = ""
    cache_read_tokens: int = 0  # a part of input_tokens

    def pieces(self, text=None):
        text, size = self.text if text is None else text, self.chunk_chars
        return [text[at : at + size] for at in range(0, len(text), size)]

    def calls(self):
        return [
            (name, arguments if isinstance(arguments, str) else json.dumps(arguments))
            for name, arguments in self.tool_calls
        ]


@dataclass
class Raw:
    """An HTTP response, byte for byte. The body may be an async iterable of bytes."""

    body: bytes | AsyncIterable
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "text/event-stream"})


def call(name, **arguments):
    return Reply(tool_calls=[(name, arguments)])


def http_error(status, message="no", headers=None, **fields):
    body = json.dumps({"error": {"message": message, **fields}}).encode()
    return Raw(body, status, {"Content-Type": "application/json", **(headers or {})})


async def forever():
    await asyncio.Event().wait()


def hang(_):
    """A script that never answers."""
    return forever()


def heard(request):
    """A script that repeats what its tools have said."""
    return "|".join(request.tool_results)


class ScriptedModel:
    """Runs in a thread of its own. `requests` and `replies` hold what it got and what it sent."""

    def __init__(self, script=lambda request: "ok", tls=None):
        self.reset(script)
        self._tls = tls
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def reset(self, script=lambda request: "ok"):
        self.script = script
        self.requests = []
        self.replies = []
        self.in_flight = self.most_in_flight = 0

    def __enter__(self):
        self._thread.start()
        self._call(self._start())
        return self

    def __exit__(self, *_):
        self._call(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        app = web.Application(client_max_size=1 << 28)
        for wire in WIRES:
            # Azure has its own prefix.
            for prefix in ("", "/openai"):
                app.router.add_post(prefix + wire.path, functools.partial(self._handle, wire))
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048, ssl_context=self._tls).start()
        scheme = "https" if self._tls else "http"
        self.origin = f"{scheme}://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"{self.origin}/v1"

    async def _handle(self, wire, http):
        body = await http.json()
        if method := http.match_info.get("method"):
            body |= {"model": http.match_info["model"], "stream": method.startswith("stream")}
        request = Request(body, dict(http.headers), *wire.parse(body), path=http.raw_path)
        if transport := http.transport:
            request.peer, request.drop = transport.get_extra_info("peername"), transport.abort
        self.requests.append(request)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            answer = self.script(request)
            answer = await answer if inspect.isawaitable(answer) else answer
            if not isinstance(answer, Raw):
                reply = Reply(answer) if isinstance(answer, str) else answer
                self.replies.append(reply)
                answer = _render(wire, reply, body.get("stream"))
            return await _send(http, answer)
        except (asyncio.CancelledError, ConnectionError):
            request.closed.set()
            raise asyncio.CancelledError from None
        finally:
            self.in_flight -= 1


def _render(wire, reply, stream):
    if not stream:
        body = json.dumps(wire.whole(reply)).encode()
        return Raw(body, headers={"Content-Type": "application/json"})
    if not reply.chunk_delay:
        return Raw(b"".join(wire.stream(reply)))

    async def paced():
        for event in wire.stream(reply):
            yield event
            await asyncio.sleep(reply.chunk_delay)

    return Raw(paced())


async def _send(http, raw):
    if isinstance(raw.body, bytes):
        return web.Response(body=raw.body, status=raw.status, headers=raw.headers)
    response = web.StreamResponse(status=raw.status, headers=raw.headers)
    await response.prepare(http)
    async for piece in raw.body:
        await response.write(piece)
    return response
