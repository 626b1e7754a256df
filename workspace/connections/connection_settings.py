"""Connection settings and validation, shared by providers.toml and the Providers page."""

import re
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import Field

from workspace.common.errors import BadInput
from workspace.connections.endpoint import (
    DEFAULT_CONCURRENCY,
    DEFAULT_IDLE_TIMEOUT_SECONDS,
    MAX_TURN_SECONDS,
    AwsCredentials,
    Endpoint,
    TokenPrices,
)
from workspace.connections.self_hosted import is_private_url
from workspace.llm import catalog
from workspace.llm.catalog import Preset
from workspace.spec.models import Name, StrictModel

Seconds = Annotated[float, Field(gt=0, le=86_400)]
Price = Annotated[float, Field(ge=0, le=1_000_000)]
Url = Annotated[str, Field(max_length=2000)]
Secret = Annotated[str, Field(max_length=16_000)]
Headers = Annotated[dict[str, Secret], Field(max_length=50)]

DEMO = "demo"
NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,59}")
HEADER_NAME_PATTERN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,200}")
TRANSPORT_HEADERS = ("content-length", "transfer-encoding", "connection", "upgrade")
REQUEST_PATHS = ("/chat/completions", "/completions", "/responses", "/v1/messages", "/api/chat")


def validate_connection_name(name: str) -> None:
    if not NAME_PATTERN.fullmatch(name):
        raise BadInput(
            "A connection name must have 1 to 60 letters, digits, dots, hyphens or "
            "underscores, and start with a letter or digit."
        )
    if name == DEMO:
        raise BadInput(f'The name "{DEMO}" is reserved for the simulated provider.')


def validate_url(url: str, label: str) -> str:
    """Return `url` stripped, or raise BadInput. Errors omit `url`, which may contain a secret."""
    url = url.strip()
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        is_valid = parts.scheme in ("http", "https") and host and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isprintable() or " " in url:
        raise BadInput(f"{label} must be an absolute URL that starts with http:// or https://.")
    if "@" in parts.netloc:
        raise BadInput(f"{label} must not contain a password. Use an Authorization header.")
    return url


def validate_secret(secret: str, label: str) -> str:
    secret = secret.strip()
    if not (secret.isascii() and secret.isprintable()):
        raise BadInput(f"{label} contains a line break or a non-ASCII character. Copy it again.")
    return secret


def validate_headers(headers: dict[str, str]) -> dict[str, str]:
    for name in headers:
        if not HEADER_NAME_PATTERN.fullmatch(name):
            raise BadInput("A header name must be an HTTP token with no spaces, such as X-Team.")
        if name.lower() in TRANSPORT_HEADERS:
            raise BadInput(
                f"The header {name} is set by the HTTP client, and cannot be overridden."
            )
    return {name: validate_secret(value, f"The header {name}") for name, value in headers.items()}


class ModelPrices(StrictModel):
    """US dollars per million tokens."""

    input: Price
    output: Price
    cache_read: Price | None = Field(None, description="Default: `input`.")
    cache_write: Price | None = Field(None, description="Default: `input`.")


