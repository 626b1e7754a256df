"""Finds a user's runs, newest first."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, cast
from uuid import UUID

from django.contrib.auth.models import User
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from workspace.common.errors import BadInput
from workspace.history import fulltext
from workspace.history.indexing import build_scope_tag
from workspace.history.models import Entry
from workspace.history.terms import build_tag, tokenize_text
from workspace.run_types import RunKind, RunOutcome

MAX_WORDS = 24
MAX_ENTRY_ID = 2**63 - 1
_RUN_FIELDS = ("id", "kind", "title", "created", "outcome", "pinned", "conversation")


class HistoryFilters(BaseModel):
    q: str = Field("", description="Words that a run must all contain. The last may be a prefix.")
    kind: Literal["compare", "battle", "suite", "capture"] = "compare"
    model: str = Field("", description="provider/model")
    tool: str = ""
    outcome: Literal["", "ok", "invalid", "missed", "error", "cancelled"] = ""
    conversation: UUID | None = Field(None, description="The id of a captured conversation.")
    pinned: bool = False
    before: int = Field(
        MAX_ENTRY_ID, ge=0, le=MAX_ENTRY_ID, description="The previous page's `next`."
    )
    limit: int = Field(40, ge=1, le=200)


class HistoryEntry(TypedDict):
    """`models` and `tools` may be truncated: `model_count` and `tool_count` are the totals."""

    id: UUID
    kind: RunKind
    title: str
    created: datetime
    outcome: RunOutcome
    pinned: bool
    conversation: UUID | None
    models: list[str]
    model_count: int
    tools: list[str]
    tool_count: int
    message_count: int
    url: str


class HistoryPage(TypedDict):
    """Pass `next` as `before` to get the next page. It is null on the last page."""

    runs: list[HistoryEntry]
    next: int | None


@dataclass(frozen=True)
class SearchPage:
    runs: list[HistoryEntry]
    next: int | None


def _build_query_terms(user: User, filters: HistoryFilters) -> list[str]:
    query_words = tokenize_text(filters.q)
    if len(query_words) > MAX_WORDS:
        raise BadInput(
            f"A search may have at most {MAX_WORDS} words, got {len(query_words)}.", pointer="/q"
        )
    filter_values = filters.model_dump(
        include={"model", "tool", "outcome", "conversation", "pinned"}
    )
    tags = [build_tag(field, value) for field, value in filter_values.items() if value]
    return [build_scope_tag(user.pk, filters.kind), *tags, *query_words]


def _serialize_entry(entry: Entry) -> HistoryEntry:
    run = entry.run
    run_fields = {name: getattr(run, name) for name in _RUN_FIELDS}
    return cast(HistoryEntry, {**run_fields, **entry.names, "url": run.get_absolute_url()})


def _load_visible_entries(user: User, ids: list[int]) -> list[Entry]:
    # Filter in Python: with a SQL filter, SQLite would scan all of the owner's runs.
    columns = (f"run__{name}" for name in (*_RUN_FIELDS, "owner", "blind"))
    entries = Entry.objects.filter(id__in=ids).select_related("run").only("names", *columns)
    return [e for e in entries.order_by("-id") if e.run.owner_id == user.pk and not e.run.blind]


def search_runs(user: User, filters: HistoryFilters) -> SearchPage:
    terms = _build_query_terms(user, filters)
    matches: list[Entry] = []
    before, batch_size = filters.before, filters.limit + 1
    # The index includes blind runs, so filling a page may take several queries.
    while len(matches) <= filters.limit:
        ids = fulltext.search_entry_ids(terms, before, batch_size)
        matches += _load_visible_entries(user, ids)
        if len(ids) < batch_size:
            break
        before, batch_size = ids[-1], 2 * filters.limit + 40
    entries = matches[: filters.limit]
    return SearchPage(
        [_serialize_entry(entry) for entry in entries],
        entries[-1].id if len(matches) > len(entries) else None,
    )
