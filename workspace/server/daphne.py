"""Run Daphne in this process. It sends no ASGI lifespan events, so periodic tasks start here."""

import asyncio
import sys
from collections.abc import Callable
from typing import Any

from django.urls import get_resolver
from typing_extensions import override

from workspace.common.errors import BadInput
from workspace.gateway import retention
from workspace.history import erasure
from workspace.runs import cache_eviction
from workspace.runs.execution import recovery
from workspace.runtime.runtime import get_runtime
from workspace.server import tuning

_BACKLOG = 2048
_CLOSE_HANDSHAKE_TIMEOUT_SECONDS = 120


def _install_reactor() -> Any:
    """Set the event loop policy, then import `daphne.server`, which creates the loop from it."""
    if sys.platform == "win32":
        asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())
    else:
        import uvloop

        asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    import daphne.server

    return daphne.server


def run_server(host: str, port: int, on_ready: Callable[[int], None]) -> None:
    """Serve. `on_ready` receives the bound port, which is ephemeral if `port` is 0."""
    daphne = _install_reactor()
    from twisted.internet.defer import Deferred
    from twisted.internet.error import CannotListenError

    from workspace.asgi import application
    from workspace.server.body_limit import SizeLimitedFactory
    from workspace.server.transports import EagerTransport
    from workspace.server.websocket_protocol import DirectWriteProtocol

    loop, reactor = daphne.twisted_loop, daphne.reactor
    get_runtime().start(loop)
    recovery.recover_at_startup()
    erasure.resume_erasure()
    get_resolver().url_patterns  # noqa: B018 (imports every view now, not in the first request)

    class SidecallServer(daphne.Server):  # type: ignore[name-defined]
        @override
        def kill_all_applications(self) -> Any:
            return Deferred.fromFuture(loop.create_task(self.drain_applications()))

        async def drain_applications(self) -> None:
            self.port.stopListening()
            self.periodic_tasks.cancel()
            await get_runtime().shutdown()
            tasks = (details.get("application_instance") for details in self.connections.values())
            if running_tasks := [task for task in tasks if task and not task.done()]:
                # Let websockets send the final lane states that the shutdown has just stored.
                await asyncio.wait(running_tasks, timeout=0.5)
                for task in running_tasks:
                    task.cancel()

        def start_listening(self) -> None:
            self.ws_factory.protocol = DirectWriteProtocol
            # The default of one second drops the frames that a slow client has not read yet.
            self.ws_factory.setProtocolOptions(
                closeHandshakeTimeout=_CLOSE_HANDSHAKE_TIMEOUT_SECONDS
            )
            try:
                self.port = reactor.listenTCP(port, SizeLimitedFactory(self), _BACKLOG, host)
            except CannotListenError as error:
                message = f"Cannot listen on {host} port {port}: {error.socketError.strerror}."
                raise BadInput(f"{message} Choose another with --host or --port.") from None
            except TypeError:  # raised for a host name that cannot be encoded
                raise BadInput(f"Cannot listen on {host}: that is not a host name.") from None
            self.port.transport = EagerTransport
            self.periodic_tasks = asyncio.gather(
                recovery.recover_periodically(),
                retention.purge_periodically(),
                cache_eviction.expire_periodically(),
                tuning.collect_garbage_when_idle(),
            )
            tuning.tune_interpreter()
            on_ready(self.port.getHost().port)

    # Daphne requires an endpoint, but only logs a bind failure, so `start_listening` binds instead.
    server = SidecallServer(application, endpoints=["unused"], request_buffer_size=1 << 18)
    server.endpoints, server.ready_callable = [], server.start_listening
    server.run()
