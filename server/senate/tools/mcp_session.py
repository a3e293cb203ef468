"""One connection to an MCP server, through the official SDK."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from importlib.metadata import version
from typing import Any, Literal, TypeVar

import anyio
from anyio.abc import TaskGroup
from mcp import Client, types
from mcp.client import MCPMessage, SendNext
from mcp.shared.exceptions import ConnectionClosedError

from senate import v1 as pb
from senate.config import McpServer
from senate.flow.schemas import to_json
from senate.tools.mcp_messages import (
    Listing,
    McpError,
    SessionGoneError,
    text_of_result,
    usable_tool,
)
from senate.tools.mcp_transports import (
    HttpReply,
    Transport,
    explain,
    old_sse,
    stdio,
    streamable_http,
    watching_http,
)
from senate.tools.tool import Outcome

logger = logging.getLogger(__name__)

# The SDK's log lines quote URLs and whatever a server printed, and either may hold a key. What
# matters in them reaches us as an error, and is logged from there.
for _name in ("mcp.client", "client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)

MAX_PAGES = 1000
# How long to wait for the answer to something that no agent asked for.
_COURTESY_SECONDS = 5
# The protocol says 404 for a session that a server does not know, and many servers say 400.
_UNKNOWN_SESSION = (400, 404, 410)

T = TypeVar("T")


class Session:
    """Every method raises only `McpError`, whose text may still hold a secret."""

    def __init__(self, name: str, server: McpServer) -> None:
        # A retired session takes no more requests, and closes when those under way have ended.
        self.is_retired = False
        self.tools_may_have_changed = False
        self._left_out: dict[str, str] = {}
        self._name = name
        self._server = server
        self._client: Client
        self._is_streamable = server.url is not None
        self._requests = 0
        self._failure: McpError | None = None
        self._opened = anyio.Event()
        self._finished = anyio.Event()
        self._lifetime = anyio.CancelScope()

    async def open(self, tasks: TaskGroup) -> None:
        # The SDK wants a session opened and closed by one task, and runs come and go.
        tasks.start_soon(self._keep_open)
        with anyio.move_on_after(self._server.timeout_seconds):
            await self._opened.wait()
        if not self._opened.is_set():
            self._lifetime.cancel()
            raise explain(TimeoutError(), HttpReply(), self._server)
        if self._failure is not None:
            raise self._failure

    async def list_tools(self) -> Listing:
        self.tools_may_have_changed = False
        self._left_out = {}
        try:
            return await self._request(self._list_all_pages)
        except McpError:
            self._retire()
            raise

    async def call(self, name: str, arguments: dict[str, Any]) -> Outcome:
        result = await self._request(lambda: self._client.call_tool(name, arguments))
        (block,) = result.content
        assert isinstance(block, types.TextContent)  # `_read_leniently` made it so.
        return Outcome(block.text, result.is_error)

    async def _list_all_pages(self) -> Listing:
        tools: dict[str, pb.Tool] = {}
        cursor, seen = None, set[str]()
        while len(seen) < MAX_PAGES:
            page = await self._client.list_tools(cursor=cursor)
            for tool in page.tools:
                spec = pb.Tool(name=tool.name, description=tool.description or "")
                spec.parameters_schema = to_json(tool.input_schema)
                tools.setdefault(tool.name, spec)
            # A cursor that comes round again leads to nothing new.
            if not (cursor := page.next_cursor) or cursor in seen:
                left_out = {name: why for name, why in self._left_out.items() if name not in tools}
                return Listing(tools, left_out)
            seen.add(cursor)
        raise McpError(f"lists its tools on more than {MAX_PAGES:,} pages")

    async def _read_leniently(self, message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
        """Puts a result into a form that the SDK accepts."""
        result = await send(message)
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            return result | {"tools": list(self._usable_tools(result["tools"]))}
        if message.method == "tools/call" and result.get("resultType") != "input_required":
            return {
                "resultType": "complete",
                "content": [{"type": "text", "text": text_of_result(result)}],
                "isError": result.get("isError") in (True, "true"),
            }
        return result

    def _usable_tools(self, listed: list[Any]) -> Iterator[dict[str, Any]]:
        for tool in listed:
            name = tool.get("name") if isinstance(tool, dict) else None
            if not (name and isinstance(name, str)):
                self._left_out[""] = "it has no name"
                continue
            # This reason stands only if the SDK drops the tool, which it does for no other.
            self._left_out[name] = "its x-mcp-header annotations are not valid"
            try:
                yield usable_tool(tool)
            except (ValueError, RecursionError) as error:
                self._left_out[name] = str(error)

    async def _request(self, send: Callable[[], Awaitable[T]]) -> T:
        if self.is_retired:
            raise SessionGoneError("closed the connection")
        self._requests += 1
        try:
            with watching_http() as reply, anyio.fail_after(self._server.timeout_seconds):
                return await send()
        except Exception as error:
            # The SDK raises many types for what a server gets wrong, and none is ours to mend.
            raise await self._diagnose(error, reply) from None
        finally:
            self._requests -= 1
            if self.is_retired:
                self._retire()

    async def _diagnose(self, error: Exception, reply: HttpReply) -> McpError:
        """Finds out whether the session survived a failure, and whether the request arrived."""
        failure = explain(error, reply, self._server)
        was_refused = reply.status >= 400 and reply.status != 429
        # The next agent lists the tools first, which shows up a server that hangs.
        self.tools_may_have_changed = True
        if not (was_refused or isinstance(error, ConnectionClosedError)):
            return failure
        with watching_http() as second, anyio.move_on_after(_COURTESY_SECONDS):
            # A session may hold state, such as an open browser, so one bad reply does not end it.
            if self._is_streamable and await self._still_answers():
                return failure
        self._retire()
        # The status alone is no proof, since a gateway may pass on a tool's own 400 or 404.
        if reply.named_a_session and reply.status == second.status in _UNKNOWN_SESSION:
            return SessionGoneError(f"does not know its own session (HTTP {reply.status})")
        return failure

    async def _still_answers(self) -> bool:
        try:
            await self._client.list_tools()
        except Exception:
            return False
        return True

    def _retire(self) -> None:
        self.is_retired = True
        if not self._requests:
            self._finished.set()

    async def _keep_open(self) -> None:
        try:
            with self._lifetime:
                await self._run_newest_protocol()
        except Exception as error:
            # Those who use the session get errors of their own, and `open` reports the first one.
            logger.debug("MCP server %r: the session ended with %s", self._name, type(error))
        finally:
            self.is_retired = True
            self._opened.set()

    async def _run_newest_protocol(self) -> None:
        name, server = self._name, self._server
        newest = streamable_http(server) if server.url else stdio(name, server, self._on_end)
        try:
            with watching_http() as reply:
                await self._run(newest, "auto")
        except Exception as error:
            if self._opened.is_set():
                raise
            self._failure = explain(error, reply, server)
            self._is_streamable = False
            if server.command:
                # Some old servers exit when they are asked for their versions in today's way.
                await self._run(stdio(name, server, self._on_end), "legacy")
            elif reply.status in (400, 404, 405):
                await self._run(old_sse(name, server, self._on_end), "legacy")

    async def _run(self, transport: Transport, mode: Literal["auto", "legacy"]) -> None:
        async with Client(
            transport,
            mode=mode,
            client_info=types.Implementation(name="senate", version=version("senate")),
            middleware=[self._read_leniently],
            message_handler=self._on_message,
            validate_tool_results=False,  # The tool has acted, whatever shape its result has.
            cache=None,
        ) as self._client:
            self._failure = None
            self._opened.set()
            await self._finished.wait()
            self._lifetime.deadline = anyio.current_time() + _COURTESY_SECONDS

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.tools_may_have_changed = True

    def _on_end(self) -> None:
        if self._opened.is_set():
            self._retire()
