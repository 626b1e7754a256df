import json
from datetime import UTC, datetime

import pytest

from tests.support.arena import cast_vote, export_votes, get_leaderboard, run_battle
from tests.support.servers import run_sidecall
from workspace.arena.models import Source

VOTES = b"""model_a,model_b,winner,date,kind,toolset
x,y,model_a,2026-01-01,units,shop
x,y,model_a,2026-01-01,units,shop
y,x,model_a,2026-01-02,dates,shop
x,y,tie,2026-01-03,units,
x,z,tie (bothbad),,,
"""


def upload_votes(api, content=VOTES, name="march"):
    return api.post(f"/api/arena/sources?name={name}", content)


def test_leaderboard_applies_and_combines_filters(api, arena):
    source = upload_votes(api).json()["source"]["id"]
    cast_vote(api, run_battle(api, query="?kind=units"), "a")
    keys = {name: key for key, name in get_leaderboard(api)["filters"]["toolset"].items()}
    expected = {
        "": 6,
        "kind=units": 4,
        f"toolset={keys['shop']}": 3,
        f"toolset={keys['get_weather']}": 1,
        f"toolset={keys['shop']}&kind=units": 2,
        "since=2026-01-02&until=2026-01-03": 2,
        f"since={datetime.now(UTC).date()}": 1,
        "source=battles": 1,
        f"source={source}&kind=units&until=2026-01-01": 2,
        "kind=nothing": 0,
    }
    assert {query: get_leaderboard(api, f"?{query}")["votes"] for query in expected} == expected
    for query in ("since=soon", "source=99", "toolset=x", "kind=%00"):
        assert api.get(f"/api/leaderboard?{query}").status_code == 400


def test_leaderboard_computes_win_rates(api):
    upload_votes(api)
    (matrix,) = get_leaderboard(api)["matrices"]
    x, y, z = map(matrix["models"].index, "xyz")
    assert (matrix["rates"][x][y], matrix["votes"][x][y]) == (0.625, 4)
    assert (matrix["rates"][y][x], matrix["rates"][y][z]) == (0.375, None)


def test_import_is_deduplicated_and_deletable(api):
    source = upload_votes(api).json()["source"]["id"]
    duplicate = upload_votes(api, VOTES.replace(b",", b";"), "other")
    assert (duplicate.status_code, get_leaderboard(api)["votes"]) == (200, 5)
    other = upload_votes(api, b"model_a,model_b,winner\np,q,b").json()
    assert other["source"]["name"] == "march (2)"
    assert api.delete(f"/api/arena/sources/{source}").status_code == 204
    assert [row["model"] for row in get_leaderboard(api)["models"]] == ["q", "p"]


def test_extended_file_replaces_earlier_import(api):
    source = upload_votes(api).json()["source"]["id"]
    api.send_request("PATCH", f"/api/arena/sources/{source}", {"counted": False})
    extended = upload_votes(
        api, VOTES.replace(b"x,", b"X,") + b"x,y,model_a,2026-01-01,units,shop"
    ).json()
    assert "include the 5 votes" in extended["summary"]
    assert (extended["source"]["name"], extended["source"]["counted"]) == ("march", False)
    assert "Nothing was added" in upload_votes(api).json()["summary"]
    assert list(Source.objects.filter(kind="imports").values_list("votes", flat=True)) == [6]


def test_import_is_atomic(api):
    response = upload_votes(api, VOTES + b"x,y,maybe,,,")
    assert (response.status_code, response.json()["line"]) == (400, 7)
    assert get_leaderboard(api)["models"] == []


@pytest.mark.parametrize("file_format", ["csv", "jsonl"])
def test_reimported_export_restores_votes_without_duplicates(api, arena, file_format):
    source = upload_votes(api).json()["source"]["id"]
    cast_vote(api, run_battle(api), "b")
    before, exported = get_leaderboard(api), export_votes(api, file_format).encode()
    assert "Skipped 6 votes" in upload_votes(api, exported).json()["summary"]
    api.delete(f"/api/arena/sources/{source}")
    upload_votes(api, exported)
    assert get_leaderboard(api)["models"] == before["models"]


def test_leaderboard_hides_private_names_from_other_members(api, arena, member):
    cast_vote(api, run_battle(api), "a")
    link = api.post(f"/api/queues/{api.post('/api/arena/queue').json()['id']}/links").json()
    (key,) = (
        k for k, name in get_leaderboard(api)["filters"]["toolset"].items() if name == "get_weather"
    )
    responses = [
        get_leaderboard(member),
        member.get("/api/arena/sources").json(),
        member.get("/api/arena").json(),
    ]
    assert responses[0]["votes"] == 1
    for private in ("get_weather", "Oslo", "Your battle", key):
        assert private not in json.dumps(responses)
    for query in (f"toolset={key}", f"source={link['source']}"):
        assert member.get(f"/api/leaderboard?{query}").status_code == 400
    assert export_votes(member, "jsonl") == ""
    assert upload_votes(member).status_code == 403


def test_cli_imports_exports_and_removes_votes(data_dir, tmp_path):
    (tmp_path / "votes.csv").write_bytes(VOTES)
    imported = run_sidecall(data_dir, "arena", "import", tmp_path / "votes.csv")
    assert imported.stdout == 'Imported 5 votes on 3 models as "votes.csv".\n'
    run_sidecall(data_dir, "arena", "export", tmp_path / "out.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [row["winner"] for row in rows] == ["model_a"] * 3 + ["tie", "both_bad"]
    assert run_sidecall(data_dir, "arena", "remove", "votes.csv").stdout == 'Removed "votes.csv".\n'
