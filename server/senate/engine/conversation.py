"""The agent loop: call the model, run its tools, and repeat until it answers."""

from collections.abc import Sequence
from functools import partial

from senate import v1 as pb
from senate.engine.answer_check import AnswerCheck
from senate.engine.model_calls import call_model, logged_reply
from senate.engine.scope import Scope
from senate.engine.tool_calls import as_they_run, run_tool_call
from senate.engine.toolbox import Toolbox
from senate.errors import NodeError
from senate.fork import concurrently
from senate.models.call import Prompt
from senate.tools.tool import Tool

DEFAULT_MAX_TURNS = 10
# The first answer, and two more with the error.
ANSWER_TRIES = 3


class Duties:
    """What a pattern asks of its agent beyond the `Agent` message. By default, nothing."""

    instructions = ""
    tools: Sequence[Tool] = ()

    def observe(self, calls: Sequence[pb.ToolCall]) -> None:
        """Sees each turn's tool calls before any of them runs, and again on replay."""

    def objection(self, messages: Sequence[pb.Message]) -> str | None:
        """Why the answer that ends these messages cannot be accepted yet."""
        return None


async def converse(agent: pb.Agent, text: str, scope: Scope, duties: Duties) -> pb.Output:
    with scope.attendance(scope.path):
        return await _take_turns(agent, text, scope, duties)


async def _take_turns(agent: pb.Agent, text: str, scope: Scope, duties: Duties) -> pb.Output:
    toolbox = Toolbox(agent, scope, duties.tools)
    messages = [pb.Message(role=pb.ROLE_USER, text=text)]
    turns = max_turns(agent)
    has_tools = agent.tools or agent.mcp_servers or duties.tools or scope.tools
    check = AnswerCheck(agent.output_schema, toolbox if has_tools else None, ANSWER_TRIES)
    for turn in range(1, turns + 1):
        is_logged = turn in scope.record.replies
        if (reply := logged_reply(scope, turn)) is None:
            prompt = _prompt(agent, scope, duties, messages, await toolbox.tools())
            reply = await call_model(scope, turn, (agent.model, *agent.fallback_models), prompt)
        messages.append(reply.message)
        if calls := reply.message.tool_calls:
            if turn < turns:  # Else nobody would read the results.
                check.note_real_call()
                duties.observe(await as_they_run(scope, duties.tools, calls))
                messages += await concurrently(partial(run_tool_call, scope, toolbox), calls)
            continue
        answer = reply.message.text
        objection = duties.objection(messages)
        # Where the log shows what became of a reply, that stands, as our rules may have changed.
        has_finished = is_logged and scope.record.output_digest is not None
        if objection is None and turn + 1 in scope.record.replies:
            objection = await check.past_objection(answer, has_finished=has_finished)
        elif objection is None and not has_finished:
            objection = await check.objection(answer, is_last_turn=turn == turns)
        if objection is not None:
            messages.append(pb.Message(role=pb.ROLE_USER, text=objection))
            continue
        output = pb.Output(text=answer, data_json=check.data_json(answer))
        if reply.truncated:
            output.stop_reason, output.truncated = pb.STOP_REASON_TRUNCATED, True
        if scope.converses:
            output.messages.extend(messages)
        return output
    raise NodeError(pb.ERROR_REASON_MAX_TURNS, f"no answer in {turns} turns; raise max_turns")


def max_turns(agent: pb.Agent) -> int:
    return agent.max_turns or DEFAULT_MAX_TURNS


def _prompt(
    agent: pb.Agent,
    scope: Scope,
    duties: Duties,
    messages: Sequence[pb.Message],
    tools: dict[str, Tool],
) -> Prompt:
    context = scope.context
    history = context.spec.history if scope.converses else ()
    named = set(agent.attachments)
    return Prompt(
        system="\n\n".join(filter(None, (agent.system_prompt, duties.instructions))),
        messages=[*history, *messages],
        input_index=len(history),
        attachments=[file for file in context.spec.attachments if named & {"*", file.name}],
        cache_points=scope.cache_points,
        tools=[tool.spec for tool in tools.values()],
        output_schema=agent.output_schema,
        temperature=agent.temperature if agent.HasField("temperature") else None,
        max_tokens=agent.max_tokens or None,
        reasoning_effort=agent.reasoning_effort,
        service_tier=agent.service_tier,
        extra_json=agent.extra_json,
        allow_truncation=agent.allow_truncation,
        stream=context.text_deltas,
        owner=context.id,
    )
