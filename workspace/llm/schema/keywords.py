"""Replaces keywords that a provider rejects or ignores with equivalents, or removes them."""

import re
from collections.abc import Iterator

from workspace.common.json_text import JsonObject
from workspace.llm.capabilities import PatternFeature, SchemaConstruct, SchemaRules
from workspace.llm.schema.draft import ANNOTATIONS, SchemaDraft, SchemaNode
from workspace.llm.schema.error_messages import preview_json
from workspace.llm.schema.merging import merge_schema
from workspace.llm.schema.references import expand_reference
from workspace.llm.schema.strict import check_strict_support
from workspace.llm.schema.walk import DEFINITIONS, get_types

_STILL_VALIDATED = "The model's output is still validated against it."
_METADATA_KEYWORDS = frozenset({"title", "$schema", "$id", "$anchor", "$comment"})
_PATTERN_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]?|\(\?<?[=!]|[$^]", re.DOTALL)


def is_keyword_rejected(rules: SchemaRules, keyword: str) -> bool:
    return keyword in rules.refused or (
        rules.keywords is not None and keyword not in rules.keywords
    )


def is_keyword_ignored(rules: SchemaRules, keyword: str) -> bool:
    return keyword in rules.ignored or (rules.read is not None and keyword not in rules.read)


def adapt_keywords(draft: SchemaDraft) -> None:
    rules = draft.rules
    for node in draft.iter_nodes():
        while _merge_allof_or_ref(draft, node):
            pass
        _substitute_equivalents(draft, node)
        if rules.closed:
            check_strict_support(node, rules)
        if rules.forms_lack:
            _replace_forms(draft, node)
        for keyword in list(node):
            if reason := _get_rejection_reason(rules, node, keyword):
                del node[keyword]
                suffix = "" if keyword in ANNOTATIONS else f" {_STILL_VALIDATED}"
                message = f"“{keyword}” was removed: this provider {reason}.{suffix}"
                draft.add_notice("keyword-dropped", node, keyword, message)
            elif is_keyword_ignored(rules, keyword) and keyword not in _METADATA_KEYWORDS:
                message = f"“{keyword}” is sent, but this provider does not apply it."
                draft.add_notice("keyword-ignored", node, keyword, message)
            elif keyword in rules.doubtful:
                message = f"“{keyword}” is sent, but this provider may reject it."
                draft.add_notice("keyword-doubtful", node, keyword, message, "advice")
        if not rules.bare_arrays and "items" not in node and "array" in get_types(node):
            node["items"] = SchemaNode({}, node.pointer)
            message = "“items” was added, allowing any value: this provider requires it."
            draft.add_notice("items-added", node, "", message)


def iter_special_forms(node: JsonObject) -> Iterator[SchemaConstruct]:
    if "properties" in node and bool in map(type, node["properties"].values()):
        yield "boolean property"
    if isinstance(node.get("items"), list):
        yield "items list"
    if node.get("enum") == []:
        yield "empty enum"


def _replace_forms(draft: SchemaDraft, node: SchemaNode) -> None:
    unsupported = draft.rules.forms_lack.intersection(iter_special_forms(node))
    if "boolean property" in unsupported:
        node["properties"] = {
            name: SchemaNode({}, node.pointer) if schema is True else schema
            for name, schema in node["properties"].items()
            if schema is not False
        }
        message = (
            "This provider rejects boolean property schemas, so true was replaced by {}, and "
            "properties set to false were removed."
        )
        draft.add_notice("form-replaced", node, "properties", message)
    if "items list" in unsupported:
        node["prefixItems"], node["items"] = node["items"], node.pop("additionalItems", True)
        if node["items"] is False:
            node.setdefault("maxItems", len(node["prefixItems"]))
        if isinstance(node["items"], bool):
            node["items"] = SchemaNode({}, node.pointer)
        message = "This provider rejects an array in “items”, so it was moved to “prefixItems”."
        draft.add_notice("form-replaced", node, "items", message)
    if "empty enum" in unsupported:
        del node["enum"]
        message = f"“enum” was removed: this provider rejects an empty array. {_STILL_VALIDATED}"
        draft.add_notice("keyword-dropped", node, "enum", message)


def _is_keyword_unsupported(rules: SchemaRules, keyword: str) -> bool:
    return is_keyword_rejected(rules, keyword) or is_keyword_ignored(rules, keyword)


def _merge_allof_or_ref(draft: SchemaDraft, node: SchemaNode) -> bool:
    rules = draft.rules
    if "allOf" in node and (_is_keyword_unsupported(rules, "allOf") or rules.closed):
        message = "The members of “allOf” were merged into one schema."
        draft.add_notice("allof-merged", node, "allOf", message)
        members = [member for member in node.pop("allOf") if isinstance(member, SchemaNode)]
        for member in members:
            if "$ref" in member and (len(members) > 1 or "$ref" in node):
                expand_reference(draft, member)
            merge_schema(draft, node, member)
        return True
    siblings = node.keys() - {"$ref", *DEFINITIONS}
    if "$ref" in node and siblings - ANNOTATIONS and (rules.closed or not rules.reference_siblings):
        message = f"The reference {node['$ref']} was merged with its sibling keywords."
        draft.add_notice("ref-inlined", node, "$ref", message)
        expand_reference(draft, node)
        return True
    return False


def _substitute_equivalents(draft: SchemaDraft, node: SchemaNode) -> None:
    rules = draft.rules
    if "oneOf" in node and "anyOf" not in node and _is_keyword_unsupported(rules, "oneOf"):
        node["anyOf"] = node.pop("oneOf")
        draft.add_notice("oneof-to-anyof", node, "oneOf", "“oneOf” was replaced by “anyOf”.")
    if "const" in node and _is_keyword_unsupported(rules, "const"):
        node["enum"] = [node.pop("const")]
        draft.add_notice(
            "const-to-enum", node, "const", "“const” was replaced by a one-value “enum”."
        )
    if "$ref" in node and len(node) > 1 and not rules.reference_siblings:
        node["anyOf"] = [SchemaNode({"$ref": node.pop("$ref")}, node.pointer)]
        message = "The reference was wrapped in “anyOf”: this provider rejects “$ref” siblings."
        draft.add_notice("ref-wrapped", node, "$ref", message)
    elif "anyOf" in node and not rules.union_siblings:
        _push_into_branches(draft, node)


def _push_into_branches(draft: SchemaDraft, node: SchemaNode) -> None:
    """Move the sibling keywords of `anyOf` into each of its branches."""
    keywords = [key for key in node if key not in {*ANNOTATIONS, *DEFINITIONS, "anyOf"}]
    if {"type", "properties"}.isdisjoint(keywords):
        return
    shared = SchemaNode({key: node.pop(key) for key in keywords}, node.pointer)
    for branch in node["anyOf"]:
        if isinstance(branch, SchemaNode):
            merge_schema(draft, branch, draft.copy_node(shared))
    message = "The sibling keywords of “anyOf” were copied into each of its branches."
    draft.add_notice("union-distributed", node, "anyOf", message)


def _get_rejection_reason(rules: SchemaRules, node: SchemaNode, keyword: str) -> str:
    value = node[keyword]
    if is_keyword_rejected(rules, keyword):
        return "rejects it"
    if keyword == "format" and rules.formats is not None and value not in rules.formats:
        return f"does not support the format {preview_json(value)}"
    max_min_items = rules.largest_min_items
    if keyword == "minItems" and max_min_items is not None and value > max_min_items:
        return f"rejects values above {max_min_items}"
    if keyword == "pattern" and (
        unsupported := rules.patterns_lack & _detect_pattern_features(value)
    ):
        return f"does not support {min(unsupported)} syntax in patterns"
    return ""


def _detect_pattern_features(pattern: str) -> set[PatternFeature]:
    features: set[PatternFeature] = set()
    for token in _PATTERN_TOKEN.findall(pattern):
        if token[0] == "(":
            features.add("lookaround")
        elif token in ("^", "$"):
            features.add("anchor")
        elif token in (r"\b", r"\B"):
            features.add("word boundary")
        elif token[0] == "\\" and token[1] in "123456789k":
            features.add("backreference")
    return features
