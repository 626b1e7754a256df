import random
import sys

import pytest

from tests.support.text_formats import build_tool, list_calls, parse_chunks
from workspace.llm import textformats
from workspace.llm.textformats.cursor import TextCursor
from workspace.llm.types import ToolCall

DOCUMENTED_FORMATS = (
    "hermes mistral llama3_json pythonic llama4_pythonic xlam granite internlm jamba deepseek_v3 "
    "kimi_k2 glm45 qwen3_xml openai"
)
FRAGMENTS = [
    *"\"'{}[]()<>,=:;\\/` \n\t\0",
    *("Oslo", "東京", "مرحبا", "Ελλάδα", "😀", "\u2028", '"""', "```", "null", "42", "\\n", "\r\n"),
]
TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}


def generate_text(rng, markers):
    # XML-like values are unescaped, so the text after a marker determines whether it is content.
    fragments = [*FRAGMENTS, *(f"{marker} x" for marker in markers)]
    return "".join(rng.choices(fragments, k=rng.randrange(7)))


def generate_value(rng, markers, depth=0):
    kind = rng.randrange(7 if depth < 3 else 5)
    if kind < 3:
        return generate_text(rng, markers)
    if kind < 5:
        return rng.choice([True, False, None, 0, -7, 9007199254740993, 2.5, -1e-9])
    items = [generate_value(rng, markers, depth + 1) for _ in range(rng.randrange(3))]
    return items if kind == 5 else {generate_text(rng, markers): item for item in items}


def split_randomly(rng, text):
    offsets = sorted(rng.sample(range(len(text) + 1), rng.randrange(len(text) + 1)))
    return [text[a:b] for a, b in zip([0, *offsets], [*offsets, len(text)], strict=True)]


def test_documented_formats_are_registered():
    assert set(DOCUMENTED_FORMATS.split()) <= set(textformats.names())


@pytest.mark.parametrize("name", textformats.names())
def test_calls_round_trip_under_any_chunking(name):
    text_format, rng = textformats.get(name), random.Random(name)
    markers = [*text_format.markers.literals, "</parameter>", "</arg_value>"]
    for _ in range(100):
        expected_calls, tools = [], []
        for index in range(rng.randint(1, 3)):
            keys = rng.sample(
                ["city", "from", "a-b", "größe", "name", "arguments"], rng.randrange(4)
            )
            arguments = {key: generate_value(rng, markers) for key in keys}
            tool_name = rng.choice(["get_weather", "cal.list", "run-it"]) + str(index)
            expected_calls.append(ToolCall(f"abcdefgh{index}", tool_name, arguments))
            types = {
                k: {"type": TYPES.get(type(v), ["object", "null"])} for k, v in arguments.items()
            }
            tools.append(build_tool(tool_name, **types))
        before, after = rng.choice(["", "Let me look, 東京 <b> [1]."]), rng.choice(["", "\nDone."])
        text = before + text_format.write_calls(expected_calls) + after
        for chunks in ([text], text, split_randomly(rng, text)):
            reply = parse_chunks(name, chunks, tools)
            assert repr(list_calls(reply)) == repr(
                [(c.name, c.arguments) for c in expected_calls]
            ), text
            assert reply.text.split() == (before + after).split(), text


@pytest.mark.parametrize("name", DOCUMENTED_FORMATS.split())
def test_malformed_call_parses_identically_under_any_chunking(name):
    text_format, rng = textformats.get(name), random.Random(name)
    valid_text = text_format.write_calls([ToolCall("abcdefghi", "f", {"k": "v", "n": [1]})] * 2)
    for _ in range(100):
        text = valid_text
        for _ in range(rng.randint(1, 3)):
            offset = rng.randrange(len(text) + 1)
            insert = rng.choice(["", *FRAGMENTS, *text_format.markers.literals])
            text = text[:offset] + insert + text[offset + rng.choice([0, 1, 5, 999]) :]
        unchunked, chunked = (
            parse_chunks(name, [text]),
            parse_chunks(name, split_randomly(rng, text)),
        )
        assert (chunked.text, chunked.reasoning) == (unchunked.text, unchunked.reasoning), text
        assert chunked.tool_calls == unchunked.tool_calls, text


def count_operations(name, text, monkeypatch):
    """Count function calls and buffered characters, which unlike timing is deterministic."""
    total = 0
    append_chunk = TextCursor.append_chunk

    def append_and_count(cursor, chunk):
        nonlocal total
        append_chunk(cursor, chunk)
        total += len(cursor.text)

    def count_call(*_):
        nonlocal total
        total += 1

    with monkeypatch.context() as patch:
        patch.setattr(TextCursor, "append_chunk", append_and_count)
        sys.setprofile(count_call)
        try:
            parse_chunks(name, [text[offset : offset + 5] for offset in range(0, len(text), 5)])
        finally:
            sys.setprofile(None)
    return total


@pytest.mark.parametrize("name", DOCUMENTED_FORMATS.split())
def test_parsing_cost_is_linear_in_text_length(name, monkeypatch):
    text_format = textformats.get(name)
    for build_text in (
        lambda n: text_format.write_calls([ToolCall("abcdefghi", "f", {"k": '"<{[ ' * n})]),
        lambda n: text_format.write_calls([ToolCall("abcdefghi", "f", {"k": 1})] * (n // 10)),
        lambda n: (text_format.shapes[0].open + '[{"f(') * (n // 5),
        lambda n: text_format.shapes[0].open + " " * n * 5,
    ):
        parse_chunks(name, [build_text(50)])
        assert count_operations(name, build_text(400), monkeypatch) < 10 * count_operations(
            name, build_text(50), monkeypatch
        )
