"""Fixed-window rate limits, stored in the database to apply across nodes and restarts."""

from datetime import timedelta

from django.db.models import F
from django.utils import timezone
from django.utils.timesince import timeuntil

from workspace.accounts.digests import hash_secret
from workspace.accounts.models import RateWindow
from workspace.common.errors import LimitExceeded


def consume_quota(key: str, limit: int, window_seconds: float) -> None:
    """Count one use of `key`. Raise LimitExceeded after `limit` uses within `window_seconds`."""
    now = timezone.now()
    RateWindow.objects.filter(ends__lte=now).delete()
    window, _ = RateWindow.objects.get_or_create(
        digest=hash_secret(key), defaults={"ends": now + timedelta(seconds=window_seconds)}
    )
    if not RateWindow.objects.filter(pk=window.pk, spent__lt=limit).update(spent=F("spent") + 1):
        retry_delay = timeuntil(window.ends + timedelta(seconds=59), now)
        raise LimitExceeded(f"Too many attempts. Try again in {retry_delay}.")


def reset_quota(key: str) -> None:
    RateWindow.objects.filter(digest=hash_secret(key)).delete()
