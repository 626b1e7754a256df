"""Merges two schemas that apply to the same value."""

from workspace.common import json_text
from workspace.common.json_text import Json
from workspace.llm.schema.draft import ANNOTATIONS, SchemaDraft, SchemaNode
from workspace.llm.schema.walk import get_types

_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")


def merge_schema(draft: SchemaDraft, node: SchemaNode, source: SchemaNode) -> None:
    """Merge the keywords of `source` into `node`. On a conflict, keep the value in `node`."""
    if not node.keys() - ANNOTATIONS and node is not draft.root:
        node.pointer = source.pointer
    for keyword, incoming in source.items():
        existing: Json = node.get(keyword, incoming)
        node[keyword] = existing
        if existing == incoming or keyword in ANNOTATIONS:
            continue
        draft.consume_characters(len(existing) if isinstance(existing, dict | list) else 0)
        if keyword == "required":
            node[keyword] = list(dict.fromkeys([*existing, *incoming]))
        elif keyword == "allOf":
            node[keyword] = [*existing, *incoming]
        elif keyword == "properties":
            node[keyword] = existing | {
                name: _merge_subschemas(draft, existing.get(name, True), schema)
                for name, schema in incoming.items()
            }
        elif keyword in ("items", "additionalProperties"):
            node[keyword] = _merge_subschemas(draft, existing, incoming)
        elif keyword in _LOWER_BOUNDS or keyword in _UPPER_BOUNDS:
            node[keyword] = (
                max(existing, incoming) if keyword in _LOWER_BOUNDS else min(existing, incoming)
            )
        elif keyword == "type" and (
            common := _filter_common_types(get_types(node), get_types(source))
        ):
            node[keyword] = common if len(common) > 1 else common[0]
        elif keyword == "enum" and (common := _filter_common_values(existing, incoming)):
            node[keyword] = common
        else:
            message = (
                f"“{keyword}” was removed: it conflicts with the same keyword in a merged schema."
            )
            draft.add_notice("keyword-dropped", source, keyword, message)


def _merge_subschemas(draft: SchemaDraft, existing: Json, incoming: Json) -> Json:
    if isinstance(existing, SchemaNode) and isinstance(incoming, SchemaNode):
        merge_schema(draft, existing, incoming)
    return incoming if existing is True or incoming is False else existing


def _filter_common_values(existing: list[Json], incoming: list[Json]) -> list[Json]:
    allowed = set(map(json_text.dumps, incoming))
    return [value for value in existing if json_text.dumps(value) in allowed]


def _filter_common_types(existing: list[str], incoming: list[str]) -> list[str]:
    def allows_type(names: list[str], name: str) -> bool:
        return name in names or (name == "integer" and "number" in names)

    return [
        name
        for name in dict.fromkeys(existing + incoming)
        if allows_type(existing, name) and allows_type(incoming, name)
    ]
