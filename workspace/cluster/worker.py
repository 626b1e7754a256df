"""Consume jobs from PostgreSQL, and execute them with the same code as a single server."""

import asyncio
import logging
import signal
from collections.abc import Callable
from contextlib import suppress

import psycopg
from procrastinate import App
from procrastinate.contrib.django import app as django_app
from procrastinate.contrib.django.django_connector import DjangoConnector
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Status

from workspace.cluster.jobs import register_jobs
from workspace.cluster.reserved_lanes import poll_reserved_lanes
from workspace.runs.execution import recovery
from workspace.runtime.runtime import get_runtime

logger = logging.getLogger(__name__)

_RECONNECT_DELAY_SECONDS = 1


async def run_worker(max_runs: int, on_ready: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()
    runtime = get_runtime()
    runtime.start(loop)
    register_jobs(django_app)
    stop = asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(signal_number, stop.set)
    consumer_task = asyncio.create_task(_consume_jobs_with_reconnect(max_runs))
    consumer_task.add_done_callback(lambda _: stop.set())
    recovery_task = asyncio.create_task(recovery.recover_periodically())
    reservation_task = asyncio.create_task(poll_reserved_lanes())
    on_ready()
    await stop.wait()
    consumer_task.cancel()
    recovery_task.cancel()
    reservation_task.cancel()
    await runtime.shutdown()
    with suppress(asyncio.CancelledError):
        await consumer_task


async def _consume_jobs_with_reconnect(concurrency: int) -> None:
    """Procrastinate's worker stops when PostgreSQL restarts. Jobs in progress are unaffected."""
    task = asyncio.current_task()
    while task and not task.cancelling():
        with suppress(ConnectorException, psycopg.OperationalError):
            await _consume_jobs(concurrency)
        if not task.cancelling():
            logger.warning("The worker lost its PostgreSQL connection, and is reconnecting.")
            await asyncio.sleep(_RECONNECT_DELAY_SECONDS)


async def _consume_jobs(concurrency: int) -> None:
    connector = django_app.connector
    assert isinstance(connector, DjangoConnector)
    with django_app.replace_connector(connector.get_worker_connector()) as app:
        async with app.open_async():
            await _delete_stalled_jobs(app)
            await app.run_worker_async(
                concurrency=concurrency,
                delete_jobs="always",
                install_signal_handlers=False,
                # Jobs are tasks of this process, so Procrastinate need not wait for them.
                shutdown_graceful_timeout=0,
            )


async def _delete_stalled_jobs(app: App) -> None:
    """Delete a killed worker's jobs so they never rerun. Lease expiry interrupts its lanes."""
    for job in await app.job_manager.get_stalled_jobs():
        await app.job_manager.finish_job(job, Status.FAILED, delete_job=True)
