"""Create and update saved suites, and build single-case suites from a run."""

import difflib
import re
from dataclasses import replace

from django.contrib.auth.models import User
from django.db.models import F
from django.utils import timezone
from django.utils.text import slugify

from workspace.common import documents, json_text
from workspace.common.errors import Conflict
from workspace.common.json_text import Json, JsonObject
from workspace.comparison import compare_lanes, to_canonical_json
from workspace.runs import serializers
from workspace.runs import services as runs
from workspace.runs.models import Run
from workspace.spec.matchers import preview_value
from workspace.spec.models import Spec
from workspace.spec.prompts import get_opening_prompt
from workspace.suites import case_from_run, definition, formats, settings_updates, tool_updates
from workspace.suites.definition import LocatedValue, SuiteDraft
from workspace.suites.formats import SourceFile, suite_file
from workspace.suites.models import Result, SavedSuite
from workspace.suites.types import (
    CandidateTest,
    ExpectationCandidate,
    SuiteChangePreview,
    SuiteDetail,
    SuiteListItem,
)

_MAX_CANDIDATES = 8
# A suite without a `title` uses its file name, including the extension, as its title.
_FILE_EXTENSION_PATTERN = re.compile(r"\.(ya?ml|jsonl?|[ct]sv)$", re.IGNORECASE)
_CASE_FIELDS = ("messages", "prompt", "steps", "simulated_user", "expect")


def get_file_name(saved: SavedSuite) -> str:
    stem = slugify(_FILE_EXTENSION_PATTERN.sub("", saved.title), allow_unicode=True)
    return f"{stem[:60].strip('-') or 'suite'}.yaml"


def parse_saved_suite(saved: SavedSuite) -> SuiteDraft:
    return suite_file.parse_suite_file(get_file_name(saved), saved.source)


def serialize_list_item(saved: SavedSuite) -> SuiteListItem:
    return {
        "id": str(saved.id),
        "url": saved.get_absolute_url(),
        "title": saved.title,
        "file": get_file_name(saved),
        "cases": saved.case_count,
        "version": saved.version,
    }


def serialize_suite(saved: SavedSuite) -> SuiteDetail:
    head = parse_saved_suite(saved).head.value
    models = [
        column if isinstance(column, str) else column.get("label") or column["model"]
        for column in head.get("models", ())
    ]
    return {
        **serialize_list_item(saved),
        "models": list(dict.fromkeys(models)),
        "repeats": head.get("repeats", 1),
        "source": saved.source,
        "mcp": "mcp" in head or "environment" in head,
    }


def _build_model_fields(
    file: SourceFile, fallback_title: str = "", stored: SuiteDraft | None = None
) -> dict[str, str | int]:
    suite = definition.validate_suite(suite_file.parse_suite_file(*file), stored=stored)
    return {
        "title": json_text.sanitize_for_database(
            suite.draft.head.value.get("title") or fallback_title or suite.title
        ),
        # A lone surrogate can occur only in JSON, where its backslash escape is equivalent.
        "source": documents.decode_text(file.source).encode(errors="backslashreplace").decode(),
        "case_count": len(suite.cases),
    }


def create_suite(owner: User, file: SourceFile, answers: SourceFile | None = None) -> SavedSuite:
    """Validate and save `file`. A suite file is stored verbatim; other formats become YAML."""
    if answers or not formats.is_suite_file(file):
        draft = formats.parse_suite(file, answers)
        definition.validate_suite(draft)
        file = SourceFile(file.name, suite_file.dump_suite_file(draft))
    return SavedSuite.objects.create(owner=owner, **_build_model_fields(file))


def update_source(saved: SavedSuite, source: str, version: int) -> None:
    """Validate and save `source`. Raise Conflict if `version` is not the stored version."""
    fallback_title = saved.title if _FILE_EXTENSION_PATTERN.search(saved.title) else ""
    fields = _build_model_fields(
        SourceFile(get_file_name(saved), source), fallback_title, parse_saved_suite(saved)
    )
    matching_version = SavedSuite.objects.filter(id=saved.id, version=version)
    if not matching_version.update(**fields, version=F("version") + 1, updated=timezone.now()):
        raise Conflict("The suite was changed elsewhere. Copy your edits, then reload the page.")
    saved.refresh_from_db()


