"""Bounds one user's open MCP sessions. Use it on the runtime's event loop."""

import asyncio
from collections import defaultdict
from typing import Protocol

from workspace.common.errors import BadInput
from workspace.common.limits import MAX_MCP_SESSION_HOLDERS
from workspace.executors.interface import SessionContext

# Breaks a wait cycle between this pool and the pool of environment processes.
_MAX_WAIT_SECONDS = 600


class PooledSession(Protocol):
    context: SessionContext

    @property
    def is_pinned(self) -> bool: ...

    def terminate(self, reason: str) -> None:
        """Close the session, and remove it from the pool."""


class SessionPool:
    """Admits the sessions of `max_holders` runs, and separately those of `max_holders` lanes.

    A holder never waits for its second session, and a lane never waits for its run's session.
    Otherwise, holders could fill the pool and then wait for each other.
    """

    def __init__(self, max_holders: int = MAX_MCP_SESSION_HOLDERS) -> None:
        self.max_holders = max_holders
        self.closing_tasks: set[asyncio.Task[None]] = set()
        self._sessions: dict[PooledSession, None] = {}  # least recently used first
        self._queues: defaultdict[bool, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._has_changed = asyncio.Event()

    def _list_same_scope(self, context: SessionContext) -> list[PooledSession]:
        is_shared = context.lane_id is None
        return [item for item in self._sessions if (item.context.lane_id is None) == is_shared]

    def _has_open_session(self, context: SessionContext) -> bool:
        return any(
            item.context.run_id == context.run_id
            and context.lane_id in (None, item.context.lane_id)
            for item in self._sessions
        )

    def _is_full(self, context: SessionContext) -> bool:
        contexts = (item.context for item in self._list_same_scope(context))
        return len({item.lane_id or item.run_id for item in contexts}) >= self.max_holders

    async def admit_session(self, session: PooledSession) -> None:
        """Evict the least recently used idle session if the pool is full, or wait for one."""
        context = session.context
        if not self._has_open_session(context):
            async with self._queues[context.lane_id is None]:
                while self._is_full(context) and not self._has_open_session(context):
                    await self._evict_or_wait(context)
        self._sessions.pop(session, None)
        self._sessions[session] = None

    async def _evict_or_wait(self, context: SessionContext) -> None:
        for session in self._list_same_scope(context):
            if not session.is_pinned:
                session.terminate(f"it was evicted at the limit of {self.max_holders} MCP sessions")
                return
        self._has_changed.clear()
        try:
            async with asyncio.timeout(_MAX_WAIT_SECONDS):
                await self._has_changed.wait()
        except TimeoutError:
            raise BadInput(
                f"All {self.max_holders} MCP sessions were in use for {_MAX_WAIT_SECONDS} seconds."
            ) from None

    def notify_waiters(self) -> None:
        self._has_changed.set()

    def remove_session(self, session: PooledSession) -> None:
        self._sessions.pop(session, None)
        self.notify_waiters()

    async def close_sessions(self, reason: str) -> None:
        for session in list(self._sessions):
            session.terminate(reason)
        if self.closing_tasks:
            await asyncio.wait(self.closing_tasks)
