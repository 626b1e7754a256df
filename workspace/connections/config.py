"""Parse providers.toml. It is trusted, so it may name variables, directories and commands."""

import difflib
import re
import shlex
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from workspace.chat_templates import template_files
from workspace.common import documents
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject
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
from workspace.connections.endpoint import DEFAULT_MCP_TIMEOUT_SECONDS, McpServer
from workspace.connections.environment_definitions import (
    EnvironmentDefinition,
    EnvironmentTable,
    build_definition,
)
from workspace.spec.models import Name, StrictModel

Table = TypeVar("Table", bound=StrictModel)

_KEY_LIKE_PATTERN = re.compile(r"[A-Za-z0-9]{24}")


class FileTable(StrictModel):
    providers: JsonObject = {}
    mcp: JsonObject = {}
    environments: JsonObject = {}
    arena: JsonObject = {}


class CredentialsTable(StrictModel):
    api_key: Secret = ""
    api_key_env: str = ""
    headers: Headers = {}

    def check_key(self) -> None:
        if self.api_key and self.api_key_env:
            raise BadInput("Set api_key or api_key_env, not both.")
        variable = self.api_key_env
        # Errors include the variable's name, and many API keys are valid identifiers.
        is_key = _KEY_LIKE_PATTERN.search(variable) and not environment_variables.read_variable(
            variable
        )
        if variable and (is_key or not variable.isidentifier()):
            raise BadInput("api_key_env must be the name of a variable. Put a key in api_key.")


class ProviderTable(ProviderOptions, CredentialsTable):
    pass


class McpTable(CredentialsTable):
    url: Url = ""
    command: list[str] | str = []
    args: list[str] = []
    env: dict[str, str] = {}
    timeout: Seconds = DEFAULT_MCP_TIMEOUT_SECONDS
    isolate_lanes: bool = False


class ArenaTable(StrictModel):
    models: list[Name] = []


@dataclass(frozen=True, slots=True)
class Config:
    """The parsed providers.toml. Environment variables are read when a connection is used."""

    providers: dict[str, Provider] = field(default_factory=dict)
    mcp: dict[str, tuple[McpServer, str]] = field(default_factory=dict)  # with its key's variable
    arena_models: tuple[str, ...] = ()
    environments: dict[str, EnvironmentDefinition] = field(default_factory=dict)

    def get_provider(self, name: str) -> Provider:
        provider = self.providers[name]
        if provider.key:
            return provider
        preset, custom_url = provider.options.resolved_preset, provider.options.base_url
        # Send a vendor's key to a custom URL only if the table has the preset's name.
        if provider.key_env or not preset or (custom_url and name != preset.name):
            return environment_variables.attach_credentials(provider, provider.key_env)
        variable = environment_variables.find_set_variable(preset.key_envs)
        if not custom_url and (url := environment_variables.read_base_url(preset, variable)):
            provider = replace(
                provider, options=provider.options.model_copy(update={"base_url": url})
            )
        return environment_variables.record_url_error(
            environment_variables.attach_credentials(provider, variable)
        )

    def get_mcp_server(self, name: str) -> McpServer:
        server, variable = self.mcp[name]
        if not variable:
            return server
        if not (key := validate_secret(environment_variables.read_variable(variable), variable)):
            raise BadInput(f"{variable} is not set in the server's environment.")
        return replace(server, headers={"Authorization": f"Bearer {key}"} | server.headers)


def load_config(path: Path) -> Config:
    """Parse `path`, cached until the file changes. Return an empty Config if it is missing."""
    try:
        status = path.stat()
        return _parse_config_file(path, (status.st_mtime_ns, status.st_size, status.st_ino))
    except FileNotFoundError:
        return Config()
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None


