"""The root of an execution, where the run's limits apply."""

from senate import v1 as pb
from senate.engine.context import RunContext
from senate.engine.results import Answer
from senate.engine.scope import Scope, Task
from senate.flow.limits import from_ceilings, tightest


def callers_limits(spec: pb.RunSpec) -> pb.Limits:
    """The run's limits, which `ResumeRun` can replace."""
    return tightest(spec.limits, spec.node.limits)


def root_scope(context: RunContext, flow: pb.Node) -> Scope:
    """Changes the flow's limits."""
    spec = context.spec
    if spec.HasField("node") and not spec.node.HasField("use"):
        flow.ClearField("limits")  # They are among the caller's.
    stated = tightest(flow.limits, context.replay.limits)
    flow.limits.CopyFrom(tightest(stated, from_ceilings(context.services.config.server.limits)))
    root = Scope(context, None, Task(flow, Answer(spec.input)))
    root.final = root.converses = True
    if not stated.HasField("max_model_calls"):
        root.items_have_default_limit = flow.HasField("batch")
        root.has_default_limit = not root.items_have_default_limit
    return root
