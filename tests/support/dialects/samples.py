"""The same sample reply in every dialect: reasoning, text, then two tool calls.

`test_samples.py` validates each against the vendor's SDK types.
"""

import json

REASONING, TEXT = "Two cities.", "Checking Oslo and Tromsø."
ARGUMENTS = [{"city": "Oslo"}, {"city": "Tromsø"}]
ARGUMENT_TEXTS = ['{"city": "Oslo"}', '{"city": "Tromsø"}']
SIGNATURE = "c2lnbmVk"
IDS = ["call_a", "call_b"]
CALLS = list(zip(IDS, ARGUMENTS, ARGUMENT_TEXTS, strict=True))
NAME = "get_weather"


def split_in_two(text):
    return text[:9], text[9:]


def make_chat_chunk(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return head | {"choices": [choice]}


def make_chat_fragment(index=0, call_id=None, name=None, arguments=None):
    function = {"name": name, "arguments": arguments}
    entry = {"index": index, "id": call_id, "function": _omit_none(function)}
    return make_chat_chunk(tool_calls=[_omit_none(entry)])


def _omit_none(fields):
    return {key: value for key, value in fields.items() if value is not None}


def _build_chat_sample():
    usage = {"prompt_tokens": 30, "completion_tokens": 12, "total_tokens": 42}
    frames = [make_chat_chunk(reasoning_content=fragment) for fragment in split_in_two(REASONING)]
    frames += [make_chat_chunk(content=fragment) for fragment in split_in_two(TEXT)]
    for index, (call_id, _, text) in enumerate(CALLS):
        frames.append(make_chat_fragment(index, call_id, NAME, ""))
        frames += [make_chat_fragment(index, arguments=fragment) for fragment in split_in_two(text)]
    frames += [make_chat_chunk("tool_calls"), make_chat_chunk() | {"choices": [], "usage": usage}]
    message = {"role": "assistant", "content": TEXT, "reasoning_content": REASONING}
    choice = {"index": 0, "finish_reason": "tool_calls"}
    choice["message"] = message | {"tool_calls": _make_function_calls()}
    return frames, make_chat_chunk() | {
        "object": "chat.completion",
        "choices": [choice],
        "usage": usage,
    }


def _make_function_calls():
    return [
        {"id": call_id, "type": "function", "function": {"name": NAME, "arguments": text}}
        for call_id, _, text in CALLS
    ]


def make_response(items, **fields):
    usage = {
        "input_tokens": 30,
        "output_tokens": 12,
        "total_tokens": 42,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 4},
    }
    head = {"id": "r", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
    settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return head | settings | {"output": items, "usage": usage} | fields


def make_response_frames(items):
    frames = []
    for index, item in enumerate(items):
        kind, text, empty_fields = None, "", {}
        if item["type"] == "reasoning":
            kind, text, empty_fields = (
                "reasoning_summary_text",
                item["summary"][0]["text"],
                {"summary": []},
            )
        elif item["type"] == "message":
            kind, text, empty_fields = "output_text", item["content"][0]["text"], {"content": []}
        elif item["type"] == "function_call":
            kind, text, empty_fields = (
                "function_call_arguments",
                item["arguments"],
                {"arguments": ""},
            )
        elif item["type"] == "custom_tool_call":
            kind, text, empty_fields = "custom_tool_call_input", item["input"], {"input": ""}
        index_field = {"output_index": index}
        delta = {"type": f"response.{kind}.delta", "item_id": item["id"], "logprobs": []}
        delta |= index_field | {"content_index": 0, "summary_index": 0}
        frames.append(
            {"type": "response.output_item.added", "item": item | empty_fields} | index_field
        )
        frames += [delta | {"delta": fragment} for fragment in split_in_two(text) if kind]
        frames.append({"type": "response.output_item.done", "item": item} | index_field)
    frames.append({"type": "response.completed", "response": make_response(items)})
    return [frame | {"sequence_number": number} for number, frame in enumerate(frames)]


def make_output_message(text, annotations=()):
    content = [{"type": "output_text", "text": text, "annotations": list(annotations)}]
    return {"type": "message", "id": "msg", "role": "assistant", "status": "completed"} | {
        "content": content
    }


def _build_responses_sample():
    summary = [{"type": "summary_text", "text": REASONING}]
    items = [
        {"type": "reasoning", "id": "rs", "summary": summary, "encrypted_content": SIGNATURE},
        make_output_message(TEXT) | {"phase": "commentary"},
    ]
    for call_id, _, text in CALLS:
        call = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id}
        items.append(call | {"name": NAME, "arguments": text})
    return make_response_frames(items), make_response(items)


