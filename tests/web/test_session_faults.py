import shutil
import threading

import pytest
from playwright.sync_api import expect

from tests.support.browsers import CHROMIUM_FLAGS, click_button
from tests.support.fake_provider import HANG, build_json_response, stream_text
from tests.support.samples import build_spec
from tests.support.team import join_workspace

pytestmark = pytest.mark.browser


def test_back_after_sign_out_does_not_show_history(browser, server, provider):
    provider.set_replies(stream_text("Hi"))
    server.finish_run(build_spec(prompt="Confidential merger plan"))
    caching_browser = browser.browser_type.launch(
        executable_path=shutil.which("chromium"),
        args=CHROMIUM_FLAGS,
        ignore_default_args=["--disable-back-forward-cache"],
    )
    page = caching_browser.new_page(base_url=server.url)
    page.request.get(server.sign_in_url, max_redirects=0)
    page.goto("/history")
    expect(page.get_by_text("Confidential merger plan")).to_be_visible()
    page.get_by_role("link", name="Account").click()
    click_button(page, "Sign out")
    page.wait_for_url("**/sign-in")
    page.evaluate("history.go(-2)")
    page.wait_for_url("**/sign-in?next=/history")
    assert "Confidential" not in page.content()
    caching_browser.close()


@pytest.mark.parametrize("is_session_expired", [False, True])
def test_open_tab_still_posts_after_sign_in_link(page, server, provider, is_session_expired):
    provider.set_replies(stream_text("First"), stream_text("Second"))
    page.goto(server.finish_run(build_spec())["url"])
    expect(page.locator(".lane").get_by_text("First", exact=True)).to_be_visible()
    if is_session_expired:
        [name] = (c["name"] for c in page.context.cookies() if c["name"].startswith("sidecall_"))
        page.context.clear_cookies(name=name)
    page.request.get(server.sign_in_url, max_redirects=0)
    page.get_by_label("Follow-up").fill("Again")
    click_button(page, "Send")
    expect(page.locator(".lane").get_by_text("Second")).to_be_visible()


def test_lane_shows_cause_of_retry_delay(page, server, provider):
    provider.set_replies(
        build_json_response({"error": {"message": "Quota exceeded."}}, 429, retry_after="100")
    )
    run = server.start_run(build_spec())
    page.goto(run["url"])
    expect(page.locator(".lane-body")).to_contain_text("after a delay of 100.0 s")
    expect(page.locator(".lane-body")).to_contain_text("Quota exceeded.")
    server.post(f"/api/runs/{run['id']}/cancel")


def test_lane_reports_stall_until_output_resumes(page, server, provider):
    resume_reply = threading.Event()
    provider.set_replies(stream_text("Partial", resume_reply, " output", HANG))
    run = server.start_run(build_spec())
    page.clock.install()
    page.goto(run["url"])
    expect(page.locator(".lane-body")).to_contain_text("Partial")
    page.wait_for_function("new Promise((resolve) => setTimeout(resolve, 200, true))")
    page.clock.fast_forward(60_000)
    expect(page.get_by_text("The provider has sent no output for 6")).to_be_visible()
    resume_reply.set()
    expect(page.locator(".lane-body")).to_contain_text("Partial output")
    expect(page.get_by_text("The provider has sent no output for 6")).to_have_count(0)
    server.post(f"/api/runs/{run['id']}/cancel")


def test_removed_member_sees_sign_out_and_request_is_closed(new_page, start_server, provider):
    server = start_server(provider.to_toml(), env={"SIDECALL_ALLOW_PRIVATE_ADDRESSES": "true"})
    member = join_workspace(server, "member")
    connection = {"dialect": "openai-chat", "base_url": f"{provider.url}/v1"}
    assert member.put("/api/providers/private", json=connection).is_success
    provider.set_replies(stream_text("Partial", HANG))
    run = member.post("/api/runs", json=build_spec("private/m")).json()
    page = new_page(server, signed_in=False)
    cookies = [{"name": k, "value": v, "url": server.url} for k, v in member.cookies.items()]
    page.context.add_cookies(cookies)
    page.goto(run["url"])
    expect(page.locator(".lane-body")).to_contain_text("Partial")
    [account] = server.get("/api/team").json()["members"]
    assert server.http.delete(f"/api/members/{account['id']}").is_success
    expect(page.get_by_text("You are signed out")).to_be_visible()
    expect(page.locator(".lane[aria-busy=true]")).to_have_count(0)
    assert provider.requests[-1].abandoned.wait(10)
    page.faults[:] = [fault for fault in page.faults if "WebSocket" not in fault]


def test_run_deleted_elsewhere_stops_showing_as_running(page, server, provider):
    provider.set_replies(stream_text("Partial", HANG))
    run = server.start_run(build_spec())
    page.goto(run["url"])
    expect(page.locator(".lane-body")).to_contain_text("Partial")
    assert server.http.delete(f"/api/history/{run['id']}").is_success
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.locator(".lane")).to_have_count(0)
