import json
import re
import threading

import pytest
from playwright.sync_api import expect

from tests.support.compare_page import (
    build_weather_server_toml,
    choose_models,
    import_weather_tool,
    locate_column,
    locate_finding,
    open_run,
    paste_tools,
    run_comparison,
    set_options,
)
from tests.support.fake_provider import (
    HANG,
    MockResponse,
    build_json_response,
    encode_call_chunk,
    encode_chunk,
    encode_final_chunk,
    stream_calls,
    stream_text,
)
from tests.support.samples import OSLO, WEATHER, build_spec

pytestmark = pytest.mark.browser

MAX_INT64 = 2**63 - 1


def locate_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def test_first_visit_runs_demo_models_until_provider_is_configured(
    start_server, new_page, provider
):
    server = start_server()
    page = new_page(server)
    page.goto("/")
    expect(locate_finding(page)).to_contain_text("3 of 4 agree")
    expect(page.locator(".lane").get_by_text("simulated").first).to_be_visible()
    expect(page.get_by_role("link", name="Paste a key")).to_be_visible()

    server.write_config(provider.to_toml(models=["real"]))
    page.goto("/")
    expect(page.locator(".chip.model")).to_have_text(["lab/real"])
    assert provider.requests == []


def test_compare_page_composes_runs_and_shows_details(page, provider):
    provider.set_replies(stream_calls(OSLO), model="a")
    provider.set_replies(
        stream_calls(("get_weather", {"city": "Oslo", "day": "next tuesday"})), model="b"
    )
    page.goto("/")
    paste_tools(page, '[\n  {"name": "get_weather",\n   "parameters": {"type": "object",}}\n]')
    expect(page.locator(".tools [role=alert]")).to_contain_text(re.compile("line 3", re.I))
    expect(page.locator(".cm-lint-marker-error")).to_have_count(1)

    choose_models(page, "lab/a", "lab/b")
    paste_tools(page, {"tools": [{"type": "function", "function": WEATHER | {"name": "a b"}}]})
    expect(page.locator(".cm-lintRange-warning")).to_have_text('"name"')
    locate_button(page, "Check all providers").click()
    expect(page.get_by_role("dialog")).to_contain_text("would reject this request")
    page.keyboard.press("Escape")

    paste_tools(page, [{"type": "function", "function": WEATHER}])
    expect(page.locator(".cm-lintRange")).to_have_count(0)
    expect(page.locator(".tools .status")).to_contain_text("OpenAI")
    page.get_by_label("Prompt", exact=True).fill("Погода в Осло?")
    set_options(page, "Advanced", Seed=str(MAX_INT64))
    locate_button(page, "lab/b").click()
    page.get_by_label("Label").fill("warm")
    page.get_by_label("Temperature").fill("0.5")
    locate_button(page, "Done").click()
    page.reload()
    run_comparison(page)

    [default_body], [warm] = provider.list_bodies("a"), provider.list_bodies("b")
    assert (default_body["seed"], default_body.get("temperature"), warm["temperature"]) == (
        MAX_INT64,
        None,
        0.5,
    )
    assert default_body["messages"][-1]["content"] == "Погода в Осло?"
    expect(locate_finding(page)).to_contain_text("warm differs at /day")
    expect(page.locator(".verdict")).to_have_text(["valid", "invalid"])
    expect(locate_column(page, 1).locator(".argument.invalid")).to_contain_text("not a valid date")
    expect(locate_column(page, 0).locator(".lane-foot")).to_contain_text("61 in, 17 out")
    expect(page.locator(".matrix tbody tr").first).to_contain_text("/day")

    for key in "jjd":
        page.keyboard.press(key)
    drawer = page.get_by_role("complementary", name="Details of warm")
    expect(drawer).to_contain_text(f'"seed": {MAX_INT64}')
    page.get_by_role("tab", name="Raw reply").click()
    expect(drawer).to_contain_text("data: [DONE]")
    page.keyboard.press("Escape")

    expect(page.get_by_text("stale")).to_have_count(0)
    page.get_by_label("Prompt", exact=True).fill("And tomorrow?")
    page.reload()
    expect(page.get_by_text("stale")).to_have_count(2)
    expect(page.get_by_label("Prompt", exact=True)).to_have_value("And tomorrow?")


