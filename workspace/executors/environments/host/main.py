"""Serves requests from Sidecall: one JSON object per line, each with one response.

A request names a method of `Host` in "operation", and its other keys are the arguments. The order
is `load`, then `describe` or `start`, any number of `call`, and `reset`. A response with "failure"
ends the instance.
"""

from __future__ import annotations

import asyncio
import faulthandler
import gc
import inspect
import json
import os
import sys
import threading
from pathlib import Path
from typing import Any, BinaryIO

from . import supervisor, tools
from .converters import ConversionError
from .errors import HostError, format_message, format_traceback
from .modules import TargetImporter
from .serialization import serialize_value

Response = dict[str, Any]


class Host:
    """Hosts one instance of the target class at a time."""

    def __init__(self, source: str, is_file: bool, class_name: str, max_value_bytes: int) -> None:
        self._importer = TargetImporter(source, is_file)
        self._class_name = class_name
        self._max_value_bytes = max_value_bytes
        self._initial_directory = Path.cwd()
        self._initial_variables = dict(os.environ)
        self._initial_path = list(sys.path)
        self._initial_thread_count = threading.active_count()
        self._clear_instance()

    def _clear_instance(self) -> None:
        self._class: type = object
        self._instance: Any = None
        self._binders: dict[str, tools.ArgumentBinder | None] = {}
        self._state_text: str | None = None

    def load(self) -> Response:
        # One loop serves all of an instance's calls, so its async clients stay usable.
        self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        try:
            self._class = self._importer.import_class(self._class_name)
        except BaseException as error:
            raise HostError(f"The import failed. {format_message(error)}") from error
        names = tools.list_tool_names(self._class, self._importer.is_user_module)
        self._binders = dict.fromkeys(names)
        return {}

    def describe(self) -> Response:
        descriptions = [
            {
                "name": name,
                "docstring": inspect.getdoc(getattr(self._class, name)) or "",
                "parameters": self._get_binder(name).schema,
            }
            for name in self._binders
        ]
        return {
            "tools": serialize_value(descriptions, "The list of tools", self._max_value_bytes),
            "has_state": hasattr(self._class, "get_state"),
            "file_versions": self._importer.file_versions,
        }

    def start(self, config: dict[str, Any]) -> Response:
        name = self._class.__name__
        try:
            positional, keywords = tools.build_constructor_binder(self._class, config).bind(config)
        except (ConversionError, HostError) as error:
            raise HostError(f"`config` does not match the signature of {name}. {error}") from None
        try:
            self._instance = self._class(*positional, **keywords)
        except BaseException as error:
            raise HostError(f"{name}() raised {format_message(error)}") from error
        return self._read_state()

    def call(self, name: str, arguments: object) -> Response:
        try:
            if name not in self._binders:
                raise HostError(f'Unknown tool "{name}". Tools: {", ".join(self._binders)}.')
            try:
                positional, keywords = self._get_binder(name).bind(arguments)
            except ConversionError as error:
                raise HostError(f"Invalid arguments for {name}. {error}") from None
            value = self._resolve_awaitable(getattr(self._instance, name)(*positional, **keywords))
            label = f"{name} ran, but its return value"
            response = {"result": serialize_value(value, label, self._max_value_bytes)}
        except BaseException as error:  # includes SystemExit and CancelledError
            response = {"error": format_message(error), "traceback": format_traceback(error)}
        return {**response, **self._read_state()}

    def reset(self) -> Response:
        """Discard the instance and its modules. Report whether the process can host another."""
        self._close_loop()
        self._clear_instance()
        is_unloaded = self._importer.unload_user_modules()
        gc.collect()  # run the instance's finalizers now, not during another instance's calls
        os.chdir(self._initial_directory)
        os.environ.clear()
        os.environ.update(self._initial_variables)
        sys.path[:] = self._initial_path
        sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__
        has_threads = threading.active_count() > self._initial_thread_count
        return {
            "is_reusable": is_unloaded and not (has_threads or supervisor.has_child_processes())
        }

    def _get_binder(self, name: str) -> tools.ArgumentBinder:
        binder = self._binders[name] or tools.build_method_binder(self._class, name)
        self._binders[name] = binder
        return binder

    def _resolve_awaitable(self, value: Any) -> Any:
        if not inspect.isawaitable(value):
            return value
        asyncio.set_event_loop(self._loop)  # a synchronous tool's asyncio.run unsets it
        return self._loop.run_until_complete(value)

    def _read_state(self) -> Response:
        """Return the value of `get_state` as "state", unless it is unchanged."""
        if not hasattr(self._class, "get_state"):
            return {}
        try:
            state = self._resolve_awaitable(self._instance.get_state())
        except BaseException as error:
            raise HostError(f"get_state raised {format_message(error)}") from error
        text = serialize_value(state, "The value of get_state", self._max_value_bytes)
        previous_text, self._state_text = self._state_text, text
        return {} if text == previous_text else {"state": text}

    def _close_loop(self) -> None:
        if tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            self._loop.run_until_complete(asyncio.wait(tasks))
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.run_until_complete(self._loop.shutdown_default_executor())
        self._loop.close()


def _detach_protocol_streams() -> tuple[BinaryIO, BinaryIO]:
    """Move the protocol to private descriptors. Tools then read EOF, and print to stderr."""
    requests, responses = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    null_fd = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null_fd, 0)
    os.close(null_fd)
    os.dup2(2, 1)
    return requests, responses


def serve_requests(settings: dict[str, Any]) -> None:
    supervisor.start_supervision(settings.pop("parent_pid"), settings.pop("shutdown_fd"))
    requests, responses = _detach_protocol_streams()
    faulthandler.enable()
    del sys.argv[1:]  # the user's modules may parse it
    host, pid = Host(**settings), os.getpid()
    gc.freeze()  # exclude the host's own objects from the collection in each `reset`
    for line in requests:
        request = json.loads(line)
        try:
            response = getattr(host, request.pop("operation"))(**request)
        except BaseException as error:
            response = {"failure": format_message(error), "traceback": format_traceback(error)}
        if os.getpid() != pid:  # a tool forked, and returned in both processes
            os._exit(0)
        responses.write(json.dumps(response).encode() + b"\n")
        responses.flush()
