"""Assemble call arguments that Vertex AI streams as values at JSON paths (`partialArgs`)."""

import re

from workspace.common.json_text import Json, JsonObject
from workspace.llm.assembler import resolve_fragments
from workspace.llm.dialects.json_access import MalformedReplyError, as_text, make_excerpt
from workspace.llm.placeholders import Fragments

_PATH_SEGMENT = re.compile(
    r"""\.([^.\[]+)|\[(\d{1,9})\]|\['((?:[^'\\]|\\.)*)'\]|\["((?:[^"\\]|\\.)*)"\]"""
)


class PartialArguments:
    def __init__(self) -> None:
        self._root: JsonObject = {}

    def add_entry(self, entry: JsonObject) -> None:
        path = as_text(entry.get("jsonPath"))
        segments = _parse_json_path(path)
        parent: Json = self._root
        for segment, next_segment in zip(segments, [*segments[1:], None], strict=True):
            if not _is_indexable_by(parent, segment):
                raise MalformedReplyError(
                    f"`jsonPath` {make_excerpt(path)} conflicts with an earlier path"
                )
            if not isinstance(segment, int):
                parent.setdefault(segment, None)
            elif segment == len(parent):
                parent.append(None)
            elif segment > len(parent):
                raise MalformedReplyError(f"`jsonPath` {make_excerpt(path)} skips an array index")
            if next_segment is None:
                parent[segment] = _merge_value(entry, parent[segment])
            elif parent[segment] is None:
                parent[segment] = [] if isinstance(next_segment, int) else {}
            parent = parent[segment]

    def build_arguments(self) -> Json:
        try:
            return resolve_fragments(self._root)
        except ValueError as error:
            raise MalformedReplyError(f"invalid `partialArgs`: {error}") from None


def _is_indexable_by(parent: Json, segment: str | int) -> bool:
    return type(parent) is (list if isinstance(segment, int) else dict)


def _merge_value(entry: JsonObject, current: Json) -> Json:
    if "stringValue" in entry:
        fragments = current if type(current) is Fragments else Fragments()
        fragments.append(as_text(entry["stringValue"]))
        return fragments
    if "nullValue" in entry:
        return None
    return entry.get("numberValue", entry.get("boolValue", current))


def _parse_json_path(path: str) -> list[str | int]:
    segments: list[str | int] = []
    offset = 1
    while match := _PATH_SEGMENT.match(path, offset):
        name, index, single, double = match.groups()
        segments.append(
            int(index) if index else name or re.sub(r"\\(.)", r"\1", single or double or "")
        )
        offset = match.end()
    if not segments or offset < len(path):
        raise MalformedReplyError(f"invalid `jsonPath` {make_excerpt(path)!r}")
    return segments
