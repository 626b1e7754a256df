"""Lease expiry and process identity. A dead process's lanes are interrupted, never resent."""

import os
import socket
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import psutil
from django.utils import timezone

LEASE_DURATION = timedelta(seconds=20)
RENEWAL_SECONDS = 5


def _get_machine_id() -> str:
    # Containers can share a host name and still not see each other's processes.
    namespace = ""
    with suppress(OSError):
        namespace = str(Path("/proc/self/ns/pid").readlink())
    return socket.gethostname() + namespace


_MACHINE_ID = _get_machine_id()
# The start time distinguishes this process from a later one that reuses its PID.
PROCESS_ID = f"{_MACHINE_ID}|{os.getpid()}|{psutil.Process().create_time():.2f}"
# A process's start time is derived from the system clock, which can be adjusted.
_START_TOLERANCE_SECONDS = 1.5


def is_process_dead(process: str) -> bool:
    """Return True only if `process` has certainly exited, so never for another machine's."""
    if process == PROCESS_ID or not process.startswith(f"{_MACHINE_ID}|"):
        return False
    _, pid, start_time = process.rsplit("|", 2)
    try:
        os_process = psutil.Process(int(pid))
        is_pid_reused = abs(os_process.create_time() - float(start_time)) > _START_TOLERANCE_SECONDS
        return bool(is_pid_reused or os_process.status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False


def compute_expiry() -> datetime:
    return timezone.now() + LEASE_DURATION
