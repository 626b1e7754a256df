"""The runtime's lifecycle, and the renewal of leases."""

import asyncio
from datetime import timedelta
from uuid import uuid4

from django.utils import timezone

from tests.support.samples import build_spec
from workspace.runs import services
from workspace.runs.models import Lane, Slot
from workspace.runtime import leases, tasks
from workspace.runtime.lease_renewal import Lease, hold_leases
from workspace.runtime.runtime import Component, Runtime
from workspace.spec.models import parse_spec


class EventLog(Component):
    def __init__(self):
        self.events = []

    def interrupt(self):
        self.events.append("interrupted")


def test_runtime_has_one_instance_per_component():
    runtime = Runtime()
    assert runtime.get_component(EventLog) is runtime.get_component(EventLog)
    assert runtime.get_component(EventLog) is not Runtime().get_component(EventLog)


def test_shutdown_drains_then_interrupts_then_cancels(background):
    runtime = Runtime()
    events = runtime.get_component(EventLog).events

    async def finish_immediately():
        events.append("finished")

    async def wait_for_cancellation():
        try:
            await asyncio.Event().wait()
        finally:
            events.append("cancelled")

    async def start_and_shut_down():
        runtime.start(asyncio.get_running_loop())
        runtime.tasks.spawn_task(wait_for_cancellation())
        runtime.tasks.spawn_task(finish_immediately())
        await runtime.shutdown(drain_seconds=0.05)

    tasks.submit_coroutine(start_and_shut_down()).result(30)
    assert events == ["finished", "interrupted", "cancelled"]
    assert runtime.is_shutting_down and runtime.tasks.is_idle


def test_held_leases_are_renewed_and_lost_leases_are_reported(background, owner, lab, monkeypatch):
    monkeypatch.setattr(leases, "RENEWAL_SECONDS", 0)
    prepared = services.create_run(owner, parse_spec(build_spec(repeats=3)), claim=True)
    held_lane, reclaimed_lane, unheld_lane = (lane for lane, *_ in prepared.lanes)
    start_time = timezone.now()
    slot = Slot.objects.create(id=uuid4(), connection="lab", lease=start_time)
    Lane.objects.update(lease=start_time)
    Lane.objects.filter(id=reclaimed_lane.id).update(claim=uuid4())
    lost_ids = set()

    async def hold_until_loss():
        loss = asyncio.Event()

        def build_lease(lane):
            def record_loss():
                lost_ids.add(lane.id)
                loss.set()

            return Lease(Lane, lane.id, lane.claim, on_lost=record_loss)

        slot_lease = Lease(Slot, slot.id, duration=timedelta(hours=1))
        with hold_leases(build_lease(held_lane), build_lease(reclaimed_lane), slot_lease):
            await loss.wait()

    tasks.submit_coroutine(hold_until_loss()).result(30)
    expiry_by_lane = dict(Lane.objects.values_list("id", "lease"))
    assert lost_ids == {reclaimed_lane.id}
    assert expiry_by_lane[held_lane.id] > start_time + leases.LEASE_DURATION
    assert expiry_by_lane[reclaimed_lane.id] == expiry_by_lane[unheld_lane.id] == start_time
    assert Slot.objects.get().lease > start_time + timedelta(hours=1)
