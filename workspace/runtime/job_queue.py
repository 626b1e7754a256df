"""Submits jobs: to this process, or to Procrastinate when there are several nodes."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from django.conf import settings

from workspace.common.json_text import Json
from workspace.runtime import tasks


@dataclass(frozen=True, slots=True)
class Job:
    """A queued job stores `name` and positional arguments, so neither may change.

    A worker executes only the jobs that `workspace.cluster.jobs` lists. None is ever retried.
    """

    name: str
    function: Callable[..., Coroutine[Any, Any, None]]


def submit_job(job: Job, *arguments: Json) -> None:
    """Start `job` on whichever node executes jobs, once the transaction has committed."""
    if not settings.CLUSTER:
        tasks.spawn_on_commit(job.function, *arguments)
        return
    # Procrastinate is installed only with the `cluster` extra.
    from procrastinate.contrib.django import app

    app.configure_task(job.name).defer(arguments=list(arguments))
