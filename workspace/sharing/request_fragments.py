"""Makes fragments of the tools and messages that imported requests share."""

from workspace.common.json_fragments import Fragment, freeze
from workspace.common.json_text import Json, JsonObject

# A fragment retains its JSON text, in which every reference is expanded.
_MAX_FRAGMENT_BYTES = 32 * 1024 * 1024


class RequestFreezer:
    """The content store encodes and hashes a fragment once, however many requests contain it."""

    def __init__(self) -> None:
        self._remaining_bytes = _MAX_FRAGMENT_BYTES
        # Each entry retains its input, so that no other object can reuse the id.
        self._fragments_by_id: dict[int, tuple[Json, Fragment]] = {}

    def _freeze_value(self, value: Json) -> Json:
        if entry := self._fragments_by_id.get(id(value)):
            return entry[1]
        if self._remaining_bytes <= 0 or not isinstance(value, dict | list):
            return value
        fragment = freeze(value)
        self._remaining_bytes -= len(fragment.encoded)
        self._fragments_by_id[id(value)] = (value, fragment)
        return fragment

    def freeze_body(self, body: JsonObject) -> JsonObject:
        """Return `body` with fragments for `tools` and for each item of its other arrays."""
        return body | {
            key: self._freeze_value(value) if key == "tools" else [*map(self._freeze_value, value)]
            for key, value in body.items()
            if isinstance(value, list)
        }
