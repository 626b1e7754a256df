"""Regression tests for defects reported in real servers' replies, and for replaying them."""

import json

import pytest

from tests.support.dialects import oracles, samples
from tests.support.dialects.samples import SAMPLE_REPLIES, make_gemini_chunk
from tests.support.dialects.samples import make_chat_chunk as chunk
from tests.support.dialects.samples import make_chat_fragment as fragment
from tests.support.dialects.translation import (
    DIALECTS,
    QUESTION,
    build_result_history,
    decode_reply,
    encode_json_body,
    encode_sse,
    encode_stream,
    get_notice_codes,
    prepare_dialect_request,
)
from workspace.common import json_text
from workspace.llm.types import AssistantMessage, ToolCall, ToolMessage, ToolResult


def decode_chat_stream(*frames, finish="tool_calls"):
    return decode_reply("openai-chat", encode_sse(*frames, chunk(finish), "[DONE]"))


def decode_single_call(*fragments, finish="tool_calls"):
    frames = [fragment(0, "a", "f"), *(fragment(arguments=text) for text in fragments)]
    reply = decode_chat_stream(*frames, finish=finish)
    return reply, reply.tool_calls[0]


def summarize_calls(reply):
    return [(call.id, call.name, call.arguments) for call in reply.tool_calls]


class TestCallFragmentRouting:
    def test_fragment_without_index_routes_by_id_or_to_open_call(self):
        reply = decode_chat_stream(
            fragment(None, "a", "f", '{"x":'),
            fragment(None, "b", "f", '{"y":'),
            fragment(None, arguments="2}"),
            fragment(None, "a", arguments="1}"),
        )
        assert summarize_calls(reply) == [("a", "f", {"x": 1}), ("b", "f", {"y": 2})]

    def test_two_ids_with_same_index_create_two_calls(self):
        reply = decode_chat_stream(
            fragment(0, "a", "f", '{"x":1}'), fragment(0, "b", "f", '{"x":1}')
        )
        assert summarize_calls(reply) == [("a", "f", {"x": 1}), ("b", "f", {"x": 1})]
        assert get_notice_codes(reply) == ["index-reused"]

    def test_complete_calls_without_ids_at_same_index_are_separate(self):
        reply = decode_chat_stream(
            *(fragment(0, "", "f", text) for text in ('{"x":1}', '{"x":12}', '{"x":12}'))
        )
        assert [call.arguments["x"] for call in reply.tool_calls] == [1, 12, 12]

    def test_interleaved_calls_with_nonzero_start_index_are_assembled(self):
        reply = decode_chat_stream(
            fragment(3, "a", "f", '{"x":'),
            fragment(7, "b", "f", '{"y":'),
            fragment(3, arguments="1}"),
            fragment(7, arguments="2}"),
        )
        assert summarize_calls(reply) == [("a", "f", {"x": 1}), ("b", "f", {"y": 2})]

    @pytest.mark.parametrize(
        "ids_and_names",
        [
            [("a", "f"), (None, "f"), (None, "f")],
            [("a", "f"), ("a", None), ("a", None)],
            [("a", "f"), ("a", "f"), ("a", "f")],
            [("a", "f"), ("", ""), ("", "")],
            [("a", "f"), ("b", None), ("c", None)],
        ],
        ids=["name", "id", "both", "blank", "fresh-id"],
    )
    def test_repeated_id_and_name_are_deduplicated(self, ids_and_names):
        fragments = ('{"x":"}', '{",', '"y":{}}')
        reply = decode_chat_stream(
            *(
                fragment(0, *id_and_name, text)
                for id_and_name, text in zip(ids_and_names, fragments, strict=True)
            )
        )
        assert summarize_calls(reply) == [("a", "f", {"x": "}{", "y": {}})]

    def test_arguments_before_name_are_buffered(self):
        reply = decode_chat_stream(
            fragment(0, "a", None, '{"x":'),
            fragment(1, "b", "f", "{}"),
            fragment(0, None, "f", "1}"),
        )
        assert summarize_calls(reply) == [("a", "f", {"x": 1}), ("b", "f", {})]
        assert get_notice_codes(reply) == ["name-late"]

    def test_fragmented_name_is_joined(self):
        reply = decode_chat_stream(
            fragment(0, "a", "get_"), fragment(name="weather", arguments='{"city":"A"}')
        )
        assert summarize_calls(reply) == [("a", "get_weather", {"city": "A"})]

    def test_call_without_name_is_invalid(self):
        (call,) = decode_chat_stream(fragment(0, "a", None, "{}")).tool_calls
        assert (call.name, call.valid) == ("", False)

    @pytest.mark.parametrize("sent", ["", "same"])
    def test_empty_or_duplicate_id_is_replaced_in_call_and_result(self, sent):
        frames = [fragment(0, sent, "f", "{}"), fragment(1, sent, "f", "{}")]
        reply = decode_chat_stream(*frames)
        ids = [call.id for call in reply.tool_calls]
        assert len(set(ids)) == 2 and all(ids) and "call-id-made" in get_notice_codes(reply)
        _, assistant, *results = prepare_dialect_request(
            "openai-chat", messages=build_result_history(reply)
        ).body["messages"]
        assert [call["id"] for call in assistant["tool_calls"]] == ids
        assert [result["tool_call_id"] for result in results] == ids

    def test_generated_id_is_unique_in_conversation(self):
        body = encode_sse(fragment(0, "", "f", "{}"), chunk("tool_calls"))
        first = decode_reply("openai-chat", body)
        second = decode_reply("openai-chat", body, messages=build_result_history(first))
        assert first.tool_calls[0].id != second.tool_calls[0].id


