"""The data of the arena's home page. It names no model, because battles start on that page."""

from collections.abc import Sequence

from django.contrib.auth.models import User
from typing_extensions import TypedDict

from workspace.arena import pools, tasks
from workspace.arena.models import Battle, Queue
from workspace.arena.types import PoolOrigin

MAX_ENTRIES = 10


class PoolSummary(TypedDict):
    size: int
    origin: PoolOrigin


class TaskSummary(TypedDict):
    id: str
    kind: str
    title: str


class ArenaEntry(TypedDict):
    url: str
    title: str


class ArenaOverview(TypedDict):
    """`waiting` lists the battles and blind runs that the caller has not voted on."""

    pool: PoolSummary
    kinds: Sequence[str]
    tasks: list[TaskSummary]
    waiting: list[ArenaEntry]
    queues: list[ArenaEntry]


def build_overview(user: User) -> ArenaOverview:
    pool = pools.get_pool(user)
    battles = Battle.objects.filter(owner=user, drawn=True, run__blind=True, void="")
    latest = battles.order_by("-created").values_list("pk", "run__title")[:MAX_ENTRIES]
    queues = Queue.objects.filter(owner=user).order_by("-created")
    # Blind runs are reachable only from this list, so they are not limited to `MAX_ENTRIES`.
    blind_queues, other_queues = (
        queues.filter(run__blind=True),
        queues.exclude(run__blind=True)[:MAX_ENTRIES],
    )
    return {
        "pool": {"size": len(pool.models), "origin": pool.origin},
        "kinds": tasks.KINDS,
        "tasks": [
            {"id": task.id, "kind": task.kind, "title": task.title}
            for task in tasks.load_built_in_tasks().values()
        ],
        "waiting": [
            *(
                ArenaEntry(url=Battle(pk=pk).get_absolute_url(), title=title)
                for pk, title in latest
            ),
            *map(_serialize_entry, blind_queues),
        ],
        "queues": [_serialize_entry(queue) for queue in other_queues],
    }


def _serialize_entry(queue: Queue) -> ArenaEntry:
    return {"url": queue.get_absolute_url(), "title": queue.title}
