"""Find the cases that regressed or improved since a baseline result, and test significance."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from workspace.common import documents
from workspace.common.errors import BadInput
from workspace.common.text import format_count
from workspace.suites.definition import LocatedValue
from workspace.suites.reports.types import AttemptEntry, BaselineComparison, CaseChange, CaseChanges
from workspace.suites.significance import SIGNIFICANCE_LEVEL, PassCount, compute_change_p_value

_MAX_FILE_BYTES = 512 * 1024 * 1024  # fits `MAX_ATTEMPTS` entries with maximum-length reasons


class ColumnKey(NamedTuple):
    model: str
    label: str


class CaseCounts(NamedTuple):
    passed: int = 0
    judged: int = 0
    errors: int = 0

    @property
    def pass_count(self) -> PassCount:
        return PassCount(self.passed, self.judged)

    @property
    def attempt_count(self) -> int:
        return self.judged + self.errors


CountsByColumn = dict[ColumnKey, dict[str, CaseCounts]]  # by column, then by case name


def count_entries(entries: Iterable[AttemptEntry]) -> CountsByColumn:
    """Count the outcomes in a report's `results`, by column and case name."""
    counts: CountsByColumn = defaultdict(dict)
    for entry in entries:
        cases = counts[ColumnKey(entry["model"], entry.get("label") or entry["model"])]
        passed, judged, errors = cases.get(entry["case"], CaseCounts())
        is_error = entry.get("outcome") == "outage"
        cases[entry["case"]] = CaseCounts(
            passed + (entry["passed"] is True), judged + (not is_error), errors + is_error
        )
    return counts


def parse_baseline_file(name: str, source: bytes) -> CountsByColumn:
    with LocatedValue(None, name).locate_errors():
        text = documents.decode_text(source, _MAX_FILE_BYTES)
    try:
        return count_entries(documents.load_json(text)["results"])
    except (BadInput, LookupError, TypeError, AttributeError):
        raise BadInput(f"{name} is not the output of `sidecall test --json`.") from None


def compare_results(before: CountsByColumn, after: CountsByColumn) -> list[BaselineComparison]:
    """Compare each pair of matching columns. Two single-column results always match."""
    return [
        {
            "label": later_column.label,
            "model": later_column.model,
            "earlier_label": earlier_column.label,
            "earlier_model": earlier_column.model,
            **_compare_cases(before[earlier_column], after[later_column]),
        }
        for earlier_column, later_column in _match_columns(list(before), list(after))
    ]


def _match_columns(
    before: list[ColumnKey], after: list[ColumnKey]
) -> list[tuple[ColumnKey, ColumnKey]]:
    """Match by model and label, then by model, then by a label that moved to another model."""
    if len(before) == len(after) == 1:
        return [(before[0], after[0])]
    matches: dict[ColumnKey, ColumnKey] = {}
    for get_key in (attrgetter("model", "label"), attrgetter("model"), attrgetter("label")):
        unmatched = [column for column in before if column not in matches.values()]
        pending = [column for column in after if column not in matches]
        for column in pending:
            candidates = [other for other in unmatched if get_key(other) == get_key(column)]
            # Columns of one model differ in their settings, so an ambiguous match is no match.
            if len(candidates) == [*map(get_key, pending)].count(get_key(column)) == 1:
                matches[column] = candidates[0]
    return [(matches[column], column) for column in after if column in matches]


def _has_new_errors(before: CaseCounts, after: CaseCounts) -> bool:
    """True if the share of passes fell while the share of provider errors rose."""
    return (
        after.passed / after.attempt_count < before.passed / before.attempt_count
        and after.errors / after.attempt_count > before.errors / before.attempt_count
    )


def _compare_cases(before: dict[str, CaseCounts], after: dict[str, CaseCounts]) -> CaseChanges:
    shared = {name: (before[name], counts) for name, counts in after.items() if name in before}
    judged = {
        name: (old.pass_count, new.pass_count)
        for name, (old, new) in shared.items()
        if old.judged and new.judged
    }
    rate_changes = {name: new.rate - old.rate for name, (old, new) in judged.items()}
    regressed = [name for name, change in rate_changes.items() if change < 0]
    improved = [name for name, change in rate_changes.items() if change > 0]
    errored = [name for name, pair in shared.items() if _has_new_errors(*pair)]
    p_value = compute_change_p_value(judged.values())

    sentences = []
    if errored:
        sentences.append(
            f"{format_count(len(errored), 'case')} went from passing to provider errors."
        )
    if regressed or improved:
        cases = format_count(
            len(judged), "case" if len(judged) == len(before) else "comparable case"
        )
        sentences.append(f"Of {cases}, {len(regressed)} regressed and {len(improved)} improved.")
        sentences.append(_describe_significance(sum(rate_changes.values()), p_value))
    elif judged and len(judged) == len(before) and not errored:
        sentences.append(f"Nothing changed in {format_count(len(judged), 'case')}.")
    elif unchanged_count := len(judged.keys() - errored):
        sentences.append(f"{format_count(unchanged_count, 'case')} had the same outcome.")
    if unjudged_count := len(shared.keys() - judged.keys() - set(errored)):
        cases = format_count(unjudged_count, "case")
        sentences.append(f"{cases} could not be compared, because of provider errors.")
    if missing_count := len(before) - len(shared):
        sentences.append(f"{format_count(missing_count, 'earlier case')} did not run.")

    def describe_cases(names: list[str]) -> list[CaseChange]:
        return [
            {"case": name, "before": before[name].pass_count, "after": after[name].pass_count}
            for name in names
        ]

    return {
        "broke": describe_cases(regressed),
        "mended": describe_cases(improved),
        "errored": describe_cases(errored),
        "p": p_value,
        "beyond_noise": p_value < SIGNIFICANCE_LEVEL,
        "summary": " ".join(sentences) if shared else "The two results have no case in common.",
    }


def _describe_significance(net_change: float, p_value: float) -> str:
    if p_value >= SIGNIFICANCE_LEVEL:
        return f"The net change is not statistically significant (p = {p_value:.2g})."
    direction = "improvement" if net_change > 0 else "regression"
    return f"The {direction} is statistically significant (p = {max(p_value, 1e-4):.2g})."
