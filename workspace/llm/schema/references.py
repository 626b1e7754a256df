"""Rewriting passes for `$ref`: inlining, and moving targets into `$defs`."""

import re
from collections import deque

from workspace.common import json_text
from workspace.common.json_text import Json
from workspace.llm.schema.draft import SchemaDraft, SchemaNode
from workspace.llm.schema.merging import merge_schema
from workspace.llm.schema.walk import DEFINITIONS, ReferenceResolver, list_subschemas

# These references stay valid after any pass, because the root and its definitions never move.
STABLE_REFERENCE = re.compile(r"#(/(\$defs|definitions)/[^/]+)?")
_IDENTITY_KEYWORDS = (*DEFINITIONS, "$id", "$anchor", "$dynamicAnchor", "$schema")
_MAX_RECURSIVE_COPIES = 2
_MAX_DEPTH = 20


def copy_target(draft: SchemaDraft, node: SchemaNode) -> SchemaNode:
    """Return a deep copy of the target of `node["$ref"]`, without its identity keywords."""
    pointer, target = draft.references.resolve_reference(node["$ref"]) or (node.pointer, True)
    if isinstance(target, bool):
        return SchemaNode({} if target else {"not": SchemaNode({}, pointer)}, pointer)
    return draft.copy_node(
        {key: value for key, value in target.items() if key not in _IDENTITY_KEYWORDS}, pointer
    )


def expand_reference(draft: SchemaDraft, node: SchemaNode) -> None:
    target = copy_target(draft, node)
    del node["$ref"]
    merge_schema(draft, node, target)


def inline_references(draft: SchemaDraft) -> None:
    """Inline every `$ref` breadth-first, so that the size limit truncates the deepest ones."""
    reserved = draft.remaining_characters // 4  # for the passes that follow
    for keyword in DEFINITIONS:
        if draft.root.pop(keyword, None) is not None:
            message = f"“{keyword}” was removed, because references are inlined."
            draft.add_notice("definitions-removed", draft.root, keyword, message)
    sizes: dict[str, int] = {}
    queue: deque[tuple[Json, tuple[str, ...], int]] = deque([(draft.root, ("",), 0)])
    while queue:
        node, ancestors, depth = queue.popleft()
        while "$ref" in node:
            reference = node["$ref"]
            pointer, target = draft.references.resolve_reference(reference) or ("?", None)
            if pointer not in sizes:
                sizes[pointer] = len(json_text.dumps(target))
            if target is None:
                _truncate_reference(draft, node, "cannot be resolved")
            elif ancestors.count(pointer) >= _MAX_RECURSIVE_COPIES:
                _truncate_reference(
                    draft, node, f"is recursive, and was truncated at depth {_MAX_RECURSIVE_COPIES}"
                )
            elif sizes[pointer] > draft.remaining_characters - reserved or depth > _MAX_DEPTH:
                _truncate_reference(draft, node, "would exceed the size or depth limit if inlined")
            else:
                message = f"The reference {reference} was replaced by a copy of its target."
                draft.add_notice("ref-inlined", node, "$ref", message)
                ancestors = (*ancestors, pointer)
                expand_reference(draft, node)
        for keyword in DEFINITIONS:
            node.pop(keyword, None)
        if isinstance(node.get("discriminator"), dict) and "mapping" in node["discriminator"]:
            del node["discriminator"]
            message = "“discriminator” was removed with the definitions that it points to."
            draft.add_notice("keyword-dropped", node, "discriminator", message)
        queue += ((subschema, ancestors, depth + 1) for _, _, subschema in list_subschemas(node))


def _truncate_reference(draft: SchemaDraft, node: SchemaNode, reason: str) -> None:
    target = draft.references.get_target(node)
    message = f"The reference {node.pop('$ref')} {reason}. Only its target's “type” is sent."
    draft.add_notice("ref-cut", node, "$ref", message)
    if isinstance(target, dict) and "type" in target:
        node.setdefault("type", target["type"])


def move_targets_to_defs(draft: SchemaDraft) -> None:
    """Copy into `$defs` each reference target that another pass might move or modify."""
    new_references: dict[str, str] = {}
    definitions = dict(draft.root.get("$defs", {}))
    stack = [draft.root]
    while stack:
        for node in draft.iter_nodes(stack.pop()):
            reference = node.get("$ref")
            if reference is None or STABLE_REFERENCE.fullmatch(reference):
                continue
            if reference not in new_references:
                name = re.sub(r"\W", "_", reference.rpartition("/")[2], flags=re.ASCII)
                while name in definitions or not name:
                    name += f"_{len(new_references)}"
                definitions[name] = copy_target(draft, node)
                stack.append(definitions[name])
                new_references[reference] = f"#/$defs/{name}"
            node["$ref"] = new_references[reference]
            message = f"The target of {reference} was copied to {new_references[reference]}."
            draft.add_notice("ref-moved", node, "$ref", message)
    draft.root["$defs"] = definitions
    draft.references = ReferenceResolver(draft.copy_node(draft.root))
