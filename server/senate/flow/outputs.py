"""Finds a flow's expressions, and the nodes whose outputs must be kept for them."""

from collections.abc import Callable, Iterator

from google.protobuf.message import Message

from senate import v1 as pb
from senate.flow.expressions import ExpressionError, parse
from senate.flow.tree import body_of, descendants, kind_of

# By name: the fields that hold an expression, and what that must give.
EXPRESSION_FIELDS = {
    "input": "string",
    "output": "string",
    "should_stop": "bool",
    "vote_extractor": "string",
    "tie_breaker": "string",
    "condition": "bool",
    "transform": "string",
    "items": "list",
}


def expressions_of(node: pb.Node) -> Iterator[tuple[str, Message, str]]:
    """The node's own expressions: the path to the message that has one, that message, its field."""
    kind, body = kind_of(node), body_of(node)
    edges = ((f"dag.edges[{at}].", edge) for at, edge in enumerate(node.dag.edges))
    for prefix, message in (("", node), (f"{kind}.", body), *edges):
        for field, _ in message.ListFields():
            if field.name in EXPRESSION_FIELDS:
                yield prefix, message, field.name


def depends_only_on_text(node: pb.Node) -> bool:
    """Whether the text that it begins with is all that it takes from the nodes before it."""
    for each in (node, *descendants(node)):
        for _, message, field in expressions_of(each):
            if message is node and field == "input":
                continue
            # A search for the words errs on the safe side, and needs no valid expression.
            source = getattr(message, field)
            if "outputs" in source or (field in ("input", "items") and "data" in source):
                return False
    return True


def outputs_to_keep(root: pb.Node) -> Callable[[str], bool]:
    """Tells the names whose outputs some expression in a flow may read."""
    if b"outputs" not in root.SerializeToString():
        return lambda _: False
    names: set[str] = set()
    for node in (root, *descendants(root)):
        for _, message, field in expressions_of(node):
            try:
                expression = parse(getattr(message, field))
            except ExpressionError:
                continue  # An earlier release accepted it. It will fail its own node.
            if expression.reads_any_output:
                return lambda _: True
            names |= expression.output_names
    return names.__contains__
