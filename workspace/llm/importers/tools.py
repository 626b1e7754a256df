"""Parses tool definitions and tool choice in any vendor's format."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from workspace.common import documents, json_pointer
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject
from workspace.common.limits import MAX_TOOLS
from workspace.common.memoization import MemoizedTuple, memoize
from workspace.llm.importers.fields import FieldReader, build_input_error, require_type
from workspace.llm.schema import legacy, validation
from workspace.llm.schema.error_messages import preview_json
from workspace.llm.schema.walk import COMBINATIONS, get_types, map_subschemas
from workspace.llm.types import Grammar, Namespace, Tool, ToolChoice

_SCHEMA_KEYS = ("parameters", "input_schema", "parameters_json_schema")
_JSON_TYPES = ("string", "integer", "number", "boolean", "array", "object")
_LIST_KEYS = ("tools", "functions", "function_declarations")
# Known tool fields, which must not be reported as a misspelled schema key.
_IGNORED_KEYS = {"title", "annotations", "outputSchema", "icons", "_meta", "execution", "behavior"}
# Name prefix of a vendor-hosted tool -> feature name.
_VENDOR_TOOLS = {
    "websearch": "web_search",
    "googlesearch": "web_search",
    "webfetch": "web_fetch",
    "urlcontext": "web_fetch",
    "codeexecution": "code_execution",
    "codeinterpreter": "code_execution",
    "programmatic": "programmatic",
    "cachepoint": "cache_tools",
    "filesearch": "file_search",
    "toolsearch": "tool_search",
}
_OPENAPI_COUNT_KEYWORDS = {
    bound + suffix for bound in ("min", "max") for suffix in ("Items", "Length", "Properties")
}
_MODES: dict[str, Literal["auto", "none", "required"]] = {
    "auto": "auto",
    "validated": "auto",
    "none": "none",
    "required": "required",
    "any": "required",
}


class ToolCollector:
    """Collects a JSON value's tools, its vendor-hosted tools (`features`) and their formats."""

    def __init__(self) -> None:
        self.tools: dict[str, Tool] = {}
        self.features: JsonObject = {}
        self.feature_pointers: list[str] = []
        self.formats: list[str] = []

    def collect_tools(
        self, value: Json, pointer: str, format_name: str = "", namespace: Namespace | None = None
    ) -> None:
        if isinstance(value, list):
            for index, item in enumerate(value):
                self.collect_tools(item, f"{pointer}/{index}", format_name, namespace)
            return
        if not isinstance(value, dict):
            raise build_input_error(
                pointer,
                f"Expected a tool object with a name and parameters, got {preview_json(value)}.",
            )
        entry = FieldReader(value, pointer)
        kind = value.get("type")
        if kind == "namespace":
            namespace = Namespace(entry.require_text("name"), entry.get_text("description"))
            self.collect_tools(
                entry.get_value("tools") or [],
                entry.get_pointer("tools"),
                "OpenAI Responses",
                namespace,
            )
        elif is_bare_schema(value):
            self._add_bare_schema(entry)
        elif key := entry.find_key("function", "custom", "tool_spec"):
            format_name = "OpenAI Chat" if key in ("function", "custom") else "Bedrock"
            if isinstance(value[key], list):
                self.collect_tools(value[key], entry.get_pointer(key))
            else:
                self._add_definition(entry.get_object(key), format_name, namespace, entry)
        elif key := entry.find_key(*_LIST_KEYS, "result", "tool_config"):
            is_gemini = key.lower().endswith("declarations")
            self.collect_tools(
                value[key],
                entry.get_pointer(key),
                "Gemini" if is_gemini else format_name,
                namespace,
            )
            if is_gemini:
                self._add_vendor_tools(entry, list(entry.get_unread_fields()))
        elif kind in ("function", "custom") or (
            kind is None and entry.find_key("name", *_SCHEMA_KEYS)
        ):
            self._add_definition(entry, format_name or _detect_format(value), namespace, entry)
        else:
            self._add_vendor_tools(entry, [entry.get_text("type")] if kind else list(value) or [""])

    def _add_vendor_tools(self, entry: FieldReader, names: list[str]) -> None:
        for name in names:
            normalized = name.lower().replace("_", "")
            feature = next(
                (f for prefix, f in _VENDOR_TOOLS.items() if normalized.startswith(prefix)), None
            )
            if feature is None and "type" in entry.value:
                raise build_input_error(
                    entry.pointer, f"Unsupported tool type {preview_json(name)}."
                )
            if feature is None:
                raise build_input_error(
                    entry.pointer,
                    "Expected a tool object with a name and parameters, "
                    f"got {preview_json(entry.value)}.",
                )
            self.feature_pointers.append(entry.pointer)
            if feature == "file_search":
                self.features[feature] = entry.get_strings("vector_store_ids")
            elif feature == "tool_search":
                self.features[feature] = "bm25" if "bm25" in normalized else "regex"
            else:
                self.features[feature] = True

    def _add_bare_schema(self, entry: FieldReader) -> None:
        schema = _parse_parameters(dict(entry.value), entry.pointer, is_openapi=False)
        name = re.sub(r"[^\w-]+", "_", entry.get_text("name", "title")).strip("_") or "tool"
        self._register_tool(
            Tool(name, entry.get_text("description"), schema), entry.pointer, "JSON Schema"
        )

    def _add_definition(
        self,
        entry: FieldReader,
        format_name: str,
        namespace: Namespace | None,
        wrapper: FieldReader,
    ) -> None:
        if namespace is None and entry.find_key("namespace"):
            namespace = _parse_namespace(entry)
        tool = Tool(
            entry.require_text("name"),
            entry.get_text("description"),
            strict=(entry if entry.find_key("strict") else wrapper).get_typed(bool, "strict"),
            input_examples=tuple(
                require_type(example, dict, pointer)
                for example, pointer in entry.iter_items("input_examples")
            ),
            defer_loading=bool(entry.get_typed(bool, "defer_loading")),
            namespace=namespace,
        )
        if entry.find_key("cache_control") or wrapper.find_key("cache_control"):
            self.features["cache_tools"] = True
        if set(entry.get_strings("allowed_callers")) - {"direct"}:
            self.features["programmatic"] = True
        kind, key = wrapper.get_value("type"), entry.find_key(*_SCHEMA_KEYS)
        if entry.find_key("grammar") or (kind == "custom" and not key):
            tool = replace(
                tool, grammar=_parse_grammar(entry), parameters=build_text_input_schema()
            )
        elif key:
            parameters = entry.get_object(key)
            if key == "inputSchema" and list(parameters.value) == ["json"]:
                parameters = parameters.get_object("json")
            is_openapi = format_name == "Gemini" and key == "parameters"
            tool = replace(
                tool, parameters=_parse_parameters(parameters.value, parameters.pointer, is_openapi)
            )
        elif entry.find_key("parameter_definitions"):
            format_name = "Cohere v1"
            parameters = entry.get_object("parameter_definitions")
            schema = _parse_parameters(
                _convert_cohere_parameters(parameters), parameters.pointer, is_openapi=False
            )
            tool = replace(tool, parameters=schema)
        elif unknown := [name for name in entry.get_unread_fields() if name not in _IGNORED_KEYS]:
            message = (
                f"Unknown tool field {preview_json(unknown[0])}. Put the schema in “parameters”."
            )
            raise build_input_error(entry.get_pointer(unknown[0]), message)
        self._register_tool(tool, entry.pointer, format_name)

    def _register_tool(self, tool: Tool, pointer: str, format_name: str) -> None:
        if tool.name in self.tools:
            raise build_input_error(
                pointer,
                f"Duplicate tool name {preview_json(tool.name)}. Tool names must be unique.",
            )
        if len(self.tools) == MAX_TOOLS:
            raise build_input_error(
                pointer, f"The number of tools exceeds the limit of {MAX_TOOLS}."
            )
        self.tools[tool.name] = tool
        if format_name not in self.formats:
            self.formats.append(format_name)


