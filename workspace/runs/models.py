import uuid
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any, Literal, TypeAlias

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models, transaction
from django.db.models.signals import post_delete
from django.utils import timezone
from typing_extensions import override

from workspace.common import json_text
from workspace.common.json_text import Json, JsonObject
from workspace.content import collection, store
from workspace.content.fields import ContentField, ContentModel, StoredText, load_content
from workspace.run_types import (
    AuxiliaryState,
    RunStatus,
    SerializedError,
    SerializedMessage,
    SerializedRequest,
    SerializedResponse,
    SerializedToolResult,
    StoredReply,
    StoredSession,
    StoredSharedSession,
)
from workspace.runtime import sql
from workspace.runtime.json_field import JsonTextField

_LOG_ROWS_PER_STATEMENT = 50


class RunQuerySet(sql.FastInsertQuerySet["Run"]):
    def visible_to(self, user: User) -> "RunQuerySet":
        """Filter to the runs of `user`, excluding blind ones. Use it for all user lookups."""
        return self.filter(owner=user, blind=False)

    def read_approval_settings(self, run_id: uuid.UUID) -> tuple[bool, bool]:
        """Return `run_tools` and `auto_approve`. Both are false for a deleted run."""
        rows = sql.fetch_rows("SELECT run_tools, auto_approve FROM runs_run WHERE id = %s", run_id)
        return rows[0] if rows else (False, False)

    def set_outcome(self, run_id: uuid.UUID, outcome: str) -> bool:
        """Return False if the run already had `outcome`."""
        statement = "UPDATE runs_run SET outcome = %s WHERE id = %s AND outcome <> %s"
        return sql.execute_statement(statement, outcome, run_id, outcome) == 1


class Run(ContentModel):
    class Kind(models.TextChoices):
        COMPARE = "compare"
        BATTLE = "battle"
        SUITE = "suite"
        CAPTURE = "capture"

    class Outcome(models.TextChoices):
        """The most severe result among the run's lanes."""

        RUNNING = "running"
        ERROR = "error"  # a lane failed or was interrupted
        INVALID = "invalid"  # a call failed schema validation
        MISSED = "missed"  # an expectation was not met
        CANCELLED = "cancelled"
        OK = "ok"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False)
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.COMPARE)
    created = models.DateTimeField(default=timezone.now)
    title = models.CharField(max_length=300)
    pinned = models.BooleanField(default=False)
    blind = models.BooleanField(default=False)
    outcome = models.CharField(max_length=10, choices=Outcome, default=Outcome.RUNNING)
    # Calls run without approval. Not a spec field, so that no spec file can enable it.
    run_tools = models.BooleanField(default=False)
    # The environment's calls run without approval, as long as its definition allows that.
    auto_approve = models.BooleanField(default=False)
    # The spec came from an imported run, directly or through a fork.
    is_imported = models.BooleanField(default=False)
    # The MCP servers that had `isolate_lanes` when the run was created.
    isolated_servers = JsonTextField[list[str]](default=list)
    # By server name. Read and write it through the module `shared_sessions`.
    shared_sessions = JsonTextField[dict[str, StoredSharedSession]](default=dict)
    # Shared by the captured requests of one conversation.
    conversation = models.UUIDField(null=True)
    spec = ContentField[JsonObject]()

    objects = RunQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["owner", "kind", "-created"], name="run_history")]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return f"/runs/{self.id}"

    @override
    def get_content_referrer(self) -> store.Referrer:
        return store.Referrer(self.owner_id, self.id)

    @property
    def status(self) -> RunStatus:
        return "running" if self.outcome == Run.Outcome.RUNNING else "done"


post_delete.connect(collection.release_deleted_referrer, Run)


