import logging
import re
import shutil
import socket
import ssl
import subprocess
import sys
import zipfile
from contextlib import closing

import httpx
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.fake_provider import HANG, stream_text
from tests.support.servers import Server, iter_frames, run_sidecall, wait_until
from tests.support.shared_data import ROOT, skip_or_fail
from tests.support.team import build_socket_headers, join_workspace
from workspace.logs import RedactingFormatter

KEY = "sk-live-0123456789abcdefghij"
SPEC = {"models": ["lab/a"], "prompt": "my private words"}


def test_deploy_check_passes_with_https_url(tmp_path):
    env = {"SIDECALL_PUBLIC_URL": "https://Sidecall.example.com:443/"}
    result = run_sidecall(tmp_path, "check", "--deploy", "--fail-level", "WARNING", env=env)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("env", "expected_message"),
    [
        ({"SIDECALL_PUBLIC_URL": "sidecall.example.com"}, "a scheme and a host"),
        ({"SIDECALL_REDIS_URL": "redis://cache"}, "or neither"),
        ({"SIDECALL_REDIS_URL": "r", "SIDECALL_DATABASE_URL": "d"}, "SIDECALL_SECRET_KEY"),
    ],
)
def test_invalid_environment_fails_startup_without_traceback(tmp_path, env, expected_message):
    result = run_sidecall(tmp_path, "token", env=env)
    assert result.returncode == 2
    assert expected_message in result.stderr
    assert "Traceback" not in result.stderr


def test_online_backup_restores_runs_keys_and_tokens(start_server, provider, tmp_path):
    server = start_server(provider.to_toml())
    saved = {"dialect": "openai-chat", "base_url": f"{provider.url}/v1", "key": KEY}
    server.http.put("/api/providers/mine", json=saved)
    provider.set_replies(stream_text("kept"))
    provider.set_replies(stream_text("half", HANG), model="slow")
    run = server.finish_run(SPEC)
    server.start_run(SPEC | {"models": ["lab/slow"]})
    file, directory = tmp_path / "backup.zip", tmp_path / "restored"
    assert run_sidecall(server.data_dir, "backup", file).returncode == 0
    assert file.stat().st_mode & 0o077 == 0
    assert KEY.encode() not in zipfile.ZipFile(file).read("sidecall.sqlite3")

    truncated = tmp_path / "cut.zip"
    truncated.write_bytes(file.read_bytes()[:-100])
    assert "damaged" in run_sidecall(directory, "restore", truncated).stderr
    assert "holds a workspace" in run_sidecall(server.data_dir, "restore", file).stderr
    assert run_sidecall(directory, "restore", file).returncode == 0

    restored = Server(directory, server.token)
    try:
        assert restored.get_run(run)["lanes"] == run["lanes"]
        restored.finish_run(SPEC | {"models": ["mine/b", "lab/c"]})
    finally:
        restored.stop_process()
    sent = {
        request.body["model"]: request.headers.get("authorization") for request in provider.requests
    }
    assert (sent["b"], sent["c"]) == (f"Bearer {KEY}", None)


def test_remove_member_closes_session_socket_and_request(server, provider):
    provider.set_replies(stream_text("half", HANG))
    with closing(join_workspace(server, "leaver")) as browser:
        member = next(
            candidate
            for candidate in server.get("/api/team").json()["members"]
            if candidate["username"] == "leaver"
        )
        path = f"/api/members/{member['id']}"
        server.http.put(f"{path}/loans/lab", json={"daily_dollars": 1, "daily_requests": 5})
        run = browser.post("/api/runs", json=SPEC).json()
        with server.open_socket(
            run, additional_headers=build_socket_headers(browser), origin=server.url
        ) as ws:
            wait_until(lambda: provider.requests)
            assert server.http.delete(path).status_code == 204
            with pytest.raises(ConnectionClosed):
                while ws.recv(10):
                    pass
        assert browser.get("/api/models").status_code == 401
    assert provider.requests[0].abandoned.wait(10)


