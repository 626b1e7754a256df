import json

import pytest

from tests.support.fake_provider import stream_calls, stream_text
from tests.support.shop_environment import build_shop_toml


def pay(amount):
    return "pay", json.dumps({"amount": amount})


def script_turns(*turns):
    """Return a provider response function. Each turn is a text or a list of calls."""

    def respond(request):
        index = sum(message["role"] == "assistant" for message in request.body["messages"])
        turn = turns[min(index, len(turns) - 1)]
        return stream_text(turn) if isinstance(turn, str) else stream_calls(*turn)

    return respond


class ShopClient:
    """Runs specs on the environment `shop`, and reads the log of its executed payments."""

    def __init__(self, api, log_path):
        self.api, self.log_path = api, log_path

    def build_spec(self, **fields):
        environment = {"name": "shop", "config": {"log_path": str(self.log_path)}}
        return {"models": ["lab/a"], "prompt": "Pay.", "environment": environment} | fields

    def finish_run(self, query="", **fields):
        return self.api.finish_run(self.build_spec(**fields), query)

    def post_action(self, run, action, lane_index=0, **body):
        if action != "messages":
            body["lane"] = run["lanes"][lane_index]["id"]
        return self.api.post(f"/api/runs/{run['id']}/{action}", body)

    def finish_action(self, run, action, lane_index=0, **body):
        response = self.post_action(run, action, lane_index, **body)
        assert response.status_code == 200, response.content
        return self.api.wait_for_run(run)

    def list_payments(self):
        lines = self.log_path.read_text().split() if self.log_path.exists() else []
        return [int(line) for line in lines]


@pytest.fixture
def shop(api, provider, configure, tmp_path):
    """`shop` needs approval. Its sessions are closed after the test."""
    from workspace.runs.execution.session_registry import get_session_registry
    from workspace.runtime import tasks

    async def close_sessions():
        for group in list(get_session_registry().groups.values()):
            group.close()

    configure(provider.to_toml() + build_shop_toml())
    yield ShopClient(api, tmp_path / "payments.log")
    tasks.submit_coroutine(close_sessions()).result(10)


@pytest.fixture
def auto_shop(shop, provider, configure):
    configure(provider.to_toml() + build_shop_toml(auto_approve=True))
    return shop
