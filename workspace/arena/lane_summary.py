"""Explains why a set of runs has no pair to vote on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from workspace.arena import anonymization
from workspace.run_types import SerializedLane
from workspace.spec.models import Spec


@dataclass
class LaneSummary:
    lane_count: int = 0
    exclusion_reasons: Counter[str] = field(default_factory=Counter)
    has_comparable_lanes: bool = False

    def select_eligible_lanes(
        self, spec: Spec, lanes: Sequence[SerializedLane]
    ) -> list[SerializedLane]:
        """Return the `lanes` of one run that can be voted on, and record the excluded ones."""
        leak_detector = anonymization.build_leak_detector(spec, lanes)
        reasons = [anonymization.get_void_reason(lane, leak_detector) for lane in lanes]
        eligible_lanes = [lane for lane, reason in zip(lanes, reasons, strict=True) if not reason]
        self.lane_count += len(lanes)
        self.exclusion_reasons.update(filter(None, reasons))
        repeat_count = len({lane["repeat"] for lane in eligible_lanes})
        self.has_comparable_lanes |= repeat_count < len(eligible_lanes)
        return eligible_lanes

    def explain_empty_queue(self) -> str:
        excluded_count = self.exclusion_reasons.total()
        if excluded_count == self.lane_count:
            cause = "No answer can be compared."
        elif not self.has_comparable_lanes:
            cause = "No two columns have an answer to compare."
        elif excluded_count:
            cause = "The remaining answers do not differ in their calls."
        else:
            cause = "No two columns differ in their calls."
        if not excluded_count:
            return cause
        reasons = " ".join(sorted(self.exclusion_reasons))
        return f"{cause} Excluded {excluded_count:,} of {self.lane_count:,} lanes: {reasons}"