def test_stream_is_exact_after_reload_reconnect_and_second_tab(page, server, provider):
    resume_events = [threading.Event() for _ in range(3)]
    words = [[f"{part}.{number} " for number in range(25)] for part in range(4)]
    chunks = [
        chunk_item
        for event, part in zip([0, *resume_events], words, strict=True)
        for chunk_item in (event, *(item for word in part for item in (word, 0.004)))
    ]
    provider.set_replies(stream_text(*chunks))
    page.add_init_script(
        """window.sockets = [];
        window.WebSocket = class extends WebSocket {
          constructor(url) { super(url); sockets.push(this); }
        }"""
    )

    def expect_parts(tab, count):
        text = "".join(word for part in words[:count] for word in part)
        expect(tab.locator(".lane .plain")).to_have_text(text)

    open_run(page, server, build_spec())
    expect_parts(page, 1)
    resume_events[0].set()
    page.evaluate("sockets[0].close()")
    expect_parts(page, 2)
    resume_events[1].set()
    page.reload()
    second = page.context.new_page()
    second.goto(page.url)
    expect_parts(second, 3)
    resume_events[2].set()
    for tab in (page, second):
        expect(locate_finding(tab)).to_be_visible()
        expect_parts(tab, 4)


def test_column_streams_arguments_then_stops_and_retries(page, server, provider):
    partial_arguments = f'{{"id": {MAX_INT64}, "price": 1.50, "to": {{"city": "مط\\u0627'
    provider.set_replies(
        MockResponse([encode_call_chunk("get_weather", partial_arguments), HANG]),
        stream_calls(OSLO),
        model="slow",
    )
    provider.set_replies(
        build_json_response({"error": {"message": "Wrong key."}}, 401), model="locked"
    )
    open_run(page, server, build_spec("lab/slow", "lab/locked"))
    values = locate_column(page, 0).locator(".value")
    expect(values).to_have_text([str(MAX_INT64), "1.50", "", "مطا"])
    expect(locate_column(page, 1)).to_contain_text("Wrong key.")
    expect(locate_column(page, 1).get_by_role("link", name="Open Providers")).to_be_visible()

    locate_button(page, "Stop this column").click()
    expect(locate_column(page, 0).locator(".call-state")).to_have_text("unfinished")
    expect(values).to_have_count(4)
    locate_button(locate_column(page, 0), "Retry").click()
    expect(values).to_have_text(["Oslo"])
    assert len(provider.list_bodies("locked")) == 1


def test_page_reconnects_after_crash_and_omits_unknown_metrics(start_server, new_page, provider):
    provider.set_replies(stream_text("Half a ", HANG), stream_text("Whole."))
    server = start_server(provider.to_toml())
    page = new_page(server)
    open_run(page, server, build_spec())
    expect(page.locator(".lane")).to_contain_text("Half a")
    server.stop_process()
    expect(page.get_by_text("The connection is lost")).to_be_visible()
    server.start_process()
    expect(page.locator(".verdict")).to_have_text("interrupted")
    assert not re.search(r"\$0|\b0 (in|ms)", page.inner_text(".lane"))
    locate_button(page, "Retry").click()
    expect(page.locator(".lane .plain")).to_have_text("Whole.")
    page.faults[:] = [fault for fault in page.faults if "ERR_CONNECTION" not in fault]


