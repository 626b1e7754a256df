"""Database lookups that raise `Http404`."""

from typing import TypeVar

from django.db.models import Manager, Model, QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404

ModelT = TypeVar("ModelT", bound=Model)


def get_or_404(
    description: str,
    candidates: type[ModelT] | Manager[ModelT] | QuerySet[ModelT],
    /,
    **filters: object,
) -> ModelT:
    """Return the row of `candidates` that matches `filters`, or raise `Http404`.

    The message names only `description`, so it does not reveal that another user's row exists.
    """
    try:
        return get_object_or_404(candidates, **filters)
    except Http404:
        raise Http404(f"{description} was not found.") from None
