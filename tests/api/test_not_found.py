import pytest

from tests.conftest import Api

ABSENT_ID = "00000000-0000-4000-8000-000000000001"


@pytest.mark.parametrize(
    ("method", "path", "description"),
    [
        ("GET", f"/api/runs/{ABSENT_ID}", f"Run {ABSENT_ID}"),
        ("GET", f"/api/battles/{ABSENT_ID}", f"Battle {ABSENT_ID}"),
        ("GET", f"/api/suite-results/{ABSENT_ID}", f"Suite result {ABSENT_ID}"),
        ("GET", "/api/toolsets/7", "Tool set 7"),
        ("DELETE", "/api/providers/lab", 'Saved connection "lab"'),
    ],
)
def test_not_found_names_the_object(api, method, path, description):
    response = api.send_request(method, path)
    assert response.status_code == 404
    assert response.json() == {"detail": f"{description} was not found."}


def test_not_found_is_identical_for_foreign_and_absent_runs(api, client, django_user_model):
    run_id = api.finish_run({"models": ["demo/careful"], "prompt": "Hello"})["id"]
    member_api = Api(client, django_user_model.objects.create_user("member"))
    foreign_response = member_api.get(f"/api/runs/{run_id}")
    assert api.delete(f"/api/history/{run_id}").status_code == 204
    absent_response = member_api.get(f"/api/runs/{run_id}")
    assert foreign_response.status_code == absent_response.status_code == 404
    assert foreign_response.content == absent_response.content
