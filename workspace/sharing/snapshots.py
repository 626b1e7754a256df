"""Builds the redacted export of a run from an allow-list of fields."""

from django.contrib.auth.models import User

from workspace.common import json_strings
from workspace.common.json_text import JsonObject
from workspace.comparison.behaviours import get_call_order
from workspace.content.fields import load_content
from workspace.run_types import (
    BaseTurn,
    SerializedCall,
    SerializedError,
    SerializedLane,
    SerializedMessage,
    SerializedRequest,
    SerializedToolResult,
    SerializedTurn,
    list_tool_results,
)
from workspace.runs import turns
from workspace.runs.models import Lane, Run, Turn
from workspace.runs.serializers import serialize_lanes
from workspace.sharing.auxiliary_export import copy_auxiliary_state
from workspace.sharing.export_format import FORMAT, UNPACKED_VERSION
from workspace.sharing.redaction import Scrubber
from workspace.sharing.session_records import export_session
from workspace.sharing.types import ExportedLane, ExportedRun, ExportedTurn

_CONTROL_FIELDS = (
    *("system", "tool_choice", "parallel", "strict", "inline_refs", "stream", "reasoning_effort"),
    *("max_tokens", "temperature", "top_p", "seed", "stop", "response_format", "features"),
    *("text_format", "retries", "max_turns"),
)
_SPEC_FIELDS = (
    *("title", "prompt", "messages", "tools", "repeats", "results"),
    *("mcp", "environment", "expect", "steps", "simulated_user", "judge", *_CONTROL_FIELDS),
)
_COLUMN_FIELDS = ("model", "label", *_CONTROL_FIELDS)
# The request fields that hold the URL and credentials of a provider-called MCP server.
_MCP_FIELDS = ("server_url", "url", "headers", "authorization", "authorization_token")


def format_lane_anchor(column: int, repeat: int) -> str:
    """Return a lane's URL fragment, which also replaces its id in exports."""
    return f"c{column}-r{repeat}" if repeat else f"c{column}"


def _pick_fields(source: JsonObject, names: tuple[str, ...]) -> JsonObject:
    return {name: source[name] for name in names if name in source}


def _list_mcp_servers(body: JsonObject) -> list[JsonObject]:
    tools = (tool for tool in body.get("tools") or () if isinstance(tool, dict))
    remote = [tool for tool in tools if tool.get("type") in ("mcp", "mcp_server")]
    return [*remote, *body.get("mcp_servers", ())]


def _remove_mcp_fields(body: JsonObject) -> JsonObject:
    """Copy instead of mutating, because requests share their tools."""
    servers = _list_mcp_servers(body)
    if not servers:
        return body
    replacements = {
        id(server): {name: value for name, value in server.items() if name not in _MCP_FIELDS}
        for server in servers
    }
    return body | {
        key: [replacements.get(id(item), item) for item in body[key]]
        for key in ("tools", "mcp_servers")
        if isinstance(body.get(key), list)
    }


def _remove_raw_fields(body: JsonObject, raw: JsonObject) -> JsonObject:
    retained = {key: value for key, value in body.items() if key not in raw}
    for key, value in raw.items():
        are_objects = isinstance(value, dict) and isinstance(body.get(key), dict)
        if are_objects and (rest := _remove_raw_fields(body[key], value)):
            retained[key] = rest
    return retained


def _build_scrubber(
    owner: User, scopes: list[JsonObject], requests: list[SerializedRequest]
) -> Scrubber:
    """Also redact the URLs in `requests`, because a connection may have changed since the run."""
    addresses = {"/".join(request["url"].split("/")[:3]) for request in requests}
    for request in requests:
        for server in _list_mcp_servers(request["body"]):
            addresses.update(
                json_strings.iter_strings(
                    _pick_fields(server, ("server_url", "url")), include_keys=False
                )
            )
    raw_values = json_strings.iter_strings(
        [scope.get("raw") for scope in scopes], include_keys=False
    )
    return Scrubber.from_user(owner, addresses, raw_values)


def _get_model_output(turn: BaseTurn) -> tuple[str, str, str, list[SerializedCall]]:
    """Return the text, reasoning, refusal and tool calls of `turn`."""
    return turn["text"], turn["reasoning"], turn["refusal"], turn["tool_calls"]