class LaneQuerySet(sql.FastInsertQuerySet["Lane"]):
    def list_for_run(self, run_id: uuid.UUID) -> list["Lane"]:
        statement = 'SELECT * FROM runs_lane WHERE run_id = %s ORDER BY "column", repeat'
        return list(self.raw(statement, sql.adapt_parameters([run_id])))

    def list_distinct_states(
        self, run_id: uuid.UUID
    ) -> list[tuple[str, bool | None, bool | None, bool]]:
        """Return each combination of `status`, `valid`, `passed` and whether `failures` is set."""
        statement = (
            "SELECT DISTINCT status, valid, passed, failures <> '[]' "
            "FROM runs_lane WHERE run_id = %s"
        )
        return sql.fetch_rows(statement, run_id)

    def update_if_claimed(self, lane: "Lane", values: dict[str, Any]) -> bool:
        """Write `values` by field name. Return False if the stored claim is not `lane.claim`."""
        assignments = ", ".join(f'"{_LANE_COLUMNS[name]}" = %s' for name in values)
        claim_condition = "claim = %s" if lane.claim else "claim IS NULL"
        statement = f"UPDATE runs_lane SET {assignments} WHERE id = %s AND {claim_condition}"
        parameters = [
            json_text.dumps(value) if name in _LANE_JSON_FIELDS else value
            for name, value in values.items()
        ]
        parameters += filter(None, (lane.id, lane.claim))
        return sql.execute_statement(statement, *parameters) == 1

    def store_state(self, lane: "Lane", name: Literal["state", "step_states"] = "state") -> None:
        stored_text = store.store_value(getattr(lane, name), lane.get_content_referrer())
        statement = f"UPDATE runs_lane SET {name} = %s WHERE id = %s"
        sql.execute_statement(statement, stored_text, lane.id)


class Lane(ContentModel):
    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"
        INTERRUPTED = "interrupted"

    ACTIVE = (Status.QUEUED, Status.RUNNING)

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    run = models.ForeignKey(Run, models.CASCADE, related_name="lanes", db_index=False)
    # The index of this column's settings in the spec's `models`.
    column = models.PositiveSmallIntegerField()
    repeat = models.PositiveSmallIntegerField(default=0)
    model = models.CharField(max_length=300)
    label = models.CharField(max_length=320)
    simulated = models.BooleanField(default=False)
    local = models.BooleanField(default=False)
    # The status at the last commit. The change to `running` is recorded only in the log at first.
    status = models.CharField(max_length=12, choices=Status, default=Status.QUEUED)
    error = JsonTextField[SerializedError | None](default=None)
    valid = models.BooleanField(null=True)  # all its calls are valid; null when it made none
    passed = models.BooleanField(null=True)
    failures = JsonTextField[list[str]](default=list)  # one message per unmet expectation
    # IDs of the last turn's calls that have no result.
    waiting = JsonTextField[list[str]](default=list)
    # The last turn of the conversation. A retry moves it without modifying the replaced turn.
    head = models.UUIDField(null=True)
    # The turn that Regenerate replaces. It becomes `head` again if the new request has no reply.
    previous_head = models.UUIDField(null=True)
    # The messages that the next turn adds: `[]` sends the conversation unchanged, and None means
    # that no turn is pending.
    pending_messages = JsonTextField[list[SerializedMessage] | None](
        default=list, db_column="inbox"
    )
    state = ContentField[Json](default=None)  # the last value of the environment's `get_state()`
    session = JsonTextField[StoredSession | None](default=None)  # see `lane_sessions`
    # By step index: `state` at the end of each step whose `expect` reads it.
    step_states = ContentField[JsonObject | None](default=None)
    auxiliary = JsonTextField[AuxiliaryState | None](default=None)  # see `auxiliary_state`
    # The sequence number of the last committed batch. Log entries continue from it.
    seq = models.PositiveIntegerField(default=0)

    claim = models.UUIDField(null=True)
    process = models.CharField(max_length=300, default="")
    lease = models.DateTimeField(null=True)  # set only while the lane is active
    stop_asked = models.BooleanField(default=False)

    objects = LaneQuerySet.as_manager()

    class Meta:
        ordering = ["column", "repeat"]
        constraints = [
            models.UniqueConstraint(fields=["run", "column", "repeat"], name="lane_place")
        ]
        indexes = [
            models.Index(
                fields=["lease"], condition=models.Q(lease__isnull=False), name="lane_leased"
            )
        ]

    def __str__(self) -> str:
        return self.label

    @override
    def get_content_referrer(self) -> store.Referrer:
        if Lane.run.is_cached(self):
            return self.run.get_content_referrer()
        [(owner_id,)] = sql.fetch_rows("SELECT owner_id FROM runs_run WHERE id = %s", self.run_id)
        return store.Referrer(owner_id, self.run_id)

    @property
    def has_previous_answer(self) -> bool:
        """Whether the last turn is the answer that an unfinished Regenerate was to replace."""
        return self.previous_head is not None and self.head == self.previous_head


