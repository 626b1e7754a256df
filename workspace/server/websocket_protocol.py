"""Daphne's websocket protocol, without the debug formatting that Autobahn does for every frame."""

from daphne.ws_protocol import WebSocketProtocol
from typing_extensions import override


class DirectWriteProtocol(WebSocketProtocol):
    @override
    def sendData(self, data: bytes, sync: bool = False, chopsize: int | None = None) -> None:
        """Write `data` whole. `sync` and `chopsize` fragment writes, which Daphne never does."""
        self.transport.write(data)