def test_log_has_error_location_but_no_secret_or_prompt(client, db, monkeypatch, caplog):
    def raise_error(secret):
        raise ValueError(f"{SPEC['prompt']} {KEY}")

    monkeypatch.setattr("workspace.accounts.services.find_invitation", raise_error)
    client.raise_request_exception = False
    caplog.handler.setFormatter(RedactingFormatter())
    client.get("/join/lowercase?token=other")
    logging.getLogger("asyncio").error("%s\nargs: %s", f"Task {KEY} failed", SPEC["prompt"])
    try:
        raise OSError(28, "No space left on device")
    except OSError:
        logging.getLogger("workspace").error("Not saved", exc_info=sys.exc_info())
    for expected in ("500 GET /join/<str:secret>", "in raise_error", "ValueError", "No space left"):
        assert expected in caplog.text
    for hidden in (KEY, SPEC["prompt"], "lowercase", "other"):
        assert hidden not in caplog.text


@pytest.fixture
def proxied_server(start_server, provider, tmp_path):
    """nginx with the configuration in docs/hosting.md, in front of a server."""
    nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if not (nginx and shutil.which("openssl")):
        skip_or_fail("nginx or openssl is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    public_url = f"https://localhost:{port}"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        upstream_port = probe.getsockname()[1]
    server = start_server(provider.to_toml())
    server.stop_process()
    server.port, server.env["SIDECALL_PUBLIC_URL"] = upstream_port, public_url
    server.start_process()

    openssl_command = (
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout k -out c"
    )
    subprocess.run(openssl_command.split(), cwd=tmp_path, check=True, capture_output=True)
    site = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/hosting.md").read_text(), re.S)[1]
    for documented, replacement in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "127.0.0.1:8000": f"127.0.0.1:{upstream_port}",
        "/etc/ssl/sidecall/fullchain.pem": "c",
        "/etc/ssl/sidecall/privkey.pem": "k",
    }.items():
        site = site.replace(documented, replacement)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temp_paths = "".join(f"{kind}_temp_path {tmp_path};" for kind in kinds)
    main_directives = "daemon off; master_process off; pid pid; events {}"
    (tmp_path / "nginx.conf").write_text(f"{main_directives} http {{ {temp_paths} {site} }}")
    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until(lambda: (tmp_path / "pid").exists())
            yield server, ssl.create_default_context(cafile=tmp_path / "c"), upstream_port
        finally:
            process.terminate()


def test_sign_in_runs_sockets_and_links_work_behind_nginx(proxied_server, provider):
    server, tls, upstream_port = proxied_server
    provider.set_replies(stream_text("through the proxy"))
    with httpx.Client(base_url=server.url, verify=tls, trust_env=False) as browser:
        signed_in = browser.get(server.sign_in_url)
        assert all("Secure" in cookie for cookie in signed_in.headers.get_list("set-cookie"))
        assert "max-age" in browser.get("/account").headers["strict-transport-security"]
        browser.headers.update({"x-csrftoken": browser.cookies["csrftoken"], "origin": server.url})
        run = browser.post("/api/runs", json=SPEC | {"system": "long " * 400_000}).json()
        address = f"{server.url.replace('https', 'wss')}/ws/runs/{run['id']}"
        headers = build_socket_headers(browser)
        with connect(
            address, ssl=tls, proxy=None, origin=server.url, additional_headers=headers
        ) as ws:
            assert "through the proxy" in str(list(iter_frames(ws)))
        link = browser.post(f"/api/runs/{run['id']}/share").json()["url"]
    assert link.startswith(f"{server.url}/s/")
    assert httpx.get(link, verify=tls, trust_env=False).status_code == 200
    assert (
        httpx.get(f"http://127.0.0.1:{upstream_port}/healthz", trust_env=False).status_code == 200
    )
    assert server.log == ""
