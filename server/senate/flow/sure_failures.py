"""Finds the expressions that are well typed and yet sure to fail, so that no call is paid for.

Only what is certain is reported. Of a kind of node that is not known here, anything is expected.
"""

import functools
from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from senate import v1 as pb
from senate.errors import Fault, quote, suggest
from senate.flow import expressions
from senate.flow.cel_tree import Read
from senate.flow.expressions import OUTPUT_FIELDS, VOTE_FIELDS, ExpressionError
from senate.flow.outputs import EXPRESSION_FIELDS, expressions_of
from senate.flow.schemas import parse_json
from senate.flow.tree import children, kind_of

# Trying an expression's parts costs as much as compiling it, and holds up other callers.
MAX_CHARS_TRIED = 32 << 10
# Suggesting a name is slow, and a status has room for few faults anyway.
MAX_FAULTS = 10


class Forecast(NamedTuple):
    faults: Sequence[Fault] = ()
    # The variables that a run cannot do without, each with a field that reads it.
    vars_needed: Sequence[tuple[str, str]] = ()


def forecast(root: pb.Node, field: str) -> Forecast:
    """For a flow that has no other fault."""
    everywhere: dict[str, list[_Place]] = {}
    _Place(root, f"{field}.", None, 0, everywhere)
    search = _Search(everywhere)
    for places in everywhere.values():
        for place in places:
            for prefix, message, name in expressions_of(place.node):
                if len(search.faults) < MAX_FAULTS:
                    search.judge(place, f"{place.prefix}{prefix}{name}", message, name)
    return Forecast(search.faults, list(search.vars_needed.items()))


class _Possible(NamedTuple):
    """What the output of a node can hold."""

    vote: bool = True
    # The only keys that its data can have, if a schema says so.
    keys: frozenset[str] | None = None


def _any_of(options: Sequence[_Possible]) -> _Possible:
    keys = [option.keys for option in options if option.keys is not None]
    closed = options and len(keys) == len(options)
    return _Possible(any(o.vote for o in options), frozenset().union(*keys) if closed else None)


class _Place:
    """A node, and where it stands. A set of its children is an integer, with a bit for each."""

    def __init__(
        self,
        node: pb.Node,
        prefix: str,
        parent: "_Place | None",
        position: int,
        everywhere: dict[str, list["_Place"]],
    ) -> None:
        self.node, self.kind, self.prefix = node, kind_of(node), prefix
        self.parent, self.position = parent, position
        everywhere.setdefault(node.name, []).append(self)
        self.children = [
            _Place(child, f"{prefix}{self.kind}.{field}.", self, at, everywhere)
            for at, (field, child) in enumerate(children(node))
        ]

    @functools.cached_property
    def named(self) -> dict[str, "_Place"]:
        return {child.node.name: child for child in self.children}

    @functools.cached_property
    def holders(self) -> dict[str, int]:
        """By name: the children that have it, or have it below them."""
        holders: dict[str, int] = {}
        for child in self.children:
            for name in (child.node.name, *child.holders):
                holders[name] = holders.get(name, 0) | 1 << child.position
        return holders

    @functools.cached_property
    def ancestors_in_dag(self) -> dict[str, int]:
        sources: dict[str, list[str]] = {name: [] for name in self.named}
        for edge in self.node.dag.edges:
            sources[edge.target].append(edge.source)
        ancestors = dict.fromkeys(sources, 0)
        for name in TopologicalSorter(sources).static_order():
            for source in sources[name]:
                ancestors[name] |= ancestors[source] | 1 << self.named[source].position
        return ancestors

    @functools.cached_property
    def conditional_targets(self) -> int:
        targets = {edge.target for edge in self.node.dag.edges if edge.condition}
        return sum(1 << self.named[name].position for name in targets)

    def finished_before(self, child: "_Place") -> int:
        """The children whose outputs one of them may see, the first time that it runs."""
        earlier = (1 << child.position) - 1
        match self.kind:
            case "dag":
                return self.ancestors_in_dag[child.node.name]
            case "debate" | "mixture":
                return earlier if child is self.children[-1] else 0
            case "voting":
                return earlier if self.node.voting.early_stop else 0
            case "sequential":
                return earlier
            case "parallel" | "loop" | "batch" | "orchestrator":
                return 0
        return -1

    def sees(self, name: str, own_children: int) -> bool:
        if self.holders.get(name, 0) & own_children:
            return True
        return self.parent is not None and self.parent.sees(name, self.parent.finished_before(self))

    @functools.cached_property
    def may_never_run(self) -> bool:
        if (parent := self.parent) is None:
            return False
        if parent.kind == "dag":
            way_here = parent.finished_before(self) | 1 << self.position
            return bool(way_here & parent.conditional_targets) or parent.may_never_run
        return parent.kind == "orchestrator" or parent.may_never_run

    @functools.cached_property
    def works_out(self) -> _Possible:
        """What it gives before its `output` expression."""
        match self.kind:
            case "agent":
                return _Possible(False, _only_keys(self.node.agent.output_schema))
            case "parallel" | "batch":
                return _Possible(False)
            case "sequential" | "loop" | "debate" | "mixture":
                return self.children[-1].gives
            case "voting":
                return _any_of([voter.gives for voter in self.children])._replace(vote=True)
            case "dag" if self.node.dag.result:
                return self.named[self.node.dag.result].gives
            case "dag" | "orchestrator":
                return _Possible(any(child.gives.vote for child in self.children))
        return _Possible()

    @property
    def gives(self) -> _Possible:
        return self.works_out._replace(keys=None) if self.node.output else self.works_out

    @property
    def is_given(self) -> _Possible:
        if self.parent and self.parent.kind == "sequential" and self.position:
            return self.parent.children[self.position - 1].gives
        return _Possible()

    def view(self, message: Any, field: str) -> tuple[_Possible, int]:
        """For one of its expressions: whose `data` that sees, and which children have finished."""
        match field:
            case "input":
                return self.is_given, 0
            case "items":
                return _Possible() if self.node.input else self.is_given, 0
            case "condition" | "transform":
                source = self.named[message.source]
                return source.gives, self.finished_before(source) | 1 << source.position
            case "should_stop" if self.kind == "debate":
                return _Possible(), self.finished_before(self.children[-1])
            case "output" | "should_stop" | "vote_extractor":
                return self.works_out, -1
        return _Possible(), -1


