import uuid
from collections.abc import Mapping, Sequence
from datetime import timedelta

from django.conf import settings
from django.db import models
from django.db.models.signals import post_delete, pre_delete
from django.dispatch import receiver
from django.utils import timezone
from typing_extensions import override

from workspace.common.json_text import Json, JsonObject
from workspace.content import collection, store
from workspace.content.fields import ContentField, ContentModel
from workspace.runs.models import Lane, Run
from workspace.runtime import leases
from workspace.runtime.json_field import JsonTextField
from workspace.sharing.models import Link
from workspace.suites.reports.types import ResultColumn

LEASE_DURATION = timedelta(seconds=30)


class SavedSuite(models.Model):
    """A suite file. `source` is stored verbatim, with its comments and formatting."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    title = models.CharField(max_length=300)
    source = models.TextField()
    case_count = models.PositiveIntegerField()
    # Incremented on each save, so that a stale editor cannot overwrite a concurrent change.
    version = models.PositiveIntegerField(default=1)
    updated = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return f"/suites/{self.id}"


class Result(ContentModel):
    """One execution of a suite. It copies the cases, so later edits do not affect it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False)
    suite = models.ForeignKey(SavedSuite, models.SET_NULL, null=True, related_name="results")
    source_path = models.TextField(default="")  # absolute path of the file that `sidecall test` ran
    # In an experiment: the lane whose failure it explains. Each case is then one variant.
    subject = models.ForeignKey(Lane, models.CASCADE, null=True, related_name="experiments")
    title = models.CharField(max_length=300)
    created = models.DateTimeField(default=timezone.now)
    defaults = ContentField[JsonObject]()  # the spec's fields that the cases share
    columns = JsonTextField[list[ResultColumn]]()
    pass_rate = models.FloatField()
    concurrency = models.PositiveSmallIntegerField()
    requests_per_minute = models.FloatField(null=True)
    run_tools = models.BooleanField(default=False)
    max_cost = models.FloatField(null=True)  # US dollars, across resumes
    # Counted against `max_cost`: known costs, plus reservations of requests with no known cost.
    committed_cost = models.FloatField(default=0.0)
    planned = models.PositiveIntegerField()  # attempts for each column
    totals = JsonTextField[list[JsonObject]]()  # a `ColumnTotals` for each column
    revision = models.PositiveIntegerField(default=0)
    error = models.TextField(default="")  # the stop reason, unless the user stopped it

    claim = models.UUIDField(null=True)  # token of the only job that may execute it
    process = models.CharField(max_length=300, default="")
    lease = models.DateTimeField(null=True)
    stop_asked = models.BooleanField(default=False)

    class Meta:
        indexes = [models.Index(fields=["owner", "-created"], name="result_history")]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return f"/suites/results/{self.id}"

    @override
    def get_content_referrer(self) -> store.Referrer:
        return store.Referrer(self.owner_id, self.id)

    @property
    def link_subject(self) -> str:
        return f"suite-result:{self.id}"

    @property
    def running(self) -> bool:
        if self.lease is None or self.lease < timezone.now():
            return False
        return not (self.process and leases.is_process_dead(self.process))


class ResultCase(ContentModel):
    result = models.ForeignKey(Result, models.CASCADE, related_name="cases", db_index=False)
    position = models.PositiveIntegerField()
    name = models.CharField(max_length=300)
    category = models.CharField(max_length=300, default="")
    fields = ContentField[JsonObject]()  # overrides `Result.defaults`
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="cases")
    # Denormalized from the run's lanes, so that scores outlive the run and are fast to read.
    attempts = JsonTextField[Sequence[Sequence[Json]]](default=list)
    # A `LaneUsage` for each lane ID.
    usage = JsonTextField[Mapping[str, Sequence[Json]]](default=dict)
    judged = models.BooleanField(default=False)  # every attempt has passed or failed
    revision = models.PositiveIntegerField(default=0)  # `Result.revision` at the last change

    class Meta:
        ordering = ["position"]
        constraints = [models.UniqueConstraint(fields=["result", "position"], name="case_place")]
        indexes = [models.Index(fields=["result", "revision"], name="case_changes")]

    def __str__(self) -> str:
        return self.name

    @override
    def get_content_referrer(self) -> store.Referrer:
        return self.result.get_content_referrer()


post_delete.connect(collection.release_deleted_referrer, Result)


@receiver(pre_delete, sender=Result)
def _delete_runs_and_links(instance: Result, **signal: object) -> None:
    Run.objects.filter(cases__result=instance).delete()
    Link.objects.filter(owner_id=instance.owner_id, subject=instance.link_subject).delete()
