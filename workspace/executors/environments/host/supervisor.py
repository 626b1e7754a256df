"""Ensures that the user's code, and every process that it starts, exits when Sidecall does.

The supervisor is a separate process, because a thread cannot run while a tool holds the GIL.
"""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_STACK_DUMP_SECONDS = 0.2


def start_supervision(parent_pid: int, shutdown_fd: int) -> None:
    """Fork, and return in the worker only. EOF on `shutdown_fd` kills it and its descendants.

    Sidecall holds the pipe's only write end, so even SIGKILL produces that EOF.
    """
    if sys.platform == "win32":
        threading.Thread(target=_watch_windows_parent, args=[parent_pid], daemon=True).start()
        return
    worker_pid = os.fork()
    # On Linux, orphaned descendants are reparented to the worker, and then to the supervisor.
    _set_process_option(_PR_SET_CHILD_SUBREAPER, 1)
    if worker_pid:
        os._exit(_supervise_worker(worker_pid, shutdown_fd))
    os.close(shutdown_fd)
    os.setpgid(0, 0)
    _set_process_option(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # After a timeout, the stack shows the owner where the tool was blocked.
    faulthandler.register(signal.SIGTERM, chain=True)


def has_child_processes() -> bool:
    if sys.platform == "win32":
        return False
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _set_process_option(option: int, value: int) -> None:
    if sys.platform == "linux":
        with suppress(ImportError):  # ctypes is an optional part of CPython
            import ctypes

            ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _supervise_worker(worker_pid: int, shutdown_fd: int) -> int:
    """Wait for the worker, kill its descendants, and return its exit code as a shell would."""

    def kill_worker_on_eof() -> None:
        os.read(shutdown_fd, 1)
        _send_signal(worker_pid, signal.SIGTERM)
        time.sleep(_STACK_DUMP_SECONDS)
        _send_signal(worker_pid, signal.SIGKILL)

    signal.signal(signal.SIGTERM, lambda *_: _send_signal(worker_pid, signal.SIGKILL))
    threading.Thread(target=kill_worker_on_eof, daemon=True).start()
    _, status = os.waitpid(worker_pid, 0)
    _send_signal(-worker_pid, signal.SIGKILL)  # the process group
    while has_child_processes():
        for pid in _list_child_pids():
            _send_signal(pid, signal.SIGKILL)
        time.sleep(0.005)
    exit_code = os.waitstatus_to_exitcode(status)
    return exit_code if exit_code >= 0 else 128 - exit_code


def _send_signal(pid: int, signal_number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal_number)


def _list_child_pids() -> list[int]:
    pids = []
    for directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            _state, parent_pid, *_ = (directory / "stat").read_bytes().rsplit(b")", 1)[1].split()
            if int(parent_pid) == os.getpid():
                pids.append(int(directory.name))
    return pids


def _watch_windows_parent(parent_pid: int) -> None:
    if sys.platform == "win32":
        import _winapi
        import subprocess

        parent = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent_pid)
        _winapi.WaitForSingleObject(parent, _winapi.INFINITE)
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(os.getpid())], check=False)