def test_markup_stays_text_in_every_field(page, server, provider):
    markup = "<img src=x onerror=document.title=1>"
    markdown = f"**bold** {markup} ![i]({provider.url}/i.png) [l](javascript:document.title=1)"
    text_chunks = [encode_chunk({"reasoning_content": markup}), encode_chunk({"content": markdown})]
    provider.set_replies(
        MockResponse(
            [
                *text_chunks,
                encode_call_chunk(markup, {markup: markup}),
                encode_final_chunk("tool_calls"),
            ]
        ),
        model="a",
    )
    provider.set_replies(build_json_response({"error": {"message": markup}}, 400), model="b")
    provider.set_replies(stream_text("Nothing."), model="c")
    tool = {"name": markup, "description": markup, "parameters": {"required": [markup + "!"]}}
    models = [{"model": "lab/a", "label": markup}, "lab/b", "lab/c"]
    open_run(
        page, server, build_spec(*models, tools=[tool], prompt=markup, system=markup, title=markup)
    )
    expect(locate_finding(page)).to_be_visible()
    expect(page.locator(".prose strong")).to_have_text("bold")
    page.get_by_text("Reasoning").click()
    for selector in ("h3", ".prose", ".reasoning", ".call-name", ".key", ".value", ".problem"):
        expect(locate_column(page, 0).locator(selector)).to_contain_text(markup)
    expect(locate_column(page, 1).locator(".alert")).to_contain_text(markup)

    locate_button(locate_column(page, 0), "Details").click()
    for tab in ("Notices", "Schema diff", "Request", "Raw reply", "Behaviours", "Arguments"):
        page.get_by_role("tab", name=tab).dispatch_event("click")
        expect(page.get_by_role("tabpanel", name=tab)).to_contain_text(
            re.compile("<img|alias|name")
        )
        assert page.locator("#app :is(img, script, [href^=javascript])").count() == 0
    assert page.title().startswith(markup)


def test_page_supports_results_validation_retry_follow_up_and_fork(page, server, provider):
    provider.set_replies(stream_calls(OSLO), stream_text("It is 4."), stream_text("Yes, a coat."))
    provider.set_replies(
        stream_calls(("get_weather", {"city": 7})),
        stream_calls(OSLO),
        stream_text("Cold."),
        model="b",
    )
    provider.set_replies(stream_text("Forked."), model="c")
    first = open_run(page, server, build_spec("lab/a", "lab/b"), "#c1-t0-k0/city")
    expect(page.locator("[data-targeted]")).to_contain_text("7")
    locate_button(page, "Retry with validation errors").click()
    expect(page.locator(".verdict")).to_have_text(["valid", "fixed"])

    locate_button(locate_column(page, 0), "Type a result").click()
    page.get_by_role("textbox", name="Result").fill(f'{{"id": {MAX_INT64}}}')
    image = {"name": "map.png", "mimeType": "image/png", "buffer": b"png"}
    page.get_by_label("Images").set_input_files(image)
    locate_button(page, "Send the result").click()
    expect(locate_column(page, 0)).to_contain_text("It is 4.")
    expect(locate_column(page, 1)).to_contain_text("Cold.")
    sent = json.dumps(provider.list_bodies("a")[1]["messages"])
    assert str(MAX_INT64) in sent and "data:image/png;base64,cG5n" in sent

    expect(locate_finding(page)).to_be_visible()
    page.get_by_label("Follow-up").fill("A coat?")
    page.keyboard.press("Enter")
    expect(locate_column(page, 0)).to_contain_text("Yes, a coat.")

    locate_button(locate_column(page, 0), "Fork").click()
    dialog = page.get_by_role("dialog", name="Fork a")
    dialog.get_by_label("From").select_option(index=1)
    locate_button(dialog, "Remove lab/a").click()
    locate_button(dialog, "Add a model").click()
    page.get_by_role("combobox", name="Search models").fill("lab/c")
    page.keyboard.press("Enter")
    locate_button(dialog, "Fork onto 1 model").click()
    expect(page.locator(".lane")).to_contain_text(["Forked."])
    assert first["id"] not in page.url
    assert (
        provider.list_bodies("c")[0]["messages"][2:] == provider.list_bodies("a")[1]["messages"][2:]
    )


def test_mcp_call_waits_for_approval(page, server, provider, tmp_path):
    calls_file = tmp_path / "calls"
    server.write_config(provider.to_toml(models=["a", "b"]) + build_weather_server_toml(calls_file))
    provider.set_replies(
        lambda request: (
            stream_text("Done.") if len(request.body["messages"]) > 1 else stream_calls(OSLO)
        )
    )
    page.goto("/")
    import_weather_tool(page)
    run_comparison(page)
    assert not calls_file.exists()
    locate_button(page, "Approve on weather").first.click()
    expect(page.locator(".result")).to_contain_text(['"celsius": 4'] * 2)
    assert calls_file.read_text() == "Oslo\n"


