import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.support.shared_data import ROOT

SCREENSHOT_DIRECTORY = ROOT / "build" / "screens"
VIEWPORTS = [{"width": 1440, "height": 900}, {"width": 390, "height": 844}]
AUDITED = [(1440, "light"), (390, "dark")]
# A shared suite's later failures have the markup of its first, and take axe-core a minute.
REPEATED_SECTIONS = ".snapshot > section.stack ~ section.stack"
MAX_HEIGHT = 2400
HORIZONTAL_OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@pytest.fixture
def check_screen(request):
    """Screenshot a page in each viewport and theme. Overflow or axe violations fail the test."""
    axe, errors = Axe(), []
    state = request.node.name.removeprefix("test_")

    def capture_screenshot(page, name):
        dialog = page.locator("dialog[open], .drawer").count()
        full_page_options = {
            "full_page": True,
            "clip": {"x": 0, "y": 0, "width": 1440, "height": MAX_HEIGHT},
        }
        page.screenshot(
            path=SCREENSHOT_DIRECTORY / f"{name}.png",
            animations="disabled",
            **({} if dialog else full_page_options),
        )
        if pixels := page.evaluate(HORIZONTAL_OVERFLOW):
            errors.append(f"{name}: the page scrolls {pixels} px sideways")

    def audit_accessibility(page, name):
        results = axe.run(page, {"exclude": [[REPEATED_SECTIONS]]}, {"iframes": False})
        for violation in results.response["violations"]:
            selector = violation["nodes"][0]["target"]
            errors.append(f"{name}: {violation['impact']} {violation['id']} at {selector}")

    def check_page(page, name, url=None):
        if url:
            page.goto(url)
        page.wait_for_timeout(400)
        for size in VIEWPORTS:
            page.set_viewport_size(size)
            for theme in ("light", "dark"):
                page.emulate_media(color_scheme=theme)
                screenshot_name = f"{state}/{name}-{size['width']}-{theme}"
                capture_screenshot(page, screenshot_name)
                if (size["width"], theme) in AUDITED:
                    audit_accessibility(page, screenshot_name)
        page.set_viewport_size(VIEWPORTS[0])

    yield check_page
    assert not errors, "\n".join(errors)
