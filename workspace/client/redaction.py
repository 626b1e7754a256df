"""Redact a connection's secrets from stored and displayed data."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote, urlsplit

from workspace.common import json_strings, json_text
from workspace.common.json_text import Json
from workspace.connections.endpoint import Endpoint
from workspace.llm.types import RemoteMcp

REDACTED = "[redacted]"
# Local servers take placeholder keys such as "ollama". Redacting those would corrupt replies,
# so a short key is removed from error text only.
_MIN_LENGTH_IN_REPLIES = 12
_MIN_LENGTH_IN_ERRORS = 4
# A path segment that is long, or has letters directly after digits, which is rare in names.
_TOKEN_IN_PATH = re.compile(r".{24,}|(?=.{12})(?:.*?[0-9][a-zA-Z]){2}.*")
_CREDENTIAL_HEADER = re.compile("auth|key|token|secret|pass|cookie|sig|cred|session|jwt", re.I)
# Vendors quote both ends of a wrong key: sk-proj-****abcd.
_MASKED_KEY = re.compile(r"(?<![\w*-])[\w-]*\*{3,}[\w-]*")
KEY_PATTERN = (
    r"\bsk-(?=[\w-]{0,40}\d)[\w-]{24,}|\b(?:gsk_|xai-|hf_|ghp_|github_pat_)[A-Za-z0-9]{22}\w*"
    r"|(?<![\w+/-])(?:AIza[\w-]{35}|A[KS]IA[A-Z0-9]{16})\b"
    r"|(?<=\bBearer )[\w.~+/=-]{16,}"
)
# These two match a name in lower case, with its words separated by underscores.
_CREDENTIAL_NAME = re.compile(
    r"(?:key|token|secret|password|passwd|passphrase|credential|cookie)s?\d*(?:_|$)"
    r"|(?:^|_)(?:o?auth|authorization|bearer|creds?|jwt|pass|pat|pw|salt|session|sig|signature)"
    r"(?:_|$)|_pwd$"
)
_SETTING_NAME = re.compile(
    r"_(?:path|file|dir|directory|url|uri|endpoint|host|domain|name|type|method|mode|region)$"
)
_CREDENTIAL_SHAPE = re.compile(
    rf"{KEY_PATTERN}|(?s:-----BEGIN [A-Z ]*PRIVATE KEY-----.*)|\beyJ[\w-]+\.[\w-]+\.[\w-]+"
    r"|(?i:(?:password|pwd|secret|token|key|sig)=(?P<assigned>[^\s;&]+))"
    r"|://[^\s/:@]*:(?P<password>[^\s/]+)@"
)
# At least 16 letters and digits, in which a letter follows a digit twice.
_RANDOM_TOKEN = re.compile(r"(?<![^\W_])(?=[^\W_]{16})(?:[^\W_]*?[0-9][a-zA-Z]){2}[^\W_]*")


def find_credentials(name: str, value: str) -> list[str]:
    """The strings to redact for an environment variable or a header: `value` and its secret parts.

    Returns `[]` unless `name` or the shape of `value` indicates a credential.
    """
    parts = [match[match.lastgroup or 0] for match in _CREDENTIAL_SHAPE.finditer(value)]
    if not value.startswith(("/", "./", "~/")):
        parts += _RANDOM_TOKEN.findall(value)
    normalized_name = re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", name).lower()
    if _CREDENTIAL_NAME.search(normalized_name) and not _SETTING_NAME.search(normalized_name):
        parts += list_header_secrets({name: value})
    return [value, *parts, *map(unquote, parts)] if parts else []


def list_header_secrets(headers: Mapping[str, str]) -> list[str]:
    """Return the header values, without an auth scheme such as Bearer."""
    return [value.rpartition(" ")[2] for value in headers.values()]


def list_url_secrets(url: str) -> list[str]:
    """Return the possible secrets in `url`: its password and long path or query segments."""
    parts = urlsplit(url)
    segments = re.split(r"[/?&=]", f"{parts.path}?{parts.query}")
    return [
        parts.password or "",
        *(segment for segment in segments if len(segment) >= _MIN_LENGTH_IN_REPLIES),
    ]


def list_url_credentials(url: str) -> list[str]:
    """Return the likely credentials in `url`, which are redacted from successful results too.

    Narrower than `list_url_secrets`, because a result may need a project id from the URL.
    """
    parts = urlsplit(url)
    in_path = filter(_TOKEN_IN_PATH.fullmatch, parts.path.split("/"))
    pairs = (pair.partition("=") for pair in parts.query.split("&"))
    in_query = (value for name, _, value in pairs if _CREDENTIAL_HEADER.search(name))
    encoded = [parts.password or "", *in_path, *in_query]
    return [*encoded, *map(unquote, encoded)]


def _list_header_credentials(headers: Mapping[str, str]) -> list[str]:
    # Other header values, such as a Referer URL, can legitimately appear in a reply.
    return list_header_secrets({k: v for k, v in headers.items() if _CREDENTIAL_HEADER.search(k)})


def _build_secret_pattern(secret: str) -> str:
    """Return a regex that matches `secret` with any JSON, URL or HTML escaping."""

    def build_escape_pattern(character: str) -> str:
        code = ord(character)
        escaped = rf"\\{{1,8}}u{code:04x}|%(?:25)?{code:02x}|&#x0*{code:x};|&#0*{code};|&[a-z]+;"
        return rf"(?:\\{{0,8}}{re.escape(character)}|(?i:{escaped}))"

    return "".join(char if char.isalnum() else build_escape_pattern(char) for char in secret)


class Redactor:
    def __init__(self, secrets: Iterable[str], error_only_secrets: Iterable[str] = ()) -> None:
        variants = {secret for secret in secrets if len(secret) >= _MIN_LENGTH_IN_ERRORS}
        # Servers differ in whether they escape a slash in JSON.
        variants |= {secret.replace("/", "\\/") for secret in variants}
        self._secrets = sorted({*variants, *error_only_secrets}, key=len, reverse=True)
        long_secrets = (
            secret
            for secret in self._secrets
            if secret in variants and len(secret) >= _MIN_LENGTH_IN_REPLIES
        )
        self._long_secrets = [secret.encode() for secret in long_secrets]
        self._pending = b""

    @classmethod
    def from_endpoint(cls, endpoint: Endpoint, remote_mcp: Iterable[RemoteMcp] = ()) -> "Redactor":
        secrets = [endpoint.key, *_list_header_credentials(endpoint.headers)]
        if aws := endpoint.aws:
            secrets += [aws.access_key, aws.secret_key, aws.session_token]
        error_only_secrets = list_header_secrets(endpoint.headers)
        for server in remote_mcp:
            secrets += list_header_secrets(server.headers)
            error_only_secrets += list_url_secrets(server.url)
        if endpoint.grant_id is not None:
            # Hide a shared connection's URL, which a proxy's error page can include.
            url = urlsplit(endpoint.base_url)
            error_only_secrets += [endpoint.base_url, url.netloc, url.hostname or ""]
        return cls(
            secrets,
            (secret for secret in error_only_secrets if len(secret) >= _MIN_LENGTH_IN_ERRORS),
        )

    def redact_error(self, text: str) -> str:
        if self._secrets:
            text = re.sub("|".join(map(_build_secret_pattern, self._secrets)), REDACTED, text)
        return _MASKED_KEY.sub(REDACTED, text)

    def contains_secret(self, text: str) -> bool:
        return any(secret.decode() in text for secret in self._long_secrets)

    def redact_json(self, value: Json) -> Json:
        if not self._long_secrets:
            return value
        return json_text.loads(self._replace_secrets(json_text.dump_bytes(value)).decode())

    def redact_strings(self, value: Json) -> Json:
        """Like `redact_json`, but also match JSON-escaped secrets, even in nested JSON text."""
        secrets = [secret.decode() for secret in self._long_secrets]
        encodings = (form for secret in secrets for form in (json_text.dumps(secret)[1:-1], secret))
        pattern = re.compile("|".join(map(re.escape, encodings)) or "(?!)")
        return json_strings.map_strings(value, lambda text: pattern.sub(REDACTED, text))

    def redact_chunk(self, chunk: bytes) -> bytes:
        """Redact `chunk`. Buffer a suffix that may start a secret until the next chunk or flush."""
        if not self._long_secrets:
            return chunk
        chunk, self._pending = self._replace_secrets(self._pending + chunk), b""
        if chunk.endswith(b"\n"):
            return chunk
        for length in range(min(len(self._long_secrets[0]) - 1, len(chunk)), 0, -1):
            suffix = chunk[-length:]
            if any(secret.startswith(suffix) for secret in self._long_secrets):
                self._pending = suffix
                return chunk[:-length]
        return chunk

    def flush_pending(self) -> bytes:
        pending, self._pending = self._pending, b""
        return pending

    def _replace_secrets(self, data: bytes) -> bytes:
        for secret in self._long_secrets:
            data = data.replace(secret, REDACTED.encode())
        return data
