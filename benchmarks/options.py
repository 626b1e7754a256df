"""Command-line options that the benchmarks share."""

from dataclasses import dataclass

from benchmarks.workloads import Workload


@dataclass(frozen=True)
class Options:
    scale: float
    include_peer: bool
    workload: Workload
    round_count: int
    tool_count: int

    def scale_count(self, count: int) -> int:
        return max(1, round(count * self.scale))
