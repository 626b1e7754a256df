"""Rejects oversized request bodies. Daphne would otherwise load all of one before Django ran."""

import asyncio
import io
from typing import Any

from daphne.http_protocol import HTTPFactory, WebRequest
from typing_extensions import override

from workspace.common import json_text
from workspace.common.limits import MAX_IMPORT_BYTES, MAX_REQUEST_BYTES

_IMPORT_PATH = b"/api/imports"
# A BFCL upload has two files. Django and the file readers enforce the exact limits.
_MAX_BUFFERED_BYTES = 2 * MAX_REQUEST_BYTES + (1 << 20)
# Twisted's own threshold of 100 KB would write most of an agent's requests to a temporary file.
_MAX_IN_MEMORY_BYTES = 1 << 20
# Most clients read no response until they have sent the body, so it is discarded for this long.
_DISCARD_SECONDS = 30


def _build_rejection() -> bytes:
    message = (
        f"The request body exceeds the limit of {MAX_REQUEST_BYTES >> 20} MB "
        f"({MAX_IMPORT_BYTES >> 20} MB for an imported run)."
    )
    # `detail` is for API clients, and `error` for OpenAI SDKs on /v1.
    error = {"message": message, "type": "invalid_request_error", "param": None, "code": None}
    body = json_text.dump_bytes({"detail": message, "error": error})
    return (
        b"HTTP/1.1 413 Content Too Large\r\nConnection: close\r\n"
        b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
    )


class SizeLimitedRequest(WebRequest):
    """Twisted spools a large body to disk, and gives the path only once the body is complete."""

    _body_size = 0
    _is_rejected = False

    @override
    def gotLength(self, length: int | None) -> None:
        if length is not None and length <= _MAX_IN_MEMORY_BYTES:
            self.content = io.BytesIO()
        else:
            super().gotLength(length)
        if length is not None and length > MAX_IMPORT_BYTES:
            self.requestHeaders.removeHeader(b"Expect")  # prevents a 100 Continue
            self._reject_body()

    @override
    def handleContentChunk(self, data: bytes) -> None:
        self._body_size += len(data)
        if self._body_size > MAX_IMPORT_BYTES:
            self._reject_body()
        if not self._is_rejected:
            super().handleContentChunk(data)

    @override
    def requestReceived(self, command: bytes, path: bytes, version: bytes) -> None:
        if self._body_size > _MAX_BUFFERED_BYTES and path.partition(b"?")[0] != _IMPORT_PATH:
            self._reject_body()
        if self._is_rejected:
            self.loseConnection()
        else:
            super().requestReceived(command, path, version)

    def _reject_body(self) -> None:
        if not self._is_rejected:
            self._is_rejected = True
            self.transport.write(_build_rejection())
            asyncio.get_running_loop().call_later(_DISCARD_SECONDS, self.transport.abortConnection)


class SizeLimitedFactory(HTTPFactory):
    @override
    def buildProtocol(self, address: Any) -> Any:
        protocol = super().buildProtocol(address)
        protocol.requestFactory = SizeLimitedRequest
        return protocol

    @override
    def log(self, request: WebRequest) -> None:
        """Skip formatting an access log line, which has no destination."""
