import json

import pytest
from asgiref.sync import async_to_sync
from django.test import Client

from tests.support.fake_provider import stream_calls, stream_text

TOOL = {
    "name": "book",
    "parameters": {"type": "object", "properties": {"seats": {"type": "integer"}}},
}


def fetch_run_json(link_url):
    response = Client().get(f"{link_url}/run.json")

    async def read_body():
        return b"".join([chunk async for chunk in response])

    return json.loads(async_to_sync(read_body)())


@pytest.fixture
def spec(lab):
    lab.set_replies(stream_calls(("book", {"seats": 2})), stream_text("Booked."), model="good")
    lab.set_replies(stream_calls(("book", {"seats": "two"})), model="bad")
    return {"models": ["lab/good", "lab/bad"], "prompt": "Book two seats.", "tools": [TOOL]}


@pytest.fixture
def run(api, spec):
    return api.finish_run(spec)
