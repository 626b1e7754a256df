"""Ollama's native chat API."""

from collections.abc import Sequence

from workspace.common.json_text import Json, JsonObject
from workspace.llm.assembler import get_replay_arguments
from workspace.llm.dialects import listing
from workspace.llm.dialects.base import Dialect, EncodedRequest, ModelPage
from workspace.llm.dialects.decoding import FrameDecoder
from workspace.llm.dialects.encoding import (
    build_bearer_header,
    encode_function_tool,
    encode_history,
    encode_system_message,
    encode_tools,
    encode_unflagged_result,
    iter_inline_images,
    omit_empty,
)
from workspace.llm.dialects.json_access import (
    as_arguments,
    as_object,
    as_objects,
    as_text,
    get_count,
    get_nested,
    get_string,
)
from workspace.llm.events import ReasoningDelta, TextDelta
from workspace.llm.placeholders import CallArguments, CallId, Fragments
from workspace.llm.profile import Profile
from workspace.llm.types import (
    AssistantMessage,
    Image,
    Message,
    Notice,
    Request,
    Text,
    Usage,
    UserMessage,
)


def encode_request(request: Request, profile: Profile) -> EncodedRequest:
    notices: list[Notice] = []
    response_format, effort = request.response_format, request.reasoning_effort
    messages = encode_system_message(request) + encode_history(request, notices, _encode_message)
    body = {"model": request.model, "messages": messages} | omit_empty(
        tools=encode_tools(request.tools, encode_function_tool),
        stream=request.stream,
        # By default Ollama silently truncates the prompt, including tools, to the context size.
        truncate=False,
        think=False if effort == "none" else effort,
        format=response_format and (response_format.schema or "json"),
        options=omit_empty(
            temperature=request.temperature,
            top_p=request.top_p,
            seed=request.seed,
            stop=list(request.stop),
            num_predict=request.max_tokens,
        ),
    )
    return EncodedRequest("/api/chat", body, notices=tuple(notices))


def _encode_message(message: Message, pointer: str, notices: list[Notice]) -> list[JsonObject]:
    if isinstance(message, UserMessage):
        text = "\n\n".join(part.text for part in message.parts if isinstance(part, Text))
        images = [part for part in message.parts if isinstance(part, Image)]
        return [{"role": "user", "content": text} | _encode_images(images, pointer, notices)]
    if isinstance(message, AssistantMessage):
        return [message.native.message if message.native else _encode_assistant_message(message)]
    return [
        {
            "role": "tool",
            "tool_call_id": result.call_id,
            "tool_name": result.name,
            "content": encode_unflagged_result(result, pointer, notices),
        }
        | _encode_images(result.images, pointer, notices)
        for result in message.results
    ]


def _encode_images(images: Sequence[Image], pointer: str, notices: list[Notice]) -> JsonObject:
    return omit_empty(images=[data for _, data in iter_inline_images(images, pointer, notices)])


def _encode_assistant_message(message: AssistantMessage) -> JsonObject:
    calls = [
        {"id": call.id, "function": {"name": call.name, "arguments": get_replay_arguments(call)}}
        for call in message.tool_calls
    ]
    return {"role": "assistant", "content": message.text} | omit_empty(tool_calls=calls)


class OllamaDecoder(FrameDecoder):
    IDENTIFYING_KEYS = frozenset(("done",))

    def __init__(self) -> None:
        super().__init__()
        self._text = Fragments()
        self._thinking = Fragments()
        self._calls: list[JsonObject] = []
        self._final_frame: JsonObject = {}

    def handle_frame(self, frame: JsonObject) -> None:
        if "done" not in frame and type(frame.get("message")) is not dict:
            return
        message = as_object(frame.get("message"))
        if thinking := message.get("thinking"):
            self._thinking.append(as_text(thinking))
            self.events.append(ReasoningDelta(thinking))
        if text := message.get("content"):
            self._text.append(as_text(text))
            self.events.append(TextDelta(text))
        if calls := message.get("tool_calls"):
            for call in as_objects(calls):
                self._add_call(call, as_object(call.get("function")))
        if frame.get("done"):
            self._final_frame = frame
            reason = as_text(frame.get("done_reason")) or "stop"
            self.finish_reply(
                self.map_stop_reason(reason, {"stop": self.infer_stop_reason(), "length": "length"})
            )

    def get_usage(self) -> Usage | None:
        if "prompt_eval_count" not in self._final_frame and "eval_count" not in self._final_frame:
            return None
        return Usage(
            get_count(self._final_frame, "prompt_eval_count"),
            get_count(self._final_frame, "eval_count"),
        )

    def build_native_message(self) -> Json:
        extras = omit_empty(thinking=self._thinking, tool_calls=self._calls)
        return {"role": "assistant", "content": self._text} | extras

    def _add_call(self, call: JsonObject, function: JsonObject) -> None:
        name, arguments = as_text(function.get("name")), as_arguments(function.get("arguments"))
        index = self.start_call(as_text(call.get("id")), name, arguments)
        function = function | {"arguments": CallArguments(index, as_text=False)}
        self._calls.append(call | {"id": CallId(index), "function": function})


def _is_chat_model(model: Json) -> bool:
    capabilities = get_nested(model, "capabilities")
    return not isinstance(capabilities, list) or "embedding" not in capabilities


def _parse_model_page(url: str, body: Json) -> ModelPage:
    models = filter(_is_chat_model, listing.extract_entries(body, "models"))
    return listing.build_page(
        [get_string(model, "name") or get_string(model, "model") for model in models], url
    )


DIALECT = Dialect(
    encode=encode_request,
    create_decoder=lambda request, profile, content_type: OllamaDecoder(),
    build_auth_headers=build_bearer_header,
    get_model_urls=listing.make_model_urls_getter("/api/tags"),
    parse_model_page=_parse_model_page,
)
