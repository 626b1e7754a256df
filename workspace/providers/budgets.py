"""A grant's daily budget. Each request first reserves its cost with one conditional UPDATE."""

import math
from dataclasses import dataclass

from django.db.models import F
from django.utils import timezone

from workspace.common.errors import LimitExceeded
from workspace.common.formatting import format_cost
from workspace.providers.models import ConnectionGrant, ObservedCost, Spending

NANO = 10**9
RESET_MESSAGE = "The budget resets at 00:00 UTC."


@dataclass(frozen=True, slots=True)
class Reservation:
    spending_id: int
    nanodollars: int | None  # None: the price is unknown, so one request was counted
    unbounded_model: str | None = None  # set if finalizing must record the model's observed cost


def reserve_budget(grant_id: int, estimate: float | None, model: str | None = None) -> Reservation:
    """Reserve `estimate`, the maximum cost in dollars, or one request if it is None or 0."""
    grant, spending = _get_daily_spending(grant_id)
    if not estimate:
        _count_request(grant, spending)
        return Reservation(spending.pk, None, model)
    amount = round(estimate * NANO)
    _add_dollars(grant, spending, amount, "A lower max_tokens reserves less. ")
    return Reservation(spending.pk, amount)


def reserve_unbounded(
    grant_id: int, model: str, estimate: float | None, *, is_local: bool
) -> Reservation | None:
    """Reserve `estimate` or today's highest cost of `model`, whichever is higher.

    The caller must finalize this reservation before it makes another on the same grant.
    Return None, and reserve nothing, if that is 0 and `model` is local or has already replied.
    """
    grant, spending = _get_daily_spending(grant_id)
    observed = spending.observed_costs.filter(model=model).first()
    amount = max(math.ceil((estimate or 0) * NANO), observed.max_nanodollars if observed else 0)
    if not amount and (observed or is_local):
        return None
    _add_dollars(grant, spending, amount)
    if not amount:
        _count_request(grant, spending)
    return Reservation(spending.pk, amount or None, model)


def _get_daily_spending(grant_id: int) -> tuple[ConnectionGrant, Spending]:
    grant = ConnectionGrant.objects.filter(pk=grant_id).first()
    if grant is None:
        raise LimitExceeded("This connection is no longer shared with you.")
    spending, _ = Spending.objects.get_or_create(
        borrower_id=grant.borrower_id, provider=grant.provider, day=timezone.localdate()
    )
    return grant, spending


def _count_request(grant: ConnectionGrant, spending: Spending) -> None:
    within_budget = Spending.objects.filter(pk=spending.pk, requests__lt=grant.daily_requests)
    if not within_budget.update(requests=F("requests") + 1):
        raise LimitExceeded(
            f"Your daily budget of {grant.daily_requests} requests on {grant} is used up. "
            f"{RESET_MESSAGE}"
        )


def _add_dollars(grant: ConnectionGrant, spending: Spending, amount: int, hint: str = "") -> None:
    """Add `amount` nanodollars to `spending`, or raise LimitExceeded if that exceeds the budget."""
    budget = int(grant.daily_dollars * NANO)
    today = Spending.objects.filter(pk=spending.pk)
    if today.filter(nanodollars__lte=budget - amount).update(nanodollars=F("nanodollars") + amount):
        return
    if not amount:
        raise LimitExceeded(
            f"Your daily budget of {format_cost(budget / NANO)} on {grant} is used up. "
            f"{RESET_MESSAGE}"
        )
    remaining = max(budget - today.get().nanodollars, 0)
    raise LimitExceeded(
        f"This request could cost {format_cost(amount / NANO)}, and "
        f"{format_cost(remaining / NANO)} is left of your daily budget on {grant}. "
        f"{hint}{RESET_MESSAGE}"
    )


def finalize_reservation(
    reservation: Reservation, cost: float | None, *, sent: bool, complete: bool = True
) -> None:
    """Replace `reservation` with `cost`.

    A request that was sent is charged at least its reservation if `cost` is None, or if the reply
    is not `complete`: the usage of a truncated stream omits most of its output.
    """
    reserved = reservation.nanodollars or 0
    charged = round((cost or 0) * NANO)
    if sent and (cost is None or not complete):
        charged = max(charged, reserved)
    is_request_refunded = reservation.nanodollars is None and (charged > 0 or not sent)
    updated_count = Spending.objects.filter(pk=reservation.spending_id).update(
        nanodollars=F("nanodollars") + (charged - reserved),
        requests=F("requests") - int(is_request_refunded),
    )
    if updated_count and reservation.unbounded_model and (charged or (sent and complete)):
        observed, _ = ObservedCost.objects.get_or_create(
            spending_id=reservation.spending_id, model=reservation.unbounded_model
        )
        if charged > observed.max_nanodollars:
            observed.max_nanodollars = charged
            observed.save()


def get_spending_today(grant: ConnectionGrant) -> tuple[float, int]:
    """Return today's dollars spent, and the count of requests with an unknown price."""
    today = Spending.objects.filter(
        borrower_id=grant.borrower_id, provider=grant.provider, day=timezone.localdate()
    ).first()
    return (today.nanodollars / NANO, today.requests) if today else (0.0, 0)
