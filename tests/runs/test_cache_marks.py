import pytest

from tests.support.fake_provider import stream_text

MARK = {"cache_control": {"type": "ephemeral"}}
QUESTION = {"role": "user", "content": "Go"}


@pytest.mark.parametrize(
    ("message", "expected_notices"),
    [
        ({"role": "system", "content": "Rules."} | MARK, [("unavailable", "/messages")]),
        (
            {"role": "user", "content": [{"type": "text", "text": "Timetable."} | MARK]},
            [("unavailable", "/messages")],
        ),
        ({"role": "system", "content": "Rules."}, []),
    ],
)
def test_omitted_cache_mark_gives_a_notice_also_from_the_stored_spec(
    api, lab, message, expected_notices
):
    lab.set_replies(stream_text("Hi"))
    run = api.finish_run({"models": ["lab/m"], "messages": [message, QUESTION]})
    repeated_run = api.wait_for_run(api.post(f"/api/runs/{run['id']}/again").json())
    for [lane] in (run["lanes"], repeated_run["lanes"]):
        notices = [(notice["code"], notice["pointer"]) for notice in lane["notices"]]
        assert notices == expected_notices
    assert not any(b"cache_control" in request.content for request in lab.requests)
