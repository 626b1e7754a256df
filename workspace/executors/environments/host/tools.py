"""Finds the methods of a class that are tools, and binds JSON arguments to their signatures."""

from __future__ import annotations

import functools
import inspect
from inspect import Parameter
from typing import Any, Callable

from .annotations import (
    Member,
    convert_parameter,
    find_defining_class,
    get_class_namespace,
    get_signature,
)
from .converters import ConverterBuilder, Schema, is_pydantic_class, is_pydantic_field
from .errors import HostError

_VARIADIC_KINDS = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_PYDANTIC_HOOK_KINDS = (
    *("validators", "field_validators", "root_validators", "model_validators"),
    *("field_serializers", "model_serializers"),
)


class ArgumentBinder:
    """Converts a JSON object to the arguments of a function that has `parameters`."""

    def __init__(self, parameters: list[Parameter], members: list[Member]) -> None:
        builder = ConverterBuilder()
        self._parameters = [item for item in parameters if item.kind not in _VARIADIC_KINDS]
        named_members, extra = [], None
        for parameter, member in zip(parameters, members):
            if parameter.kind is Parameter.VAR_KEYWORD:
                extra = builder.build(member.annotation, member.namespace)
            elif parameter.kind is not Parameter.VAR_POSITIONAL:
                named_members.append(member)
        self._converter = builder.build_object(named_members, extra)
        definitions = {"$defs": builder.definitions} if builder.definitions else {}
        self.schema: Schema = {**self._converter.schema, **definitions}

    def bind(self, arguments: object) -> tuple[list[Any], dict[str, Any]]:
        """Return the positional and keyword arguments. Raise ConversionError on a mismatch."""
        positional, keywords = [], self._converter.convert(arguments)
        for parameter in self._parameters:
            if parameter.name not in keywords and is_pydantic_field(parameter.default):
                keywords[parameter.name] = parameter.default.get_default(call_default_factory=True)
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                positional.append(keywords.pop(parameter.name, parameter.default))
        return positional, keywords


def list_tool_names(cls: type, is_user_module: Callable[[str], bool]) -> list[str]:
    """Return the public methods of `cls` in definition order, except those from libraries."""
    package = cls.__module__.partition(".")[0]
    excluded_names = {"get_state", *_list_pydantic_hooks(cls)}
    owners = {name: base for base in reversed(cls.__mro__) for name in vars(base)}
    return [
        name
        for name, owner in owners.items()
        if not name.startswith("_")
        and name not in excluded_names
        and (owner.__module__.partition(".")[0] == package or is_user_module(owner.__module__))
        and _is_method(vars(owner)[name])
    ]


def _list_pydantic_hooks(cls: type) -> list[str]:
    if not (decorators := getattr(cls, "__pydantic_decorators__", None)):
        return []
    hooks = (name for kind in _PYDANTIC_HOOK_KINDS for name in getattr(decorators, kind))
    return ["model_post_init", *hooks]


def _is_method(attribute: object) -> bool:
    if isinstance(attribute, (staticmethod, classmethod, functools.partialmethod)):
        return True
    return callable(attribute) and hasattr(type(attribute), "__get__")


def build_method_binder(cls: type, name: str) -> ArgumentBinder:
    owner, method = find_defining_class(cls, name), getattr(cls, name)
    parameters = list(get_signature(method).parameters.values())
    has_self = not isinstance(vars(owner)[name], (staticmethod, classmethod))
    parameters = parameters[1:] if has_self else parameters
    # A function that was assigned to the class may come from another module.
    namespace = {**get_class_namespace(owner), **getattr(inspect.unwrap(method), "__globals__", {})}
    members = [convert_parameter(parameter, namespace) for parameter in parameters]
    try:
        return ArgumentBinder(parameters, members)
    except HostError as error:
        raise HostError(
            f"Unsupported parameter in {cls.__name__}.{name}. {error} "
            "If the method is not a tool, start its name with an underscore."
        ) from error.__cause__


def build_constructor_binder(cls: type, config: dict[str, Any]) -> ArgumentBinder:
    try:
        parameters = list(get_signature(cls).parameters.values())
    except ValueError:  # the constructor is inherited from a built-in type
        parameters = []
    owner = find_defining_class(cls, "__init__")
    members = []
    for parameter in parameters:
        # A dataclass generates `__init__` from fields that its bases may declare elsewhere.
        is_field = parameter.name in vars(owner).get("__dataclass_fields__", ())
        namespace = get_class_namespace(
            find_defining_class(owner, parameter.name) if is_field else owner
        )
        # An omitted parameter may have any type, and a Pydantic model converts its own fields.
        is_used = parameter.name in config or parameter.kind is Parameter.VAR_KEYWORD
        if not is_used or is_pydantic_class(cls):
            parameter = parameter.replace(annotation=Any)
        members.append(convert_parameter(parameter, namespace))
    return ArgumentBinder(parameters, members)
