"""Builds flows tersely. Each builder gives a plain `Node`.

Keywords are the fields of the pattern's message in flow.proto, or of `Node` itself: `name`,
`description`, `input`, `output` and `limits`.
"""

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, TypeAlias, cast

from senate import v1 as pb

# A JSON Schema, or its text.
Schema: TypeAlias = Mapping[str, Any] | str

_NODE_FIELDS = ("name", "description", "input", "output", "limits")


def agent(
    name: str,
    system_prompt: str = "",
    *,
    output_schema: Schema = "",
    tools: Iterable[pb.Tool | Callable[..., object]] = (),
    extra_json: Mapping[str, Any] | str = "",
    **fields: Any,
) -> pb.Node:
    """A function among `tools` is described as `tool` does it. Pass it to the run as well.

    `output_schema` and `extra_json` are each a mapping, or its JSON text.
    """
    return _node(
        "agent",
        fields,
        name=name,
        system_prompt=system_prompt,
        output_schema=_json(output_schema),
        extra_json=_json(extra_json),
        tools=[each if isinstance(each, pb.Tool) else tool(each) for each in tools],
    )


def tool(
    function: Callable[..., object] | str, description: str = "", parameters: Schema = ""
) -> pb.Tool:
    """Describes a tool by its name, or by a function's name, docstring and type hints."""
    if isinstance(function, str):
        return pb.Tool(name=function, description=description, parameters_schema=_json(parameters))
    if not parameters:
        from pydantic import TypeAdapter  # Slow to import, and most programs never need it.

        parameters = TypeAdapter(cast(Any, function)).json_schema()
    return tool(function.__name__, description or inspect.getdoc(function) or "", parameters)


def use(configured: str, **fields: Any) -> pb.Node:
    """An agent or flow in the server's config."""
    return pb.Node(use=configured, **fields)


def sequential(*steps: pb.Node, **fields: Any) -> pb.Node:
    return _node("sequential", fields, steps=steps)


def parallel(*branches: pb.Node, **fields: Any) -> pb.Node:
    return _node("parallel", fields, branches=branches)


def loop(body: pb.Node, *, max_iterations: int, **fields: Any) -> pb.Node:
    return _node("loop", fields, body=body, max_iterations=max_iterations)


def debate(*debaters: pb.Node, judge: pb.Node, max_rounds: int, **fields: Any) -> pb.Node:
    return _node("debate", fields, debaters=debaters, judge=judge, max_rounds=max_rounds)


def voting(*voters: pb.Node, **fields: Any) -> pb.Node:
    return _node("voting", fields, voters=voters)


def mixture(*proposers: pb.Node, synthesizer: pb.Node, **fields: Any) -> pb.Node:
    return _node("mixture", fields, proposers=proposers, synthesizer=synthesizer)


def dag(*nodes: pb.Node, edges: Iterable[pb.Edge] = (), **fields: Any) -> pb.Node:
    return _node("dag", fields, nodes=nodes, edges=edges)


def edge(source: str, target: str, **fields: Any) -> pb.Edge:
    return pb.Edge(source=source, target=target, **fields)


def batch(node: pb.Node, **fields: Any) -> pb.Node:
    return _node("batch", fields, node=node)


def orchestrator(*members: pb.Node, lead: pb.Node | None = None, **fields: Any) -> pb.Node:
    """`lead` is built with `agent`; its name is not used."""
    if lead is not None and not lead.HasField("agent"):
        raise TypeError("an orchestrator's lead must be an agent")
    return _node("orchestrator", fields, members=members, lead=lead.agent if lead else None)


def limits(
    *,
    max_model_calls: int | None = None,
    max_total_tokens: int | None = None,
    max_cost_usd: float | None = None,
    timeout_seconds: float | None = None,
) -> pb.Limits:
    message = pb.Limits(
        max_model_calls=max_model_calls,
        max_total_tokens=max_total_tokens,
        max_cost_usd=max_cost_usd,
    )
    if timeout_seconds is not None:
        message.timeout.FromTimedelta(timedelta(seconds=timeout_seconds))
    return message


def _node(kind: str, given: Mapping[str, Any], **named: Any) -> pb.Node:
    fields = {**named, **given}
    own: dict[str, Any] = {key: fields.pop(key) for key in _NODE_FIELDS if key in fields}
    own[kind] = fields
    return pb.Node(**own)


def _json(value: Mapping[str, Any] | str) -> str:
    return value if isinstance(value, str) else json.dumps(dict(value), ensure_ascii=False)