def _only_keys(schema: str) -> frozenset[str] | None:
    parsed = parse_json(schema) if schema else {}
    # Beside "$ref", the older drafts ignore every other keyword.
    if parsed.get("additionalProperties") is not False or {"patternProperties", "$ref"} & {*parsed}:
        return None
    return frozenset(parsed.get("properties", ()))


class _Search:
    def __init__(self, everywhere: dict[str, list[_Place]]) -> None:
        self.faults: list[Fault] = []
        self.vars_needed: dict[str, str] = {}
        self._tried: set[str] = set()
        self._chars_tried = 0
        self._output_of = functools.cache(
            lambda name: _any_of([place.gives for place in everywhere[name]])
        )

    def judge(self, place: _Place, path: str, message: Any, field: str) -> None:
        source = getattr(message, field)
        expression = expressions.parse(source)
        subject, finished = place.view(message, field)
        problems = (
            problem
            for read in expression.reads
            for problem in self._problems(read, expression, subject, place, finished)
        )
        if problem := next(problems, None) or self._try_parts(source, EXPRESSION_FIELDS[field]):
            self.faults.append(Fault(path, problem))
        optional = field == "tie_breaker" or (field == "transform" and message.condition)
        runs_for = place.named[message.source] if isinstance(message, pb.Edge) else place
        for read in expression.reads:
            needed = read.path[0] == "vars" and read.vital and read.required > 1
            if needed and not (optional or runs_for.may_never_run):
                self.vars_needed.setdefault(read.path[1], path)

    def _problems(
        self,
        read: Read,
        expression: expressions.Expression,
        subject: _Possible,
        place: _Place,
        finished: int,
    ) -> Iterator[str]:
        match read.path:
            case ("outputs", name, *keys):
                subject = self._output_of(name)
                yield from _missing_fields(name, keys, subject)
                if read.vital and read.required > 1 and not place.sees(name, finished):
                    yield (
                        f"{quote(name)} has not finished when this is first evaluated; read a node "
                        "that comes earlier, or test for it with has() or .?"
                    )
                data_at = 2
            case _:
                data_at = 0
        match read.path[data_at : read.required]:
            case ("data", key, *_) if subject.keys is not None and key not in subject.keys:
                if read.vital or not expression.tests_presence:
                    hint = suggest(key, subject.keys)
                    yield f"output_schema allows the data no key {quote(key)}; {hint}"

    def _try_parts(self, source: str, gives: str) -> str | None:
        if source in self._tried or self._chars_tried >= MAX_CHARS_TRIED:
            return None
        self._tried.add(source)
        # Even a short one may have a regex that takes a while to compile.
        self._chars_tried += max(len(source), 256)
        try:
            expressions.refuse_sure_failure(source, gives)
        except ExpressionError as error:
            return str(error)
        return None


def _missing_fields(name: str, keys: Sequence[str], output: _Possible) -> Iterator[str]:
    match keys:
        case (field, *_) if field not in OUTPUT_FIELDS:
            yield f"an output has no field {quote(field)}; {suggest(field, OUTPUT_FIELDS)}"
        case ("vote", *_) if not output.vote:
            yield f"{quote(name)} has no `vote`; name a voting node, or one that ends with one"
        case ("vote", field, *_) if field not in VOTE_FIELDS:
            yield f"a vote has no field {quote(field)}; {suggest(field, VOTE_FIELDS)}"
        case ("text" | "truncated" as field, _, *_) | ("vote", "winner" | "tied" as field, _, *_):
            yield f"`{field}` has no fields; JSON is read through `data`"
