"""Shared outbound HTTP transport, which follows no redirects.

Rejects non-public IP addresses at connect time unless `trusted` is true.
"""

import asyncio
import errno
import socket
import ssl
import urllib.request
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from weakref import WeakKeyDictionary

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from workspace.connections.ip_addresses import is_public_ip
from workspace.llm.types import Failure

CONNECT_TIMEOUT_SECONDS = 15.0
# For requests sent directly to a transport. The caller enforces the idle timeout.
CONNECT_TIMEOUT_EXTENSIONS = {"timeout": {"connect": CONNECT_TIMEOUT_SECONDS}}
# httpx-aiohttp propagates some aiohttp errors unwrapped, such as for a non-HTTP response.
TRANSPORT_ERRORS = (httpx.HTTPError, httpx.InvalidURL, aiohttp.ClientError, TimeoutError)
_NON_PUBLIC_ADDRESS = "not a public address"
_DEFAULT_HEADERS = {"user-agent": "sidecall", "accept": "*/*", "accept-encoding": "identity"}

_transports: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[bool, "_SharedTransport"]] = (
    WeakKeyDictionary()
)
_parse_url = lru_cache(256)(httpx.URL)
_response_body: ContextVar[aiohttp.StreamReader] = ContextVar("body")


@cache
def get_tls_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _create_public_socket(target: aiohttp.AddrInfoType) -> socket.socket:
    # Check the resolved address immediately before connecting, to prevent DNS rebinding.
    family, kind, protocol, _, address = target
    if not is_public_ip(str(address[0])):
        raise OSError(errno.EACCES, _NON_PUBLIC_ADDRESS)
    return socket.socket(family, kind, protocol)


async def _capture_body(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    response = await send(request)
    _response_body.set(response.content)
    return response


def get_chunk_reader(response: httpx.Response) -> Callable[[], Awaitable[bytes]]:
    """Return a function that reads the available bytes of `response`, or `b""` at EOF."""
    if "body" in response.extensions and "content-encoding" not in response.headers:
        # httpx's layers of iterators cost more for each chunk than decoding it does.
        body: aiohttp.StreamReader = response.extensions["body"]
        return body.readany
    return partial(anext, response.aiter_bytes(), b"")


class _SharedTransport(httpx.AsyncBaseTransport):
    def __init__(self, trusted: bool) -> None:
        connector = aiohttp.TCPConnector(
            limit=0,  # concurrency is limited per configured connection
            ssl=get_tls_context(),
            socket_factory=None if trusted else _create_public_socket,
        )
        # All users share this session, so it must not store cookies.
        session = aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), middlewares=[_capture_body]
        )
        self.direct = AiohttpTransport(verify=get_tls_context(), client=session)
        # A proxy hides the target IP address from the check, so untrusted requests bypass it.
        proxy = urllib.request.getproxies().get("https") if trusted else None
        self.proxied = proxy and AiohttpTransport(
            verify=get_tls_context(), client=session, proxy=httpx.Proxy(proxy)
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url, transport = request.url, self.direct
        if self.proxied and url.scheme == "https" and not urllib.request.proxy_bypass(url.host):
            transport = self.proxied
        response = await transport.handle_async_request(request)
        response.extensions["body"] = _response_body.get()
        return response

    async def aclose(self) -> None:
        await self.direct.aclose()


def get_transport(trusted: bool) -> httpx.AsyncBaseTransport:
    """Return this event loop's transport. Unless `trusted`, it connects only to public IPs."""
    transports = _transports.setdefault(asyncio.get_running_loop(), {})
    if trusted not in transports:
        transports[trusted] = _SharedTransport(trusted)
    return transports[trusted]


def create_client(trusted: bool) -> httpx.AsyncClient:
    """Create a client for one request. It needs no closing: the transport owns the sockets."""
    timeout = httpx.Timeout(60, connect=CONNECT_TIMEOUT_SECONDS)
    return httpx.AsyncClient(
        transport=get_transport(trusted), timeout=timeout, headers=_DEFAULT_HEADERS, trust_env=False
    )


def build_post_request(url: str, headers: Mapping[str, str], body: bytes) -> httpx.Request:
    """Build a request for a transport. A client's cookie and redirect handling adds 10% CPU."""
    merged_headers = _DEFAULT_HEADERS | {name.lower(): value for name, value in headers.items()}
    return httpx.Request(
        "POST",
        _parse_url(url),
        headers=merged_headers,
        content=body,
        extensions=CONNECT_TIMEOUT_EXTENSIONS,
    )


async def close_transports() -> None:
    for transport in _transports.pop(asyncio.get_running_loop(), {}).values():
        await transport.aclose()


def convert_transport_error(error: Exception, *, has_response: bool = False) -> Failure:
    """Convert one of `TRANSPORT_ERRORS`. Messages omit the URL: the connection may be shared."""
    cause = error.__cause__ or error
    if isinstance(cause, aiohttp.ClientConnectorError) and _NON_PUBLIC_ADDRESS in str(
        cause.os_error
    ):
        return Failure(
            "setup",
            "The host's IP is loopback, private or link-local, which the operator has not allowed.",
        )
    if isinstance(error, httpx.ConnectTimeout):
        return Failure(
            "connection",
            f"The connection attempt timed out after {CONNECT_TIMEOUT_SECONDS:g} seconds.",
        )
    if isinstance(error, httpx.TimeoutException | TimeoutError):
        return Failure("timeout", "The request timed out while waiting for data from the server.")
    if isinstance(error, httpx.DecodingError | aiohttp.ClientResponseError):
        return Failure("bad_reply", "The server's response is not valid HTTP.")
    if has_response:
        return Failure("cut", "The connection closed before the response was complete.")
    if isinstance(error, httpx.InvalidURL | httpx.UnsupportedProtocol):
        return Failure("setup", "The connection's URL is not a valid http or https URL.")
    if isinstance(cause, aiohttp.ClientSSLError):
        return Failure("setup", "The server's TLS certificate or handshake was not accepted.")
    if isinstance(cause, aiohttp.ClientConnectorDNSError):
        return Failure("connection", "DNS lookup of the server's hostname failed. Check the URL.")
    if isinstance(cause, aiohttp.ClientConnectorError):
        refused = isinstance(cause.os_error, ConnectionRefusedError)
        reason = "The connection was refused" if refused else "The server could not be reached"
        return Failure("connection", f"{reason}. Check the URL, and that the server is running.")
    return Failure("connection", "The server closed the connection without a response.")
