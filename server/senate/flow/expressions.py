"""CEL expressions: what each may see, and how to compile and evaluate one."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from cel_expr_python import cel
from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import StringValue

from senate.errors import shorten
from senate.flow import cel_tree
from senate.flow.cel_costs import (
    CHEAP_CHARS,
    CHEAP_REGEX_WEIGHT,
    cheap_chars,
    compound_parts,
    explosion,
    regex_weight,
)
from senate.flow.cel_tree import Part, Read, Tree, is_binding, operands
from senate.flow.reading.choices import final_choice
from senate.flow.reading.numbers import final_number

MAX_SOURCE_CHARS = 8192
# How much larger than its inputs a result may be.
MAX_GROWTH = 16 << 20

_EXTENSIONS = ("strings", "optional", "regex", "bindings", "lists")
_EVERYWHERE = {
    "task": "string",
    "vars": "map<string,string>",
    "outputs": "map<string,map<string,dyn>>",
}
_RESULT_TYPES = {"string": str, "bool": bool, "list": list}
_TOO_DEEP = "it is nested too deeply; split it, or name a part with cel.bind"

# What `outputs` holds for each node, with the types that a map cannot state.
_OUTPUT_TYPES = cel_tree.declare_messages(
    "outputs",
    Output={
        "text": (1, "string"),
        "data": (2, ".google.protobuf.Value"),
        "truncated": (3, "bool"),
        "vote": (4, "Vote"),
    },
    Vote={"winner": (1, "string"), "tally": (2, ".google.protobuf.Struct"), "tied": (3, "bool")},
)
OUTPUT_FIELDS = tuple(_OUTPUT_TYPES["Output"].DESCRIPTOR.fields_by_name)
VOTE_FIELDS = tuple(_OUTPUT_TYPES["Vote"].DESCRIPTOR.fields_by_name)


class ExpressionError(Exception):
    pass


class Signature(NamedTuple):
    """What an expression gives, and what it sees besides `task`, `vars` and `outputs`."""

    gives: str
    sees: tuple[tuple[str, str], ...]


def signature(gives: str, **sees: str) -> Signature:
    return Signature(gives, tuple(sees.items()))


INPUT = signature("string", input="string", data="dyn")
TEXT = signature("string", text="string", data="dyn")


@dataclass(frozen=True, slots=True)
class Expression:
    """What is known of an expression before it is evaluated."""

    reads: tuple[Read, ...]
    # By variable: how often it is read.
    names: Mapping[str, int]
    # The nodes that it reads by a literal name, and whether it reads `outputs` in any other way.
    output_names: frozenset[str]
    reads_any_output: bool
    # It asks somewhere whether a key exists.
    tests_presence: bool
    # It is sure to be quick if it reads less than this.
    cheap_chars: float

    def is_cheap(self, variables: Mapping[str, Any]) -> bool:
        read = (self.names.get(n, 0) * _size(value, CHEAP_CHARS) for n, value in variables.items())
        return sum(read) < self.cheap_chars

    def output_fields(self, name: str) -> set[str]:
        """The fields of `outputs[name]` that it may read."""
        fields: set[str] = set()
        for read in self.reads:
            is_ours = read.path[:2] in (("outputs",), ("outputs", name))
            if is_ours and not (read.is_test and len(read.path) == 2):
                fields.update(read.path[2:3] or OUTPUT_FIELDS)
        return fields.intersection(OUTPUT_FIELDS)


@functools.lru_cache(maxsize=4096)
def parse(source: str) -> Expression:
    if len(source) > MAX_SOURCE_CHARS:
        raise ExpressionError(
            f"an expression may have {MAX_SOURCE_CHARS:,} characters; put long text in `vars`"
        )
    root = Part(_parsed(source).root)
    parts = compound_parts(root)
    if problem := explosion(parts):
        raise ExpressionError(problem)
    reads = tuple(cel_tree.reads(root))
    outputs = [read.path for read in reads if read.path[0] == "outputs"]
    return Expression(
        reads=reads,
        names=Counter(read.path[0] for read in reads),
        output_names=frozenset(path[1] for path in outputs if len(path) > 1),
        reads_any_output=("outputs",) in outputs,
        tests_presence=any(read.is_test for read in reads)
        or any(part.expr.call.function == "@in" for part in parts),
        cheap_chars=cheap_chars(parts, len(source)),
    )


@functools.lru_cache(maxsize=4096)
def check_expression(source: str, shape: Signature) -> Expression:
    expression = parse(source)
    declared = {**dict(shape.sees), **_EVERYWHERE}
    try:
        program = _compile(_environment(tuple(declared.items())), source)
    except ExpressionError as error:
        raise ExpressionError(f"{error} (this expression sees {', '.join(declared)})") from None
    _require_type(program, shape.gives)
    if not expression.cheap_chars:
        _program(source)  # A loop nests deeper there than in the source.
    return expression


def refuse_sure_failure(source: str, gives: str) -> None:
    """Raise if a well-typed expression has a part that fails whatever the variables hold."""
    expression = parse(source)
    outputs = [read for read in expression.reads if read.path[0] == "outputs"]
    # The checker would refuse `outputs.a.text != null`, which runs well.
    if outputs and "null" not in source and all(map(_ends_in_a_plain_value, outputs)):
        typed = f"map<string,{_OUTPUT_TYPES['Output'].DESCRIPTOR.full_name}>"
        declared = dict.fromkeys(sorted(expression.names), "dyn") | {"outputs": typed}
        _require_type(_compile(_environment(tuple(declared.items())), source), gives)
    tree = _mended(source)
    for constant in _constant_parts(Part(tree.root)):
        # In a list, since the library cannot hand back an optional by itself.
        _outcome(_runnable(tree, type(constant)(list={"elements": [constant]})), {})


def evaluate(source: str, shape: Signature, variables: dict[str, Any]) -> Any:
    outcome = _outcome(_program(source), variables)
    gave = outcome.type().name().lower()
    try:
        value = outcome.plain_value()
    except (RuntimeError, ValueError):
        raise ExpressionError(f"it gave a {gave} that holds an optional; use .orValue()") from None
    if not isinstance(value, _RESULT_TYPES[shape.gives]):
        raise ExpressionError(f"must give a {shape.gives}, and gave {gave}")
    size = _size(value, 1 << 30)
    if size > MAX_GROWTH and size > MAX_GROWTH + _size(variables, size):
        raise ExpressionError(f"its result is over {MAX_GROWTH >> 20} MiB larger than its inputs")
    return value


# Judging an expression before it runs.


def _ends_in_a_plain_value(read: Read) -> bool:
    """Whether it means the same if an output is a message, which cannot be used as a map."""
    return read.dotted and len(read.path) > (3 if read.path[2:3] == ("vote",) else 2)


def _constant_parts(root: Part) -> Iterator[cel_tree.Expr]:
    """The quick parts that need no variable: constants that matter, and each regex on no text."""
    weight = 0.0
    for part in compound_parts(root):
        if not (own := regex_weight(part.expr.call)) or weight + own > CHEAP_REGEX_WEIGHT:
            continue
        weight += own
        probe = type(part.expr)()
        probe.CopyFrom(part.expr)
        subject, _, *rest = operands(probe.call)
        if all(each.HasField("constant") for each in rest):
            subject.Clear()
            subject.constant.string = ""
            yield probe
    pending = [root]
    while pending:
        part = pending.pop()
        if any(each.expr.HasField("ident") for each in part.walk()):
            pending += (child for child in part.children() if child.vital)
        elif part.expr.HasField("call") and cheap_chars(compound_parts(part), MAX_SOURCE_CHARS):
            yield part.expr


def _require_type(program: cel.Expression, wanted: str) -> None:
    gives = program.return_type().name().lower()
    if not gives.startswith((wanted, "dyn")):
        hint = "; end it with .orValue(...)" if gives.startswith("optional") else ""
        raise ExpressionError(f"must give a {wanted}, and gives {gives}{hint}")


# Working with the library.


@functools.lru_cache(maxsize=256)
def _environment(variables: tuple[tuple[str, str], ...], *, runs: bool = False) -> cel.Env:
    string, dyn = cel.Type.STRING, cel.Type.DYN

    def declare(name: str, function: Callable[..., Any], *shapes: list[cel.Type]) -> Any:
        # A function that is declared to give a string cannot give `_guard`'s.
        gives = dyn if runs else string
        overloads = [
            cel.Overload(f"{name}_{at}", gives, shape, False, lambda *a: _guard(function(*a)))
            for at, shape in enumerate(shapes)
        ]
        return cel.FunctionDecl(name, overloads)

    functions = [
        declare("finalChoice", _final_choice, [string, cel.Type.List(string)]),
        declare("finalNumber", final_number, [string]),
    ]
    if runs:
        functions += [
            declare("@inOrder", _in_order, [cel.Type.LIST], [cel.Type.MAP]),
            declare("@substring", _substring, [string, cel.Type.INT, cel.Type.INT]),
        ]
    extensions = ", ".join(f"{{name: {name}}}" for name in _EXTENSIONS)
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(f"extensions: [{extensions}]"),
        variables={name: cel.Type(kind) for name, kind in variables},
        functions=functions,
    )


def _compile(environment: cel.Env, source: str, *, checked: bool = True) -> cel.Expression:
    try:
        return environment.compile(source, disable_check=not checked)
    except RuntimeError as error:
        raise ExpressionError(_message(str(error))) from None


@functools.lru_cache(maxsize=4096)
def _program(source: str) -> cel.Expression:
    return _runnable(_mended(source))


def _runnable(tree: Tree, root: cel_tree.Expr = None) -> cel.Expression:
    """It runs untyped, because a variable that is declared a string cannot take `_guard`'s."""
    try:
        return _environment((), runs=True).deserialize(tree.serialize(root))
    except (RuntimeError, DecodeError):
        raise ExpressionError(_TOO_DEEP) from None


