"""Rejects a well-formed `expect` that no conversation can meet, or that cannot be evaluated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workspace.common.json_text import Json, JsonObject, dumps
from workspace.llm.schema.subschemas import resolve_root
from workspace.spec import matchers, satisfiability
from workspace.spec.matchers import build_expect_error

# A call's JSON pointer in the spec, and its `name` and `arguments`.
_LocatedCall = tuple[str, JsonObject]


@dataclass(frozen=True, slots=True)
class ExpectationChecker:
    """BFCL entries are exempt: some of their accepted answers violate their own schema."""

    schemas: dict[str, JsonObject]  # by tool name
    has_environment: bool
    has_judge: bool

    def check_expectations(self, expect: Json, step_expects: Sequence[Json]) -> None:
        """Raise BadInput at the first conflict. None stands for an absent `expect`."""
        for index, step_expect in enumerate(step_expects):
            outer_forbidden = list(_iter_calls(expect, "forbidden", "/expect"))
            self._check_expect(step_expect, f"/steps/{index}/expect", outer_forbidden)
        self._check_expect(expect, "/expect", [])

    def _check_expect(
        self, expect: Json, pointer: str, outer_forbidden: list[_LocatedCall]
    ) -> None:
        forbidden = list(_iter_calls(expect, "forbidden", pointer))
        for call_pointer, call in forbidden:
            self._check_arguments(call, call_pointer, is_subset=True)
        forbidden += outer_forbidden
        for call_pointer, call in _iter_calls(expect, "calls", pointer):
            self._check_arguments(call, call_pointer, is_subset=False)
            for entry_pointer, entry in () if call.get("optional") else forbidden:
                if self._is_always_forbidden(call, entry):
                    cause = f"this call to {call['name']} is required, but {entry_pointer}"
                    raise build_expect_error(call_pointer, f"{cause} forbids it")
        if not isinstance(expect, dict):
            return
        if "text" in expect and satisfiability.find_conflict(expect["text"], {"type": "string"}):
            raise build_expect_error(
                f"{pointer}/text", "no text can match this: use a string, $contains or $pattern"
            )
        if "state" in expect and not self.has_environment:
            raise build_expect_error(f"{pointer}/state", "`state` requires an `environment`")
        if "state" in expect and satisfiability.find_conflict(expect["state"], {}):
            raise build_expect_error(f"{pointer}/state", "no state can match this")
        if "rubric" in expect and not self.has_judge:
            raise build_expect_error(
                f"{pointer}/rubric", "`rubric` requires `judge`, as in `judge: ollama/qwen3`"
            )
        for index, alternative in enumerate(expect.get("any_of", ())):
            self._check_expect(alternative, f"{pointer}/any_of/{index}", forbidden)

    def _check_arguments(self, call: JsonObject, pointer: str, *, is_subset: bool) -> None:
        if "arguments" not in call:
            return
        arguments = call["arguments"]
        is_wrapped = is_subset and not matchers.find_keyword(arguments)
        conflict = satisfiability.find_conflict(
            {"$contains": arguments} if is_wrapped else arguments, self.schemas[call["name"]]
        )
        if conflict:
            suffix = conflict.pointer.removeprefix("/$contains" if is_wrapped else "")
            cause = f"no valid call to {call['name']} can match this: {conflict.reason}"
            raise build_expect_error(f"{pointer}/arguments{suffix}", cause)

    def _is_always_forbidden(self, call: JsonObject, entry: JsonObject) -> bool:
        """Return whether `entry` matches every call that `call` does, or False if undecidable."""
        if call["name"] != entry["name"]:
            return False
        if not entry.get("arguments"):
            return True
        arguments, schema = call.get("arguments"), self.schemas[call["name"]]
        if dumps(arguments) == dumps(entry["arguments"]):
            return True
        if arguments is None or not matchers.is_literal(arguments):
            return False
        # With defaults, a literal has several forms, which `$absent` and `$exact` distinguish.
        if '"default"' in dumps(schema) and not matchers.is_literal(entry["arguments"]):
            return False
        matcher = matchers.parse_subset_matcher(entry["arguments"], "", resolve_root(schema))
        return matcher.matches_value(arguments)


def _iter_calls(expect: Json, key: str, pointer: str) -> Iterator[_LocatedCall]:
    """Yield the entries of the field `key`. A list is shorthand for `calls`."""
    if isinstance(expect, list) and key == "calls":
        yield from ((f"{pointer}/{index}", call) for index, call in enumerate(expect))
    elif isinstance(expect, dict):
        calls = enumerate(expect.get(key, ()))
        yield from ((f"{pointer}/{key}/{index}", call) for index, call in calls)
