"""A scripted model server that speaks real HTTP on loopback.

A script is a function, plain or async, from a `Request` to a string, a `Reply` or a `Raw`.
"""

import asyncio
import inspect
import json
import threading
from collections.abc import AsyncIterable, Callable, Iterable
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class Request:
    """What a client sent. `messages` are in OpenAI's shape, whichever wire brought them."""

    body: dict
    headers: dict
    messages: list
    tools: list  # their names
    closed: threading.Event = field(default_factory=threading.Event)  # the client hung up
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


def sse(data):
    return f"data: {json.dumps(data)}\n\n".encode()


class OpenAiWire:
    path = "/v1/chat/completions"

    def parse(self, body):
        return body["messages"], [tool["function"]["name"] for tool in body.get("tools", [])]

    def whole(self, reply):
        message = {"role": "assistant", "content": reply.text}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if calls := self._calls(reply):
            message["tool_calls"] = calls
        choice = {"index": 0, "message": message, "finish_reason": self._finish(reply)}
        return {"id": "c", "model": "m", "choices": [choice], "usage": self._usage(reply)}

    def stream(self, reply):
        deltas = [{"reasoning_content": piece} for piece in reply.pieces(reply.reasoning)]
        deltas += [{"content": piece} for piece in reply.pieces()]
        deltas += [{"tool_calls": [call]} for call in self._calls(reply)]
        for delta in deltas:
            yield sse({"id": "c", "choices": [{"index": 0, "delta": delta}]})
        last = {"index": 0, "delta": {}, "finish_reason": self._finish(reply)}
        yield sse({"id": "c", "choices": [last]})
        yield sse({"id": "c", "choices": [], "usage": self._usage(reply)}) + b"data: [DONE]\n\n"

    def _calls(self, reply):
        return [
            {
                "index": index,
                "id": f"theirs_{index}",
                "type": "function",
                "function": {"name": name, "arguments": arguments},
            }
            for index, (name, arguments) in enumerate(reply.calls())
        ]

    def _finish(self, reply):
        return reply.finish_reason or ("tool_calls" if reply.tool_calls else "stop")

    def _usage(self, reply):
        return {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cache_read_tokens},
        }


class AnthropicWire:
    """Its `base_url` is the server's `origin`. Malformed tool arguments can only be streamed."""

    path = "/v1/messages"
    signature = "signed"

    def parse(self, body):
        messages = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        for message in body["messages"]:
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            is_user = message["role"] == "user"
            messages += self._from_user(blocks) if is_user else [self._from_assistant(blocks)]
        return messages, [tool["name"] for tool in body.get("tools", [])]

    def whole(self, reply):
        content = self._thoughts(reply, reply.reasoning, self.signature)
        content += [{"type": "text", "text": reply.text}] if reply.text else []
        for index, (name, arguments) in enumerate(reply.calls()):
            content.append(self._tool_use(index, name, json.loads(arguments or "{}")))
        return self._message(reply, content, self._finish(reply), reply.output_tokens)

    def stream(self, reply):
        yield self._event("message_start", message=self._message(reply, [], None, 1))
        for index, (block, deltas) in enumerate(self._streamed_blocks(reply)):
            yield self._event("content_block_start", index=index, content_block=block)
            for delta in deltas:
                yield self._event("content_block_delta", index=index, delta=delta)
            yield self._event("content_block_stop", index=index)
        delta, usage = {"stop_reason": self._finish(reply)}, {"output_tokens": reply.output_tokens}
        yield self._event("message_delta", delta=delta, usage=usage) + self._event("message_stop")

    def _streamed_blocks(self, reply):
        def deltas(kind, field, text):
            return [{"type": f"{kind}_delta", field: piece} for piece in reply.pieces(text)]

        for thought in self._thoughts(reply, "", ""):
            signed = {"type": "signature_delta", "signature": self.signature}
            yield thought, [*deltas("thinking", "thinking", reply.reasoning), signed]
        if reply.text:
            yield {"type": "text", "text": ""}, deltas("text", "text", reply.text)
        for index, (name, arguments) in enumerate(reply.calls()):
            yield self._tool_use(index, name, {}), deltas("input_json", "partial_json", arguments)

    def _from_user(self, blocks):
        messages = [
            {"role": "tool", "tool_call_id": block["tool_use_id"], "content": self._said(block)}
            for block in blocks
            if block["type"] == "tool_result"
        ]
        parts = [self._part(block) for block in blocks if block["type"] != "tool_result"]
        if parts and all(part["type"] == "text" for part in parts):
            parts = "".join(part["text"] for part in parts)
        return [*messages, {"role": "user", "content": parts}] if parts else messages

    def _said(self, result):
        content = result.get("content", "")
        return content if isinstance(content, str) else "".join(part["text"] for part in content)

    def _part(self, block):
        if block["type"] == "text":
            return {"type": "text", "text": block["text"]}
        url = "data:{media_type};base64,{data}".format(**block["source"])
        if block["type"] == "image":
            return {"type": "image_url", "image_url": {"url": url}}
        return {"type": "file", "file": {"file_data": url}}

    def _from_assistant(self, blocks):
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        message = {"role": "assistant", "content": text or None}
        for block in blocks:
            if block["type"] == "thinking":
                message["reasoning_content"] = block["thinking"]
            elif block["type"] == "tool_use":
                function = {"name": block["name"], "arguments": json.dumps(block["input"])}
                call = {"id": block["id"], "type": "function", "function": function}
                message.setdefault("tool_calls", []).append(call)
        return message

    def _thoughts(self, reply, thinking, signature):
        block = {"type": "thinking", "thinking": thinking, "signature": signature}
        return [block] if reply.reasoning else []

    def _tool_use(self, index, name, arguments):
        return {"type": "tool_use", "id": f"theirs_{index}", "name": name, "input": arguments}

    def _message(self, reply, content, stop_reason, output_tokens):
        usage = {
            "input_tokens": reply.input_tokens - reply.cache_read_tokens,
            "cache_read_input_tokens": reply.cache_read_tokens,
            "output_tokens": output_tokens,
        }
        message = {"id": "c", "type": "message", "role": "assistant", "model": "m"}
        return message | {"content": content, "stop_reason": stop_reason, "usage": usage}

    def _finish(self, reply):
        names = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}
        finish = reply.finish_reason or ("tool_calls" if reply.tool_calls else "stop")
        return names.get(finish, "tool_use")

    def _event(self, kind, **fields):
        return f"event: {kind}\n".encode() + sse({"type": kind, **fields})


WIRES = [OpenAiWire(), AnthropicWire()]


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
        self._wires = {wire.path: wire for wire in WIRES}
        app.add_routes([web.post(path, self._handle) for path in self._wires])
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048, ssl_context=self._tls).start()
        scheme = "https" if self._tls else "http"
        self.origin = f"{scheme}://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"{self.origin}/v1"

    async def _handle(self, http):
        wire = self._wires[http.path]
        body = await http.json()
        request = Request(body, dict(http.headers), *wire.parse(body))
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
