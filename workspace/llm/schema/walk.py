"""Schema traversal and reference resolution.

Only keywords that contain schemas are traversed, so a property named `type` or a `default` that
resembles a schema is never treated as one.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from urllib.parse import unquote

from workspace.common import json_pointer
from workspace.common.json_text import Json, JsonObject

DEFINITIONS = ("$defs", "definitions")
UNIONS = ("anyOf", "oneOf")
COMBINATIONS = (*UNIONS, "allOf")
# The subschemas of these keywords apply to the same value as their parent.
SAME_VALUE_KEYWORDS = frozenset(
    {*COMBINATIONS, "not", "if", "then", "else", "dependentSchemas", "dependencies"}
)
_MAPPING_KEYWORDS = frozenset(
    {*DEFINITIONS, "properties", "patternProperties", "dependentSchemas", "dependencies"}
)
_SUBSCHEMA_KEYWORDS = (
    _MAPPING_KEYWORDS
    | SAME_VALUE_KEYWORDS
    | {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "contentSchema"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
)


def list_subschemas(node: JsonObject) -> list[tuple[str, str | int | None, JsonObject]]:
    """Return (keyword, name or index or None, subschema) for each direct subschema of `node`."""
    subschemas: list[tuple[str, str | int | None, JsonObject]] = []
    if _SUBSCHEMA_KEYWORDS.isdisjoint(node):
        return subschemas
    for keyword, value in node.items():
        if keyword not in _SUBSCHEMA_KEYWORDS:
            continue
        if isinstance(value, list):
            subschemas += [
                (keyword, i, item) for i, item in enumerate(value) if isinstance(item, dict)
            ]
        elif isinstance(value, dict) and keyword in _MAPPING_KEYWORDS:
            subschemas += [
                (keyword, k, item) for k, item in value.items() if isinstance(item, dict)
            ]
        elif isinstance(value, dict):
            subschemas.append((keyword, None, value))
    return subschemas


def map_subschemas(node: JsonObject, transform: Callable[[JsonObject], Json]) -> JsonObject:
    """Return a copy of `node` with `transform` applied to each direct subschema."""
    copy = dict(node)
    for keyword, key, subschema in list_subschemas(node):
        if key is None:
            copy[keyword] = transform(subschema)
        else:
            if copy[keyword] is node[keyword]:
                copy[keyword] = node[keyword].copy()
            copy[keyword][key] = transform(subschema)
    return copy


def walk_schema(root: JsonObject, pointer: str = "") -> Iterator[tuple[str, JsonObject]]:
    """Yield (pointer, schema) in pre-order. The caller may mutate the current schema."""
    stack = [(pointer, root)]
    while stack:
        pointer, node = stack.pop()
        yield pointer, node
        for keyword, key, subschema in reversed(list_subschemas(node)):
            parent = f"{pointer}/{keyword}"
            stack.append(
                (parent if key is None else json_pointer.append_key(parent, key), subschema)
            )


def get_types(node: JsonObject) -> list[str]:
    declared = node.get("type", [])
    return [declared] if isinstance(declared, str) else list(declared)


class ReferenceResolver:
    """Resolves references within one schema: by pointer, by anchor or by `$id`."""

    def __init__(self, root: JsonObject) -> None:
        self._root = root
        self._cache: dict[str, tuple[str, Json] | None] = {}

    def resolve_reference(self, reference: str) -> tuple[str, Json] | None:
        """Return (pointer, schema) for the target of `reference`, or None if it has no target."""
        if reference not in self._cache:
            self._cache[reference] = self._lookup_reference(reference)
        return self._cache[reference]

    def get_target(self, node: JsonObject) -> Json:
        resolved = self.resolve_reference(node["$ref"]) if "$ref" in node else None
        return resolved[1] if resolved else None

    @cached_property
    def nodes(self) -> list[tuple[str, JsonObject]]:
        """All (pointer, schema) pairs, including any reachable only by `$ref` (`components`)."""
        nodes = list(walk_schema(self._root))
        visited = {pointer for pointer, _ in nodes}
        for _, node in nodes:
            resolved = (
                self.resolve_reference(node["$ref"]) if isinstance(node.get("$ref"), str) else None
            )
            if resolved and resolved[0] not in visited and isinstance(resolved[1], dict):
                new_nodes = [
                    entry
                    for entry in walk_schema(resolved[1], resolved[0])
                    if entry[0] not in visited
                ]
                visited.update(pointer for pointer, _ in new_nodes)
                nodes += new_nodes
        return nodes

    @cached_property
    def cycle_starts(self) -> set[int]:
        """The `id()` of each schema at which a reference cycle starts."""
        starts: set[int] = set()
        on_stack: dict[int, bool] = {}
        stack = [(self._root, True)]
        while stack:
            node, entering = stack.pop()
            if not entering:
                on_stack[id(node)] = False
            elif id(node) not in on_stack:
                on_stack[id(node)] = True
                successors = [
                    child
                    for keyword, _, child in list_subschemas(node)
                    if keyword not in DEFINITIONS
                ]
                successors.append(self.get_target(node))
                stack += [
                    (node, False),
                    *((successor, True) for successor in successors if isinstance(successor, dict)),
                ]
            elif on_stack[id(node)]:
                starts.add(id(node))
        return starts

    def _lookup_reference(self, reference: str) -> tuple[str, Json] | None:
        uri, _, fragment = reference.partition("#")
        if fragment and not fragment.startswith("/"):
            pointer = self._pointers_by_name.get(f"#{fragment}")
        else:
            base = self._pointers_by_name.get(uri.rpartition("/")[2]) if uri else ""
            pointer = None if base is None else base + unquote(fragment)
        if pointer is None:
            return None
        existing_pointer, target = json_pointer.resolve_prefix(self._root, pointer)
        return (
            (pointer, target)
            if existing_pointer == pointer and isinstance(target, dict | bool)
            else None
        )

    @cached_property
    def _pointers_by_name(self) -> dict[str, str]:
        pointers = {}
        for pointer, node in walk_schema(self._root):
            if "$id" in node:
                pointers[str(node["$id"]).removesuffix("#").rpartition("/")[2]] = pointer
            for keyword in ("$anchor", "$dynamicAnchor"):
                if keyword in node:
                    pointers[f"#{node[keyword]}"] = pointer
        return pointers
