"""Whether a reply without tool calls is an agent's answer, or has to be asked for again."""

from senate import v1 as pb
from senate.engine import sandbox
from senate.engine.toolbox import Toolbox
from senate.errors import NodeError, quote
from senate.flow.reading.json_values import json_in
from senate.flow.reading.written_calls import WrittenCall, written_calls

_WRITTEN_CALL = (
    "Your reply has a tool call written as text, so nothing ran. To use the tool, make a real "
    "tool call. If you were only quoting a call, give your answer again and say so first."
)


class AnswerCheck:
    """Checks one agent's replies in turn. An objection is the next message to its model."""

    def __init__(self, schema: str, toolbox: Toolbox | None, tries: int) -> None:
        """The toolbox is None for an agent without tools, whose text is never a call."""
        self._schema = schema
        self._toolbox = toolbox
        self._tries = tries
        self._invalid_answers = 0
        # Since the last real call.
        self._written_calls = 0

    def note_real_call(self) -> None:
        self._written_calls = 0

    async def objection(self, text: str, *, is_last_turn: bool) -> str | None:
        """Raises `NodeError` where it would object, but may not ask again."""
        problem = await self._violation(text)
        if call := await self._written_call(text, problem):
            self._written_calls += 1
            # A model that repeats a quotation, or an answer that fits the schema, means it.
            may_stand = not problem if self._schema else call.is_quoted
            if not is_last_turn and self._written_calls < (2 if may_stand else self._tries):
                return _WRITTEN_CALL
            if not may_stand:
                raise NodeError(
                    pb.ERROR_REASON_INVALID_OUTPUT,
                    f"the model wrote a call of {quote(call.tool)} as text, so it did not run; use "
                    "a model that can call tools, or turn on its server's parser for tool calls",
                )
        if problem is None:
            return None
        self._invalid_answers += 1
        if is_last_turn or self._invalid_answers >= self._tries:
            raise NodeError(
                pb.ERROR_REASON_INVALID_OUTPUT, f"the answer breaks output_schema: {problem}"
            )
        return self._schema_objection(problem)

    async def past_objection(self, text: str, *, has_finished: bool) -> str:
        """What was said to a reply that the log shows was not accepted, whatever we think now."""
        problem = await self._violation(text)
        if has_finished:  # Its tools may be on an MCP server, which a replay must not need.
            is_call = self._toolbox is not None and any(written_calls(text))
        else:
            is_call = bool(await self._written_call(text, problem))
        if is_call or not self._schema:
            self._written_calls += 1
            return _WRITTEN_CALL
        self._invalid_answers += 1
        problem = problem or await sandbox.violation(self._schema, text.strip())
        return self._schema_objection(problem or "it does not fit the schema")

    def data_json(self, text: str) -> str:
        return (json_in(text) or text.strip()) if self._schema else ""

    async def _violation(self, text: str) -> str | None:
        return await sandbox.violation(self._schema, self.data_json(text)) if self._schema else None

    async def _written_call(self, text: str, problem: str | None) -> WrittenCall | None:
        if self._toolbox is None:
            return None
        for call in written_calls(text):
            # A schema may ask for just this shape, as a planner's does.
            is_asked_for = problem is None and f'"{call.key}"' in self._schema
            if not is_asked_for and call.tool in await self._toolbox.tools():
                return call
        return None

    def _schema_objection(self, problem: str) -> str:
        return (
            f"That answer is invalid: {problem}\n"
            f"Reply with only JSON that fits this schema: {self._schema}"
        )
