"""Update the tool definitions in a suite's source, leaving all other fields unchanged."""

from collections.abc import Iterator
from copy import deepcopy

from workspace.common import documents, yaml_text
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject
from workspace.comparison import to_canonical_json
from workspace.llm import importers
from workspace.llm.types import Tool
from workspace.suites.definition import LocatedValue, SuiteDraft
from workspace.suites.formats import suite_file

_CASE_KEY_FIELDS = ("system", "messages", "prompt", "steps", "simulated_user", "expect")
_MANUAL_EDIT_HINT = "Edit the tools on the suite's page."


def get_case_key(draft: SuiteDraft, case: LocatedValue) -> str:
    """Return a key that is equal for cases with the same input and `expect`."""
    fields = draft.head.value | case.value
    return to_canonical_json([fields.get(key) for key in _CASE_KEY_FIELDS])


def update_suite_tools(source: str, other: SuiteDraft) -> str:
    """Return `source` with the descriptions and schemas of `other`'s tools, matched by name.

    Both suite-level and case-level tools are updated.
    """
    new_tools = {tool.name: tool for tool in _parse_parent_tools(other.head.value)}
    original = documents.load_document(source)
    document = deepcopy(original)
    parents = [document, *(document.get("cases") or ())]
    if not any(
        tool.name in new_tools for parent in parents for tool in _parse_parent_tools(parent)
    ):
        raise BadInput("The suite defines none of these tools, so there is nothing to update.")
    for parent in parents:
        _apply_tool_updates(parent, new_tools)
    if to_canonical_json(document) == to_canonical_json(original):
        return source
    updated_source = suite_file.replace_tools(source, document)
    if yaml_text.count_comment_hashes(updated_source) < yaml_text.count_comment_hashes(source):
        raise BadInput(
            f"Updating the tools would remove comments from the suite. {_MANUAL_EDIT_HINT}"
        )
    return updated_source


def _parse_parent_tools(parent: JsonObject) -> tuple[Tool, ...]:
    return importers.parse_tools(parent["tools"]) if parent.get("tools") else ()


def _find_outdated_tools(parent: JsonObject, new_tools: dict[str, Tool]) -> dict[str, Tool]:
    def get_signature(tool: Tool) -> str:
        return to_canonical_json([tool.description, tool.parameters])

    matching_tools = (tool for tool in _parse_parent_tools(parent) if tool.name in new_tools)
    return {
        tool.name: tool
        for tool in matching_tools
        if get_signature(tool) != get_signature(new_tools[tool.name])
    }


def _apply_tool_updates(parent: JsonObject, new_tools: dict[str, Tool]) -> None:
    if not (outdated := _find_outdated_tools(parent, new_tools)):
        return
    for entry in _iter_tool_objects(parent["tools"]):
        if old := outdated.get(entry["name"]):
            new = new_tools[old.name]
            if old.description != new.description:
                entry["description"] = new.description
            if to_canonical_json(old.parameters) != to_canonical_json(new.parameters):
                entry[importers.find_schema_key(entry) or "parameters"] = new.parameters
    if still_outdated := _find_outdated_tools(parent, new_tools):
        raise BadInput(
            f'Cannot update tool "{next(iter(still_outdated))}" in its format. {_MANUAL_EDIT_HINT}'
        )


def _iter_tool_objects(value: Json) -> Iterator[JsonObject]:
    """Yield each object in `value` that has a string `name`, at any depth of vendor wrappers."""
    if isinstance(value, dict) and isinstance(value.get("name"), str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _iter_tool_objects(child)
