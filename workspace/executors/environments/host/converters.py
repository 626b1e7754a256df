"""Builds, for an annotation, a JSON Schema and a function that converts JSON to that type."""

from __future__ import annotations

import collections
import dataclasses
import datetime
import inspect
import json
import sys
import typing
from collections import abc
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any, Callable, NamedTuple
from uuid import UUID

from .annotations import (
    Member,
    Namespace,
    evaluate_annotation,
    get_origin_name,
    list_class_members,
)
from .errors import HostError, format_message
from .serialization import UnserializableValue, to_json

Schema = dict[str, Any]


class Converter(NamedTuple):
    schema: Schema
    convert: Callable[[Any], Any]  # raises ConversionError


class ConversionError(Exception):
    """A JSON value does not match its annotation. `pointer` locates it."""

    pointer = ""

    def __str__(self) -> str:
        return f"At {self.pointer}: {self.args[0]}" if self.pointer else str(self.args[0])


def _parse_datetime(text: str) -> datetime.datetime:
    return datetime.datetime.fromisoformat(text.replace("Z", "+00:00"))  # for Python 3.9 and 3.10


# For each type: its schema, the accepted types of JSON value, and the constructor.
_SCALARS: dict[Any, tuple[Schema, tuple[type, ...], Callable[[Any], Any]]] = {
    str: ({"type": "string"}, (str,), str),
    int: ({"type": "integer"}, (int,), int),
    float: ({"type": "number"}, (int, float), float),
    bool: ({"type": "boolean"}, (bool,), bool),
    type(None): ({"type": "null"}, (type(None),), lambda value: None),
    Decimal: ({"type": "number"}, (int, float, str), lambda value: Decimal(str(value))),
    Path: ({"type": "string"}, (str,), Path),
    UUID: ({"type": "string", "format": "uuid"}, (str,), UUID),
    datetime.datetime: ({"type": "string", "format": "date-time"}, (str,), _parse_datetime),
    datetime.date: ({"type": "string", "format": "date"}, (str,), datetime.date.fromisoformat),
    datetime.time: ({"type": "string", "format": "time"}, (str,), datetime.time.fromisoformat),
}
_ARRAY_CONSTRUCTORS: dict[Any, Callable[[Any], Any]] = {
    **{cls: cls for cls in (list, tuple, set, frozenset, collections.deque)},
    **dict.fromkeys((abc.Sequence, abc.MutableSequence, abc.Iterable, abc.Collection), list),
    **dict.fromkeys((abc.Set, abc.MutableSet), set),
}
_MAPPING_TYPES = (dict, abc.Mapping, abc.MutableMapping)
_QUALIFIER_NAMES = ("Required", "NotRequired", "ReadOnly", "Final")
_PYDANTIC_MODULES = ("pydantic", "annotated_types")
_ANY = Converter({}, lambda value: value)


