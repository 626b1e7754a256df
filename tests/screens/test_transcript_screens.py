"""The history editor with attachments, on the run page and the shared page."""

import pytest

from tests.support.fake_provider import stream_text
from tests.support.samples import build_spec
from tests.web.test_transcript import IMAGE_PART

pytestmark = [pytest.mark.browser, pytest.mark.screens]


def test_transcript_renders(server, provider, page, check_screen):
    provider.set_replies(stream_text("It is 4 degrees."))
    file = {"filename": "itinerary.pdf", "file_data": "data:application/pdf;base64,JVBERi0xLjQK"}
    function = {"name": "get_weather", "arguments": '{"city": "Oslo"}'}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Weather here?"}, IMAGE_PART]},
        {"role": "assistant", "tool_calls": [{"id": "a", "function": function}]},
        {"role": "tool", "tool_call_id": "a", "content": {"celsius": 4}},
        {"role": "user", "content": [{"type": "file", "file": file}, {"text": "And on my trip?"}]},
    ]
    run = server.finish_run(build_spec(prompt=None, messages=messages))
    check_screen(page, "run", run["url"])
    check_screen(page, "shared", server.post(f"/api/runs/{run['id']}/share", {}).json()["url"])
