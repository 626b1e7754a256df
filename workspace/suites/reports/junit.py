"""Render a result as JUnit XML, with a testsuite per model and a testcase per attempt."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from workspace.common.text import format_count
from workspace.suites.reports.types import AttemptEntry, ModelCounts

_INVALID_XML_PATTERN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TAGS_BY_OUTCOME = {"failed": "failure", "outage": "error"}


def _escape_invalid_characters(text: str) -> str:
    return _INVALID_XML_PATTERN.sub(lambda match: ascii(match[0]).strip("'"), text)


def _build_count_attributes(entries: list[AttemptEntry]) -> dict[str, str]:
    outcomes = [entry["outcome"] for entry in entries]
    return {
        "tests": str(len(entries)),
        "failures": str(outcomes.count("failed")),
        "errors": str(outcomes.count("outage")),
        "time": f"{sum(entry['seconds'] or 0 for entry in entries):.3f}",
    }


def _iter_missing_attempts(models: Iterable[ModelCounts]) -> Iterator[AttemptEntry]:
    """Yield one error entry for each model with attempts that did not run."""
    for model in models:
        if missing_count := model["unjudged"] - model["outages"]:
            yield {
                "case": "(not run)",
                "model": model["model"],
                "passed": False,
                "label": model["label"],
                "repeat": 0,
                "category": None,
                "outcome": "outage",
                "reason": f"{format_count(missing_count, 'attempt')} did not run.",
                "model_judged": False,
                "judge_reason": None,
                "valid": None,
                "seconds": None,
                "cost": None,
                "run": None,
            }


def render_junit_xml(
    title: str, entries: Iterable[AttemptEntry], models: Iterable[ModelCounts]
) -> bytes:
    by_label: dict[str, list[AttemptEntry]] = defaultdict(list)
    for entry in (*entries, *_iter_missing_attempts(models)):
        by_label[_escape_invalid_characters(entry["label"])].append(entry)
    all_entries = [entry for label_entries in by_label.values() for entry in label_entries]
    root = Element(
        "testsuites", _build_count_attributes(all_entries), name=_escape_invalid_characters(title)
    )
    for label, attempts in by_label.items():
        suite = SubElement(root, "testsuite", _build_count_attributes(attempts), name=label)
        for entry in attempts:
            name = entry["case"] + (f" [{entry['repeat'] + 1}]" if entry["repeat"] else "")
            time = f"{entry['seconds'] or 0:.3f}"
            case = SubElement(
                suite, "testcase", name=_escape_invalid_characters(name), classname=label, time=time
            )
            if entry["judge_reason"]:
                properties = SubElement(case, "properties")
                SubElement(properties, "property", name="model_judged", value="true")
            if tag := _TAGS_BY_OUTCOME.get(entry["outcome"]):
                reason = _escape_invalid_characters(entry["reason"])
                SubElement(case, tag, message=reason).text = reason
            if judge_reason := entry["judge_reason"]:
                SubElement(case, "system-out").text = _escape_invalid_characters(judge_reason)
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document
