"""A lead's two tools: `delegate_task` and `form_squad`."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import msgspec

from senate import v1 as pb
from senate.engine.conversation import Duties
from senate.engine.results import Answer, Result
from senate.engine.scope import Scope, Task
from senate.errors import quote
from senate.flow.schemas import to_json
from senate.fork import concurrently
from senate.store.boards import BoardName
from senate.tools.blackboard import Squad
from senate.tools.memory import memory_tools
from senate.tools.tool import MAX_RESULT_BYTES, Call, Outcome, Tool, ToolError, describe

_TASKS = {
    "type": "array",
    "minItems": 1,
    "maxItems": 100,
    "items": {
        "type": "object",
        "properties": {
            "agent": {"type": "string", "description": "A member's name."},
            "task": {"type": "string", "description": "All that the member needs to know."},
        },
        "required": ["agent", "task"],
    },
}
_DELEGATE = describe(
    "delegate_task",
    "Give independent tasks to members. They work at once, and share nothing.",
    required=["tasks"],
    tasks=_TASKS,
)
_FORM_SQUAD = describe(
    "form_squad",
    "Give related tasks to members who work at once and share a blackboard, where each can read "
    "the others' notes and results. A member appears once in a squad.",
    required=["tasks"],
    tasks=_TASKS,
)


class _Assignment(msgspec.Struct):
    agent: str
    task: str


class _Arguments(msgspec.Struct):
    tasks: list[_Assignment]


def give_memory(scope: Scope, name: str, *, writable: bool) -> None:
    context = scope.context
    tools = memory_tools(context.services.database, context.tenant, name, writable=writable)
    scope.tools = (*scope.tools, *tools)


class Team(Duties):
    def __init__(self, spec: pb.Orchestrator, scope: Scope) -> None:
        self._scope = scope
        # Some result that the lead was given had been cut off.
        self.truncated = False
        self._must_delegate = spec.routing == pb.ROUTING_ALWAYS_ORCHESTRATE
        self._members = {member.name.casefold(): member for member in spec.members}
        self._delegations: Counter[str] = Counter()
        # By call id: its tasks, or why it has none.
        self._orders: dict[str, list[Task] | ToolError] = {}
        self.tools = (Tool(_DELEGATE, self._delegate), Tool(_FORM_SQUAD, self._form_squad))
        roster = "\n".join(f"- {m.name}: {m.description}".removesuffix(": ") for m in spec.members)
        policy = "Delegate before you answer." if self._must_delegate else "Delegate, or answer."
        self.instructions = (
            f"You lead a team with these members:\n{roster}\n\n"
            f"A member sees only the task that you give it. {policy}"
        )

    def observe(self, calls: Sequence[pb.ToolCall]) -> None:
        """Number the tasks here, as calls begin in any order and a path must not depend on it."""
        for call in calls:
            if call.name in (_DELEGATE.name, _FORM_SQUAD.name):
                try:
                    tasks = self._orders[call.id] = self._read_tasks(call)
                except ToolError as error:
                    self._orders[call.id] = error
                    continue
                if self._scope.context.replay.call(call.id).result is not None:
                    self.truncated |= any(map(self._scope.was_truncated, tasks))

    def objection(self, messages: Sequence[pb.Message]) -> str | None:
        done = any(m.tool_call_id in self._orders and not m.is_error for m in messages)
        if self._must_delegate and not done:
            return "Use delegate_task or form_squad before you answer."
        return None

    def _read_tasks(self, call: pb.ToolCall) -> list[Task]:
        try:
            assignments = msgspec.json.decode(call.arguments_json, type=_Arguments).tasks
        except (msgspec.DecodeError, RecursionError) as error:
            raise ToolError(f"The arguments are wrong: {error}") from None
        members = [self._member(assignment.agent) for assignment in assignments]
        if call.name == _FORM_SQUAD.name and len({m.name for m in members}) < len(members):
            raise ToolError("A member appears once in a squad. Merge its tasks. Nothing ran.")
        tasks = []
        for member, assignment in zip(members, assignments, strict=True):
            self._delegations[member.name] += 1
            brief = Answer(assignment.task, truncated=self._scope.input.truncated)
            tasks.append(Task(member, brief, self._delegations[member.name]))
        return tasks

    def _member(self, name: str) -> pb.Node:
        if (member := self._members.get(name.strip().casefold())) is None:
            names = ", ".join(member.name for member in self._members.values())
            raise ToolError(f"No member is named {quote(name)}. They are: {names}. Nothing ran.")
        return member

    def _tasks(self, call: Call) -> list[Task]:
        if isinstance(order := self._orders[call.id], ToolError):
            raise order
        return order

    async def _delegate(self, call: Call) -> Outcome:
        reports = await concurrently(partial(self._run_member, None), self._tasks(call))
        return _outcome(reports)

    async def _form_squad(self, call: Call) -> Outcome:
        context, tasks = self._scope.context, self._tasks(call)
        names = [task.node.name for task in tasks]
        board = context.spec.board or f"squad-{context.id}-{call.id}"
        squad = Squad(
            context.services.database,
            BoardName(context.tenant, board),
            names,
            history=context.services.config.store.board_history,
            flush=context.journal.flush,
            owning_run=None if context.spec.board else context.id,
        )
        if not context.replay.call(call.id).squad_formed:
            formed = pb.SquadFormed(board=board, members=names, call_id=call.id)
            context.journal.emit(pb.Event(path=call.path, squad_formed=formed))
            context.journal.attach(squad.clear_results(call.path))
            await context.journal.flush()
        return _outcome(await concurrently(partial(self._run_member, squad), tasks))

    async def _run_member(self, squad: Squad | None, task: Task) -> dict[str, str]:
        name, member = task.node.name, self._scope.child(task)
        if squad is not None:
            member.tools = (*member.tools, *squad.tools())
            member.attendance = partial(squad.attend, name)
        outcome = await member.attempt()
        if not isinstance(outcome, Result):
            member.absorb_failure()
            report = {"agent": name, "error": str(outcome)}
        else:
            report = {"agent": name, "result": outcome.text}
            self.truncated |= outcome.truncated
            if squad is not None and (member.newly_finished or squad.is_new):
                member.context.journal.attach(squad.write_result(name, outcome.text, member.path))
                await member.context.journal.flush()
        if squad is not None:
            squad.leave(name)
        return report


def _outcome(reports: list[dict[str, str]]) -> Outcome:
    """If the lead cannot take all the results, the largest give way to the others."""
    sizes = [len(to_json(report).encode()) + 1 for report in reports]
    while sum(sizes) >= MAX_RESULT_BYTES:
        at = sizes.index(max(sizes))
        problem = f"Its result has {sizes[at]:,} bytes, which is too much to return. Ask for less."
        reports[at] = {"agent": reports[at]["agent"], "error": problem}
        sizes[at] = len(to_json(reports[at]).encode()) + 1
    return Outcome(to_json(reports))
