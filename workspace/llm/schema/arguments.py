"""Converts tool arguments between the user's schema and the adapted schema."""

from collections.abc import Iterator

from workspace.common import json_pointer
from workspace.common.json_text import Json, JsonObject
from workspace.llm.schema.strict import allows_null
from workspace.llm.schema.walk import UNIONS, ReferenceResolver


class ArgumentMapper:
    """Renames keys and, if `drop_nulls` is true, removes nulls that represent absent keys.

    Only keys declared in `schema` are affected, so free-form objects are unchanged.
    """

    def __init__(self, schema: JsonObject, renames: dict[str, str], *, drop_nulls: bool) -> None:
        self._schema, self._renames, self._drop_nulls = schema, renames, drop_nulls
        self._references = ReferenceResolver(schema)
        self.dropped_pointers: list[str] = []

    def map_arguments(self, value: Json) -> Json:
        return self._map_value(value, [self._schema], "")

    def _map_value(self, value: Json, schemas: list[Json], pointer: str) -> Json:
        if not isinstance(value, dict | list):
            return value
        nodes = list(self._iter_applicable_schemas(schemas, None, set()))
        if isinstance(value, list):
            return [
                self._map_value(
                    item, [_get_item_schema(node, index) for node in nodes], f"{pointer}/{index}"
                )
                for index, item in enumerate(value)
            ]
        declared = {name for node in nodes for name in node.get("properties", ())}
        renamed = {self._rename_key(key, declared): item for key, item in value.items()}
        if len(renamed) == len(value):
            value = renamed
        matching_nodes = list(self._iter_applicable_schemas(schemas, value, set()))
        mapped = {}
        for key, item in value.items():
            child_pointer = json_pointer.append_key(pointer, key)
            if (
                item is None
                and self._drop_nulls
                and key in declared
                and self._is_null_placeholder(key, matching_nodes)
            ):
                self.dropped_pointers.append(child_pointer)
            else:
                mapped[key] = self._map_value(
                    item, self._get_property_schemas(matching_nodes, key), child_pointer
                )
        return mapped

    def _rename_key(self, key: str, declared: set[str]) -> str:
        new_key = self._renames.get(key, key)
        return new_key if key in declared or new_key in declared else key

    def _get_property_schemas(self, nodes: list[JsonObject], key: str) -> list[Json]:
        names = (key, *(name for name, alias in self._renames.items() if alias == key))
        schemas = [node.get("properties", {}).get(name) for node in nodes for name in names]
        if not any(schemas):
            for node in nodes:
                schemas += [node.get("additionalProperties")]
                schemas += node.get("patternProperties", {}).values()
        return schemas

    def _is_null_placeholder(self, key: str, nodes: list[JsonObject]) -> bool:
        declaring_nodes = [node for node in nodes if key in node.get("properties", ())]
        if declaring_nodes and all(key in node.get("required", ()) for node in declaring_nodes):
            return False
        return not any(
            allows_null(node["properties"][key], self._references) for node in declaring_nodes
        )

    def _iter_applicable_schemas(
        self, schemas: list[Json], value: JsonObject | None, visited_ids: set[int]
    ) -> Iterator[JsonObject]:
        """Yield the schemas that apply to one value.

        If `value` is not None, include only the best-matching branches of each union.
        """
        for node in schemas:
            if not isinstance(node, dict) or id(node) in visited_ids:
                continue
            visited_ids.add(id(node))
            yield node
            subschemas = [self._references.get_target(node), *node.get("allOf", ())]
            for branches in (node[keyword] for keyword in UNIONS if keyword in node):
                subschemas += (
                    branches if value is None else self._select_best_branches(branches, value)
                )
            yield from self._iter_applicable_schemas(subschemas, value, visited_ids)

    def _select_best_branches(self, branches: list[Json], value: JsonObject) -> list[Json]:
        scores = [self._score_mismatch(branch, value) for branch in branches]
        min_score = min(scores, default=None)
        return [
            branch for branch, score in zip(branches, scores, strict=True) if score == min_score
        ]

    def _score_mismatch(self, branch: Json, value: JsonObject) -> tuple[int, int, int]:
        """Return the counts of `const`/`enum` violations, undeclared values and differing keys."""
        declared: dict[str, list[Json]] = {}
        for node in self._iter_applicable_schemas([branch], None, set()):
            for name, schema in node.get("properties", {}).items():
                declared.setdefault(name, []).append(schema)
        non_null = {key: item for key, item in value.items() if item is not None}
        return (
            sum(
                all(_is_value_excluded(schema, non_null[key]) for schema in declared[key])
                for key in non_null.keys() & declared
            ),
            len(non_null.keys() - declared),
            len(value.keys() ^ declared),
        )


def _is_value_excluded(schema: Json, value: Json) -> bool:
    return isinstance(schema, dict) and (
        schema.get("const", value) != value or value not in schema.get("enum", [value])
    )


def _get_item_schema(node: JsonObject, index: int) -> Json:
    items = node.get("items")
    prefix_items = items if isinstance(items, list) else node.get("prefixItems", ())
    return prefix_items[index] if index < len(prefix_items) else items
