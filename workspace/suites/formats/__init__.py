"""Parse suites and cases from files. The file extension or content selects the format."""

from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from workspace.common.json_text import JsonObject, dumps
from workspace.comparison import to_canonical_json
from workspace.spec.models import Spec, parse_spec
from workspace.suites import definition
from workspace.suites.definition import LocatedValue, SuiteDraft
from workspace.suites.formats import bfcl, csv_cases, json_lines, suite_file

_CSV_SUFFIXES = (".csv", ".tsv")
_JSONL_SUFFIXES = (".jsonl", ".ndjson")


class SourceFile(NamedTuple):
    name: str
    source: bytes | str

    @property
    def suffix(self) -> str:
        return PurePath(self.name).suffix.lower()


def is_suite_file(file: SourceFile) -> bool:
    return file.suffix not in _CSV_SUFFIXES + _JSONL_SUFFIXES and not bfcl.is_question_file(
        file.source
    )


def parse_suite(file: SourceFile, answers: SourceFile | None = None) -> SuiteDraft:
    """Parse `file`, in any supported format, as a suite. `answers` applies only to BFCL."""
    if answers or bfcl.is_question_file(file.source):
        return bfcl.parse_bfcl_suite(*file, answers)
    if is_suite_file(file):
        return suite_file.parse_suite_file(*file)
    return add_file_cases(SuiteDraft(LocatedValue({}, file.name), []), file)


def add_file_cases(draft: SuiteDraft, file: SourceFile) -> SuiteDraft:
    """Return `draft` with the cases of `file` appended.

    CSV and JSON Lines cases use `draft`'s defaults. Cases of another suite retain that suite's.
    """
    defaults = draft.head.value
    if file.suffix in _CSV_SUFFIXES:
        added = csv_cases.parse_csv_cases(*file, defaults)
    elif file.suffix in _JSONL_SUFFIXES:
        added = json_lines.parse_json_lines(*file)
    else:
        added = _convert_suite_cases(parse_suite(file), defaults)
    return replace(draft, cases=[*draft.cases, *added])


def _convert_suite_cases(other: SuiteDraft, defaults: JsonObject) -> list[LocatedValue]:
    suite = definition.validate_suite(other)
    differing_settings = diff_settings(suite.defaults, defaults)
    return [
        replace(located_case, value={"name": case.name} | differing_settings | located_case.value)
        for case, located_case in zip(suite.cases, other.cases, strict=True)
    ]


def diff_settings(fields: JsonObject, defaults: JsonObject) -> JsonObject:
    """Return the fields that a case must set on top of `defaults` to be run as `fields`."""
    setting_names = Spec.model_fields.keys() - {"models", "title", "repeats"}
    case_settings, suite_settings = (
        {key: value for key, value in mapping.items() if key in setting_names}
        for mapping in (fields, defaults)
    )
    spec_defaults = Spec().model_dump(include=set(suite_settings))
    if _has_same_tools(case_settings, suite_settings):
        case_settings["tools"] = suite_settings["tools"] = []
    return {
        key: value
        for key, value in (spec_defaults | case_settings).items()
        if key not in suite_settings
        or to_canonical_json(value) != to_canonical_json(suite_settings[key])
    }


def _has_same_tools(first: JsonObject, second: JsonObject) -> bool:
    tools = [parse_spec({"tools": fields.get("tools", [])}).to_json() for fields in (first, second)]
    return dumps(tools[0]) == dumps(tools[1])
