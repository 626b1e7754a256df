"""Updates a run's title and pinned state."""

from typing import Annotated

from django.db import transaction
from pydantic import Field

from workspace.history.erasure import request_erasure
from workspace.history.indexing import build_state_terms
from workspace.history.models import Entry
from workspace.runs.models import Run
from workspace.spec.models import StrictModel

# One non-blank line without control characters. PostgreSQL rejects NUL in text.
SINGLE_LINE_PATTERN = r"^[^\x00-\x1f]*[^\s\x00-\x1f][^\x00-\x1f]*$"


class RunMetadataUpdate(StrictModel):
    title: Annotated[str, Field(max_length=300, pattern=SINGLE_LINE_PATTERN)] | None = None
    pinned: bool | None = None


@transaction.atomic
def update_run_metadata(run: Run, changes: RunMetadataUpdate) -> Run:
    Run.objects.filter(id=run.id).update(**changes.model_dump(exclude_none=True))
    run.refresh_from_db(fields=["title", "pinned", "spec"])
    if changes.title is not None:
        # A fork and Run again take their title from the spec.
        if run.spec.get("title"):
            run.spec |= {"title": run.title}
            run.save(update_fields=["spec"])
        transaction.on_commit(request_erasure)
    Entry.objects.filter(run=run).update(state=build_state_terms(run))
    return run
