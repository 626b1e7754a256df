"""Cohere's v2 chat API. Request messages match Chat Completions; the response format differs."""

from workspace.common.json_text import Json, JsonObject
from workspace.llm.assembler import join_fragments
from workspace.llm.dialects import activities, failures, listing
from workspace.llm.dialects.base import Dialect, EncodedRequest, ModelPage
from workspace.llm.dialects.decoding import FrameDecoder
from workspace.llm.dialects.encoding import (
    build_bearer_header,
    encode_function_tool,
    encode_history,
    encode_system_message,
    encode_tools,
    omit_empty,
)
from workspace.llm.dialects.json_access import (
    MalformedReplyError,
    as_arguments,
    as_index,
    as_object,
    as_objects,
    as_text,
    get_count,
    get_nested,
    get_string,
    make_excerpt,
)
from workspace.llm.dialects.openai_chat.encode import (
    encode_tool_call,
    encode_tool_messages,
    encode_user_message,
)
from workspace.llm.events import ArgumentsDelta, ReasoningDelta, TextDelta
from workspace.llm.placeholders import CallArguments, CallId, Fragments, append_fragment
from workspace.llm.profile import Profile
from workspace.llm.types import (
    Activity,
    AssistantMessage,
    Billing,
    Failure,
    Message,
    Notice,
    Request,
    Stop,
    Usage,
    UserMessage,
)

_TOOL_CHOICES = {"required": "REQUIRED", "none": "NONE"}
_STOP_REASONS: dict[str, Stop | Failure] = {
    "COMPLETE": "end",
    "STOP_SEQUENCE": "end",
    "TOOL_CALL": "tool_calls",
    "MAX_TOKENS": "length",
    "ERROR_TOXIC": "refusal",
    "ERROR": Failure("provider", "The provider ended the reply with the reason ERROR."),
    "TIMEOUT": Failure("timeout", "The provider timed out (TIMEOUT)."),
}


def encode_request(request: Request, profile: Profile) -> EncodedRequest:
    notices: list[Notice] = []
    response_format, effort = request.response_format, request.reasoning_effort
    history = encode_history(
        request, notices, _encode_message, profile.capabilities.reasons_by_default
    )
    body = {
        "model": request.model,
        "messages": encode_system_message(request) + history,
    } | omit_empty(
        tools=encode_tools(request.tools, encode_function_tool),
        tool_choice=_TOOL_CHOICES.get(request.tool_choice.mode) if request.tools else None,
        strict_tools=any(tool.strict for tool in request.tools) or None,
        documents=[_encode_document(document) for document in request.features.documents],
        stream=request.stream,
        max_tokens=request.max_tokens,
        temperature=request.temperature,
        p=request.top_p,
        seed=request.seed,
        stop_sequences=list(request.stop),
        thinking=effort and {"type": "disabled" if effort == "none" else "enabled"},
        response_format=response_format
        and omit_empty(type="json_object", json_schema=response_format.schema),
    )
    return EncodedRequest("/v2/chat", body, notices=tuple(notices))


def _encode_document(document: JsonObject) -> JsonObject:
    """Wrap `document` in Cohere's `{id, data}` form, unless it already has that form."""
    if isinstance(document.get("data"), dict) and document.keys() <= {"id", "data"}:
        return document
    return omit_empty(id=get_string(document, "id")) | {"data": document}


def _encode_message(
    message: Message, pointer: str, notices: list[Notice], reasons_by_default: bool
) -> list[JsonObject]:
    if isinstance(message, UserMessage):
        return [encode_user_message(message.parts)]
    if not isinstance(message, AssistantMessage):
        return encode_tool_messages(message, pointer, notices)
    if message.native:
        return [message.native.message]
    if calls := [encode_tool_call(call) for call in message.tool_calls]:
        text_fields = (
            _encode_text_before_calls(message.text, reasons_by_default, pointer, notices)
            if message.text
            else {}
        )
        return [{"role": "assistant", **text_fields, "tool_calls": calls}]
    return [{"role": "assistant", "content": message.text}] if message.text else []


def _encode_text_before_calls(
    text: str, reasons_by_default: bool, pointer: str, notices: list[Notice]
) -> JsonObject:
    """Encode the text that precedes tool calls as `tool_plan`, or as thinking if unsupported."""
    if not reasons_by_default:
        return {"tool_plan": text}
    reason = "This model rejects `tool_plan`, so the text before the calls was sent as thinking."
    notices.append(Notice("text-as-thinking", pointer, reason))
    return {"content": [{"type": "thinking", "thinking": text}]}


