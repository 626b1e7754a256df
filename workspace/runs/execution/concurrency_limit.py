"""Enforces a connection's `max_concurrency`, in this process and across nodes."""

import asyncio
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from uuid import UUID, uuid4
from weakref import WeakValueDictionary

from django.conf import settings
from django.db import connection
from django.utils import timezone

from workspace.connections.endpoint import Endpoint
from workspace.runs.models import Slot
from workspace.runtime import db_executor, leases
from workspace.runtime.lease_renewal import Lease, hold_leases
from workspace.runtime.runtime import Component, get_runtime

_POLL_SECONDS = 0.05


class _Limit:
    def __init__(self, max_concurrency: int) -> None:
        self.semaphore = asyncio.Semaphore(max_concurrency)
        self.polling_lock = asyncio.Lock()


class ConnectionLimits(Component):
    """The limit of each connection that has a request open or waiting in this process."""

    def __init__(self) -> None:
        self._limits: WeakValueDictionary[tuple[str, int], _Limit] = WeakValueDictionary()

    def get_limit(self, endpoint: Endpoint) -> _Limit:
        key = (endpoint.connection, endpoint.max_concurrency)
        limit = self._limits.get(key)
        return limit or self._limits.setdefault(key, _Limit(endpoint.max_concurrency))


@asynccontextmanager
async def acquire_slot(endpoint: Endpoint) -> AsyncIterator[None]:
    limit = get_runtime().get_component(ConnectionLimits).get_limit(endpoint)
    async with limit.semaphore:
        if settings.CLUSTER:
            async with _acquire_cluster_slot(endpoint, limit):
                yield
        else:
            yield


@asynccontextmanager
async def _acquire_cluster_slot(endpoint: Endpoint, limit: _Limit) -> AsyncIterator[None]:
    slot_id = uuid4()
    try:
        if not await db_executor.run_write(_try_insert_slot, slot_id, endpoint):
            # While no slot is free, only one waiter per process polls the database.
            async with limit.polling_lock:
                while not await db_executor.run_write(_try_insert_slot, slot_id, endpoint):  # noqa: ASYNC110
                    await asyncio.sleep(_POLL_SECONDS)
        with hold_leases(Lease(Slot, slot_id)):
            yield
    finally:
        with suppress(*db_executor.UNAVAILABLE_ERRORS):
            await db_executor.run_write(Slot.objects.filter(id=slot_id).delete)


def _try_insert_slot(slot_id: UUID, endpoint: Endpoint) -> bool:
    with connection.cursor() as cursor:
        lock_key = zlib.crc32(endpoint.connection.encode())
        cursor.execute("SELECT pg_advisory_xact_lock(%s)", [lock_key])
    slots = Slot.objects.filter(connection=endpoint.connection)
    if slots.count() >= endpoint.max_concurrency:
        # Reclaim the slots of a crashed node once their leases have expired.
        if not slots.filter(lease__lt=timezone.now()).delete()[0]:
            return False
        return _try_insert_slot(slot_id, endpoint)
    Slot.objects.create(id=slot_id, connection=endpoint.connection, lease=leases.compute_expiry())
    return True
