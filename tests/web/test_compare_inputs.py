"""What Run sends from the compare page: required inputs, and a fork's inherited turns."""

import pytest
from playwright.sync_api import expect

from tests.support.browsers import click_button
from tests.support.compare_page import choose_models, open_run, run_comparison
from tests.support.fake_provider import stream_text
from tests.support.samples import build_spec

pytestmark = pytest.mark.browser


def get_last_contents(provider):
    return [message["content"] for message in provider.requests[-1].body["messages"]]


def test_run_requires_a_model_and_a_prompt(page, server, provider):
    provider.set_replies(stream_text("Hi."))
    page.goto(server.finish_run(build_spec())["url"])
    prompt = page.get_by_label("Prompt", exact=True)
    choose_models(page)
    click_button(page, "Run")
    expect(page.get_by_role("alert")).to_have_text("Add a model.")
    choose_models(page, "lab/m")
    prompt.fill("")
    click_button(page, "Run")
    expect(page.get_by_role("alert")).to_have_text("Enter a prompt.")
    assert len(provider.requests) == 1
    prompt.fill("Hello")
    expect(page.get_by_role("alert")).to_have_count(0)
    run_comparison(page)
    assert get_last_contents(provider) == ["Hello"]


def test_run_on_a_fork_sends_inherited_turns_while_checked(page, server, provider):
    provider.set_replies(stream_text("Inherited."), stream_text("New."))
    open_run(page, server, build_spec(prompt="First"))
    click_button(page, "Fork")
    page.get_by_label("Next message").fill("Second")
    click_button(page, "Fork onto 1 model")
    checkbox = page.get_by_label("1 inherited turn")
    expect(checkbox).to_be_checked()
    click_button(page, "System prompt")
    page.get_by_role("textbox", name="System prompt").fill("Be brief.")
    run_comparison(page)
    assert get_last_contents(provider) == ["Be brief.", "First", "Inherited.", "Second"]

    fork_url = page.url
    page.reload()
    checkbox.uncheck()
    run_comparison(page)
    assert get_last_contents(provider) == ["Be brief.", "First"]
    expect(checkbox).to_have_count(0)

    page.goto(fork_url)
    page.get_by_label("Prompt", exact=True).fill("Other")
    expect(page.get_by_text("Run starts a new conversation")).to_be_visible()
    run_comparison(page)
    assert get_last_contents(provider) == ["Be brief.", "Other"]
