"""Finds the `local/` models that the operator has named, since only those may be downloaded."""

from collections.abc import Iterable, Iterator

from senate import v1 as pb
from senate.config import Config, Provider
from senate.flow.tree import children, kind_of

PROVIDER = "local"


def models_in(node: pb.Node) -> Iterator[str]:
    for agent in (node.agent, node.orchestrator.lead):
        yield from (agent.model, *agent.fallback_models)
    if kind_of(node) not in ("", "use"):
        for _, child in children(node):
            yield from models_in(child)


def is_all_local(node: pb.Node) -> bool:
    return all(model.startswith(f"{PROVIDER}/") for model in models_in(node) if model)


def allowing_local(config: Config, models: Iterable[str]) -> Config:
    """The config, with those of these models that are local added to its list."""
    prefix = f"{PROVIDER}/"
    named = {model.removeprefix(prefix) for model in models if model.startswith(prefix)}
    if not named:
        return config
    local = config.providers.get(PROVIDER, Provider())
    local = local.model_copy(update={"models": sorted({*named, *(local.models or ())})})
    return config.model_copy(update={"providers": {**config.providers, PROVIDER: local}})
