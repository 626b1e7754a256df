"""Imports an exported run. The file is untrusted: it is validated, and starts no request."""

import gzip
from dataclasses import fields, replace
from typing import Annotated, Literal

from django.contrib.auth.models import User
from django.db import transaction
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from workspace.common import documents
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject
from workspace.common.limits import MAX_IMPORT_BYTES, MAX_LANES
from workspace.comparison.error_causes import is_inconclusive
from workspace.llm.types import Failure, Reply, ToolMessage, ToolResult, UserMessage
from workspace.run_types import (
    AuxiliaryState,
    JudgeState,
    SerializedError,
    SerializedRequest,
    SerializedResponse,
    SimulatedUserState,
)
from workspace.runs import run_rows, shared_sessions, signals, turns
from workspace.runs.execution import lane_state
from workspace.runs.models import Answer, Lane, Run, Turn
from workspace.sharing.auxiliary_export import validate_usage
from workspace.sharing.export_format import MAX_EXPORT_NESTING, unpack_run
from workspace.sharing.request_fragments import RequestFreezer
from workspace.sharing.session_records import IMPORT_REASON, SessionRecord, import_session
from workspace.spec.forks import find_fork_failures, is_judged_by_replies
from workspace.spec.models import Name, Spec, convert_validation_error, parse_spec

# Replaces the request URL, which an export omits.
PLACEHOLDER_URL = "https://imported-run.invalid"
_MEASUREMENT_FIELDS = ("started", "first_token", "first_call", "duration", "cost")

Measurement = Annotated[float, Field(ge=0, le=1e9)] | None
ShortText = Annotated[str, Field(max_length=300, pattern=r"^[^\x00]*$")]
InputMessages = tuple[Annotated[UserMessage | ToolMessage, Field(discriminator="role")], ...]


class _ExportRecord(BaseModel):
    """Base of the import models. Undeclared fields are ignored."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class TurnRecord(_ExportRecord):
    reply: Reply
    inherited: ShortText | None = None
    started: AwareDatetime
    input: InputMessages = ()
    first_token: Measurement = None
    first_call: Measurement = None
    duration: Measurement = None
    cost: Measurement = None
    request: JsonObject | None = None
    response: SerializedResponse | None = None
    raw: str = ""
    call_order: list[int] = []

    @field_validator("call_order")
    @classmethod
    def _check_call_order(cls, call_order: list[int], info: ValidationInfo) -> list[int]:
        call_count = len(info.data["reply"].tool_calls) if "reply" in info.data else 0
        if call_order and sorted(call_order) != list(range(call_count)):
            raise ValueError("`call_order` must contain each index of `tool_calls` once")
        return call_order

    @field_validator("reply")
    @classmethod
    def _check_valid_call_arguments(cls, reply: Reply) -> Reply:
        if any(call.valid and not isinstance(call.arguments, dict) for call in reply.tool_calls):
            raise ValueError("the arguments of a valid call must be an object")
        return reply


class LaneRecord(_ExportRecord):
    model: Name
    label: Annotated[str, Field(max_length=320, pattern=r"^[^\x00]*$")]
    column: int = Field(ge=0)
    repeat: int = Field(ge=0)
    simulated: bool = False
    local: bool = False
    status: Literal["queued", "running", "done", "failed", "cancelled", "interrupted"]
    error: Failure | None = None
    passed: bool | None = None
    failures: list[str] = []
    waiting: list[str] = []
    pending: InputMessages | None = None
    state: Json = None
    session: SessionRecord | None = None
    simulated_user: Annotated[SimulatedUserState, AfterValidator(validate_usage)] | None = None
    judge: Annotated[JudgeState, AfterValidator(validate_usage)] | None = None
    turns: list[TurnRecord]

    @property
    def inherited_count(self) -> int:
        return sum(bool(turn.inherited) for turn in self.turns)

    @field_validator("turns", mode="before")
    @classmethod
    def _wrap_reply_fields(cls, raw_turns: Json) -> Json:
        """Nest each turn's flat reply fields under `reply`. An unfinished turn is an error."""

        def wrap_turn(turn: JsonObject) -> JsonObject:
            reply = {item.name: turn[item.name] for item in fields(Reply) if item.name in turn}
            if isinstance(turn.get("usage"), dict) and isinstance(turn.get("usage_details"), dict):
                reply["usage"] = turn["usage_details"] | turn["usage"]
            if reply.get("stop") is None:
                reply |= {"stop": "error", "tool_calls": []}
            return turn | {"reply": reply}

        if not isinstance(raw_turns, list):
            return raw_turns
        return [wrap_turn(turn) if isinstance(turn, dict) else turn for turn in raw_turns]


class AnswerRecord(_ExportRecord):
    round: int = Field(ge=0, lt=2**31)
    call: str = Field(pattern=r"^\w{1,64}$")
    result: ToolResult | None  # None: the call was started, and has no result


class RunRecord(_ExportRecord):
    title: ShortText
    created: AwareDatetime
    spec: JsonObject
    lanes: list[LaneRecord] = Field(min_length=1, max_length=MAX_LANES)
    answers: list[AnswerRecord] = []


def parse_export(source: bytes) -> Json:
    text = documents.decode_text(source, MAX_IMPORT_BYTES)
    # A reference that replaces a string adds one level.
    return documents.load_json(text, MAX_EXPORT_NESTING + 1)


