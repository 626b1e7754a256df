"""A diff lists every difference between two runs' requests, and pairs the right columns."""

import pytest

from tests.support.fake_provider import stream_calls, stream_text

BOOK = {"name": "book", "parameters": {"type": "object"}}
SPEC = {"models": ["lab/m1"], "prompt": "Book.", "tools": [BOOK]}


def get_diff(api, before, after):
    return api.get(f"/api/runs/{before['id']}/diff/{after['id']}").json()


def get_changes(api, before, after):
    return [tuple(change.values()) for change in get_diff(api, before, after)["spec"]]


def finish_with_follow_up(api, prompt):
    run = api.finish_run(SPEC)
    api.post(f"/api/runs/{run['id']}/messages", {"prompt": prompt})
    return api.wait_for_run(run)


def test_diff_lists_different_follow_ups(api, lab):
    lab.set_replies(stream_text("Done."))
    oslo, rome = (finish_with_follow_up(api, city) for city in ("Oslo", "Rome"))
    assert get_changes(api, oslo, rome) == [("/follow_ups/1", '"Oslo"', '"Rome"')]
    assert get_changes(api, api.finish_run(SPEC), rome) == [("/follow_ups/1", None, '"Rome"')]
    assert get_changes(api, oslo, finish_with_follow_up(api, "Oslo")) == []


def test_diff_lists_different_inherited_turns(api, lab):
    forks = []
    for text in ("Window seat.", "Aisle seat."):
        lab.set_replies(stream_text(text))
        run = api.finish_run(SPEC)
        body = {"turn": run["lanes"][0]["turns"][0]["id"], "prompt": "Why?"}
        forks.append(api.wait_for_run(api.post(f"/api/runs/{run['id']}/fork", body).json()))
    expected = [("/inherited_turns/1/text", '"Window seat."', '"Aisle seat."')]
    assert get_changes(api, *forks) == expected


def test_diff_lists_different_results_of_the_same_call(api, lab):
    runs = []
    for result in ("booked", "sold out"):
        lab.set_replies(stream_calls(("book", {})), stream_text("Done."))
        run = api.finish_run(SPEC)
        body = {"lane": run["lanes"][0]["id"], "call": "call_0", "result": result}
        api.post(f"/api/runs/{run['id']}/results", body)
        runs.append(api.wait_for_run(run))
    assert get_changes(api, *runs) == [("/tool_results/book({})", '["booked"]', '["sold out"]')]


def test_diff_lists_reordered_tools(api, lab):
    lab.set_replies(stream_text("Done."))
    tools = [BOOK, {"name": "pay"}]
    runs = [api.finish_run(SPEC | {"tools": order}) for order in (tools, tools[::-1])]
    assert get_changes(api, *runs) == [("/tool_order", '["book","pay"]', '["pay","book"]')]


@pytest.mark.parametrize(
    ("models", "expected_columns", "expected_pointer"),
    [
        (["lab/m1", "lab2/m1"], [("lab/m1", "same"), ("lab2/m1", "added")], "/models/lab2~1m1"),
        (["lab2/m1", "lab/m1"], [("lab/m1", "same"), ("lab2/m1", "added")], "/models/lab2~1m1"),
        (
            [{"model": "lab/m1", "strict": True}, "lab/m1"],
            [("m1 (2)", "same"), ("m1", "added")],
            "/models/lab~1m1 (2)",
        ),
    ],
)
def test_diff_pairs_columns_whose_labels_changed(
    api, lab, configure, models, expected_columns, expected_pointer
):
    configure(lab.to_toml() + lab.to_toml("lab2"))
    lab.set_replies(stream_text("Done."))
    diff = get_diff(api, api.finish_run(SPEC), api.finish_run(SPEC | {"models": models}))
    assert [(column["label"], column["verdict"]) for column in diff["columns"]] == expected_columns
    assert [change["pointer"] for change in diff["spec"]] == [expected_pointer]


def test_diff_and_toolset_count_omitted_changes(api, lab, client, owner):
    lab.set_replies(stream_text("Done."))
    versions = [
        [BOOK | {"parameters": {"properties": {f"p{n}": {"type": kind} for n in range(230)}}}]
        for kind in ("string", "integer")
    ]
    before, after = (api.finish_run(SPEC | {"tools": tools}) for tools in versions)
    diff = get_diff(api, before, after)
    assert (len(diff["spec"]), diff["spec_omitted"]) == (200, 30)
    for tools in versions:
        toolset = api.post("/api/toolsets", {"name": "Booking", "tools": tools}).json()
    client.force_login(owner)
    for path in (f"/runs/{before['id']}/diff/{after['id']}", f"/toolsets/{toolset['id']}/2"):
        assert "30 more changes are not listed" in client.get(path).text
