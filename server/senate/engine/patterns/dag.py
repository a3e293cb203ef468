"""A graph in which each node starts the moment that its own parents have ended."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

from senate import v1 as pb
from senate.engine.results import Answers, Result, result_sections, sections
from senate.engine.scope import Scope, Task
from senate.errors import quote, shorten
from senate.flow import expressions
from senate.flow.check import Check
from senate.flow.planning import Link, Plan
from senate.fork import Fork

CONDITION = expressions.signature("bool", text="string", data="dyn")
MAX_EDGES = 100_000


async def run(spec: pb.Dag, text: str, scope: Scope) -> pb.Output:
    async with Fork() as fork:
        walk = _Walk(spec, text, scope, fork)
        walk.start_ready_nodes()
    scope.keep(*sorted(walk.results.values(), key=lambda result: walk.ranks[result.name]))
    ends = [walk.results[name] for name in walk.ends]
    return ends[0].output if len(ends) == 1 else pb.Output(text=result_sections(ends))


class _Walk:
    def __init__(self, spec: pb.Dag, text: str, scope: Scope, fork: Fork) -> None:
        self.results: dict[str, Result] = {}
        # The nodes that were started, and have no successor that was.
        self.ends: set[str] = set()
        # By node: its depth and its declared position. Of two outputs of a name, the later wins.
        self.ranks = {node.name: (0, at) for at, node in enumerate(spec.nodes)}
        self._text = text
        self._scope = scope
        self._fork = fork
        self._undecided = {node.name: node for node in spec.nodes}
        self._incoming: dict[str, list[pb.Edge]] = defaultdict(list)
        self._outgoing: dict[str, list[pb.Edge]] = defaultdict(list)
        for edge in spec.edges:
            self._incoming[edge.target].append(edge)
            self._outgoing[edge.source].append(edge)
        # By target, then by source: what each followed edge passes.
        self._passed: dict[str, dict[str, str]] = defaultdict(dict)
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
            final = not self._undecided and len(self.ends) == 1
            child = self._scope.child(task, final=final, sees=self._outputs(task.node.name))
            self._fork.start(self._run(child))

    def _decide(self, name: str) -> Task | None:
        node, edges, passed = self._undecided.pop(name), self._incoming[name], self._passed[name]
        self._inherit(name, [edge.source for edge in edges])
        if edges and (not passed or any(e.required and e.source not in passed for e in edges)):
            self._scope.skip(Task(node, ""))
            self._order.done(name)
            return None
        self.ends.difference_update(edge.source for edge in edges)
        self.ends.add(name)
        if len(passed) > 1:
            return Task(node, sections(passed.items()))
        return Task(node, next(iter(passed.values()), self._text))

    def _inherit(self, name: str, parents: list[str]) -> None:
        depth = max((self.ranks[parent][0] + 1 for parent in parents), default=0)
        self.ranks[name] = (depth, self.ranks[name][1])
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
        for edge in self._outgoing[result.name]:
            if (text := await self._follow(edge, result)) is not None:
                self._passed[edge.target][result.name] = text
        self._order.done(result.name)
        self.start_ready_nodes()

    async def _follow(self, edge: pb.Edge, source: Result) -> str | None:
        if not (edge.condition or edge.transform):
            return source.text
        sees, variables = self._outputs(source.name), source.variables()
        evaluate = self._scope.evaluate
        if edge.condition and not await evaluate(edge.condition, CONDITION, sees, **variables):
            return None
        if not edge.transform:
            return source.text
        text: str = await evaluate(edge.transform, expressions.TEXT, sees, **variables)
        return text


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
