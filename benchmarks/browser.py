"""Measure main-thread tasks of the compare page under load: `python -m benchmarks.browser`.

Tasks are the `RunTask` events of Chromium's trace. Both CPU and wall time are reported, because the
server and the provider share the machine.
"""

import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Browser, Page, sync_playwright

from tests.support.browsers import CHROMIUM_FLAGS
from tests.support.fake_provider import (
    FakeProvider,
    MockResponse,
    encode_call_chunk,
    encode_chunk,
    encode_final_chunk,
)
from tests.support.servers import Server

TOOL = {"name": "save", "parameters": {"type": "object"}}
LONG_TASK_MS = 50
# Lets the page load before the first token arrives, as it has for a user who presses Run.
INITIAL_DELAY_SECONDS = 3.0


class TaskDuration(NamedTuple):
    cpu_ms: float
    wall_ms: float


def build_reply(
    arguments: object, fragment_length: int, interval_seconds: float, word_count: int = 0
) -> MockResponse:
    text = json.dumps(arguments)
    events = [encode_chunk({"content": f"word{number} "}) for number in range(word_count)]
    events.append(encode_call_chunk("save", ""))
    for offset in range(0, len(text), fragment_length):
        fragment = {"index": 0, "function": {"arguments": text[offset : offset + fragment_length]}}
        events.append(encode_chunk({"tool_calls": [fragment]}))
    steps = [step for event in events for step in (event, interval_seconds)]
    return MockResponse([INITIAL_DELAY_SECONDS, *steps, encode_final_chunk("tool_calls")])


def build_rows(row_count: int) -> dict[str, object]:
    return {"rows": [{"id": number, "name": f"item {number}"} for number in range(row_count)]}


LOADS = {
    "8 models, 20 repeats": (
        20,
        build_reply(build_rows(10), fragment_length=4, interval_seconds=0.04, word_count=60),
    ),
    "8 columns, a 1 MB string": (1, build_reply({"text": "one line\n" * 111_111}, 4000, 0.02)),
    "8 columns, a 1 MB list": (
        1,
        build_reply(build_rows(28_500), fragment_length=4000, interval_seconds=0.02),
    ),
}


def parse_main_thread_tasks(trace: bytes) -> list[TaskDuration]:
    events = json.loads(trace)["traceEvents"]
    main_threads = {
        (event["pid"], event["tid"])
        for event in events
        if event["name"] == "thread_name" and event["args"]["name"] == "CrRendererMain"
    }
    return [
        TaskDuration(event.get("tdur", 0) / 1000, event.get("dur", 0) / 1000)
        for event in events
        if event["name"] == "RunTask" and (event["pid"], event["tid"]) in main_threads
    ]


def record_tasks(browser: Browser, page: Page, action: Callable[[], object]) -> list[TaskDuration]:
    browser.start_tracing(page=page, categories=["disabled-by-default-devtools.timeline"])
    action()
    page.locator(".finding .badge").wait_for(timeout=180_000)
    page.locator(".differences").wait_for()
    return parse_main_thread_tasks(browser.stop_tracing())


def measure_page(
    browser: Browser, server: Server, repeats: int
) -> tuple[dict[str, list[TaskDuration]], int]:
    """Return the tasks by phase (streaming, reopened), and the page's DOM element count."""
    page = browser.new_page(base_url=server.url, viewport={"width": 1440, "height": 900})
    page.request.get(server.sign_in_url, max_redirects=0)
    models = [f"lab/model-{number}" for number in range(8)]
    run = server.start_run({"models": models, "prompt": "Go.", "tools": [TOOL], "repeats": repeats})
    page.goto(run["url"])
    page.locator(".lane").first.wait_for()
    streaming_tasks = record_tasks(browser, page, lambda: None)
    reload_tasks = record_tasks(browser, page, page.reload)
    element_count = page.evaluate("document.querySelectorAll('*').length")
    page.close()
    assert {lane["status"] for lane in server.get_run(run)["lanes"]} == {"done"}
    return {"streaming": streaming_tasks, "reopened": reload_tasks}, element_count


def main() -> None:
    provider = FakeProvider()
    with tempfile.TemporaryDirectory() as data_directory, sync_playwright() as playwright:
        server = Server(Path(data_directory))
        try:
            server.write_config(provider.to_toml(max_concurrency=160))
            chromium_path = shutil.which("chromium")
            browser = playwright.chromium.launch(executable_path=chromium_path, args=CHROMIUM_FLAGS)
            print(f"| Load | Longest task, CPU | Wall | Over {LONG_TASK_MS} ms of CPU | Elements |")
            print("|---|---|---|---|---|")
            for name, (repeats, reply) in LOADS.items():
                provider.set_replies(reply)
                phases, element_count = measure_page(browser, server, repeats)
                for phase, tasks in phases.items():
                    cpu_ms, wall_ms = map(max, zip(*tasks, strict=True))
                    long_task_count = sum(task.cpu_ms > LONG_TASK_MS for task in tasks)
                    print(
                        f"| {name}, {phase} | {cpu_ms:.0f} ms | {wall_ms:.0f} ms "
                        f"| {long_task_count} | {element_count:,} |"
                    )
        finally:
            server.stop_process()
            provider.close()


if __name__ == "__main__":
    main()
