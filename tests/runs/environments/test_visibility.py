from tests.runs.environments.conftest import ShopClient, pay, script_turns
from tests.support.team import create_api_client, create_member

BUDGET = {"daily_dollars": 1, "daily_requests": 100}


def test_member_needs_a_grant_and_sees_no_traceback(auto_shop, provider):
    provider.set_replies(script_turns([pay(500)], "Sorry.", [pay(1)], "Paid."))
    owner_api, member = auto_shop.api, create_member()
    member_shop = ShopClient(create_api_client(member), auto_shop.log_path)
    grant_path = f"/api/members/{member.pk}/environments/shop"
    owner_api.send_request("PUT", f"/api/members/{member.pk}/loans/lab", BUDGET)
    tools = [{"name": "pay", "parameters": {"type": "object"}}]
    for fields in ({}, {"environment": {"name": "shop", "tools": ["pay"]}, "tools": tools}):
        response = member_shop.api.post("/api/runs", member_shop.build_spec(**fields))
        assert "Ask the owner" in response.json()["detail"]

    assert owner_api.send_request("PUT", grant_path).status_code == 204
    run = member_shop.finish_run()
    assert run["lanes"][0]["turns"][1]["input"][0]["results"][0]["is_error"]
    assert "shop_environment" not in str(run)

    owner_api.delete(grant_path)
    [lane] = member_shop.finish_action(run, "messages", prompt="Again.")["lanes"]
    assert "Unknown environment" in lane["error"]["message"]
    assert auto_shop.list_payments() == []


def test_export_and_shared_link_have_the_state_but_no_traceback(auto_shop, provider):
    provider.set_replies(script_turns([pay(500), pay(13)], "Sorry."))
    api, run = auto_shop.api, auto_shop.finish_run()
    assert "shop_environment" in str(run)
    exported = api.get(f"/api/runs/{run['id']}/export")
    link = api.post(f"/api/runs/{run['id']}/share").json()["url"]
    assert b'{"balance":87}' in (content := exported.getvalue()).replace(b" ", b"")
    assert b"shop_environment" not in content + api.client.get(link).getvalue()


def test_import_error_has_a_traceback_only_for_the_owner(shop, configure, tmp_path):
    (tmp_path / "broken.py").write_text("import missing_dependency\n")
    configure(f'[environments.broken]\ntarget = "{tmp_path}/broken.py:Shop"\n')
    member = create_member()
    shop.api.send_request("PUT", f"/api/members/{member.pk}/environments/broken")
    owner_error, member_error = (
        api.get("/api/environments/broken/tools").json()
        for api in (shop.api, create_api_client(member))
    )
    assert "broken.py" in owner_error["traceback"]
    assert "missing_dependency" in member_error["detail"]
    assert str(tmp_path) not in str(member_error)
