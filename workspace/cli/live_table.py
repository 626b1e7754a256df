"""Renders a run as a live-updating table in the terminal."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from workspace import comparison
from workspace.cli.printing import escape_unprintable
from workspace.common import json_text
from workspace.common.formatting import format_cost, format_duration, sum_if_complete
from workspace.common.text import truncate_text
from workspace.comparison.auxiliary_text import list_judge_reasons, list_role_costs
from workspace.run_types import SerializedLane, SerializedUserMessage
from workspace.runs import serializers
from workspace.runs.models import Run
from workspace.runtime import db_executor

_REFRESH_SECONDS = 0.15
_MAX_TEXT_LENGTH = 2000
_STYLE_BY_TONE = {"good": "green", "bad": "red", "warn": "yellow"}
_SYMBOL_BY_ICON = {"check": "✓ ", "x": "✗ "}


def _render_text(text: str, style: str = "") -> Text:
    return Text(escape_unprintable(truncate_text(text, _MAX_TEXT_LENGTH)), style)


def _render_verdict(lane: SerializedLane) -> Text:
    verdict = comparison.get_verdict(lane)
    symbol = _SYMBOL_BY_ICON.get(verdict["icon"] or "", "")
    return Text(symbol + verdict["label"], _STYLE_BY_TONE.get(verdict["tone"], "dim"))


def _render_user_message(message: SerializedUserMessage) -> Text:
    text = " ".join(part["text"] for part in message["parts"] if part["type"] == "text")
    return _render_text(
        f"{'Simulated user' if message.get('simulated') else 'User'}: {text}", "dim"
    )


def _render_answer(lane: SerializedLane) -> Text:
    lines = []
    for turn in lane["turns"]:
        lines += [_render_user_message(item) for item in turn["input"] if item["role"] == "user"]
        if text := (turn["text"] or turn["refusal"]).strip():
            lines.append(_render_text(text))
        for call in turn["tool_calls"]:
            arguments = call["arguments"]
            arguments_text = (
                call["arguments_text"] if arguments is None else json_text.dumps(arguments)
            )
            lines.append(_render_text(call["name"], "bold") + _render_text(f" {arguments_text}"))
            lines += [
                _render_text(f"  {problem['pointer']} {problem['message']}", "red")
                for problem in call["problems"]
            ]
    lines += [_render_text(failure, "red") for failure in lane["failures"]]
    lines += map(_render_text, list_judge_reasons(lane, passed_only=True))
    if lane["error"]:
        lines.append(_render_text(lane["error"]["message"], "red"))
    if "session" in lane:
        lines += [_render_text(item["text"], "dim") for item in lane["session"]["tracebacks"][-1:]]
    lines += [_render_text(f"Notice: {notice['message']}", "dim") for notice in lane["notices"][:3]]
    if omitted_count := len(lane["notices"][3:]):
        lines.append(Text(f"{omitted_count} more notices are listed by --json.", "dim"))
    return Text("\n").join(lines)


def _format_metrics(lane: SerializedLane) -> str:
    finished_turns = [turn for turn in lane["turns"] if turn["duration"] is not None]
    if not finished_turns:
        return ""
    metrics = [format_duration(sum(turn["duration"] or 0 for turn in finished_turns))]
    usages = [turn["usage"] for turn in finished_turns if turn["usage"]]
    if len(usages) == len(finished_turns):
        input_tokens = sum(usage["input"] for usage in usages)
        output_tokens = sum(usage["output"] for usage in usages)
        metrics.append(f"{input_tokens} in, {output_tokens} out")
    if (cost := sum_if_complete(turn["cost"] for turn in finished_turns)) is not None:
        metrics.append(format_cost(cost))
    elif not lane["simulated"]:
        metrics.append("local" if lane["local"] else "cost unknown")
    return "\n".join([*metrics, *list_role_costs(lane)])


def build_table(lanes: list[SerializedLane]) -> Table:
    lane_table = Table(show_lines=True)
    for heading in ("Model", "Result", "Answer", "Usage"):
        lane_table.add_column(heading, overflow="fold", no_wrap=heading in ("Result", "Usage"))
    has_repeats = any(lane["repeat"] for lane in lanes)
    for lane in lanes:
        name = lane["label"] + (f" #{lane['repeat'] + 1}" if has_repeats else "")
        model = _render_text(name) + Text("\nsimulated" if lane["simulated"] else "", "dim")
        lane_table.add_row(
            model, _render_verdict(lane), _render_answer(lane), _format_metrics(lane)
        )
    return lane_table


async def watch_run(run: Run, execution: Coroutine[Any, Any, None]) -> None:
    console = Console()
    task = asyncio.create_task(execution)
    try:
        with Live(console=console, auto_refresh=False, transient=True) as live:
            while console.is_terminal and not task.done():
                lanes = await db_executor.run_read(serializers.serialize_lanes, run)
                live.update(build_table(lanes[: console.height]), refresh=True)
                await asyncio.wait([task], timeout=_REFRESH_SECONDS)
            await asyncio.shield(task)
    finally:
        task.cancel()
        await asyncio.wait([task])
        lanes = await db_executor.run_read(serializers.serialize_lanes, run)
        finding = comparison.compare_lanes(lanes, spec=run.spec)["finding"]
        console.print(Group(build_table(lanes), _render_text(finding, "bold")))
