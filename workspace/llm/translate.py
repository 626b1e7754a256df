"""The translation layer's entry point: encode a request, and decode its response into events."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from workspace.common.errors import BadInput
from workspace.common.json_text import JsonObject
from workspace.common.limits import MAX_REPLY_BYTES
from workspace.llm import dialects, textformats
from workspace.llm.assembler import ReplyAssembler
from workspace.llm.dialects import failures
from workspace.llm.dialects.base import Decoder
from workspace.llm.dialects.encoding import merge_objects
from workspace.llm.events import CallStarted, Event, Stopped
from workspace.llm.negotiate import NegotiationResult, adapt_request
from workspace.llm.profile import Profile
from workspace.llm.types import AssistantMessage, Failure, Notice, Reply, Request

_MAX_ERROR_BYTES = 256 * 1024

# All dialects' keys for the model, messages and tools, as `_normalize_key` returns them.
_PROTECTED_KEYS = frozenset(
    (
        *("model", "models", "modelid", "agent", "tools", "functions", "mcpservers"),
        *("messages", "input", "contents", "prompt", "system", "systeminstruction", "instructions"),
    )
)
# Objects whose fields a provider treats as top-level fields.
_ENVELOPE_KEYS = frozenset(("toolconfig", "additionalmodelrequestfields", "extrabody"))


@dataclass(frozen=True, slots=True)
class PreparedRequest:
    """A POST request to the connection's base URL plus `path`. It contains no API key."""

    request: Request  # the original request, before negotiation
    profile: Profile
    negotiated: NegotiationResult
    path: str
    headers: dict[str, str]
    body: JsonObject
    notices: tuple[Notice, ...]


def prepare_request(request: Request, profile: Profile) -> PreparedRequest:
    validate_raw_fields(request.raw)
    negotiated = adapt_request(request, profile)
    adapted, wire = negotiated.request, profile.wire
    effort_body = wire.effort_body.get(adapted.reasoning_effort or "")
    encoded = dialects.get_dialect(profile.dialect).encode(
        adapted if effort_body is None else replace(adapted, reasoning_effort=None), profile
    )
    body = merge_objects(encoded.body, wire.body)
    if adapted.stream:
        body = merge_objects(body, wire.stream_body)
    if adapted.tools:
        body = merge_objects(body, wire.tools_body)
    body = merge_objects(body, effort_body or {})
    strict = any(tool.strict for tool in adapted.tools)
    return PreparedRequest(
        request=request,
        profile=profile,
        negotiated=negotiated,
        path=(wire.strict_path if strict else "") + encoded.path,
        headers=merge_headers(
            {"content-type": "application/json", **encoded.headers}, wire.headers
        ),
        body=merge_objects(body, request.raw),
        notices=(
            *negotiated.notices,
            *dict.fromkeys(encoded.notices),
            *_iter_override_notices(body, request.raw),
        ),
    )


def validate_raw_fields(raw: JsonObject) -> None:
    """Raise BadInput if `raw` sets the model, messages or tools, which columns must share."""
    for key, value in raw.items():
        inner = value if _normalize_key(key) in _ENVELOPE_KEYS and isinstance(value, dict) else ()
        for path in ((key,), *((key, name) for name in inner)):
            if _normalize_key(path[-1]) in _PROTECTED_KEYS:
                raise BadInput(
                    f"The raw field {'.'.join(path)!r} is not allowed: raw fields cannot replace "
                    "the model, the messages or the tools.",
                    pointer="/raw/" + "/".join(path),
                )


def _normalize_key(key: str) -> str:
    # Google reads snake case as well as camel case, and Go servers ignore case.
    return key.replace("_", "").casefold()


def _iter_override_notices(body: JsonObject, raw: JsonObject, path: str = "") -> Iterator[Notice]:
    for key, value in raw.items():
        if isinstance(value, dict) and isinstance(body.get(key), dict):
            yield from _iter_override_notices(body[key], value, f"{path}{key}.")
        elif body.get(key, value) != value:
            reason = f"The raw field {path}{key} replaced the value that would have been sent."
            yield Notice("raw-override", "/raw", reason)


def merge_headers(base: Mapping[str, str], overrides: Mapping[str, str]) -> dict[str, str]:
    headers = dict(base)
    for name, value in overrides.items():
        name = name.lower()
        is_list_header = name == "anthropic-beta" and name in headers
        headers[name] = f"{headers[name]},{value}" if is_list_header else value
    return headers


