"""Validate requests and replies against vendors' SDK types. Failures raise `SdkValidationError`."""

import json
import warnings
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Literal

import jsonschema_rs
from pydantic import BaseModel, ConfigDict, TypeAdapter, create_model


class SdkValidationError(AssertionError):
    pass


def check_request(dialect, body):
    _run_oracle(_REQUEST_ORACLES[dialect], body)


def check_reply(dialect, body):
    _run_oracle(_REPLY_ORACLES[dialect][0], body)


def check_frame(dialect, frame):
    _run_oracle(_REPLY_ORACLES[dialect][1], frame)


def _run_oracle(oracle, value):
    try:
        oracle(json.loads(json.dumps(value)))
    except ValueError as error:
        raise SdkValidationError(str(error)[:3000]) from None


_adapter = cache(TypeAdapter)


def _consume_iterables(value):
    """Iterate `value` recursively, because pydantic validates `Iterable` fields lazily."""
    if isinstance(value, dict | list | Iterator):
        for item in value.values() if isinstance(value, dict) else value:
            _consume_iterables(item)


def _validate_typed_dict(kind, body):
    _consume_iterables(_adapter(kind).validate_python(body, extra="forbid", strict=True))


def _validate_chat_request(body):
    from openai.types.chat import completion_create_params as sdk

    is_streaming = body.get("stream")
    kind = (
        sdk.CompletionCreateParamsStreaming
        if is_streaming
        else sdk.CompletionCreateParamsNonStreaming
    )
    for message in body["messages"]:
        message.pop("reasoning_content", None)  # other hosts' field, which OpenAI never sends
    _validate_typed_dict(kind, body)


def _validate_responses_request(body):
    from openai.types.responses import response_create_params as sdk

    is_streaming = body.get("stream")
    kind = (
        sdk.ResponseCreateParamsStreaming if is_streaming else sdk.ResponseCreateParamsNonStreaming
    )
    _validate_typed_dict(kind, body)


@cache
def _build_anthropic_validator():
    from anthropic.types.beta.message_create_params import MessageCreateParams

    adapter = TypeAdapter(list[MessageCreateParams], config=ConfigDict(extra="forbid"))
    return jsonschema_rs.validator_for(adapter.json_schema())


def _validate_anthropic_request(body):
    # The SDK targets a later API version, which has no sampling parameters.
    _build_anthropic_validator().validate(
        [{k: body[k] for k in body.keys() - {"temperature", "top_p"}}]
    )


@cache
def _build_gemini_request_model():
    from google.genai import types

    return create_model(
        "GenerateContentRequest",
        __config__=ConfigDict(extra="forbid"),
        contents=(list[types.Content], ...),
        systemInstruction=(types.Content, None),
        tools=(list[types.Tool], None),
        toolConfig=(types.ToolConfig, None),
        generationConfig=(types.GenerationConfig, None),
        continuationToken=(str, None),
    )


def _validate_google_model(model, value):
    with warnings.catch_warnings(record=True) as caught:  # an unknown enum value only warns
        warnings.simplefilter("always", UserWarning)
        model.model_validate_json(json.dumps(value))
    if unknown := [warning for warning in caught if warning.category is UserWarning]:
        raise ValueError(unknown[0].message)


def _validate_gemini_reply(body):
    from google.genai import types

    _validate_google_model(types.GenerateContentResponse, body)


def _make_interactions_oracle(name):
    def validate_value(value):
        from google.genai import interactions

        for step in value.get("input", ()):
            if step["type"] == "function_call":
                step.pop("signature", None)  # the API sends and takes it; the SDK's type lacks it
        parsed = _adapter(getattr(interactions, name)).validate_python(value)
        # The SDK accepts unknown data by dropping it or wrapping it as Unknown.
        if "Unknown" in repr(parsed) or "Unrecognized" in repr(parsed):
            raise ValueError(f"the SDK does not know part of {parsed!r}")
        _reject_extra_fields(parsed)
        _reject_dropped_fields(value, parsed.model_dump(by_alias=True, mode="json"))

    return validate_value


def _reject_extra_fields(value):
    if isinstance(value, BaseModel):
        if value.model_extra:
            raise ValueError(f"the SDK has no field {list(value.model_extra)}")
        value = list(vars(value).values())
    for item in value if isinstance(value, list) else ():
        _reject_extra_fields(item)


