"""Builds the spec of each case of a suite, so that cases share what they have in common."""

from workspace.common.json_fragments import Fragment, freeze
from workspace.common.json_text import Json, JsonObject
from workspace.spec.models import Spec, parse_spec

# Parsing, negotiation and encoding are memoized on the values of these fields, once frozen.
_SHARED_FIELDS = ("tools", "messages")
_MAX_CASE_FRAGMENTS = 16


def freeze_shared_fields(defaults: JsonObject) -> JsonObject:
    return defaults | {key: freeze(defaults[key]) for key in _SHARED_FIELDS if key in defaults}


class CaseSpecBuilder:
    """The cost of a spec is independent of the size of the tools that it inherits."""

    def __init__(self, defaults: JsonObject) -> None:
        self._defaults = freeze_shared_fields(defaults)
        self._case_fragments: dict[bytes, Fragment] = {}

    def merge_fields(self, case_fields: JsonObject) -> JsonObject:
        """Return the defaults, overridden by `case_fields`."""
        fields = self._defaults | case_fields
        if "tools" in case_fields:
            fields["tools"] = self._intern_value(case_fields["tools"])
        return fields

    def build_spec(self, name: str, case_fields: JsonObject) -> Spec:
        return parse_spec(self.merge_fields(case_fields) | {"title": name})

    def _intern_value(self, value: Json) -> Json:
        """Return the fragment of a recent case if it has the same JSON text as `value`.

        Cases repeat a tool list through a YAML alias, or after an import from an MCP server.
        """
        fragment = freeze(value)
        if not isinstance(fragment, Fragment):
            return value
        if len(self._case_fragments) > _MAX_CASE_FRAGMENTS:
            self._case_fragments.clear()
        return self._case_fragments.setdefault(fragment.digest, fragment)
