"""JSON pointers (RFC 6901), used to locate notices, validation problems and input errors."""

from collections.abc import Iterable

from workspace.common.json_text import Json


def append_key(pointer: str, key: str | int) -> str:
    return f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}"


def join_keys(keys: Iterable[str | int]) -> str:
    return "".join(append_key("", key) for key in keys)


def split_keys(pointer: str) -> list[str]:
    return [key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/")[1:]]


def resolve_prefix(document: Json, pointer: str) -> tuple[str, Json]:
    """Return the longest prefix of `pointer` that exists in `document`, and its value."""
    keys = split_keys(pointer)
    for count, key in enumerate(keys):
        if isinstance(document, dict) and key in document:
            document = document[key]
        elif isinstance(document, list) and key.isdecimal() and int(key) < len(document):
            document = document[int(key)]
        else:
            return join_keys(keys[:count]), document
    return pointer, document
