"""Lists the tools of environments, and caches each list until a source file changes."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from workspace.common.errors import BadInput
from workspace.common.json_text import JsonObject
from workspace.connections.environment_definitions import EnvironmentDefinition
from workspace.executors.environments.process import HostProcess
from workspace.llm import importers
from workspace.llm.importers.python import parse_docstring
from workspace.llm.types import Tool


@dataclass(frozen=True, slots=True)
class EnvironmentDescription:
    tools: tuple[Tool, ...]
    has_state: bool  # whether the class has `get_state`


@dataclass(frozen=True, slots=True)
class _CacheEntry:
    definition: EnvironmentDefinition
    file_versions: dict[str, list[int]]  # the modification time and size, by path
    description: EnvironmentDescription

    def is_current(self, definition: EnvironmentDefinition) -> bool:
        return definition == self.definition and all(
            _read_file_version(path) == version for path, version in self.file_versions.items()
        )


class ToolCatalog:
    """Uses one short-lived process per environment, so it never waits for the pool's lanes."""

    def __init__(self) -> None:
        self._entries: dict[str, _CacheEntry] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def describe(self, definition: EnvironmentDefinition) -> EnvironmentDescription:
        async with self._locks[definition.name]:
            entry = self._entries.get(definition.name)
            if not (entry and entry.is_current(definition)):
                entry = self._entries[definition.name] = await _load_entry(definition)
            return entry.description


async def _load_entry(definition: EnvironmentDefinition) -> _CacheEntry:
    process = HostProcess(definition)
    try:
        await process.load_target()
        request = {"operation": "describe"}
        response = await process.send_request(request, "Listing the tools", "start_timeout")
    finally:
        await process.stop()
    # A parameter's default may have been read from `env`.
    methods, _ = process.redact_value(process.parse_json(response["tools"]))
    if not methods:
        raise process.build_failure(f"{definition.class_name} has no public method of its own.")
    try:
        tools = importers.parse_tools([_build_tool(method) for method in methods])
    except BadInput as error:
        raise process.build_failure(str(error)) from None
    description = EnvironmentDescription(tools, response["has_state"])
    return _CacheEntry(definition, response["file_versions"], description)


def _build_tool(method: JsonObject) -> JsonObject:
    description, parameter_descriptions = parse_docstring(method["docstring"])
    for name, schema in method["parameters"]["properties"].items():
        if parameter_descriptions.get(name):
            schema["description"] = parameter_descriptions[name]
    return {"name": method["name"], "description": description, "parameters": method["parameters"]}


def _read_file_version(path: str) -> list[int] | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return [status.st_mtime_ns, status.st_size]
