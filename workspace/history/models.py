from uuid import UUID

from django.conf import settings
from django.db import models
from django.utils import timezone

from workspace.common.json_text import JsonObject
from workspace.runs.models import Run
from workspace.runtime import sql
from workspace.runtime.json_field import JsonTextField


class EntryQuerySet(sql.FastInsertQuerySet["Entry"]):
    def set_outcome_tag(self, run_id: UUID, outcome_tag: str) -> None:
        statement = "UPDATE history_entry SET outcome = %s WHERE run_id = %s"
        sql.execute_statement(statement, outcome_tag, run_id)


class Entry(models.Model):
    """A run's search entry. Entries are ordered by id, and `fulltext` indexes their terms."""

    run = models.OneToOneField(Run, models.CASCADE, related_name="entry")
    # The model and tool names and their counts, so that listing does not load specs.
    names = JsonTextField[JsonObject]()
    terms = models.TextField()  # the words of messages and names, and tags for the filters
    state = models.TextField()  # the title's words, and tags for the pin
    outcome = models.TextField()  # a tag

    objects = EntryQuerySet.as_manager()

    def __str__(self) -> str:
        return str(self.run_id)


class ToolSet(models.Model):
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False)
    name = models.CharField(max_length=100)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["owner", "name"], name="toolset_name")]

    def __str__(self) -> str:
        return self.name


class ToolSetVersion(models.Model):
    """An immutable version. Saving different tools under the same name adds a version."""

    toolset = models.ForeignKey(ToolSet, models.CASCADE, related_name="versions", db_index=False)
    number = models.PositiveIntegerField()
    created = models.DateTimeField(default=timezone.now)
    count = models.PositiveSmallIntegerField()
    tools = JsonTextField[list[JsonObject]]()

    class Meta:
        ordering = ["-number"]
        constraints = [models.UniqueConstraint(fields=["toolset", "number"], name="one_version")]

    def __str__(self) -> str:
        return f"version {self.number}"