class ConverterBuilder:
    """Builds the converters of one function. `definitions` is the `$defs` of its schema."""

    def __init__(self) -> None:
        self.definitions: Schema = {}
        self._named_converters: dict[Any, Converter | None] = {}  # None while it is being built
        self._definition_names: dict[Any, str] = {}

    def build_object(self, members: list[Member], extra: Converter | None = None) -> Converter:
        """Convert a JSON object to a dict of `members`. `extra` converts any other key."""
        converters = {member.name: self._build_member(member) for member in members}
        required = [member.name for member in members if _is_required(member)]

        def convert(value: Any) -> dict[str, Any]:
            _check_type(value, (dict,), "object")
            if missing_names := [name for name in required if name not in value]:
                raise ConversionError(f"Missing required key: {', '.join(missing_names)}.")
            converted = {}
            for name, item in value.items():
                if not (converter := converters.get(name, extra)):
                    valid_names = ", ".join(converters) or "none"
                    raise ConversionError(f'Unknown key "{name}". Valid keys: {valid_names}.')
                converted[name] = _convert_item(converter, item, name)
            return converted

        schema = {
            "type": "object",
            "properties": {name: converter.schema for name, converter in converters.items()},
            "required": required,
            "additionalProperties": (extra.schema or True) if extra else False,
        }
        return Converter(schema, convert)

    def _build_member(self, member: Member) -> Converter:
        try:
            annotation = evaluate_annotation(member.annotation, member.namespace)
            if is_pydantic_field(member.default):
                annotation = typing.Annotated[annotation, member.default]
            converter = self.build(annotation, member.namespace)
        except HostError as error:
            raise HostError(f"{member.name}: {error}") from error.__cause__
        if member.default is None and not _accepts_null(converter.schema):  # `name: str = None`
            converter = _build_union([converter, _build_scalar(type(None))])
        with suppress(UnserializableValue):  # no default, a factory or a sentinel
            return _add_keywords(converter, default=to_json(member.default))
        return converter

    def build(self, annotation: Any, namespace: Namespace) -> Converter:
        """Raise HostError if JSON cannot represent `annotation`."""
        if isinstance(annotation, (str, typing.ForwardRef)):
            source = annotation if isinstance(annotation, str) else annotation.__forward_arg__
            return self._build_named(
                (source, namespace.get("__name__")),
                source,
                lambda: self.build(evaluate_annotation(source, namespace), namespace),
            )
        origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
        origin_name = get_origin_name(annotation)
        if origin is typing.Annotated:
            return self._build_annotated(annotation, namespace)
        if annotation is Any or annotation is object or isinstance(annotation, typing.TypeVar):
            return _ANY
        if origin_name in _QUALIFIER_NAMES:
            return self.build(arguments[0], namespace)
        if origin_name in ("Union", "UnionType"):
            return _build_union([self.build(argument, namespace) for argument in arguments])
        if origin_name == "Literal":
            return _build_enum(arguments)
        if hasattr(annotation, "__supertype__"):  # NewType
            return self.build(annotation.__supertype__, namespace)
        if type(origin).__name__ == "TypeAliasType":
            return self._build_named(
                origin, origin.__name__, lambda: self.build(origin.__value__, namespace)
            )
        if annotation is None:
            return _build_scalar(type(None))
        if not isinstance(origin, type):
            raise HostError(f"the annotation {annotation!r} is not a type.")
        if origin in _SCALARS:
            return _build_scalar(origin)
        if origin in _ARRAY_CONSTRUCTORS or origin in _MAPPING_TYPES:
            items = [self.build(item, namespace) for item in arguments if item is not ...]
            if origin in _MAPPING_TYPES:
                return _build_mapping(*(items or (_ANY, _ANY)))
            if origin is tuple and arguments and ... not in arguments:
                return _build_tuple(items)
            return _build_array(items[0] if items else _ANY, _ARRAY_CONSTRUCTORS[origin])
        return self._build_named(origin, origin.__name__, lambda: self._build_class(origin))

    def _build_annotated(self, annotation: Any, namespace: Namespace) -> Converter:
        inner, *metadata = typing.get_args(annotation)
        if any(type(item).__module__.startswith(_PYDANTIC_MODULES) for item in metadata):
            converter = self._build_with_pydantic(annotation)
        else:
            converter = self.build(inner, namespace)
        descriptions = [item for item in metadata if isinstance(item, str)]
        return _add_keywords(converter, description=descriptions[-1]) if descriptions else converter

    def _build_named(self, key: Any, name: str, build: Callable[[], Converter]) -> Converter:
        """Inline the schema that `build` returns. If it is recursive, refer to it in `$defs`."""
        if key not in self._named_converters:
            self._named_converters[key] = None
            converter = self._named_converters[key] = build()
            if key in self._definition_names:
                self.definitions[self._definition_names[key]] = converter.schema
        if key not in self._definition_names:
            if completed := self._named_converters[key]:
                return completed
            name = name if name.isidentifier() else "Type"
            while name in self.definitions:
                name += "_"
            self._definition_names[key], self.definitions[name] = name, {}

        def convert(value: Any) -> Any:
            converter = self._named_converters[key]
            assert converter
            return converter.convert(value)

        return Converter({"$ref": f"#/$defs/{self._definition_names[key]}"}, convert)

    def _build_class(self, cls: type) -> Converter:
        if issubclass(cls, Enum):
            return _build_enum(list(cls))
        is_record = (
            dataclasses.is_dataclass(cls)
            or hasattr(cls, "__required_keys__")
            or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
        )
        if is_pydantic_class(cls) or (not is_record and "pydantic" in sys.modules):
            return self._build_with_pydantic(cls)
        if not is_record:
            raise HostError(f"JSON cannot represent the type {cls.__name__}.")
        fields = self.build_object(list_class_members(cls))
        converter = Converter(fields.schema, _wrap_errors(lambda item: cls(**fields.convert(item))))
        docstring = inspect.cleandoc(cls.__doc__ or "")
        if not docstring or docstring.startswith(f"{cls.__name__}("):  # generated
            return converter
        return _add_keywords(converter, description=docstring)

    def _build_with_pydantic(self, annotation: Any) -> Converter:
        try:
            generate_schema, validate_json = _create_pydantic_adapter(annotation)
            prefix = ""
            while True:  # add a prefix if another type has already used one of the names
                schema = dict(generate_schema(ref_template=f"#/$defs/{prefix}{{model}}"))
                nested = schema.pop("$defs", None) or schema.pop("definitions", {})
                definitions = {prefix + name: item for name, item in nested.items()}
                if all(self.definitions.get(key, new) == new for key, new in definitions.items()):
                    break
                prefix += "_"
        except Exception as error:
            name = getattr(annotation, "__name__", annotation)
            raise HostError(f"Pydantic cannot build a schema for the type {name}.") from error
        self.definitions.update(definitions)
        return Converter(schema, _wrap_errors(lambda value: validate_json(json.dumps(value))))


def is_pydantic_class(cls: type) -> bool:
    return hasattr(cls, "__pydantic_validator__") or _is_pydantic_v1_model(cls)


def _is_pydantic_v1_model(annotation: object) -> bool:
    return hasattr(annotation, "__config__") and hasattr(annotation, "parse_raw")


def is_pydantic_field(default: object) -> bool:
    return type(default).__name__ == "FieldInfo" and hasattr(default, "is_required")


