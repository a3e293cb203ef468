"""The pool of connections to a provider.

libcurl does TLS, proxies and HTTP outside Python. It speaks HTTP/2 where the server offers it, and
opens another connection when one has as many streams as the server allows.
"""

import ssl
from collections.abc import Iterable
from typing import Any

import pycurl

from senate.models.wire.sockets import Sockets
from senate.models.wire.transfer import Receiver, StreamLimit, Transfer

_CONNECT_SECONDS = 30
# A server may close an idle connection just as a request sets out on it, so we give it up first.
# Model servers such as vLLM keep one for 5 s, and the load balancers that end TLS for 60 s or more.
_IDLE_SECONDS, _TLS_IDLE_SECONDS = 3, 50


class Pool:
    """Has no cap on connections, no total timeout and no cookies, and follows no redirect.

    `proxy` is a URL, or empty for none. With None, libcurl finds one in the environment.
    """

    def __init__(self, proxy: str | None) -> None:
        self.reuses_connections = True
        self._options = _options(proxy)
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, 1 << 30)
        self._sockets = Sockets(self._multi, self._end_finished)
        self._transfers: dict[pycurl.Curl, Transfer] = {}
        self._spare_handles: list[pycurl.Curl] = []
        self._limit = StreamLimit()

    def close(self) -> None:
        for transfer in list(self._transfers.values()):
            self._end(transfer, "the client was closed")
        self._sockets.close()
        self._multi.close()

    async def send(
        self, method: str, url: str, headers: Iterable[str], body: bytes, receiver: Receiver
    ) -> None:
        """Returns when the reply ends or the receiver has had enough. `headers` are lines.

        If the connection breaks, the receiver gets all that came first, and then `ProviderError`
        is raised. Cancelling resets the stream or closes the connection, so the provider stops.
        """
        handle = self._handle(method, url, headers, body)
        transfer = self._transfers[handle] = Transfer(handle, receiver, self._sockets, self._limit)
        try:
            self._multi.add_handle(handle)
            # libcurl's timer starts all the requests of this turn of the loop in one run. A
            # connection that one of them opens is not ready by then, so the limit still holds.
            self._multi.setopt(pycurl.M_MAX_CONCURRENT_STREAMS, self._limit.now)
            await transfer.ended
        finally:
            if self._transfers.get(handle) is transfer:
                self._remove(transfer)
                self._sockets.run()

    def _handle(self, method: str, url: str, headers: Iterable[str], body: bytes) -> pycurl.Curl:
        if self._spare_handles:
            handle = self._spare_handles.pop()
        else:
            handle = pycurl.Curl()
            for option, value in self._options.items():
                handle.setopt(option, value)
        has_tls = url.startswith("https:")
        handle.setopt(pycurl.URL, url)
        # libcurl would otherwise ask leave to send a large body, which costs a round trip.
        handle.setopt(pycurl.HTTPHEADER, [*headers, "Expect:"])
        handle.setopt(pycurl.POSTFIELDS, body)
        handle.setopt(pycurl.CUSTOMREQUEST, method)
        handle.setopt(pycurl.MAXAGE_CONN, _TLS_IDLE_SECONDS if has_tls else _IDLE_SECONDS)
        handle.setopt(pycurl.FRESH_CONNECT, not self.reuses_connections)
        handle.setopt(pycurl.FORBID_REUSE, not self.reuses_connections)
        return handle

    def _remove(self, transfer: Transfer) -> None:
        del self._transfers[transfer.handle]
        transfer.release()
        self._multi.remove_handle(transfer.handle)
        transfer.clear_handle()
        self._spare_handles.append(transfer.handle)

    def _end_finished(self) -> None:
        _, whole, failed = self._multi.info_read()
        for handle in whole:
            self._end(self._transfers[handle], None)
        for handle, code, message in failed:
            # The server may have lowered its cap.
            self._limit.most_seen = 1
            # Only such messages quote a URL, which may hold a password.
            if message.startswith("Unsupported proxy"):
                message = "the proxy's URL is not valid; mend HTTPS_PROXY or HTTP_PROXY"
            self._end(self._transfers[handle], message or f"libcurl's error {code}")

    def _end(self, transfer: Transfer, cause: str | None) -> None:
        self._remove(transfer)
        transfer.end(cause)


def _options(proxy: str | None) -> dict[int, Any]:
    options: dict[int, Any] = {
        pycurl.ACCEPT_ENCODING: "gzip, deflate",
        pycurl.CONNECTTIMEOUT: _CONNECT_SECONDS,
        pycurl.NOSIGNAL: True,
        pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
        # The least that libcurl takes. It would hold 64 KiB for each call in flight.
        pycurl.UPLOAD_BUFFERSIZE: 16 << 10,
        pycurl.USERAGENT: "senate",
    }
    if proxy is not None:
        options |= {pycurl.PROXY: proxy, pycurl.NOPROXY: ""}
    # The same authorities as Python trusts, which SSL_CERT_FILE and SSL_CERT_DIR choose.
    trusted = ssl.get_default_verify_paths()
    if trusted.cafile:
        options |= {pycurl.CAINFO: trusted.cafile, pycurl.PROXY_CAINFO: trusted.cafile}
    if trusted.capath:
        options |= {pycurl.CAPATH: trusted.capath, pycurl.PROXY_CAPATH: trusted.capath}
    return options