@dataclass(frozen=True, slots=True)
class ParsedTools:
    tools: tuple[Tool, ...]
    features: JsonObject
    feature_pointers: list[str]


@memoize
def parse_tools_and_features(value: Json, pointer: str) -> ParsedTools:
    """Parse `value`, whose nesting the caller has checked. Later stages memoize on `tools`."""
    collector = ToolCollector()
    collector.collect_tools(value, pointer)
    tools = MemoizedTuple[Tool](collector.tools.values())
    return ParsedTools(tools, collector.features, collector.feature_pointers)


def parse_tools(value: Json, pointer: str = "/tools") -> tuple[Tool, ...]:
    documents.check_nesting(value)
    parsed = parse_tools_and_features([] if value is None else value, pointer)
    if parsed.feature_pointers:
        message = "Vendor-hosted tools are not allowed in “tools”. Enable it in “features”."
        raise build_input_error(parsed.feature_pointers[0], message)
    return parsed.tools


def build_text_input_schema() -> JsonObject:
    """Return the argument schema of a custom tool: a single `input` string."""
    return {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def is_bare_schema(value: JsonObject) -> bool:
    if "name" in value and not {"properties", "$schema"} & value.keys():
        return False
    schema_keywords = {"properties", "$schema", "$ref", *COMBINATIONS}
    has_schema_type = value.get("type") in (
        "object",
        "OBJECT",
        "array",
        "string",
        "number",
        "integer",
    )
    return (has_schema_type or not schema_keywords.isdisjoint(value)) and not find_schema_key(value)


def _detect_format(tool: JsonObject) -> str:
    if "input_schema" in tool:
        return "Anthropic"
    if "inputSchema" in tool:
        return "MCP"
    return "OpenAI Responses" if "type" in tool else "Sidecall"


def _parse_namespace(entry: FieldReader) -> Namespace:
    if isinstance(entry.get_value("namespace"), str):
        return Namespace(entry.require_text("namespace"))
    namespace = entry.get_object("namespace")
    return Namespace(namespace.require_text("name"), namespace.get_text("description"))


def _parse_grammar(entry: FieldReader) -> Grammar:
    grammar = entry.get_object("grammar", "format")
    grammar = grammar.get_object("grammar") if grammar.find_key("grammar") else grammar
    match grammar.get_text("syntax"):
        case "" | "text":
            return Grammar("text")
        case "lark" | "regex" as syntax:
            return Grammar(syntax, grammar.require_text("definition"))
    raise build_input_error(
        grammar.get_pointer("syntax"), "A grammar's “syntax” must be lark, regex or text."
    )


def _parse_parameters(schema: JsonObject, pointer: str, is_openapi: bool) -> JsonObject:
    if is_openapi or schema.get("type") == "OBJECT":
        schema = legacy.convert_schema(_from_openapi(schema)).schema
    validation.check_schema(schema, pointer)
    if "type" in schema and "object" not in get_types(schema):
        message = 'The root type of a tool schema must be "object". Wrap it in a property.'
        raise build_input_error(f"{pointer}/type", message)
    return schema


def _convert_cohere_parameters(definitions: FieldReader) -> JsonObject:
    """Convert Cohere v1 `parameter_definitions`, which use Python types, to JSON Schema."""
    from workspace.llm.importers import python

    properties, required = {}, []
    for name, value in definitions.value.items():
        entry = FieldReader(value, json_pointer.append_key(definitions.pointer, name))
        kind = entry.require_text("type")
        try:
            properties[name] = (
                {"type": kind} if kind in _JSON_TYPES else python.parse_type_hint(kind)
            )
        except BadInput as error:
            raise build_input_error(entry.get_pointer("type"), str(error)) from None
        if description := entry.get_text("description"):
            properties[name]["description"] = description
        if entry.get_typed(bool, "required"):
            required.append(name)
    return {"type": "object", "properties": properties, "required": required}


def _from_openapi(node: JsonObject) -> JsonObject:
    """Convert the uppercase types and string-valued counts of Gemini's `parameters`."""
    node = map_subschemas(node, _from_openapi)
    if isinstance(node.get("type"), str):
        node["type"] = node["type"].lower()
    for keyword in _OPENAPI_COUNT_KEYWORDS & node.keys():
        if re.fullmatch("[0-9]{1,19}", str(node[keyword])):
            node[keyword] = int(node[keyword])
    if node.get("nullable") is False:
        del node["nullable"]
    return node


def find_schema_key(tool: JsonObject) -> str | None:
    """Return the vendor-specific key that holds the schema of `tool`, or None."""
    return FieldReader(tool, "").find_key(*_SCHEMA_KEYS)


def parse_tool_choice(value: Json, pointer: str = "/tool_choice") -> ToolChoice:
    if value is None:
        return ToolChoice()
    if isinstance(value, str):
        return ToolChoice(_parse_choice_mode(value, pointer))
    choice = FieldReader(value, pointer)
    if key := choice.find_key("function", "custom", "tool", "allowed_tools"):
        return parse_tool_choice(value[key], choice.get_pointer(key))
    if choice.find_key("name"):
        return ToolChoice("required", name=choice.require_text("name"))
    if key := choice.find_key("allowed", "tools", "allowed_function_names"):
        names = tuple(dict.fromkeys(_parse_allowed_name(*item) for item in choice.iter_items(key)))
        if not names and key == "allowed":
            raise build_input_error(
                choice.get_pointer(key),
                'The list of allowed tools is empty. Name at least one tool, or choose "none".',
            )
        return ToolChoice(
            _parse_choice_mode(choice.get_text("mode") or "auto", pointer), allowed=names
        )
    return ToolChoice(
        _parse_choice_mode(choice.get_text("mode", "type") or next(iter(value), ""), pointer)
    )


def _parse_allowed_name(item: Json, pointer: str) -> str:
    if isinstance(item, str):
        return item
    entry = FieldReader(item, pointer)
    return (
        entry if entry.find_key("name") else entry.get_object("function", "custom")
    ).require_text("name")


def _parse_choice_mode(mode: str, pointer: str) -> Literal["auto", "none", "required"]:
    if mode.lower() not in _MODES:
        choices = 'auto, none, required, {"name": …} or {"allowed": […]}'
        raise build_input_error(
            pointer, f"Unknown tool choice {preview_json(mode)}. Use {choices}."
        )
    return _MODES[mode.lower()]
