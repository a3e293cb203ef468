"""The syntax tree of a CEL expression, and what can be learnt from it without evaluating it.

The library hands a tree out, and takes one back, only as a serialized `cel.expr` message. It ships
no Python classes for those, so the fields that we use are declared here, with the numbers of the
CEL specification's syntax.proto. Protobuf carries the others along unchanged.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory, struct_pb2

Expr: TypeAlias = Any

_PACKAGE = "senate.cel"
_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"string": _Field.TYPE_STRING, "bool": _Field.TYPE_BOOL}


def declare_messages(file_name: str, **messages: Mapping[str, tuple[int, str]]) -> dict[str, Any]:
    """Classes from each field's number and type. A type that ends in "*" is repeated."""
    file = descriptor_pb2.FileDescriptorProto(
        name=f"senate/cel/{file_name}.proto",
        package=_PACKAGE,
        dependency=[struct_pb2.DESCRIPTOR.name],
    )
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            field = message.field.add(name=field_name, number=number)
            field.label = _Field.LABEL_REPEATED if kind.endswith("*") else _Field.LABEL_OPTIONAL
            if kind in _SCALARS:
                field.type = _SCALARS[kind]
            else:
                field.type, field.type_name = _Field.TYPE_MESSAGE, kind.removesuffix("*")
    declared = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    return {
        name: message_factory.GetMessageClass(descriptor)
        for name, descriptor in declared.message_types_by_name.items()
    }


_MESSAGES = declare_messages(
    "syntax",
    ParsedExpr={"expr": (2, "Expr")},
    Expr={
        "constant": (3, "Constant"),
        "ident": (4, "Ident"),
        "select": (5, "Select"),
        "call": (6, "Call"),
        "list": (7, "List"),
        "map": (8, "Map"),
        "loop": (9, "Comprehension"),
    },
    Constant={"string": (6, "string")},
    Ident={"name": (1, "string")},
    Select={"operand": (1, "Expr"), "field": (2, "string"), "test_only": (3, "bool")},
    Call={"target": (1, "Expr"), "function": (2, "string"), "args": (3, "Expr*")},
    List={"elements": (1, "Expr*")},
    Map={"entries": (2, "Entry*")},
    Entry={"key": (3, "Expr"), "value": (4, "Expr")},
    Comprehension={
        "variable": (1, "string"),
        "range": (2, "Expr"),
        "accumulator": (3, "string"),
        "start": (4, "Expr"),
        "condition": (5, "Expr"),
        "step": (6, "Expr"),
        "result": (7, "Expr"),
    },
)

# These operators can give a value although one of their operands is an error.
_FORGIVING = {"_&&_", "_||_", "_?_:_", "or", "orValue"}
_INDEXING = {"_[_]": False, "_[?_]": True, "_?._": True}
# These stand before a function's name, as in `regex.extract`, and are no variables.
_NAMESPACES = {"regex", "lists", "strings", "optional"}
# Nor are the names of types, as in `type(data) == map`.
_TYPES = {"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"}


class Tree:
    """A tree that can be changed and given back to the library."""

    def __init__(self, serialized: bytes) -> None:
        self._envelope = any_pb2.Any.FromString(serialized)
        self._message = _MESSAGES["ParsedExpr"].FromString(self._envelope.value)
        self.root: Expr = self._message.expr

    def serialize(self, root: Expr = None) -> bytes:
        """With `root`, an expression of only that part."""
        message = type(self._message)()
        message.CopyFrom(self._message)
        if root is not None:
            message.expr.CopyFrom(root)
        envelope = any_pb2.Any(type_url=self._envelope.type_url, value=message.SerializeToString())
        return envelope.SerializeToString()


