"""Parses user-written JSON and YAML documents into JSON values.

Text that starts with a brace or a bracket is parsed as JSON, so that its errors are JSON errors.
"""

import json
import re
from collections.abc import Iterator
from itertools import repeat

from workspace.common import json_pointer, json_text
from workspace.common.errors import BadInput
from workspace.common.json_fragments import Fragment
from workspace.common.json_text import Json, JsonObject
from workspace.common.limits import MAX_NESTING, MAX_REQUEST_BYTES
from workspace.common.memoization import memoize

_JSON_START = re.compile(r"\s*+(?:[{\[]|/[/*])")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\],]|[^\s{}\[\],:"]+')


def decode_text(source: bytes | str, max_bytes: int = MAX_REQUEST_BYTES) -> str:
    """Decode a user's file, detecting the encoding as `json.loads` does, and strip the BOM."""
    if len(source) > max_bytes:
        raise BadInput(f"The text exceeds the limit of {max_bytes >> 20} MB.")
    if isinstance(source, str):
        return source.removeprefix("\ufeff")
    try:
        return source.decode(json.detect_encoding(source))
    except UnicodeDecodeError as error:
        line = source.count(b"\n", 0, error.start) + 1
        message = f"Line {line}: invalid UTF-8. Save it as UTF-8."
        raise BadInput(message, line=line) from None


def load_document(source: bytes | str) -> Json:
    """Parse `source` as JSON or YAML. Return None for an empty document."""
    text = decode_text(source)
    if _JSON_START.match(text):
        return load_json(text)
    if text.startswith("```"):
        raise BadInput("Line 1 is a Markdown code fence. Remove both fences.", line=1, column=1)
    from workspace.common import yaml_text

    return yaml_text.parse_yaml(text).value


def load_json(text: str, max_depth: int = MAX_NESTING) -> Json:
    try:
        value = json.loads(
            text,
            object_pairs_hook=_reject_duplicate_keys,
            parse_float=json_text.loads,
            parse_constant=json_text.loads,
        )
        check_nesting(value, max_depth)
    except json.JSONDecodeError as error:
        raise _build_json_error(text, error.pos, _describe_syntax_error(error)) from None
    except (ValueError, RecursionError):
        # These errors have no position. The slower scan raises a BadInput that has one.
        for _ in _iter_json_offsets(text):
            pass
        raise
    return value


def check_nesting(value: Json, max_depth: int = MAX_NESTING) -> None:
    if _measure_depth(value, max(max_depth, MAX_NESTING) + 1) > max_depth:
        raise BadInput(f"The value is nested more than {max_depth} levels deep.")


@memoize
def _measure_depth(value: Json, limit: int) -> int:
    """Return the nesting depth of `value`, or at least `limit` if it is deeper than `limit`."""
    level = [value] if isinstance(value, dict | list) else []
    depth = deepest_fragment = 0
    while level and depth < limit:
        depth += 1
        children = [
            child
            for item in level
            for child in (item.values() if isinstance(item, dict) else item)
            if isinstance(child, (dict, list))
        ]
        level = [child for child in children if not isinstance(child, Fragment)]
        if len(level) < len(children):
            fragments = [child for child in children if isinstance(child, Fragment)]
            fragment_depth = max(map(_measure_depth, fragments, repeat(limit)))
            deepest_fragment = max(deepest_fragment, depth + fragment_depth)
    return max(depth, deepest_fragment)


def locate_pointer(source: bytes | str, pointer: str) -> tuple[int, int]:
    """Return the 1-based (line, column) of `pointer`, or of its nearest existing ancestor.

    `source` must be a valid document.
    """
    text = decode_text(source)
    keys = json_pointer.split_keys(pointer)
    parents = [json_pointer.join_keys(keys[:count]) for count in range(len(keys), -1, -1)]
    if _JSON_START.match(text):
        nearest_offset = 0
        for candidate, offset in _iter_json_offsets(text):
            nearest_offset = offset if candidate in parents else nearest_offset
            if candidate == pointer:
                break
        return _to_line_and_column(text, nearest_offset)
    from workspace.common import yaml_text

    positions = yaml_text.parse_yaml(text).positions
    return next((positions[candidate] for candidate in parents if candidate in positions), (1, 1))


def dump_yaml(value: Json) -> str:
    """Serialize `value` as YAML, or as JSON if the YAML would not round-trip."""
    from workspace.common import yaml_text

    return yaml_text.serialize_yaml(value) or json.dumps(value, indent=2) + "\n"


def _reject_duplicate_keys(pairs: list[tuple[str, Json]]) -> JsonObject:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise BadInput("Duplicate key in a JSON object.")
    return members


def _iter_json_offsets(text: str) -> Iterator[tuple[str, int]]:
    """Yield (pointer, offset) for the start of each array item or object member.

    Raise BadInput at a duplicate key, a non-finite number or excessive nesting.
    """
    containers: list[tuple[str, bool, set[str]]] = []
    pointer, expects_member = "", False
    yield pointer, len(text) - len(text.lstrip())
    for match in _JSON_TOKEN.finditer(text):
        token, offset = match[0], match.start()
        if token in ("}", "]"):
            containers.pop()
            expects_member = False
            continue
        if token == ",":
            expects_member = True
            continue
        if expects_member:
            parent, is_object, seen_keys = containers[-1]
            key = json.loads(token) if is_object else str(len(seen_keys))
            if key in seen_keys:
                raise _build_json_error(text, offset, f"the key {token} appears twice")
            seen_keys.add(key)
            pointer, expects_member = json_pointer.append_key(parent, key), False
            yield pointer, offset
        if token in ("{", "["):
            containers.append((pointer, token == "{", set()))
            expects_member = True
            if len(containers) > MAX_NESTING:
                raise _build_json_error(text, offset, f"nested more than {MAX_NESTING} levels deep")
        elif token[0] != '"':
            try:
                json_text.loads(token)
            except ValueError:
                cause = f"{token[:30]} is not a valid JSON number"
                raise _build_json_error(text, offset, cause) from None


def _describe_syntax_error(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not rest:
        return "unexpected end of input (unclosed bracket)"
    if error.msg.startswith("Illegal trailing") or (before.endswith(",") and rest[0] in "]}"):
        return "trailing comma before a closing bracket"
    if rest[0] in "'“”‘’":
        return 'strings must use straight double quotes (")'
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments"
    if rest.startswith(("True", "False", "None")):
        return "replace Python's True, False and None with true, false and null"
    if rest[0].isspace() and not rest[0].isascii():
        return f"non-ASCII whitespace (U+{ord(rest[0]):04X}); replace it with a space"
    if error.msg == "Extra data":
        return "extra data after the value (put multiple values in an array)"
    return error.msg[0].lower() + error.msg[1:].removesuffix(" at").removesuffix(" starting")


def _to_line_and_column(text: str, offset: int) -> tuple[int, int]:
    return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)


def _build_json_error(text: str, offset: int, cause: str) -> BadInput:
    line, column = _to_line_and_column(text, offset)
    message = f"Invalid JSON at line {line}, column {column}: {cause}."
    return BadInput(message, line=line, column=column)
