"""A Twisted TCP transport that writes with fewer system calls. It uses Twisted's internals."""

import asyncio

from twisted.internet import tcp
from typing_extensions import override

# An insertion-ordered set.
_pending_transports: dict["EagerTransport", None] = {}


class EagerTransport(tcp.Server):
    """Writes immediately, and polls the socket only if its buffer is full, as asyncio does.

    Twisted always polls first, which takes four more system calls per frame.
    """

    @override
    def startWriting(self) -> None:
        if not _pending_transports:
            asyncio.get_running_loop().call_soon(_flush_transports)
        _pending_transports[self] = None


def _flush_transports() -> None:
    transports = [*_pending_transports]
    _pending_transports.clear()
    for transport in transports:
        # Twisted handles a closing connection, a lost connection and a full socket buffer.
        if transport.connected and (
            transport.disconnecting or transport.doWrite() or transport.dataBuffer
        ):
            tcp.Server.startWriting(transport)
