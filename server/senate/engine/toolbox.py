"""The tools that one agent has."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from senate import v1 as pb
from senate.engine.scope import Scope
from senate.engine.waiting import wait_for_answer
from senate.errors import NodeError, quote, suggest
from senate.tools.tool import BUILT_IN, Call, Outcome, Tool

ANY_OBJECT = '{"type":"object","properties":{}}'
# What OpenAI and Anthropic both accept.
TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Toolbox:
    """Gathered at first use, so that replaying a finished agent needs no MCP server."""

    def __init__(self, agent: pb.Agent, scope: Scope, own_tools: Sequence[Tool]) -> None:
        self._agent = agent
        self._scope = scope
        self._own_tools = own_tools
        self._tools: dict[str, Tool] | None = None

    async def tools(self) -> dict[str, Tool]:
        if self._tools is None:
            tools = [*self._own_tools, *self._scope.tools]
            tools += map(self._callers_tool, self._agent.tools)
            if self._agent.mcp_servers:
                tools += await self._mcp_tools({tool.spec.name for tool in tools})
            self._tools = {tool.spec.name: tool for tool in tools}
        return self._tools

    def needs_approval(self, tool: Tool) -> bool:
        names = {"*", tool.spec.name, tool.original_name}
        return tool.needs_approval or not names.isdisjoint(self._agent.require_approval)

    def _callers_tool(self, spec: pb.Tool) -> Tool:
        schema = spec.parameters_schema or ANY_OBJECT
        described = pb.Tool(name=spec.name, description=spec.description, parameters_schema=schema)
        return Tool(described, partial(_ask_caller, self._scope))

    async def _mcp_tools(self, taken: set[str]) -> list[Tool]:
        mcp = self._scope.context.services.mcp
        found = [(name, tool) for name in self._agent.mcp_servers for tool in await mcp.tools(name)]
        counts = Counter([*taken, *(tool.original_name for _, tool in found)])
        names = [
            _acceptable(tool.original_name, server if counts[tool.original_name] > 1 else None)
            for server, tool in found
        ]
        claims = Counter([*taken, *names])
        tools = []
        for (server, tool), name in zip(found, names, strict=True):
            if claims[name] > 1 and (name != tool.original_name or name in taken):
                # Unlike a count, a checksum stays the same when the server's list changes.
                name = f"{name[:55]}_{zlib.crc32(f'{server}/{tool.original_name}'.encode()):08x}"
            taken.add(name)
            spec = pb.Tool(name=name, description=tool.spec.description)
            spec.parameters_schema = tool.spec.parameters_schema
            tools.append(replace(tool, spec=spec))
        known = {*taken, *counts}
        # A misspelt name would let the real tool run unapproved.
        for name in set(self._agent.require_approval) - known - BUILT_IN - {"*"}:
            raise _unavailable(f"require_approval names {quote(name)}; {suggest(name, known)}")
        return tools


def _acceptable(name: str, prefix: str | None) -> str:
    """The name as every provider takes it."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"{prefix}_{name}" if prefix else name)[-64:]


async def _ask_caller(scope: Scope, call: Call) -> Outcome:
    answer = await wait_for_answer(scope, call, pb.CALL_PHASE_EXECUTION)
    return Outcome(answer.result.text, answer.result.is_error)


def _unavailable(problem: str) -> NodeError:
    return NodeError(pb.ERROR_REASON_TOOLS_UNAVAILABLE, problem)
