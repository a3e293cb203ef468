"""One tool call: its checks, its approval, its events and its result."""

from senate import v1 as pb
from senate.engine import sandbox
from senate.engine.scope import Scope
from senate.engine.tally import Tally
from senate.engine.toolbox import Toolbox
from senate.engine.waiting import wait_for_answer
from senate.errors import quote
from senate.flow.schemas import parse_json
from senate.tools.tool import MAX_RESULT_BYTES, Call, Outcome, Tool, ToolError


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
        call = await self._checked_call(tool)
        if not self._started and self._toolbox.needs_approval(tool):
            answer = await wait_for_answer(self._scope, call, pb.CALL_PHASE_APPROVAL)
            if not answer.approval.allow:
                reason = answer.approval.reason or "no reason was given"
                raise ToolError(f"The call was denied and did not run: {reason}")
        self._start()
        if tool.at_most_once:
            await self._journal.flush()
        return await tool.run(call)

    async def _checked_call(self, tool: Tool) -> Call:
        text = self._request.arguments_json.strip() or "{}"
        problem = await sandbox.violation(tool.spec.parameters_schema, text)
        if problem is None and not text.startswith("{"):
            problem = "not a JSON object"
        if problem is not None:
            raise ToolError(f"The tool did not run, because its arguments are wrong: {problem}")
        return Call(self._request.id, tool.spec.name, parse_json(text), text, self._scope.path)

    def _start(self) -> None:
        if not self._started:
            self._started = True
            request = self._request
            started = pb.ToolCallStarted(
                call_id=request.id, tool=request.name, arguments_json=request.arguments_json
            )
            self._journal.emit(pb.Event(path=self._scope.path, tool_call_started=started))
            self._scope.charge(Tally(tool_calls=1))
