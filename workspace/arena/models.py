import secrets
import uuid
from collections.abc import Iterable
from datetime import date

from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection, models
from django.utils import timezone

from workspace.arena.types import BlindAnswers, Contender, RatingChange
from workspace.runs.models import Lane, Run
from workspace.runtime.json_field import JsonTextField


def new_secret() -> str:
    return secrets.token_hex(16)


class Pool(models.Model):
    """The models that a user chose for battles. `[arena] models` overrides it."""

    owner = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    chosen = models.TextField()  # one model on each line

    def __str__(self) -> str:
        return self.chosen


class Battle(models.Model):
    """Two lanes of one run. Contains the user's text, so it is deleted with the run."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    run = models.ForeignKey(Run, models.CASCADE, related_name="battles")
    created = models.DateTimeField(default=timezone.now)
    lane_a = models.ForeignKey(Lane, models.CASCADE, related_name="+")
    lane_b = models.ForeignKey(Lane, models.CASCADE, related_name="+")
    drawn = models.BooleanField(default=False)  # models drawn from the pool, not from a run
    task = models.CharField(max_length=60, default="")  # a built-in task's id
    kind = models.CharField(max_length=60)
    toolset = models.CharField(max_length=32)
    simulated = models.BooleanField(default=False)
    unrated = models.CharField(max_length=20, default="")  # a key of `UNRATED_REASONS`, or ""

    # These are set once, when both lanes have ended.
    turn_a = models.UUIDField(null=True)  # the last judged turn; a lane may continue later
    turn_b = models.UUIDField(null=True)
    pair = models.CharField(max_length=80, null=True, blank=True, unique=True)  # the turns, sorted
    void = models.CharField(max_length=300, default="")  # the reason, which names no model
    # The anonymized answers. None in a void battle.
    answers = JsonTextField[BlindAnswers | None](default=None, null_text="")
    # The identities and measurements, hidden until the vote.
    contenders = JsonTextField[list[Contender] | None](default=None, null_text="")

    def __str__(self) -> str:
        return str(self.id)

    def get_absolute_url(self) -> str:
        return f"/arena/battles/{self.id}"


class Queue(models.Model):
    """A set of battles that are voted on sequentially."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    key = models.CharField(max_length=100)  # identifies its origin, such as "run:<id>"
    title = models.CharField(max_length=300)
    created = models.DateTimeField(default=timezone.now)
    run = models.ForeignKey(
        Run, models.CASCADE, null=True, related_name="+"
    )  # null unless single-run
    filled = models.BooleanField(default=True)  # false until a blind run has ended
    battles = models.ManyToManyField(Battle, related_name="queues")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "key"], name="one_queue")]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return f"/arena/queues/{self.id}"


class Source(models.Model):
    """The origin of a set of votes. The row is locked while its tallies are updated."""

    class Kind(models.TextChoices):
        BATTLES = "battles", "Battles"
        RUNS = "runs", "Blind runs"
        LINK = "links", "Voting links"
        IMPORT = "imports", "Imported files"

    kind = models.CharField(max_length=10, choices=Kind)
    name = models.CharField(max_length=300)
    # Exported with each vote to detect re-imports. For an import, the digest of its votes.
    key = models.CharField(max_length=32, unique=True, default=new_secret)
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+"
    )
    created = models.DateTimeField(default=timezone.now)
    counted = models.BooleanField(default=True)
    votes = models.PositiveBigIntegerField(default=0)  # the number of votes in its tallies
    # The model names, in the order of their indexes in the tallies.
    roster = JsonTextField[list[str]](default=list)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["kind"],
                condition=models.Q(kind__in=["battles", "runs"]),
                name="one_built_in_source",
            )
        ]

    def __str__(self) -> str:
        return self.name


class ImportRecord(models.Model):
    """Identifies other copies of an imported file. Imports made by 0.1.0 have no record."""

    source = models.OneToOneField(
        Source, models.CASCADE, primary_key=True, related_name="import_record"
    )
    row_checksums = models.BinaryField()  # see `VoteFile.row_checksums`
    replaced_keys = models.JSONField(default=list)  # `Source.key` of each import that it replaced

    def __str__(self) -> str:
        return str(self.source_id)


