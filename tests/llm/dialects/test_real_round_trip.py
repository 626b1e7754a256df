"""Replay a native message to a real Ollama server, in each dialect that it supports."""

import pytest

from tests.support.dialects.translation import build_result_history, prepare_dialect_request
from workspace.client import http_client
from workspace.client.provider_request import ProviderRequest
from workspace.connections.endpoint import Endpoint


@pytest.mark.real_model
@pytest.mark.parametrize("dialect", ["ollama", "openai-chat", "openai-responses", "anthropic"])
async def test_real_model_uses_tool_result_in_second_turn(dialect, granite_url):
    async def send_request(**settings):
        prepared = prepare_dialect_request(
            dialect, model="granite", temperature=0, max_tokens=60, **settings
        )
        base_url = granite_url + ("/v1" if dialect.startswith("openai") else "")
        endpoint = Endpoint(prepared.profile, base_url, "granite", trusted=True)
        return await ProviderRequest(endpoint, prepared).send_with_retries(lambda events: None)

    try:
        first = await send_request()
        assert [call.arguments for call in first.tool_calls] == [{"city": "Oslo"}]
        second = await send_request(
            messages=build_result_history(first, {"celsius": 17}), stream=False
        )
    finally:
        await http_client.close_transports()
    assert "17" in second.text
