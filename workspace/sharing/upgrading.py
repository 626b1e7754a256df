"""Recomputes the conclusions in a run snapshot that version 0.1.0 stored. It adds no content."""

from contextlib import suppress

from workspace.common.errors import BadInput
from workspace.common.json_text import JsonObject
from workspace.comparison import compare_lanes
from workspace.sharing.importing import LaneRecord, recompute_fork_result
from workspace.sharing.types import RunSnapshotData
from workspace.spec.models import parse_spec


def upgrade_snapshot(snapshot_fields: JsonObject) -> JsonObject:
    """Version 0.1.0 judged forks on inherited turns, and aligned turns by index."""
    data: RunSnapshotData = snapshot_fields["data"]
    if snapshot_fields["kind"] != "run" or "conversation" in data["comparison"]:
        return snapshot_fields
    run = data["run"]
    for lane in run["lanes"]:
        if lane["passed"] is False and any(turn["inherited"] for turn in lane["turns"]):
            # Redaction can leave a spec or a lane invalid; the stored result is then used.
            with suppress(BadInput, ValueError):
                record = LaneRecord.model_validate(lane)
                recompute_fork_result(parse_spec(run["spec"]), record)
                lane["passed"], lane["failures"] = record.passed, record.failures
    data["comparison"] = compare_lanes(run["lanes"], spec=run["spec"])
    return snapshot_fields | {"summary": data["comparison"]["finding"]}
