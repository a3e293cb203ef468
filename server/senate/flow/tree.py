"""Walks flows by reflection, so that a new pattern needs no code here."""

import functools
from collections.abc import Iterator
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from senate import v1 as pb

MAX_DEPTH = 32
MAX_NODES = 10_000


def kind_of(node: pb.Node) -> str:
    return node.WhichOneof("kind") or ""


def body_of(node: pb.Node) -> Any:
    """The message of the node's kind, such as its `Voting`."""
    return getattr(node, kind_of(node))


def is_within(path: str, ancestor: str) -> bool:
    """Whether a path is the ancestor's own, or below it."""
    return f"{path}/".startswith(f"{ancestor}/")


def children(node: pb.Node) -> Iterator[tuple[str, pb.Node]]:
    """Each child with its field, such as `voters[0]` or `judge`."""
    body = body_of(node)
    for field in _node_fields(body.DESCRIPTOR):
        if field.is_repeated:
            for at, child in enumerate(getattr(body, field.name)):
                yield f"{field.name}[{at}]", child
        elif body.HasField(field.name):
            yield field.name, getattr(body, field.name)


def descendants(node: pb.Node) -> Iterator[pb.Node]:
    for _, child in children(node):
        yield child
        yield from descendants(child)


@functools.cache
def _node_fields(message: Descriptor) -> list[FieldDescriptor]:
    return [field for field in message.fields if field.message_type is pb.Node.DESCRIPTOR]
