"""Chromium, through Playwright."""

import os
import shutil

import pytest

from tests.support.shared_data import skip_or_fail

CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


@pytest.fixture(scope="module")
def browser():
    """Launch Chromium per module, because Playwright's event loop would block async tests."""
    path = shutil.which("chromium")
    if path is None:
        skip_or_fail("chromium is not on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=20_000)
    # That loop also makes Django treat the test as an async context.
    os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
    del os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"]


@pytest.fixture
def new_page(browser):
    """Open a page in a new context. A console error or an external request fails the test.

    A test that expects one removes it from `page.faults`.
    """
    pages = []

    def open_page(server, signed_in=True, **options):
        defaults = {"base_url": server.url, "viewport": {"width": 1440, "height": 900}}
        page = browser.new_context(**defaults | options).new_page()
        page.faults = []
        page.on("pageerror", lambda error: page.faults.append(str(error)))

        def on_console(message):
            # Chromium logs each 4xx response, but rejecting invalid input is expected.
            if message.type == "error" and "status of 4" not in message.text:
                page.faults.append(message.text)

        def on_request(request):
            if not request.url.startswith((server.url, "data:", "blob:", "file:")):
                page.faults.append(f"outside request: {request.url}")

        page.on("console", on_console)
        page.on("request", on_request)
        if signed_in:
            page.request.get(server.sign_in_url, max_redirects=0)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.context.close()
    assert [fault for page in pages for fault in page.faults] == []


@pytest.fixture
def page(new_page, server):
    return new_page(server)
