"""The pool of connections to a provider, and what its errors mean.

pyqwest does TLS and HTTP outside Python. It speaks HTTP/2 where the server offers it, and opens
another connection when a server's cap on streams is reached. It sends a request again only when
it knows that the server did not take it.
"""

import re

from pyqwest import (
    HTTPTransport,
    Proxy,
    ReadError,
    RemoteProtocolError,
    StreamError,
    StreamErrorCode,
    WriteError,
)

from senate.models.failures import BrokenReplyError, ProviderError, unreachable

NETWORK_ERRORS = (ConnectionError, TimeoutError, ReadError, WriteError, RemoteProtocolError)

# pyqwest takes a proxy from the environment unless it is given one, so this one applies to nothing.
_NO_PROXY = Proxy("http://unused.invalid", no_proxy="*,0.0.0.0/0,::/0")
# A URL's query may hold a key.
_QUOTED_URL = re.compile(r" for url \(\S*\)")


def open_pool(proxy: str | None, *, reuse: bool = True, trust_env: bool = False) -> HTTPTransport:
    """A pool with no cap on connections, no total timeout and no cookies."""
    return HTTPTransport(
        tls_include_system_certs=True,
        proxy=None if trust_env else proxy or _NO_PROXY,
        pool_max_idle_per_host=1 << 30 if reuse else 0,
        use_system_dns=True,
        # A redirect would take the key, and the prompt, to an address that nobody chose.
        follow_redirects=False,
        enable_otel=False,
    )


def connection_failure(error: BaseException) -> ProviderError:
    """Tells a request that the provider never took from one that it may bill."""
    cause = _QUOTED_URL.sub("", str(error))
    is_refused = isinstance(error, StreamError) and error.code == StreamErrorCode.REFUSED_STREAM
    if is_refused or isinstance(error, ConnectionError):
        return unreachable(cause)
    return BrokenReplyError(f"the connection broke: {cause}")
