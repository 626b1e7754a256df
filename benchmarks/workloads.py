"""Real tool lists and seeded agent turns, which the client and the mock provider both generate."""

import base64
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

from benchmarks import synthetic_text
from benchmarks.synthetic_text import generate_identifier, generate_prose

JsonObject = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
TOOL_DIRECTORY = Path(os.environ.get("SIDECALL_SHARED_DIR", ROOT.parent / "shared"), "tool-schemas")
_TOOL_SETS = ("github", "dbt", "keboola", "posthog")
_SCALAR_TYPES = ("string", "number", "integer", "boolean")
_SIMPLE_KEYWORDS = {"type", "title", "description", "enum", "default", "minimum"}
_THINKING_PROBABILITY = 0.3


@dataclass(frozen=True)
class Workload:
    name: str
    tool_sets: tuple[str, ...]
    result_generators: tuple[Callable[[Random, int], str], ...]
    result_sizes: tuple[int, ...]
    max_calls_per_turn: int = 1
    follow_up_probability: float = 0


DEFAULT = Workload(
    "default",
    ("github",),
    (synthetic_text.generate_issue_list, synthetic_text.generate_document),
    result_sizes=(1800, 2000, 2200),
)
HOLDOUT = Workload(
    "holdout",
    ("posthog", "keboola"),  # promptfoo fails on the template syntax in dbt's descriptions.
    (synthetic_text.generate_log, synthetic_text.generate_csv),
    result_sizes=(60, 60, 200, 400, 1000, 4500),
    max_calls_per_turn=3,
    follow_up_probability=0.15,
)
WORKLOADS = {workload.name: workload for workload in (DEFAULT, HOLDOUT)}


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: JsonObject
    result: str


@dataclass(frozen=True)
class AgentTurn:
    """An assistant reply and the client's response to it. Absent parts are empty strings."""

    thinking: str
    signature: str
    text: str
    calls: list[ToolCall]
    follow_up: str


@cache
def load_tools(tool_sets: tuple[str, ...]) -> list[JsonObject]:
    """Return the tools of `tool_sets` as `{name, description, parameters}`."""
    return [
        {
            "name": tool["name"],
            "description": tool["description"],
            "parameters": tool["inputSchema"],
        }
        for tool_set in tool_sets
        for tool in json.loads((TOOL_DIRECTORY / f"{tool_set}.json").read_bytes())["tools"]
    ]


def load_all_tools(workload: Workload) -> list[JsonObject]:
    """Return all 100 tools, starting with those of `workload`."""
    return load_tools(tuple(dict.fromkeys(workload.tool_sets + _TOOL_SETS)))


def to_chat_tools(tools: list[JsonObject]) -> list[JsonObject]:
    return [{"type": "function", "function": tool} for tool in tools]


def _get_required_properties(tool: JsonObject) -> dict[str, JsonObject]:
    schema = tool["parameters"]
    return {name: schema["properties"][name] for name in schema.get("required", [])}


@cache
def list_callable_tools(workload: Workload) -> list[JsonObject]:
    """Return the tools that have required parameters, all of which `_generate_value` supports."""
    return [
        tool
        for tool in load_tools(workload.tool_sets)
        if (schemas := _get_required_properties(tool).values())
        and all(
            schema.get("type") in _SCALAR_TYPES and schema.keys() <= _SIMPLE_KEYWORDS
            for schema in schemas
        )
    ]


def _generate_value(rng: Random, schema: JsonObject) -> object:
    if "enum" in schema:
        return rng.choice(schema["enum"])
    if schema["type"] == "string":
        return generate_identifier(rng)
    if schema["type"] == "boolean":
        return rng.random() < 0.5
    return schema.get("minimum", 1) + rng.randrange(5000)


def generate_arguments(rng: Random, tool: JsonObject) -> JsonObject:
    schemas = _get_required_properties(tool)
    return {name: _generate_value(rng, schema) for name, schema in schemas.items()}


@cache
def generate_turn(workload: Workload, seed: int, turn_index: int) -> AgentTurn:
    rng = Random(f"{workload.name}/{seed}/{turn_index}")
    calls = [
        ToolCall(
            f"toolu_{rng.randbytes(12).hex()}",
            tool["name"],
            generate_arguments(rng, tool),
            rng.choice(workload.result_generators)(rng, rng.choice(workload.result_sizes)),
        )
        for tool in rng.sample(
            list_callable_tools(workload), rng.randint(1, workload.max_calls_per_turn)
        )
    ]
    has_thinking = rng.random() < _THINKING_PROBABILITY
    return AgentTurn(
        thinking=generate_prose(rng, rng.randint(20, 60)) if has_thinking else "",
        signature=base64.b64encode(rng.randbytes(240)).decode() if has_thinking else "",
        text=generate_prose(rng, 12) if rng.random() < 0.3 else "",
        calls=calls,
        follow_up=generate_prose(rng, 30) if rng.random() < workload.follow_up_probability else "",
    )


def generate_case(tool: JsonObject, case_index: int) -> JsonObject:
    """Return a suite case whose prompt ends with the call that the mock provider will make."""
    rng = Random(case_index)
    call = {"name": tool["name"], "arguments": generate_arguments(rng, tool)}
    return {"prompt": f"{generate_prose(rng, 6)}\n{json.dumps(call)}", "expect": [call]}
