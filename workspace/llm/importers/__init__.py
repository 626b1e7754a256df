"""Parses tools, messages and requests in any vendor's format, and serializes them as specs."""

from workspace.llm.importers.messages import find_cache_marks, parse_messages
from workspace.llm.importers.paste import ParsedPaste, parse_paste
from workspace.llm.importers.requests import parse_request
from workspace.llm.importers.serialization import (
    serialize_messages,
    serialize_request,
    serialize_tool_choice,
    serialize_tools,
)
from workspace.llm.importers.tools import find_schema_key, parse_tool_choice, parse_tools

__all__ = [
    "ParsedPaste",
    "find_cache_marks",
    "find_schema_key",
    "parse_messages",
    "parse_paste",
    "parse_request",
    "parse_tool_choice",
    "parse_tools",
    "serialize_messages",
    "serialize_request",
    "serialize_tool_choice",
    "serialize_tools",
]
