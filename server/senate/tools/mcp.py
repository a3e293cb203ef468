"""The config's MCP servers. Each is connected at first use, and again after it is lost."""

import logging
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from string import Template
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import anyio
from anyio.abc import TaskGroup

from senate import v1 as pb
from senate.config import McpServer
from senate.errors import ConfigError, NodeError, quote, shorten, suggest
from senate.lazy import imported, with_imports
from senate.tools.mcp_messages import Listing, McpError, McpTimeoutError, SessionGoneError
from senate.tools.tool import Call, Outcome, Tool, ToolError

if TYPE_CHECKING:
    from senate.tools.mcp_session import Session

logger = logging.getLogger(__name__)

TOOL_LIST_SECONDS = 60
# Shorter values are more likely to be ordinary words, and a path has longer ordinary words.
_MIN_SECRET_CHARS = 8
_MIN_SECRET_CHARS_IN_PATH = 16


class McpServers:
    def __init__(
        self, servers: Mapping[str, McpServer], environ: Mapping[str, str], tasks: TaskGroup
    ) -> None:
        self._links = {name: _Link(name, each, environ, tasks) for name, each in servers.items()}

    async def tools(self, name: str) -> list[Tool]:
        if name not in self._links:
            raise _unavailable(f"MCP server {name!r} is no longer in the server's config")
        return await self._links[name].tools()


@dataclass
class _Refresh:
    """One attempt to connect and list the tools, whose outcome all who wait for it share."""

    done: anyio.Event = field(default_factory=anyio.Event)
    outcome: "Session | str" = "was not reached before Senate stopped"


class _Link:
    def __init__(
        self, name: str, server: McpServer, environ: Mapping[str, str], tasks: TaskGroup
    ) -> None:
        self._name = name
        self._server = _with_variables(name, server, environ)
        self._secrets = _secrets_of(server, environ)
        self._tasks = tasks
        self._session: Session | None = None
        self._refresh: _Refresh | None = None
        self._listing = Listing({}, {})
        self._tools: list[Tool] = []
        self._stale_at = 0.0

    async def tools(self) -> list[Tool]:
        session = self._live_session()
        if not session or session.tools_may_have_changed or time.monotonic() >= self._stale_at:
            try:
                await self._refreshed()
            except McpError as error:
                raise _unavailable(self._describe(error)) from None
        self._check_config()
        return self._tools

    def _is_chosen(self, name: str) -> bool:
        return self._server.tools is None or name in self._server.tools

    def _check_config(self) -> None:
        tools, left_out = self._listing
        for name in self._server.tools or ():
            if name in left_out:
                problem = f"which cannot be used: {left_out[name]}"
                raise _unavailable(f"mcp.{self._name}.tools names {quote(name)}, {problem}")
        # A misspelt approval would let the real tool run unapproved.
        guarded = [name for name in self._server.require_approval if name != "*"]
        for setting, names in (("tools", self._server.tools or ()), ("require_approval", guarded)):
            for name in names:
                if name not in tools and name not in left_out:
                    problem = f"which the server does not have; {suggest(name, tools)}"
                    raise _unavailable(f"mcp.{self._name}.{setting} names {quote(name)}, {problem}")

    async def _call(self, name: str, call: Call) -> Outcome:
        async def send() -> Outcome:
            session = self._live_session() or await self._refreshed()
            return await session.call(name, call.arguments)

        try:
            try:
                outcome = await send()
            except SessionGoneError:
                outcome = await send()
        except McpError as error:
            effect = "may or may not have taken effect" if error.may_have_acted else "did not run"
            raise ToolError(f"{self._describe(error).rstrip('.')}. The call {effect}.") from None
        return outcome._replace(text=self._redact(outcome.text)) if outcome.is_error else outcome

    def _live_session(self) -> "Session | None":
        return None if self._session is None or self._session.is_retired else self._session

    async def _refreshed(self) -> "Session":
        if (refresh := self._refresh) is None:
            refresh = self._refresh = _Refresh()
            # It has a task of its own, so that it goes on if the run that began it is cancelled.
            self._tasks.start_soon(self._run_refresh, refresh)
        await refresh.done.wait()
        if isinstance(refresh.outcome, str):
            raise McpError(refresh.outcome)
        return refresh.outcome

    async def _run_refresh(self, refresh: _Refresh) -> None:
        try:
            refresh.outcome = await self._connect_and_list()
        except McpError as error:
            refresh.outcome = str(error)
            logger.warning("%s", self._describe(error))
        finally:
            self._refresh = None
            refresh.done.set()

    async def _connect_and_list(self) -> "Session":
        if session := self._live_session():
            try:
                return await self._list(session)
            except McpTimeoutError:
                raise  # A second try would only double the wait.
            except McpError:
                pass  # The session may have broken long ago, and listing twice does no harm.
        # The SDK takes a second to import, which most servers never need to spend.
        await with_imports(lambda: imported("senate.tools.mcp_session"))
        from senate.tools.mcp_session import Session

        session = Session(self._name, self._server)
        await session.open(self._tasks)
        return await self._list(session)

    async def _list(self, session: "Session") -> "Session":
        listing = await session.list_tools()
        for name, reason in listing.left_out.items():
            if self._is_chosen(name) and name not in self._listing.left_out:
                logger.warning("MCP server %r: left out %s: %s", self._name, quote(name), reason)
        self._session, self._listing = session, listing
        self._tools = [
            self._tool(spec) for spec in listing.tools.values() if self._is_chosen(spec.name)
        ]
        self._stale_at = time.monotonic() + TOOL_LIST_SECONDS
        return session

    def _tool(self, spec: pb.Tool) -> Tool:
        needs_approval = not {"*", spec.name}.isdisjoint(self._server.require_approval)
        run = partial(self._call, spec.name)
        return Tool(spec, run, spec.name, needs_approval, at_most_once=True)

    def _describe(self, error: McpError) -> str:
        problem = shorten(" ".join(self._redact(str(error)).split()), 1000)
        return f"MCP server {self._name!r} {problem}"

    def _redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text


