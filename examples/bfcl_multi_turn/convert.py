"""Prints BFCL's `multi_turn_base` entries as a Sidecall suite, in JSON. See docs/bfcl.md."""

import argparse
import ast
import inspect
import json
import sys
from importlib import resources
from typing import Any, NamedTuple

from bfcl_environment import CLASS_NAME_BY_TOOL, CLASSES, BfclEnvironment, index_results
from bfcl_eval.constants.executable_backend_config import MULTI_TURN_FUNC_DOC_FILE_MAPPING

from workspace.suites.formats.bfcl import convert_schema

ENTRIES_FILE = "BFCL_v4_multi_turn_base.json"
MAX_TURNS = 21  # BFCL allows 20 rounds of calls for a user message, and then the reply

JsonObject = dict[str, Any]


class Call(NamedTuple):
    name: str
    arguments: JsonObject


def read_json_lines(relative_path: str) -> list[JsonObject]:
    text = (resources.files("bfcl_eval") / "data" / relative_path).read_text(encoding="utf-8")
    return [json.loads(line) for line in text.split("\n") if line]


def load_entries() -> list[JsonObject]:
    """Return the entries, each with its `ground_truth`: a list of Python calls for each step."""
    answers = {item["id"]: item for item in read_json_lines(f"possible_answer/{ENTRIES_FILE}")}
    return [entry | answers[entry["id"]] for entry in read_json_lines(ENTRIES_FILE)]


def parse_call(source: str) -> Call:
    """Parse a call such as `sort('a.txt')`, and name its positional arguments."""
    match ast.parse(source, mode="eval").body:
        case ast.Call(func=ast.Name(id=name), args=positional, keywords=keywords):
            method = getattr(CLASSES[CLASS_NAME_BY_TOOL[name]], name)
            _, *parameter_names = inspect.signature(method).parameters
            nodes = dict(zip(parameter_names, positional, strict=False))
            nodes |= {str(keyword.arg): keyword.value for keyword in keywords}
            return Call(name, {key: ast.literal_eval(node) for key, node in nodes.items()})
    raise ValueError(f"Expected a function call, got {source}.")


def parse_ground_truth(entry: JsonObject) -> list[list[Call]]:
    return [[parse_call(source) for source in step] for step in entry["ground_truth"]]


def get_scenarios(entry: JsonObject) -> JsonObject:
    return {name: entry["initial_config"].get(name, {}) for name in entry["involved_classes"]}


def build_tools(entry: JsonObject) -> list[JsonObject]:
    tools = {
        function["name"]: {
            "name": function["name"],
            "description": function["description"],
            "parameters": convert_schema(function["parameters"]),
        }
        for class_name in entry["involved_classes"]
        for function in read_json_lines(
            f"multi_turn_func_doc/{MULTI_TURN_FUNC_DOC_FILE_MAPPING[class_name]}"
        )
    }
    # An invalid call never passes, so allow a string where the ground truth has one for an integer.
    for calls in parse_ground_truth(entry):
        for name, arguments in calls:
            for key, value in arguments.items():
                schema = tools[name]["parameters"]["properties"][key]
                if schema["type"] == "integer" and isinstance(value, str):
                    schema["type"] = ["integer", "string"]
    return list(tools.values())


def build_steps(entry: JsonObject, state_only: bool) -> list[JsonObject]:
    """Execute the ground truth, and expect its state and its results after each step."""
    environment = BfclEnvironment(get_scenarios(entry))
    steps = []
    for [message], calls in zip(entry["question"], parse_ground_truth(entry), strict=True):
        results = [getattr(environment, name)(**arguments) for name, arguments in calls]
        expected_state = {"instances": {"$exact": environment.get_state()["instances"]}}
        if not state_only:
            expected_state["results"] = {"$contains": index_results(results)}
        # BFCL does not check a step whose ground truth has no call.
        expect = {"expect": {"state": {"$contains": expected_state}}} if calls else {}
        steps.append({"prompt": message["content"], **expect})
    return steps


def build_case(entry: JsonObject, state_only: bool) -> JsonObject:
    tools = build_tools(entry)
    return {
        "name": entry["id"],
        "environment": {
            "name": "bfcl",
            "config": {"scenarios": get_scenarios(entry)},
            "tools": [tool["name"] for tool in tools],
        },
        "tools": tools,
        "steps": build_steps(entry, state_only),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--state-only", action="store_true", help="omit the check of the results")
    state_only = parser.parse_args().state_only
    cases = [build_case(entry, state_only) for entry in load_entries()]
    json.dump({"title": "BFCL multi_turn_base", "max_turns": MAX_TURNS, "cases": cases}, sys.stdout)


if __name__ == "__main__":
    main()
