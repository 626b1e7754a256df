"""Format JSON values as source code literals. Strings are escaped, so they cannot inject code."""

import re
from collections.abc import Callable, Sequence

from workspace.common.json_text import Json, dumps

_MAX_LINE_LENGTH = 72
# Control characters, line separators and bidi marks, which editors hide or interpret.
_INVISIBLE_PATTERN = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufeff]")


def _format_scalar(value: Json) -> str:
    return _INVISIBLE_PATTERN.sub(lambda match: f"\\u{ord(match[0]):04x}", dumps(value))


def _format_literal(
    value: Json,
    indent: str,
    indent_step: str,
    format_scalar: Callable[[Json], str] = _format_scalar,
    format_key: Callable[[str], str] = _format_scalar,
    trailing_comma: str = ",",
) -> str:
    def format_item(item: Json) -> str:
        return _format_literal(
            item, indent + indent_step, indent_step, format_scalar, format_key, trailing_comma
        )

    if isinstance(value, dict):
        opening, closing, items = (
            "{",
            "}",
            [f"{format_key(name)}: {format_item(item)}" for name, item in value.items()],
        )
    elif isinstance(value, list):
        opening, closing, items = "[", "]", [format_item(item) for item in value]
    else:
        return format_scalar(value)
    line = ", ".join(items)
    if not items or (len(indent) + len(line) <= _MAX_LINE_LENGTH and "\n" not in line):
        return opening + line + closing
    lines = ",\n".join(indent + indent_step + item for item in items)
    return f"{opening}\n{lines}{trailing_comma}\n{indent}{closing}"


def format_json(value: Json) -> str:
    return _format_literal(value, "", "  ", trailing_comma="")


def format_python(value: Json, indent: int = 0) -> str:
    def format_scalar(item: Json) -> str:
        return repr(item) if item is None or isinstance(item, bool) else _format_scalar(item)

    return _format_literal(value, " " * indent, "    ", format_scalar)


def format_typescript(value: Json, indent: int = 0) -> str:
    def format_scalar(item: Json) -> str:
        is_unsafe_integer = type(item) is int and abs(item) > 2**53
        return f'(JSON as any).rawJSON("{item}")' if is_unsafe_integer else _format_scalar(item)

    def format_key(name: str) -> str:
        # Unless it is computed, this key sets an object's prototype.
        return '["__proto__"]' if name == "__proto__" else _format_scalar(name)

    return _format_literal(value, " " * indent, "  ", format_scalar, format_key)


def format_subscripts(path: Sequence[str]) -> str:
    return "".join(f"[{_format_scalar(key)}]" for key in path)
