"""Connections defined by the vendors' standard environment variables, for the owner only."""

import os
from collections.abc import Iterable
from dataclasses import replace

from workspace.common.errors import BadInput
from workspace.connections.connection_settings import Provider, ProviderOptions, validate_secret
from workspace.connections.endpoint import AwsCredentials
from workspace.llm import catalog
from workspace.llm.catalog import Preset

OLLAMA_PORT = 11434
# Key variable -> (URL variable, path suffix), for vendors that do not use NAME_BASE_URL.
URL_VARIABLES = {
    "AZURE_OPENAI_API_KEY": ("AZURE_OPENAI_ENDPOINT", "/openai/v1"),
    "CO_API_KEY": ("CO_API_URL", ""),
    "GEMINI_API_KEY": ("GOOGLE_GEMINI_BASE_URL", ""),
    "GOOGLE_API_KEY": ("GOOGLE_GEMINI_BASE_URL", ""),
    "GROQ_API_KEY": ("GROQ_BASE_URL", "/openai/v1"),
}


def read_variable(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def find_set_variable(variables: Iterable[str]) -> str:
    return next(filter(read_variable, variables), "")


def read_url_fields(preset: Preset | None) -> dict[str, str]:
    values = (
        {
            variable.name: read_variable(find_set_variable(variable.envs))
            for variable in preset.blanks
        }
        if preset
        else {}
    )
    return {name: text for name, text in values.items() if text}


def attach_credentials(provider: Provider, variable: str) -> Provider:
    """Return `provider` with the key in `variable`, or else with AWS credentials for Bedrock."""
    try:
        if variable:
            if not read_variable(variable):
                raise BadInput(f"{variable} is not set in the server's environment.")
            return replace(provider, key=_read_secret(variable), key_env=variable)
        access_key, secret_key = (
            read_variable("AWS_ACCESS_KEY_ID"),
            read_variable("AWS_SECRET_ACCESS_KEY"),
        )
        if provider.options.resolved_dialect == "bedrock" and access_key and secret_key:
            region, session = provider.options.get_aws_region(), _read_secret("AWS_SESSION_TOKEN")
            return replace(provider, aws=AwsCredentials(access_key, secret_key, region, session))
    except BadInput as error:
        return replace(provider, problem=str(error))
    return provider


def build_provider(preset: Preset) -> Provider:
    variable = find_set_variable(preset.key_envs)
    base_provider = Provider(
        preset.name, ProviderOptions(preset=preset.name), "environment", preset.name, trusted=True
    )
    options = base_provider.options.model_copy(
        update={"base_url": read_base_url(preset, variable), "fields": read_url_fields(preset)}
    )
    return record_url_error(attach_credentials(replace(base_provider, options=options), variable))


def record_url_error(provider: Provider) -> Provider:
    """Return `provider` with `problem` set if its URL is invalid, so that only its lanes fail."""
    try:
        if not provider.configuration_error:
            provider.options.validate_base_url()
    except BadInput as error:
        return replace(provider, problem=f"In the server's environment: {error}")
    return provider


def list_enabled_providers() -> list[Provider]:
    return [
        provider
        for provider in map(build_provider, catalog.load_presets().values())
        if provider.key or provider.aws
    ]


def _read_secret(variable: str) -> str:
    return validate_secret(read_variable(variable), variable)


def read_base_url(preset: Preset, key_variable: str) -> str:
    """Read the base URL as vendor SDKs do, so that a gateway's key is not sent to the vendor."""
    if preset.name == "ollama":
        return _normalize_ollama_url(read_variable("OLLAMA_HOST"))
    default = (key_variable.removesuffix("_API_KEY") + "_BASE_URL", "")
    variable, path = URL_VARIABLES.get(key_variable, default)
    return (
        read_variable(variable).rstrip("/").removesuffix(path) + path
        if read_variable(variable)
        else ""
    )


def _normalize_ollama_url(host: str) -> str:
    """Convert OLLAMA_HOST to a URL. It may omit the scheme and port, or be a bind address."""
    if host and "://" not in host:
        has_port = ":" in host.rpartition("]")[2]
        host = f"http://{host}" if has_port else f"http://{host}:{OLLAMA_PORT}"
    return host.replace("//0.0.0.0", "//127.0.0.1").replace("//:", "//127.0.0.1:")
