"""Loads the built-in tasks from tasks.yaml."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from workspace.common import documents
from workspace.spec.models import Spec, parse_spec

NO_CALL = "no call needed"
KINDS = (
    "nested arguments",
    "units",
    "dates",
    "missing information",
    "parallel calls",
    NO_CALL,
    "choice of tool",
    "exact text",
    "other",
)


@dataclass(frozen=True, slots=True)
class BuiltInTask:
    id: str
    kind: str
    title: str
    look_for: str  # describes a correct answer to the voter
    spec: Spec


@cache
def load_built_in_tasks() -> dict[str, BuiltInTask]:
    data = documents.load_document(Path(__file__).with_name("tasks.yaml").read_bytes())
    tasks = {}
    for name, task in data["tasks"].items():
        kind, look_for = task.pop("kind"), task.pop("look_for")
        tools = [{"name": tool, **data["tools"][tool]} for tool in task["tools"]]
        tasks[name] = BuiltInTask(
            name, kind, task["title"], look_for, parse_spec(task | {"tools": tools})
        )
    return tasks
