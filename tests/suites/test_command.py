import json
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from tests.support.compare_page import build_weather_server_toml
from tests.support.fake_provider import HANG, MockResponse, stream_calls, stream_text
from tests.support.samples import OSLO
from tests.support.servers import SIDECALL, build_environment, run_sidecall, wait_until
from tests.support.suite_samples import (
    SUITE,
    build_city_suite,
    configure_replies,
    get_prompt,
    reply_correctly,
)
from workspace import library
from workspace.common import documents


@pytest.fixture
def configured_directory(data_dir, provider):
    (data_dir / "providers.toml").write_text(provider.to_toml())
    configure_replies(provider)
    return data_dir


def test_command_exit_code_json_and_junit_reflect_pass_rate(configured_directory):
    (suite := configured_directory / "s.yaml").write_text(SUITE)
    failing_run = run_sidecall(
        configured_directory,
        "test",
        suite,
        "--json",
        "--junit",
        configured_directory / "out/junit.xml",
    )
    results = [
        (entry["case"], entry["model"], entry["passed"])
        for entry in json.loads(failing_run.stdout)["results"]
    ]
    assert failing_run.returncode == 1 and len(results) == 4
    assert [result for result in results if not result[2]] == [("lima", "lab/poor", False)]
    [failed] = ElementTree.parse(configured_directory / "out/junit.xml").findall(
        ".//testcase[failure]"
    )
    assert (failed.get("name"), failed.get("classname")) == ("lima", "lab/poor")

    repeated = run_sidecall(configured_directory, "test", suite, "--repeats", "3").stdout
    assert 'got "Oslo".  (3 times)' in repeated

    (earlier := configured_directory / "earlier.json").write_text(failing_run.stdout)
    passing_run = run_sidecall(
        configured_directory, "test", suite, "--pass-rate", "0.5", "--compare", earlier
    )
    assert passing_run.returncode == 0
    assert (
        "FAILED  lima  [lab/poor]  weather /city" in passing_run.stdout
        and "Nothing changed" in passing_run.stdout
    )


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_resume_after_signal_skips_finished_attempts(configured_directory, provider, signal_number):
    (suite := configured_directory / "s.yaml").write_text(build_city_suite(5))
    provider.set_replies(
        lambda request: (
            MockResponse([HANG]) if get_prompt(request) == "c3" else reply_correctly(request)
        ),
        model="good",
    )
    arguments = [*SIDECALL, "test", suite, "--model", "lab/good", "--concurrency", "1"]
    with subprocess.Popen(
        arguments, env=build_environment(configured_directory), stderr=subprocess.PIPE
    ) as process:
        try:
            result_id = process.stderr.readline().split()[1].decode()
            wait_until(lambda: len(provider.requests) == 4, 60)
        finally:
            process.send_signal(signal_number)
        stderr = process.stderr.read()
    assert process.returncode in (130, -signal.SIGKILL), stderr.decode()
    configure_replies(provider)
    assert run_sidecall(configured_directory, "test", "--resume", result_id).returncode == 0
    assert [get_prompt(request) for request in provider.requests] == [
        "c0",
        "c1",
        "c2",
        "c3",
        "c3",
        "c4",
    ]


async def test_library_run_works_inside_event_loop(configured_directory, monkeypatch):
    monkeypatch.setenv("SIDECALL_DATA_DIR", str(configured_directory))
    monkeypatch.delenv("SIDECALL_DATABASE_URL", raising=False)
    suite = documents.load_document(SUITE)
    spec = {"models": suite["models"], "tools": suite["tools"]} | suite["cases"][1]
    with pytest.raises(library.BadInput, match="/name: unknown field"):
        library.run(spec)
    del spec["name"]
    run = library.run(spec)
    assert run.lanes[0].calls[0].arguments == {"city": "Lima"}
    assert run.failures == ['poor: weather /city: expected "Lima", got "Oslo".']


def test_command_executes_mcp_calls_only_with_run_tools(data_dir, provider, tmp_path):
    def build_reply(request):
        last = request.body["messages"][-1]
        return stream_text(last["content"]) if last["role"] == "tool" else stream_calls(OSLO)

    provider.set_replies(build_reply)
    call_log = tmp_path / "calls"
    (data_dir / "providers.toml").write_text(
        provider.to_toml() + build_weather_server_toml(call_log)
    )
    expect = {"calls": [{"name": "get_weather"}], "text": {"$contains": "4"}}
    suite = {"models": ["lab/a"], "mcp": [{"server": "weather", "tools": ["get_weather"]}]}
    (file := tmp_path / "s.json").write_text(
        json.dumps(suite | {"cases": [{"prompt": "Oslo?", "expect": expect}]})
    )
    assert (run_sidecall(data_dir, "test", file).returncode, call_log.exists()) == (1, False)
    assert run_sidecall(data_dir, "test", file, "--run-tools").returncode == 0
    assert call_log.read_text() == "Oslo\n"