class TestArguments:
    @pytest.mark.parametrize(
        "fragments",
        [
            ('{"a":', '{"a":1}'),
            ("{", '{"a"', '{"a":1}'),
            ('{"a"', ":1}", '{"a":1}'),
            ('{"a": ', "1}", '{"a":1}'),
            ("{}", '{"a"', ":1}"),
            ('{"a"', ":1}", "{}"),
        ],
    )
    def test_snapshots_and_duplicates_decode_to_one_object(self, fragments):
        reply, call = decode_single_call(*fragments)
        assert (call.arguments, call.valid) == ({"a": 1}, True)
        assert get_notice_codes(reply) == ["arguments-repeated"]

    @pytest.mark.parametrize(
        "fragments", [('{"a":1}', '{"b":2}'), ('{"a":1}', '{"a":12}'), ('{"a":', "{}")]
    )
    def test_differing_objects_are_not_treated_as_snapshots(self, fragments):
        _, call = decode_single_call(*fragments)
        assert (call.arguments, call.arguments_text) == (None, "".join(fragments))

    def test_truncated_inner_object_is_not_treated_as_snapshot(self):
        _, call = decode_single_call('{"a":', '{"a":1}', finish="length")
        assert call.arguments is None

    def test_double_encoded_arguments_are_unwrapped_with_notice(self):
        reply, call = decode_single_call(json.dumps('{"a":1}'))
        assert (call.arguments, get_notice_codes(reply)) == ({"a": 1}, ["arguments-encoded-twice"])

    def test_object_arguments_are_accepted_instead_of_string(self):
        assert decode_single_call({"a": 1})[1].arguments == {"a": 1}

    def test_empty_fragment_decodes_to_empty_arguments(self):
        frames = samples.make_anthropic_frames(
            [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]
        )
        (call,) = decode_reply("anthropic", encode_sse(*frames)).tool_calls
        assert (call.arguments, call.valid) == ({}, True)

    @pytest.mark.parametrize("text", ["{'a': 1}", '{"a": NaN}', '{"a":' * 200 + "1" + "}" * 200])
    def test_malformed_json_is_retained_and_marked_invalid(self, text):
        reply, call = decode_single_call(text)
        assert (call.arguments, call.arguments_text, call.valid) == (None, text, False)
        assert reply.error is None

    def test_large_integer_keeps_precision(self):
        call = {"functionCall": {"name": "f", "args": {"n": 9007199254740993, "m": 10**30}}}
        reply = decode_reply("gemini", encode_sse(make_gemini_chunk([call], "STOP")))
        assert reply.tool_calls[0].arguments == {"n": 9007199254740993, "m": 10**30}
        sent = json_text.dumps(
            prepare_dialect_request("gemini", messages=build_result_history(reply)).body
        )
        assert f'"n":9007199254740993,"m":{10**30}' in sent


