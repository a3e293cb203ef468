"""Turns a spec into a flow that is ready to run, or into a list of its faults."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from senate import v1 as pb
from senate.errors import Fault, InvalidRequestError, quote
from senate.flow import expressions
from senate.flow.catalog import DEFAULT_FLOW
from senate.flow.check import Check, Findings, Known
from senate.flow.limits import tightest
from senate.flow.run_fields import check_run_fields
from senate.flow.sure_failures import Forecast, forecast
from senate.flow.tree import MAX_DEPTH, MAX_NODES, body_of, children, kind_of

MAX_FLOW_BYTES = 32 << 20
REMEMBERED_FLOW_BYTES = 64 << 10


class Flow(NamedTuple):
    # Every `use` is written out, every node has its name, and every agent its model.
    root: pb.Node
    # It may need `AnswerCall`.
    can_wait: bool
    # The variables that it cannot do without, each with a field that reads it.
    vars_needed: Sequence[tuple[str, str]]

    def require_vars(self, spec: pb.RunSpec) -> None:
        """For a flow that is about to run. One that is only planned needs none."""
        faults = [
            Fault(field, f"the run has no variable {quote(name)}; set it in `vars`, or use has()")
            for name, field in self.vars_needed
            if name not in spec.vars
        ]
        if faults:
            raise InvalidRequestError(*faults)


def resolve(spec: pb.RunSpec, known: Known, *, accepted: bool = False) -> Flow:
    """Raises `InvalidRequestError` with every fault that it finds.

    A run that was `accepted` before, perhaps by a release that foresaw less, may go on until an
    expression really fails.
    """
    shape = _shape(spec)
    if len(shape) > MAX_FLOW_BYTES:
        problem = f"a flow may be {MAX_FLOW_BYTES >> 20} MiB; put data in input"
        raise InvalidRequestError(Fault("spec.node", problem))
    resolver = _resolve_again if len(shape) <= REMEMBERED_FLOW_BYTES else _resolve_flow
    root, of_flow, foreseen = resolver(shape, known)
    findings = replace(of_flow, faults=[*of_flow.faults, *(() if accepted else foreseen.faults)])
    check_run_fields(spec, Check(findings, "spec."))
    if findings.faults:
        raise InvalidRequestError(*findings.faults)
    return Flow(pb.Node.FromString(root), findings.can_wait, foreseen.vars_needed)


def _shape(spec: pb.RunSpec) -> bytes:
    """A spec with no more than the checks of its flow may depend on."""
    shape = pb.RunSpec(flow=spec.flow, model=spec.model)
    if spec.HasField("node"):
        shape.node.CopyFrom(spec.node)
    if spec.inputs:
        shape.inputs.append("")
    if spec.limits.HasField("max_cost_usd"):
        shape.limits.max_cost_usd = 1
    for attachment in spec.attachments:
        shape.attachments.add(name=attachment.name)
    return shape.SerializeToString()


def _resolve_flow(shape: bytes, known: Known) -> tuple[bytes, Findings, Forecast]:
    """The flow comes as bytes, since each run changes its own copy."""
    spec = pb.RunSpec.FromString(shape)
    findings = Findings(spec, known)
    cost_limited = spec.limits.HasField("max_cost_usd") or known.ceilings.HasField("max_cost_usd")
    check = Check(findings, "spec.", cost_limited=cost_limited)
    root, field = spec.node, "node"
    if not spec.HasField("node"):
        root, field = pb.Node(use=spec.flow or DEFAULT_FLOW), "flow"
        if root.use not in known.flows:
            raise check.stop(field, _no_such_flow(root.use, check))
    root.name = root.name or _default_name(root)
    _resolve_node(root, check.inside(field))
    names = set(findings.node_names)
    for name, reader in findings.outputs_read.items():
        if name not in names:
            problem = f"no node is named {quote(name)}; {check.suggest(name, names)}"
            Check(findings, "").fault(reader, problem)
    worth_a_look = findings.compiled and not findings.faults
    foreseen = forecast(root, f"spec.{field}") if worth_a_look else Forecast()
    return root.SerializeToString(), findings, foreseen


# A service sends the same few flows with ever new inputs.
_resolve_again = functools.lru_cache(maxsize=128)(_resolve_flow)


def _resolve_node(node: pb.Node, check: Check) -> None:
    findings = check.findings
    findings.node_names.append(node.name)
    if len(findings.node_names) > MAX_NODES:
        raise check.stop("", f"a flow may have {MAX_NODES:,} nodes; use a batch for many inputs")
    if len(check.above) >= MAX_DEPTH:
        raise check.stop("", f"a flow may be {MAX_DEPTH} deep, and may not use itself")
    check.name("name", node.name)
    if node.HasField("limits"):
        check.limits("limits", node.limits)
    if kind_of(node) == "use" and not _write_out(node, check):
        return
    if not (kind := kind_of(node)):
        check.fault("", f"needs one of use, {', '.join(findings.known.kinds)}")
        return
    check.expression("input", node.input, expressions.INPUT)
    check.expression("output", node.output, expressions.TEXT)
    own = check.inside(kind)
    own.cost_limited |= node.limits.HasField("max_cost_usd")
    if below := list(children(node)):
        _name_siblings(below, own)
        above = (*check.above, kind)
        for field, child in below:
            _resolve_node(child, Check(findings, f"{own.prefix}{field}.", above, own.cost_limited))
    findings.known.kinds[kind](body_of(node), own)


def _write_out(node: pb.Node, check: Check) -> bool:
    """Replace `use` with what it names. The operator's limits can only be tightened."""
    known = check.findings.known
    followed = set()
    while kind_of(node) == "use":
        if node.use in followed:
            check.fault("use", f"{quote(node.use)} uses itself")
            return False
        followed.add(node.use)
        if (named := known.flows.get(node.use)) is None:
            check.fault("use", _no_such_flow(node.use, check))
            return False
        for field in ("input", "output"):
            if getattr(node, field) and getattr(named, field):
                check.fault(field, f"{quote(node.use)} sets it too; put `use` inside a sequential")
        check.limits("limits", named.limits)
        name, description, limits = node.name, node.description, tightest(node.limits, named.limits)
        node.ClearField("use")
        node.MergeFrom(named)
        node.name, node.description = name, description or named.description
        if node.HasField("limits"):
            node.limits.CopyFrom(limits)
    return True


def _name_siblings(siblings: list[tuple[str, pb.Node]], check: Check) -> None:
    wanted = Counter((node.name or _default_name(node)).casefold() for _, node in siblings)
    taken: dict[str, str] = {}
    for field, node in siblings:
        if node.name and (first := taken.setdefault(node.name.casefold(), field)) != field:
            check.fault(f"{field}.name", f"{quote(node.name)} is taken by {first}, ignoring case")
    for position, (field, node) in enumerate(siblings, 1):
        if not node.name:
            name = _default_name(node)
            while wanted[name.casefold()] > 1 or name.casefold() in taken:
                name = f"{name}-{position}"
            node.name, taken[name.casefold()] = name, field


def _default_name(node: pb.Node) -> str:
    return node.use or kind_of(node)


def _no_such_flow(name: str, check: Check) -> str:
    hint = check.suggest(name, check.findings.known.flows)
    return f"the server's config has no flow or agent {quote(name)}; {hint}"
