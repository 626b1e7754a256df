import json
import subprocess

from tests.support.fake_provider import HANG, stream_calls, stream_text
from tests.support.samples import OSLO, build_spec
from tests.support.servers import SIDECALL, run_sidecall, wait_until


def test_run_prints_table_with_escaped_model_text(data_dir, provider):
    (data_dir / "providers.toml").write_text(provider.to_toml())
    provider.set_replies(stream_calls(OSLO), model="a")
    provider.set_replies(stream_text("[red]x[/red]\x1b]0;title\x07"), model="b")
    (data_dir / "spec.json").write_text(json.dumps(build_spec("lab/a", "lab/b")), encoding="utf-16")
    process = run_sidecall(data_dir, "run", data_dir / "spec.json", env={"COLUMNS": "120"})
    assert (process.returncode, process.stderr) == (0, "")
    assert 'get_weather {"city":"Oslo"}' in process.stdout and "✓ valid" in process.stdout
    assert "[red]x[/red]" in process.stdout and "\x1b" not in process.stdout


def test_run_reports_file_and_line_of_spec_error(data_dir):
    (data_dir / "spec.yaml").write_text("models: [demo/plain]\nprompt: Hi\nrepeats: many\n")
    process = run_sidecall(data_dir, "run", "spec.yaml", "--json", cwd=data_dir)
    assert (process.returncode, process.stdout) == (2, "")
    assert "spec.yaml, line 3: /repeats" in process.stderr


def test_serve_reports_port_in_use(data_dir, provider):
    process = run_sidecall(
        data_dir, "serve", "--no-browser", "--port", provider.url.rpartition(":")[2]
    )
    assert (process.returncode, "already in use" in process.stderr) == (2, True)


def test_serve_rejects_invalid_host(data_dir):
    process = run_sidecall(data_dir, "serve", "--no-browser", "--port", 0, "--host", "a\udcff")
    assert (process.returncode, "not a host name" in process.stderr) == (2, True)


def test_sigterm_cancels_run_and_stores_partial_output(start_server, provider):
    server = start_server(provider.to_toml())
    provider.set_replies(stream_text("So far", HANG))
    (path := server.data_dir / "spec.json").write_text(json.dumps(build_spec()))
    with subprocess.Popen([*SIDECALL, "run", path, "--json"], env=server.env) as process:
        [run] = wait_until(lambda: server.get("/api/history").json()["runs"], 60)
        wait_until(lambda: "So far" in str(server.get_run(run)))
        process.terminate()
    [lane] = server.get_run(run)["lanes"]
    assert (lane["status"], lane["turns"][0]["text"]) == ("cancelled", "So far")