class Part(NamedTuple):
    """A subexpression, and where it stands."""

    expr: Expr
    # If it fails, so does the whole expression, whatever the variables hold.
    vital: bool = True
    # The names that loops and `cel.bind` have bound around it.
    bound: frozenset[str] = frozenset()

    def children(self) -> list["Part"]:
        expr, vital, bound = self
        if expr.HasField("ident") or expr.HasField("constant"):
            return []
        if expr.HasField("select"):
            return [Part(expr.select.operand, vital, bound)]
        if expr.HasField("call"):
            function = expr.call.function
            first_vital = vital and function not in ("_&&_", "_||_")
            rest_vital = vital and function not in _FORGIVING
            return [
                Part(operand, rest_vital if at else first_vital, bound)
                for at, operand in enumerate(operands(expr.call))
            ]
        if expr.HasField("loop"):
            loop = expr.loop
            inside = bound | {loop.variable, loop.accumulator}
            return [
                Part(loop.range, vital, bound),
                Part(loop.start, False, bound),
                Part(loop.condition, False, inside),
                Part(loop.step, False, inside),
                Part(loop.result, vital, bound | {loop.accumulator}),
            ]
        pairs = (each for entry in expr.map.entries for each in (entry.key, entry.value))
        return [Part(each, vital, bound) for each in (*expr.list.elements, *pairs)]

    def walk(self) -> Iterator["Part"]:
        """This part and all below it, parents first."""
        pending = [self]
        while pending:
            yield (part := pending.pop())
            pending += part.children()


def operands(call: Expr) -> list[Expr]:
    """A call's arguments, after its receiver if it has one."""
    has_receiver = call.HasField("target") and not _is_namespaced(call)
    return [call.target, *call.args] if has_receiver else list(call.args)


def function_of(call: Expr) -> str:
    """Its name without a namespace, except that `regex.replace` differs from `replace`."""
    is_regex_replace = call.function == "replace" and _is_namespaced(call)
    return "regex.replace" if is_regex_replace else str(call.function)


def _is_namespaced(call: Expr) -> bool:
    return call.target.ident.name.lstrip(".") in _NAMESPACES


def is_binding(loop: Expr) -> bool:
    """`cel.bind` is written as a loop over nothing, whose accumulator is the bound name."""
    return bool(loop.variable == "#unused")


def literal(expr: Expr) -> str | None:
    return expr.constant.string if expr.constant.HasField("string") else None


class Read(NamedTuple):
    """One use of a variable, such as `outputs.critic.text`."""

    # The variable, then the keys that are written out after it.
    path: tuple[str, ...]
    # How many of them must exist. Those in `has()` or after `.?` need not.
    required: int
    vital: bool
    # Every key after the second is written with a dot.
    dotted: bool
    # It only asks, with `has()`, whether the last key exists.
    is_test: bool


def reads(root: Part) -> Iterator[Read]:
    pending = [root]
    while pending:
        part = pending.pop()
        expr, keys, optional, dotted = part.expr, [], [], []
        while step := _key_taken(expr):
            dotted.append(expr.HasField("select"))
            expr, key, may_lack = step
            keys.append(key)
            optional.append(may_lack)
        if not expr.HasField("ident"):
            pending += reversed(Part(expr, part.vital, part.bound).children())
        elif (name := expr.ident.name) not in part.bound and name not in _TYPES:
            required = 1 + [*reversed(optional), True].index(True)
            path = (name.lstrip("."), *reversed(keys))
            is_test = bool(keys) and part.expr.select.test_only
            yield Read(path, required, part.vital, all(dotted[:-1]), is_test)


def _key_taken(expr: Expr) -> tuple[Expr, str, bool] | None:
    """For `a.b` or `a["b"]`: `a`, the key, and whether it may be missing."""
    if expr.HasField("select"):
        return expr.select.operand, expr.select.field, expr.select.test_only
    if not expr.HasField("call"):
        return None
    call = expr.call
    if call.function in _INDEXING and (key := literal(call.args[1])) is not None:
        return call.args[0], key, _INDEXING[call.function]
    return None
