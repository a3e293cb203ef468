"""A lead model hands out tasks to members, alone or as a squad."""

from senate import v1 as pb
from senate.engine.conversation import converse
from senate.engine.patterns import agent
from senate.engine.scope import Scope, Task
from senate.engine.team import Team, give_memory
from senate.flow.check import Check
from senate.flow.planning import Plan


async def run(spec: pb.Orchestrator, text: str, scope: Scope) -> pb.Output:
    if spec.shared_memory:
        give_memory(scope, spec.shared_memory, writable=spec.allow_shared_write)
    if not _runs_directly(spec):
        # No expression sees the members' outputs, so there are none to bring back.
        return pb.Output() if scope.stands else await _lead(spec, text, scope)
    member = scope.child(Task(spec.members[0], scope.input), final=True)
    member.converses = scope.converses
    result = await member.execute()
    scope.keep(result)
    return result.output


async def _lead(spec: pb.Orchestrator, text: str, scope: Scope) -> pb.Output:
    output = await converse(spec.lead, text, scope, team := Team(spec, scope))
    output.truncated |= scope.input.truncated or team.truncated
    return output


def _runs_directly(spec: pb.Orchestrator) -> bool:
    if spec.routing == pb.ROUTING_ALWAYS_ORCHESTRATE:
        return False
    return spec.routing == pb.ROUTING_SINGLE_AGENT or len(spec.members) == 1


def check(spec: pb.Orchestrator, check: Check) -> None:
    check.at_least("members", spec.members, 1)
    if "orchestrator" in check.above:
        check.fault("", "no orchestrator may hold another; make its members this one's")
    if spec.routing not in pb.Routing.values():
        check.fault("routing", "is not a known value")
    if spec.shared_memory:
        check.key("shared_memory", spec.shared_memory)
    elif spec.allow_shared_write:
        check.fault("allow_shared_write", "needs shared_memory")
    if not _runs_directly(spec):
        agent.check(spec.lead, check.inside("lead"))
    elif spec.members and not check.above:
        check.findings.takes_history = spec.members[0].HasField("agent")


def plan(spec: pb.Orchestrator, _: pb.RunSpec) -> Plan:
    if _runs_directly(spec):
        # With a memory, its agents have tools that their own messages don't show.
        return Plan([(spec.members[0], None if spec.shared_memory else 1)])
    return Plan([(member, None) for member in spec.members], note=f"led by {spec.lead.model}")
