import pytest


@pytest.mark.parametrize(
    ("method", "path", "status", "cause"),
    [
        ("GET", "/api/nothing", 404, "/api/docs"),
        ("POST", "/api/runs/", 404, "slash"),
        ("GET", "/api/runs", 405, "Use POST"),
        ("GET", "/api/runs/not-an-id", 404, "`run_id` is invalid"),
        ("POST", "/api/battles/7/vote", 404, "`battle_id` is invalid"),
        ("POST", "/v1/responses", 404, "/v1/chat/completions"),
    ],
)
def test_unknown_api_route_returns_json_error(api, method, path, status, cause):
    response = api.send_request(method, path)
    assert response.status_code == status
    assert cause in response.json()["detail"]
    if path.startswith("/v1"):
        assert cause in response.json()["error"]["message"]


def test_unknown_page_returns_html(api):
    assert api.get("/apiary")["Content-Type"].startswith("text/html")