class TestStopReasons:
    def test_stop_with_calls_is_corrected_to_tool_calls(self):
        reply, _ = decode_single_call("{}", finish="stop")
        assert (reply.stop, get_notice_codes(reply)) == ("tool_calls", ["stop-corrected"])

    @pytest.mark.parametrize("finish", ["tool_calls", "length"])
    def test_truncated_call_is_invalid_and_keeps_stop_reason(self, finish):
        reply, call = decode_single_call('{"a":"x', finish=finish)
        assert (reply.stop, call.valid, call.arguments) == (finish, False, None)

    def test_call_truncated_before_arguments_is_invalid(self):
        assert not decode_single_call(finish="length")[1].valid

    @pytest.mark.parametrize("reason", ["MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL"])
    def test_malformed_call_without_content_is_bad_call_error(self, reason):
        reply = decode_reply("gemini", encode_sse({"candidates": [{"finishReason": reason}]}))
        assert (reply.stop, reply.error.kind) == ("error", "bad_call")
        assert reason in reply.error.message

    @pytest.mark.parametrize("ending", [(), ("[DONE]",)])
    def test_stream_ending_mid_call_fails_and_retains_partial_arguments(self, ending):
        reply = decode_reply("openai-chat", encode_sse(fragment(0, "a", "f", '{"a":"x'), *ending))
        assert (reply.error.kind, reply.tool_calls[0].arguments_text) == ("cut", '{"a":"x')

    def test_error_in_200_response_has_provider_message(self):
        reply = decode_chat_stream(chunk(content="So"), {"error": {"message": "Engine died"}})
        assert (reply.stop, reply.text, reply.error.message) == ("error", "So", "Engine died")


class TestText:
    def test_usage_is_read_from_frame_with_empty_choices(self):
        usage = {"prompt_tokens": 3, "completion_tokens": 2}
        reply = decode_chat_stream(
            {"choices": [], "usage": usage}, chunk(content="Hi"), finish="stop"
        )
        assert (reply.text, reply.usage.input, reply.usage.output) == ("Hi", 3, 2)

    @pytest.mark.parametrize("finish", ["stop", "tool_calls"])
    def test_empty_tool_calls_list_is_text_reply(self, finish):
        reply = decode_chat_stream(chunk(content="Hi", tool_calls=[]), finish=finish)
        assert (reply.stop, reply.text, reply.tool_calls) == ("end", "Hi", ())

    @pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
    def test_sse_handles_newlines_unicode_separators_bom_and_comments(self, newline):
        text = "é\u2028\u2029\x85😀"
        frame = json.dumps(chunk("stop", content=text), ensure_ascii=False)
        body = f"\ufeff: waiting\n\ndata:{{}}\n\ndata:{frame}\n\n".replace("\n", newline)
        assert decode_reply("openai-chat", body.encode()).text == text

    def test_nul_and_split_surrogate_pair_are_preserved(self):
        reply = decode_chat_stream(
            chunk(content="a\0\ud83d"), chunk(content="\ude00"), finish="stop"
        )
        assert reply.text == reply.native.message["content"] == "a\0😀"
        assert "\0" not in json_text.dumps(reply.native.message)

    def test_decoded_calls_are_equal_across_dialects(self):
        replies = [
            decode_reply(dialect, encode_json_body(SAMPLE_REPLIES[dialect][1]))
            for dialect in DIALECTS
        ]
        assert all(summarize_calls(reply) == summarize_calls(replies[0]) for reply in replies)


def build_second_turn_body(dialect, **result):
    reply = decode_reply(dialect, encode_stream(dialect, SAMPLE_REPLIES[dialect][0]))
    body = prepare_dialect_request(dialect, messages=build_result_history(reply, **result)).body
    oracles.check_request(dialect, body)
    return body


