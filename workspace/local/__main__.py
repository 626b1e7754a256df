"""The model process. It reads its config from stdin, and exits on EOF so it is never orphaned."""

import json
import os
import signal
import sys
import threading
from pathlib import Path

from workspace.local.server import ModelServer


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def main() -> None:
    config = json.loads(sys.stdin.readline())
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches the parent too
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    parent_pipe, sys.stdout = sys.stdout, sys.stderr
    try:
        from workspace.local.runtime import TransformersModel

        models = {
            name: TransformersModel(Path(directory)) for name, directory in config["models"].items()
        }
    except Exception as error:  # each architecture's loader raises different exception types
        print(json.dumps({"error": str(error)}), file=parent_pipe, flush=True)
        return
    server = ModelServer(models, config["key"])
    print(json.dumps({"port": server.server_port}), file=parent_pipe, flush=True)
    server.serve_forever()


main()
