"""Converts OpenAPI's `nullable` and draft-04's boolean bounds to current JSON Schema."""

from copy import deepcopy
from dataclasses import dataclass
from urllib.parse import quote

from workspace.common import json_pointer
from workspace.common.json_text import Json, JsonObject
from workspace.llm.schema.cache import SchemaMemo, build_resolver
from workspace.llm.schema.draft import ANNOTATIONS
from workspace.llm.schema.walk import DEFINITIONS, ReferenceResolver
from workspace.llm.types import Notice

_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
# These reject null regardless of `type`.
_TYPE_INDEPENDENT = frozenset({"$ref", "allOf", "anyOf", "oneOf", "not", "if", "const"})
_DRAFT_7 = "http://json-schema.org/draft-07/schema#"


@dataclass(frozen=True, slots=True)
class LegacyConversion:
    schema: Json
    notices: tuple[Notice, ...] = ()  # Their pointers are relative to the input schema.


def get_conversion(memo: SchemaMemo) -> LegacyConversion:
    """Return the converted schema, or the same object if it has no legacy keywords.

    Call through `memo.get_or_compute`.
    """
    schema = memo.schema
    if isinstance(schema, dict) and (
        _is_draft_4(schema)
        or any(_find_legacy_keywords(node) for _, node in memo.get_or_compute(build_resolver).nodes)
    ):
        return convert_schema(schema)
    return LegacyConversion(schema)


def convert_schema(original: JsonObject) -> LegacyConversion:
    """Return a converted copy of `original`, which need not be a valid schema."""
    schema = deepcopy(original)
    references = ReferenceResolver(schema)
    targets = [
        (node, references.get_target(node))
        for _, node in references.nodes
        if str(node.get("$ref")).startswith("#/")
    ]
    notices = []
    wrapped: dict[int, JsonObject] = {}
    for pointer, node in references.nodes:
        for keyword in _find_legacy_keywords(node):
            if keyword in _BOUNDS:
                message = _convert_bound(node, keyword)
            elif node is schema and node.get("type", "object") == "object":
                del node[keyword]
                message = "“nullable” was removed: the root must be an object."
            else:
                wrapped[id(node)] = _convert_nullable(node)
                message = "OpenAPI's “nullable” was converted to a union with null."
            notices.append(
                Notice("keyword-converted", json_pointer.append_key(pointer, keyword), message)
            )
    if wrapped:
        _update_references(
            schema, [(wrapped.get(id(node), node), target) for node, target in targets]
        )
    if _is_draft_4(schema):
        # Draft-04 has no numeric exclusive bounds, and ignores later keywords such as `const`.
        schema["$schema"] = _DRAFT_7
        if notices:
            message = "“$schema” was changed to draft-07, which has the converted keywords."
            notices.append(Notice("keyword-converted", "/$schema", message))
    return LegacyConversion(schema, tuple(notices))


def _is_draft_4(schema: JsonObject) -> bool:
    return "json-schema.org/draft-04/" in str(schema.get("$schema"))


def _find_legacy_keywords(node: JsonObject) -> list[str]:
    keywords = [keyword for keyword in _BOUNDS if isinstance(node.get(keyword), bool)]
    return [*keywords, "nullable"] if node.get("nullable") is True else keywords


def _convert_bound(node: JsonObject, keyword: str) -> str:
    """Replace the boolean `keyword` in place, and return the notice's message."""
    bound = _BOUNDS[keyword]
    if node.pop(keyword) and bound in node:
        node[keyword] = node.pop(bound)
        return f"Draft-04's boolean “{keyword}” was replaced by the value of “{bound}”."
    return f"Draft-04's boolean “{keyword}” was removed: it has no effect here."


def _convert_nullable(node: JsonObject) -> JsonObject:
    """Make `node` accept null, in place. Return the schema that now holds its constraints."""
    del node["nullable"]
    constraints = [key for key in node if key not in ANNOTATIONS and key not in DEFINITIONS]
    if not _TYPE_INDEPENDENT.isdisjoint(node):
        branch = {key: node.pop(key) for key in constraints}
        is_union = constraints == ["anyOf"] and isinstance(branch["anyOf"], list)
        node["anyOf"] = [*(branch["anyOf"] if is_union else [branch]), {"type": "null"}]
        return branch
    if isinstance(node.get("type"), str):
        node["type"] = [node["type"]]
    for keyword, null in (("type", "null"), ("enum", None)):
        if isinstance(node.get(keyword), list) and null not in node[keyword]:
            node[keyword] = [*node[keyword], null]
    return node


def _update_references(schema: JsonObject, targets: list[tuple[JsonObject, Json]]) -> None:
    """Update each `$ref` whose target was moved into an `anyOf` branch."""
    references = ReferenceResolver(schema)
    locations = {id(node): pointer for pointer, node in references.nodes}
    for node, target in targets:
        if id(target) in locations and references.get_target(node) is not target:
            node["$ref"] = "#" + quote(locations[id(target)], safe="/$")