def validate_export(document: Json) -> tuple[RunRecord, Spec]:
    try:
        record = RunRecord.model_validate(unpack_run(document))
    except ValidationError as error:
        problem = convert_validation_error(error)
        raise BadInput(
            str(problem).replace("/reply", "", 1), pointer=problem.pointer.replace("/reply", "", 1)
        ) from None
    try:
        documents.check_nesting(record.spec)
        spec = parse_spec(record.spec)
    except BadInput as error:
        raise BadInput(f"Invalid `spec`: {error}", pointer=f"/spec{error.pointer}") from None
    if spec.raw or any(column.raw for column in spec.models):
        # Raw fields would be sent unreviewed to the importer's provider, and may name a host.
        raise BadInput("An imported run cannot have raw request fields.", pointer="/spec/raw")
    expected = [
        (column, repeat, settings.model)
        for column, settings in enumerate(spec.models)
        for repeat in range(spec.repeats)
    ]
    if [(lane.column, lane.repeat, lane.model) for lane in record.lanes] != expected:
        raise BadInput(
            f"`lanes` does not match the spec: expected {len(expected)} lanes in the order of "
            f"`models` and `repeats`, got {len(record.lanes)}.",
            pointer="/lanes",
        )
    return record, spec


def recompute_fork_result(spec: Spec, record: LaneRecord) -> None:
    """Update `passed` and `failures`: version 0.1.0 failed a fork for its inherited calls."""
    is_failed_fork = record.inherited_count and record.passed is False
    if (
        is_failed_fork
        and record.status == "done"
        and spec.expectation
        and is_judged_by_replies(spec)
    ):
        replies = [turn.reply for turn in record.turns]
        record.failures = list(
            find_fork_failures(spec.expectation, replies, record.inherited_count)
        )
        record.passed = not record.failures


def _build_turn(lane: Lane, record: TurnRecord, error: Failure | None) -> Turn:
    request: SerializedRequest | None = None
    if record.request is not None:
        request = {"method": "POST", "url": PLACEHOLDER_URL, "headers": {}, "body": record.request}
    try:
        raw = record.raw.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise BadInput("A turn's `raw` contains an invalid surrogate.", pointer="/lanes") from None
    turn = Turn(
        lane=lane,
        parent=lane.head,
        inherited=record.inherited or "",
        input=turns.to_json(record.input),
        request=request,
        response=record.response,
        raw=gzip.compress(raw, 1),
        **{name: getattr(record, name) for name in _MEASUREMENT_FIELDS},
    )
    turns.populate_turn(turn, replace(record.reply, error=error))
    if record.call_order:
        turn.reply |= {"call_order": record.call_order}
    return turn


def _build_lane(run: Run, record: LaneRecord) -> tuple[Lane, list[Turn]]:
    error = record.error if record.status == "failed" else None
    lane = Lane(
        run=run,
        status=Lane.Status.INTERRUPTED if record.status in Lane.ACTIVE else record.status,
        error=SerializedError(kind=error.kind, message=error.message) if error else None,
        failures=record.failures,
        waiting=record.waiting,
        # A lane without turns gets `()` instead of None, so that its first turn is pending.
        pending_messages=turns.to_json(record.pending if record.turns else record.pending or ()),
        **record.model_dump(
            include={"model", "label", "column", "repeat", "simulated", "local", "passed"}
        ),
    )
    replies = [turn.reply for turn in record.turns]
    lane_state.evaluate_lane(lane, Spec(), replies, error, record.inherited_count)
    path = []
    for turn in record.turns:
        path.append(_build_turn(lane, turn, error if turn.reply.stop == "error" else None))
        lane.head = path[-1].id
    auxiliary = AuxiliaryState()
    if record.simulated_user:
        auxiliary["simulated_user"] = record.simulated_user
    if record.judge:
        auxiliary["judge"] = record.judge
    if auxiliary and path:
        lane.auxiliary = auxiliary
    if record.session:
        lane.state = record.state
        lane.session = import_session(record.session, path, has_state=record.state is not None)
    return lane, path


def import_run(owner: User, document: Json) -> Run:
    record, spec = validate_export(document)
    run = Run(
        owner=owner,
        title=record.title,
        created=record.created,
        is_imported=True,
        spec=spec.to_json(),
    )
    freezer = RequestFreezer()
    for lane_record in record.lanes:
        for turn_record in lane_record.turns:
            turn_record.request = turn_record.request and freezer.freeze_body(turn_record.request)
        recompute_fork_result(spec, lane_record)
    lane_paths = [_build_lane(run, lane) for lane in record.lanes]
    lanes = [lane for lane, _ in lane_paths]
    run.outcome = lane_state.compute_outcome(
        {(lane.status, lane.valid, lane.passed) for lane in lanes},
        has_inconclusive_lane=any(
            is_inconclusive(lane.passed, bool(lane.failures)) for lane in lanes
        ),
    )
    run.isolated_servers = shared_sessions.infer_isolated_servers(spec, lane_paths)
    answers = [
        Answer(run=run, round=item.round, call=item.call, result=turns.to_json(item.result))
        for item in record.answers
    ]
    with transaction.atomic():
        run_rows.insert_rows(run, spec, lanes)
        Turn.objects.bulk_create(turn for _, path in lane_paths for turn in path)
        Answer.objects.bulk_create(answers, ignore_conflicts=True)
        shared_sessions.inherit_records(run, spec, lane_paths, IMPORT_REASON)
        signals.run_ended.send(Run, run_id=run.id, outcome=run.outcome)
    return run
