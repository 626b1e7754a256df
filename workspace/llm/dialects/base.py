"""The dialect interface. Each dialect is a module or package that defines `DIALECT`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from workspace.common.json_text import Json, JsonObject
from workspace.llm.events import Event
from workspace.llm.profile import Profile
from workspace.llm.types import Notice, Request


@dataclass(frozen=True, slots=True)
class EncodedRequest:
    """A POST request to the base URL plus `path`. It contains no API key."""

    path: str
    body: JsonObject
    headers: dict[str, str] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()


@dataclass(frozen=True, slots=True)
class ModelPage:
    models: tuple[str, ...]
    next_url: str | None = None


class Decoder(Protocol):
    """Decodes the body of a 2xx response into events, for any chunk boundaries."""

    def feed(self, chunk: bytes) -> list[Event]: ...

    def close(self) -> list[Event]: ...


@dataclass(frozen=True, slots=True)
class Dialect:
    # Takes a request that `adapt_request` has already adapted to the profile.
    encode: Callable[[Request, Profile], EncodedRequest]
    # Takes the adapted request, the profile and the response's content type.
    create_decoder: Callable[[Request, Profile, str], Decoder]
    # Takes an API key and returns the authentication headers.
    build_auth_headers: Callable[[str], dict[str, str]]
    # Takes the base URL and the profile, and returns the first page's URL for each model list.
    get_model_urls: Callable[[str, Profile], tuple[str, ...]]
    # Takes a page's URL and body, and returns its models and the next page's URL.
    parse_model_page: Callable[[str, Json], ModelPage]
    # False if call ids are optional, so that a missing id produces no notice.
    calls_have_ids: bool = True
