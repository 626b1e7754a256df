"""Applies the changes that docs/live-protocol.md specifies to a serialized lane."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, TypeAlias

from workspace.common.json_text import Json
from workspace.run_types import SerializedLane

Change: TypeAlias = list[Json]


def apply_changes(lane: SerializedLane, changes: Iterable[Change]) -> None:
    # Join the fragments once, because repeated string concatenation is quadratic.
    fragments: defaultdict[Literal["text", "reasoning", "refusal"] | int, list[str]] = defaultdict(
        list
    )

    def flush_fragments() -> None:
        for target, texts in fragments.items():
            turn = lane["turns"][-1]
            if isinstance(target, int):
                turn["tool_calls"][target]["arguments_text"] += "".join(texts)
            else:
                turn[target] += "".join(texts)
        fragments.clear()

    for change in changes:
        match change:
            case ["text" | "reasoning" | "refusal" as target, text] | ["arguments", target, text]:
                fragments[target].append(text)
            case ["call", call]:
                lane["turns"][-1]["tool_calls"].append(call)
            case ["activity", activity]:
                lane["turns"][-1]["activities"].append(activity)
            case ["turn", turn]:
                flush_fragments()
                lane["turns"].append(turn)
            case ["set", fields]:
                flush_fragments()
                lane["turns"][-1].update(fields)
            case ["lane", fields]:
                lane.update(fields)
    flush_fragments()
