"""Writes a saved test's settings into an existing suite's source."""

from collections import Counter

from workspace.common.json_text import Json, JsonObject
from workspace.comparison import to_canonical_json
from workspace.suites import formats, tool_updates
from workspace.suites.definition import SuiteDraft
from workspace.suites.formats import suite_file

# These determine how tools are sent, so like the tools they apply to every case.
_TOOL_SETTINGS = ("strict", "inline_refs")


def update_suite_settings(source: str, test: SuiteDraft) -> str:
    """Copy the tool settings of `test`, and its settings for the columns that the suite has."""
    head = suite_file.parse_suite_file("", source).head.value
    for key in _TOOL_SETTINGS:
        value = test.head.value.get(key)
        if value is not None and value != head.get(key, False):
            source = suite_file.set_field(source, "", key, value)
    columns = head.get("models", [])
    test_columns = list(map(_expand_column, test.head.value.get("models", ())))
    model_counts = Counter(_expand_column(column)["model"] for column in columns)
    updated_columns = [_update_column(column, test_columns, model_counts) for column in columns]
    if to_canonical_json(updated_columns) != to_canonical_json(columns):
        source = suite_file.set_field(source, "", "models", updated_columns)
    return source


def update_case_settings(source: str, test: SuiteDraft) -> str:
    """Copy each test case's settings to the suite's case with the same input and `expect`."""
    suite = suite_file.parse_suite_file("", source)
    test_fields = {
        tool_updates.get_case_key(test, case): test.head.value | case.value for case in test.cases
    }
    for case in suite.cases:
        if fields := test_fields.pop(tool_updates.get_case_key(suite, case), None):
            for key, value in formats.diff_settings(fields, suite.head.value | case.value).items():
                source = suite_file.set_field(source, case.prefix, key, value)
    return source


def _expand_column(column: Json) -> JsonObject:
    return column if isinstance(column, dict) else {"model": column}


def _update_column(
    column: Json, test_columns: list[JsonObject], model_counts: Counter[str]
) -> Json:
    """Match by model. If the suite or the test repeats that model, match by label too."""
    fields = _expand_column(column)
    matches = [other for other in test_columns if other["model"] == fields["model"]]
    if len(matches) > 1 or model_counts[fields["model"]] > 1:
        matches = [other for other in matches if other.get("label") == fields.get("label")]
    if len(matches) != 1:
        return column
    updated = fields | {key: value for key, value in matches[0].items() if key != "label"}
    return column if updated == fields else updated
