"""The composer's history editor and attachments, and their display on run and shared pages."""

import base64
import json

import pytest
from playwright.sync_api import expect

from tests.support.browsers import click_button
from tests.support.compare_page import run_comparison
from tests.support.fake_provider import stream_text
from tests.support.samples import build_spec

pytestmark = pytest.mark.browser

PNG_DATA = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9Q"
    "DwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
IMAGE_PART = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG_DATA}"}}
DISPATCH_FILE = """(element, [eventType, data]) => {
  const transfer = new DataTransfer();
  const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
  transfer.items.add(new File([bytes], "photo.png", {type: "image/png"}));
  const init = {bubbles: true, cancelable: true, clipboardData: transfer, dataTransfer: transfer};
  element.dispatchEvent(new (eventType === "paste" ? ClipboardEvent : DragEvent)(eventType, init));
}"""


@pytest.fixture
def prompt(page, server, provider):
    provider.set_replies(stream_text("Hi."))
    page.goto(server.finish_run(build_spec(prompt="Next"))["url"])
    return page.get_by_label("Prompt", exact=True)


def get_sent_messages(provider):
    return provider.requests[-1].body["messages"]


def attach_file(page, name, media_type, content):
    with page.expect_file_chooser() as chooser:
        click_button(page, "Attach an image or a PDF")
    chooser.value.set_files({"name": name, "mimeType": media_type, "buffer": content})


def test_history_is_edited_reordered_and_restored(page, provider, prompt):
    click_button(page, "Options")
    page.get_by_role("tab", name="Turns").click()
    click_button(page, "Add earlier messages")
    page.get_by_label("User message").fill("Oslo?")
    click_button(page, "Assistant")
    expect(page.get_by_label("Assistant message")).to_be_focused()
    click_button(page, "Tool call")
    page.get_by_label("Tool name").fill("get_weather")
    page.get_by_label("Arguments").fill('{"city": "Oslo"}')
    page.get_by_label("Result", exact=True).fill("4 degrees")
    page.get_by_label("Move up").last.click()
    expect(page.get_by_label("Message 1")).to_contain_text("Assistant")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Move down").last).to_be_focused()
    page.get_by_label("Delete the message").last.click()
    expect(page.get_by_label("Arguments")).to_have_count(0)
    click_button(page, "Undo")
    page.get_by_label("User message").evaluate(DISPATCH_FILE, ["drop", PNG_DATA])
    expect(page.get_by_alt_text("Attached image")).to_be_visible()
    run_comparison(page)
    user, assistant, result, last = get_sent_messages(provider)
    assert user["content"] == [{"type": "text", "text": "Oslo?"}, IMAGE_PART]
    [call] = assistant["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"city": "Oslo"}
    assert (result["tool_call_id"], result["content"]) == (call["id"], "4 degrees")
    assert last["content"] == "Next"


def test_pasted_vendor_history_is_converted(page, prompt):
    call = {"functionCall": {"name": "get_weather", "args": {"city": "Oslo"}}}
    result = {"functionResponse": {"name": "get_weather", "response": {"output": [4]}}}
    history = [{"role": "model", "parts": [call]}, {"role": "user", "parts": [result]}]
    prompt.fill(json.dumps(history))
    click_button(page, "Use it as the history")
    expect(page.get_by_label("Result", exact=True)).to_have_value("[4]")
    expect(prompt).to_have_value("")
    click_button(page, "JSON")
    page.get_by_label("A list of messages").fill('[{"role": "robot"}]')
    click_button(page, "Apply")
    expect(page.get_by_role("dialog")).to_contain_text("Unknown role")
    page.get_by_label("A list of messages").fill('[{"role": "user", "parts": [{"text": "Hei"}]}]')
    click_button(page, "Apply")
    expect(page.get_by_label("User message")).to_have_value("Hei")


def test_prompt_attachments_are_limited_and_survive_a_reload(
    page, provider, prompt, new_page, server
):
    attach_file(page, "notes.zip", "application/zip", b"PK")
    expect(page.get_by_role("alert")).to_contain_text("is not a PNG")
    content = b"%PDF-1.4\n" + bytes(4_500_000)  # exceeds the Web Storage quota in base64
    attach_file(page, "ticket.pdf", "application/pdf", content)
    expect(page.get_by_label("Remove ticket.pdf")).to_be_visible()
    attach_file(page, "second.pdf", "application/pdf", bytes(600_000))
    expect(page.get_by_role("alert")).to_contain_text("The limit is 5 MB")
    prompt.evaluate(DISPATCH_FILE, ["paste", PNG_DATA])
    expect(page.get_by_alt_text("Attached image")).to_be_visible()
    page.reload()
    run_comparison(page)
    file_data = f"data:application/pdf;base64,{base64.b64encode(content).decode()}"
    file_part = {"type": "file", "file": {"filename": "ticket.pdf", "file_data": file_data}}
    expected = [file_part, IMAGE_PART, {"type": "text", "text": "Next"}]
    assert get_sent_messages(provider) == [{"role": "user", "content": expected}]

    other_page = new_page(server)
    other_page.goto(page.url)
    expect(other_page.get_by_label("Prompt", exact=True)).to_have_value("Next")
    expect(other_page.get_by_label("Remove ticket.pdf")).to_be_visible()


def test_run_and_shared_pages_show_attachments_without_fetching(page, server, provider):
    provider.set_replies(stream_text("Hi."))
    remote_url = f"{provider.url}/remote.png"
    file = {"filename": "<b>ticket.pdf", "file_data": "data:application/pdf;base64,JVBERi0xLjQK"}
    remote_part = {"type": "image_url", "image_url": {"url": remote_url}}
    content = [IMAGE_PART, remote_part, {"type": "file", "file": file}]
    run = server.finish_run(build_spec(messages=[{"role": "user", "content": content}]))
    shared_url = server.post(f"/api/runs/{run['id']}/share", {}).json()["url"]
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    # A shared link redacts the address of a provider.
    for url, expected_text in ((run["url"], "/remote.png"), (shared_url, "[address]")):
        page.goto(url)
        expect(page.locator("main img")).to_have_js_property("naturalWidth", 1)
        expect(page.get_by_text(expected_text).first).to_be_visible()
        expect(page.get_by_text("<b>ticket.pdf").first).to_be_visible()
    assert remote_url not in requested_urls
    with page.expect_download() as download:
        page.get_by_text("<b>ticket.pdf").first.click()
    assert download.value.path().read_bytes() == b"%PDF-1.4\n"