class TestSecondTurn:
    def test_gemini_signature_is_replayed_on_same_part(self):
        sent = build_second_turn_body("gemini")["contents"][1]
        assert sent == SAMPLE_REPLIES["gemini"][1]["candidates"][0]["content"]

    def test_gemini_signed_empty_part_is_not_merged(self):
        signed = {"text": "", "thoughtSignature": samples.SIGNATURE}
        frames = [
            make_gemini_chunk([{"text": "A"}]),
            make_gemini_chunk([signed]),
            make_gemini_chunk([{"text": "B"}], "STOP"),
        ]
        parts = decode_reply("gemini", encode_sse(*frames)).native.message["parts"]
        assert parts == [{"text": "A"}, signed, {"text": "B"}]

    def test_anthropic_blocks_are_replayed_unchanged(self):
        assert (
            build_second_turn_body("anthropic")["messages"][1]["content"]
            == SAMPLE_REPLIES["anthropic"][1]["content"]
        )

    def test_bedrock_blocks_are_replayed_unchanged(self):
        assert (
            build_second_turn_body("bedrock")["messages"][1]
            == SAMPLE_REPLIES["bedrock"][1]["output"]["message"]
        )

    def test_responses_reasoning_item_is_replayed_with_its_call(self):
        assert (
            build_second_turn_body("openai-responses")["input"][1:5]
            == SAMPLE_REPLIES["openai-responses"][1]["output"]
        )

    def test_interactions_replays_all_steps_with_results(self):
        body = build_second_turn_body("gemini-interactions")
        assert body["input"][1:5] == SAMPLE_REPLIES["gemini-interactions"][1]["steps"]
        assert body["input"][5:] == [
            {"type": "function_result", "call_id": call_id, "name": "get_weather", "result": "ok"}
            for call_id in samples.IDS
        ]

    def test_gemini_parallel_results_share_one_content(self):
        *_, model, user = build_second_turn_body("gemini")["contents"]
        assert (model["role"], user["role"]) == ("model", "user")
        assert [part["functionResponse"]["id"] for part in user["parts"]] == samples.IDS

    def test_gemini_results_without_ids_follow_call_order(self):
        parts = [{"functionCall": {"name": "f", "args": {"n": n}}} for n in (1, 2)]
        reply = decode_reply("gemini", encode_sse(make_gemini_chunk(parts, "STOP")))
        results = [ToolResult(call.id, "f", call.arguments["n"]) for call in reply.tool_calls]
        messages = (QUESTION, reply.as_message(), ToolMessage(tuple(reversed(results))))
        _, model, user = prepare_dialect_request("gemini", messages=messages).body["contents"]
        assert model["parts"] == parts
        assert user["parts"] == [
            {"functionResponse": {"name": "f", "response": {"output": n}}} for n in (1, 2)
        ]

    def test_mistral_call_ids_are_nine_alphanumerics(self):
        assistant = AssistantMessage(
            tool_calls=(ToolCall("call_1", "get_weather", {"city": "Oslo"}),)
        )
        messages = (QUESTION, assistant, ToolMessage((ToolResult("call_1", "get_weather", "ok"),)))
        _, call, result = prepare_dialect_request(None, preset="mistral", messages=messages).body[
            "messages"
        ]
        sent = result["tool_call_id"]
        assert sent == call["tool_calls"][0]["id"] and sent.isalnum() and len(sent) == 9

    def test_gemini_result_with_ref_key_is_sent_as_string(self):
        content = {"schema": [{"$ref": "#/a"}]}
        sent = build_second_turn_body("gemini", content=content)["contents"][2]["parts"][0]
        assert json.loads(sent["functionResponse"]["response"]["output"]) == content

    @pytest.mark.parametrize("dialect", sorted(set(DIALECTS) - {"gemini", "ollama"}))
    def test_malformed_arguments_are_replayed_as_valid_json(self, dialect):
        frames = json.loads(json.dumps(SAMPLE_REPLIES[dialect][0]).replace('\\"Oslo\\"}', "Bergen"))
        reply = decode_reply(dialect, encode_stream(dialect, frames))
        assert reply.tool_calls[0].arguments_text == '{"city": Bergen'
        prepared = prepare_dialect_request(dialect, messages=build_result_history(reply))
        oracles.check_request(dialect, prepared.body)
        assert "Bergen" not in json.dumps(prepared.body)
        assert get_notice_codes(prepared).count("arguments-replaced") == 1
