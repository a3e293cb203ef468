"""Tells from its tree what a CEL expression can cost, since the library bounds no work itself."""

import math
import re
from collections.abc import Sequence

from senate.flow.cel_tree import Expr, Part, function_of, is_binding, literal, operands

MAX_MULTIPLYING_CALLS = 16
# Each such map can double the size of a type, and the type checker cannot be interrupted.
MAX_MAPS_WITH_BOUND_KEYS = 8
# An expression that takes linear time, and reads less than this, cannot take long.
CHEAP_CHARS = 256 << 10
# Regexes of this much weight compile in a few milliseconds.
CHEAP_REGEX_WEIGHT = 2000

# Calls whose work or result can be a multiple of their input. So can a loop's.
_MULTIPLYING = {"replace", "join", "format"}
_UNBOUNDED = {*_MULTIPLYING, "regex.replace", "extractAll", "range", "distinct", "flatten"}
# These are written in Python, and are far slower than the library's own.
_READERS = {"finalChoice", "finalNumber"}
# These take the product of two lengths at worst.
_SEARCHING = {"contains", "indexOf", "lastIndexOf", "split"}
_REGEX_FUNCTIONS = {"matches", "extract", "extractAll", "regex.replace"}
_REPEAT = re.compile(r"(\)?)\{(?:\d{1,4},)?(\d{1,4}),?\}")


def compound_parts(root: Part) -> list[Part]:
    """Variables, constants and operators are most of a tree, and none of them is costly."""
    return [
        part
        for part in root.walk()
        if part.expr.HasField("loop")
        or part.expr.HasField("map")
        or (part.expr.HasField("call") and not part.expr.call.function.startswith("_"))
    ]


def explosion(parts: Sequence[Part]) -> str | None:
    """Why an expression is too costly even to compile."""
    loops = sum(p.expr.HasField("loop") and not is_binding(p.expr.loop) for p in parts)
    calls = loops + sum(function_of(part.expr.call) in _MULTIPLYING for part in parts)
    if calls > MAX_MULTIPLYING_CALLS:
        return (
            f"an expression may have {MAX_MULTIPLYING_CALLS} loops and calls of "
            f"{', '.join(sorted(_MULTIPLYING))}, and this has {calls}"
        )
    keyed = (part.expr.map.entries for part in parts if part.bound)
    maps = sum(any(not entry.key.HasField("constant") for entry in entries) for entries in keyed)
    if maps > MAX_MAPS_WITH_BOUND_KEYS:
        return (
            f"loops and cel.bind may hold {MAX_MAPS_WITH_BOUND_KEYS} maps with computed keys, "
            f"and these hold {maps}"
        )
    return None


def cheap_chars(parts: Sequence[Part], source_chars: int) -> float:
    """How much an expression may read and be sure to be quick. 0 if nothing makes that sure."""
    # How many times its input a value can grow to, and the work for each character of that.
    growth, work = 1.0, 1.0
    for expr, _, _ in parts:
        if expr.HasField("loop"):
            if not is_binding(expr.loop):
                return 0
            name, body = expr.loop.accumulator, Part(expr.loop.result).walk()
            uses = sum(part.expr.ident.name == name for part in body)
            growth = min(growth * max(uses, 1), CHEAP_CHARS)
        elif (function := function_of(expr.call)) in _UNBOUNDED:
            return 0
        elif function in _READERS:
            work += 1
        elif function in _SEARCHING:
            needle = literal(operands(expr.call)[1]) if expr.call.args else None
            work += 8 if needle is None else len(needle) // 256
    weight = sum(regex_weight(part.expr.call) for part in parts)
    if weight > CHEAP_REGEX_WEIGHT:
        return 0
    # RE2 takes its worst case only for regexes that are made to defeat it, and even that is about
    # as quick for eight instructions as the slowest of the other functions is for one character.
    return max(0, CHEAP_CHARS / (growth * (work + weight / 8)) - source_chars)


def regex_weight(call: Expr) -> float:
    """For a call that takes a regex, about how many instructions that compiles to, and else 0.

    RE2 takes time in proportion to this, to compile it and at worst for each character of the text.
    """
    if function_of(call) not in _REGEX_FUNCTIONS:
        return 0
    arguments = operands(call)
    if len(arguments) < 2 or (pattern := literal(arguments[1])) is None:
        return math.inf
    repeats = [(bool(group), int(count) + 1) for group, count in _REPEAT.findall(pattern)]
    copies = max((count for of_group, count in repeats if not of_group), default=1)
    copies *= math.prod(count for of_group, count in repeats if of_group)
    # A Unicode class such as \pL is hundreds of ranges. RE2 refuses over 1,000 copies of anything.
    return (1 + len(pattern) + 1000 * pattern.lower().count(r"\p")) * min(copies, 1000)
