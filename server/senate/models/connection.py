"""What all calls to one provider share."""

import functools

from senate.errors import NodeError, shorten
from senate.lazy import imported, with_imports
from senate.models.failures import ProviderError
from senate.models.pacing import Pacer
from senate.models.providers import Endpoint
from senate.models.seam import Transport
from senate.models.text import Redactor, clean

# Leaves room for the remedy, and for other models' errors, within a `NodeError`.
_MAX_CAUSE_CHARS = 1200


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.pacer = Pacer(endpoint.settings)
        self._transport: Transport | None = None

    async def transport(self) -> Transport:
        if self._transport is None:
            name = f"senate.models.transports.{self.endpoint.transport}"
            module = await with_imports(lambda: imported(name))
            self._transport = self._transport or module.connect(self.endpoint)
        return self._transport

    async def close(self) -> None:
        transport, self._transport = self._transport, None
        if transport:
            await transport.close()

    def explain(self, name: str, failure: ProviderError) -> NodeError:
        """The failure in words that are safe to store and to show."""
        cause = shorten(self._redact(clean(str(failure))), _MAX_CAUSE_CHARS).rstrip(". ")
        wait = f"It asks for a wait of {failure.retry_after:g} s." if failure.retry_after else ""
        sentences = f"{name}: {cause}.", wait, failure.remedy
        return NodeError(failure.reason, " ".join(filter(None, sentences)))

    @functools.cached_property
    def _redact(self) -> Redactor:
        return Redactor(self.endpoint.secrets)
