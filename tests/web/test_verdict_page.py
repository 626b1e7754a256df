"""The compare page shows the server's verdicts and alignment."""

from playwright.sync_api import expect

from tests.runs.test_verdict_consistency import BERGEN, INVALID, post_and_wait
from tests.support.compare_page import locate_column, locate_finding
from tests.support.fake_provider import stream_calls, stream_text
from tests.support.samples import OSLO, build_spec


def test_finding_agrees_with_the_streamed_badges_of_a_fork(page, server, provider):
    provider.set_replies(
        stream_calls(INVALID),
        stream_text("Which city?"),
        stream_text("Which city?"),
        stream_calls(OSLO),
    )
    source = server.finish_run(build_spec())
    turn_id = source["lanes"][0]["turns"][0]["id"]
    body = {"turn": turn_id, "models": ["lab/a", "lab/b"], "prompt": "Again."}
    fork = post_and_wait(server, source, "fork", body)
    page.goto(f"/runs/{fork['id']}")
    expect(page.locator(".verdict")).to_have_text(["no call", "no call"])

    page.get_by_role("textbox", name="Follow-up").fill("Oslo.")
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_have_text(["valid", "valid"])
    expect(locate_finding(page)).to_have_text("Both agree: they call get_weather.")


def test_columns_and_matrix_mark_the_same_follow_up_argument(page, server, provider):
    provider.set_replies(
        stream_calls(INVALID), stream_text("Sorry."), stream_calls(OSLO), model="a"
    )
    provider.set_replies(stream_calls(OSLO), stream_calls(BERGEN), model="b")
    provider.set_replies(stream_calls(OSLO), model="c")
    run = server.finish_run(build_spec("lab/a", "lab/b", "lab/c"))
    post_and_wait(server, run, "mend", {"lane": run["lanes"][0]["id"]})
    post_and_wait(server, run, "messages", {"prompt": "Again."})
    page.goto(f"/runs/{run['id']}")

    expect(locate_finding(page)).to_contain_text("b differs at /city in reply to message 2.")
    expect(page.locator(".matrix")).not_to_contain_text("not called")
    expect(page.locator(".matrix .cell.odd")).to_contain_text(["Bergen"])
    expect(page.locator(".argument.odd")).to_have_count(1)
    expect(locate_column(page, 1).locator(".argument.odd")).to_contain_text("Bergen")
