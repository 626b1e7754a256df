"""The owner of this process's mutable state. `get_runtime` is the only way to reach it."""

import asyncio
import threading
from contextlib import suppress
from typing import Any, TypeVar

from workspace.runtime.task_manager import TaskManager

# Container managers kill a process 10 seconds after they ask it to stop.
DRAIN_SECONDS = 7


class Component:
    """State of which a `Runtime` has one instance. The constructor takes no arguments.

    Higher layers define their own components, so this package does not have to import them.
    """

    def interrupt(self) -> None:
        """Called on the event loop at shutdown, before the remaining tasks are cancelled."""

    async def close_connections(self) -> None:
        """Called when no task remains, before the HTTP transports are closed."""


ComponentT = TypeVar("ComponentT", bound=Component)


class Runtime:
    """The background tasks, shutdown flag and `Component` singletons of this process."""

    def __init__(self) -> None:
        self.tasks = TaskManager()
        self.is_shutting_down = False
        self._components: dict[type[Component], Any] = {}
        self._components_lock = threading.RLock()

    def get_component(self, component_type: type[ComponentT]) -> ComponentT:
        """Return the instance of `component_type`, created on first use. Thread-safe."""
        if component_type not in self._components:
            with self._components_lock:
                if component_type not in self._components:
                    self._components[component_type] = component_type()
        component: ComponentT = self._components[component_type]
        return component

    def start(self, loop: asyncio.AbstractEventLoop) -> None:
        """Run tasks on a server's `loop`, so that events reach sockets without changing threads.

        Without this call, as on the command line, the first task starts a loop in its own thread.
        """
        self.tasks.set_loop(loop)

    async def shutdown(self, drain_seconds: float = DRAIN_SECONDS) -> None:
        """Wait up to `drain_seconds` for the tasks, then interrupt and cancel the remainder."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.tasks.wait_for_all(), drain_seconds)
        self.is_shutting_down = True
        for component in list(self._components.values()):
            component.interrupt()
        await self.tasks.cancel_all()
        await self.close_connections()

    async def close_connections(self) -> None:
        from workspace.client import http_client

        for component in list(self._components.values()):
            await component.close_connections()
        await self.tasks.wait_for_all()
        await http_client.close_transports()


_RUNTIME = Runtime()


def get_runtime() -> Runtime:
    return _RUNTIME
