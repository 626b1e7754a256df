"""Redacts keys and network addresses from shared and exported data."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from itertools import chain, count
from typing import TypeVar, cast
from urllib.parse import urlsplit

from django.contrib.auth.models import User

from workspace.client.redaction import (
    KEY_PATTERN,
    REDACTED,
    Redactor,
    find_credentials,
    list_header_secrets,
    list_url_secrets,
)
from workspace.common.errors import BadInput
from workspace.common.json_text import Json
from workspace.providers import services as providers

ADDRESS_PLACEHOLDER = "[address]"
# A shorter key is a dummy value, such as "ollama", that may also be a word in the prompt.
MIN_SECRET_LENGTH = 12

_URL_REST = r"""(?:[^\s"'<>`\\]|\\/)*(?<![.,;:)\]])"""
_SCHEME = r"(?<![\w+.-])[a-z][a-z0-9+.-]{1,15}:\\?/\\?/"
_PLACEHOLDER = re.compile(r"\[(?:address|redacted)(?: \d+)?\]")
_LOOPBACK_HOST = re.compile(r"localhost|127\.[\d.]+|::1")
# Any URL, IP address or host:port in an error, including hosts behind a gateway.
_ANY_ADDRESS = re.compile(
    rf"{_SCHEME}{_URL_REST}"
    r"|\b\d{1,3}(?:\.\d{1,3}){3}\b(?::\d+|', \d+)?"
    r"|\[[0-9a-f]*:[0-9a-f:]+\](?::\d+)?"
    r"|(?<![\w./-])(?:localhost|[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}):\d{2,5}\b",
    re.IGNORECASE,
)


def _compile_alternation(patterns: Iterable[str], flags: int = 0) -> re.Pattern[str]:
    return re.compile("|".join(sorted(patterns, key=len, reverse=True)) or "(?!)", flags)


def _escape_literal(text: str) -> str:
    # In a raw reply a slash may be escaped.
    return re.escape(text).replace("/", r"\\?/")


def _build_address_pattern(url: str) -> str | None:
    parts = urlsplit(url)
    if not parts.hostname:
        return None
    host = re.escape(f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname)
    default_port = 443 if parts.scheme == "https" else 80
    port = parts.port or default_port
    # A title or a problem's message may be truncated inside the port.
    with_port = rf"{host}:(?:{port}(?!\d)|\d*(?=…))"
    without_port = rf"{host}(?![\w-]|\.\w|:\d)"
    # A host name is private even without its port. A loopback URL without one is another server.
    is_port_required = _LOOPBACK_HOST.fullmatch(parts.hostname) and port != default_port
    in_url = with_port if is_port_required else f"(?:{with_port}|{without_port})"
    # A host with no dot, such as "ollama", is an address only with a scheme or a port.
    bare_host = with_port
    if "." in parts.hostname:
        bare_host = f"(?:{with_port}|{'(?<!/)' if is_port_required else ''}{without_port})"
    return (
        rf"(?:{_SCHEME}(?:[^\s/@\"]{{1,200}}@)?{in_url}|(?:(?<=\\[nt])|(?<![\w-])){bare_host})"
        rf"(?:\\?/{_URL_REST})?"
    )


_Value = TypeVar("_Value")
# A memo entry for a container with fewer values would use more memory than the container.
_MIN_MEMOIZED_VALUES = 16


class _MemoizedMapper:
    """Applies `transform` once per distinct string, and visits each large container object once.

    Equal results can be one object, so neither the input nor the output may be mutated later.
    """

    def __init__(self, transform: Callable[[str], str]) -> None:
        self.map_text = cache(transform)
        # Each entry retains its input, so that no other object can reuse the id.
        self._results_by_id: dict[int, tuple[Json, Json]] = {}
        self._visited_count = 0

    def map_value(self, value: _Value) -> _Value:
        """Transform every string, including keys. Return `value` itself if none changes."""
        if isinstance(value, str):
            return cast(_Value, self.map_text(value))
        if not isinstance(value, dict | list):
            return value
        if entry := self._results_by_id.get(id(value)):
            return cast(_Value, entry[1])
        initial_count = self._visited_count
        self._visited_count += len(value)
        mapped = (
            {self.map_text(key): self.map_value(item) for key, item in value.items()}
            if isinstance(value, dict)
            else [self.map_value(item) for item in value]
        )
        result = value if mapped == value else mapped
        if self._visited_count - initial_count >= _MIN_MEMOIZED_VALUES:
            self._results_by_id[id(value)] = (value, result)
        return cast(_Value, result)


class _Placeholders:
    """Gives equal strings the same placeholder, and distinct strings distinct placeholders."""

    def __init__(self, first: str) -> None:
        self.reserved: set[str] = set()
        self._assigned: dict[str, str] = {}
        candidates = chain([first], (f"{first[:-1]} {number}]" for number in count(2)))
        self._unused = (candidate for candidate in candidates if candidate not in self.reserved)

    def get_placeholder(self, match: re.Match[str]) -> str:
        if match[0] not in self._assigned:
            self._assigned[match[0]] = next(self._unused)
        return self._assigned[match[0]]


class Scrubber:
    """Redacts `keys` and `addresses` everywhere, and `private` in raw output and errors."""

    def __init__(
        self, keys: Iterable[str], addresses: Iterable[str], private: Iterable[str] = ()
    ) -> None:
        keys, addresses = set(keys), set(addresses)
        # A title or a problem's message may hold only the start of a key.
        long_keys = (
            rf"{_escape_literal(key)}|{_escape_literal(key[:MIN_SECRET_LENGTH])}\S{{0,300}}(?=…)"
            for key in keys
            if len(key) >= MIN_SECRET_LENGTH
        )
        self._keys = _compile_alternation([*long_keys, KEY_PATTERN])
        self._addresses = _compile_alternation(
            filter(None, set(map(_build_address_pattern, addresses))), re.I
        )
        self._hosts = {host for url in addresses if (host := urlsplit(url).hostname)}
        private = {*private, *(token for url in addresses for token in list_url_secrets(url))}
        self._private = _compile_alternation(
            _escape_literal(p) for p in private if len(p) >= MIN_SECRET_LENGTH
        )
        self._redactor = Redactor(keys | private)
        self._key_placeholders = _Placeholders(REDACTED)
        self._address_placeholders = _Placeholders(ADDRESS_PLACEHOLDER)
        self._content_mapper = _MemoizedMapper(self._redact_text)
        self._raw_output_mapper = _MemoizedMapper(self._redact_raw_text)
        self._error_mapper = _MemoizedMapper(self._redact_error_text)

    @classmethod
    def from_user(
        cls, user: User, addresses: Iterable[str] = (), private: Iterable[str] = ()
    ) -> "Scrubber":
        """Return a scrubber for all connections of `user`, including shared connections."""
        keys: list[str] = []
        addresses = list(addresses)
        for provider in providers.list_providers(user):
            keys += [provider.key, *list_header_secrets(provider.headers)]
            if aws := provider.aws:
                keys += [aws.access_key, aws.secret_key, aws.session_token]
            with suppress(BadInput):  # an incomplete connection has no URL
                addresses.append(provider.options.resolved_url)
        for summary in providers.list_mcp_servers(user):
            with suppress(BadInput):
                server = providers.get_mcp_server(user, summary["name"])
                keys += list_header_secrets(server.headers)
                for name, value in server.env.items():
                    keys += find_credentials(name, value)
                addresses.append(server.url)
                private = [*private, *server.command]
        return cls(keys, addresses, private)

    def reserve_placeholders(self, value: Json) -> None:
        """Never assigns a placeholder that `value` already contains, as an imported run may."""

        def reserve_matches(text: str) -> str:
            placeholders = _PLACEHOLDER.findall(text)
            self._key_placeholders.reserved.update(placeholders)
            self._address_placeholders.reserved.update(placeholders)
            return text

        _MemoizedMapper(reserve_matches).map_value(value)

    def _redact_text(self, text: str) -> str:
        lowered = text.lower()
        if any(host in lowered for host in self._hosts):
            text = self._addresses.sub(self._address_placeholders.get_placeholder, text)
        return self._keys.sub(self._key_placeholders.get_placeholder, text)

    def _redact_raw_text(self, text: str) -> str:
        redacted = self._content_mapper.map_text(text)
        return self._private.sub(self._key_placeholders.get_placeholder, redacted)

    def _redact_error_text(self, text: str) -> str:
        redacted = self._content_mapper.map_text(text)
        return self._redactor.redact_error(
            _ANY_ADDRESS.sub(self._address_placeholders.get_placeholder, redacted)
        )

    def redact_content(self, value: _Value) -> _Value:
        """Redact user and model text. URLs that belong to no connection are preserved."""
        return self._content_mapper.map_value(value)

    def redact_raw_output(self, value: _Value) -> _Value:
        """Redact raw replies and tool results, which may echo `private` request values."""
        return self._raw_output_mapper.map_value(value)

    def redact_error(self, value: _Value) -> _Value:
        """Redact error messages, removing every URL and network address."""
        return self._error_mapper.map_value(value)
