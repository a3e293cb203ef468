"""One tool call: its checks, its approval, its events and its result."""

import contextlib
from collections.abc import Sequence

from senate import v1 as pb
from senate.engine import sandbox
from senate.engine.scope import Scope
from senate.engine.tally import Tally
from senate.engine.toolbox import Toolbox
from senate.engine.waiting import wait_for_answer
from senate.errors import quote
from senate.flow.schemas import parse_json
from senate.tools.tool import MAX_RESULT_BYTES, Call, Outcome, Tool, ToolError

# Stored logs hold these words, and `as_they_run` looks for them there, so they must not change.
_WRONG_ARGUMENTS = "The tool did not run, because its arguments are wrong"


async def as_they_run(
    scope: Scope, tools: Sequence[Tool], requests: Sequence[pb.ToolCall]
) -> list[pb.ToolCall]:
    """The calls, with the arguments of those to these tools mended.

    A call that the log shows as refused stays as it was. A lead numbers its members' tasks from
    these calls, and a different number would make finished work run again.
    """
    by_name = {tool.spec.name: tool for tool in tools}
    calls = []
    for request in requests:
        result = scope.context.replay.call(request.id).result
        was_refused = result is not None and result.text.startswith(_WRONG_ARGUMENTS)
        if request.name in by_name and not was_refused:
            with contextlib.suppress(ToolError):
                text = await _fitting_arguments(by_name[request.name], request)
                request = pb.ToolCall(id=request.id, name=request.name, arguments_json=text)
        calls.append(request)
    return calls


async def _fitting_arguments(tool: Tool, request: pb.ToolCall) -> str:
    schema, text = tool.spec.parameters_schema, request.arguments_json.strip() or "{}"
    problem = await sandbox.violation(schema, text)
    if problem is None and text.startswith("{"):
        return text
    if (mended := await sandbox.mended(schema, text)) is None:
        raise ToolError(f"{_WRONG_ARGUMENTS}: {problem or 'not a JSON object'}")
    return mended


async def run_tool_call(scope: Scope, toolbox: Toolbox, request: pb.ToolCall) -> pb.Message:
    result = scope.context.replay.call(request.id).result
    if result is None:
        result = await _ToolCall(scope, toolbox, request).run()
    return pb.Message(
        role=pb.ROLE_TOOL, tool_call_id=request.id, text=result.text, is_error=result.is_error
    )


class _ToolCall:
    def __init__(self, scope: Scope, toolbox: Toolbox, request: pb.ToolCall) -> None:
        self._scope = scope
        self._toolbox = toolbox
        self._request = request
        self._arguments_json = request.arguments_json
        self._journal = scope.context.journal
        self._started = scope.context.replay.call(request.id).started

    async def run(self) -> pb.ToolResult:
        try:
            outcome = await self._attempt()
        except ToolError as error:
            outcome = Outcome(str(error), is_error=True)
        data = outcome.text.encode(errors="replace")
        result = pb.ToolResult(text=data.decode(), is_error=outcome.is_error)
        if len(data) > MAX_RESULT_BYTES:
            result.is_error = True
            result.text = (
                f"The tool ran, but its result has {len(data):,} bytes and the limit is "
                f"{MAX_RESULT_BYTES:,}. Ask for less."
            )
        self._start()
        request = self._request
        finished = pb.ToolCallFinished(call_id=request.id, tool=request.name, result=result)
        self._journal.emit(pb.Event(path=self._scope.path, tool_call_finished=finished))
        if outcome.effect is not None:
            self._journal.attach(outcome.effect)
            await self._journal.flush()  # The agent's next read must see it.
        return result

    async def _attempt(self) -> Outcome:
        tools = await self._toolbox.tools()
        if (tool := tools.get(self._request.name)) is None:
            known = f"The tools are: {', '.join(tools)}." if tools else "You have no tools."
            raise ToolError(f"There is no tool {quote(self._request.name)}. {known}")
        if self._started and tool.at_most_once:
            raise ToolError(
                "The call was interrupted, and its outcome is unknown: it may or may not have "
                "taken effect. Check before you repeat it."
            )
        text = self._arguments_json = await _fitting_arguments(tool, self._request)
        call = Call(self._request.id, tool.spec.name, parse_json(text), text, self._scope.path)
        # A logged start is no proof of approval, as a refused call logs one too. An approval that
        # was given is found in the store, and is not asked for again.
        if self._toolbox.needs_approval(tool) and (
            not self._started or text != self._request.arguments_json
        ):
            answer = await wait_for_answer(self._scope, call, pb.CALL_PHASE_APPROVAL)
            if not answer.approval.allow:
                reason = answer.approval.reason or "no reason was given"
                raise ToolError(f"The call was denied and did not run: {reason}")
        self._start()
        if tool.at_most_once:
            await self._journal.flush()
        return await tool.run(call)

    def _start(self) -> None:
        if not self._started:
            self._started = True
            request = self._request
            started = pb.ToolCallStarted(
                call_id=request.id, tool=request.name, arguments_json=self._arguments_json
            )
            self._journal.emit(pb.Event(path=self._scope.path, tool_call_started=started))
            self._scope.charge(Tally(tool_calls=1))
