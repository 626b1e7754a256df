"""Validate a suite: default spec fields, named cases that override them, and a pass rate."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from pydantic import Field, ValidationError

from workspace.common import json_pointer
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject
from workspace.common.memoization import memoize
from workspace.common.text import to_single_line
from workspace.comparison import to_canonical_json
from workspace.spec.matchers import preview_value
from workspace.spec.models import Column, Spec, StrictModel, convert_validation_error
from workspace.spec.prompts import get_opening_prompt
from workspace.suites.case_specs import CaseSpecBuilder, freeze_shared_fields

MAX_CASES = 20_000
MAX_ATTEMPTS = 200_000
MAX_NAME_LENGTH = 300
CASE_FIELDS = ("name", "category", "notes")


class SuiteSettings(StrictModel):
    """Suite-level fields that are not spec fields."""

    pass_rate: float = Field(1.0, ge=0, le=1)
    concurrency: int = Field(8, ge=1, le=256)
    requests_per_minute: float | None = Field(None, gt=0)


@dataclass(frozen=True, slots=True)
class LocatedValue:
    """A parsed value with its source location. `prefix` is its JSON pointer within `file`."""

    value: Json
    file: str
    find_line: Callable[[str], int | None] = lambda pointer: None
    prefix: str = ""

    def add_error_location(self, error: BadInput, context: str = "") -> BadInput:
        """Return a copy of `error` whose message starts with the file, line and JSON pointer."""
        pointer = self.prefix + error.pointer
        cause = str(error).removeprefix(f"{error.pointer or 'The spec'}: ")
        line = error.line or self.find_line(pointer)
        location_parts = [self.file, line and not error.line and f"line {line}", pointer, context]
        message = f"{', '.join(part for part in location_parts if part)}: {cause}"
        return BadInput(message, pointer=pointer, line=line, column=error.column)

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Add this value's source location to any BadInput raised in the block."""
        try:
            yield
        except BadInput as error:
            raise self.add_error_location(error) from None


@dataclass(frozen=True, slots=True)
class SuiteDraft:
    """A parsed suite that has not been validated. `head` holds every field except `cases`."""

    head: LocatedValue
    cases: Sequence[LocatedValue]
    # From the command line or the page. They take precedence over suite, case and column fields.
    overrides: JsonObject = field(default_factory=dict)

    def apply_overrides(self, models: Sequence[str] = (), **overrides: Json) -> "SuiteDraft":
        """Return a copy with `models` and the non-None `overrides` applied.

        A model that the suite already lists, by id or label, retains its column's settings.
        """
        new_overrides = {name: value for name, value in overrides.items() if value is not None}
        if models:
            suite_models = self.head.value.get("models")
            suite_models = suite_models if isinstance(suite_models, list) else []
            columns: list[Json] = [column for column in suite_models if isinstance(column, dict)]
            new_overrides["models"] = [
                column
                for model in dict.fromkeys(models)
                for column in [
                    candidate for candidate in columns if candidate.get("label") == model
                ]
                or [candidate for candidate in columns if candidate.get("model") == model]
                or [model]
            ]
        return replace(self, overrides=self.overrides | new_overrides)

    def add_error_location(
        self, error: BadInput, case: LocatedValue | None = None, case_name: str = ""
    ) -> BadInput:
        """Locate `error` in the case or suite that defines its field, unless it is an override."""
        top_level_key = next(iter(json_pointer.split_keys(error.pointer)), None)
        if top_level_key in self.overrides:
            return error
        if case is None or (top_level_key in self.head.value and top_level_key not in case.value):
            return self.head.add_error_location(error, case_name and f'for the case "{case_name}"')
        return case.add_error_location(error)


@dataclass(frozen=True, slots=True)
class SuiteCase:
    name: str
    category: str
    fields: JsonObject
    repeats: int


@dataclass(frozen=True, slots=True)
class Suite:
    title: str
    settings: SuiteSettings
    defaults: JsonObject
    columns: tuple[Column, ...]
    cases: tuple[SuiteCase, ...]
    draft: SuiteDraft

    @property
    def attempt_count(self) -> int:
        return len(self.columns) * sum(case.repeats for case in self.cases)


_canonicalize_tools = memoize(to_canonical_json)


@dataclass(frozen=True)
class _StoredExpectations:
    """The expectations of a stored suite, each with the tools that it refers to."""

    draft: SuiteDraft | None

    @cached_property
    def _keys(self) -> set[tuple[str, str]]:
        if self.draft is None:
            return set()
        builder = CaseSpecBuilder(self.draft.head.value)
        return {self._get_key(builder.merge_fields(case.value)) for case in self.draft.cases}

    @staticmethod
    def _get_key(fields: JsonObject) -> tuple[str, str]:
        return _canonicalize_tools(fields.get("tools")), to_canonical_json(
            [fields.get(key) for key in ("expect", "steps", "judge", "environment")]
        )

    def __contains__(self, fields: JsonObject) -> bool:
        return self._get_key(fields) in self._keys


