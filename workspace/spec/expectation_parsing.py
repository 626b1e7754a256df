"""Parses an `expect` value. Every error has the JSON pointer of its cause."""

from collections.abc import Sequence

from workspace.common.json_pointer import append_key
from workspace.common.json_text import Json, JsonObject
from workspace.llm.schema.subschemas import resolve_root
from workspace.llm.types import Tool
from workspace.spec import bfcl, matchers
from workspace.spec.call_matching import ExpectedCall
from workspace.spec.expectations import Criteria, Expectation, Rubric
from workspace.spec.matchers import MAX_MATCHING_SIZE, Matcher, build_expect_error, preview_value

MAX_ALTERNATIVES = 32
MAX_RUBRIC_LENGTH = 10_000
_FIELDS = ("calls", "ordered", "extra_calls", "forbidden", "text", "state", "rubric", "any_of")


def parse_expectation(expect: Json, tools: Sequence[Tool], pointer: str = "/expect") -> Expectation:
    """Parse a list of calls, or an object with the fields of `Criteria`."""
    if isinstance(expect, list):
        return Criteria(_parse_calls(expect, tools, pointer))
    if not isinstance(expect, dict):
        raise build_expect_error(
            pointer, f"expected a list of calls, or [] for no call, got {preview_value(expect)}"
        )
    if expect.keys() == {"bfcl"}:
        return bfcl.parse_ground_truth(expect["bfcl"], tools, f"{pointer}/bfcl")
    if "name" in expect:
        raise build_expect_error(pointer, "expected a list of calls, even if there is only one")
    _reject_unknown_fields(expect, _FIELDS, pointer)
    if not isinstance(expect.get("text", ""), str | dict):
        raise build_expect_error(
            f"{pointer}/text", "expected a string, or a matcher such as $contains"
        )
    if expect.get("state", {}) is None:
        raise build_expect_error(f"{pointer}/state", "expected a value or a matcher, got null")
    return Criteria(
        calls=(
            _parse_calls(expect["calls"], tools, f"{pointer}/calls") if "calls" in expect else None
        ),
        ordered=_get_flag(expect, "ordered", pointer),
        extra_calls=_get_flag(expect, "extra_calls", pointer),
        forbidden=_parse_calls(
            expect.get("forbidden", []), tools, f"{pointer}/forbidden", is_forbidden=True
        ),
        text=_parse_matcher_field(expect, "text", pointer),
        state=_parse_matcher_field(expect, "state", pointer),
        rubric=_parse_rubric(expect["rubric"], f"{pointer}/rubric") if "rubric" in expect else None,
        any_of=(
            _parse_alternatives(expect["any_of"], tools, f"{pointer}/any_of")
            if "any_of" in expect
            else ()
        ),
    )


def _get_flag(fields: JsonObject, key: str, pointer: str) -> bool:
    flag = fields.get(key, False)
    if not isinstance(flag, bool):
        raise build_expect_error(
            f"{pointer}/{key}", f"expected true or false, got {preview_value(flag)}"
        )
    return flag


def _parse_matcher_field(fields: JsonObject, key: str, pointer: str) -> Matcher | None:
    return matchers.parse_matcher(fields[key], f"{pointer}/{key}") if key in fields else None


def _parse_rubric(text: Json, pointer: str) -> Rubric:
    if not isinstance(text, str) or not text.strip():
        raise build_expect_error(pointer, f"expected a non-empty string, got {preview_value(text)}")
    if len(text) > MAX_RUBRIC_LENGTH:
        raise build_expect_error(
            pointer, f"{len(text):,} characters exceed the limit of {MAX_RUBRIC_LENGTH:,}"
        )
    return Rubric(pointer, text)


def _parse_alternatives(
    alternatives: Json, tools: Sequence[Tool], pointer: str
) -> tuple[Expectation, ...]:
    if not isinstance(alternatives, list) or not alternatives:
        raise build_expect_error(
            pointer, f"expected a non-empty list of expectations, got {preview_value(alternatives)}"
        )
    if len(alternatives) > MAX_ALTERNATIVES:
        raise build_expect_error(
            pointer, f"{len(alternatives)} alternatives exceed the limit of {MAX_ALTERNATIVES}"
        )
    return tuple(
        parse_expectation(alternative, tools, append_key(pointer, index))
        for index, alternative in enumerate(alternatives)
    )


def _parse_calls(
    calls: Json, tools: Sequence[Tool], pointer: str, *, is_forbidden: bool = False
) -> tuple[ExpectedCall, ...]:
    if not isinstance(calls, list):
        raise build_expect_error(
            pointer, f"expected a list of calls, or [] for no call, got {preview_value(calls)}"
        )
    if len(calls) > MAX_MATCHING_SIZE:
        kind = "forbidden" if is_forbidden else "expected"
        raise build_expect_error(
            pointer, f"{len(calls)} {kind} calls exceed the limit of {MAX_MATCHING_SIZE}"
        )
    schemas = {tool.name: tool.parameters for tool in tools} if calls else {}
    return tuple(
        _parse_call(call, schemas, append_key(pointer, index), is_forbidden=is_forbidden)
        for index, call in enumerate(calls)
    )


def _parse_call(
    call: Json, schemas: dict[str, JsonObject], pointer: str, *, is_forbidden: bool
) -> ExpectedCall:
    if not isinstance(call, dict):
        raise build_expect_error(
            pointer,
            f"expected an object with `name` and optional `arguments`, got {preview_value(call)}",
        )
    allowed = ("name", "arguments") if is_forbidden else ("name", "arguments", "optional")
    _reject_unknown_fields(call, allowed, pointer)
    name = call.get("name")
    if not isinstance(name, str):
        raise build_expect_error(
            f"{pointer}/name", f"expected a tool name, got {preview_value(name)}"
        )
    if name not in schemas:
        raise build_expect_error(f"{pointer}/name", f'unknown tool "{name}"')
    optional = _get_flag(call, "optional", pointer)
    if "arguments" not in call:
        return ExpectedCall(name, matchers.ANYTHING, optional)
    arguments, arguments_pointer = call["arguments"], f"{pointer}/arguments"
    if not isinstance(arguments, dict):
        raise build_expect_error(
            arguments_pointer, f"expected an object, got {preview_value(arguments)}"
        )
    # An additional argument must not let a call evade its `forbidden` entry.
    parse = matchers.parse_subset_matcher if is_forbidden else matchers.parse_matcher
    return ExpectedCall(
        name, parse(arguments, arguments_pointer, resolve_root(schemas[name])), optional
    )


def _reject_unknown_fields(value: JsonObject, allowed: tuple[str, ...], pointer: str) -> None:
    for key in value:
        if key not in allowed:
            raise build_expect_error(
                append_key(pointer, key), f"unknown field; use {', '.join(allowed)}"
            )
