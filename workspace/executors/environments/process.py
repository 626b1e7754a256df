"""One host process, seen from Sidecall.

Threads do the pipe I/O, because the server's event loop on Windows cannot run subprocesses.
"""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import psutil

from workspace.client.redaction import Redactor, find_credentials
from workspace.common import json_text
from workspace.common.json_text import Json, JsonObject
from workspace.common.limits import MAX_ENVIRONMENT_VALUE_BYTES
from workspace.connections.environment_definitions import EnvironmentDefinition
from workspace.executors.environments.errors import EnvironmentFailure

_HOST_PATH = Path(__file__).with_name("host") / "__init__.py"
# Imports the host under a name that cannot collide with the user's modules.
_BOOTSTRAP_SOURCE = """\
import sys
if sys.version_info < (3, 9):
    sys.exit("An environment requires Python 3.9 or later.")
sys.path[:] = filter(None, sys.path)
import importlib.util, json
spec = importlib.util.spec_from_file_location("_sidecall_host", sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
importlib.import_module("_sidecall_host.main").serve_requests(json.loads(sys.argv[2]))
"""
_INHERITED_VARIABLES = (
    *("PATH", "HOME", "USER", "LOGNAME", "TZ", "TMPDIR", "LANG", "LC_ALL", "LC_CTYPE"),
    *("LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT", "TEMP", "TMP"),
    *("USERNAME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"),
)
_DEFAULT_VARIABLES = {
    "PYTHONHASHSEED": "0",  # every lane iterates over a set in the same order
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8:backslashreplace",
}
# A result and a state, each escaped as an ASCII JSON string, and a traceback.
_MAX_RESPONSE_BYTES = 7 * MAX_ENVIRONMENT_VALUE_BYTES
_MAX_OUTPUT_BYTES = 8192
_EXIT_TIMEOUT_SECONDS = 3


