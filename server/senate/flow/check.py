"""What a pattern uses to check its own fields."""

import math
from collections.abc import Callable, Iterable, Mapping, Sized
from dataclasses import dataclass
from typing import Any

import msgspec

from senate import v1 as pb
from senate.errors import Fault, InvalidRequestError, quote, suggest
from senate.flow import limits
from senate.flow.enums import enum_fault
from senate.flow.expressions import ExpressionError, Signature, check_expression
from senate.flow.schemas import schema_fault

MAX_FAULTS = 1000
MAX_SUGGESTIONS = 10
MAX_REPEATS = 10_000
MAX_NAME_CHARS = 64
MAX_KEY_CHARS = 256
# Compiling is the costly part of a check, and it holds up other callers.
MAX_COMPILED_CHARS = 1 << 20


@dataclass(frozen=True, slots=True, eq=False)
class Known:
    """What this server has."""

    # By kind: a function of that kind's message and a `Check`.
    kinds: Mapping[str, Callable[[Any, "Check"], None]]
    flows: Mapping[str, pb.Node]
    # By name: whether any of its tools needs approval.
    mcp_servers: Mapping[str, bool]
    default_model: str
    model_fault: Callable[[str], str | None]
    is_priced: Callable[[str], bool]
    # Of a model's name and an agent's `extra_json`.
    extra_json_fault: Callable[[str, str], str | None]
    ceilings: pb.Limits


class Findings(msgspec.Struct):
    """What the checks of one spec have found so far."""

    # Only the flow, the model, the attachments' names, and whether there are inputs.
    spec: pb.RunSpec
    known: Known
    faults: list[Fault] = []
    node_names: list[str] = []
    # By the node's name: a field whose expression reads its output.
    outputs_read: dict[str, str] = {}
    attachments_seen: set[str] = set()
    compiled: set[str] = set()
    compiled_chars: int = 0
    reads_inputs: bool = False
    takes_history: bool = False
    can_wait: bool = False


class Check(msgspec.Struct):
    """The checks of one message. Fields are named from it, as `voters` or `edges[2].source`."""

    findings: Findings
    prefix: str
    # The kinds of the nodes above, from the root.
    above: tuple[str, ...] = ()
    cost_limited: bool = False

    def inside(self, field: str) -> "Check":
        return Check(self.findings, f"{self.prefix}{field}.", self.above, self.cost_limited)

    def fault(self, field: str, problem: str) -> None:
        self.findings.faults.append(Fault(f"{self.prefix}{field}".rstrip("."), problem))
        if len(self.findings.faults) >= MAX_FAULTS:
            raise InvalidRequestError(*self.findings.faults)

    def stop(self, field: str, problem: str) -> InvalidRequestError:
        """A fault past which checking would itself cost too much."""
        self.fault(field, problem)
        return InvalidRequestError(*self.findings.faults)

    def suggest(self, name: str, known: Iterable[str]) -> str:
        """Finding the nearest name is slow, and a status has room for few faults anyway."""
        few = len(self.findings.faults) < MAX_SUGGESTIONS
        return suggest(name, known) if few else "check its spelling"

    def required(self, message: Any, field: str) -> None:
        if not message.HasField(field):
            self.fault(field, "is required")

    def at_least(self, field: str, items: Sized, least: int) -> None:
        if len(items) < least:
            self.fault(field, f"needs {least} or more, and has {len(items)}")

    def count(self, message: Any, field: str, most: float = MAX_REPEATS) -> None:
        """The field is from 1 to `most`, unless it has presence and is unset."""
        if message.DESCRIPTOR.fields_by_name[field].has_presence and not message.HasField(field):
            return
        if not 1 <= (value := getattr(message, field)) <= most:
            allowed = "1 or more" if most == math.inf else f"from 1 to {most:,}"
            self.fault(field, f"must be {allowed}, and is {value}")

    def name(self, field: str, name: str) -> None:
        if "/" in name or "#" in name or not name.isprintable() or name != name.strip():
            self.fault(field, f"{quote(name)} has '/', '#', a control character or an outer space")
        if len(name) > MAX_NAME_CHARS:
            self.fault(field, f"a name may have {MAX_NAME_CHARS} characters")

    def key(self, field: str, key: str) -> None:
        if problem := key_fault(key):
            self.fault(field, problem)

    def limits(self, field: str, message: pb.Limits) -> None:
        check = self.inside(field)
        check.count(message, "max_model_calls", math.inf)
        check.count(message, "max_total_tokens", math.inf)
        if message.HasField("max_cost_usd") and not 0 < message.max_cost_usd < 1e9:
            check.fault("max_cost_usd", "must be above 0 and below a billion")
        if message.HasField("timeout") and not 0 < limits.seconds(message) < 1e9:
            check.fault("timeout", "must be above 0 and below a billion seconds")

    def schema(self, field: str, schema: str) -> None:
        if schema and (
            problem := schema_fault(self._to_compile(field, schema)) or enum_fault(schema)
        ):
            self.fault(field, problem)

    def expression(self, field: str, source: str, shape: Signature) -> None:
        if not source:
            return
        try:
            expression = check_expression(self._to_compile(field, source), shape)
        except ExpressionError as error:
            self.fault(field, str(error))
        else:
            for name in expression.output_names:
                self.findings.outputs_read.setdefault(name, self.prefix + field)

    def _to_compile(self, field: str, source: str) -> str:
        if source not in self.findings.compiled:
            self.findings.compiled.add(source)
            self.findings.compiled_chars += len(source)
            if self.findings.compiled_chars > MAX_COMPILED_CHARS:
                problem = (
                    f"a flow's expressions and schemas may total {MAX_COMPILED_CHARS >> 20} MiB"
                )
                raise self.stop(field, problem)
        return source


def key_fault(key: str, *, may_be_empty: bool = False) -> str | None:
    """The rule for every text that the store looks things up by."""
    if not key and not may_be_empty:
        return "is required"
    if len(key) > MAX_KEY_CHARS or "\0" in key:
        return f"may have {MAX_KEY_CHARS} characters, and no NUL"
    return None
