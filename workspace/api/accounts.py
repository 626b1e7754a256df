"""API routes for tokens, members, invitations and grants."""

from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any

from django.contrib.auth.models import User
from ninja import Path, Router, Status
from pydantic import Field
from typing_extensions import TypedDict

from workspace.accounts import hosts, services, tokens
from workspace.accounts.models import ApiToken, Invitation
from workspace.api.auth import ApiRequest
from workspace.providers import connection_grants, environments
from workspace.providers.connection_grants import SerializedGrant
from workspace.providers.models import EnvironmentGrant
from workspace.runs import member_removal
from workspace.runtime.lookups import get_or_404
from workspace.spec.models import Name, StrictModel

router = Router(tags=["Account and team"])

Label = Annotated[str, Field(max_length=100, pattern=r"^[^\x00-\x1f]*$")]


class NewToken(StrictModel):
    name: Label = Field(min_length=1)
    capture: bool = Field(True, description="Save its /v1 requests as runs.")


class TokenChange(StrictModel):
    capture: bool


class NewInvitation(StrictModel):
    note: Label = ""


class Budget(StrictModel):
    daily_dollars: float = Field(ge=0, le=1_000_000)
    daily_requests: int = Field(ge=0, le=10**9, description="For models with no known price.")


class CreatedToken(TypedDict):
    token: str


class SerializedToken(TypedDict):
    """`ending` is the last characters of the token."""

    id: int
    name: str
    ending: str
    capture: bool
    created: datetime
    last_used: date | None


class TokenList(TypedDict):
    tokens: list[SerializedToken]


class SerializedMember(TypedDict):
    id: int
    username: str
    joined: datetime
    loans: list[SerializedGrant]
    environments: list[str]


class SerializedInvitation(TypedDict):
    """`member` is the username if this is a password reset link."""

    id: int
    note: str
    member: str | None
    expires: datetime


class SerializedTeam(TypedDict):
    """`lendable` and `environments` name the connections and environments that can be shared."""

    members: list[SerializedMember]
    invitations: list[SerializedInvitation]
    lendable: list[str]
    environments: list[str]


class InvitationLink(TypedDict):
    url: str


def _serialize_token(token: ApiToken) -> SerializedToken:
    return {
        "id": token.pk,
        "name": token.name,
        "ending": token.ending,
        "capture": token.capture,
        "created": token.created,
        "last_used": token.last_used,
    }


def _serialize_member(member: User) -> SerializedMember:
    grants = [connection_grants.serialize_grant(grant) for grant in member.loans.all()]
    return {
        "id": member.pk,
        "username": member.username,
        "joined": member.date_joined,
        "loans": grants,
        "environments": environments.list_shared_names(member),
    }


def _serialize_invitation(invitation: Invitation) -> SerializedInvitation:
    member = invitation.member.username if invitation.member else None
    return {
        "id": invitation.pk,
        "note": invitation.note,
        "member": member,
        "expires": invitation.expires,
    }


def _get_member_or_404(request: ApiRequest, member_id: int) -> User:
    services.require_owner(request.auth)
    return get_or_404(f"Member {member_id}", services.list_members(), pk=member_id)


@router.get("/tokens", operation_id="list_tokens")
def list_tokens(request: ApiRequest) -> TokenList:
    return {"tokens": [_serialize_token(token) for token in request.auth.api_tokens.all()]}


@router.post("/tokens", response={201: Any}, operation_id="create_token")
def create_token(request: ApiRequest, new: NewToken) -> Status[CreatedToken]:
    """Create an API token. Only this response contains it."""
    return Status(201, {"token": tokens.create_token(request.auth, new.name, capture=new.capture)})


@router.patch("/tokens/{token_id}", operation_id="update_token")
def update_token(request: ApiRequest, token_id: int, change: TokenChange) -> SerializedToken:
    user_tokens = request.auth.api_tokens
    user_tokens.filter(pk=token_id).update(capture=change.capture)
    return _serialize_token(get_or_404(f"Token {token_id}", user_tokens, pk=token_id))