class VotingLink(models.Model):
    """Lets guests vote on a queue. Deleting the link retains its source and votes."""

    token = models.CharField(max_length=32, unique=True, default=new_secret)
    queue = models.ForeignKey(Queue, models.CASCADE, related_name="links")
    source = models.OneToOneField(Source, models.CASCADE, related_name="link")

    class Meta:
        db_table = "arena_link"

    def __str__(self) -> str:
        return self.source.name

    def get_absolute_url(self) -> str:
        return f"/vote/{self.token}"


class ToolsetName(models.Model):
    """Maps a tool set's key to its name. Only its owner can see it or filter by it."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    key = models.CharField(max_length=32, unique=True)
    name = models.CharField(max_length=300)

    def __str__(self) -> str:
        return self.name


class VoteQuerySet(models.QuerySet["Vote"]):
    def filter_revealed(self, user: User) -> "VoteQuerySet":
        """Select the votes on the runs of `user` that are no longer blind."""
        return self.filter(battle__owner=user, held=False)


class Vote(models.Model):
    """A locally cast vote. Stores all rating inputs, so it persists after its battle's deletion."""

    battle = models.ForeignKey(
        Battle, models.SET_NULL, null=True, related_name="votes", db_index=False
    )
    voter = models.CharField(max_length=50)
    voter_user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+"
    )
    source = models.ForeignKey(Source, models.CASCADE, related_name="cast")
    created = models.DateTimeField(default=timezone.now)
    model_a = models.CharField(max_length=300)
    model_b = models.CharField(max_length=300)
    winner = models.CharField(max_length=8)
    kind = models.CharField(max_length=60)
    toolset = models.CharField(max_length=32)
    unrated = models.CharField(max_length=20, default="")  # a key of `UNRATED_REASONS`, or ""
    # True while the run is blind. A tally or export with this vote would identify the next pair.
    held = models.BooleanField(default=False)
    # The two ratings, before and after the vote.
    change = JsonTextField[list[RatingChange] | None](default=None)

    objects = VoteQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["battle", "voter"], name="one_vote")]

    def __str__(self) -> str:
        return f"{self.model_a} against {self.model_b}: {self.winner}"


class TallyQuerySet(models.QuerySet["Tally"]):
    def insert_outcomes(
        self, source: Source, tallies: Iterable[tuple[str, str, date | None, bytes]]
    ) -> None:
        """Insert a tally with no measures for each `(toolset, kind, day, outcomes)`."""
        # Raw SQL: `bulk_create` holds SQLite's write lock seven times as long, which blocks lanes.
        statement = (
            "INSERT INTO arena_tally (source_id, toolset, kind, day, outcomes, measures) "
            "VALUES (%s, %s, %s, %s, %s, %s)"
        )
        adapt_date = connection.ops.adapt_datefield_value
        rows = [
            (source.pk, toolset, kind, adapt_date(day), outcomes, b"")
            for toolset, kind, day, outcomes in tallies
        ]
        with connection.cursor() as cursor:
            cursor.executemany(statement, rows)


class Tally(models.Model):
    """One source's rated votes of one day, packed by `counts`.

    A vote is counted in four rows, (its tool set or ANY) x (its kind or ANY), so that any filter
    reads one row per source and day. Imported votes are stored only in this table.
    """

    ANY = "*"

    source = models.ForeignKey(Source, models.CASCADE, related_name="tallies")
    toolset = models.CharField(max_length=32)
    kind = models.CharField(max_length=60)
    day = models.DateField(null=True)  # null for imported votes that have no date
    outcomes = models.BinaryField(default=b"")
    measures = models.BinaryField(default=b"")

    objects = TallyQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["toolset", "kind", "source", "day"], name="one_tally")
        ]

    def __str__(self) -> str:
        return f"{self.source_id} {self.day}"