@lru_cache(maxsize=4)
def _parse_config_file(path: Path, version: object) -> Config:
    with _add_error_location(path):
        try:
            file_table = _validate_table(
                FileTable, tomllib.loads(documents.decode_text(path.read_bytes()))
            )
        except tomllib.TOMLDecodeError as error:
            raise BadInput(f"Invalid TOML: {error}.") from None
        except RecursionError:
            raise BadInput("The TOML is nested too deeply.") from None
    providers, servers = {}, {}
    for name, value in file_table.providers.items():
        with _add_error_location(path, f"providers.{name}"):
            providers[name] = _build_provider(
                name, _validate_table(ProviderTable, value), path.parent
            )
    for name, value in file_table.mcp.items():
        with _add_error_location(path, f"mcp.{name}"):
            table = _validate_table(McpTable, value)
            servers[name] = _build_mcp_server(name, table), table.api_key_env
    environments = {}
    for name, value in file_table.environments.items():
        with _add_error_location(path, f"environments.{name}"):
            environments[name] = build_definition(
                name, _validate_table(EnvironmentTable, value), path.parent
            )
    with _add_error_location(path, "arena"):
        models = _validate_table(ArenaTable, file_table.arena).models
        for model in models:
            if not all(model.partition("/")):
                raise BadInput(f'models: expected provider/model, got "{model}".')
    return Config(providers, servers, tuple(dict.fromkeys(models)), environments)


@contextmanager
def _add_error_location(path: Path, table: str = "") -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{path}, [{table}]: {error}" if table else f"{path}: {error}") from None


def _validate_table(table_type: type[Table], value: Json) -> Table:
    if not isinstance(value, dict):
        raise BadInput("Expected a table with a name, such as [providers.lab].")
    for key in value:
        if key not in table_type.model_fields:
            suggestions = difflib.get_close_matches(key, table_type.model_fields, 1)
            valid_keys = ", ".join(table_type.model_fields)
            hint = (
                f"Did you mean {suggestions[0]}?" if suggestions else f"Valid keys: {valid_keys}."
            )
            raise BadInput(f'Unknown key "{key}". {hint}')
    try:
        return table_type.model_validate(value)
    except ValidationError as error:
        first_error = error.errors()[0]
        # The keys of other tables, such as `headers`, may be pasted secrets.
        location = (
            first_error["loc"] if first_error["loc"][0] == "prices" else first_error["loc"][:1]
        )
        message = "Expected a table" if first_error["type"] == "model_type" else first_error["msg"]
        raise BadInput(f"{'.'.join(map(str, location))}: {message}.") from None


def _build_provider(name: str, table: ProviderTable, config_directory: Path) -> Provider:
    validate_connection_name(name)
    table.check_key()
    options = ProviderOptions(**table.model_dump(include=set(ProviderOptions.model_fields)))
    fields = environment_variables.read_url_fields(options.resolved_preset) | options.fields
    options = options.model_copy(update={"fields": fields})
    options.validate_options()
    return Provider(
        name,
        options,
        "file",
        identity=name,
        trusted=True,
        key=validate_secret(table.api_key, "api_key"),
        key_env=table.api_key_env,
        headers=validate_headers(table.headers),
        chat_template=template_files.parse_template_setting(
            table.chat_template, relative_to=config_directory
        ),
    )


def _build_mcp_server(name: str, table: McpTable) -> McpServer:
    validate_connection_name(name)
    table.check_key()
    if bool(table.url) == bool(table.command):
        raise BadInput("Set either a url or a command.")
    server = McpServer(name, trusted=True, timeout=table.timeout, isolate_lanes=table.isolate_lanes)
    if table.command:
        if table.headers or table.api_key or table.api_key_env:
            raise BadInput("api_key, api_key_env and headers require url. With command, use env.")
        return replace(server, command=(*_split_command(table), *table.args), env=table.env)
    if table.args or table.env:
        raise BadInput("args and env require command, and cannot be used with url.")
    bearer = {"Authorization": f"Bearer {table.api_key.strip()}"} if table.api_key else {}
    headers = validate_headers(bearer | table.headers)
    return replace(server, url=validate_url(table.url, "url"), headers=headers)


def _split_command(table: McpTable) -> list[str]:
    if isinstance(table.command, list):
        return table.command
    if table.args or shutil.which(table.command):
        return [table.command]
    try:
        return shlex.split(table.command) or [table.command]
    except ValueError as error:
        raise BadInput(f"command: {error}.") from None
