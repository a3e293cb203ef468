"""A stand-in for a provider that costs little CPU, so that it leaves the cores to what is measured.

Every reply has 50 chunks. Under a path such as /20ms they come that far apart; else, at once.
Given the paths of a certificate and its key, it speaks TLS.
It prints its address, then answers each line of input with the number of calls since the last.
"""

import asyncio
import json
import re
import ssl
import sys

import uvloop

from benchmarks.workload import PIECES, REPLY

_COMMON = {"id": "chatcmpl-0123456789", "created": 1, "model": "m", "system_fingerprint": "fp_1"}
_USAGE = {"prompt_tokens": 30, "completion_tokens": len(PIECES), "total_tokens": 30 + len(PIECES)}
_LENGTH = re.compile(rb"(?i)content-length: (\d+)")
_PACE = re.compile(rb"POST /([1-9]\d*)ms/")
_STREAM = re.compile(rb'"stream": ?true')


def _framed(*events: dict | str) -> bytes:
    lines = []
    for event in events:
        name = f"event: {event['type']}\n" if "type" in event else ""
        lines.append(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n")
    data = "".join(lines).encode()
    return b"%x\r\n%s\r\n" % (len(data), data)


def _openai() -> tuple[dict, list[bytes]]:
    def chunk(delta: dict, finish: str | None = None) -> dict:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {**_COMMON, "object": "chat.completion.chunk", "choices": [choice]}

    frames = [_framed(chunk({"role": "assistant", "content": PIECES[0]}))]
    frames += [_framed(chunk({"content": piece})) for piece in PIECES[1:]]
    frames[-1] += _framed(chunk({}, "stop"), chunk({}) | {"choices": [], "usage": _USAGE}, "[DONE]")
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": REPLY},
        "finish_reason": "stop",
    }
    return {**_COMMON, "object": "chat.completion", "choices": [choice], "usage": _USAGE}, frames


def _anthropic() -> tuple[dict, list[bytes]]:
    usage = {"input_tokens": 30, "output_tokens": len(PIECES)}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    frames = [
        _framed(
            {
                "type": "content_block_delta",
                "index": 0,
                "delta": {"type": "text_delta", "text": piece},
            }
        )
        for piece in PIECES
    ]
    opening = _framed(
        {"type": "message_start", "message": message | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    )
    frames[0] = opening + frames[0]
    frames[-1] += _framed(
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    )
    return message | {
        "content": [{"type": "text", "text": REPLY}],
        "stop_reason": "end_turn",
    }, frames


def _responses() -> tuple[dict, list[bytes]]:
    """With the events that OpenAI sends around the text, which repeat all of it four times."""
    part = {"type": "output_text", "text": REPLY, "annotations": [], "logprobs": []}
    item = {"id": "msg_1", "type": "message", "role": "assistant", "content": [part]}
    usage = {"input_tokens": 30, "output_tokens": len(PIECES), "total_tokens": 30 + len(PIECES)}
    begun = {"id": "resp_1", "object": "response", "model": "m", "status": "in_progress"}
    whole = begun | {"status": "completed", "output": [item], "usage": usage}
    at = {"item_id": "msg_1", "output_index": 0, "content_index": 0, "sequence_number": 1}

    def event(kind: str, **fields: object) -> dict:
        return {"type": f"response.{kind}", **fields}

    frames = [_framed(event("output_text.delta", delta=it, logprobs=[], **at)) for it in PIECES]
    opening = _framed(
        event("created", response=begun),
        event("in_progress", response=begun),
        event("output_item.added", item=item | {"content": []}),
        event("content_part.added", part=part | {"text": ""}, **at),
    )
    frames[0] = opening + frames[0]
    frames[-1] += _framed(
        event("output_text.done", text=REPLY, **at),
        event("content_part.done", part=part, **at),
        event("output_item.done", item=item),
        event("completed", response=whole),
    )
    return whole, frames


def _gemini() -> tuple[dict, list[bytes]]:
    def response(text: str, count: int, **ending: str) -> dict:
        candidate = {"content": {"parts": [{"text": text}], "role": "model"}, "index": 0, **ending}
        usage = {"promptTokenCount": 30, "candidatesTokenCount": count}
        usage["totalTokenCount"] = 30 + count
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "m"}

    frames = [_framed(response(piece, count)) for count, piece in enumerate(PIECES[:-1], 1)]
    frames.append(_framed(response(PIECES[-1], len(PIECES), finishReason="STOP")))
    return response(REPLY, len(PIECES), finishReason="STOP"), frames


class _Replies:
    def __init__(self, whole: dict, frames: list[bytes]) -> None:
        body = json.dumps(whole).encode()
        ok = b"HTTP/1.1 200 OK\r\nContent-Type: "
        self.whole = ok + b"application/json\r\nContent-Length: %d\r\n\r\n" % len(body) + body
        self.frames = [
            ok + b"text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n" + frames[0],
            *frames[1:-1],
            frames[-1] + b"0\r\n\r\n",
        ]
        self.burst = b"".join(self.frames)


_BY_PATH = {
    b"/completions": _Replies(*_openai()),
    b"/messages": _Replies(*_anthropic()),
    b"/responses": _Replies(*_responses()),
    b"enerateContent": _Replies(*_gemini()),
}


class _Connection(asyncio.Protocol):
    calls = 0

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._buffer = b""

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        head, complete, body = self._buffer.partition(b"\r\n\r\n")
        if not complete or len(body) < int(_LENGTH.search(head)[1]):
            return
        self._buffer = b""
        _Connection.calls += 1
        replies = next(replies for path, replies in _BY_PATH.items() if path in head)
        if not (_STREAM.search(body) or b":stream" in head):
            self._transport.write(replies.whole)
        elif pace := _PACE.match(head):
            self._drip(replies.frames, int(pace[1]) / 1000, 0)
        else:
            self._transport.write(replies.burst)

    def _drip(self, frames: list[bytes], seconds: float, at: int) -> None:
        if at < len(frames) and not self._transport.is_closing():
            self._transport.write(frames[at])
            asyncio.get_running_loop().call_later(seconds, self._drip, frames, seconds, at + 1)


async def _serve(*certificate: str) -> None:
    tls = None
    if certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*certificate)
    server = await asyncio.get_running_loop().create_server(
        _Connection, "127.0.0.1", 0, backlog=8192, ssl=tls
    )
    scheme = "https" if tls else "http"
    print(f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    while await asyncio.to_thread(sys.stdin.readline):
        print(_Connection.calls, flush=True)
        _Connection.calls = 0


if __name__ == "__main__":
    uvloop.run(_serve(*sys.argv[1:]))