def build_auth_headers(profile: Profile, key: str) -> dict[str, str]:
    if not key:
        return {}
    if profile.wire.key_header:
        return {profile.wire.key_header: key}
    dialect_headers = dialects.get_dialect(profile.dialect).build_auth_headers(key)
    return {name: profile.wire.headers.get(name, value) for name, value in dialect_headers.items()}


class _ErrorBodyDecoder:
    """Decodes the body of a non-2xx response into a `Failure`."""

    def __init__(self, status: int) -> None:
        self._status = status
        self._body = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        self._body += chunk[: _MAX_ERROR_BYTES - len(self._body)]
        return []

    def close(self) -> list[Event]:
        return [failures.parse_http_error(self._status, bytes(self._body))]


class ReplyReader:
    """Decodes one response. For any input, the last event is `Stopped` or a `Failure`."""

    def __init__(self, prepared: PreparedRequest, status: int, headers: Mapping[str, str]) -> None:
        self._prepared = prepared
        self._is_http_error = not 200 <= status < 300
        self._decoder = (
            _ErrorBodyDecoder(status) if self._is_http_error else _create_decoder(prepared, headers)
        )
        profile = prepared.profile
        earlier_ids = (
            call.id
            for message in prepared.request.messages
            if isinstance(message, AssistantMessage)
            for call in message.tool_calls
        )
        expect_ids = (
            dialects.get_dialect(profile.dialect).calls_have_ids and not profile.text_format
        )
        self._assembler = ReplyAssembler(profile.origin, earlier_ids, expect_ids=expect_ids)
        self._byte_count = 0
        self._reply: Reply | None = None

    @property
    def finished(self) -> bool:
        """True once the reply has ended, even if the connection is still open."""
        return self._assembler.is_finished

    def feed(self, chunk: bytes) -> list[Event]:
        self._byte_count += len(chunk)
        if self._byte_count > MAX_REPLY_BYTES:
            reason = f"The reply is larger than the limit of {MAX_REPLY_BYTES >> 20} MiB."
            self._record_failure(Failure("too_large", reason))
            return []
        return self._assemble_events(self._decoder.feed(chunk))

    def close(self) -> list[Event]:
        """Return the buffered events, the reply's notices, and a final `Stopped` or `Failure`."""
        if self._reply is not None:
            return []
        events = self._assemble_events(self._decoder.close())
        reply = self._reply = self._validate_reply(self._assembler.build_reply())
        return [*events, *reply.notices, reply.error or Stopped(reply.stop)]

    def close_with_failure(self, failure: Failure) -> list[Event]:
        """Close with `failure` on a transport error or cancellation. Retain partial output."""
        self._record_failure(failure)
        return self.close()

    def get_reply(self) -> Reply:
        self.close()
        assert self._reply is not None
        return self._reply

    def _record_failure(self, failure: Failure) -> None:
        # A received stop reason or HTTP error status takes precedence over a transport failure.
        if not (self.finished or self._is_http_error):
            self._assembler.add_event(failure)

    def _assemble_events(self, events: list[Event]) -> list[Event]:
        emitted = []
        for event in events:
            assembled = self._assembler.add_event(event)
            if type(assembled) is CallStarted and assembled.kind != "approval":
                assembled = replace(
                    assembled, name=self._prepared.negotiated.get_original_name(assembled.name)
                )
            if assembled is not None:
                emitted.append(assembled)
        return emitted

    def _validate_reply(self, reply: Reply) -> Reply:
        negotiated = self._prepared.negotiated
        calls, notices = [], list(reply.notices)
        for wire_call in reply.tool_calls:
            call, changes = (
                (wire_call, ())
                if wire_call.kind == "approval"
                else negotiated.restore_call(wire_call)
            )
            calls.append(call)
            notices += changes
        if reply.error is None:
            notices += negotiated.check_tool_controls(tuple(calls), reply.stop)
        if reply.stop == "end":
            notices += negotiated.check_response_format(reply.text)
        if reply.text and not calls:
            notices += filter(None, [textformats.leaked(reply.text, negotiated.request.tools)])
        native = reply.native and replace(reply.native, bound_to=negotiated.compute_binding())
        return replace(reply, tool_calls=tuple(calls), notices=tuple(notices), native=native)


def _create_decoder(prepared: PreparedRequest, headers: Mapping[str, str]) -> Decoder:
    profile, request = prepared.profile, prepared.negotiated.request
    content_type = next((headers[name] for name in headers if name.lower() == "content-type"), "")
    decoder = dialects.get_dialect(profile.dialect).create_decoder(request, profile, content_type)
    if not profile.text_format:
        return decoder
    prompt = prepared.body.get("prompt", "")
    return textformats.reading(decoder, profile.text_format, request.tools, prompt)
