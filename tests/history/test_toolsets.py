import pytest
from django.contrib.auth.models import User
from django.test import Client

from tests.conftest import Api


def save_toolset(api, tools, name="Travel"):
    return api.post("/api/toolsets", {"name": name, "tools": tools})


def test_save_toolset_versions_changed_tools(api, client, owner):
    first = save_toolset(api, [{"type": "function", "function": {"name": "book"}}]).json()
    assert save_toolset(api, "- name: book").json() == first
    second = save_toolset(api, [{"name": "book", "description": "Books a seat."}]).json()
    assert (second["id"], second["version"]) == (first["id"], 2)

    path = f"/api/toolsets/{first['id']}"
    assert (api.get(path).json(), api.get(path + "?version=1").json()) == (second, first)
    assert api.get(path + "?version=3").status_code == 404
    [listed] = api.get("/api/toolsets").json()["toolsets"]
    assert [version["version"] for version in listed["versions"]] == [2, 1]
    client.force_login(owner)
    assert "book › description" in client.get(f"/toolsets/{first['id']}/2").text

    other = Api(Client(), User.objects.create_user("other"))
    assert (other.get(path).status_code, other.delete(path).status_code) == (404, 404)
    assert save_toolset(other, [{"name": "pay"}]).json()["version"] == 1
    assert api.delete(path).status_code == 204
    assert api.get("/api/toolsets").json()["toolsets"] == []


@pytest.mark.parametrize(
    ("tools", "name", "cause"),
    [([], "A", "at least one tool"), ("[{", "A", "line 1"), ([{"name": "a"}], " ", "/name")],
)
def test_save_toolset_reports_invalid_input(api, tools, name, cause):
    assert cause in save_toolset(api, tools, name).json()["detail"]
