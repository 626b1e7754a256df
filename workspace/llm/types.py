"""Provider-neutral request and reply types, as dataclasses that pydantic can load and dump."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from workspace.common.json_text import Json, JsonObject
from workspace.common.memoization import MemoizedDataclass

Stop: TypeAlias = Literal["tool_calls", "end", "length", "refusal", "paused", "error"]
Effort: TypeAlias = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
CallKind: TypeAlias = Literal["function", "custom", "approval"]
ErrorKind: TypeAlias = Literal[
    "bad_call",  # the provider reports a malformed tool call; this is not a provider error
    "auth",
    "not_found",
    "bad_request",
    "rate_limit",
    "provider",
    "connection",
    "timeout",
    "cut",
    "bad_reply",
    "too_large",
    "setup",  # not sent: unknown provider, missing key, or disallowed URL
    "budget",
    "tool",  # an environment or a lane's MCP session gave no result
    "state_lost",
    "storage",
    "internal",
]


@dataclass(frozen=True, slots=True)
class Notice:
    """A report of a change made in translation, an advisory, or a predicted rejection."""

    code: str
    pointer: str
    message: str
    level: Literal["change", "advice", "refusal"] = "change"
    suggestion: str = ""  # a value for `pointer` that resolves the notice, offered by the UI


@dataclass(frozen=True, slots=True)
class Grammar:
    syntax: Literal["text", "lark", "regex"]
    definition: str = ""


@dataclass(frozen=True, slots=True)
class Namespace:
    name: str
    description: str = ""


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str = ""
    parameters: JsonObject = field(default_factory=lambda: {"type": "object", "properties": {}})
    # None inherits `Request.strict`. After negotiation it is the wire value, and None is omitted.
    strict: bool | None = None
    input_examples: tuple[JsonObject, ...] = ()
    defer_loading: bool = False
    namespace: Namespace | None = None
    # A custom tool takes free text under this grammar, which calls hold as {"input": text}.
    grammar: Grammar | None = None


@dataclass(frozen=True, slots=True)
class ToolChoice:
    """`name` forces that one tool; `allowed` narrows `auto` or `required` to a subset."""

    mode: Literal["auto", "none", "required"] = "auto"
    name: str | None = None
    allowed: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class RemoteMcp:
    """An MCP server that the provider itself calls."""

    name: str
    url: str = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    require_approval: bool = True


@dataclass(frozen=True, slots=True)
class Features:
    """Vendor-side features. Equivalent features of different vendors share one field."""

    web_search: bool = False
    web_fetch: bool = False
    code_execution: bool = False
    file_search: tuple[str, ...] = ()  # vector store ids
    tool_search: Literal["regex", "bm25"] | None = None
    programmatic: bool = False
    cache_tools: bool = False
    validated: bool = False
    documents: tuple[JsonObject, ...] = ()
    remote_mcp: tuple[RemoteMcp, ...] = ()


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    type: Literal["text"] = "text"


@dataclass(frozen=True, slots=True)
class Image:
    url: str  # a data: URL, or a URL that the provider fetches; Sidecall never fetches it
    type: Literal["image"] = "image"


@dataclass(frozen=True, slots=True)
class File:
    """A document in a user message."""

    url: str  # a data: URL, or the URL of a PDF that the provider fetches
    name: str = ""
    type: Literal["file"] = "file"


Part: TypeAlias = Text | Image | File


@dataclass(frozen=True, slots=True)
class Problem:
    """A validation error in a tool call. `pointer` is a JSON pointer into its arguments."""

    pointer: str
    rule: str
    message: str


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: Json  # None when `arguments_text` is not JSON
    arguments_text: str = ""
    valid: bool = True
    problems: tuple[Problem, ...] = ()
    # An `approval` requests permission for a remote MCP call; a result with `is_error` denies it.
    kind: CallKind = "function"


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    name: str
    content: Json  # a string is sent unchanged, any other value as JSON
    is_error: bool = False
    images: tuple[Image, ...] = ()
    redactions: tuple[str, ...] = ()  # the source of each credential removed from `content`
    # Other lanes can change the state behind this result: in the MCP "session" that they share, or
    # on a "server" that has no sessions. `turns.to_json` serializes it only if it is set.
    shared_state: Literal["session", "server"] | None = field(
        default=None, metadata={"transient": True}
    )


@dataclass(frozen=True, slots=True)
class Origin:
    provider: str
    dialect: str
    model: str


@dataclass(frozen=True, slots=True)
class Native:
    """A provider-native assistant message, replayed unchanged and only to the same `origin`."""

    origin: Origin
    message: Json
    bound_to: str = ""  # digest of the system prompt and tools, if signatures are bound to them


@dataclass(frozen=True, slots=True)
class UserMessage(MemoizedDataclass):
    parts: tuple[Part, ...]
    role: Literal["user"] = "user"
    # A run's simulated user wrote it. `turns.to_json` serializes it only if it is true.
    simulated: bool = field(default=False, metadata={"transient": True})


@dataclass(frozen=True, slots=True)
class AssistantMessage(MemoizedDataclass):
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    native: Native | None = None
    role: Literal["assistant"] = "assistant"


@dataclass(frozen=True, slots=True)
class ToolMessage(MemoizedDataclass):
    """All the results that answer one assistant message."""

    results: tuple[ToolResult, ...]
    role: Literal["tool"] = "tool"


Message: TypeAlias = UserMessage | AssistantMessage | ToolMessage


@dataclass(frozen=True, slots=True)
class ResponseFormat:
    """A requested JSON output format. If `schema` is None, any JSON object is allowed."""

    schema: JsonObject | None = None
    name: str = "response"
    strict: bool = False


@dataclass(frozen=True, slots=True)
class Request:
    """A provider-neutral chat request. A field that is None is unset and is not sent."""

    model: str
    messages: tuple[Message, ...]
    system: str = ""
    tools: tuple[Tool, ...] = ()
    tool_choice: ToolChoice = ToolChoice()
    # An earlier turn made the forced call, so the choice is relaxed. System and tools are
    # unchanged.
    choice_met: bool = False
    parallel: bool = True
    strict: bool = False
    inline_refs: bool = False  # inline references even where the provider takes them
    stream: bool = True
    reasoning_effort: Effort | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: tuple[str, ...] = ()
    response_format: ResponseFormat | None = None
    features: Features = Features()
    has_cache_marks: bool = False  # the source of `messages` had them; they are never sent
    raw: JsonObject = field(default_factory=dict)  # merged into the body last


@dataclass(frozen=True, slots=True)
class Billing:
    """The details of a reply, other than its token counts, that determine its price."""

    model: str = ""  # the model that answered
    service_tier: str = ""
    speed: str = ""
    tokens: tuple[int, int] | None = None  # billed input and output, if reported separately
    cache_write_1h: int = 0  # the part of `cache_write` with a one-hour lifetime
    web_search_count: int = 0


@dataclass(frozen=True, slots=True)
class Usage:
    """`input` includes cached tokens, and `output` includes reasoning."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    cost: float | None = None  # US dollars, where the provider states it
    # Used to price the turn and never serialized: `model` can be a private path or account id.
    billing: Billing = field(default=Billing(), compare=False, metadata={"transient": True})


@dataclass(frozen=True, slots=True)
class Failure:
    kind: ErrorKind
    message: str
    status: int | None = None
    retry_after: float | None = None


@dataclass(frozen=True, slots=True)
class Activity:
    """A step performed on the vendor's side, such as a search, code execution, plan or citation."""

    kind: str
    summary: str
    detail: Json = None


@dataclass(frozen=True, slots=True)
class Reply:
    stop: Stop
    text: str = ""
    reasoning: str = ""
    refusal: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    activities: tuple[Activity, ...] = ()
    usage: Usage | None = None
    error: Failure | None = None
    notices: tuple[
        Notice, ...
    ] = ()  # repairs to the reply, and violations of the request's controls
    native: Native | None = None

    def as_message(self) -> AssistantMessage:
        return AssistantMessage(self.text, self.tool_calls, self.reasoning, self.native)
