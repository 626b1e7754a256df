"""Convert a request to Hugging Face chat template variables, and render the prompt.

A template is untrusted code, so this layer never executes one. The caller supplies
`ChatTemplate.run`, which renders it in a subprocess that can be killed.
"""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from workspace.common.errors import BadInput
from workspace.common.json_text import JsonObject
from workspace.llm import textformats
from workspace.llm.assembler import get_replay_arguments, get_replay_arguments_text
from workspace.llm.chat_template import ChatTemplate
from workspace.llm.dialects.encoding import (
    encode_function_tool,
    encode_unflagged_result,
    iter_messages,
    omit_empty,
)
from workspace.llm.textformats import TextFormat
from workspace.llm.types import (
    AssistantMessage,
    Notice,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolMessage,
    ToolResult,
    UserMessage,
)

TEMPLATE_POINTER = "/chat_template"
_SHORT_ID = re.compile("[A-Za-z0-9]{9}")


class TemplateRenderError(BadInput):
    """The template is not valid Jinja, or it raised an error for this conversation."""


@dataclass(frozen=True, slots=True)
class TemplateCapabilities:
    """The chat features that a template supports, detected by rendering a probe conversation.

    The defaults describe a conventional template.
    """

    renders_tools: bool = True
    renders_calls: bool = True
    renders_results: bool = True
    arguments_as_text: bool = False
    needs_short_ids: bool = False
    text_format: str | None = None  # the format in which it writes calls


def build_chat_messages(
    request: Request,
    notices: list[Notice],
    capabilities: TemplateCapabilities = TemplateCapabilities(),
    text_format: TextFormat | None = None,
) -> list[JsonObject]:
    """Encode `request.messages` for a chat template, with call arguments as objects by default.

    Calls and results that `capabilities` marks as unsupported are written as text in `text_format`.
    """
    writer = text_format or textformats.get("hermes")
    replaced_ids: dict[str, str] = {}

    def adapt_call_id(call_id: str) -> str:
        if not capabilities.needs_short_ids or _SHORT_ID.fullmatch(call_id):
            return call_id
        return replaced_ids.setdefault(call_id, f"id{len(replaced_ids):07d}")

    messages = [{"role": "system", "content": request.system}] if request.system else []
    for pointer, message in iter_messages(request):
        if isinstance(message, UserMessage):
            texts = [part.text for part in message.parts if isinstance(part, Text)]
            if len(texts) < len(message.parts):
                notices.append(_make_image_dropped_notice(pointer))
            messages.append({"role": "user", "content": "\n".join(texts)})
        elif isinstance(message, AssistantMessage):
            calls = [replace(call, id=adapt_call_id(call.id)) for call in message.tool_calls]
            messages.append(_encode_assistant_message(message, calls, capabilities, writer))
        else:
            notices.extend(
                _make_image_dropped_notice(pointer) for result in message.results if result.images
            )
            results = [
                ToolResult(
                    adapt_call_id(r.call_id), r.name, encode_unflagged_result(r, pointer, notices)
                )
                for r in message.results
            ]
            messages += _encode_tool_results(results, capabilities, writer)
    if replaced_ids:
        reason = "Call ids were replaced: this template requires nine alphanumeric characters."
        notices.append(Notice("call-id-replaced", "/messages", reason))
    return messages


def _encode_assistant_message(
    message: AssistantMessage,
    calls: list[ToolCall],
    capabilities: TemplateCapabilities,
    writer: TextFormat,
) -> JsonObject:
    encoded: JsonObject = {"role": "assistant", "content": message.text}
    encoded |= omit_empty(reasoning_content=message.reasoning)
    if calls and not capabilities.renders_calls:
        encoded["content"] = f"{message.text}\n{writer.write_calls(calls)}".lstrip()
    elif calls:
        arguments = (
            get_replay_arguments_text if capabilities.arguments_as_text else get_replay_arguments
        )
        encoded["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": arguments(call)},
            }
            for call in calls
        ]
    return encoded


def _encode_tool_results(
    results: list[ToolResult], capabilities: TemplateCapabilities, writer: TextFormat
) -> list[JsonObject]:
    if not capabilities.renders_results:
        return [{"role": "user", "content": writer.write_results(results)}]
    return [
        {"role": "tool", "tool_call_id": r.call_id, "name": r.name, "content": r.content}
        for r in results
    ]


def _make_image_dropped_notice(pointer: str) -> Notice:
    return Notice("image-dropped", pointer, "A prompt is plain text, so an image was omitted.")


def encode_tools(request: Request) -> list[JsonObject]:
    return [encode_function_tool(tool) for tool in request.tools]


_PROBE_PROPERTY = {"type": "string", "description": "A word."}
_PROBE_TOOL = Tool(
    "probe_tool", "Probes.", {"type": "object", "properties": {"probe_key": _PROBE_PROPERTY}}
)
_PROBE_REQUEST = Request(
    "",
    (
        UserMessage((Text("probe_question"),)),
        AssistantMessage(
            tool_calls=(ToolCall("probe_id", "probe_tool", {"probe_key": "probe_value"}),)
        ),
        ToolMessage((ToolResult("probe_id", "probe_tool", "probe_result"),)),
    ),
    tools=(_PROBE_TOOL,),
)