def test_columns_of_same_model_show_differing_settings(page, server, provider):
    provider.set_replies(stream_calls(OSLO))
    columns = [
        {"model": "lab/a", "temperature": temperature, "seed": 1} for temperature in (0, 0.7)
    ]
    open_run(page, server, build_spec(*columns, "lab/a", {"model": "lab/b", "temperature": 1}))
    notes = ["Temperature: 0, Seed: 1", "Temperature: 0.7, Seed: 1"]
    expect(page.locator(".lane-head .note")).to_have_text(notes)


def test_repeats_show_which_attempts_differ_and_how(page, server, provider):
    provider.set_replies(
        stream_calls(OSLO), stream_calls(("get_weather", {"city": "Bergen"})), stream_calls(OSLO)
    )
    open_run(page, server, build_spec(repeats=3))
    expect(page.get_by_role("button", name="valid, but differs")).to_have_count(1)
    expect(page.locator(".behaviour code")).to_have_text(['/city "Oslo"', '/city "Bergen"'])


def test_leaked_call_button_applies_text_format(page, server, provider):
    leak = '<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>'
    provider.set_replies(stream_text(leak))
    open_run(page, server, build_spec("lab/a", "demo/hasty"))
    locate_button(page, "Read it as hermes").click()
    expect(page.locator(".verdict")).to_have_text(["valid"])
    expect(page.locator(".chip.model")).to_contain_text(["1 setting", "demo/hasty"])


def test_pasted_request_keeps_history_and_large_run_needs_confirmation(page, provider):
    provider.set_replies(*[stream_calls(OSLO)] * 15, stream_text("No."))
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    messages = [*history, {"role": "user", "content": "Oslo?"}]
    tools = [{"type": "function", "function": WEATHER}]
    page.goto("/")
    choose_models(page, "lab/a")
    paste_tools(page, {"model": "x", "messages": messages, "tools": tools})
    expect(page.get_by_label("Prompt", exact=True)).to_have_value("Oslo?")
    set_options(page, Repeats="20")
    set_options(page, "Turns", **{"Expected calls": '[{"name": "get_weather"'})
    page.keyboard.press("Control+Enter")
    expect(page.locator(".alert.error")).to_contain_text("“Expected calls” is not valid JSON")
    set_options(page, "Turns", **{"Expected calls": '[{"name": "get_weather"}]'})
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("dialog")).to_contain_text("No price is known for lab/a")
    assert provider.requests == []

    locate_button(page, "Send 20 requests").click()
    expect(page.locator(".behaviour").first).to_contain_text("15 of 20 53% to 89%")
    assert provider.list_bodies("a")[0]["messages"] == messages
    page.get_by_role("button", name=re.compile(r"Attempt \d+: failed")).last.click()
    expect(page.locator(".lane")).to_contain_text("Not what was expected")


def test_captured_request_opens_with_default_models(page, server, provider):
    server.write_config(provider.to_toml(models=["usual"]))
    provider.set_replies(stream_calls(OSLO))
    body = {
        "model": "lab/live",
        "messages": [{"role": "user", "content": "What is the weather in Oslo?"}],
        "tools": [{"type": "function", "function": WEATHER | {"description": "The app's own."}}],
    }
    server.http.post("/v1/chat/completions", json=body).raise_for_status()
    page.goto("/history?kind=capture")
    page.locator(".entry").first.get_by_role("link", name="Compare").click()
    expect(page.locator(".chip.model")).to_have_text(["lab/live", "lab/usual"])
    # An example has this prompt too, with other tools.
    expect(page.locator(".examples [aria-pressed=true]")).to_have_count(0)


def test_column_explains_long_wait_and_context_overflow(page, server, provider):
    provider.set_replies(stream_text(HANG), model="slow")
    provider.set_replies(
        build_json_response({"error": "prompt is too long: 9 > 8"}, 400), model="small"
    )
    page.clock.install()
    open_run(page, server, build_spec("lab/slow", "lab/small"))
    expect(locate_column(page, 1)).to_contain_text("do not fit the model's context")
    page.clock.fast_forward(600_000)
    expect(locate_column(page, 0)).to_contain_text(re.compile(r"Still waiting, after 6\d\d s"))
    page.wait_for_timeout(5000)
    page.reload()  # the count goes on from the server's time, though this clock is now far ahead
    locate_column(page, 0).wait_for()
    assert re.search(r"Still waiting, after \d\d? s", locate_column(page, 0).inner_text())
    locate_button(page, "Stop all").click()
    expect(locate_column(page, 0)).not_to_contain_text("Still waiting")


