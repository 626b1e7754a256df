"""Placeholders that a decoder puts in a native message, and that the assembler resolves."""

from dataclasses import dataclass

from workspace.common.json_text import JsonObject


class Fragments(list[str]):
    """The fragments of a streamed string, not yet joined."""


@dataclass(frozen=True, slots=True)
class CallId:
    """Placeholder for the final id, received or generated, of the call at `index`."""

    index: int


@dataclass(frozen=True, slots=True)
class CallArguments:
    """Placeholder for the repaired arguments of the call at `index`, as JSON text or an object."""

    index: int
    as_text: bool


def append_fragment(parent: JsonObject, key: str, fragment: str) -> None:
    current = parent.get(key)
    if type(current) is Fragments:
        current.append(fragment)
    else:
        parent[key] = Fragments((current, fragment) if type(current) is str else (fragment,))
