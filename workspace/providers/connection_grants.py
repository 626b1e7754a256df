"""Grants, which share the owner's connections with members."""

from decimal import Decimal

from django.contrib.auth.models import User
from typing_extensions import TypedDict

from workspace.common.errors import BadInput
from workspace.providers import budgets, services
from workspace.providers.models import ConnectionGrant


class SerializedGrant(TypedDict):
    """A shared connection's daily budget, and today's usage of it."""

    provider: str
    daily_dollars: float
    daily_requests: int
    spent_dollars: float
    spent_requests: int


def list_shareable_connections(owner: User) -> list[str]:
    return [provider.name for provider in services.list_providers(owner)]


def save_grant(
    owner: User, member: User, provider: str, dollars: Decimal, requests: int
) -> ConnectionGrant:
    """Create a grant, or update an existing grant's budget and retain today's spending."""
    if provider not in list_shareable_connections(owner):
        raise BadInput(f'Connection "{provider[:80]}" was not found, so it cannot be shared.')
    budget = {"daily_dollars": dollars, "daily_requests": requests}
    grant, _ = ConnectionGrant.objects.update_or_create(
        borrower=member, provider=provider, defaults=budget
    )
    return grant


def serialize_grant(grant: ConnectionGrant) -> SerializedGrant:
    dollars, requests = budgets.get_spending_today(grant)
    return {
        "provider": grant.provider,
        "daily_dollars": float(grant.daily_dollars),
        "daily_requests": grant.daily_requests,
        "spent_dollars": dollars,
        "spent_requests": requests,
    }
