"""Shared specs and helpers for the arena tests."""

from tests.support.fake_provider import stream_calls
from tests.support.servers import wait_until

POOL = ["lab/kestrel-7b", "lab/osprey-9b"]
WEATHER_PROPERTIES = {"city": {"type": "string"}, "days": {"type": "integer"}}
TOOLS = [
    {"name": "get_weather", "parameters": {"type": "object", "properties": WEATHER_PROPERTIES}}
]
SPEC = {"prompt": "Weather in Oslo?", "tools": TOOLS, "retries": 0}


def mock_differing_replies(provider):
    provider.set_replies(stream_calls(("get_weather", {"city": "Oslo"})), model="kestrel-7b")
    provider.set_replies(stream_calls(("get_weather", {"city": "Bergen"})), model="osprey-9b")
    provider.set_replies(stream_calls(("get_weather", {"city": 7})), model="heron-1b")


def wait_until_finished(api, path, seconds=20):
    return wait_until(
        lambda: (body := api.get(path).json())["status"] != "running" and body, seconds
    )


def run_battle(api, spec=SPEC, query=""):
    response = api.post(f"/api/battles{query}", spec)
    assert response.status_code == 201, response.content
    return wait_until_finished(api, f"/api/battles/{response.json()['id']}")


def cast_vote(api, battle, winner):
    return api.post(f"/api/battles/{battle['id']}/vote", {"winner": winner})


def find_side(battle, text):
    (side,) = (s for s, answer in battle["answers"].items() if text in str(answer))
    return side


def get_leaderboard(api, query=""):
    response = api.get(f"/api/leaderboard{query}")
    assert response.status_code == 200, response.content
    return response.json()


def export_votes(api, file_format="csv"):
    return b"".join(api.get(f"/api/arena/votes?format={file_format}")).decode()
