"""Parses a request body in any dialect's format or in the spec format."""

from dataclasses import replace
from typing import cast, get_args

from workspace.common import documents
from workspace.common.json_text import Json, JsonObject
from workspace.llm.importers.fields import FieldReader, build_input_error, require_type
from workspace.llm.importers.messages import extract_text, parse_history
from workspace.llm.importers.tools import parse_tool_choice, parse_tools_and_features
from workspace.llm.schema import validation
from workspace.llm.schema.error_messages import join_words, preview_json
from workspace.llm.types import (
    Effort,
    Features,
    Request,
    ResponseFormat,
    Text,
    Tool,
    ToolChoice,
    UserMessage,
)

HISTORY_KEYS = ("messages", "contents", "input")
# These fields control response delivery, which each dialect configures itself.
_TRANSPORT_KEYS = ("stream_options", "store", "include", "truncate")


def parse_request(body: Json) -> Request:
    """Parse `body`. Top-level fields with no provider-neutral equivalent are stored in `raw`."""
    documents.check_nesting(body)
    root = FieldReader(body, "")
    tool_config = root.get_object("tool_config")
    settings = root.get_object("generation_config", "inference_config", "options", "config")

    def locate_field(*names: str) -> tuple[FieldReader, str]:
        parent = next(
            (
                candidate
                for candidate in (root, settings, tool_config)
                if candidate.find_key(*names)
            ),
            root,
        )
        return parent, parent.find_key(*names) or names[0]

    def get_number(number_type: type[Json], *names: str) -> Json:
        parent, key = locate_field(*names)
        return parent.get_typed(number_type, key)

    parent, key = locate_field("tools", "functions")
    parsed_tools = parse_tools_and_features(parent.get_value(key) or [], parent.get_pointer(key))
    tools, features = parsed_tools.tools, dict(parsed_tools.features)

    parent, key = locate_field("tool_choice", "function_call", "function_calling_config")
    raw_choice = parent.get_value(key)
    choice = parse_tool_choice(raw_choice, parent.get_pointer(key))
    _check_tool_choice(choice, tools, parent.get_pointer(key))
    details = raw_choice if isinstance(raw_choice, dict) else {"mode": raw_choice}
    if str(details.get("mode")).lower() == "validated":
        features["validated"] = True
    if root.find_key("documents"):
        features["documents"] = tuple(
            {"data": item} if isinstance(item, str) else require_type(item, dict, pointer)
            for item, pointer in root.iter_items("documents")
        )

    system, messages = parse_history(
        root.get_value(*HISTORY_KEYS) or [], root.get_pointer(*HISTORY_KEYS)
    )
    if prompt := root.get_text("prompt"):
        messages = (*messages, UserMessage((Text(prompt),)))
    instructions = extract_text(*locate_field("system", "instructions", "system_instruction"))
    parent, key = locate_field("stop", "stop_sequences")
    max_tokens_keys = ("max_completion_tokens", "max_tokens", "max_output_tokens", "num_predict")
    request = Request(
        model=root.get_text("model", "model_id"),
        messages=messages,
        system="\n\n".join(filter(None, (instructions, system))),
        tools=tools,
        tool_choice=choice,
        parallel=root.get_typed(bool, "parallel_tool_calls", "parallel") is not False
        and not details.get("disable_parallel_tool_use"),
        strict=bool(root.get_typed(bool, "strict", "strict_tools")),
        stream=bool(root.get_typed(bool, "stream")),
        reasoning_effort=_parse_effort(root, settings),
        max_tokens=get_number(int, *max_tokens_keys),
        temperature=get_number(float, "temperature"),
        top_p=get_number(float, "top_p", "p"),
        seed=get_number(int, "seed", "random_seed"),
        stop=(parent.get_text(key),)
        if isinstance(parent.get_value(key), str)
        else parent.get_strings(key),
        response_format=_parse_response_format(root, settings),
        features=Features(**features),
    )
    for name in (*_TRANSPORT_KEYS, *max_tokens_keys):
        root.find_key(name)
    raw = root.get_unread_fields()
    if unread_settings := settings.get_unread_fields():
        raw[settings.pointer[1:]] = unread_settings
    return replace(request, raw=raw)


def _check_tool_choice(choice: ToolChoice, tools: tuple[Tool, ...], pointer: str) -> None:
    names = {tool.name for tool in tools}
    for name in (choice.name,) if choice.name else choice.allowed:
        if name not in names:
            raise build_input_error(
                pointer, f"The tool choice refers to the undefined tool {preview_json(name)}."
            )


def _parse_effort(root: FieldReader, settings: FieldReader) -> Effort | None:
    thinking = root.get_value("think", "thinking")
    if thinking is False or thinking == {"type": "disabled"}:
        return "none"
    if not isinstance(thinking, str):  # a token budget or a boolean has no neutral form
        root.mark_unread("think", "thinking")
    for parent, name in (
        (root, "reasoning_effort"),
        (root.get_object("reasoning"), "effort"),
        (root.get_object("output_config"), "effort"),
        (settings.get_object("thinking_config"), "thinking_level"),
        (settings, "thinking_level"),
        *([(root, "think")] if isinstance(thinking, str) else []),
    ):
        if effort := parent.get_text(name).lower():
            if effort not in get_args(Effort):
                choices = join_words(get_args(Effort), "or")
                raise build_input_error(
                    parent.get_pointer(name),
                    f"Unknown reasoning effort {preview_json(effort)}. Use {choices}.",
                )
            return cast(Effort, effort)
    root.mark_unread("reasoning")
    settings.mark_unread("thinking_config")
    return None


def _parse_response_format(root: FieldReader, settings: FieldReader) -> ResponseFormat | None:
    if root.get_value("format") == "json":
        return ResponseFormat()
    is_json = settings.get_value("response_mime_type") == "application/json"
    for parent, name in ((root, "format"), (settings, "response_json_schema")):
        if parent.find_key(name):
            return ResponseFormat(_validate_schema(parent.get_object(name)))
    for output_format in (
        root.get_object("response_format"),
        root.get_object("text").get_object("format"),
        root.get_object("output_config").get_object("format"),
    ):
        is_json = (
            is_json
            or output_format.get_value("type") == "json_object"
            or "json_schema" in output_format.value
        )
        if output_format.get_object("json_schema").find_key("schema"):
            output_format = output_format.get_object("json_schema")
        if key := output_format.find_key("schema", "json_schema"):
            name, strict = (
                output_format.get_text("name") or "response",
                bool(output_format.get_typed(bool, "strict")),
            )
            return ResponseFormat(_validate_schema(output_format.get_object(key)), name, strict)
        if output_format.get_value("type") not in (None, "text", "json_object"):
            raise build_input_error(
                output_format.pointer,
                "The response format must be text or json_object, or have a schema.",
            )
    return ResponseFormat() if is_json else None


def _validate_schema(schema: FieldReader) -> JsonObject:
    validation.check_schema(schema.value, schema.pointer)
    return schema.value
