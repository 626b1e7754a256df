import pytest
from playwright.sync_api import expect

from tests.support.browsers import click_button
from tests.support.compare_page import choose_models, locate_column, run_comparison

pytestmark = pytest.mark.browser


def test_steps_and_rubric_written_on_the_page_are_run_and_judged(page):
    page.goto("/")
    choose_models(page, "demo/hasty")
    page.locator("#prompt").fill("Hello.")
    for prompt in ("Removed.", "Goodbye.", ""):
        click_button(page, "Add a step")
        page.locator(".step textarea").last.fill(prompt)
    click_button(page, "Remove step 2")
    click_button(page, "Options")
    page.get_by_role("tab", name="Conversation").click()
    page.get_by_role("dialog").get_by_label("Step 2").fill('{"rubric": "It is simulated."}')
    click_button(page, "Choose a model")
    page.get_by_role("option", name="demo/hasty").click()
    click_button(page, "Done")
    run_comparison(page)
    expect(locate_column(page, 0).locator(".verdict")).to_have_text("passed (model-judged)")
    expect(page.locator(".judgement").first).to_contain_text("Step 2: Rubric met")
    expect(page.locator(".step textarea").first).to_have_value("Goodbye.")
