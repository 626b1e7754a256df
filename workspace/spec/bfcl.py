"""The matching rules of the Berkeley Function Calling Leaderboard, quirks included.

Scores are comparable with the published ones only if nothing here is made stricter or more lenient.
The one exception is a call leaked as text, which BFCL's own handler for that model would decode.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workspace.common.json_pointer import append_key
from workspace.common.json_text import Json, JsonObject
from workspace.llm.types import Reply, Tool, ToolCall
from workspace.spec.matchers import build_expect_error, preview_value

OPTIONAL_MARKER = ""  # among the accepted values: the parameter is optional
_TYPES: dict[str, type] = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
}
_NORMALIZATION_TABLE = str.maketrans("'", '"', " ,./-_*^")


@dataclass(frozen=True, slots=True)
class BfclAnswer:
    tool: Tool
    accepted: dict[str, list[Json]]

    def iter_differences(self, call: ToolCall) -> Iterator[str]:
        name, arguments = self.tool.name, call.arguments
        if call.name != name:
            yield f"Expected a call to {name}, got one to {call.name}."
            return
        declared = self.tool.parameters.get("properties", {})
        required = [
            key for key, accepted in self.accepted.items() if OPTIONAL_MARKER not in accepted
        ]
        for key in dict.fromkeys([*self.tool.parameters.get("required", ()), *required]):
            if key not in arguments:
                expected = self._describe_expected(key)
                yield f"{name} {append_key('', key)}: expected {expected}, got nothing."
        for key, value in arguments.items():
            if key not in declared or key not in self.accepted:
                yield f"{name} {append_key('', key)}: expected nothing, got {preview_value(value)}."
            elif not _is_accepted(declared[key], self.accepted[key], value):
                expected, actual = self._describe_expected(key), preview_value(value)
                yield f"{name} {append_key('', key)}: expected {expected}, got {actual}."

    def _describe_expected(self, key: str) -> str:
        accepted = self.accepted.get(key, [])
        labels = [
            "nothing" if option == OPTIONAL_MARKER else preview_value(option) for option in accepted
        ]
        return " or ".join(labels) or "a value, but the entry accepts none"


@dataclass(frozen=True, slots=True)
class BfclExpectation:
    answers: tuple[BfclAnswer, ...] | None  # None: any call at all, as in the relevance category

    @property
    def tool_names(self) -> tuple[str, ...]:
        return tuple(answer.tool.name for answer in self.answers or ())

    def find_failures(self, replies: Sequence[Reply]) -> tuple[str, ...]:
        calls = list(replies[0].tool_calls) if replies else []
        is_malformed = bool(replies and replies[0].error) or any(
            not isinstance(call.arguments, dict) for call in calls
        )
        if self.answers == ():
            if replies and any(notice.code == "leaked-call" for notice in replies[0].notices):
                return ("Expected no call, got one written as text: see `text_format`.",)
            return () if is_malformed or not calls else (f"Expected no call, got {calls[0].name}.",)
        if is_malformed:
            return ("The model wrote a call that cannot be decoded.",)
        if self.answers is None:
            return () if calls else ("Expected a call, got none.",)
        if len(calls) != len(self.answers):
            expected = "1 call" if len(self.answers) == 1 else f"{len(self.answers)} calls"
            return (f"Expected {expected}, got {len(calls) or 'none'}.",)
        # Matching is greedy: each answer takes the first matching call, without backtracking.
        for answer in self.answers:
            differences = [tuple(answer.iter_differences(call)) for call in calls]
            if () not in differences:
                candidates = zip(calls, differences, strict=True)
                return min(
                    candidates, key=lambda pair: (pair[0].name != answer.tool.name, len(pair[1]))
                )[1]
            del calls[differences.index(())]
        return ()


def parse_ground_truth(ground_truth: Json, tools: Sequence[Tool], pointer: str) -> BfclExpectation:
    """Parse `ground_truth`: a list of calls, `[]` for none, or "any" for one or more."""
    if ground_truth == "any":
        return BfclExpectation(None)
    if not isinstance(ground_truth, list):
        raise build_expect_error(
            pointer,
            "expected a list of {tool: {parameter: [accepted values]}}, "
            f"got {preview_value(ground_truth)}",
        )
    answers = []
    for index, call in enumerate(ground_truth):
        if not isinstance(call, dict) or len(call) != 1:
            raise build_expect_error(
                append_key(pointer, index),
                f"expected {{tool: {{parameter: [accepted values]}}}}, got {preview_value(call)}",
            )
        [(name, accepted)] = call.items()
        tool = next((tool for tool in tools if tool.name == name), None)
        if tool is None:
            raise build_expect_error(append_key(pointer, index), f'unknown tool "{name}"')
        if not isinstance(accepted, dict) or not all(type(v) is list for v in accepted.values()):
            raise build_expect_error(
                append_key(pointer, index), "each parameter must have a list of accepted values"
            )
        answers.append(BfclAnswer(tool, accepted))
    return BfclExpectation(tuple(answers))


def _get_declared_type(schema: Json) -> type | None:
    return _TYPES.get(str(schema.get("type", "string"))) if isinstance(schema, dict) else None


def _get_accepted_type(accepted: list[Json]) -> type | None:
    return next((type(option) for option in accepted if option != OPTIONAL_MARKER), None)


def _is_accepted(schema: Json, accepted: list[Json], value: Json) -> bool:
    declared = _get_declared_type(schema)
    item_type = _get_declared_type(schema.get("items")) if declared is list else None
    actual_type = float if declared is float and type(value) is int else type(value)
    accepted_type = _get_accepted_type(accepted)
    if actual_type not in (declared, accepted_type):
        return False
    if actual_type is list and item_type and not _has_valid_item_types(item_type, accepted, value):
        return False
    if accepted_type not in (None, declared):  # such as a variable's name, given for an array
        return value in accepted
    if declared is dict:
        return any(_matches_object(option, value) for option in accepted)
    if declared is list:
        matches = _matches_object if item_type is dict else _is_equivalent
        lists: list[Json] = [[] if option == OPTIONAL_MARKER else option for option in accepted]
        return any(
            isinstance(option, list)
            and len(option) == len(value)
            and all(map(matches, option, value))
            for option in lists
        )
    return any(_is_equivalent(option, value) for option in accepted)


def _has_valid_item_types(item_type: type, accepted: list[Json], items: list[Json]) -> bool:
    return any(
        not isinstance(option, list)
        or {type(item) for item in items} <= {item_type, _get_accepted_type(option)}
        for option in accepted
    )


def _is_equivalent(accepted: Json, value: Json) -> bool:
    if isinstance(accepted, str) and isinstance(value, str):
        return (
            accepted.translate(_NORMALIZATION_TABLE).lower()
            == value.translate(_NORMALIZATION_TABLE).lower()
        )
    return bool(accepted == value)


def _matches_object(accepted: Json, value: Json) -> bool:
    if not (isinstance(accepted, dict) and isinstance(value, dict)):
        return False
    choices: JsonObject = {k: v if isinstance(v, list) else [v] for k, v in accepted.items()}
    return all(
        any(_is_equivalent(option, item) for option in choices.get(key, ()))
        for key, item in value.items()
    ) and all(key in value or OPTIONAL_MARKER in options for key, options in choices.items())