def _unavailable(problem: str) -> NodeError:
    return NodeError(pb.ERROR_REASON_TOOLS_UNAVAILABLE, problem)


def _with_variables(name: str, server: McpServer, environ: Mapping[str, str]) -> McpServer:
    """Fill in each ${VARIABLE}, so that the config file need hold no secret."""
    filled = {}
    for table in ("headers", "env"):
        try:
            values = getattr(server, table).items()
            filled[table] = {key: Template(value).substitute(environ) for key, value in values}
        except KeyError as error:
            raise ConfigError(f"mcp.{name}.{table}: set the variable {error}") from None
        except ValueError:
            raise ConfigError(f"mcp.{name}.{table}: write a plain $ as $$") from None
    # A key that was read from a file often ends with a newline, which no header may have.
    filled["headers"] = {key: value.strip() for key, value in filled["headers"].items()}
    return server.model_copy(update=filled)


def _secrets_of(server: McpServer, environ: Mapping[str, str]) -> list[str]:
    """Whatever in a server's settings may be a key, with the longest first."""
    values = [*server.headers.values(), *server.env.values()]
    found = [environ[name] for value in values for name in Template(value).get_identifiers()]
    found += server.headers.values()
    found += [v for k, v in server.env.items() if re.search("KEY|SECRET|TOKEN|PASSWORD", k.upper())]
    url = urlsplit(server.url or "")
    in_url = [url.username or "", url.password or ""]
    in_url += [pair.split("=", 1)[-1] for pair in url.query.split("&")]
    in_url += [step for step in url.path.split("/") if len(step) >= _MIN_SECRET_CHARS_IN_PATH]
    words = {word for text in (*found, *in_url, *map(unquote, in_url)) for word in text.split()}
    return sorted((word for word in words if len(word) >= _MIN_SECRET_CHARS), key=len, reverse=True)
