"""Find the earlier results that a result can be compared with."""

from pathlib import Path

from django.db.models import QuerySet

from workspace.common import json_text
from workspace.suites.models import Result


def record_source_path(result: Result, path: Path) -> None:
    """Store the suite file's path, which identifies the suite across command-line results."""
    result.source_path = json_text.sanitize_for_database(str(path.resolve()))
    result.save(update_fields=["source_path"])


def list_earlier_results(result: Result) -> QuerySet[Result]:
    """Return the owner's results that were created before `result`, newest first."""
    results = Result.objects.filter(owner=result.owner_id, subject=None, created__lt=result.created)
    return results.defer("defaults").order_by("-created")


def find_baseline(result: Result) -> Result | None:
    """Return the latest earlier result of the same saved suite or file that has any attempt."""
    earlier_results = list_earlier_results(result).filter(revision__gt=0)
    if result.suite_id:
        return earlier_results.filter(suite=result.suite_id).first()
    if result.source_path:
        return earlier_results.filter(source_path=result.source_path).first()
    return None