class CohereDecoder(FrameDecoder):
    IDENTIFYING_KEYS = frozenset(("type", "finish_reason"))

    def __init__(self) -> None:
        super().__init__()
        self._plan = Fragments()
        self._plan_emitted = False
        self._content: list[JsonObject] = []
        self._calls: list[JsonObject] = []
        self._call_indexes: dict[int | None, int] = {}
        self._usage: Json = None

    def handle_frame(self, frame: JsonObject) -> None:
        kind = frame.get("type")
        delta = as_object(frame.get("delta"))
        message = as_object(delta.get("message"))
        if kind == "content-delta" or kind == "content-start":
            self._add_content(as_object(message.get("content")))
        elif kind == "tool-call-delta":
            call = self._call_indexes.get(as_index(frame.get("index")))
            if call is None:
                raise MalformedReplyError("received arguments for a tool call with no start event")
            function = as_object(as_object(message.get("tool_calls")).get("function"))
            if text := as_arguments(function.get("arguments")):
                self.events.append(ArgumentsDelta(call, text))
        elif kind == "tool-plan-delta":
            self._add_plan(as_text(message.get("tool_plan")))
        elif kind == "tool-call-start":
            call = self._add_call(as_object(message.get("tool_calls")))
            self._call_indexes[as_index(frame.get("index"))] = call
        elif kind == "citation-start":
            self.events.append(activities.build_citation(message.get("citations")))
        elif kind == "message-end":
            self._handle_message_end(delta)
        elif "finish_reason" in frame:
            self._handle_complete_message(as_object(frame.get("message")))
            self._handle_message_end(frame)

    def flush_pending(self) -> None:
        if self._plan and not self._plan_emitted:
            self._plan_emitted = True
            plan = join_fragments(self._plan)
            self.events.append(Activity("plan", make_excerpt(f"Plan: {plan}"), {"tool_plan": plan}))

    def get_usage(self) -> Usage | None:
        if not (tokens := get_nested(self._usage, "tokens")):
            return None
        units = get_nested(self._usage, "billed_units")
        billed_tokens = (get_count(units, "input_tokens"), get_count(units, "output_tokens"))
        return Usage(
            input=get_count(tokens, "input_tokens"),
            output=get_count(tokens, "output_tokens"),
            cache_read=get_count(self._usage, "cached_tokens"),
            reasoning=get_count(tokens, "reasoning_tokens"),
            billing=Billing(tokens=billed_tokens if units else None),
        )

    def build_native_message(self) -> Json:
        fields = omit_empty(content=self._content, tool_plan=self._plan, tool_calls=self._calls)
        return fields and {"role": "assistant"} | fields

    def _handle_complete_message(self, message: JsonObject) -> None:
        self._add_plan(as_text(message.get("tool_plan")))
        for content in as_objects(message.get("content")):
            self._add_content(content)
        for call in as_objects(message.get("tool_calls")):
            self._add_call(call)
        self.events += map(activities.build_citation, as_objects(message.get("citations")))

    def _add_plan(self, text: str) -> None:
        if text:
            self._plan.append(text)
            self.events.append(ReasoningDelta(text))

    def _add_content(self, content: JsonObject) -> None:
        kind = "thinking" if content.get("thinking") else "text"
        if text := as_text(content.get(kind)):
            if not self._content or self._content[-1]["type"] != kind:
                self._content.append({"type": kind})
            append_fragment(self._content[-1], kind, text)
            self.events.append(TextDelta(text) if kind == "text" else ReasoningDelta(text))

    def _add_call(self, call: JsonObject) -> int:
        self.flush_pending()
        function = as_object(call.get("function"))
        name, arguments = as_text(function.get("name")), as_arguments(function.get("arguments"))
        index = self.start_call(as_text(call.get("id")), name, arguments)
        draft = {"name": name, "arguments": CallArguments(index, as_text=True)}
        self._calls.append({"id": CallId(index), "type": "function", "function": draft})
        return index

    def _handle_message_end(self, payload: JsonObject) -> None:
        self._usage = payload.get("usage")
        if payload.get("error"):
            self.finish_reply(failures.parse_json_error(payload))
        else:
            self.finish_reply(
                self.map_stop_reason(as_text(payload.get("finish_reason")), _STOP_REASONS)
            )


def _parse_model_page(url: str, body: Json) -> ModelPage:
    names = [get_string(model, "name") for model in listing.extract_entries(body, "models")]
    return listing.build_page(names, url, "page_token", get_string(body, "next_page_token"))


DIALECT = Dialect(
    encode=encode_request,
    create_decoder=lambda request, profile, content_type: CohereDecoder(),
    build_auth_headers=build_bearer_header,
    get_model_urls=listing.make_model_urls_getter("/v1/models?endpoint=chat&page_size=1000"),
    parse_model_page=_parse_model_page,
)
