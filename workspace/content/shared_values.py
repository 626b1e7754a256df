"""Decodes stored text so that each `Content` row is parsed once, however many values contain it."""

import json
from collections.abc import Iterator, Sequence

from workspace.common import json_text
from workspace.common.json_text import Json
from workspace.content import store

# Stands for a referenced value while the surrounding text is parsed. Stored JSON has no NaN.
_PLACEHOLDER = b"NaN"


class _SharingDecoder:
    """A referenced row is the end of a string, all items of an array, or one value.

    A row of items contains either their text, or only references to other rows of items.
    """

    def __init__(self, segments_by_id: dict[int, list[bytes]]) -> None:
        self._segments_by_id = segments_by_id
        self._strings: dict[tuple[bytes, bytes], str] = {}
        self._items_by_id: dict[bytes, list[Json]] = {}

    def _get_string(self, prefix: bytes, content_id: bytes) -> str:
        key = (prefix, content_id)
        if key not in self._strings:
            text = store.join_segments([b'"' + prefix, content_id, b'"'], self._segments_by_id)
            self._strings[key] = json_text.loads(text)
        return self._strings[key]

    def _get_items(self, content_id: bytes) -> list[Json]:
        if content_id not in self._items_by_id:
            self._items_by_id[content_id] = self.decode_items(self._segments_by_id[int(content_id)])
        return self._items_by_id[content_id]

    def decode_items(self, segments: list[bytes]) -> list[Json]:
        """Decode comma-separated values. `segments` alternates between text and referenced IDs."""
        texts, content_ids = segments[::2], segments[1::2]
        if set(texts) <= {b"", b","}:
            return [item for content_id in content_ids for item in self._get_items(content_id)]
        values: list[Json] = []
        for index, content_id in enumerate(content_ids):
            before, after = texts[index], texts[index + 1]
            if after.startswith(b'"'):
                texts[index], _, prefix = before.rpartition(b'"')
                texts[index + 1] = after[1:]
                values.append(self._get_string(prefix, content_id))
            elif before.endswith(b"[") and after.startswith(b"]"):
                texts[index], texts[index + 1] = before[:-1], after[1:]
                values.append(self._get_items(content_id))
            else:
                [value] = self._get_items(content_id)
                values.append(value)
        remaining_values = iter(values)
        text = b"[%b]" % _PLACEHOLDER.join(texts)
        items: list[Json] = json.loads(text, parse_constant=lambda _: next(remaining_values))
        return items


def load_shared_values(stored_texts: Sequence[str], using: str) -> Iterator[Json]:
    """Yield the value of each of `stored_texts`. They share objects, so do not mutate them."""
    columns, segments_by_id = store.fetch_segments(stored_texts, using)
    decoder = _SharingDecoder(segments_by_id)
    return (decoder.decode_items(segments)[0] for segments in columns)