def make_anthropic_message(blocks, stop="tool_use", **fields):
    head = {"id": "msg", "type": "message", "role": "assistant", "model": "m"}
    usage = {"input_tokens": 20, "cache_read_input_tokens": 10, "output_tokens": 12}
    return head | {"content": blocks, "stop_reason": stop, "usage": usage} | fields


def make_anthropic_frames(blocks, stop="tool_use", **fields):
    frames = [{"type": "message_start", "message": make_anthropic_message([], None)}]
    for index, block in enumerate(blocks):
        empty_fields, deltas = {}, []
        if block["type"] == "text":
            empty_fields = {"text": ""} | ({"citations": []} if "citations" in block else {})
            deltas = [
                {"type": "citations_delta", "citation": c} for c in block.get("citations", ())
            ]
            deltas += [
                {"type": "text_delta", "text": fragment} for fragment in split_in_two(block["text"])
            ]
        elif block["type"] == "thinking":
            empty_fields = {"thinking": "", "signature": ""}
            deltas = [
                {"type": "thinking_delta", "thinking": p} for p in split_in_two(block["thinking"])
            ]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        elif "input" in block:
            empty_fields, text = {"input": {}}, json.dumps(block["input"]) if block["input"] else ""
            deltas = [
                {"type": "input_json_delta", "partial_json": fragment}
                for fragment in split_in_two(text)
            ]
        frames.append(
            {"type": "content_block_start", "index": index, "content_block": block | empty_fields}
        )
        frames += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        frames.append({"type": "content_block_stop", "index": index})
    final_fields = {"delta": {"stop_reason": stop} | fields, "usage": {"output_tokens": 12}}
    return [*frames, {"type": "message_delta"} | final_fields, {"type": "message_stop"}]


def _build_anthropic_sample():
    blocks = [
        {"type": "thinking", "thinking": REASONING, "signature": SIGNATURE},
        {"type": "redacted_thinking", "data": "aGlkZGVu"},
        {"type": "text", "text": TEXT},
        *({"type": "tool_use", "id": i, "name": NAME, "input": value} for i, value, _ in CALLS),
    ]
    return make_anthropic_frames(blocks), make_anthropic_message(blocks)


def make_gemini_chunk(parts, finish=None, **fields):
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": finish} | fields
    usage = {"promptTokenCount": 30, "candidatesTokenCount": 8, "thoughtsTokenCount": 4}
    return {"candidates": [_omit_none(candidate)], "usageMetadata": usage}


def _build_gemini_sample():
    calls = [{"functionCall": {"id": i, "name": NAME, "args": value}} for i, value, _ in CALLS]
    calls[0]["thoughtSignature"] = SIGNATURE
    frames = [
        make_gemini_chunk([{"text": fragment, "thought": True}])
        for fragment in split_in_two(REASONING)
    ]
    frames += [make_gemini_chunk([{"text": fragment}]) for fragment in split_in_two(TEXT)]
    frames += [make_gemini_chunk(calls), make_gemini_chunk([{"text": ""}], "STOP")]
    return frames, make_gemini_chunk(
        [{"text": REASONING, "thought": True}, {"text": TEXT}, *calls], "STOP"
    )


def make_interaction(steps, status="requires_action", **fields):
    usage = {"total_input_tokens": 30, "total_output_tokens": 8, "total_thought_tokens": 4}
    return {"id": "i", "status": status, "steps": steps, "usage": usage} | fields


def _build_interactions_sample():
    def make_text_part(text):
        return {"type": "text", "text": text}

    thinking = [
        {"type": "thought_summary", "content": make_text_part(fragment)}
        for fragment in split_in_two(REASONING)
    ]
    streamed_steps = [
        ({"type": "thought"}, [*thinking, {"type": "thought_signature", "signature": SIGNATURE}]),
        ({"type": "model_output"}, [make_text_part(fragment) for fragment in split_in_two(TEXT)]),
    ]
    steps = [
        {"type": "thought", "summary": [make_text_part(REASONING)], "signature": SIGNATURE},
        {"type": "model_output", "content": [make_text_part(TEXT)]},
    ]
    for call_id, value, text in CALLS:
        call = {"type": "function_call", "id": call_id, "name": NAME}
        argument_deltas = [
            {"type": "arguments_delta", "arguments": fragment} for fragment in split_in_two(text)
        ]
        streamed_steps.append((call | {"arguments": {}}, argument_deltas))
        steps.append(call | {"arguments": value})
    frames = []
    for index, (step, deltas) in enumerate(streamed_steps):
        frames.append({"event_type": "step.start", "index": index, "step": step})
        frames += [{"event_type": "step.delta", "index": index, "delta": d} for d in deltas]
        frames.append({"event_type": "step.stop", "index": index})
    frames.append({"event_type": "interaction.completed", "interaction": make_interaction([])})
    return frames, make_interaction(steps)