class HostProcess:
    """Executes one request at a time. The owner must call `stop`, even after a failure."""

    def __init__(self, definition: EnvironmentDefinition) -> None:
        self.definition = definition
        self.load_count = 0
        self._secret_sources = {
            secret: f"the variable {name}"
            for name, value in definition.env.items()
            for secret in find_credentials(name, value)
        }
        self._redactor = Redactor(self._secret_sources)
        self._output = b""
        self._is_killed = False
        self._requests: SimpleQueue[tuple[bytes, Future[bytes]] | None] = SimpleQueue()
        self._exit_code: Future[int] = _create_running_future()
        read_fd, write_fd = os.pipe()
        self._shutdown_pipe = os.fdopen(write_fd, "wb")
        try:
            self._popen = _spawn_host(definition, read_fd)
        except OSError as error:
            self._shutdown_pipe.close()
            path = Path(error.filename or definition.python)
            message = f"Cannot start the process: {error.strerror}: {path.name}."
            raise self.build_failure(message, str(error)) from None
        finally:
            os.close(read_fd)
        self._output_thread = threading.Thread(target=self._read_output, daemon=True)
        self._output_thread.start()
        threading.Thread(target=self._exchange_messages, daemon=True).start()

    @property
    def is_running(self) -> bool:
        return not self._is_killed and self._popen.poll() is None

    async def load_target(self) -> None:
        self.load_count += 1
        self._output = b""
        await self.send_request({"operation": "load"}, "The import", "start_timeout")

    async def send_request(self, request: JsonObject, label: str, timeout_key: str) -> JsonObject:
        """Return the response, or raise EnvironmentFailure. Cancellation kills the process.

        `label` is the subject of error messages. `timeout_key` names a field of the definition.
        """
        timeout = getattr(self.definition, timeout_key)
        pending_line: Future[bytes] = _create_running_future()
        self._requests.put((json_text.dump_bytes(request) + b"\n", pending_line))
        try:
            async with asyncio.timeout(timeout):
                line = await asyncio.wrap_future(pending_line)
        except TimeoutError:
            await self.stop()
            message = f"{label} exceeded the environment's `{timeout_key}` of {timeout:g} seconds."
            raise self.build_failure(message, self._decode_output()) from None
        except asyncio.CancelledError:
            self.kill()
            raise
        if not line.endswith(b"\n"):
            await self.stop(wait_for_exit=True)
            message = f"{label} did not finish: the process {self._describe_exit()}."
            raise self.build_failure(message, self._decode_output())
        response: JsonObject = self.parse_json(line.decode(errors="replace"))
        if "failure" in response:
            raise self.build_failure(response["failure"], response["traceback"])
        return response

    def parse_json(self, text: str) -> Json:
        try:
            return json_text.loads(text)
        except ValueError as error:
            self.kill()
            raise self.build_failure(f"The process sent invalid JSON: {error}.") from None

    def redact_value(self, value: Json) -> tuple[Json, tuple[str, ...]]:
        """Remove the credentials in `env` from `value`. Also return the sources of those found."""
        if not self._secret_sources or (redacted := self._redactor.redact_strings(value)) == value:
            return value, ()
        sources = (
            source
            for secret, source in self._secret_sources.items()
            if Redactor([secret]).redact_strings(value) != value
        )
        return redacted, tuple(dict.fromkeys(sources))

    def redact_error(self, text: str) -> str:
        return self._redactor.redact_error(text)

    def build_failure(self, message: str, traceback: str = "") -> EnvironmentFailure:
        message = f'The environment "{self.definition.name}" failed. {message}'
        return EnvironmentFailure(self.redact_error(message), self.redact_error(traceback))

    def kill(self) -> None:
        """Make the supervisor kill the process and its descendants. Does not wait."""
        self._is_killed = True
        self._requests.put(None)
        self._shutdown_pipe.close()
        if sys.platform == "win32":
            self._kill_process_tree()

    async def stop(self, *, wait_for_exit: bool = False) -> None:
        """Kill the process and reap it. `wait_for_exit` first lets it run its exit handlers."""
        try:
            if wait_for_exit:
                self._requests.put(None)
                await self._wait_for_exit()
        finally:
            self.kill()
        if not await self._wait_for_exit():  # `python` never started the supervisor
            self._kill_process_tree()
            await self._wait_for_exit()

    async def _wait_for_exit(self) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(self._exit_code), _EXIT_TIMEOUT_SECONDS)
        return self._exit_code.done()

    def _kill_process_tree(self) -> None:
        if self._popen.poll() is None:
            with suppress(psutil.Error):
                for descendant in psutil.Process(self._popen.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        descendant.kill()
            self._popen.kill()

    def _describe_exit(self) -> str:
        exit_code = self._popen.returncode or 0
        with suppress(ValueError):  # the supervisor reports signal N as 128 + N
            return f"was killed by {signal.Signals(max(-exit_code, exit_code - 128)).name}"
        return f"exited with code {exit_code}"

    def _decode_output(self) -> str:
        return self._output.decode(errors="replace")

    def _exchange_messages(self) -> None:
        stdin, stdout = self._popen.stdin, self._popen.stdout
        assert stdin and stdout
        while item := self._requests.get():
            request, pending_line = item
            with suppress(OSError):  # the process has exited, so the read returns EOF
                stdin.write(request)
                stdin.flush()
            pending_line.set_result(stdout.readline(_MAX_RESPONSE_BYTES))
        with suppress(OSError), stdout:
            stdin.close()
        exit_code = self._popen.wait()
        self._output_thread.join(1)
        self._exit_code.set_result(exit_code)

    def _read_output(self) -> None:
        """Retain the end of the printed output. It is not logged: it may contain user data."""
        assert self._popen.stderr
        with self._popen.stderr as stream:
            while chunk := os.read(stream.fileno(), 65536):
                self._output = (self._output + chunk)[-_MAX_OUTPUT_BYTES:]


def _create_running_future() -> Future[Json]:
    """Return a future that cannot be cancelled, so that a thread can always set its result."""
    future: Future[Json] = Future()
    future.set_running_or_notify_cancel()
    return future


def _build_variables(definition: EnvironmentDefinition) -> dict[str, str]:
    variables = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    # Sidecall's import path is valid only for its own interpreter.
    if definition.python == sys.executable and (import_path := os.environ.get("PYTHONPATH")):
        entries = (str(Path(entry).absolute()) for entry in import_path.split(os.pathsep))
        variables["PYTHONPATH"] = os.pathsep.join(entries)
    return variables | _DEFAULT_VARIABLES | definition.env


def _spawn_host(definition: EnvironmentDefinition, shutdown_fd: int) -> subprocess.Popen[bytes]:
    if isinstance(definition.source, Path):
        definition.source.stat()  # report a missing file as such, not as a failed import
    settings = {
        "source": str(definition.source),
        "is_file": isinstance(definition.source, Path),
        "class_name": definition.class_name,
        "max_value_bytes": MAX_ENVIRONMENT_VALUE_BYTES,
        "parent_pid": os.getpid(),
        "shutdown_fd": shutdown_fd,
    }
    return subprocess.Popen(
        [definition.python, "-c", _BOOTSTRAP_SOURCE, _HOST_PATH, json_text.dumps(settings)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=definition.directory,
        env=_build_variables(definition),
        pass_fds=() if sys.platform == "win32" else (shutdown_fd,),
        start_new_session=True,  # Ctrl+C must reach only Sidecall, which then stops its lanes
    )