def _parsed(source: str) -> Tree:
    try:
        return Tree(_compile(_environment(()), source, checked=False).serialize())
    except DecodeError:
        raise ExpressionError(_TOO_DEEP) from None


def _mended(source: str) -> Tree:
    """The tree to run, in which two things that the library does are done by us instead."""
    tree = _parsed(source)
    for expr, _, _ in reversed(compound_parts(Part(tree.root))):
        # It walks a map in an order that differs by process, and a replay needs the same one.
        if expr.loop.start.HasField("list") and not is_binding(expr.loop):
            _become_call(expr.loop.range, "@inOrder", [expr.loop.range])
        # It refuses a substring that reaches the end of its string.
        elif expr.call.function == "substring" and len(expr.call.args) == 2:
            _become_call(expr, "@substring", operands(expr.call))
    return tree


def _become_call(expr: cel_tree.Expr, function: str, arguments: list[cel_tree.Expr]) -> None:
    call = type(expr)(call={"function": function, "args": arguments})
    expr.CopyFrom(call)


def _outcome(program: cel.Expression, variables: Mapping[str, Any]) -> cel.Value:
    try:
        outcome = program.eval(data={name: _guard(value) for name, value in variables.items()})
        problem = outcome.plain_value() if outcome.type() == cel.Type.ERROR else None
    except (RuntimeError, ValueError) as error:
        problem = str(error)
    if problem is not None:
        raise ExpressionError(_message(str(problem)))
    return outcome


