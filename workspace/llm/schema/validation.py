"""Validates schemas and values. `format` is asserted, and remote references are never fetched."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

import jsonschema_rs
from jsonschema_rs import ValidationError

from workspace.common import documents, json_pointer, json_text
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject
from workspace.llm.schema import error_messages
from workspace.llm.schema.cache import SchemaMemo, build_resolver, get_memo
from workspace.llm.schema.complexity import ValidationCostEstimator
from workspace.llm.schema.legacy import get_conversion
from workspace.llm.schema.walk import UNIONS, ReferenceResolver
from workspace.llm.types import Problem

MAX_PROBLEMS = 50
# Patterns run in linear time unless they use lookaround or backreferences. Each backtrack may then
# rescan the whole string, so the backtrack limit decreases as the value grows.
_MAX_BACKTRACKS = 2**16
_MAX_PATTERN_STEPS = 2**28
# Each limit corresponds to a few tenths of a second of CPU time.
_MAX_VALIDATION_STEPS = 10_000_000
_MAX_ERROR_STEPS = 10_000
_STRING_ARRAY = {"type": "array", "items": {"type": "string"}}
_KEYWORD_TYPES_SCHEMA = {
    "properties": {
        "type": {"anyOf": [{"type": "string"}, _STRING_ARRAY]},
        "required": _STRING_ARRAY,
    },
    "patternProperties": {
        r"^(\$defs|definitions|properties|patternProperties)$": {"type": "object"},
        "^(allOf|anyOf|oneOf|enum|prefixItems)$": {"type": "array"},
        r"^(\$ref|pattern|format)$": {"type": "string"},
        "^(min|max)(imum|Items|Length|Properties)$": {"type": "number"},
        "^exclusiveM(in|ax)imum$": {"type": ["number", "boolean"]},
    },
}
# Rust strings cannot contain lone surrogates, so each is mapped to a private-use character.
_PLACEHOLDER_OFFSET = 0x10F000 - 0xD800
_SURROGATE = re.compile("[\ud800-\udfff]")
_PLACEHOLDER = re.compile("[\U0010f000-\U0010f7ff]")


def check_schema(schema: Json, pointer: str = "") -> None:
    """Raise BadInput if `schema` is invalid. `pointer` prefixes the error's pointer."""
    try:
        documents.check_nesting(schema)
        get_memo(schema).get_or_compute(_SchemaValidator)
    except BadInput as error:
        error_pointer = pointer + error.pointer
        location = f" at {error_pointer}" if error_pointer else ""
        raise BadInput(f"Invalid schema{location}: {error}", pointer=error_pointer) from None


def find_problems(schema: Json, value: Json) -> tuple[Problem, ...]:
    """Return the violations of `schema` in `value`. Raise BadInput if `schema` is invalid."""
    validator = get_memo(schema).get_or_compute(_SchemaValidator)
    try:
        documents.check_nesting(value)
    except BadInput as error:
        return (Problem("", "nesting", str(error)),)
    return tuple(
        Problem(
            _restore_surrogates(problem.pointer), problem.rule, _escape_surrogates(problem.message)
        )
        for problem in dict.fromkeys(islice(validator.iter_problems(value), MAX_PROBLEMS))
    )


class _SchemaValidator:
    def __init__(self, memo: SchemaMemo) -> None:
        converted = memo.get_or_compute(get_conversion).schema
        try:
            self._load_schema(converted, memo)
        except BadInput as error:
            if converted is memo.schema:
                raise
            # Some schemas are valid only as draft-04, such as those with references by `id`.
            try:
                self._load_schema(memo.schema, memo)
            except BadInput:
                raise error from None

    def _load_schema(self, schema: Json, memo: SchemaMemo) -> None:
        self._schema, text = _mask_surrogates(schema)
        if not isinstance(self._schema, dict | bool):
            raise BadInput(f"expected an object, got {error_messages.preview_json(schema)}.")
        try:
            self._validators = {_MAX_BACKTRACKS: _compile_validator(self._schema, _MAX_BACKTRACKS)}
        except ValidationError as error:
            raise _build_schema_error(self._schema, error) from None
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise BadInput(f"{str(error).splitlines()[0]}.") from None
        self._has_patterns = '"pattern' in text
        self._cost_estimator = None
        if isinstance(self._schema, dict):
            is_original = self._schema is memo.schema
            references = (
                memo.get_or_compute(build_resolver)
                if is_original
                else ReferenceResolver(self._schema)
            )
            _check_keyword_types(references)
            self._cost_estimator = (
                ValidationCostEstimator(self._schema, references) if '"$ref"' in text else None
            )

    def iter_problems(self, value: Json) -> Iterator[Problem]:
        value, text = _mask_surrogates(value)
        validator = self._get_validator(len(text))
        try:
            validation_steps, error_steps = (
                self._cost_estimator.count_steps(value) if self._cost_estimator else (0, 0)
            )
        except RecursionError:
            validation_steps = error_steps = _MAX_VALIDATION_STEPS + 1
        if validation_steps > _MAX_VALIDATION_STEPS:
            yield Problem("", "too-intricate", "This value would take too long to check.")
        elif validator.is_valid(value):
            return
        elif error_steps > _MAX_ERROR_STEPS:
            yield Problem("", "anyOf", "The value breaks the schema, deep inside nested unions.")
        else:
            for error in validator.iter_errors(value):
                yield from _iter_error_problems(error)

    def _get_validator(self, value_length: int) -> jsonschema_rs.Validator:
        backtracks = _MAX_BACKTRACKS
        while self._has_patterns and backtracks * value_length > _MAX_PATTERN_STEPS:
            backtracks //= 4
        if backtracks not in self._validators:
            self._validators[backtracks] = _compile_validator(self._schema, backtracks)
        return self._validators[backtracks]