class _RunExporter:
    def __init__(self, run: Run, include_raw: bool) -> None:
        self.spec = run.spec
        self.lanes = serialize_lanes(run, share_objects=True)
        self._include_raw = include_raw
        stored = Turn.objects.filter(lane__run=run).only("request", "response", "raw", "native")
        if not include_raw:
            stored = stored.filter(parent=None, lane__repeat=0).only("request")
        self._turns = {str(turn.id): turn for turn in load_content(stored, share_objects=True)}
        self._requests = {id_: turn.request for id_, turn in self._turns.items() if turn.request}
        self.scopes = [self.spec, *self.spec["models"]]
        self.scrubber = _build_scrubber(run.owner, self.scopes, list(self._requests.values()))
        self.scrubber.reserve_placeholders([self.spec, self.lanes])
        idle = run.lanes.exclude(status__in=Lane.ACTIVE)
        self._pending_by_lane = {
            str(id_): pending_messages
            for id_, pending_messages in idle.values_list("id", "pending_messages")
        }

    def export_lane(self, view: SerializedLane) -> ExportedLane:
        raw = self.spec["models"][view["column"]].get("raw", self.spec.get("raw", {}))
        error = view["error"]
        pending = self._pending_by_lane.get(view["id"]) if self._include_raw else None
        # Later requests repeat tool errors, from which every address is redacted.
        results = (result for turn in view["turns"] for result in list_tool_results(turn))
        failed = any(result["is_error"] for result in results)
        # The reason that a lane is unjudged can quote the error of its judge's provider.
        redact_failures = (
            self.scrubber.redact_error if view["passed"] is None else self.scrubber.redact_content
        )
        lane: ExportedLane = {
            "id": format_lane_anchor(view["column"], view["repeat"]),
            "model": self.scrubber.redact_content(view["model"]),
            "label": self.scrubber.redact_content(view["label"]),
            "column": view["column"],
            "repeat": view["repeat"],
            "simulated": view["simulated"],
            "local": view["local"],
            "status": view["status"],
            "passed": view["passed"],
            "failures": redact_failures(view["failures"]),
            "waiting": self.scrubber.redact_content(view["waiting"]),
            "verdict": view["verdict"],
            "error": self._redact_error(error) if error else None,
            "pending": pending and self._redact_messages(pending),
            "turns": [self._export_turn(turn, raw, failed) for turn in view["turns"]],
        }
        copy_auxiliary_state(view, lane, self.scrubber)
        if session := view.get("session"):
            lane["state"] = self.scrubber.redact_raw_output(view["state"])
            lane["session"] = export_session(view, session, self.scrubber, self.redact_result)
        return lane

    def _redact_error(self, error: SerializedError) -> SerializedError:
        return {"kind": error["kind"], "message": self.scrubber.redact_error(error["message"])}

    def redact_result(self, result: SerializedToolResult) -> SerializedToolResult:
        redact = (
            self.scrubber.redact_error if result["is_error"] else self.scrubber.redact_raw_output
        )
        return {**self.scrubber.redact_content(result), "content": redact(result["content"])}

    def _redact_messages(self, messages: list[SerializedMessage]) -> list[SerializedMessage]:
        return [
            message | {"results": [self.redact_result(result) for result in message["results"]]}
            if message["role"] == "tool"
            else self.scrubber.redact_content(message)
            for message in messages
        ]

    def _export_turn(
        self, view: SerializedTurn, raw: JsonObject, tool_failed: bool
    ) -> ExportedTurn:
        turn: ExportedTurn = {
            "text": self.scrubber.redact_content(view["text"]),
            "reasoning": self.scrubber.redact_content(view["reasoning"]),
            "refusal": self.scrubber.redact_content(view["refusal"]),
            "tool_calls": self.scrubber.redact_content(view["tool_calls"]),
            "inherited": self.scrubber.redact_content(view["inherited"]),
            "started": view["started"],
            "stop": view["stop"],
            "usage": view["usage"],
            "usage_details": view["usage_details"],
            "first_token": view["first_token"],
            "first_call": view["first_call"],
            "duration": view["duration"],
            "cost": view["cost"],
            "input": self._redact_messages(view["input"]),
            "activities": self.scrubber.redact_raw_output(view["activities"]),
            "notices": [
                self.scrubber.redact_content(notice)
                | {"message": self.scrubber.redact_error(notice["message"])}
                for notice in view["notices"]
            ],
        }
        if len(view["tool_calls"]) > 1 and (order := get_call_order(view)) != get_call_order(turn):
            turn["call_order"] = order
        if request := self._requests.get(view["id"]):
            redact = (
                self.scrubber.redact_error
                if tool_failed and view["parent"]
                else self.scrubber.redact_raw_output
            )
            turn["request"] = redact(_remove_raw_fields(_remove_mcp_fields(request["body"]), raw))
        # A stream may split a secret across frames, where no pattern would match it.
        is_unredacted = _get_model_output(turn) == _get_model_output(view)
        if self._include_raw and is_unredacted and (stored := self._turns.get(view["id"])):
            redact = (
                self.scrubber.redact_error
                if view["stop"] == "error"
                else self.scrubber.redact_raw_output
            )
            response = stored.response
            turn["response"] = response and {
                "status": response["status"],
                "content_type": response["content_type"],
                "attempts": response["attempts"],
            }
            turn["raw"] = redact(turns.get_raw_response(stored).decode(errors="surrogateescape"))
            turn["native"] = self.scrubber.redact_raw_output(stored.native)
        return turn


def build_run_export(run: Run, *, include_raw: bool = False) -> ExportedRun:
    """Export `run` with each column's first request, or all requests and raw replies if
    `include_raw` is true."""
    exporter = _RunExporter(run, include_raw)
    spec, columns = exporter.spec, exporter.spec["models"]
    public_spec = _pick_fields(spec, _SPEC_FIELDS) | {
        "models": [_pick_fields(column, _COLUMN_FIELDS) for column in columns]
    }
    if public_spec.get("title"):
        public_spec["title"] = run.title
    # A tool result is in no turn until all other calls of its turn have results.
    has_pending_calls = include_raw and any(view["waiting"] for view in exporter.lanes)
    answers = run.answers.all() if has_pending_calls else ()
    return {
        "format": FORMAT,
        "version": UNPACKED_VERSION,
        "title": exporter.scrubber.redact_content(run.title),
        "created": run.created.isoformat(),
        "raw_fields_withheld": any(scope.get("raw") for scope in exporter.scopes),
        "spec": exporter.scrubber.redact_content(public_spec),
        "lanes": [exporter.export_lane(view) for view in exporter.lanes],
        "answers": [
            {
                "round": answer.round,
                "call": answer.call,
                "result": answer.result and exporter.redact_result(answer.result),
            }
            for answer in answers
        ],
    }
