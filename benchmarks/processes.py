"""Start Sidecall and the mock provider as subprocesses, and measure their resource usage."""

import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from benchmarks.wire_formats import STREAM_FORMATS
from benchmarks.workloads import ROOT

Command = Sequence[str | Path]

SIDECALL_COMMAND = [sys.executable, str(ROOT / "manage.py")]
_START_TIMEOUT_SECONDS = 300
_IDLE_POLL_SECONDS = 0.25
_IDLE_CPU_SHARE = 0.1


@dataclass
class ServerProcess:
    url: str
    token: str
    process: psutil.Process
    startup_seconds: float
    directory: Path

    def _list_process_tree(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def get_cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:4]) for process in self._list_process_tree())

    def get_memory_mb(self) -> float:
        return sum(process.memory_info().rss for process in self._list_process_tree()) / 1e6

    def get_peak_memory_mb(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / 1e6

    def wait_until_idle(self) -> float:
        """Wait for background work to finish, and return the total CPU seconds."""
        while True:
            previous_seconds = self.get_cpu_seconds()
            time.sleep(_IDLE_POLL_SECONDS)
            cpu_seconds = self.get_cpu_seconds()
            if cpu_seconds - previous_seconds < _IDLE_CPU_SHARE * _IDLE_POLL_SECONDS:
                return cpu_seconds

    def create_client(self) -> httpx.Client:
        return httpx.Client(
            base_url=self.url,
            headers={"authorization": f"Bearer {self.token}"},
            event_hooks={"response": [_raise_for_error]},
            timeout=None,
            trust_env=False,
            verify=False,
        )


def _raise_for_error(response: httpx.Response) -> None:
    if response.is_error:
        raise RuntimeError(f"{response.url}: {response.status_code} {response.read()[:1000]!r}")


def get_directory_bytes(directory: Path) -> int:
    total_bytes = 0
    for path in directory.rglob("*"):
        with suppress(FileNotFoundError):  # The server can delete a file during the scan.
            total_bytes += path.stat().st_size
    return total_bytes


def measure_stored_bytes(data_directory: Path) -> int:
    """Return the size of `data_directory` after a checkpoint that truncates SQLite's WAL."""
    with closing(sqlite3.connect(data_directory / "sidecall.sqlite3", timeout=60)) as database:
        is_busy, _, _ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_busy:
        raise RuntimeError("The WAL checkpoint was blocked for 60 seconds.")
    shared_memory_bytes = sum(path.stat().st_size for path in data_directory.glob("*-shm"))
    return get_directory_bytes(data_directory) - shared_memory_bytes


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


def build_environment(**variables: str) -> dict[str, str]:
    """Omit inherited Sidecall settings, so that a benchmark never uses a real database."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("SIDECALL_") or name == "SIDECALL_SHARED_DIR"
    }
    return inherited | variables


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _wait_until_healthy(process: subprocess.Popen[bytes], client: httpx.Client, url: str) -> None:
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if client.get(url).is_success:
                return
        time.sleep(0.02)
    raise SystemExit(f"{process.args!r} did not start (exit code {process.returncode}).")


@contextmanager
def start_server(
    command: Command, health_path: str, directory: Path, token: str = "", **variables: str
) -> Iterator[ServerProcess]:
    """Run `command` with a free port appended, and kill its process group on exit."""
    port = _find_free_port()
    url = f"http://127.0.0.1:{port}"
    with httpx.Client(trust_env=False, verify=False) as client:
        start_time = time.monotonic()
        process = subprocess.Popen(
            [*command, str(port)],
            env=build_environment(**variables),
            cwd=directory,
            stdout=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            _wait_until_healthy(process, client, url + health_path)
            startup_seconds = time.monotonic() - start_time
            yield ServerProcess(url, token, psutil.Process(process.pid), startup_seconds, directory)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextmanager
def start_provider() -> Iterator[str]:
    """Yield the mock provider's URL."""
    with start_server([sys.executable, "-m", "benchmarks.provider"], "/healthz", ROOT) as provider:
        yield provider.url


def format_connection(name: str, dialect: str, provider_url: str) -> str:
    return f'[providers.{name}]\ndialect = "{dialect}"\nbase_url = "{provider_url}/{dialect}/v1"\n'


def write_connections(data_directory: Path, provider_url: str, extra_toml: str = "") -> None:
    """Write one connection per dialect, named after the dialect, followed by `extra_toml`."""
    connections = (format_connection(dialect, dialect, provider_url) for dialect in STREAM_FORMATS)
    (data_directory / "providers.toml").write_text("".join(connections) + extra_toml)


@contextmanager
def start_sidecall(provider_url: str, extra_toml: str = "") -> Iterator[ServerProcess]:
    """Serve a new workspace. Migrations run first, so `startup_seconds` excludes them."""
    with create_temporary_directory() as directory:
        write_connections(directory, provider_url, extra_toml)
        variables = {"SIDECALL_DATA_DIR": str(directory)}
        token = subprocess.check_output(
            [*SIDECALL_COMMAND, "token"], env=build_environment(**variables), text=True
        )
        command = [*SIDECALL_COMMAND, "serve", "--no-browser", "--port"]
        with start_server(command, "/healthz", directory, token.strip(), **variables) as server:
            yield server