@cache
def _get_format_validators() -> dict[str, Callable[[str], bool]]:
    """Return validators for the `format` values that older JSON Schema drafts do not define.

    Schema generators emit these values even when `$schema` names an older draft.
    """
    return {
        name: jsonschema_rs.Draft202012Validator({"format": name}, validate_formats=True).is_valid
        for name in ("uuid", "duration", "date", "time")
    }


def _compile_validator(schema: Json, max_backtracks: int) -> jsonschema_rs.Validator:
    def compile_for_draft(draft: JsonObject) -> jsonschema_rs.Validator:
        return jsonschema_rs.validator_for(
            {**schema, **draft} if draft else schema,
            validate_formats=True,
            formats=_get_format_validators(),
            offline=True,
            pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=max_backtracks),
        )

    try:
        return compile_for_draft({})
    except ValidationError as error:
        # Tool schemas rarely declare `$schema`, and older generators emit these two forms.
        keyword = error.instance_path[-1] if error.instance_path else ""
        if "$schema" not in schema:
            if keyword == "items" and isinstance(error.instance, list):
                return compile_for_draft(
                    {"$schema": "https://json-schema.org/draft/2019-09/schema"}
                )
            if str(keyword).startswith("exclusiveM") and isinstance(error.instance, bool):
                return compile_for_draft({"$schema": "http://json-schema.org/draft-04/schema#"})
        raise


@cache
def _get_keyword_validator() -> jsonschema_rs.Validator:
    return jsonschema_rs.Draft202012Validator(_KEYWORD_TYPES_SCHEMA)


def _check_keyword_types(references: ReferenceResolver) -> None:
    """Validate keyword types: metaschemas skip later drafts' keywords, which adaptation uses."""
    for pointer, node in references.nodes:
        if not _get_keyword_validator().is_valid(node):
            problem = next(_iter_error_problems(next(_get_keyword_validator().iter_errors(node))))
            raise BadInput(problem.message, pointer=pointer + problem.pointer)


def _build_schema_error(schema: Json, error: ValidationError) -> BadInput:
    if error.kind.name == "$ref" or not error.instance_path:
        references = ReferenceResolver(schema)
        for pointer, node in references.nodes:
            reference = node.get("$ref")
            if isinstance(reference, str) and not references.resolve_reference(reference):
                cause = (
                    "has no target in this schema"
                    if reference.startswith("#")
                    else "is outside this schema, and references are never fetched"
                )
                return BadInput(f"the reference {reference} {cause}.", pointer=f"{pointer}/$ref")
        return BadInput(f"{error.message}.")
    problem = next(_iter_error_problems(error))
    keyword = json_pointer.split_keys(problem.pointer)[-1]
    return BadInput(
        error_messages.format_schema_error(keyword, error, problem), pointer=problem.pointer
    )


def _iter_error_problems(error: ValidationError) -> Iterator[Problem]:
    pointer, rule, details = (
        json_pointer.join_keys(error.instance_path),
        error.kind.name,
        error.kind.as_dict(),
    )
    if rule in UNIONS and (branches := details.get("context")) and all(branches):
        yield from _iter_union_problems(error, branches)
    elif rule == "required":
        name = details["property"]
        yield Problem(
            json_pointer.append_key(pointer, name),
            rule,
            f"{error_messages.preview_json(name)} is required.",
        )
    elif rule in ("additionalProperties", "unevaluatedProperties"):
        for name in details["unexpected"]:
            message = f"{error_messages.preview_json(name)} is not a property of this schema."
            yield Problem(json_pointer.append_key(pointer, name), rule, message)
    else:
        yield Problem(pointer, rule, error_messages.format_validation_error(error))


def _iter_union_problems(
    error: ValidationError, branches: list[list[ValidationError]]
) -> Iterator[Problem]:
    """Yield the problems of the only plausible branch, or one problem for the whole union."""
    path = error.instance_path

    def has_error(branch: list[ValidationError], rules: tuple[str, ...], depth: int) -> bool:
        return any(e.kind.name in rules and len(e.instance_path) == depth for e in branch)

    candidates = [branch for branch in branches if not has_error(branch, ("type",), len(path))]
    if not candidates:
        expected = [name for b in branches for e in b for name in e.kind.as_dict().get("types", ())]
        yield Problem(
            json_pointer.join_keys(path),
            "type",
            error_messages.format_type_error(error.instance, expected),
        )
        return
    if len(candidates) > 1:
        candidates = [b for b in candidates if not has_error(b, ("const", "enum"), len(path) + 1)]
    if len(candidates) == 1:
        for branch_error in candidates[0]:
            yield from _iter_error_problems(branch_error)
    else:
        preview = error_messages.preview_json(error.instance)
        message = f"{preview} fits none of the {len(branches)} alternatives."
        yield Problem(json_pointer.join_keys(path), error.kind.name, message)


def _mask_surrogates(value: Json) -> tuple[Json, str]:
    text = json_text.dumps(value)
    return _replace_surrogates(value) if "\\ud" in text else value, text


def _replace_surrogates(value: Json) -> Json:
    if isinstance(value, str):
        return _SURROGATE.sub(lambda match: chr(ord(match[0]) + _PLACEHOLDER_OFFSET), value)
    if isinstance(value, dict):
        return {_replace_surrogates(key): _replace_surrogates(item) for key, item in value.items()}
    return [_replace_surrogates(item) for item in value] if isinstance(value, list) else value


def _restore_surrogates(text: str) -> str:
    return _PLACEHOLDER.sub(lambda match: chr(ord(match[0]) - _PLACEHOLDER_OFFSET), text)


def _escape_surrogates(message: str) -> str:
    return _restore_surrogates(message).encode("utf-8", "backslashreplace").decode()
