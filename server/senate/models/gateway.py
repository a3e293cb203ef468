"""The one door to every model."""

import functools
from collections.abc import Mapping, Sequence
from typing import Self

import anyio

from senate import v1 as pb
from senate.config import Config
from senate.errors import NodeError, quote, shorten, suggest
from senate.lazy import with_imports
from senate.models.call import Meter, Prompt, Reply
from senate.models.connection import Connection
from senate.models.extra_parameters import extra_json_fault
from senate.models.providers import LOCAL, find_endpoints
from senate.models.route import Route

# Callers choose the names, so what is kept for each must have a bound.
_MOST_ROUTES = 1024


class Models:
    """Every provider and model of this server.

    Making one raises `ConfigError` for a config that cannot work; a missing key is only a `fault`.
    The checks of a name may need a price list, so call them inside `with_imports`.
    """

    def __init__(self, config: Config, environ: Mapping[str, str]) -> None:
        endpoints = find_endpoints(config, environ)
        self._connections = {name: Connection(endpoint) for name, endpoint in endpoints.items()}
        self._route = functools.lru_cache(_MOST_ROUTES)(self._find_route)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True):
            for connection in self._connections.values():
                await connection.close()

    def fault(self, name: str) -> str | None:
        """Why a caller may not use this "provider/model", with the remedy; or None."""
        try:
            self._route(name)
        except NodeError as error:
            return str(error)
        return None

    def is_priced(self, name: str) -> bool:
        return self.fault(name) is None and self._route(name).pricing.has_price()

    def extra_json_fault(self, name: str, text: str) -> str | None:
        """Why a model that may be used cannot be sent these parameters; or None."""
        return extra_json_fault(text, self._route(name).profile.extra_parameters, name)

    async def complete(self, names: Sequence[str], prompt: Prompt, meter: Meter) -> Reply:
        """Asks the first model, and each of the others when the one before has failed for good."""
        # A run that outlived a restart may name a model that has since lost its key.
        usable = await with_imports(lambda: [n for n in names if not self.fault(n)] or names[:1])
        errors: list[NodeError] = []
        for position, name in enumerate(usable, 1):
            outcome = await self._route(name).call(
                prompt, meter, has_fallback=position < len(usable)
            )
            if isinstance(outcome, Reply):
                return outcome
            errors.append(outcome)
        *earlier, last = errors
        before = [f"Before that, {shorten(str(error), 300)}" for error in reversed(earlier)]
        raise NodeError(last.reason, " ".join([str(last), *before]))

    def _find_route(self, name: str) -> Route:
        provider, _, model = name.partition("/")
        connection = self._connections.get(provider)
        if not model:
            fault: str | None = f"write {quote(name)} as provider/model, such as openai/gpt-5.6"
        elif connection is None:
            fault = f"there is no provider {quote(provider)}; {self._nearest(provider)}"
        elif (fault := connection.endpoint.model_fault(model)) is None:
            return Route(connection, model)
        raise NodeError(pb.ERROR_REASON_PROVIDER_REJECTED, fault or "")

    def _nearest(self, provider: str) -> str:
        endpoints = [connection.endpoint for connection in self._connections.values()]
        names = [e.name for e in endpoints if not e.fault and (e.named or e.name != LOCAL)]
        add = "add it under [providers] in the server's config"
        return f"{add}, or {suggest(provider, names)}" if names else add
