"""The executor of an MCP server's tools, whose sessions stay open between calls."""

import asyncio
import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING

from workspace.common.limits import MCP_IDLE_TIMEOUT_SECONDS
from workspace.connections.endpoint import McpServer
from workspace.executors.interface import (
    CallOutcome,
    ExecutionFailure,
    SessionContext,
    SessionExecutor,
    SessionLost,
    ToolSession,
)
from workspace.executors.mcp_pool import SessionPool
from workspace.llm.types import Tool, ToolCall

if TYPE_CHECKING:
    from workspace.executors.mcp import McpConnection


async def _import_mcp_client() -> ModuleType:
    # The SDK takes a second to import, so do not block the event loop.
    return await asyncio.to_thread(importlib.import_module, "workspace.executors.mcp")


async def list_tools(server: McpServer) -> tuple[Tool, ...]:
    tools: tuple[Tool, ...] = await (await _import_mcp_client()).list_tools(server)
    return tools


class McpSession(ToolSession):
    """Keeps its connection only once a stateful server has returned a result.

    Until then nothing can be lost, so an idle connection is closed and the next call reconnects.
    """

    def __init__(self, pool: SessionPool, server: McpServer, context: SessionContext) -> None:
        self.context = context
        self.is_stateful = False
        self._pool, self._server = pool, server
        self._connection: McpConnection | None = None
        self._lost_reason: str | None = None
        self._pin_count = self._active_call_count = 0
        self._idle_timer: asyncio.TimerHandle | None = None

    @property
    def is_pinned(self) -> bool:
        return self._pin_count > 0

    def matches_executor(self, executor: SessionExecutor) -> bool:
        if not isinstance(executor, McpExecutor):
            return False
        server = executor.server
        # These two settings do not identify the session.
        self._server = replace(
            self._server, timeout=server.timeout, isolate_lanes=server.isolate_lanes
        )
        if not (self.is_stateful or self._connection):
            self._server = server
        return self._server == server

    @contextmanager
    def pin(self) -> Iterator[None]:
        self._pin_count += 1
        if self._idle_timer:
            self._idle_timer.cancel()
        try:
            yield
        finally:
            self._pin_count -= 1
            if not self._pin_count:
                self._handle_idle()

    def _handle_idle(self) -> None:
        if not self._connection:
            self._pool.remove_session(self)
            return
        reason = f"its MCP session was idle for {MCP_IDLE_TIMEOUT_SECONDS / 60:g} minutes"
        loop = asyncio.get_running_loop()
        self._idle_timer = loop.call_later(MCP_IDLE_TIMEOUT_SECONDS, self.terminate, reason)
        self._pool.notify_waiters()

    def _check_not_lost(self) -> None:
        if reason := self._lost_reason:
            raise SessionLost(f"The call was not sent: {reason}.", reason)

    async def start(self) -> None:
        self._check_not_lost()
        await self._pool.admit_session(self)

    async def call(self, call: ToolCall) -> CallOutcome:
        with self.pin():
            client = await _import_mcp_client()
            await self.start()
            self._check_not_lost()
            connection = self._connection = self._connection or client.McpConnection(self._server)
            self._active_call_count += 1
            try:
                result = await connection.call_tool(call, self._server.timeout)
                self.is_stateful |= connection.is_stateful
            except SessionLost as error:
                if not self.is_stateful:
                    raise ExecutionFailure(str(error)) from None
                raise
            finally:
                self._active_call_count -= 1
                self._check_connection(connection)
        if not connection.is_stateful:
            result = replace(result, shared_state="server")
        elif self.context.lane_id is None:
            result = replace(result, shared_state="session")
        return CallOutcome(result)

    def _check_connection(self, connection: "McpConnection") -> None:
        if not self.is_stateful:
            if not self._active_call_count:
                self._disconnect()
        # After a timeout, let the other calls finish before the server is killed.
        elif connection.lost_reason and not (connection.has_timed_out and self._active_call_count):
            self.terminate(connection.lost_reason)

    def _disconnect(self) -> None:
        if connection := self._connection:
            self._connection = None
            task = connection.close()
            self._pool.closing_tasks.add(task)
            task.add_done_callback(self._pool.closing_tasks.discard)

    def terminate(self, reason: str) -> None:
        is_reported = self.is_stateful and self._lost_reason is None
        self._lost_reason = self._lost_reason or reason
        self.close()
        if is_reported and self.context.on_lost:
            self.context.on_lost(reason)

    def close(self) -> None:
        self._lost_reason = self._lost_reason or "its MCP session was closed"
        if self._idle_timer:
            self._idle_timer.cancel()
        self._disconnect()
        self._pool.remove_session(self)


class McpExecutor(SessionExecutor):
    def __init__(self, pool: SessionPool, server: McpServer, tool_names: Iterable[str]) -> None:
        super().__init__(tool_names)
        self.name, self.server = server.name, server
        self.scope = "lane" if server.isolate_lanes else "run"
        self._pool = pool

    def open_session(self, context: SessionContext) -> ToolSession:
        return McpSession(self._pool, self.server, context)
