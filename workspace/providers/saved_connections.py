"""User-saved connections. They cannot reference a variable, a directory or a command."""

from dataclasses import replace
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from pydantic import Field

from workspace.chat_templates import template_files
from workspace.common.errors import BadInput
from workspace.common.json_text import JsonObject
from workspace.connections import environment_variables
from workspace.connections.connection_settings import (
    Headers,
    Provider,
    ProviderOptions,
    Seconds,
    Secret,
    Url,
    validate_connection_name,
    validate_headers,
    validate_secret,
    validate_url,
)
from workspace.connections.endpoint import DEFAULT_MCP_TIMEOUT_SECONDS, AwsCredentials, McpServer
from workspace.providers import encryption
from workspace.providers.models import (
    Connection,
    ConnectionGrant,
    McpConnection,
    ModelList,
    SavedConnectionBase,
)
from workspace.spec.models import StrictModel

MAX_SAVED_CONNECTIONS = 200
RETAINED_DESCRIPTION = "If omitted, the saved value is retained unless the URL changes."
DECRYPTION_ERROR = "Its secrets were encrypted under another SIDECALL_SECRET_KEY. Enter them again."


class AwsKeys(StrictModel):
    access_key: Secret = Field(min_length=1)
    secret_key: Secret = Field(min_length=1)
    session_token: Secret = ""


class ProviderDraft(ProviderOptions):
    key: Secret | None = Field(None, description=RETAINED_DESCRIPTION)
    aws: AwsKeys | None = Field(None, description="For Bedrock, in place of a key.")
    headers: Headers | None = Field(None, description=RETAINED_DESCRIPTION)


class McpDraft(StrictModel):
    url: Url | None = Field(None, description="If omitted, the saved URL is retained.")
    headers: Headers | None = Field(None, description=RETAINED_DESCRIPTION)
    timeout: Seconds = DEFAULT_MCP_TIMEOUT_SECONDS
    isolate_lanes: bool = Field(False, description="Give each lane its own session.")


def can_reach_private_addresses(user: User) -> bool:
    return user.is_superuser or settings.MEMBERS_REACH_PRIVATE


def load_provider(user: User, row: Connection) -> Provider:
    options = ProviderOptions(**row.options)
    provider = Provider(
        row.name, options, "saved", f"saved/{row.pk}", can_reach_private_addresses(user)
    )
    secrets = encryption.decrypt_secrets(row.sealed)
    if secrets is None:
        return replace(provider, problem=f"{row.name}: {DECRYPTION_ERROR}")
    aws = secrets.get("aws")
    provider = replace(
        provider,
        key=secrets.get("key", ""),
        aws=AwsCredentials(**aws, region=options.get_aws_region()) if aws else None,
        headers=secrets.get("headers", {}),
        chat_template=options.chat_template,
    )
    if user.is_superuser and options.resolved_preset and not (provider.key or provider.aws):
        inherited = environment_variables.build_provider(options.resolved_preset)
        if (
            not inherited.configuration_error
            and inherited.options.resolved_url == options.resolved_url
        ):
            return replace(
                provider, key=inherited.key, key_env=inherited.key_env, aws=inherited.aws
            )
    return provider


@transaction.atomic
def save_provider(user: User, name: str, draft: ProviderDraft) -> None:
    draft.validate_options()
    options = draft.model_dump(include=set(ProviderOptions.model_fields), exclude_defaults=True)
    if draft.chat_template:
        options["chat_template"] = template_files.parse_template_setting(draft.chat_template)
    row = _lock_and_get_row(Connection, user, name)
    if row.pk and ProviderOptions(**row.options).resolved_url == draft.resolved_url:
        secrets = encryption.decrypt_secrets(row.sealed) or {}
    else:
        secrets = {}
        ModelList.objects.filter(owner=user, provider=name).delete()
    if draft.aws:
        if draft.key or draft.resolved_dialect != "bedrock":
            raise BadInput("`aws` requires the dialect bedrock, and cannot be combined with `key`.")
        keys = {part: validate_secret(text, part) for part, text in draft.aws.model_dump().items()}
        secrets |= {"key": "", "aws": keys}
    elif draft.key is not None:
        secrets |= {"key": validate_secret(draft.key, "The key"), "aws": None}
    if draft.headers is not None:
        secrets["headers"] = validate_headers(draft.headers)
    _save_row(row, options, secrets)


@transaction.atomic
def remove_provider(row: Connection) -> None:
    ModelList.objects.filter(owner=row.owner, provider=row.name).delete()
    if row.owner.is_superuser:
        # Otherwise its grants would apply to the next connection with this name.
        ConnectionGrant.objects.filter(provider=row.name).delete()
    row.delete()


def load_mcp_server(user: User, row: McpConnection) -> McpServer:
    secrets = encryption.decrypt_secrets(row.sealed)
    if secrets is None:
        raise BadInput(f"{row.name}: {DECRYPTION_ERROR}")
    return McpServer(
        row.name,
        **secrets,
        trusted=can_reach_private_addresses(user),
        timeout=row.options["timeout"],
        isolate_lanes=row.options.get("isolate_lanes", False),
    )


@transaction.atomic
def save_mcp_server(user: User, name: str, draft: McpDraft) -> None:
    row = _lock_and_get_row(McpConnection, user, name)
    # The URL is encrypted too: many hosted servers put a secret in its path or query.
    secrets = encryption.decrypt_secrets(row.sealed) or {}
    url = validate_url(draft.url or secrets.get("url", ""), "The URL")
    if url != secrets.get("url"):
        secrets = {"url": url}
    if draft.headers is not None:
        secrets["headers"] = validate_headers(draft.headers)
    public_options = {"host": urlsplit(url).netloc, "headers": list(secrets.get("headers", ()))}
    isolation = {"isolate_lanes": True} if draft.isolate_lanes else {}
    _save_row(row, {**public_options, "timeout": draft.timeout, **isolation}, secrets)


def _lock_and_get_row(
    table: type[Connection | McpConnection], user: User, name: str
) -> SavedConnectionBase:
    validate_connection_name(name)
    # Serialize the user's saves, so that a key is never paired with another save's URL.
    User.objects.select_for_update().get(pk=user.pk)
    user_rows = table.objects.filter(owner=user)
    if row := user_rows.filter(name=name).first():
        return row
    if user_rows.count() >= MAX_SAVED_CONNECTIONS:
        raise BadInput(
            f"You can save {MAX_SAVED_CONNECTIONS} connections at most. Remove one first."
        )
    return table(owner=user, name=name)


def _save_row(row: SavedConnectionBase, options: JsonObject, secrets: JsonObject) -> None:
    row.options = options
    row.sealed = encryption.encrypt_secrets(
        {part: secret for part, secret in secrets.items() if secret}
    )
    row.save()