def add_cases(saved: SavedSuite, file: SourceFile, *, update_tools: bool = False) -> None:
    source = _merge_cases(saved, file, update_tools=update_tools)
    if source != saved.source:
        update_source(saved, source, saved.version)


def preview_cases(
    saved: SavedSuite, file: SourceFile, *, update_tools: bool = False
) -> SuiteChangePreview:
    """Return the source that `add_cases` would store, the current version, and their diff."""
    source = _merge_cases(saved, file, update_tools=update_tools)
    # Compare in one YAML style, so that a reformatted block does not obscure the change.
    before, after = (
        documents.dump_yaml(documents.load_document(text)).splitlines()
        for text in (saved.source, source)
    )
    lines_without_header = list(difflib.unified_diff(before, after, lineterm=""))[3:]
    diff = ["@@" if line.startswith("@@") else line for line in lines_without_header]
    return {"source": source, "version": saved.version, "diff": diff}


def _merge_cases(saved: SavedSuite, file: SourceFile, *, update_tools: bool) -> str:
    """Return `saved.source` with the cases of `file` appended.

    With `update_tools`, also copy a suite file's tools and settings, and skip duplicate cases.
    """
    update_tools = update_tools and formats.is_suite_file(file)
    source = saved.source
    if update_tools:
        test = definition.validate_suite(formats.parse_suite(file)).draft
        source = settings_updates.update_suite_settings(
            tool_updates.update_suite_tools(source, test), test
        )
        source = settings_updates.update_case_settings(source, test)
    current_draft = suite_file.parse_suite_file(get_file_name(saved), source)
    new_cases = formats.add_file_cases(current_draft, file).cases[len(current_draft.cases) :]
    if update_tools:
        existing_keys = {
            tool_updates.get_case_key(current_draft, case) for case in current_draft.cases
        }
        new_cases = [
            case
            for case in new_cases
            if tool_updates.get_case_key(current_draft, case) not in existing_keys
        ]
    added_cases = [case.value for case in new_cases]
    existing_names = {
        case.name for case in definition.validate_suite(current_draft, stored=current_draft).cases
    }
    # Two tests that were saved from runs of one prompt have the same name.
    if formats.is_suite_file(file):
        for case in added_cases:
            if case["name"] in existing_names:
                case["name"] = definition.generate_case_name(case["name"], existing_names)
            existing_names.add(case["name"])
    definition.validate_suite(
        replace(current_draft, cases=[*current_draft.cases, *new_cases]),
        stored=parse_saved_suite(saved),
    )
    return suite_file.append_cases(source, added_cases) if added_cases else source


def _describe_expected_call(call: JsonObject) -> str:
    if "arguments" not in call:
        return f"Any valid call to {call['name']}"
    arguments = ", ".join(
        f"{key}: {preview_value(value)}" for key, value in call["arguments"].items()
    )
    return f"{call['name']}({arguments})"


def get_run_expect(spec: Spec) -> Json:
    """Return the `expect` of `spec`, or one that accepts any valid calls if it has none."""
    return {} if spec.expect is None else spec.expect


