"""YAML parser with version 1.2 scalars, built on PyYAML's event stream.

PyYAML's loaders follow 1.1, in which `NO` is false and `2027-01-04` is a date. They also accept
duplicate keys, and do not limit depth or alias expansion.
"""

import math
import re
from contextlib import suppress
from typing import cast

import yaml

from workspace.common import json_pointer, json_text
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject
from workspace.common.limits import MAX_NESTING, MAX_REQUEST_BYTES

_KEYWORD_VALUES: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
# Digits with a leading zero stay strings: they are usually postal codes or ids, not numbers.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]*)|0x[0-9a-fA-F]+|0o[0-7]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF|nan|NaN|NAN)")
_TAG_PREFIX = "tag:yaml.org,2002:"
_JSON_TAGS = {
    None,
    "!",
    *(_TAG_PREFIX + name for name in ("str", "int", "float", "bool", "map", "seq")),
}
_NO_BREAK_SPACE = "\xa0"
_NO_BREAK_SPACE_HINT = "no-break spaces, which are not YAML whitespace: use ASCII spaces"
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NODE_OVERHEAD_BYTES = 32  # counted in addition to a scalar's length


class YamlDocument:
    """A parsed document's `value`, and the (line, column) of each pointer in `positions`."""

    def __init__(self, text: str) -> None:
        self.value: Json = None
        self.positions: dict[str, tuple[int, int]] = {}
        self._events = yaml.parse(text, Loader=_LOADER)
        self._anchors: dict[str, tuple[Json, int, int]] = {}  # value, size and height
        self._alias_bytes = self._total_bytes = self._max_depth = 0
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                value = self._parse_node(event, "", 0)
                if self.value is None:
                    self.value = value
                elif value is not None:
                    raise _build_event_error(
                        event, "a second document starts here, but only one is allowed"
                    )

    def _parse_node(self, event: yaml.NodeEvent, pointer: str, depth: int) -> Json:
        self.positions.setdefault(pointer, _get_position(event))
        if isinstance(event, yaml.AliasEvent):
            return self._expand_alias(event, depth)
        if (tag := getattr(event, "tag", None)) not in _JSON_TAGS:
            raise _build_event_error(event, f"the tag {tag} has no JSON equivalent")
        start_bytes, outer_max_depth, self._max_depth = self._total_bytes, self._max_depth, depth
        self._total_bytes += _NODE_OVERHEAD_BYTES
        if isinstance(event, yaml.ScalarEvent):
            self._total_bytes += len(event.value)
            value = _parse_scalar(event)
        else:
            self._record_depth(event, depth + 1)
            parse = (
                self._parse_mapping
                if isinstance(event, yaml.MappingStartEvent)
                else self._parse_sequence
            )
            value = parse(pointer, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (
                value,
                self._total_bytes - start_bytes,
                self._max_depth - depth,
            )
        self._max_depth = max(outer_max_depth, self._max_depth)
        return value

    def _record_depth(self, event: yaml.Event, depth: int) -> None:
        if depth > MAX_NESTING:
            raise _build_event_error(event, f"nested more than {MAX_NESTING} levels deep")
        self._max_depth = max(self._max_depth, depth)

    def _expand_alias(self, event: yaml.AliasEvent, depth: int) -> Json:
        if event.anchor not in self._anchors:
            raise _build_event_error(event, f"the alias *{event.anchor} is undefined or recursive")
        value, size, height = self._anchors[event.anchor]
        self._record_depth(event, depth + height)
        self._total_bytes += size
        self._alias_bytes += size
        if self._alias_bytes > MAX_REQUEST_BYTES:
            raise _build_event_error(
                event, f"aliases expand to more than {MAX_REQUEST_BYTES >> 20} MB"
            )
        return json_text.loads(json_text.dumps(value))

    def _parse_sequence(self, pointer: str, depth: int) -> list[Json]:
        items: list[Json] = []
        while isinstance(event := next(self._events), yaml.NodeEvent):
            items.append(self._parse_node(event, f"{pointer}/{len(items)}", depth))
        return items

    def _parse_mapping(self, pointer: str, depth: int) -> JsonObject:
        members: JsonObject = {}
        seen_keys: set[str] = set()
        while isinstance(key := next(self._events), yaml.NodeEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise _build_event_error(
                    key, "a key must be a string (quote values that start with {)"
                )
            if not key.style and key.value != key.value.strip(_NO_BREAK_SPACE):
                raise _build_event_error(
                    key, f"this key is indented or followed by {_NO_BREAK_SPACE_HINT}"
                )
            if key.value in seen_keys:
                raise _build_event_error(key, f'the key "{key.value}" appears twice')
            seen_keys.add(key.value)
            self._total_bytes += len(key.value)
            child_pointer = json_pointer.append_key(pointer, key.value)
            self.positions[child_pointer] = _get_position(key)
            value = self._parse_node(cast(yaml.NodeEvent, next(self._events)), child_pointer, depth)
            if key.value != "<<" or key.style:
                members[key.value] = value
                continue
            for merged in value if isinstance(value, list) else [value]:
                if not isinstance(merged, dict):
                    raise _build_event_error(key, "<< can only merge mappings")
                members |= {name: item for name, item in merged.items() if name not in members}
        return members


def parse_yaml(text: str) -> YamlDocument:
    try:
        return YamlDocument(text)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
        cause = " ".join(filter(None, (error.problem, error.context)))
        if mark and text[mark.index : mark.index + 1] == "\t":
            cause = "YAML is indented with spaces, not tabs"
        elif _NO_BREAK_SPACE in text:
            cause += f" (the text has {_NO_BREAK_SPACE_HINT})"
        raise _build_yaml_error(line, column, cause) from None
    except (yaml.YAMLError, UnicodeEncodeError):
        match = yaml.reader.Reader.NON_PRINTABLE.search(text)
        preceding_lines = text[: match.start() if match else 0].split("\n")
        cause = "this character must be escaped, in a double-quoted string"
        raise _build_yaml_error(len(preceding_lines), len(preceding_lines[-1]) + 1, cause) from None


def count_comment_hashes(text: str) -> int:
    """Return the number of `#` characters in `text` that are part of comments."""
    try:
        scalars = (
            token.value for token in yaml.scan(text, _LOADER) if type(token) is yaml.ScalarToken
        )
        return text.count("#") - sum(value.count("#") for value in scalars)
    except yaml.YAMLError:  # JSON that is not YAML
        return 0


def _parse_scalar(event: yaml.ScalarEvent) -> Json:
    text = event.value
    if event.tag in ("!", _TAG_PREFIX + "str") or (event.style and not event.tag):
        return text
    if text in _KEYWORD_VALUES:
        return _KEYWORD_VALUES[text]
    with suppress(ValueError):  # more digits than Python converts
        if _INTEGER.fullmatch(text):
            return int(str(int(text, 0)))
        if not (_FLOAT.fullmatch(text) or _NOT_FINITE.fullmatch(text)):
            return text
        if math.isfinite(number := float(text)):
            return number
    raise _build_event_error(event, f"{text[:30]} is not a valid JSON number (put it in quotes)")


def _get_position(event: yaml.Event) -> tuple[int, int]:
    mark = event.start_mark
    return (mark.line + 1, mark.column + 1) if mark else (1, 1)


def _build_event_error(event: yaml.Event, cause: str) -> BadInput:
    return _build_yaml_error(*_get_position(event), cause)


def _build_yaml_error(line: int, column: int, cause: str) -> BadInput:
    message = f"Invalid YAML at line {line}, column {column}: {cause}."
    return BadInput(message, line=line, column=column)


class _Dumper(yaml.SafeDumper):
    """Quotes strings that YAML 1.1 or 1.2 would parse as another type."""

    def ignore_aliases(self, data: Json) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else None
        if _INTEGER.fullmatch(text) or _FLOAT.fullmatch(text) or _NOT_FINITE.fullmatch(text):
            style = "'"
        return self.represent_scalar(_TAG_PREFIX + "str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(dict, _Dumper.represent_dict)
_Dumper.add_multi_representer(list, _Dumper.represent_list)


def serialize_yaml(value: Json) -> str | None:
    """Return `value` as YAML, or None if that does not round-trip (as with a lone surrogate)."""
    text = yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
    with suppress(BadInput):
        if json_text.dumps(parse_yaml(text).value) == json_text.dumps(value):
            return text
    return None