def _create_pydantic_adapter(annotation: Any) -> tuple[Callable[..., Schema], Callable[[str], Any]]:
    if _is_pydantic_v1_model(annotation):
        return annotation.schema, annotation.parse_raw
    from pydantic import TypeAdapter

    adapter = TypeAdapter(annotation)
    return adapter.json_schema, adapter.validate_json


def _is_required(member: Member) -> bool:
    if is_pydantic_field(member.default):
        return bool(member.default.is_required())
    return member.is_required


def _accepts_null(schema: Schema) -> bool:
    if "anyOf" in schema:
        return any(map(_accepts_null, schema["anyOf"]))
    if "enum" in schema:
        return None in schema["enum"]
    return schema.get("type", "null") == "null" and not {"$ref", "oneOf"} & schema.keys()


def _add_keywords(converter: Converter, **keywords: Any) -> Converter:
    return Converter({**converter.schema, **keywords}, converter.convert)


def _wrap_errors(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Report the exceptions of a constructor or a validator as ConversionError."""

    def convert_or_raise(value: Any) -> Any:
        try:
            return convert(value)
        except ConversionError:
            raise
        except Exception as error:
            raise ConversionError(format_message(error)) from None

    return convert_or_raise


def _convert_item(converter: Converter, value: Any, key: object) -> Any:
    try:
        return converter.convert(value)
    except ConversionError as error:
        error.pointer = f"/{key}{error.pointer}"
        raise


def _build_mismatch_error(expected: str, value: Any) -> ConversionError:
    return ConversionError(f"Expected {expected}, got {json.dumps(value)[:80]}.")


def _check_type(value: Any, accepted_types: tuple[type, ...], type_name: str) -> None:
    if type(value) not in accepted_types:
        raise _build_mismatch_error(type_name, value)


def _build_scalar(cls: type) -> Converter:
    schema, accepted_types, construct = _SCALARS[cls]

    def convert(value: Any) -> Any:
        # JSON Schema counts 2.0 as an integer.
        if not (cls is int and type(value) is float and value.is_integer()):
            _check_type(value, accepted_types, schema["type"])
        return construct(value)

    return Converter(schema, _wrap_errors(convert))


def _build_enum(members: abc.Sequence[Any]) -> Converter:
    try:
        values = to_json(list(members))
    except UnserializableValue as error:
        raise HostError(f"an Enum or Literal value is not JSON-serializable: {error}.") from None

    def convert(value: Any) -> Any:
        for member, candidate in zip(members, values):
            if candidate == value and isinstance(candidate, bool) == isinstance(value, bool):
                return member
        raise _build_mismatch_error(f"one of {json.dumps(values)}", value)

    value_types = {type(value) for value in values}
    scalar = _SCALARS.get(value_types.pop()) if len(value_types) == 1 else None
    return Converter({**(scalar[0] if scalar else {}), "enum": values}, convert)


def _build_union(converters: list[Converter]) -> Converter:
    # Try `int` first, so that `float | int` does not convert 1 to 1.0.
    ordered = sorted(converters, key=lambda converter: converter.schema.get("type") != "integer")

    def convert(value: Any) -> Any:
        errors = []
        for converter in ordered:
            try:
                return converter.convert(value)
            except ConversionError as error:
                errors.append(error)
        raise max(errors, key=lambda error: error.pointer.count("/"))

    return Converter({"anyOf": [converter.schema for converter in converters]}, convert)


def _build_array(item: Converter, construct: Callable[[Any], Any]) -> Converter:
    def convert(value: Any) -> Any:
        _check_type(value, (list,), "array")
        return construct(_convert_item(item, element, index) for index, element in enumerate(value))

    unique = {"uniqueItems": True} if construct in (set, frozenset) else {}
    return Converter({"type": "array", "items": item.schema, **unique}, _wrap_errors(convert))


def _build_tuple(items: list[Converter]) -> Converter:
    def convert(value: Any) -> tuple[Any, ...]:
        if not isinstance(value, list) or len(value) != len(items):
            raise _build_mismatch_error(f"an array of {len(items)} items", value)
        return tuple(_convert_item(item, value[index], index) for index, item in enumerate(items))

    schemas = [item.schema for item in items]
    is_uniform = all(schema == schemas[0] for schema in schemas)
    shape: Schema = {"items": schemas[0]} if is_uniform else {"prefixItems": schemas}
    length = {"minItems": len(items), "maxItems": len(items)}
    return Converter({"type": "array", **shape, **length}, convert)


def _build_mapping(key: Converter, item: Converter) -> Converter:
    def convert_key(text: str) -> Any:
        try:
            return key.convert(text)
        except ConversionError as error:
            with suppress(ValueError, ConversionError):  # JSON writes the key 1 as "1"
                return key.convert(json.loads(text))
            raise error from None

    def convert(value: Any) -> dict[Any, Any]:
        _check_type(value, (dict,), "object")
        return {convert_key(name): _convert_item(item, value[name], name) for name in value}

    values = {"additionalProperties": item.schema} if item.schema else {}
    return Converter({"type": "object", **values}, _wrap_errors(convert))
