"""Renews every lease that this process holds: lanes, tool calls, slots and suite results."""

import asyncio
import contextvars
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.db.models import Model
from django.utils import timezone

from workspace.runtime import db_executor, leases
from workspace.runtime.runtime import Component, get_runtime

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5


@dataclass(frozen=True, slots=True, eq=False)
class Lease:
    """The `lease` column of one row of `model`.

    It is lost when the row is deleted, its `lease` is null, or its `claim` column has changed.
    """

    model: type[Model]
    row_id: UUID | int
    claim: UUID | None = None  # None if `model` has no such column
    duration: timedelta = leases.LEASE_DURATION
    on_lost: Callable[[], None] | None = None


class LeaseRenewer(Component):
    """One task, which runs while any lease is held, renews all leases of a model together."""

    def __init__(self) -> None:
        self._leases: set[Lease] = set()
        self._task: asyncio.Task[None] | None = None

    def add_leases(self, new_leases: Collection[Lease]) -> None:
        self._leases.update(new_leases)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(
                self._renew_periodically(), context=contextvars.Context()
            )

    def remove_leases(self, released_leases: Collection[Lease]) -> None:
        self._leases.difference_update(released_leases)
        if self._task and not self._leases:
            self._task.cancel()
            self._task = None

    async def _renew_periodically(self) -> None:
        delay_seconds: float = leases.RENEWAL_SECONDS
        while True:
            await asyncio.sleep(delay_seconds)
            delay_seconds = leases.RENEWAL_SECONDS
            try:
                for lease in await db_executor.run_write(_renew_leases, list(self._leases)):
                    if lease.on_lost and lease in self._leases:
                        lease.on_lost()
            except db_executor.UNAVAILABLE_ERRORS:
                delay_seconds = _RETRY_SECONDS
            except Exception:
                logger.exception("Leases could not be renewed")


def _renew_leases(held_leases: list[Lease]) -> list[Lease]:
    """Extend `held_leases`, and return those that are lost."""
    groups: defaultdict[tuple[type[Model], timedelta], list[Lease]] = defaultdict(list)
    for lease in held_leases:
        groups[lease.model, lease.duration].append(lease)
    lost_leases = []
    for (model, duration), group in groups.items():
        row_ids = [lease.row_id for lease in group]
        rows = model._base_manager.filter(pk__in=row_ids, lease__isnull=False).order_by()
        if claims := {lease.claim for lease in group if lease.claim}:
            rows = rows.filter(claim__in=claims)
        rows.update(lease=timezone.now() + duration)
        renewed_ids = set(rows.values_list("pk", flat=True))
        lost_leases += [lease for lease in group if lease.row_id not in renewed_ids]
    return lost_leases


@contextmanager
def hold_leases(*held_leases: Lease) -> Iterator[None]:
    """Renew `held_leases` until the block exits. Use it on the event loop."""
    renewer = get_runtime().get_component(LeaseRenewer)
    renewer.add_leases(held_leases)
    try:
        yield
    finally:
        renewer.remove_leases(held_leases)
