"""Drives a `RunCursor` from the channel layer, and polls the database while the layer is idle."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from channels.layers import get_channel_layer
from django.conf import settings

from workspace.runs.execution import run_executor
from workspace.runs.models import Run
from workspace.runs.streaming import publisher
from workspace.runs.streaming.cursor import RunCursor

logger = logging.getLogger(__name__)

# Polling detects command-line runs on a single node, and covers Redis outages in a cluster.
_POLL_SECONDS = 1.0 if settings.CLUSTER else 0.25
_LOCAL_POLL_SECONDS = 2.0  # a run in this process publishes its completion


class MemberRemoved(Exception):
    pass


@contextmanager
def _suppress_layer_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the exception types depend on the backend
        logger.warning("The channel layer is unavailable: %s", type(error).__name__)


class RunSubscription:
    def __init__(self, run: Run, send: Callable[[str], Awaitable[None]]) -> None:
        self._run_id = run.id
        self._groups = (publisher.get_group_name(run.id), f"user.{run.owner_id}")
        self._cursor = RunCursor(run.id, send)
        self._layer = get_channel_layer()
        self._cursor_lock = asyncio.Lock()
        self._has_received = False
        self._finished: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def stream_changes(self) -> None:
        """Send the run's changes until the run has ended and all of them are sent."""
        channel = receive_task = None
        try:
            async with self._cursor_lock:
                with _suppress_layer_errors():
                    channel = await self._layer.new_channel()
                    receive_task = asyncio.create_task(self._receive_messages(channel))
                    for group in self._groups:
                        await self._layer.group_add(group, channel)
                await self._cursor.sync_changes()
            await self._poll_when_idle()
        finally:
            if receive_task:
                # The Redis layer releases a channel only when `receive` is cancelled.
                async with self._cursor_lock:
                    receive_task.cancel()
                with _suppress_layer_errors():
                    for group in self._groups:
                        await self._layer.group_discard(group, channel)

    async def _poll_when_idle(self) -> None:
        while not self._cursor.has_ended:
            poll_seconds = (
                _LOCAL_POLL_SECONDS
                if run_executor.is_running_locally(self._run_id)
                else _POLL_SECONDS
            )
            await asyncio.wait([self._finished], timeout=poll_seconds)
            if self._finished.done():
                return self._finished.result()
            if not (self._has_received or run_executor.is_running_locally(self._run_id)):
                async with self._cursor_lock:
                    await self._cursor.sync_changes()
            self._has_received = False
        return None

    async def _receive_messages(self, channel: str) -> None:
        try:
            while True:
                message = await self._layer.receive(channel)
                if message["type"] == "member.removed":
                    raise MemberRemoved
                self._has_received = True
                async with self._cursor_lock:
                    if not self._cursor.has_ended:
                        await self._cursor.handle_message(message)
                        if self._cursor.has_ended:
                            self._finished.set_result(None)
        except Exception as error:
            if not self._finished.done():
                self._finished.set_exception(error)
