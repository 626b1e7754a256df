"""A mutable copy of a schema, in which each node stores its pointer in the original schema."""

from collections.abc import Iterator
from typing import Literal

from workspace.common import json_pointer, json_text
from workspace.common.json_text import Json, JsonObject
from workspace.llm.capabilities import SchemaRules
from workspace.llm.schema.walk import ReferenceResolver, list_subschemas, map_subschemas
from workspace.llm.types import Notice

ANNOTATIONS = frozenset(
    {"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"}
    | {"$comment", "$schema", "$id", "$anchor"}
)


class SchemaNode(dict[str, Json]):
    __slots__ = ("pointer",)

    def __init__(self, keywords: JsonObject, pointer: str) -> None:
        super().__init__(keywords)
        self.pointer = pointer


class StrictModeUnsupported(Exception):
    """Strict mode cannot express the schema without rejecting arguments that it should accept."""

    def __init__(self, pointer: str, reason: str) -> None:
        self.pointer, self.reason = pointer, reason


class SchemaTooLarge(Exception):
    """Copied subschemas exceeded the draft's `remaining_characters`."""


class SchemaDraft:
    def __init__(
        self, original: JsonObject, rules: SchemaRules, pointer: str, max_growth: int
    ) -> None:
        self.original, self.rules, self.pointer = original, rules, pointer
        self.remaining_characters = max_growth + 2 * len(
            json_text.dumps(original)
        )  # for copied subschemas
        self.references = ReferenceResolver(original)
        self._pointers_by_id = {
            id(node): node_pointer for node_pointer, node in self.references.nodes
        }
        self.root = self._copy_tree(original, "")
        self.notices: dict[tuple[str, str, str], Notice] = {}
        self.aliases: dict[str, str] = {}

    def consume_characters(self, count: int) -> None:
        self.remaining_characters -= count
        if self.remaining_characters < 0:
            raise SchemaTooLarge

    def copy_node(self, node: JsonObject, pointer: str = "") -> SchemaNode:
        """Return a deep copy of `node`, and deduct its size from `remaining_characters`."""
        self.consume_characters(len(json_text.dumps(node)))
        return self._copy_tree(node, pointer)

    def _copy_tree(self, node: JsonObject, pointer: str) -> SchemaNode:
        pointer = (
            node.pointer
            if isinstance(node, SchemaNode)
            else self._pointers_by_id.get(id(node), pointer)
        )
        return SchemaNode(
            map_subschemas(node, lambda subschema: self._copy_tree(subschema, pointer)), pointer
        )

    def iter_nodes(self, root: SchemaNode | None = None) -> Iterator[SchemaNode]:
        """Yield the nodes in pre-order. The caller may mutate the current node."""
        stack: list[Json] = [self.root if root is None else root]
        while stack:
            node = stack.pop()
            yield node
            for _, _, subschema in reversed(list_subschemas(node)):
                stack.append(subschema)

    def add_notice(
        self,
        code: str,
        node: SchemaNode,
        keyword: str,
        message: str,
        level: Literal["change", "advice", "refusal"] = "change",
    ) -> None:
        pointer = json_pointer.append_key(node.pointer, keyword) if keyword else node.pointer
        if (code, pointer, message) not in self.notices:
            existing_pointer, _ = json_pointer.resolve_prefix(self.original, pointer)
            self.notices[code, pointer, message] = Notice(
                code, self.pointer + existing_pointer, message, level
            )


def to_json_schema(node: JsonObject) -> JsonObject:
    return map_subschemas(node, to_json_schema)
