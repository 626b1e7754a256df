"""Named tool sets. Each save that changes the tools adds a version."""

from datetime import datetime

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Prefetch
from django.http import Http404
from typing_extensions import TypedDict

from workspace.common import documents, json_text
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject
from workspace.history.changes import ValueChange, index_tools_by_name, list_changes
from workspace.history.models import ToolSet, ToolSetVersion
from workspace.llm import importers
from workspace.runtime.lookups import get_or_404


class SerializedToolSet(TypedDict):
    """One version of a tool set. `tools` is in the format of a spec's `tools`."""

    id: int
    name: str
    version: int
    tools: list[JsonObject]


class ToolSetVersionSummary(TypedDict):
    """`tools` is the number of tools."""

    version: int
    created: datetime
    tools: int


class ToolSetSummary(TypedDict):
    id: int
    name: str
    versions: list[ToolSetVersionSummary]


def get_owned_toolset(user: User, toolset_id: int) -> ToolSet:
    return get_or_404(f"Tool set {toolset_id}", ToolSet, owner=user, id=toolset_id)


def _serialize_version(version: ToolSetVersion) -> SerializedToolSet:
    return {
        "id": version.toolset.id,
        "name": version.toolset.name,
        "version": version.number,
        "tools": version.tools,
    }


def save_toolset(user: User, name: str, tools: Json) -> SerializedToolSet:
    """Save `tools`, given in any format that a spec accepts, or as JSON or YAML text."""
    parsed = importers.parse_tools(
        documents.load_document(tools) if isinstance(tools, str) else tools
    )
    if not parsed:
        raise BadInput("A tool set needs at least one tool.", pointer="/tools")
    serialized_tools = importers.serialize_tools(parsed)
    with transaction.atomic():
        locked = ToolSet.objects.select_for_update()
        toolset, _ = locked.get_or_create(owner=user, name=name.strip())
        last = toolset.versions.first()
        # Compared as text, because `==` ignores key order and equates 1, 1.0 and true.
        if last is None or json_text.dumps(last.tools) != json_text.dumps(serialized_tools):
            number = last.number + 1 if last else 1
            last = toolset.versions.create(number=number, count=len(parsed), tools=serialized_tools)
    return _serialize_version(last)


def get_version(user: User, toolset_id: int, number: int | None = None) -> SerializedToolSet:
    """Return version `number` of a tool set, or the latest if `number` is None."""
    versions = get_owned_toolset(user, toolset_id).versions
    version = (versions.all() if number is None else versions.filter(number=number)).first()
    if version is None:
        raise Http404(f"Version {number} of tool set {toolset_id} was not found.")
    return _serialize_version(version)


def list_toolsets(user: User) -> list[ToolSetSummary]:
    versions = Prefetch("versions", ToolSetVersion.objects.defer("tools"))
    return [
        {
            "id": toolset.id,
            "name": toolset.name,
            "versions": [
                {"version": version.number, "created": version.created, "tools": version.count}
                for version in toolset.versions.all()
            ],
        }
        for toolset in ToolSet.objects.filter(owner=user).prefetch_related(versions)
    ]


def list_version_changes(user: User, version: SerializedToolSet) -> tuple[list[ValueChange], int]:
    """Return the changes since the previous version, and the number of omitted changes."""
    if version["version"] == 1:
        return [], 0
    earlier = get_version(user, version["id"], version["version"] - 1)
    return list_changes(
        index_tools_by_name(earlier["tools"]), index_tools_by_name(version["tools"])
    )
