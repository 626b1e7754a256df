"""Normalize server-side tool steps and citations into `Activity` events with one-line summaries."""

from workspace.common.json_text import Json, JsonObject
from workspace.llm.dialects.json_access import get_nested, get_string, make_excerpt
from workspace.llm.types import Activity

# Activity kind, title, and the substrings that identify it in a vendor's type name.
_KINDS = (
    ("web_search", "Web search", ("web_search", "google_search", "grounding")),
    ("web_fetch", "Web fetch", ("web_fetch", "url_context")),
    ("code_execution", "Code execution", ("code_execution", "code_interpreter")),
    ("file_search", "File search", ("file_search",)),
    ("tool_search", "Tool search", ("tool_search",)),
    ("mcp", "Remote MCP", ("mcp",)),
    ("program", "Program", ("program",)),
)
# Keys that supply an item's summary, in priority order.
_SUMMARY_KEYS = (
    *("error", "error_code", "queries", "query", "pattern", "urls", "url", "retrievedUrl", "code"),
    *("command", "stdout", "stderr", "output", "result", "tool_name", "name", "title", "text"),
)
_CONTAINER_KEYS = (
    "action",
    "input",
    "arguments",
    "args",
    "content",
    "tool_references",
    "tools",
    "paths",
)
# Opaque state is only meaningful to the provider, and accounts for most of an item's size.
_OPAQUE_KEYS = frozenset(
    ("signature", "thoughtSignature", "fingerprint", "encrypted_content", "encrypted_index")
)


def build_activity(vendor_type: str, item: JsonObject, *, summary_source: Json = None) -> Activity:
    """Build the activity for `item`, summarizing `summary_source` if provided, else `item`."""
    name = vendor_type.lower()
    kind, title = next(
        (
            (kind, title)
            for kind, title, substrings in _KINDS
            if any(substring in name for substring in substrings)
        ),
        ("other", name.replace("_", " ").capitalize() or "Unknown step"),
    )
    if kind != "other" and name.endswith(("result", "output", "response")):
        title += " result"
    summary = _extract_summary(item if summary_source is None else summary_source, 4)
    return Activity(
        kind, make_excerpt(f"{title}: {summary}" if summary else title), _strip_opaque_fields(item)
    )


def build_citation(annotation: Json) -> Activity:
    source_keys = (
        "title",
        "document_title",
        "filename",
        "file_name",
        "url",
        "uri",
        "cited_text",
        "text",
    )
    cited = get_nested(annotation, "url_citation") or annotation
    source = next(filter(None, (get_string(cited, key) for key in source_keys)), "a source")
    return Activity(
        "citation", make_excerpt(f"Citation: {source}"), _strip_opaque_fields(annotation)
    )


def _extract_summary(value: Json, max_depth: int) -> str:
    if isinstance(value, str):
        return value
    if not max_depth:
        return ""
    if isinstance(value, list):
        return ", ".join(
            filter(None, (_extract_summary(item, max_depth - 1) for item in value[:10]))
        )
    summaries = (
        _extract_summary(get_nested(value, key), max_depth - 1)
        for key in (*_SUMMARY_KEYS, *_CONTAINER_KEYS)
    )
    return next(filter(None, summaries), "") if isinstance(value, dict) else ""


def _strip_opaque_fields(value: Json, max_depth: int = 4) -> Json:
    if max_depth and type(value) is dict:
        return {
            key: _strip_opaque_fields(value[key], max_depth - 1)
            for key in value
            if key not in _OPAQUE_KEYS
        }
    if max_depth and type(value) is list:
        return [_strip_opaque_fields(item, max_depth - 1) for item in value]
    return value
