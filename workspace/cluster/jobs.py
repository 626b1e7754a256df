"""The jobs that a worker executes, as Procrastinate tasks."""

import asyncio

from procrastinate import App

from workspace.common.json_text import Json
from workspace.runs.execution.run_executor import RUN_JOB
from workspace.runtime import tasks
from workspace.runtime.job_queue import Job
from workspace.suites.runner import SUITE_JOB

# Version 0.1.0 queued every job under one task name, with its function's `path` at that version.
# These strings are stored data, and are never imported.
_LEGACY_TASK_NAME = "sidecall.job"
_JOBS_BY_LEGACY_PATH = {
    "workspace.runs.execution.execute": RUN_JOB,
    "workspace.suites.runner.work": SUITE_JOB,
}


def register_jobs(app: App) -> None:
    for job in (RUN_JOB, SUITE_JOB):
        _register_job(app, job)

    @app.task(name=_LEGACY_TASK_NAME)
    async def execute_legacy_job(**payload: Json) -> None:
        await _execute_job(_JOBS_BY_LEGACY_PATH[payload["path"]], payload["arguments"])


def _register_job(app: App, job: Job) -> None:
    @app.task(name=job.name)
    async def execute_named_job(**payload: Json) -> None:
        await _execute_job(job, payload["arguments"])


async def _execute_job(job: Job, arguments: list[Json]) -> None:
    # As a task of the runtime, it is drained at shutdown like any other.
    await asyncio.wait([tasks.spawn_task(job.function(*arguments))])
