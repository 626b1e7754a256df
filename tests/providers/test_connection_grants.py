from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from django.db import connection

from tests.support.fake_provider import build_json_response, stream_text
from tests.support.team import create_api_client, create_member
from workspace.common.errors import LimitExceeded
from workspace.providers import budgets, services
from workspace.providers.models import ConnectionGrant, Spending

KEY = "sk-live-0123456789abcdefghij"
SPEC = {"models": ["lab/a"], "prompt": "hi", "retries": 0}


@pytest.fixture
def grant(transactional_db):
    return ConnectionGrant.objects.create(
        borrower=create_member(), provider="lab", daily_dollars=Decimal("0.70"), daily_requests=3
    )


@pytest.fixture
def member(api, grant, provider, configure):
    configure(provider.to_toml(api_key=KEY))
    return create_api_client(grant.borrower)


@pytest.mark.parametrize(("estimate", "allowed"), [(0.1, 7), (None, 3)])
def test_concurrent_reservations_stay_within_budget(grant, estimate, allowed):
    def try_reserve(_):
        try:
            return bool(budgets.reserve_budget(grant.pk, estimate))
        except LimitExceeded:
            return False
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(try_reserve, range(32))) == allowed


@pytest.mark.parametrize(
    ("estimate", "cost", "sent", "spent"),
    [
        (0.5, 0.02, True, (0.02, 0)),
        (0.5, None, True, (0.5, 0)),
        (0.5, None, False, (0, 0)),
        (None, None, True, (0, 1)),
        (None, None, False, (0, 0)),
    ],
)
def test_finalize_reservation_records_actual_cost(grant, estimate, cost, sent, spent):
    budgets.finalize_reservation(budgets.reserve_budget(grant.pk, estimate), cost, sent=sent)
    assert budgets.get_spending_today(grant) == spent


def test_budget_resets_daily(grant):
    old_reservation = budgets.reserve_budget(grant.pk, 0.7)
    Spending.objects.update(day="2020-01-01")
    budgets.reserve_budget(grant.pk, 0.7)
    budgets.finalize_reservation(old_reservation, 0.0, sent=True)
    assert budgets.get_spending_today(grant) == (0.7, 0)


def test_lanes_over_budget_are_not_sent(member, provider):
    provider.set_replies(stream_text("hi"))
    lanes = member.finish_run(SPEC | {"repeats": 10})["lanes"]
    assert [lane["status"] for lane in lanes].count("done") == len(provider.requests) == 3
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_shared_connection_hides_key_and_url(member, provider):
    provider.set_replies(
        build_json_response({"error": {"message": f"{KEY} is refused at {provider.url}/v1"}}, 401)
    )
    run = member.finish_run(SPEC)
    base = f"/api/runs/{run['id']}"
    turn_path = f"{base}/turns/{run['lanes'][0]['turns'][0]['id']}"
    code = f"{base}/lanes/{run['lanes'][0]['id']}/code"
    for path in (code, base, turn_path, f"{base}/export", "/api/providers", "/api/models"):
        response = member.get(path)
        assert response.status_code == 200
        assert KEY not in response.text, path
        assert provider.url.removeprefix("http://") not in response.text, path


def test_shared_connection_rejects_raw_fields_test_and_url_change(member, grant):
    assert [entry["lent"] for entry in member.get("/api/models").json()["providers"]] == [
        True,
        False,
    ]
    assert member.post("/api/runs", SPEC | {"raw": {"n": 9}}).status_code == 400
    assert member.post("/api/providers/lab/test").status_code == 403
    member.send_request(
        "PUT", "/api/providers/lab", {"preset": "vllm", "base_url": "https://a.example"}
    )
    endpoint = services.resolve_endpoint(grant.borrower, "lab/a")
    assert (endpoint.key, endpoint.grant_id, endpoint.trusted) == ("", None, False)


def test_shared_connection_hides_owner_config_error(member, grant, configure):
    configure("[providers.lab")
    assert (
        services.resolve_endpoint(grant.borrower, "lab/a").problem
        == services.SHARED_CONNECTION_ERROR
    )
    assert "providers.toml" not in member.get("/api/providers").text


def test_remove_connection_revokes_grants(api, grant):
    api.send_request("PUT", "/api/providers/lab", {"preset": "vllm"})
    api.delete("/api/providers/lab")
    with pytest.raises(LimitExceeded, match="no longer shared"):
        budgets.reserve_budget(grant.pk, None)


def test_shared_connection_rejects_vendor_tools(member, provider):
    [lane] = member.finish_run(SPEC | {"features": {"web_search": True}})["lanes"]
    assert ("no vendor tools" in lane["error"]["message"], provider.requests) == (True, [])


def test_shared_connection_sets_max_tokens_for_priced_model(member, provider, configure):
    configure(
        f'[providers.lab]\npreset = "openai-chat"\nbase_url = "{provider.url}"\napi_key = "{KEY}"'
    )
    provider.set_replies(stream_text("Hi"))
    [lane] = member.finish_run(SPEC | {"models": ["lab/gpt-4o-mini"]})["lanes"]
    assert provider.requests[0].body["max_completion_tokens"] == 8192
    assert "budget-cap" in [notice["code"] for notice in lane["notices"]]
    assert 0 < budgets.get_spending_today(ConnectionGrant.objects.get())[0] < 0.0001
