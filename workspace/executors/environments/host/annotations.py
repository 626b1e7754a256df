"""Reads the parameters of functions and the fields of classes, and evaluates string annotations."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import sys
import typing
from typing import Any

from .errors import HostError, format_message

NO_DEFAULT: Any = inspect.Parameter.empty
Namespace = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Member:
    """A parameter or a field. `annotation` may contain strings, to evaluate in `namespace`."""

    name: str
    annotation: Any
    namespace: Namespace
    is_required: bool
    default: Any = NO_DEFAULT


class _UnionRewriter(ast.NodeTransformer):
    """Rewrites `A | B`, which fails in Python 3.9, and in any version if an operand is a string."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, ast.BitOr):
            return node
        operands = ast.Tuple([node.left, node.right], ast.Load())
        return ast.Subscript(ast.Name("_sidecall_union", ast.Load()), operands, ast.Load())


def evaluate_annotation(annotation: Any, namespace: Namespace) -> Any:
    """Evaluate `annotation` if it is a string or a forward reference. Its arguments stay as is."""
    source = getattr(annotation, "__forward_arg__", annotation)
    if not isinstance(source, str):
        return annotation
    try:
        tree = ast.fix_missing_locations(_UnionRewriter().visit(ast.parse(source, mode="eval")))
        code = compile(tree, "<annotation>", "eval")
        value = eval(code, {**namespace, "_sidecall_union": typing.Union})
    except Exception as error:
        raise HostError(f"cannot evaluate {source!r}. {format_message(error)}") from None
    return evaluate_annotation(value, namespace)


def get_class_namespace(cls: type) -> Namespace:
    """Return the names that annotations in `cls` can use: its module's, and its nested classes."""
    nested_classes = {name: item for name, item in vars(cls).items() if isinstance(item, type)}
    module_names = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    return {cls.__name__: cls, **module_names, **nested_classes}


def find_defining_class(cls: type, name: str) -> type:
    """Return the first class in the MRO of `cls` that defines or annotates `name`."""
    owners = (
        base
        for base in cls.__mro__
        if name in vars(base) or name in vars(base).get("__annotations__", ())
    )
    return next(owners, cls)


def get_signature(function: Any) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        import annotationlib

        # A name that is imported only under TYPE_CHECKING must not fail the whole signature.
        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(function)


def convert_parameter(parameter: inspect.Parameter, namespace: Namespace) -> Member:
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    if isinstance(annotation, dataclasses.InitVar):
        annotation = annotation.type
    is_required = parameter.default is parameter.empty
    return Member(parameter.name, annotation, namespace, is_required, parameter.default)


def list_class_members(cls: type) -> list[Member]:
    """Return the keys of a TypedDict, or the constructor's parameters for any other class."""
    if not hasattr(cls, "__required_keys__"):
        return [
            convert_parameter(parameter, get_class_namespace(find_defining_class(cls, name)))
            for name, parameter in get_signature(cls).parameters.items()
        ]
    members = []
    for name, annotation in cls.__annotations__.items():
        # A key that is inherited from another module records that module.
        module = sys.modules.get(getattr(annotation, "__forward_module__", None) or "")
        namespace = {**get_class_namespace(cls), **getattr(module, "__dict__", {})}
        annotation = evaluate_annotation(annotation, namespace)
        # `__required_keys__` ignores a qualifier inside a string annotation.
        is_required = {"Required": True, "NotRequired": False}.get(
            get_origin_name(annotation), name in cls.__required_keys__
        )
        members.append(Member(name, annotation, namespace, is_required))
    return members


def get_origin_name(annotation: Any) -> str:
    """Return a name such as "Literal", which is the same in `typing` and `typing_extensions`."""
    origin = typing.get_origin(annotation)
    return str(getattr(origin, "_name", None) or getattr(origin, "__name__", ""))
