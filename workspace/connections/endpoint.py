"""Resolved settings for one model or MCP server. They contain secrets: never store them."""

from dataclasses import dataclass, field
from pathlib import Path

from workspace.llm.profile import Profile

DEFAULT_CONCURRENCY = 1000
# A reasoning model can think for minutes without sending a byte.
DEFAULT_IDLE_TIMEOUT_SECONDS = 600.0
MAX_TURN_SECONDS = 3600
DEFAULT_MCP_TIMEOUT_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class AwsCredentials:
    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)
    region: str
    session_token: str = field(default="", repr=False)


@dataclass(frozen=True, slots=True)
class TokenPrices:
    """US dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float


@dataclass(frozen=True, slots=True)
class Endpoint:
    profile: Profile
    base_url: str
    # Unique across all users' connections. Its lanes share `max_concurrency`.
    connection: str
    key: str = field(default="", repr=False)
    aws: AwsCredentials | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    key_env: str = "API_KEY"  # replaces the key in a generated command
    trusted: bool = False  # may be a loopback or private address
    max_concurrency: int = DEFAULT_CONCURRENCY
    timeout: float = DEFAULT_IDLE_TIMEOUT_SECONDS  # idle timeout
    chat_template: str | Path = ""  # for `completions`: Jinja source, a hub id or a directory
    price_provider: str | None = None
    prices: TokenPrices | None = None  # the connection's configured prices for this model
    local: bool = False  # costs nothing
    self_hosted: bool = False  # local, or at a private address, where it may be a paid proxy
    simulated: bool = False
    grant_id: int | None = None  # the grant to charge, on a shared connection
    # A configuration error, such as a missing key. The lane fails with this message.
    problem: str | None = None


@dataclass(frozen=True, slots=True)
class McpServer:
    """Has either a URL, or a command that the operator configured."""

    name: str
    url: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    command: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict, repr=False)
    trusted: bool = False
    timeout: float = DEFAULT_MCP_TIMEOUT_SECONDS
    isolate_lanes: bool = False
