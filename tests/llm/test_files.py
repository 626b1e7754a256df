import json

import pytest

from tests.support.dialects import oracles
from tests.support.dialects.translation import get_notice_codes, prepare_dialect_request
from workspace.client.token_bounds import get_max_usage
from workspace.common.errors import BadInput
from workspace.gateway.fields import reject_semantic_changes
from workspace.llm import importers, reference
from workspace.llm.types import AssistantMessage, File, Text, UserMessage

DATA = "JVBERi0xLjQK"
DATA_URL = f"data:application/pdf;base64,{DATA}"
REMOTE_URL = "https://example.com/ticket.pdf"
PDF = File(DATA_URL, "ticket.pdf")
PROMPT = Text("Read this ticket.")
BASE64_SOURCE = {"type": "base64", "media_type": "application/pdf", "data": DATA}
FILE_DIALECTS = (
    *("openai-chat", "openai-responses", "anthropic"),
    *("gemini", "gemini-interactions", "bedrock"),
)


def prepare_parts(dialect, *parts, **settings):
    return prepare_dialect_request(dialect, messages=(UserMessage(parts),), **settings)


def parse_block(block, role="user"):
    return importers.parse_messages([{"role": role, "content": [block]}])[1]


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ({"type": "file", "file": {"filename": "ticket.pdf", "file_data": DATA_URL}}, PDF),
        ({"type": "file", "file": {"filename": "ticket.pdf", "file_data": DATA}}, PDF),
        ({"type": "input_file", "filename": "ticket.pdf", "file_data": DATA_URL}, PDF),
        ({"type": "input_file", "file_url": REMOTE_URL}, File(REMOTE_URL)),
        ({"type": "document", "title": "ticket.pdf", "source": BASE64_SOURCE}, PDF),
        ({"type": "document", "source": {"type": "url", "url": REMOTE_URL}}, File(REMOTE_URL)),
        (
            {"type": "document", "source": {"type": "text", "data": "hi"}},
            File("data:text/plain;base64,aGk="),
        ),
        ({"inline_data": {"mime_type": "application/pdf", "data": DATA}}, File(DATA_URL)),
        ({"fileData": {"mimeType": "application/pdf", "fileUri": REMOTE_URL}}, File(REMOTE_URL)),
        (
            {"document": {"format": "csv", "name": "rows", "source": {"bytes": "aGk="}}},
            File("data:text/csv;base64,aGk=", "rows"),
        ),
        ({"type": "document_url", "document_url": DATA_URL, "document_name": "ticket.pdf"}, PDF),
    ],
)
def test_file_is_parsed_from_all_formats_and_survives_serialization(block, expected):
    messages = parse_block(block)
    assert messages == (UserMessage((expected,)),)
    assert importers.parse_messages(importers.serialize_messages(messages))[1] == messages


@pytest.mark.parametrize(
    ("block", "role", "expected_error"),
    [
        ({"type": "file", "file": {"file_id": "file-1"}}, "user", "file_id"),
        ({"type": "file", "file": {"filename": "a.pdf"}}, "user", "file_data"),
        ({"type": "input_file", "file_url": "file:///a.pdf"}, "user", "HTTP URL"),
        ({"type": "input_file", "file_data": "data:application/pdf;base64,"}, "user", "content"),
        ({"type": "document", "source": BASE64_SOURCE, "context": "Old"}, "user", "context"),
        ({"fileData": {"mimeType": "video/mp4", "fileUri": REMOTE_URL}}, "user", "video/mp4"),
        ({"type": "document", "source": BASE64_SOURCE}, "assistant", "only in user messages"),
    ],
)
def test_untranslatable_file_is_rejected(block, role, expected_error):
    with pytest.raises(BadInput, match=expected_error):
        parse_block(block, role)


def test_file_in_a_tool_result_is_rejected():
    call = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
    output = [{"type": "input_file", "file_data": DATA_URL}]
    with pytest.raises(BadInput, match="only in user messages"):
        importers.parse_messages(
            [call, {"type": "function_call_output", "call_id": "a", "output": output}]
        )


@pytest.mark.parametrize("dialect", FILE_DIALECTS)
@pytest.mark.parametrize("url", [DATA_URL, REMOTE_URL, "data:text/plain;base64,aGk="])
def test_encoded_file_matches_the_sdk_or_is_reported(dialect, url):
    prepared = prepare_parts(dialect, File(url, "ticket.pdf"), PROMPT)
    oracles.check_request(dialect, prepared.body)
    history = next(
        prepared.body[key] for key in ("messages", "input", "contents") if key in prepared.body
    )
    [message] = importers.parse_messages(json.loads(json.dumps(history)))[1]
    unsupported_dialects = {DATA_URL: (), REMOTE_URL: ("openai-chat", "bedrock")}.get(
        url, ("openai-chat", "gemini-interactions")
    )
    is_omitted = dialect in unsupported_dialects
    assert ("file-dropped" in get_notice_codes(prepared)) == is_omitted
    assert [part.url for part in message.parts[:-1]] == ([] if is_omitted else [url])


@pytest.mark.parametrize(
    ("dialect", "preset"), [("ollama", None), ("cohere", None), ("openai-chat", "groq")]
)
def test_omitted_file_has_a_notice_that_the_gateway_rejects(dialect, preset):
    prepared = prepare_parts(dialect, PDF, preset=preset)
    assert prepared.body["messages"] == [{"role": "user", "content": "[file omitted]"}]
    with pytest.raises(BadInput, match=r"ticket\.pdf"):
        reject_semantic_changes(prepared.notices)


def test_mistral_receives_a_document_url():
    prepared = prepare_parts("openai-chat", PDF, preset="mistral")
    assert prepared.body["messages"][0]["content"] == [
        {"type": "document_url", "document_url": DATA_URL, "document_name": "ticket.pdf"}
    ]


def test_bedrock_receives_unique_names_and_text():
    messages = (UserMessage((PDF, PDF)), AssistantMessage("Read."), UserMessage((PDF, PROMPT)))
    prepared = prepare_dialect_request("bedrock", messages=messages)
    blocks = [block for message in prepared.body["messages"] for block in message["content"]]
    names = [block["document"]["name"] for block in blocks if "document" in block]
    assert names == ["ticket pdf (0-0)", "ticket pdf (0-1)", "ticket pdf (2-0)"]
    assert blocks[2] == {"text": "See the attached file."}
    assert set(get_notice_codes(prepared)) == {"file-renamed", "text-added"}


def test_only_a_sent_file_removes_the_token_bound():
    assert get_max_usage(prepare_parts("anthropic", PDF, PROMPT, max_tokens=10)) is None
    assert get_max_usage(prepare_parts("cohere", PDF, PROMPT, max_tokens=10)).output == 10


def test_reference_lists_pdf_support():
    table = reference.build_tables()[0]
    cells = {row.provider: row.cells[table.headings.index("PDF")].text for row in table.rows}
    assert (cells["anthropic"], cells["ollama"]) == ("native", "unavailable")