@lru_cache(maxsize=64)
def detect_capabilities(template: ChatTemplate) -> TemplateCapabilities:
    try:
        first_prompt = template.render_messages(
            build_chat_messages(_PROBE_REQUEST, [])[:1], encode_tools(_PROBE_REQUEST)
        )
    except TemplateRenderError:  # the real conversation may still render, or raises its own error
        return TemplateCapabilities()
    renders_tools = _PROBE_TOOL.name in first_prompt
    for capabilities in (
        TemplateCapabilities(),
        TemplateCapabilities(needs_short_ids=True),
        TemplateCapabilities(arguments_as_text=True),
    ):
        try:
            full_prompt = template.render_messages(
                build_chat_messages(_PROBE_REQUEST, [], capabilities), encode_tools(_PROBE_REQUEST)
            )
        except TemplateRenderError:
            continue
        turns = full_prompt.rpartition("probe_question")[2]
        detected_format = textformats.detect(
            turns.partition("probe_result")[0], _PROBE_REQUEST.tools
        )
        return replace(
            capabilities,
            renders_tools=renders_tools,
            renders_calls="probe_value" in turns,
            renders_results="probe_result" in turns,
            text_format=detected_format.name if detected_format else None,
        )
    return TemplateCapabilities(renders_tools, renders_calls=False, renders_results=False)


def render_prompt(
    request: Request, template: ChatTemplate, text_format: TextFormat | None, notices: list[Notice]
) -> str:
    if not template.special_tokens:
        template = _set_empty_special_tokens(template, notices)
    has_results = any(isinstance(message, ToolMessage) for message in request.messages)
    capabilities = (
        detect_capabilities(template) if request.tools or has_results else TemplateCapabilities()
    )
    if request.tools and not capabilities.renders_tools:
        reason = (
            "This chat template ignores tools, so they are missing from the prompt. Use a template "
            "that lists them, or describe them in the system prompt."
        )
        notices.append(Notice("template-ignores-tools", "/tools", reason, "advice"))
    if has_results and not (capabilities.renders_calls and capabilities.renders_results):
        reason = (
            "This chat template omits earlier calls or their results, so they were written "
            "into the messages' text."
        )
        notices.append(Notice("history-as-text", "/messages", reason))
    if has_results and capabilities.arguments_as_text:
        reason = "This chat template cannot take arguments as objects, so it was given their JSON."
        notices.append(Notice("arguments-as-text", "/messages", reason))
    messages = build_chat_messages(request, notices, capabilities, text_format)
    return template.render_messages(
        messages, encode_tools(request), **_build_effort_options(request, template, notices)
    )


def _build_effort_options(
    request: Request, template: ChatTemplate, notices: list[Notice]
) -> JsonObject:
    effort = request.reasoning_effort
    if effort is None:
        return {}
    options = {"enable_thinking": effort != "none"} | (
        {} if effort == "none" else {"reasoning_effort": effort}
    )
    if not any(name in template.source for name in options):
        reason = "This chat template has no variable for this reasoning effort, so it is ignored."
        notices.append(Notice("option-dropped", "/reasoning_effort", reason))
    return options


def _set_empty_special_tokens(template: ChatTemplate, notices: list[Notice]) -> ChatTemplate:
    """Set the BOS and EOS tokens to "" for a template with no tokenizer config, with a notice."""
    source = template.source
    used = [t for t in ("bos_token", "eos_token") if t in source and f"set {t}" not in source]
    if used:
        reason = (
            f"The template uses {' and '.join(used)}, which is undefined and renders as empty "
            "text. Provide the model's Hugging Face id, or paste its full tokenizer_config.json."
        )
        notices.append(Notice("template-token-missing", TEMPLATE_POINTER, reason))
    return replace(template, special_tokens=tuple((name, "") for name in used))


def render_chatml_prompt(
    request: Request, text_format: TextFormat | None, notices: list[Notice]
) -> str:
    """Render `request` as ChatML, the most widely supported fallback for an unknown template."""
    writer = text_format or textformats.get("hermes")
    if request.tools:
        example = writer.write_calls([ToolCall("call00000", "tool_name", {"argument": "value"})])
        tool_list = "\n".join(map(textformats.spaced_json, encode_tools(request)))
        instructions = (
            f"You can call these tools:\n{tool_list}\n\nWrite a call like this:\n{example}"
        )
        request = replace(request, system=f"{request.system}\n\n{instructions}".lstrip())
    messages = build_chat_messages(
        request, notices, TemplateCapabilities(renders_calls=False, renders_results=False), writer
    )
    turns = (f"<|im_start|>{turn['role']}\n{turn['content']}<|im_end|>\n" for turn in messages)
    return "".join(turns) + "<|im_start|>assistant\n"
