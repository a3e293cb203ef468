"""A graph in which each node starts the moment that its own parents have ended."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

from senate import v1 as pb
from senate.engine.results import Answer, Answers, Result, result_sections, sections
from senate.engine.scope import Scope, Task
from senate.errors import NodeError, quote, shorten
from senate.flow import expressions
from senate.flow.check import Check
from senate.flow.planning import Link, Plan
from senate.fork import Fork

CONDITION = expressions.signature("bool", text="string", data="dyn")
MAX_EDGES = 100_000


async def run(spec: pb.Dag, _: str, scope: Scope) -> pb.Output:
    async with Fork() as fork:
        walk = _Walk(spec, scope, fork)
        walk.start_ready_nodes()
    scope.keep(*sorted(walk.results.values(), key=lambda result: walk.ranks[result.name]))
    ends = [walk.results[name] for name in ([spec.result] if spec.result else walk.ends)]
    return ends[0].output if len(ends) == 1 else result_sections(ends)


class _Walk:
    def __init__(self, spec: pb.Dag, scope: Scope, fork: Fork) -> None:
        self.results: dict[str, Result] = {}
        # The nodes that were started, and have no successor that was.
        self.ends: set[str] = set()
        # By node: its depth and its declared position. Of two outputs of a name, the later wins.
        self.ranks = {node.name: (0, at) for at, node in enumerate(spec.nodes)}
        self._result = spec.result
        self._scope = scope
        self._fork = fork
        self._undecided = {node.name: node for node in spec.nodes}
        self._incoming: dict[str, list[pb.Edge]] = defaultdict(list)
        self._outgoing: dict[str, list[pb.Edge]] = defaultdict(list)
        for edge in spec.edges:
            self._incoming[edge.target].append(edge)
            self._outgoing[edge.source].append(edge)
        # By target, then by source: what each followed edge passes.
        self._passed: dict[str, dict[str, Answer]] = defaultdict(dict)
        # By target: the error of an edge, which counts only if the log has not decided the target.
        self._errors: dict[str, NodeError] = {}
        # By node: the `ended_at` of the node, or of its latest ancestor while it has not ended.
        self._ended_at: dict[str, int] = {}
        # By node, then by the name of an output: which ancestor, or the node itself, gave it last.
        self._givers: dict[str, dict[str, str]] = {}
        self._order = _order(spec)
        self._order.prepare()

    def start_ready_nodes(self) -> None:
        starting = []
        while ready := self._order.get_ready():
            for name in ready:
                if (task := self._decide(name)) is not None:
                    starting.append(task)
        for task in starting:
            name = task.node.name
            is_last = not self._undecided and len(self.ends) == 1
            final = name == self._result if self._result else is_last
            sees, after = self._outputs(name), self._ended_at[name]
            self._fork.start(
                self._run(self._scope.child(task, final=final, sees=sees, after=after))
            )

    def _decide(self, name: str) -> Task | None:
        node, edges = self._undecided.pop(name), self._incoming[name]
        self._inherit(name, [edge.source for edge in edges])
        if not self._runs(node, edges):
            self._scope.skip(Task(node, None))
            if name == self._result:
                raise NodeError(
                    pb.ERROR_REASON_RESULT_SKIPPED,
                    f"{quote(name)} is the result, and it was skipped since its edges were not "
                    "followed; give it one that always is, or leave `result` unset",
                )
            self._order.done(name)
            return None
        self.ends.difference_update(edge.source for edge in edges)
        self.ends.add(name)
        # With nothing passed, it runs because an earlier execution followed an edge to it.
        passed = self._passed[name] or {
            edge.source: self.results[edge.source] for edge in edges if edge.source in self.results
        }
        if len(passed) > 1:
            text = sections((source, answer.text) for source, answer in passed.items())
            return Task(node, Answer(text, truncated=any(a.truncated for a in passed.values())))
        return Task(node, next(iter(passed.values()), self._scope.input))

    def _runs(self, node: pb.Node, edges: list[pb.Edge]) -> bool:
        if (began := self._scope.began(node, after=self._ended_at[node.name])) is not None:
            return began
        if node.name in self._errors:
            raise self._errors[node.name]
        passed = self._passed[node.name]
        lacks_one = any(edge.required and edge.source not in passed for edge in edges)
        return not edges or (bool(passed) and not lacks_one)

    def _inherit(self, name: str, parents: list[str]) -> None:
        depth = max((self.ranks[parent][0] + 1 for parent in parents), default=0)
        self.ranks[name] = (depth, self.ranks[name][1])
        self._ended_at[name] = max((self._ended_at[parent] for parent in parents), default=0)
        givers = self._givers[name] = {}
        for parent in parents:
            for output, giver in self._givers[parent].items():
                givers[output] = max(giver, givers.get(output, giver), key=self.ranks.__getitem__)

    def _outputs(self, name: str) -> Answers:
        givers = self._givers[name].items()
        return {output: self.results[giver].produced[output] for output, giver in givers}

    async def _run(self, child: Scope) -> None:
        result = await child.execute()
        self.results[result.name] = result
        self._givers[result.name] |= dict.fromkeys(result.produced, result.name)
        self._ended_at[result.name] = child.ended_at
        for edge in self._outgoing[result.name]:
            try:
                if (answer := await self._follow(edge, result)) is not None:
                    self._passed[edge.target][result.name] = answer
            except NodeError as error:
                target = self._undecided[edge.target]
                if self._scope.began(target, after=child.ended_at) is None:
                    raise
                self._errors[edge.target] = error
        self._order.done(result.name)
        self.start_ready_nodes()

    async def _follow(self, edge: pb.Edge, source: Result) -> Answer | None:
        if not (edge.condition or edge.transform):
            return source
        sees, evaluate = self._outputs(source.name), self._scope.evaluate
        if edge.condition and not (await evaluate(edge.condition, CONDITION, source, sees)).value:
            return None
        if not edge.transform:
            return source
        text, truncated = await evaluate(edge.transform, expressions.TEXT, source, sees)
        return Answer(text, truncated=truncated)


def _order(spec: pb.Dag) -> TopologicalSorter[str]:
    order: TopologicalSorter[str] = TopologicalSorter({node.name: () for node in spec.nodes})
    for edge in spec.edges:
        order.add(edge.target, edge.source)
    return order


def check(spec: pb.Dag, check: Check) -> None:
    check.at_least("nodes", spec.nodes, 1)
    if len(spec.edges) > MAX_EDGES:
        raise check.stop("edges", f"there may be {MAX_EDGES:,}")
    names = {node.name for node in spec.nodes}
    if spec.result and spec.result not in names:
        hint = check.suggest(spec.result, names)
        check.fault("result", f"no node is named {quote(spec.result)}; {hint}")
    joined = set()
    for at, edge in enumerate(spec.edges):
        own = check.inside(f"edges[{at}]")
        for field, name in (("source", edge.source), ("target", edge.target)):
            if name not in names:
                own.fault(field, f"no node is named {quote(name)}; {check.suggest(name, names)}")
        if (edge.source, edge.target) in joined:
            own.fault("", f"an earlier edge joins {quote(edge.source)} to {quote(edge.target)}")
        joined.add((edge.source, edge.target))
        own.expression("condition", edge.condition, CONDITION)
        own.expression("transform", edge.transform, expressions.TEXT)
    try:
        _order(spec).prepare()
    except CycleError as error:
        cycle = shorten(" -> ".join(error.args[1]), 500)
        check.fault("edges", f"they form a cycle, {cycle}; to repeat work, use a loop")


def plan(spec: pb.Dag, _: pb.RunSpec) -> Plan:
    links = [Link(edge.source, edge.target, edge.condition) for edge in spec.edges]
    return Plan([(node, 1) for node in spec.nodes], links)
