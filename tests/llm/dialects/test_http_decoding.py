"""Decode the recorded responses through the real HTTP client."""

import random

import pytest

from tests.support.dialects import recordings
from tests.support.dialects.translation import DIALECTS, prepare_dialect_request, split_randomly
from tests.support.fake_provider import MockResponse
from workspace.client import http_client
from workspace.client.provider_request import ProviderRequest
from workspace.connections.endpoint import Endpoint


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_recordings_decode_over_socket(dialect, provider):
    prepared = prepare_dialect_request(dialect)
    endpoint = Endpoint(prepared.profile, provider.url, "lab", trusted=True)
    mismatches = {}
    try:
        for case in recordings.load_cases(dialect):
            chunks = split_randomly(recordings.get_response_body(case), random.Random(case["id"]))
            response = case["response"]
            provider.set_replies(MockResponse(chunks, response["status"], response["content_type"]))
            reply = await ProviderRequest(endpoint, prepared).send_with_retries(lambda events: None)
            if mismatch := recordings.diff_reply(case, reply):
                mismatches[case["id"]] = mismatch
    finally:
        await http_client.close_transports()
    assert not mismatches
