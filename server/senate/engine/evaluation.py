"""Evaluates a flow's expressions on what a node can see."""

from collections.abc import Callable
from typing import Any, NamedTuple

from senate import v1 as pb
from senate.engine import sandbox
from senate.engine.results import Answer, Answers
from senate.errors import NodeError, quote
from senate.flow import expressions
from senate.flow.expressions import ExpressionError, Signature

# The names by which an expression may know its subject, each with the field that it stands for.
_SUBJECT = {"input": "text", "text": "text", "data": "data"}


class Evaluated(NamedTuple):
    value: Any
    # Some text that it read was cut off.
    truncated: bool


async def evaluate(
    source: str,
    shape: Signature,
    subject: Answer,
    variables: dict[str, Any],
    spec: pb.RunSpec,
    visible: Callable[[], Answers],
) -> Evaluated:
    """Only what the expression reads is worked out. `variables` come before the subject's own."""
    try:
        expression = expressions.check_expression(source, shape)
        names = expression.names
        used = {name: value for name, value in variables.items() if name in names}
        of_subject = (names.keys() & _SUBJECT) - used.keys()
        used |= {name: getattr(subject, _SUBJECT[name]) for name in of_subject}
        truncated = subject.truncated and bool(of_subject)
        if "task" in names:
            used["task"] = spec.input
        if "vars" in names:
            used["vars"] = dict(spec.vars)
        if "outputs" in names:
            outputs = used["outputs"] = {}
            for name, answer in visible().items():
                if expression.reads_any_output or name in expression.output_names:
                    fields = expression.output_fields(name)
                    outputs[name] = answer.fields(fields)
                    truncated |= answer.truncated and bool(fields - {"truncated"})
        return Evaluated(await sandbox.evaluate(source, shape, used), truncated)
    except ExpressionError as error:
        message = f"the expression {quote(source)} failed: {error}"
        raise NodeError(pb.ERROR_REASON_EXPRESSION_FAILED, message) from None
