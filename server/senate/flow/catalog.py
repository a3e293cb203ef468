"""The flows and agents that a config file names."""

from senate import v1 as pb
from senate.config import Config, TeamAgent
from senate.errors import ConfigError, quote
from senate.flow.documents import to_message
from senate.heartbit import unknown_key

DEFAULT_FLOW = "default"

_TEAM_KEYS = ("routing", "shared_memory", "allow_shared_write")
_NODE_KEYS = ("input", "output", "limits")


def read_catalog(config: Config) -> dict[str, pb.Node]:
    catalog = {
        name: to_message(flow, pb.Node(), f"flows.{name}.") for name, flow in config.flows.items()
    }
    for at, agent in enumerate(config.agents):
        if agent.name in catalog:
            raise ConfigError(f"agents[{at}].name: another agent or flow is {quote(agent.name)}")
        catalog[agent.name] = _agent(agent, f"agents[{at}].")
    if config.orchestrator and (DEFAULT_FLOW in catalog or not config.agents):
        raise ConfigError(
            "orchestrator: it makes the flow 'default' from [[agents]], so there must be some, and "
            "nothing else of that name"
        )
    if config.agents and DEFAULT_FLOW not in catalog:
        catalog[DEFAULT_FLOW] = _team(config)
    return catalog


def _agent(agent: TeamAgent, where: str) -> pb.Node:
    fields = dict(agent.model_extra or {})
    _refuse_unknown(fields, (*TeamAgent.model_fields, *_NODE_KEYS), where)
    node = to_message(_take(fields, _NODE_KEYS), pb.Node(description=agent.description), where)
    node.agent.CopyFrom(to_message(fields, pb.Agent(), where))
    if agent.provider is not None:
        if node.agent.model:
            raise ConfigError(f"{where}model: set either model or provider")
        node.agent.model = agent.provider.full_name
    return node


def _team(config: Config) -> pb.Node:
    fields, where = dict(config.orchestrator), "orchestrator."
    _refuse_unknown(fields, (*_TEAM_KEYS, *_NODE_KEYS), where)
    node = to_message(_take(fields, _NODE_KEYS), pb.Node(), where)
    node.description = "The team of " + ", ".join(agent.name for agent in config.agents)
    team = node.orchestrator
    team.CopyFrom(to_message(_take(fields, _TEAM_KEYS), pb.Orchestrator(), where))
    team.lead.CopyFrom(to_message(fields, pb.Agent(), where))
    team.members.extend(pb.Node(use=agent.name) for agent in config.agents)
    return node


def _take(fields: dict[str, object], keys: tuple[str, ...]) -> dict[str, object]:
    return {key: fields.pop(key) for key in keys if key in fields}


def _refuse_unknown(fields: dict[str, object], own_keys: tuple[str, ...], where: str) -> None:
    known = [*own_keys, *pb.Agent.DESCRIPTOR.fields_by_name]
    lines = [
        f"{where}{key}: {unknown_key('agents', key, known)}" for key in fields if key not in known
    ]
    servers = fields.get("mcp_servers")
    if isinstance(servers, list) and any("://" in str(server) for server in servers):
        lines.append(f"{where}mcp_servers: takes names, not URLs; put each `url` in [mcp.NAME]")
    if lines:
        raise ConfigError("\n".join(lines))