def validate_suite(draft: SuiteDraft, *, stored: SuiteDraft | None = None) -> Suite:
    """Run every validation that needs no connection. `models` and `cases` may be empty.

    Raise BadInput with the error's source location. When editing the suite `stored`, an
    unsatisfiable expectation that it already has is accepted.
    """
    stored_expectations = _StoredExpectations(stored)
    head = draft.head.value | draft.overrides
    defaults = {key: value for key, value in head.items() if key not in SuiteSettings.model_fields}
    defaults = freeze_shared_fields(defaults)
    try:
        settings = SuiteSettings.model_validate({key: head[key] for key in head.keys() - defaults})
        default_spec = Spec.model_validate(defaults)
        _ = default_spec.neutral_tools
    except ValidationError as error:
        raise draft.add_error_location(convert_validation_error(error)) from None
    except BadInput as error:
        raise draft.add_error_location(error) from None
    if len(draft.cases) > MAX_CASES:
        cause = f"the suite has {len(draft.cases):,} cases, and the limit is {MAX_CASES:,}."
        raise draft.add_error_location(BadInput(cause, pointer="/cases"))
    if draft.overrides:
        defaults["models"] = [
            _omit_keys(column, draft.overrides) for column in head.get("models", [])
        ]
    builder = CaseSpecBuilder(defaults)
    cases: dict[str, SuiteCase] = {}
    for located_case in draft.cases:
        case = _validate_case(draft, builder, located_case, cases, stored_expectations)
        cases[case.name] = case
    title = default_spec.title or draft.head.file[:MAX_NAME_LENGTH]
    suite = Suite(
        title, settings, defaults, tuple(default_spec.models), tuple(cases.values()), draft
    )
    if suite.attempt_count > MAX_ATTEMPTS:
        cause = (
            f"the suite has {suite.attempt_count:,} attempts, and the limit is {MAX_ATTEMPTS:,}."
        )
        raise draft.add_error_location(BadInput(f"/repeats: {cause}", pointer="/repeats"))
    return suite


def _omit_keys(value: Json, omitted: JsonObject) -> Json:
    if not isinstance(value, dict):
        return value
    return {key: item for key, item in value.items() if key not in omitted}


def _validate_case(
    draft: SuiteDraft,
    builder: CaseSpecBuilder,
    located_case: LocatedValue,
    previous_cases: dict[str, SuiteCase],
    stored_expectations: _StoredExpectations,
) -> SuiteCase:
    with located_case.locate_errors():
        if not isinstance(located_case.value, dict):
            raise BadInput("a case must be an object with `prompt` and `expect`.")
        name = _get_text_field(located_case.value, "name")
        if name in previous_cases:
            raise BadInput(f'duplicate case name "{name}".', pointer="/name")
        name = name or generate_case_name(
            str(get_opening_prompt(located_case.value) or "Case"), previous_cases
        )
        category = _get_text_field(located_case.value, "category")
        for key in ("models", *SuiteSettings.model_fields):
            if key in located_case.value:
                raise BadInput(
                    f"`{key}` must be set on the suite, not on a case.", pointer=f"/{key}"
                )
    fields = _omit_keys(located_case.value, dict.fromkeys(CASE_FIELDS) | draft.overrides)
    # A case's `prompt` replaces the suite's `steps`, and its `steps` the suite's `prompt`.
    for key, replaced_key in (("prompt", "steps"), ("steps", "prompt")):
        if fields.get(key) and draft.head.value.get(replaced_key):
            fields.setdefault(replaced_key, None)
    try:
        spec = builder.build_spec(name, fields)
        if not spec.initial_messages:
            raise BadInput("a case requires `prompt`, `steps` or `messages`.", pointer="/prompt")
        if not spec.has_expectations:
            advice = "list the calls, or write [] for no call, or {} for any valid calls"
            raise BadInput(f"`expect` is required: {advice}.", pointer="/expect")
        try:
            spec.check_expectation()
        except BadInput:
            if builder.merge_fields(fields) not in stored_expectations:
                raise
    except BadInput as error:
        raise draft.add_error_location(error, located_case, name) from None
    return SuiteCase(name, category, fields, spec.repeats)


def _get_text_field(case: JsonObject, key: str) -> str:
    value = case.get(key)
    text = "" if value is None else str(value) if type(value) is int else value
    if not isinstance(text, str):
        raise BadInput(
            f"`{key}` must be a string, got {preview_value(value)}. Put it in quotes.",
            pointer=f"/{key}",
        )
    if len(text) > MAX_NAME_LENGTH or any(
        character < " " or "\ud800" <= character <= "\udfff" for character in text
    ):
        cause = f"`{key}` must be a single line of at most {MAX_NAME_LENGTH} characters."
        raise BadInput(cause, pointer=f"/{key}")
    return text


def generate_case_name(text: str, existing_names: Collection[str]) -> str:
    """Return `text` as one line of at most 80 characters, numbered if in `existing_names`."""
    line = " ".join(to_single_line(text[:200]).split())
    name = line[:80] or "Case"
    while name in existing_names:
        name = f"{name} ({len(existing_names) + 1})"
    return name
