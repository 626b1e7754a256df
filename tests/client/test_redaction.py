import json
from itertools import pairwise
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.fake_provider import stream_text
from tests.support.samples import build_spec
from workspace.client.redaction import Redactor

KEY = "ABSKnot+a/real/key0123456789=="


@pytest.mark.parametrize(
    "encoded",
    [
        KEY,
        quote(KEY, safe=""),
        KEY.replace("/", "&#x2F;"),
        KEY.replace("=", "\\u003d").replace("+", "\\u002B"),
        json.dumps(KEY.replace("/", "\\/"))[1:-1],
    ],
)
def test_redact_error_removes_escaped_key(encoded):
    assert Redactor([KEY]).redact_error(f"denied: {encoded}.") == "denied: [redacted]."


@given(st.lists(st.integers(0, 80), max_size=6))
def test_redact_chunk_removes_key_across_chunk_boundaries(offsets):
    body, redactor = f"data: A {KEY} ABSK {KEY} AB".encode(), Redactor([KEY])
    boundaries = [0, *sorted(offsets), len(body)]
    chunks = [redactor.redact_chunk(body[a:b]) for a, b in pairwise(boundaries)]
    assert b"".join(chunks) + redactor.flush_pending() == b"data: A [redacted] ABSK [redacted] AB"


def test_key_split_across_deltas_is_redacted_in_stored_text(api, provider, configure, monkeypatch):
    monkeypatch.setenv("LAB_KEY", KEY)
    configure(provider.to_toml(api_key_env="LAB_KEY"))
    provider.set_replies(stream_text("It is ", KEY[:9], KEY[9:]))
    assert api.finish_run(build_spec())["lanes"][0]["turns"][0]["text"] == "It is [redacted]"
