"""An environment that executes calls on the stateful classes of the `bfcl-eval` package."""

import copy
import importlib
import inspect
import json
import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from bfcl_eval.constants.executable_backend_config import CLASS_FILE_PATH_MAPPING, STATELESS_CLASSES
from bfcl_eval.eval_checker.multi_turn_eval.func_source_code.gorilla_file_system import (
    Directory,
    File,
)

CLASS_NAMES = (
    *("GorillaFileSystem", "MathAPI", "MessageAPI", "TicketAPI"),
    *("TradingBot", "TravelAPI", "TwitterAPI", "VehicleControlAPI"),
)
CLASSES = {
    name: getattr(importlib.import_module(CLASS_FILE_PATH_MAPPING[name]), name)
    for name in CLASS_NAMES
}
CLASS_NAME_BY_TOOL = {
    tool_name: class_name
    for class_name, cls in CLASSES.items()
    for tool_name, _ in inspect.getmembers(cls, inspect.isfunction)
    if not tool_name.startswith("_")
}


class BfclEnvironment:
    """Has one method for each tool in `CLASS_NAME_BY_TOOL`, added at the end of this module."""

    def __init__(self, scenarios: dict[str, dict[str, Any]]) -> None:
        """`scenarios` maps the name of each class that the entry uses to its initial config."""
        self._instances = {name: CLASSES[name]() for name in scenarios}
        for name, instance in self._instances.items():
            if name not in STATELESS_CLASSES:
                instance._load_scenario(copy.deepcopy(scenarios[name]))
        self._results: list[str] = []

    def get_state(self) -> dict[str, Any]:
        """Return what BFCL compares: the public attributes, and the results of all calls."""
        instances = {
            name: {key: to_json(value) for key, value in vars(instance).items() if key[0] != "_"}
            for name, instance in self._instances.items()
        }
        return {"instances": instances, "results": index_results(self._results)}

    def _call_tool(self, name: str, arguments: dict[str, Any]) -> str:
        try:
            method = getattr(self._instances[CLASS_NAME_BY_TOOL[name]], name)
            result = format_result(method(**copy.deepcopy(arguments)))
        except Exception as error:
            result = f"Error during execution: {error}"
        self._results.append(result)
        return result


def format_result(value: object) -> str:
    """Return the text that BFCL sends to the model: JSON for a serializable dict, else `str`."""
    if isinstance(value, dict):
        with suppress(TypeError):
            return json.dumps(value)
    return str(value)


def index_results(results: list[str]) -> dict[str, bool]:
    """Return one key for each occurrence of a result, so that `$contains` tests a multiset."""
    return {
        f"{result} #{number}": True
        for result, count in Counter(results).items()
        for number in range(1, count + 1)
    }


def to_json(value: Any) -> Any:
    """Convert `value` to JSON that is equal wherever the Python values are."""
    match value:
        case File():
            return {"name": value.name, "content": value.content}
        case Directory():
            return {"name": value.name, "contents": to_json(value.contents)}
        case dict():
            # A scenario's keys are strings, and tools add integers: "1" and 1 can both occur.
            return {
                key if isinstance(key, str) else f"<{key!r}>": to_json(item)
                for key, item in value.items()
            }
        case list() | tuple():
            return [to_json(item) for item in value]
        case set():
            return sorted(map(to_json, value), key=repr)
        case float() if not math.isfinite(value):
            return repr(value)
    return value


def _build_tool(name: str) -> Callable[..., str]:
    def call_tool(self: BfclEnvironment, /, **arguments: Any) -> str:
        return self._call_tool(name, arguments)

    return call_tool


for _name in CLASS_NAME_BY_TOOL:
    setattr(BfclEnvironment, _name, _build_tool(_name))
