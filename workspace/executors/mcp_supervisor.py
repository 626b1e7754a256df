"""Runs an MCP server's command, and kills its process group when the server or Sidecall exits.

Usage: python mcp_supervisor.py PARENT_PID PROGRAM [ARGUMENT ...], as a process group leader.
It is a standalone POSIX script, so it imports only the standard library.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress

_POLL_SECONDS = 0.2
# Sidecall's exit closes the server's stdin. A server needs time to react, as to stop a container.
_GRACE_SECONDS = 1


def supervise_command(parent_pid: int, command: list[str]) -> None:
    # The client sends SIGTERM to the whole group. Unlike SIG_IGN, a handler is not inherited.
    signal.signal(signal.SIGTERM, lambda *_: None)
    server = subprocess.Popen(command)
    # The client detects the server's exit by EOF, so only the server may hold the pipes.
    os.close(0)
    os.close(1)
    while os.getppid() == parent_pid and server.poll() is None:
        with suppress(subprocess.TimeoutExpired):
            server.wait(_POLL_SECONDS)
    with suppress(subprocess.TimeoutExpired):
        server.wait(_GRACE_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    supervise_command(int(sys.argv[1]), sys.argv[2:])
