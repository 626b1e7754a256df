"""A vote file that extends an earlier import replaces it, under any name."""

import pytest
from django.apps import apps

from tests.arena.test_leaderboard import upload_votes
from tests.support.arena import export_votes, get_leaderboard

ROWS = ["x,y,a,2026-01-02", "y,z,tie,2026-01-01", "x,y,a,2026-01-02", "z,x,b,", "x,y,b,"]


def import_rows(api, rows, name):
    return upload_votes(
        api, "\n".join(["model_a,model_b,winner,date", *rows]).encode(), name
    ).json()


def list_imports(api):
    sources = api.get("/api/arena/sources").json()["sources"]
    return [(source["name"], source["votes"], source["counted"]) for source in sources]


def test_extended_file_replaces_import_with_other_name(api):
    source = import_rows(api, ROWS[:3], "votes.csv")["source"]
    api.send_request("PATCH", f"/api/arena/sources/{source['id']}", {"counted": False})
    summary = import_rows(api, [row.upper() for row in ROWS], "votes (1).csv")["summary"]
    assert list_imports(api) == [("votes (1).csv", 5, False)]
    assert '3 votes of "votes.csv"' in summary


def test_prefix_of_earlier_import_adds_nothing(api):
    import_rows(api, ROWS, "votes (1).csv")
    assert "Nothing was added" in import_rows(api, ROWS[:3], "votes.csv")["summary"]
    assert list_imports(api) == [("votes (1).csv", 5, True)]


@pytest.mark.parametrize("indexes", [(1, 0, 2, 3), (4, 0, 1, 2), (0, 1, 3, 4), (1,)])
def test_file_with_other_first_rows_is_separate_source(api, indexes):
    import_rows(api, ROWS[:3], "march.csv")
    import_rows(api, [ROWS[index] for index in indexes], "april.csv")
    assert list_imports(api) == [("march.csv", 3, True), ("april.csv", len(indexes), True)]


def test_export_of_replaced_import_adds_nothing(api):
    import_rows(api, ROWS[:3], "votes.csv")
    exported = export_votes(api).encode()
    import_rows(api, ROWS[:4], "votes.csv")
    import_rows(api, ROWS, "votes.csv")
    upload_votes(api, exported, "export.csv")
    assert get_leaderboard(api)["votes"] == 5


def test_extended_file_replaces_imports_stored_without_row_order(api):
    import_rows(api, ROWS[:3], "votes.csv")
    import_rows(api, ROWS[3:], "other.csv")
    apps.get_model("arena", "ImportRecord").objects.all().delete()
    import_rows(api, ROWS, "votes (1).csv")
    assert list_imports(api) == [("other.csv", 2, True), ("votes (1).csv", 5, True)]
