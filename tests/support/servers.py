"""Real Sidecall processes, each with a separate data directory."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
from websockets.sync.client import connect

from tests.support.shared_data import ROOT

SIDECALL = [sys.executable, str(ROOT / "manage.py")]


def wait_until(predicate, timeout=20):
    """Poll `predicate` and return its first truthy result. Fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.02)
    return value


def build_environment(data_dir, **extra):
    """Processes use SQLite even when the tests' own database is PostgreSQL."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SIDECALL_", "DJANGO_"))}
    return inherited | {"SIDECALL_DATA_DIR": str(data_dir)} | extra


def run_sidecall(data_dir, *arguments, env=None, timeout=120, **options):
    return subprocess.run(
        [*SIDECALL, *map(str, arguments)],
        env=build_environment(data_dir, **(env or {})),
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )


class RunApiMixin:
    """Run API helpers for any client class that has `get` and `post`."""

    def start_run(self, spec, query=""):
        response = self.post(f"/api/runs{query}", spec)
        assert response.status_code == 201, response.content
        return response.json()

    def get_run(self, run):
        return self.get(f"/api/runs/{run['id']}").json()

    def wait_for_run(self, run, timeout=30):
        return wait_until(
            lambda: (current := self.get_run(run))["status"] == "done" and current, timeout
        )

    def finish_run(self, spec, query=""):
        return self.wait_for_run(self.start_run(spec, query))


class Server(RunApiMixin):
    def __init__(self, data_dir, token=None, env=None, command=SIDECALL):
        self.data_dir = Path(data_dir)
        self.env = build_environment(data_dir, **(env or {}))
        self.command = command
        self.port = 0
        self.token = token or self._create_token()
        self.start_process()

    def _create_token(self):
        stdout = subprocess.check_output([*self.command, "token"], env=self.env, text=True)
        return stdout.strip()

    def start_process(self):
        with (self.data_dir / "server.log").open("ab") as log:
            self.process = subprocess.Popen(
                [*self.command, "serve", "--no-browser", "--port", str(self.port)],
                env=self.env,
                cwd=self.data_dir,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        link = next(
            filter(None, (re.search(r"http\S+", line) for line in self.process.stdout)), None
        )
        assert link, self.log
        self.sign_in_url = link[0]
        self.url = self.sign_in_url.partition("/sign-in")[0]
        self.port = httpx.URL(self.url).port
        self.headers = {"authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(
            base_url=self.url, headers=self.headers, timeout=60, trust_env=False, verify=False
        )

    @property
    def log(self):
        return (self.data_dir / "server.log").read_text()

    def write_config(self, providers_toml):
        (self.data_dir / "providers.toml").write_text(providers_toml)

    def get(self, path):
        return self.http.get(path)

    def post(self, path, body=None):
        content = None if body is None else json.dumps(body)
        return self.http.post(path, content=content, headers={"content-type": "application/json"})

    def open_socket(self, run, **options):
        url = f"{self.url.replace('http', 'ws', 1)}/ws/runs/{run['id']}"
        return connect(url, proxy=None, **{"additional_headers": self.headers, **options})

    def stop_process(self, signal_number=signal.SIGKILL):
        self.http.close()
        self.process.send_signal(signal_number)
        self.process.wait(30)
        self.process.stdout.close()

    def restart_process(self, signal_number=signal.SIGTERM):
        self.stop_process(signal_number)
        self.start_process()


def iter_frames(socket, timeout=30):
    """Yield frames, reassembled from their parts, up to and including `end`."""
    parts = []
    while True:
        frame = json.loads(socket.recv(timeout))
        if frame["type"] == "part":
            parts.append(frame["text"])
            if not frame["last"]:
                continue
            frame, parts = json.loads("".join(parts)), []
        yield frame
        if frame["type"] == "end":
            return
