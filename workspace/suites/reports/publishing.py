"""Build a result's public snapshot: scorecard, heat map, and lanes of the first failed cases."""

from workspace.common.errors import Conflict
from workspace.common.json_text import JsonObject
from workspace.sharing.links import ShareSnapshot
from workspace.sharing.redaction import Scrubber
from workspace.sharing.snapshots import build_run_export
from workspace.spec.prompts import get_opening_prompt
from workspace.suites.models import Result
from workspace.suites.reports import charts, result_json

MAX_ROWS = 2000
MAX_RUNS = 20
_MAX_LANES = 10
_PRIVATE_FIELDS = ("id", "url", "error")


def build_result_snapshot(result: Result) -> ShareSnapshot:
    if result.running:
        raise Conflict("Cannot share a running result. Wait until it finishes, or stop it.")
    redactor = Scrubber.from_user(result.owner)
    overview = result_json.build_overview(result)
    public_fields = {key: value for key, value in overview.items() if key not in _PRIVATE_FIELDS}
    cases = list(result.cases.defer("fields")[:MAX_ROWS])
    rows = charts.build_heatmap_rows(cases, len(overview["models"]))
    failures: list[JsonObject] = []
    for case, row in zip(cases, rows, strict=True):
        row["link"] = None
        for cell in row["cells"]:
            redact = (
                redactor.redact_error if cell["state"] == "outage" or cell.get("outages") else str
            )
            cell["reason"] = redact(cell.get("reason", ""))
        has_failure = any(cell["state"] in ("failed", "mixed") for cell in row["cells"])
        if has_failure and len(failures) < MAX_RUNS and case.run:
            run, prefix = build_run_export(case.run), f"case{case.position}-"
            linked_anchors = {cell.get("anchor") for cell in row["cells"]}
            lanes = [lane for lane in run["lanes"] if lane["id"] in linked_anchors][:_MAX_LANES]
            prompt = get_opening_prompt(run["spec"]) or run["spec"].get("messages")
            failures.append({"name": case.name, "asked": prompt, "prefix": prefix, "lanes": lanes})
            row["link"] = f"#{prefix}"
    data: JsonObject = redactor.redact_content(
        {"result": public_fields, "rows": rows, "cases": result.cases.count()}
    )
    title, verdict = data["result"]["title"], data["result"]["verdict"]
    return ShareSnapshot(
        "suite",
        result.link_subject,
        title,
        verdict,
        data | {"failures": redactor.redact_content(failures)},
    )
