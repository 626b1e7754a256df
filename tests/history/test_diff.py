from tests.support.fake_provider import build_json_response, stream_calls

BOOK = {"name": "book", "description": "Old.", "parameters": {"type": "object"}}
SPEC = {"models": ["lab/a", "lab/b", "lab/c", "lab/d"], "prompt": "Book.", "tools": [BOOK]}


def test_diff_reports_spec_and_behaviour_changes(api, lab, client, owner):
    lab.set_replies(stream_calls(("book", {"seats": 2})))
    before = api.finish_run(SPEC)
    lab.set_replies(stream_calls(("book", {"seats": 3})), model="b")
    lab.set_replies(build_json_response({"error": {"message": "Gone."}}, 404), model="c")
    tools = [{"name": "pay"}, BOOK | {"description": "New."}]
    after = api.finish_run(SPEC | {"models": SPEC["models"][:3], "tools": tools, "parallel": True})

    path = f"/runs/{before['id']}/diff/{after['id']}"
    diff = api.get("/api" + path).json()
    assert [change["pointer"] for change in diff["spec"]] == [
        "/models/lab~1d",
        "/tools/book/description",
        "/tools/pay",
    ]
    assert (diff["spec"][1]["before"], diff["spec"][1]["after"]) == ('"Old."', '"New."')
    verdicts = [column["verdict"] for column in diff["columns"]]
    assert verdicts == ["same", "changed", "unanswered", "removed"]
    assert diff["columns"][1]["comparison"]["matrix"]["rows"][0]["pointer"] == "/seats"
    client.force_login(owner)
    assert "tools › book › description" in client.get(path).text


def test_diff_pairs_single_model_runs(api, lab):
    lab.set_replies(stream_calls(("book", {})))
    before, after = (api.finish_run(SPEC | {"models": [model]}) for model in ("lab/a", "lab/b"))
    [column] = api.get(f"/api/runs/{before['id']}/diff/{after['id']}").json()["columns"]
    assert (column["label"], column["verdict"]) == ("a → b", "same")
