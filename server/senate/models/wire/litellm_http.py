"""Puts litellm's calls on our own connections. Only the litellm transport imports this."""

from typing import Any

import httpx
import litellm
import openai
from litellm.llms.custom_httpx.async_client_cleanup import close_litellm_async_clients
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
from pyqwest.httpx import AsyncPyqwestTransport

from senate.models.failures import BrokenReplyError, ProviderError, unreachable
from senate.models.providers import Endpoint
from senate.models.wire.connections import NETWORK_ERRORS, connection_failure, open_pool

# Our watchdog does the timing. This only displaces litellm's total of ten minutes.
NO_TIMEOUT = 7 * 24 * 3600.0
# These take a client of ours, which follows no redirect and is ours to close.
_TAKE_A_CLIENT = {"anthropic", "bedrock", "gemini", "openai", "vertex_ai"}

litellm.disable_aiohttp_transport = True


class LiteLlmHttp:
    """One provider's connections. `client` is for litellm's argument of that name."""

    def __init__(self, endpoint: Endpoint, family: str, key: str | None) -> None:
        self._http: Any = None
        if family in _TAKE_A_CLIENT:
            transport = AsyncPyqwestTransport(
                open_pool(endpoint.proxy, trust_env=endpoint.base_url is None)
            )
            self._http = AsyncHTTPHandler(NO_TIMEOUT, transport=transport, follow_redirects=False)
        self.client = self._http
        if family == "openai":
            self.client = openai.AsyncOpenAI(
                api_key=key,
                base_url=endpoint.base_url,
                max_retries=0,
                http_client=self._http.client,
            )

    async def close(self) -> None:
        if self._http:
            await self._http.close()
        else:
            await close_litellm_async_clients()  # type: ignore[no-untyped-call]
            # It would hand the closed ones out again.
            litellm.in_memory_llm_clients_cache.flush_cache()  # type: ignore[no-untyped-call]


def network_failure(cause: BaseException) -> ProviderError | None:
    """What one of the causes of litellm's error means, if it came from the network."""
    if isinstance(cause, NETWORK_ERRORS):
        return connection_failure(cause)
    if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
        return unreachable(str(cause))
    if isinstance(cause, httpx.TransportError):
        return BrokenReplyError(f"the connection broke: {cause or type(cause).__name__}")
    return None
