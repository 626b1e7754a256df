"""Admit HTTP requests one at a time, and run them on reused threads.

Django starts a thread and a database connection per request, without limit, so a burst of requests
would starve the event loop of the GIL and delay live streams.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from asgiref.sync import ThreadSensitiveContext

# A request that takes longer is assumed to be waiting on I/O, so the next one is admitted.
_ADMISSION_TIMEOUT_SECONDS = 0.03
_MAX_IDLE_EXECUTORS = 8


class RequestThreads:
    def __init__(self, application: Callable[..., Awaitable[None]]) -> None:
        self._application = application
        self._admission_lock = asyncio.Lock()
        self._idle_executors: list[ThreadPoolExecutor] = []
        self._shared_executor = ThreadPoolExecutor(1, "request")

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["path"].startswith(("/v1/", "/static/")):
            # These views are async, and need a thread only for Django's own signals.
            async with ThreadSensitiveContext(executor=self._shared_executor):
                await self._application(scope, receive, send)
            return
        await self._admission_lock.acquire()
        timeout_task = asyncio.get_running_loop().create_task(
            asyncio.sleep(_ADMISSION_TIMEOUT_SECONDS)
        )
        timeout_task.add_done_callback(lambda _: self._admission_lock.release())
        executor = (
            self._idle_executors.pop() if self._idle_executors else ThreadPoolExecutor(1, "request")
        )
        try:
            async with ThreadSensitiveContext(executor=executor):
                await self._application(scope, receive, send)
        finally:
            timeout_task.cancel()
        # Not reached after an exception, when the thread may still be busy. It exits when dropped.
        if len(self._idle_executors) < _MAX_IDLE_EXECUTORS:
            self._idle_executors.append(executor)
