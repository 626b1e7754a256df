"""Generate schema-conforming tool arguments from the values mentioned in a prompt."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from workspace.common.json_text import Json, JsonObject
from workspace.llm.schema.walk import UNIONS, ReferenceResolver, get_types
from workspace.simulator import scalars
from workspace.simulator.prompts import Mention, ParsedPrompt, extract_keywords, extract_stems
from workspace.simulator.simulated_models import ModelBehavior

MAX_NODES = 1500
MAX_DEPTH = 24
MAX_ITEMS = 100


def _to_stem_set(text: str) -> frozenset[str]:
    return frozenset(extract_stems(text))


# Mention kind -> the stems in a parameter's name that select it.
_KIND_KEYWORDS = {
    "date": _to_stem_set("date day when due deadline birthday"),
    "time": _to_stem_set("time"),
    "email": _to_stem_set("email mail"),
    "url": _to_stem_set("url uri link website"),
    "code": _to_stem_set("id sku code number reference path file filename zip postcode postal"),
    "quote": _to_stem_set(
        "title subject text message body query content note description comment q"
    ),
}
# Preposition before a mention -> the stems of the parameter names that it suggests.
_PARAMETERS_BY_PREPOSITION = {
    "from": _to_stem_set("from origin source departure start sender"),
    "to": _to_stem_set("to destination target arrival end recipient street address"),
    "in": _to_stem_set("city location place country region language"),
    "at": _to_stem_set("location place venue street address"),
    "for": _to_stem_set("name customer passenger guest user size count"),
    "with": _to_stem_set("attendees participants guests"),
}
_NEGATIONS = _to_stem_set("no not without never t")


class GeneratedValue(NamedTuple):
    value: Json
    match_count: int = 0  # number of component values taken from the prompt


@dataclass(frozen=True, slots=True)
class ArgumentLocation:
    """The location of a value within the arguments."""

    name: str = ""
    parent: str = ""
    required: bool = True  # the value and all its ancestors are required
    ancestor_ids: tuple[int, ...] = ()  # `id()` of each enclosing schema
    is_array_item: bool = False


class ArgumentGenerator:
    """Generates one call's arguments. `series_index` selects the item of a mentioned series."""

    def __init__(
        self,
        schema: JsonObject,
        prompt: ParsedPrompt,
        behavior: ModelBehavior,
        start: int,
        series_index: int,
    ) -> None:
        self._schema = schema
        self._references = ReferenceResolver(schema)
        self._prompt = prompt
        self._behavior = behavior
        self._series_index = series_index
        # Prefer mentions after `start`, the offset of the keywords that selected this tool.
        self._unused_mentions = sorted(prompt.mentions, key=lambda mention: mention.start < start)
        self._node_count = 0
        self.series_length = 1  # length of the longest series that supplied a value

    def generate_arguments(self) -> JsonObject:
        value = self._generate_value({"type": "object"} | self._schema, ArgumentLocation()).value
        return value if isinstance(value, dict) else {}

    def _flatten_schema(self, node: Json, depth: int = 0) -> JsonObject:
        """Return `node` with its `$ref` target and `allOf` subschemas merged in."""
        self._node_count += 1
        if not isinstance(node, dict) or depth > MAX_DEPTH or self._node_count > MAX_NODES:
            return {}
        merged = {
            key: keyword_value
            for key, keyword_value in node.items()
            if key not in ("$ref", "allOf")
        }
        target = [self._references.get_target(node)] if "$ref" in node else []
        for part in (*target, *node.get("allOf", ())):
            merged = _merge_schemas(self._flatten_schema(part, depth + 1), merged)
        return merged

    def _generate_value(self, schema: Json, location: ArgumentLocation) -> GeneratedValue:
        if len(location.ancestor_ids) > MAX_DEPTH or (
            id(schema) in location.ancestor_ids and not location.required
        ):
            return GeneratedValue(None)
        node = self._flatten_schema(schema)
        location = replace(location, ancestor_ids=(*location.ancestor_ids, id(schema)))
        if "const" in node:
            return GeneratedValue(node["const"], self._count_prompt_matches(node["const"]))
        if union := next((keyword for keyword in UNIONS if node.get(keyword)), None):
            return self._generate_union(node, union, location)
        kinds = get_types(node)
        if "null" in kinds or node.get("nullable"):
            non_null = {"type": [kind for kind in kinds if kind != "null"], "nullable": False}
            return (
                self._generate_nullable(node | non_null, location)
                if non_null["type"]
                else GeneratedValue(None)
            )
        if node.get("enum"):
            return self._generate_enum(node, location.is_array_item)
        inferred_type = (
            "object" if "properties" in node else "array" if "items" in node else "string"
        )
        generators: dict[str, Callable[[JsonObject, ArgumentLocation], GeneratedValue]] = {
            "object": self._generate_object,
            "array": self._generate_array,
            "integer": self._generate_number,
            "number": self._generate_number,
            "boolean": self._generate_boolean,
        }
        return generators.get(kinds[0] if kinds else inferred_type, self._generate_string)(
            node, location
        )

    def _generate_optional(self, schema: Json, location: ArgumentLocation) -> GeneratedValue | None:
        unused = list(self._unused_mentions)
        generated = self._generate_value(schema, replace(location, required=False))
        if generated.match_count:
            return generated
        self._unused_mentions = unused
        if not self._behavior.fills_optionals:
            return None
        node = self._flatten_schema(schema)
        # Strict mode wraps an optional field in a union with null.
        for branch in (node, *map(self._flatten_schema, node.get("anyOf", ()))):
            candidates = (branch.get("default"), *branch.get("enum", ()))
            if (
                value := next(
                    (candidate for candidate in candidates if candidate is not None), None
                )
            ) is not None:
                return GeneratedValue(value)
        return None

    def _generate_nullable(self, schema: Json, location: ArgumentLocation) -> GeneratedValue:
        return self._generate_optional(schema, location) or GeneratedValue(None)

    def _generate_union(
        self, node: JsonObject, keyword: str, location: ArgumentLocation
    ) -> GeneratedValue:
        common = {key: keyword_value for key, keyword_value in node.items() if key != keyword}
        branches = [
            option
            for option in node[keyword]
            if get_types(self._flatten_schema(option)) != ["null"]
        ]
        if len(branches) < len(node[keyword]):
            return (
                self._generate_nullable(common | {keyword: branches}, location)
                if branches
                else GeneratedValue(None)
            )
        unused, attempts = self._unused_mentions, []
        # Skip a branch that is already being generated, to prevent infinite recursion.
        for branch in [
            option for option in branches if id(option) not in location.ancestor_ids
        ] or branches[:1]:
            self._unused_mentions = list(unused)
            child_location = replace(location, ancestor_ids=(*location.ancestor_ids, id(branch)))
            attempts.append(
                (
                    self._generate_value(
                        _merge_schemas(self._flatten_schema(branch), common), child_location
                    ),
                    self._unused_mentions,
                )
            )
        generated, self._unused_mentions = max(attempts, key=lambda attempt: attempt[0].match_count)
        return generated

    def _generate_object(self, node: JsonObject, location: ArgumentLocation) -> GeneratedValue:
        properties, required = node.get("properties", {}), node.get("required", [])
        members: dict[str, GeneratedValue] = {}
        for name in dict.fromkeys([*properties, *required]):
            schema = properties.get(name, node.get("additionalProperties", {}))
            child_location = ArgumentLocation(
                name, location.name, location.required, location.ancestor_ids
            )
            if name in required or len(members) < node.get("minProperties", 0):
                members[name] = self._generate_value(schema, child_location)
            elif generated := self._generate_optional(schema, child_location):
                members[name] = generated
        value = {name: generated.value for name, generated in members.items()}
        return GeneratedValue(value, sum(generated.match_count for generated in members.values()))

    def _generate_array(self, node: JsonObject, location: ArgumentLocation) -> GeneratedValue:
        schema = node.get("items", {})
        prefix_schemas = schema if isinstance(schema, list) else node.get("prefixItems", [])
        items = [self._generate_value(item_schema, location) for item_schema in prefix_schemas]
        min_count = max(node.get("minItems", 0), 0 if prefix_schemas else 1)
        outer_index, outer_length = self._series_index, self.series_length
        self._series_index, self.series_length = 0, 1
        unused = self._unused_mentions
        while len(items) < min(
            max(min_count, self.series_length), node.get("maxItems", MAX_ITEMS), MAX_ITEMS
        ):
            if self._series_index < self.series_length:
                self._unused_mentions = list(unused)
            recursive = id(schema) in location.ancestor_ids and len(items) >= node.get(
                "minItems", 0
            )
            if recursive or self._node_count > MAX_NODES:
                break
            items.append(self._generate_value(schema, replace(location, is_array_item=True)))
            self._series_index += 1
        # Add multi-value items, such as "2 lamps", which are not detected as a series.
        while not prefix_schemas and 0 < len(items) < min(
            node.get("maxItems", MAX_ITEMS), MAX_ITEMS
        ):
            before = list(self._unused_mentions)
            extra_item = self._generate_optional(schema, location)
            if (
                not extra_item
                or extra_item.match_count < max(2, items[0].match_count)
                or self._unused_mentions == before
            ):
                self._unused_mentions = before
                break
            items.append(extra_item)
        self._series_index, self.series_length = outer_index, outer_length
        return GeneratedValue(
            [item.value for item in items], sum(item.match_count for item in items)
        )

    def _count_prompt_matches(self, option: Json) -> int:
        stems = extract_stems(option) if isinstance(option, str) else []
        return int(
            bool(extract_keywords(str(option)) and stems) and set(stems) <= set(self._prompt.stems)
        )

    def _generate_enum(self, node: JsonObject, in_list: bool) -> GeneratedValue:
        options = [option for option in node["enum"] if option is not None] or [None]
        if mentioned := [option for option in options if self._count_prompt_matches(option)]:
            mentioned.sort(key=lambda option: -len(option))
            if not in_list:
                return GeneratedValue(mentioned[0], 1)
            self.series_length = max(self.series_length, len(mentioned))
            return GeneratedValue(mentioned[self._series_index % len(mentioned)], 1)
        return GeneratedValue(node["default"] if node.get("default") in options else options[0])

    def _generate_boolean(self, node: JsonObject, location: ArgumentLocation) -> GeneratedValue:
        stems, prompt_stems = (
            extract_keywords(location.name) - _to_stem_set("is has include"),
            self._prompt.stems,
        )
        if not stems or not stems <= set(prompt_stems):
            return GeneratedValue(node.get("default") is True)
        index = min(prompt_stems.index(stem) for stem in stems)
        return GeneratedValue(
            not _NEGATIONS.intersection(prompt_stems[max(0, index - 3) : index]), 1
        )

    def _consume_mention(
        self, kinds: tuple[str, ...], node: JsonObject, location: ArgumentLocation
    ) -> Mention | None:
        """Return the unused prompt value of `kinds` that best matches the argument at `location`.

        Mark it as used. If the argument is optional, require a match score above 0.
        """
        name_stems = set(extract_stems(location.name))
        described = extract_keywords(str(node.get("description", "")))

        def score_mention(mention: Mention) -> int:
            neighbors = [*mention.before[:2], *mention.after[:1]]
            introduced = _PARAMETERS_BY_PREPOSITION.get(next(iter(mention.before), ""), frozenset())
            return (
                4 * bool(extract_keywords(location.name).intersection(neighbors))
                + 3 * bool(name_stems & introduced)
                + 2 * bool(extract_keywords(location.parent).intersection(neighbors))
                + 2 * bool(described.intersection(mention.after[:1]))
                + (mention.kind == kinds[0] and mention.kind not in ("name", "number", "code"))
                + bool(introduced.intersection(extract_stems(location.parent)))
            )

        candidates = [
            mention for kind in kinds for mention in self._unused_mentions if mention.kind == kind
        ]
        best = max(candidates, key=score_mention, default=None)
        if best is None or not (location.required or score_mention(best)):
            return None
        series = best.series or (best,)
        self.series_length = max(self.series_length, len(series))
        self._unused_mentions = [
            mention for mention in self._unused_mentions if mention not in series
        ]
        return series[self._series_index % len(series)]

    def _generate_number(self, node: JsonObject, location: ArgumentLocation) -> GeneratedValue:
        mention = self._consume_mention(("number",), node, location)
        if mention and self._behavior.copies_raw_values:
            return GeneratedValue(mention.text, 1)
        preferred: Json = mention.value if mention else node.get("default")
        number = preferred if type(preferred) in (int, float) else 1
        is_integer = get_types(node)[0] == "integer"
        return GeneratedValue(scalars.coerce_number(number, node, is_integer), int(bool(mention)))

    def _generate_datetime(
        self, string_format: str, node: JsonObject, location: ArgumentLocation
    ) -> GeneratedValue:
        day = None if string_format == "time" else self._consume_mention(("date",), node, location)
        hour = None if string_format == "date" else self._consume_mention(("time",), node, location)
        texts = [mention.text for mention in (day, hour) if mention]
        if texts and self._behavior.copies_raw_values:
            return GeneratedValue(" ".join(texts), 1)
        date, time = day.value if day else str(self._prompt.today), hour.value if hour else "09:00"
        seconds = ":00Z" if "format" in node else ""
        text = {"date": date, "time": time + seconds}.get(string_format, f"{date}T{time}:00Z")
        return GeneratedValue(scalars.coerce_string(text, node), int(bool(texts)))

    def _generate_string(self, node: JsonObject, location: ArgumentLocation) -> GeneratedValue:
        string_format, name_stems = str(node.get("format", "")), set(extract_stems(location.name))
        kind = {"uri": "url"}.get(string_format, string_format)
        kind = kind or next(
            (kind for kind, stems in _KIND_KEYWORDS.items() if stems & name_stems), "name"
        )
        if kind in ("date", "time", "date-time"):
            return self._generate_datetime(kind, node, location)
        kinds = {
            "name": ("name", "quote", "code", "email", "url"),
            "code": ("code", "quote", "number", "name"),
        }.get(kind, (kind,))
        unused = list(self._unused_mentions)
        if mention := self._consume_mention(kinds, node, location):
            if text := scalars.find_valid_variant(mention.text, node):
                return GeneratedValue(text, 1)
            self._unused_mentions = unused
        candidates = [node.get("default"), *node.get("examples", ())]
        candidates.append(scalars.FORMAT_EXAMPLES.get(kind))
        candidates.append(self._prompt.text[:200] if kind == "quote" else None)
        text = next(
            (candidate for candidate in candidates if isinstance(candidate, str) and candidate),
            None,
        )
        return GeneratedValue(
            scalars.coerce_string(text or f"example {location.name}".strip(), node)
        )


def _merge_schemas(base: JsonObject, overrides: JsonObject) -> JsonObject:
    merged = base | overrides
    if "properties" in base and "properties" in overrides:
        shared = base["properties"].keys() & overrides["properties"].keys()
        combined = {
            key: {"allOf": [base["properties"][key], overrides["properties"][key]]}
            for key in shared
        }
        merged["properties"] = base["properties"] | overrides["properties"] | combined
    if "required" in base and "required" in overrides:
        merged["required"] = [*base["required"], *overrides["required"]]
    return merged
