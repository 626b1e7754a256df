import pytest

from workspace.sharing.redaction import Scrubber

KEY = "k3y/with-a-slash-0123456789"
ADDRESSES = ["https://llm.corp.example:8443/v1", "http://ollama:11434", "http://[fd00::7]:80/mcp"]


@pytest.fixture
def scrubber():
    return Scrubber([KEY, "none"], [*ADDRESSES, "https://hub.example/mcp/t0ken-in-the-path"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"use {KEY}.", "use [redacted]."),
        (KEY.replace("/", "\\/"), "[redacted]"),
        (f"use {KEY[:20]}…", "use [redacted]…"),
        ("sk-" + "a1" * 20, "[redacted]"),
        ("at https://LLM.corp.example:8443/v1/chat?x=1, twice", "at [address], twice"),
        ('"https:\\/\\/llm.corp.example\\/v1"', '"[address]"'),
        ("host\\nllm.corp.example.", "host\\n[address]."),
        ("ollama:11434 and http://ollama/api", "[address] and [address 2]"),
        ("http://[fd00::7]:80/mcp", "[address]"),
        ("hf_search_models_by_task_and_tag", "hf_search_models_by_task_and_tag"),
        ("ollama/qwen3 said none", "ollama/qwen3 said none"),
        ("https://docs.example/a github.example", "https://docs.example/a github.example"),
    ],
)
def test_redact_content_removes_only_connection_secrets(scrubber, text, expected):
    assert scrubber.redact_content({text: [text, 1]}) == {expected: [expected, 1]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("upstream http://backend/v1/chat failed", "upstream [address] failed"),
        ("connect ('10.1.2.3', 8000) gpu.internal:8000", "connect ('[address]) [address 2]"),
        ("Cannot POST /mcp/t0ken-in-the-path", "Cannot POST /mcp/[redacted]"),
        ("no model granite3.3:8b or qwen2.5:14b", "no model granite3.3:8b or qwen2.5:14b"),
    ],
)
def test_redact_error_removes_all_addresses(scrubber, text, expected):
    assert scrubber.redact_error(text) == expected