def test_more_context_button_raises_ollama_num_ctx(page, server, provider):
    def respond_as_ollama(request):
        if request.body["options"].get("num_ctx", 4096) < 20_000:
            return build_json_response(
                {"error": "the input length exceeds the context length"}, 400
            )
        return build_json_response({"message": {"content": "Hello"}, "done": True})

    server.write_config(provider.to_toml(dialect="ollama"))
    provider.set_replies(respond_as_ollama)
    tools = [WEATHER | {"name": f"t{n}", "description": "word " * 500} for n in range(30)]
    body = build_spec("lab/a", "lab/b", "demo/hasty", tools=tools, raw={"options": {"top_k": 3}})
    open_run(page, server, body)
    expect(locate_finding(page)).to_be_visible()
    locate_button(page, "Run with more context").first.click()
    expect(page.locator(".verdict")).to_have_text(["no call"] * 2)
    assert provider.list_bodies("b")[-1]["options"] == {"top_k": 3, "num_ctx": 32768}
    expect(page.locator(".chip.model")).to_contain_text(["1 setting", "1 setting", "demo/hasty"])


def test_server_side_prompt_truncation_shows_warning(page, server, provider):
    for model, tokens in (("cut", 4096), ("whole", 4095), ("short", 1024)):
        last = encode_chunk(
            finish="tool_calls", usage={"prompt_tokens": tokens, "completion_tokens": 9}
        )
        provider.set_replies(
            MockResponse([0.3, encode_call_chunk("get_weather", {}), last]), model=model
        )
    open_run(page, server, build_spec("lab/cut", "lab/whole", "lab/short"))
    expect(locate_column(page, 0)).to_contain_text("exactly 4,096 input tokens")
    expect(page.get_by_role("button", name="Why did this happen?")).to_have_count(2)
    expect(page.locator(".lane .alert.warning")).to_have_count(1)


def test_deny_and_continue_buttons_resume_lane(page, server, provider, tmp_path):
    calls_file = tmp_path / "calls"
    server.write_config(provider.to_toml() + build_weather_server_toml(calls_file))
    provider.set_replies(
        stream_calls(OSLO),
        stream_text("Then I cannot."),
        stream_calls(OSLO),
        stream_text("It is 4."),
    )
    open_run(page, server, build_spec(mcp=[{"server": "weather", "tools": ["get_weather"]}]))
    locate_button(page, "Deny").click()
    expect(locate_column(page, 0)).to_contain_text("Then I cannot.")
    assert "denied" in provider.requests[1].body["messages"][-1]["content"]
    assert not calls_file.exists()

    open_run(page, server, build_spec(max_turns=1, results={"get_weather": {"result": 4}}))
    locate_button(page, "Continue").click()
    expect(locate_column(page, 0)).to_contain_text("It is 4.")


def test_mobile_viewport_shows_every_link_and_tab(new_page, server, provider):
    provider.set_replies(stream_calls(OSLO))
    page = new_page(server, viewport={"width": 390, "height": 844})
    open_run(page, server, build_spec())
    for link in page.get_by_role("navigation", name="Main").get_by_role("link").all():
        expect(link).to_be_in_viewport(ratio=1)
    locate_button(page, "Details").click()
    expect(page.get_by_role("tab", name="Code")).to_be_in_viewport(ratio=1)


def test_agreement_on_invalid_call_shows_failure_icon(page, server, provider):
    provider.set_replies(stream_calls(("get_weather", {"city": 7})))
    open_run(page, server, build_spec("lab/a", "lab/b"))
    expect(locate_finding(page)).to_contain_text("agree")
    expect(locate_finding(page).locator(".icon")).to_have_class("icon icon-x")
