"""Parse the question and answer files of the Berkeley Function Calling Leaderboard (BFCL)."""

import re
from dataclasses import replace
from pathlib import PurePath

from workspace.common import documents
from workspace.common.errors import BadInput
from workspace.common.json_text import Json
from workspace.llm import importers
from workspace.spec.expectation_parsing import parse_expectation
from workspace.suites.definition import LocatedValue, SuiteDraft
from workspace.suites.formats import json_lines

_JSON_SCHEMA_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
_FIXED_EXPECTATIONS: dict[str, Json] = {
    "irrelevance": [],
    "live_irrelevance": [],
    "live_relevance": "any",
}
# These categories are scored by executing code, or with another language's types.
_UNSUPPORTED_CATEGORY_PATTERN = re.compile(
    r"java|multi_turn|memory|web_search|exec_|rest|sql|format_sensitivity"
)
_ID_SUFFIX_PATTERN = re.compile(r"_[\d-]+$")
_FIRST_LINE_PATTERN = re.compile(
    r'\s*\{(?=.*"question"\s*:)(?=.*"function"\s*:)(?=.*"id"\s*:)(?!.*"cases")'
)


def is_question_file(source: bytes | str) -> bool:
    try:
        return bool(_FIRST_LINE_PATTERN.match(documents.decode_text(source)))
    except BadInput:
        return False


def get_category(entry_id: str) -> str:
    return _ID_SUFFIX_PATTERN.sub("", entry_id)


def parse_bfcl_suite(
    name: str, source: bytes | str, answers: tuple[str, bytes | str] | None
) -> SuiteDraft:
    ground_truths = (
        {_get_entry_id(entry): entry for entry in json_lines.parse_json_lines(*answers)}
        if answers
        else {}
    )
    cases = [
        _convert_entry(entry, ground_truths, answers and answers[0])
        for entry in json_lines.parse_json_lines(name, source)
    ]
    return SuiteDraft(LocatedValue({"title": PurePath(name).stem}, name), cases)


def _get_entry_id(entry: LocatedValue) -> str:
    entry_id = entry.value.get("id")
    if not isinstance(entry_id, str):
        raise entry.add_error_location(
            BadInput("`id` must be a string, such as parallel_7.", pointer="/id")
        )
    return entry_id


def _convert_entry(
    entry: LocatedValue, ground_truths: dict[str, LocatedValue], answers_file: str | None
) -> LocatedValue:
    entry_id = _get_entry_id(entry)
    category_name = get_category(entry_id)
    turns, functions = entry.value.get("question"), entry.value.get("function")
    with entry.locate_errors():
        if "ground_truth" in entry.value and turns is None:
            raise BadInput("expected a BFCL question file, got an answer file.")
        if _UNSUPPORTED_CATEGORY_PATTERN.search(category_name):
            cause = f"category {category_name} is not supported. Use a single-turn Python category."
            raise BadInput(cause, pointer="/id")
        if not (isinstance(turns, list) and len(turns) == 1 and isinstance(turns[0], list)):
            raise BadInput("expected exactly one turn: [[{role, content}]].", pointer="/question")
        if not (
            isinstance(functions, list)
            and all(isinstance(function, dict) for function in functions)
        ):
            raise BadInput("`function` must be a list of tool objects.", pointer="/function")
        if category_name not in _FIXED_EXPECTATIONS and entry_id not in ground_truths:
            reason = f"{answers_file} has none" if answers_file else "no answer file was given"
            raise BadInput(f"{entry_id} needs an answer, and {reason}.", pointer="/id")
        tools = [
            {
                key: convert_schema(item) if key == "parameters" else item
                for key, item in function.items()
            }
            for function in functions
        ]
        neutral_tools = importers.parse_tools(tools) if tools else ()
    if category_name in _FIXED_EXPECTATIONS:
        expect = {"bfcl": _FIXED_EXPECTATIONS[category_name]}
    else:
        expect = {"bfcl": ground_truths[entry_id].value.get("ground_truth")}
        try:
            parse_expectation(expect, neutral_tools)
        except BadInput as error:
            pointer = error.pointer.replace("/expect/bfcl", "/ground_truth", 1)
            cause = str(error).removeprefix(f"{error.pointer}: ")
            raise ground_truths[entry_id].add_error_location(
                BadInput(cause, pointer=pointer)
            ) from None
    case = {"name": entry_id, "category": category_name, "messages": turns[0], "tools": tools}
    return replace(entry, value=case | {"expect": expect})


def convert_schema(schema: Json) -> Json:
    """Convert a schema from BFCL's notation to JSON Schema."""
    if isinstance(schema, list):
        return [convert_schema(subschema) for subschema in schema]
    if not isinstance(schema, dict):
        return schema
    converted = {key: value for key, value in schema.items() if key != "optional"}
    if isinstance(type_name := schema.get("type"), str):
        converted["type"] = _JSON_SCHEMA_TYPES.get(type_name, type_name)
    if isinstance(properties := schema.get("properties"), dict):
        converted["properties"] = {
            key: convert_schema(subschema) for key, subschema in properties.items()
        }
    for key in schema.keys() & {"items", "additionalProperties"}:
        converted[key] = convert_schema(schema[key])
    return converted