def make_cohere_frame(kind, index=0, **message):
    return {"type": kind, "index": index, "delta": {"message": message}}


def _build_cohere_sample():
    final_fields = {"finish_reason": "TOOL_CALL"}
    final_fields["usage"] = {"tokens": {"input_tokens": 30.0, "output_tokens": 12.0}}
    frames = [
        make_cohere_frame("content-delta", content={"thinking": p}) for p in split_in_two(REASONING)
    ]
    frames += [
        make_cohere_frame("content-delta", 1, content={"text": p}) for p in split_in_two(TEXT)
    ]
    for index, call in enumerate(_make_function_calls()):
        opening = call | {"function": {"name": NAME, "arguments": ""}}
        frames.append(make_cohere_frame("tool-call-start", index, tool_calls=opening))
        frames += [
            make_cohere_frame(
                "tool-call-delta", index, tool_calls={"function": {"arguments": fragment}}
            )
            for fragment in split_in_two(call["function"]["arguments"])
        ]
    content = [{"type": "thinking", "thinking": REASONING}, {"type": "text", "text": TEXT}]
    message = {"role": "assistant", "content": content, "tool_calls": _make_function_calls()}
    return [*frames, {"type": "message-end", "delta": final_fields}], {
        "id": "c",
        "message": message,
    } | final_fields


def make_converse_delta(index, **delta):
    return {"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}}


def _build_bedrock_sample():
    final_fields = {"usage": {"inputTokens": 30, "outputTokens": 12, "totalTokens": 42}}
    final_fields["metrics"] = {"latencyMs": 1}
    frames = [{"messageStart": {"role": "assistant"}}]
    frames += [
        make_converse_delta(0, reasoningContent={"text": fragment})
        for fragment in split_in_two(REASONING)
    ]
    frames.append(make_converse_delta(0, reasoningContent={"signature": SIGNATURE}))
    frames += [make_converse_delta(1, text=fragment) for fragment in split_in_two(TEXT)]
    thought = {"reasoningText": {"text": REASONING, "signature": SIGNATURE}}
    content = [{"reasoningContent": thought}, {"text": TEXT}]
    for index, (call_id, value, text) in enumerate(CALLS, 2):
        use, index_field = {"toolUseId": call_id, "name": NAME}, {"contentBlockIndex": index}
        frames.append({"contentBlockStart": index_field | {"start": {"toolUse": use}}})
        frames += [
            make_converse_delta(index, toolUse={"input": fragment})
            for fragment in split_in_two(text)
        ]
        frames.append({"contentBlockStop": index_field})
        content.append({"toolUse": use | {"input": value}})
    frames += [{"messageStop": {"stopReason": "tool_use"}}, {"metadata": final_fields}]
    output = {"message": {"role": "assistant", "content": content}}
    return frames, {"output": output, "stopReason": "tool_use"} | final_fields


def make_ollama_frame(**message_fields):
    return {
        "model": "m",
        "message": {"role": "assistant", "content": ""} | message_fields,
        "done": False,
    }


def _build_ollama_sample():
    final_fields = {"done": True, "done_reason": "stop", "prompt_eval_count": 30, "eval_count": 12}
    calls = [{"id": i, "function": {"name": NAME, "arguments": value}} for i, value, _ in CALLS]
    frames = [make_ollama_frame(thinking=fragment) for fragment in split_in_two(REASONING)]
    frames += [make_ollama_frame(content=fragment) for fragment in split_in_two(TEXT)]
    frames += [
        *(make_ollama_frame(tool_calls=[call]) for call in calls),
        make_ollama_frame() | final_fields,
    ]
    return frames, make_ollama_frame(
        content=TEXT, thinking=REASONING, tool_calls=calls
    ) | final_fields


# Dialect -> (stream frames, non-streaming body).
SAMPLE_REPLIES = {
    "openai-chat": _build_chat_sample(),
    "openai-responses": _build_responses_sample(),
    "anthropic": _build_anthropic_sample(),
    "gemini": _build_gemini_sample(),
    "gemini-interactions": _build_interactions_sample(),
    "cohere": _build_cohere_sample(),
    "bedrock": _build_bedrock_sample(),
    "ollama": _build_ollama_sample(),
}