class ProviderOptions(StrictModel):
    """A connection's non-secret settings."""

    preset: Name | None = None
    dialect: Name | None = None
    base_url: Url = Field("", description="Default: the preset's URL.")
    fields: dict[Name, Name] = Field({}, description="Preset URL variables, such as region.")
    models: list[Name] = Field([], max_length=2000, description="Listed in the model picker.")
    quirks: dict[str, Any] = {}
    prices: dict[Name, ModelPrices] = Field({}, max_length=2000, description="By model id or glob.")
    text_format: Name | None = None
    chat_template: str = ""
    local: bool = Field(False, description="The server is local, so requests have no cost.")
    max_concurrency: int = Field(DEFAULT_CONCURRENCY, ge=1, le=100_000)
    timeout: Seconds | None = Field(None, description="Idle timeout, in seconds.")

    @property
    def resolved_preset(self) -> Preset | None:
        return catalog.load_presets().get(self.preset) if self.preset else None

    @property
    def resolved_dialect(self) -> str:
        return self.dialect or (self.resolved_preset.dialect if self.resolved_preset else "")

    @property
    def resolved_url(self) -> str:
        if self.resolved_preset and not self.base_url.strip():
            return self.resolved_preset.format_base_url(self.fields).rstrip("/")
        return validate_url(self.base_url, "base_url").rstrip("/")

    def validate_options(self) -> None:
        if not (self.preset or self.dialect):
            raise BadInput('Set a preset, or a dialect such as "openai-chat".')
        catalog.get_profile("", "", preset=self.preset, dialect=self.dialect, quirks=self.quirks)
        self.validate_base_url()
        valid_fields = (
            {variable.name for variable in self.resolved_preset.blanks}
            if self.resolved_preset
            else {"region"}
        )
        if unknown := sorted(self.fields.keys() - valid_fields):
            raise BadInput(f'fields: "{unknown[0]}" is not a variable of this preset URL.')
        if self.text_format:
            from workspace.llm import textformats

            textformats.get(self.text_format)
        if self.chat_template.strip() and self.resolved_dialect != "completions":
            raise BadInput('chat_template requires the dialect "completions".')

    def validate_base_url(self) -> None:
        if "?" in self.resolved_url or "#" in self.resolved_url:
            raise BadInput("base_url may not have a query or a fragment.")
        for path in REQUEST_PATHS:
            if self.resolved_url.endswith(path):
                raise BadInput(f"Remove {path} from the end of base_url. Sidecall appends it.")

    def get_prices(self, model: str) -> TokenPrices | None:
        """Return the `prices` of `model`: by its exact id, else the longest matching glob."""
        globs = (glob for glob in self.prices if fnmatchcase(model.lower(), glob.lower()))
        prices = self.prices.get(model) or self.prices.get(max(globs, key=len, default=""))
        if prices is None:
            return None
        return TokenPrices(
            prices.input,
            prices.output,
            prices.input if prices.cache_read is None else prices.cache_read,
            prices.input if prices.cache_write is None else prices.cache_write,
        )

    def get_aws_region(self) -> str:
        match = re.search(r"\.([a-z0-9-]+)\.(?:vpce\.)?amazonaws\.com", self.resolved_url)
        return match[1] if match else self.fields.get("region", "us-east-1")


@dataclass(frozen=True, slots=True)
class Provider:
    """A connection with its secrets, ready to use."""

    name: str
    options: ProviderOptions
    source: Literal["file", "environment", "saved", "lent"]
    identity: str  # unique across all users' connections
    trusted: bool
    key: str = field(default="", repr=False)
    key_env: str = ""  # the variable that the key came from
    aws: AwsCredentials | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    chat_template: str | Path = ""
    grant_id: int | None = None
    problem: str | None = None

    @property
    def title(self) -> str:
        preset = self.options.resolved_preset
        return preset.title if preset and preset.name == self.name else self.name

    @property
    def local(self) -> bool:
        return self.options.local or bool(
            self.options.resolved_preset and self.options.resolved_preset.local
        )

    @property
    def configuration_error(self) -> str | None:
        """The error that prevents requests, or None. A custom `base_url` may not need a key."""
        preset = self.options.resolved_preset
        has_credentials = self.key or self.aws or self.headers
        if self.problem or has_credentials or self.options.base_url or not preset:
            return self.problem
        if not preset.needs_key:
            return None
        can_use_variable = preset.key_envs and self.source == "environment"
        hint = f", or set {preset.key_envs[0]}" if can_use_variable else ""
        return f"{preset.title} has no key. Add one on the Providers page{hint}."

    def build_endpoint(self, model: str) -> Endpoint:
        options, preset, error = (
            self.options,
            self.options.resolved_preset,
            self.configuration_error,
        )
        profile = catalog.get_profile(
            self.name, model, preset=options.preset, dialect=options.dialect, quirks=options.quirks
        )
        if options.text_format:
            profile = replace(profile, text_format=options.text_format)
        url = "" if error else options.resolved_url
        self_hosted = self.local or is_private_url(url)
        # A self-hosted server may handle one request at a time, and send no data to queued ones.
        default_timeout = MAX_TURN_SECONDS if self_hosted else DEFAULT_IDLE_TIMEOUT_SECONDS
        return Endpoint(
            profile=profile,
            base_url=url,
            connection=self.identity,
            key=self.key,
            aws=self.aws,
            headers=self.headers,
            key_env=self.key_env
            or (preset.key_envs[0] if preset and preset.key_envs else "API_KEY"),
            trusted=self.trusted,
            max_concurrency=options.max_concurrency,
            timeout=options.timeout or default_timeout,
            chat_template=self.chat_template,
            price_provider=preset.price_provider if preset else None,
            prices=options.get_prices(model),
            local=self.local,
            self_hosted=self_hosted,
            grant_id=self.grant_id,
            problem=error,
        )