def _reject_dropped_fields(sent, parsed):
    if isinstance(sent, dict):
        for key in sent:
            if not isinstance(parsed, dict) or key not in parsed:
                raise ValueError(f"the SDK has no field {key}")
            _reject_dropped_fields(sent[key], parsed[key])
    elif isinstance(sent, list):
        for pair in zip(sent, parsed, strict=True):
            _reject_dropped_fields(*pair)


@cache
def _build_cohere_request_model():
    import cohere

    class Chat(BaseModel):
        model: str
        messages: list[cohere.ChatMessageV2]
        stream: bool
        tools: list[cohere.ToolV2] = []
        tool_choice: Literal["REQUIRED", "NONE"] | None = None
        strict_tools: bool = False
        documents: list[cohere.Document] = []
        response_format: cohere.ResponseFormatV2 | None = None
        thinking: cohere.Thinking | None = None
        max_tokens: int = 0
        stop_sequences: list[str] = []
        temperature: float = 0
        p: float = 0
        seed: int = 0

    return Chat


def _make_cohere_oracle(name):
    def validate_value(value):
        import cohere

        _adapter(getattr(cohere, name)).validate_python(value)

    return validate_value


@cache
def _load_bedrock_service_model():
    import botocore.session

    return botocore.session.get_session().get_service_model("bedrock-runtime")


def _make_bedrock_oracle(shape, **added):
    def validate_value(value):
        from botocore.validate import ParamValidator

        report = ParamValidator().validate(
            value | added, _load_bedrock_service_model().shape_for(shape)
        )
        if report.has_errors():
            raise ValueError(report.generate_report())

    return validate_value


def _validate_ollama_request(body):
    import ollama
    from ollama._types import ChatRequest

    # The server accepts `truncate` (verified by the real-model tests), but the SDK lacks it.
    if unknown := body.keys() - ChatRequest.model_fields.keys() - {"truncate"}:
        raise ValueError(f"the SDK has no field {unknown}")
    ChatRequest.model_validate(body)
    ollama.Options.model_validate(body.get("options", {}), extra="forbid")
    for message in body["messages"]:
        images = [{"value": image} for image in message.get("images", ())]
        ollama.Message.model_validate(message | {"images": images})


def _make_sdk_type_oracle(module, name):
    def validate_value(value):
        _adapter(getattr(import_module(module), name)).validate_python(value)

    return validate_value


_REQUEST_ORACLES = {
    "openai-chat": _validate_chat_request,
    "openai-responses": _validate_responses_request,
    "anthropic": _validate_anthropic_request,
    "gemini": lambda body: _validate_google_model(_build_gemini_request_model(), body),
    "gemini-interactions": _make_interactions_oracle("CreateModelInteraction"),
    "cohere": lambda body: _build_cohere_request_model().model_validate(body, extra="forbid"),
    "bedrock": _make_bedrock_oracle("ConverseStreamRequest", modelId="m"),
    "ollama": _validate_ollama_request,
}
_REPLY_ORACLES = {
    "openai-chat": (
        _make_sdk_type_oracle("openai.types.chat", "ChatCompletion"),
        _make_sdk_type_oracle("openai.types.chat", "ChatCompletionChunk"),
    ),
    "openai-responses": (
        _make_sdk_type_oracle("openai.types.responses", "Response"),
        _make_sdk_type_oracle("openai.types.responses", "ResponseStreamEvent"),
    ),
    "anthropic": (
        _make_sdk_type_oracle("anthropic.types.beta", "BetaMessage"),
        _make_sdk_type_oracle("anthropic.types.beta", "BetaRawMessageStreamEvent"),
    ),
    "gemini": (_validate_gemini_reply, _validate_gemini_reply),
    "gemini-interactions": (
        _make_interactions_oracle("Interaction"),
        _make_interactions_oracle("InteractionSSEEvent"),
    ),
    "cohere": (_make_cohere_oracle("V2ChatResponse"), _make_cohere_oracle("V2ChatStreamResponse")),
    "bedrock": (
        _make_bedrock_oracle("ConverseResponse"),
        _make_bedrock_oracle("ConverseStreamOutput"),
    ),
    "ollama": (
        _make_sdk_type_oracle("ollama", "ChatResponse"),
        _make_sdk_type_oracle("ollama", "ChatResponse"),
    ),
}