@router.delete("/tokens/{token_id}", response={204: None}, operation_id="revoke_token")
def revoke_token(request: ApiRequest, token_id: int) -> Status[None]:
    get_or_404(f"Token {token_id}", request.auth.api_tokens, pk=token_id).delete()
    return Status(204, None)


@router.get("/team", operation_id="get_team")
def get_team(request: ApiRequest) -> SerializedTeam:
    services.require_owner(request.auth)
    return {
        "members": [
            _serialize_member(member)
            for member in services.list_members().prefetch_related("loans")
        ],
        "invitations": [
            _serialize_invitation(invitation) for invitation in services.list_pending_invitations()
        ],
        "lendable": connection_grants.list_shareable_connections(request.auth),
        "environments": list(environments.list_definitions(request.auth)),
    }


@router.post("/invitations", response={201: Any}, operation_id="create_invitation")
def create_invitation(request: ApiRequest, new: NewInvitation) -> Status[InvitationLink]:
    """Create a single-use invitation link that expires after seven days."""
    services.require_owner(request.auth)
    return Status(
        201, {"url": hosts.build_absolute_url(request, services.create_invitation(new.note))}
    )


@router.delete(
    "/invitations/{invitation_id}", response={204: None}, operation_id="revoke_invitation"
)
def revoke_invitation(request: ApiRequest, invitation_id: int) -> Status[None]:
    services.require_owner(request.auth)
    get_or_404(f"Invitation {invitation_id}", Invitation, pk=invitation_id).delete()
    return Status(204, None)


@router.post(
    "/members/{member_id}/password-link", response={201: Any}, operation_id="create_password_link"
)
def create_password_link(request: ApiRequest, member_id: int) -> Status[InvitationLink]:
    """Create a single-use password reset link for a member."""
    path = services.create_invitation(member=_get_member_or_404(request, member_id))
    return Status(201, {"url": hosts.build_absolute_url(request, path)})


@router.delete("/members/{member_id}", response={204: None}, operation_id="delete_member")
def remove_member(request: ApiRequest, member_id: int) -> Status[None]:
    """Close the member's sessions and sockets, cancel their runs and delete their data."""
    member_removal.remove_member(_get_member_or_404(request, member_id))
    return Status(204, None)


@router.put("/members/{member_id}/loans/{provider}", operation_id="save_connection_grant")
def save_connection_grant(
    request: ApiRequest, member_id: int, provider: str, budget: Budget
) -> SerializedGrant:
    """Share one of your connections with a member, or update the grant's budget."""
    member, dollars = _get_member_or_404(request, member_id), Decimal(str(budget.daily_dollars))
    grant = connection_grants.save_grant(
        request.auth, member, provider, dollars, budget.daily_requests
    )
    return connection_grants.serialize_grant(grant)


@router.delete(
    "/members/{member_id}/loans/{provider}",
    response={204: None},
    operation_id="revoke_connection_grant",
)
def revoke_connection_grant(
    request: ApiRequest, member_id: int, provider: Path[Name]
) -> Status[None]:
    grants = _get_member_or_404(request, member_id).loans
    get_or_404(f'Grant of connection "{provider}"', grants, provider=provider).delete()
    return Status(204, None)


@router.put(
    "/members/{member_id}/environments/{name}",
    response={204: None},
    operation_id="save_environment_grant",
)
def save_environment_grant(request: ApiRequest, member_id: int, name: Path[Name]) -> Status[None]:
    """Allow a member to run an environment's code on this server, with any `config`."""
    environments.share_environment(request.auth, _get_member_or_404(request, member_id), name)
    return Status(204, None)


@router.delete(
    "/members/{member_id}/environments/{name}",
    response={204: None},
    operation_id="revoke_environment_grant",
)
def revoke_environment_grant(request: ApiRequest, member_id: int, name: Path[Name]) -> Status[None]:
    member = _get_member_or_404(request, member_id)
    label = f'Grant of environment "{name}"'
    get_or_404(label, EnvironmentGrant, member=member, environment=name).delete()
    return Status(204, None)