def _final_choice(text: str, choices: list[Any]) -> str:
    if not all(isinstance(choice, str) for choice in choices):
        raise ValueError("finalChoice takes a list of strings")
    return final_choice(text, choices)


def _substring(text: str, start: int, end: int) -> str:
    if not 0 <= start <= end <= len(text):
        raise ValueError(f"substring({start}, {end}) is out of range for {len(text)} characters")
    return text[start:end]


def _in_order(items: list[Any] | dict[Any, Any]) -> Any:
    if isinstance(items, dict):
        items = sorted(items, key=lambda key: (isinstance(key, str), key))
    return _guard(items)


def _guard(value: Any) -> Any:
    """The library cuts a Python string at NUL, and takes protobuf's wrapper of it whole."""
    if isinstance(value, str):
        return StringValue(value=value) if "\0" in value else value
    if isinstance(value, list):
        return [_guard(item) for item in value]
    if isinstance(value, dict):
        return {_guard_key(key): _guard(item) for key, item in value.items()}
    # It would refuse all of a document for one such number.
    return str(value) if isinstance(value, int) and not -(1 << 63) <= value < 1 << 64 else value


def _guard_key(key: Any) -> Any:
    return key.replace("\0", "\ufffd") if isinstance(key, str) else key


def _size(value: Any, enough: int) -> int:
    """About how many bytes a value takes. The count stops once it passes `enough`."""
    size = 0
    pending = [value]
    while pending and size <= enough:
        item = pending.pop()
        size += 16
        if isinstance(item, str | bytes):
            size += len(item)
        elif isinstance(item, list):
            pending += item
        elif isinstance(item, dict):
            pending += [*item, *item.values()]
    return size


def _message(text: str) -> str:
    noise = r"^[A-Z_]+: |ERROR: <input>:| \[[A-Z_]+\]$| \(in container ''\)"
    if text.startswith("Unimplemented type"):
        return "it gave an optional; end it with .orValue(...)"
    return shorten(re.sub(noise, "", text.splitlines()[0]), 300)