_LANE_COLUMNS = {field.name: field.column for field in Lane._meta.fields}
_LANE_JSON_FIELDS = {field.name for field in Lane._meta.fields if isinstance(field, JsonTextField)}


class TurnQuerySet(sql.FastInsertQuerySet["Turn"]):
    def list_distinct_inputs(self) -> list[list[SerializedMessage]]:
        inputs = self.values_list("input", flat=True).distinct()
        return [turn.input for turn in load_content(Turn(input=value) for value in inputs)]

    def list_inputs(self, run_id: uuid.UUID, substring: str) -> list[list[SerializedMessage]]:
        """Return the run's turn inputs and pending messages whose JSON contains `substring`.

        Only the inline part of an input is searched, which includes each message's `role`.
        """
        statement = """SELECT input FROM runs_turn JOIN runs_lane ON lane_id = runs_lane.id
                       WHERE run_id = %s AND input LIKE %s
                       UNION SELECT inbox FROM runs_lane WHERE run_id = %s AND inbox LIKE %s"""
        parameters = [run_id, f"%{substring}%"] * 2
        stored_texts = [text for (text,) in sql.fetch_rows(statement, *parameters)]
        return [json_text.loads(text) for text in store.load_texts(stored_texts)]


class Turn(ContentModel):
    """One request and its reply. The row is inserted when the turn ends, and is immutable."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    lane = models.ForeignKey(Lane, models.CASCADE, related_name="turns")
    parent = models.UUIDField(null=True)
    # In a fork: the model that answered this turn in the run that it was copied from.
    inherited = models.CharField(max_length=300, default="")
    started = models.DateTimeField(default=timezone.now)
    # Seconds since the start of the last attempt.
    first_token = models.FloatField(null=True)
    first_call = models.FloatField(null=True)
    duration = models.FloatField(null=True)
    cost = models.FloatField(null=True)  # US dollars; null when the price is unknown
    # The tool results or follow-up that this turn added.
    input = ContentField[list[SerializedMessage]](default=list)
    # A `Reply`, with the request's notices first and no native message.
    reply = ContentField[StoredReply]()
    native = ContentField[JsonObject | None](default=None)
    request = ContentField[SerializedRequest | None](default=None)
    response = JsonTextField[SerializedResponse | None](default=None)
    raw = models.BinaryField(default=b"")  # the reply's bytes, gzipped

    objects = TurnQuerySet.as_manager()

    def __str__(self) -> str:
        return str(self.id)

    @override
    def get_content_referrer(self) -> store.Referrer:
        if Turn.lane.is_cached(self):
            return self.lane.get_content_referrer()
        statement = """SELECT owner_id, run_id FROM runs_lane JOIN runs_run ON run_id = runs_run.id
                       WHERE runs_lane.id = %s"""
        [(owner_id, run_id)] = sql.fetch_rows(statement, self.lane_id)
        return store.Referrer(owner_id, uuid.UUID(str(run_id)))


# `lane_id`, `first`, `last`, and `changes` as JSON text, which a reader decodes on demand.
LogRow: TypeAlias = tuple[uuid.UUID, int, int, str]


class LogEntryQuerySet(models.QuerySet["LogEntry"]):
    def insert_encoded(self, rows: Sequence[LogRow]) -> None:
        """Skip a row whose lane no longer exists: a run can be deleted while it streams."""
        # Insert many rows per statement to reduce GIL contention with the event loop.
        for start in range(0, len(rows), _LOG_ROWS_PER_STATEMENT):
            batch = rows[start : start + _LOG_ROWS_PER_STATEMENT]
            placeholders = ", ".join([f"({sql.format_placeholders(4)})"] * len(batch))
            sql.execute_statement(
                'INSERT INTO runs_logentry (lane_id, "first", "last", changes) SELECT batch.* '
                f"FROM (VALUES {placeholders}) AS batch JOIN runs_lane ON id = batch.column1",
                *chain.from_iterable(batch),
            )

    def list_encoded(self, lane_ids: Collection[uuid.UUID], after: int) -> list[LogRow]:
        """Return the rows of `lane_ids` whose `last` exceeds `after`, ordered by `first`."""
        rows = sql.fetch_rows(
            'SELECT lane_id, "first", "last", changes FROM runs_logentry WHERE "last" > %s '
            f'AND lane_id IN ({sql.format_placeholders(len(lane_ids))}) ORDER BY "first"',
            after,
            *lane_ids,
        )
        return [(uuid.UUID(str(lane_id)), first, last, text) for lane_id, first, last, text in rows]

    def delete_for_lane(self, lane_id: uuid.UUID) -> None:
        sql.execute_statement("DELETE FROM runs_logentry WHERE lane_id = %s", lane_id)


class LogEntry(models.Model):
    """The change batches of an unfinished turn, with sequence numbers `first` to `last`."""

    lane = models.ForeignKey(Lane, models.CASCADE, related_name="log")
    first = models.PositiveIntegerField()
    last = models.PositiveIntegerField()
    changes = JsonTextField[list[Json]]()

    objects = LogEntryQuerySet.as_manager()

    def __str__(self) -> str:
        return f"{self.first}-{self.last}"


class AnswerQuerySet(models.QuerySet["Answer"]):
    def get_results(self, run_id: uuid.UUID, round_: int) -> dict[str, SerializedToolResult]:
        """Return the stored results of one round, by call digest."""
        rows = sql.fetch_rows(
            'SELECT "call", result FROM runs_answer WHERE run_id = %s AND "round" = %s '
            "AND result <> 'null'",
            run_id,
            round_,
        )
        stored_texts = dict(rows)
        results = map(json_text.loads, store.load_texts(list(stored_texts.values())))
        return dict(zip(stored_texts, results, strict=True))

    @transaction.atomic(savepoint=False)
    def set_result(self, run: Run, result: SerializedToolResult) -> None:
        """Store `result` in those of these answers that have none, and end their leases."""
        # The lock ensures that `run` still exists, so that its deletion releases the content.
        if answer_ids := list(
            self.filter(result=None).select_for_update().values_list("id", flat=True)
        ):
            stored_text = StoredText(store.store_value(result, run.get_content_referrer()))
            self.filter(id__in=answer_ids).update(lease=None, result=stored_text)


class Answer(ContentModel):
    """The tool result shared by all lanes that make `call` in `round`. The first write wins."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="answers", db_index=False)
    round = models.PositiveIntegerField()
    call = models.CharField(max_length=64)  # a digest of the name and arguments
    # None unless the status is "done".
    result = ContentField[SerializedToolResult | None](default=None)
    error = models.TextField(default="")  # the MCP error, if the server returned no result
    process = models.CharField(max_length=300, default="")
    lease = models.DateTimeField(null=True)  # set only while `process` runs the call

    objects = AnswerQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "round", "call"], name="one_answer")]
        indexes = [
            models.Index(
                fields=["lease"], condition=models.Q(lease__isnull=False), name="answer_leased"
            )
        ]

    def __str__(self) -> str:
        return self.call

    @override
    def get_content_referrer(self) -> store.Referrer:
        return self.run.get_content_referrer()

    @property
    def status(self) -> Literal["running", "failed", "done"]:
        if self.result is not None:
            return "done"
        return "running" if self.lease else "failed"


class Slot(models.Model):
    """One in-flight request, counted against `max_concurrency`. Used only in cluster mode."""

    id = models.UUIDField(primary_key=True)
    connection = models.CharField(max_length=300, db_index=True)
    lease = models.DateTimeField()

    def __str__(self) -> str:
        return self.connection