def list_expectation_candidates(
    run: Run, *, follow_ups_as_steps: bool = False
) -> list[ExpectationCandidate]:
    """Return the run's `expect`, if any, and an expectation for each behaviour of its lanes."""
    spec, lanes = runs.get_spec(run), serializers.serialize_lanes(run)
    labels = {lane["id"]: lane["label"] for lane in lanes}
    candidates: list[ExpectationCandidate] = []
    if spec.has_expectations:
        candidates.append(
            {
                "summary": "What this run expects",
                "by": [],
                "lanes": [],
                "expect": get_run_expect(spec),
                "spec": spec.to_json(),
            }
        )
    behaviours = sorted(
        compare_lanes(lanes)["behaviours"], key=lambda behaviour: not behaviour["valid"]
    )
    for behaviour in behaviours[:_MAX_CANDIDATES]:
        replay_case = case_from_run.build_replay_case(
            spec, run.lanes.get(id=behaviour["lanes"][0]), follow_ups_as_steps=follow_ups_as_steps
        )
        expected = replay_case.to_expected_calls()
        if replay_case.calls and not expected:
            continue  # The lane called only undefined tools, which no expectation accepts.
        candidates.append(
            {
                "summary": ", ".join(map(_describe_expected_call, expected)) or "No call",
                "by": list(
                    dict.fromkeys(
                        labels[lane_id] for lane_id in behaviour["lanes"] if behaviour["valid"]
                    )
                ),
                "lanes": behaviour["lanes"],
                "expect": expected,
                "spec": replay_case.to_test_fields(),
            }
        )
    return candidates


def build_candidate_tests(run: Run, draft: Spec | None = None) -> list[CandidateTest]:
    """Return a single-case suite for each expectation candidate of `run`.

    Without a candidate, the case accepts any valid calls. The tools and settings in which `draft`
    differs from the run replace the run's.
    """
    fallback: ExpectationCandidate = {
        "summary": "Any valid calls",
        "by": [],
        "lanes": [],
        "expect": {},
        "spec": runs.get_spec(run).to_json() | {"expect": {}},
    }
    # The `expect` of the run's latest experiment is listed first, since the user chose it.
    latest_experiment = Result.objects.filter(subject__run=run).order_by("-created").first()
    goal = to_canonical_json(latest_experiment.defaults["expect"]) if latest_experiment else ""

    def has_goal(candidate: ExpectationCandidate) -> bool:
        # An experiment on a run with follow-ups covers only the last one.
        last_steps = candidate["spec"].get("steps", [])[-1:]
        expects = (candidate["expect"], *(step.get("expect") for step in last_steps))
        return goal in map(to_canonical_json, expects)

    candidates = sorted(
        list_expectation_candidates(run, follow_ups_as_steps=True), key=has_goal, reverse=True
    )
    candidates = candidates or [fallback]
    if draft is not None:
        run_fields, draft_fields = runs.get_spec(run).to_json(), draft.to_json()
        for candidate in candidates:
            candidate["spec"] = _apply_draft(candidate["spec"], run_fields, draft_fields)
    return [
        {
            "summary": candidate["summary"],
            "by": candidate["by"],
            "source": _build_suite_source(run, candidate["spec"]),
        }
        for candidate in candidates
    ]


def _apply_draft(spec: JsonObject, run_fields: JsonObject, draft_fields: JsonObject) -> JsonObject:
    """Return `spec` with the draft's changes, except to `_CASE_FIELDS`.

    Those are retained because the expectation was derived from that input.
    """
    updated = dict(spec)
    for key in run_fields | draft_fields:
        if key in _CASE_FIELDS:
            continue
        if key not in draft_fields:
            updated.pop(key, None)
        elif to_canonical_json(draft_fields[key]) != to_canonical_json(run_fields.get(key)):
            updated[key] = draft_fields[key]
    return updated


def _build_suite_source(run: Run, spec: JsonObject) -> str:
    case = {key: spec[key] for key in _CASE_FIELDS if spec.get(key) is not None}
    name = definition.generate_case_name(get_opening_prompt(spec) or run.title, ())
    models = [column if len(column) > 1 else column["model"] for column in spec.get("models", ())]
    suite_fields = {key: value for key, value in spec.items() if key not in _CASE_FIELDS}
    head = (
        {"title": "", "models": models}
        | suite_fields
        | {"title": _derive_suite_title(run, spec), "models": models}
    )
    return suite_file.dump_suite_file(
        SuiteDraft(LocatedValue(head, ""), [LocatedValue({"name": name} | case, "")])
    )


def _derive_suite_title(run: Run, spec: JsonObject) -> str:
    tools = spec.get("tools", [])
    return str(tools[0]["name"][:200] if len(tools) == 1 else run.title)
