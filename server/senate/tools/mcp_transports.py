"""The three ways to reach an MCP server, and what their failures mean."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import anyio
import httpx2
from mcp import MCPError, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError

from senate.config import McpServer
from senate.tools.mcp_messages import McpError, McpTimeoutError

logger = logging.getLogger(__name__)

# A result's images count towards this, although they are left out afterwards.
_MAX_EVENT_BYTES = 64 << 20
_REMEDIES = {
    401: "it wants a valid key in `headers`",
    403: "the key in `headers` is not allowed to do this",
    404: "check its `url`",
    405: "check its `url`",
}
# The SDK makes these up when the body of an HTTP error holds no error of the server's.
_STAND_IN_ERRORS = ("Server returned an error response", "Not Found", "Session terminated")

Transport = AbstractAsyncContextManager[Any]


@dataclass
class HttpReply:
    """What the SDK's errors leave out: how the last POST of a request was answered."""

    # It stays 0 if there was no answer, or no HTTP.
    status: int = 0
    named_a_session: bool = False


# The SDK sends each request in the context of the task that made it.
_http_reply: ContextVar[HttpReply] = ContextVar("http_reply")


@contextmanager
def watching_http() -> Iterator[HttpReply]:
    token = _http_reply.set(reply := HttpReply())
    try:
        yield reply
    finally:
        _http_reply.reset(token)


@asynccontextmanager
async def streamable_http(server: McpServer) -> AsyncIterator[Any]:
    async with (
        _http_client(server) as http,
        streamable_http_client(
            server.url or "",
            http_client=http,
            keep_open_on_network_error=True,
            max_sse_event_size=_MAX_EVENT_BYTES,
        ) as streams,
    ):
        yield streams


def stdio(name: str, server: McpServer, on_end: Callable[[], None]) -> Transport:
    # The SDK passes on only a few harmless variables, so no provider's key gets there.
    program = StdioServerParameters(command=server.command or "", args=server.args, env=server.env)
    return _watched(name, stdio_client(program), anyio.CancelScope(), on_end)


def old_sse(name: str, server: McpServer, on_end: Callable[[], None]) -> Transport:
    reading = anyio.CancelScope()

    async def end_on_error(response: httpx2.Response) -> None:
        # The SDK sends nothing more after an error, and would leave its requests waiting.
        if response.is_error:
            reading.cancel()

    def http_client(*_: object, **__: object) -> httpx2.AsyncClient:
        return _http_client(server, end_on_error)

    transport = sse_client(
        server.url or "", httpx_client_factory=http_client, max_sse_event_size=_MAX_EVENT_BYTES
    )
    return _watched(name, transport, reading, on_end)


@asynccontextmanager
async def _watched(
    name: str, transport: Transport, reading: anyio.CancelScope, on_end: Callable[[], None]
) -> AsyncIterator[Any]:
    """Reports when a transport's one stream ends, so that no call is sent to a dead server."""
    relay, relayed = anyio.create_memory_object_stream[Any]()

    async def forward(messages: AsyncIterator[Any]) -> None:
        has_warned = False
        with relay, reading:
            async for message in messages:
                if not isinstance(message, Exception):
                    await relay.send(message)
                elif not has_warned:
                    has_warned = True
                    logger.warning("MCP server %r sent text that is not MCP; it is ignored", name)
        on_end()

    async with transport as (messages, outgoing), relayed, anyio.create_task_group() as tasks:
        tasks.start_soon(forward, messages)
        yield relayed, outgoing
        tasks.cancel_scope.cancel()


def _http_client(
    server: McpServer, *on_response: Callable[[httpx2.Response], Awaitable[None]]
) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        headers=server.headers,
        timeout=None,
        limits=httpx2.Limits(max_connections=None),
        event_hooks={"response": [_note_reply, *on_response]},
    )


async def _note_reply(response: httpx2.Response) -> None:
    if response.request.method == "POST" and (reply := _http_reply.get(None)):
        reply.status = response.status_code
        reply.named_a_session = MCP_SESSION_ID in response.request.headers


def explain(error: BaseException, reply: HttpReply, server: McpServer) -> McpError:
    """The cause of a failure in an operator's words, and whether a tool may have run anyway."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, McpError):
        return error
    if isinstance(error, TimeoutError):
        return McpTimeoutError(f"timed out after {server.timeout_seconds:g} s", may_have_acted=True)
    if reply.status >= 400:
        return _explain_status(error, reply.status)
    if isinstance(error, ConnectionClosedError):
        cause = error.__cause__
        if isinstance(cause, httpx2.ConnectError) and not reply.status:
            return McpError(f"could not be reached: {cause}")
        problem = "exited; see Senate's log" if server.command else "closed the connection"
        return McpError(f"{problem} ({cause!r})" if cause else problem, may_have_acted=True)
    if isinstance(error, OSError) and server.command:
        return McpError(f"could not be started as {server.command!r}: {error.strerror}")
    refusals = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
    was_refused = isinstance(error, MCPError) and error.code in refusals
    return McpError(f"failed: {error}", may_have_acted=not was_refused)


def _explain_status(error: BaseException, status: int) -> McpError:
    problem = f"answered HTTP {status} {httpx2.codes.get_reason_phrase(status)}".rstrip()
    if not isinstance(error, ConnectionClosedError) and str(error) not in _STAND_IN_ERRORS:
        problem += f" ({error})"
    if status in _REMEDIES:
        problem += f"; {_REMEDIES[status]}"
    return McpError(problem, may_have_acted=status not in (401, 403, 429))
