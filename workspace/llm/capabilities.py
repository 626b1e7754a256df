"""Model capabilities. Presets set these fields; the defaults describe a permissive server."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from workspace.common.memoization import MemoizedDataclass
from workspace.llm.types import Effort

Feature: TypeAlias = Literal[
    "web_search",
    "web_fetch",
    "code_execution",
    "file_search",
    "tool_search",
    "programmatic",
    "cache_tools",
    "validated",
    "documents",
    "remote_mcp",
    "mcp_approval",
    "input_examples",
    "namespace",
    "grammar",
]
SamplingSetting: TypeAlias = Literal["temperature", "top_p", "seed", "stop"]
PatternFeature: TypeAlias = Literal["lookaround", "backreference", "word boundary", "anchor"]
SchemaConstruct: TypeAlias = Literal["boolean property", "items list", "empty enum"]


@dataclass(frozen=True, slots=True)
class NameRule:
    """Constraints on a name or id. `characters` and `first` are regex character class bodies."""

    characters: str
    length: int
    first: str = ""
    exact_length: bool = False


@dataclass(frozen=True, slots=True)
class SchemaRules:
    references: Literal["yes", "acyclic", "no"] = "yes"
    reference_siblings: bool = True
    root_unions: bool = True
    root_needs_type: bool = False
    root_needs_properties: bool = False
    bare_arrays: bool = True  # an array without `items`
    union_siblings: bool = True  # `anyOf` beside `type` or `properties`
    property_names: NameRule | None = None

    # Keywords outside `keywords`, or in `refused`, are rewritten or removed.
    keywords: frozenset[str] | None = None
    refused: frozenset[str] = frozenset()
    # Keywords outside `read`, or in `ignored`, are sent, but the server ignores them.
    read: frozenset[str] | None = None
    ignored: frozenset[str] = frozenset()
    doubtful: frozenset[str] = frozenset()  # sent with an advisory notice
    formats: frozenset[str] | None = None
    patterns_lack: frozenset[PatternFeature] = frozenset()
    forms_lack: frozenset[SchemaConstruct] = frozenset()
    literals_lack: str = ""  # characters forbidden in strict enums and constants
    largest_min_items: int | None = None

    closed: bool = False  # every object lists its properties and allows no others
    all_required: bool = False

    max_depth: int | None = None
    max_properties: int | None = None
    max_enum_values: int | None = None
    max_enum_characters: int | None = None  # in one enum of more than 250 values
    max_characters: int | None = None  # in all names, enums and constants


@dataclass(frozen=True, slots=True)
class ModelCapabilities(MemoizedDataclass):
    # The tool controls that the provider supports natively.
    required: bool = True
    named: bool = True
    none: bool = True
    subset: bool = False
    parallel_off: bool = True
    strict_when_forced: bool = False  # an emulated forced call also turns strict on
    programmatic_excludes_controls: bool = False

    # `all`: every tool or none. `always`: cannot be disabled. `validated`: emulated with Gemini's
    # VALIDATED mode.
    strict: Literal["per-tool", "all", "always", "validated", "no"] = "per-tool"
    strict_unless_told: bool = False
    strict_needs_required: bool = False
    # These four limits apply to the total over all strict tools of a request.
    max_strict_tools: int | None = None
    max_strict_properties: int | None = None
    max_strict_optional: int | None = None
    max_strict_unions: int | None = None
    schema: SchemaRules = SchemaRules()
    strict_schema: SchemaRules = SchemaRules()

    tool_names: NameRule | None = None
    max_tools: int | None = None
    recommended_tools: int | None = None
    max_description: int | None = None

    efforts: frozenset[Effort] = frozenset()
    # Effort -> tokens, for a model that takes a thinking budget instead of an effort level.
    thinking_budgets: dict[Effort, int] = field(default_factory=dict)
    cap_above_budget: bool = False
    reasons_by_default: bool = False
    tools_while_reasoning: bool = True
    forced_while_reasoning: bool = True
    sampling_while_reasoning: bool = True

    settings: frozenset[SamplingSetting] = frozenset(("temperature", "top_p", "seed", "stop"))
    temperature_with_top_p: bool = True
    max_temperature: float | None = None
    blank_stops: bool = True
    max_stops: int | None = None
    default_max_tokens: int | None = None  # set if the provider requires `max_tokens`
    min_max_tokens: int | None = None
    answer_formats: frozenset[Literal["object", "schema"]] = frozenset(("object", "schema"))
    answer_always_strict: bool = False  # response schemas must satisfy `strict_schema`
    json_needs_mention: bool = False  # JSON mode needs a prompt that asks for JSON
    format_with_tools: bool = True  # a response format can be combined with tools or documents

    priced_as: str = ""  # the model's id in the price list, if that lacks or misprices an alias
    price_varies_by_route: bool = False  # a request can cost more than the list price
    max_tokens_bounds_output: bool = True  # False: reasoning tokens are billed beyond it

    binds_reasoning: bool = False  # changing the system prompt or tools invalidates signatures
    call_ids: NameRule | None = None
    user_after_results: bool = True
    history_needs_tools: bool = False
    final_assistant: bool = True

    file_types: frozenset[str] = frozenset()  # glob patterns of the accepted files' media types
    file_urls: bool = False  # the provider fetches a PDF from a URL
    file_names: bool = True

    features: frozenset[Feature] = frozenset()
    features_without_tools: frozenset[Feature] = (
        frozenset()
    )  # rejected in a request with function tools
    # Fields set by an unverified fact. Exceeding one yields advice, not a predicted rejection.
    unverified: frozenset[str] = frozenset()
