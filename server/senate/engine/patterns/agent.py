"""One model, with its tools."""

import math

from senate import v1 as pb
from senate.engine.conversation import ANSWER_TRIES, Duties, converse, max_turns
from senate.engine.scope import Scope
from senate.engine.toolbox import TOOL_NAME
from senate.errors import quote
from senate.flow.check import Check
from senate.flow.planning import Plan
from senate.tools.tool import BUILT_IN

MAX_FALLBACKS = 8
SERVICE_TIERS = ("default", "flex", "priority")


async def run(spec: pb.Agent, text: str, scope: Scope) -> pb.Output:
    return await converse(spec, text, scope, Duties())


def plan(spec: pb.Agent, _: pb.RunSpec) -> Plan:
    calls = max_turns(spec)
    if not (spec.tools or spec.mcp_servers):
        calls = min(calls, ANSWER_TRIES if spec.output_schema else 1)
    return Plan(note=spec.model, own_calls=calls)


def check(spec: pb.Agent, check: Check) -> None:
    check.findings.takes_history |= not check.above
    _check_models(spec, check)
    check.count(spec, "max_tokens", math.inf)
    check.count(spec, "max_turns")
    if not 0 <= spec.temperature <= 2:
        check.fault("temperature", "must be from 0 to 2")
    if spec.service_tier and spec.service_tier not in SERVICE_TIERS:
        hint = check.suggest(spec.service_tier, SERVICE_TIERS)
        check.fault("service_tier", f"{quote(spec.service_tier)} is not a tier; {hint}")
    check.schema("output_schema", spec.output_schema)
    if spec.tools or spec.mcp_servers or spec.require_approval:
        _check_tools(spec, check)
        _check_approvals(spec, check)
    for at, name in enumerate(spec.attachments):
        check.findings.attachments_seen.add(name)
        names = [attachment.name for attachment in check.findings.spec.attachments]
        if name != "*" and name not in names:
            problem = f"the run has no attachment {quote(name)}; {check.suggest(name, names)}"
            check.fault(f"attachments[{at}]", problem)


def _check_models(spec: pb.Agent, check: Check) -> None:
    """Also gives the agent the default model, if it names none."""
    known, run_model = check.findings.known, check.findings.spec.model
    spec.model = spec.model or run_model or known.default_model
    if not spec.model:
        check.fault("model", "no model is named here, in the run's `model`, or in [provider]")
        return
    if len(spec.fallback_models) > MAX_FALLBACKS:
        check.fault("fallback_models", f"there may be {MAX_FALLBACKS}")
        return
    for at, model in enumerate((spec.model, *spec.fallback_models)):
        problem = known.model_fault(model)
        if problem is None and check.cost_limited and not known.is_priced(model):
            problem = (
                f"{quote(model)} has no known price, so a cost limit cannot hold; give it one in "
                "its provider's `prices`, or limit tokens instead"
            )
        if problem is not None:
            check.fault(f"fallback_models[{at - 1}]" if at else "model", problem)
        elif spec.extra_json and (problem := known.extra_json_fault(model, spec.extra_json)):
            check.fault("extra_json", problem)
            return


def _check_tools(spec: pb.Agent, check: Check) -> None:
    findings = check.findings
    taken = set(BUILT_IN)
    for at, tool in enumerate(spec.tools):
        findings.can_wait = True
        if not TOOL_NAME.fullmatch(tool.name):
            check.fault(f"tools[{at}].name", "must be 1 to 64 letters, digits, '_' or '-'")
        elif tool.name in taken:
            check.fault(f"tools[{at}].name", f"another tool, or one of ours, is {quote(tool.name)}")
        taken.add(tool.name)
        check.schema(f"tools[{at}].parameters_schema", tool.parameters_schema)
    servers, named = findings.known.mcp_servers, set()
    for at, name in enumerate(spec.mcp_servers):
        if name not in servers:
            problem = f"the config has no MCP server {quote(name)}; {check.suggest(name, servers)}"
            check.fault(f"mcp_servers[{at}]", problem)
        elif name in named:
            check.fault(f"mcp_servers[{at}]", "is named twice")
        named.add(name)
        findings.can_wait |= servers.get(name, False)


def _check_approvals(spec: pb.Agent, check: Check) -> None:
    names = {"*", *BUILT_IN, *(tool.name for tool in spec.tools)}
    for at, name in enumerate(spec.require_approval):
        check.findings.can_wait = True
        # An MCP server's tools are known only once it is asked.
        if name not in names and not spec.mcp_servers:
            problem = f"the agent has no tool {quote(name)}; {check.suggest(name, names)}"
            check.fault(f"require_approval[{at}]", problem)
