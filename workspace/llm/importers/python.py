"""Converts Python functions with type hints and docstrings to tools, without executing them."""

import ast
import textwrap
import warnings
from contextlib import suppress

import docstring_parser

from workspace.common import documents, json_pointer, json_text
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject
from workspace.common.limits import MAX_SOURCE_CHARACTERS, MAX_TOOLS

_SIMPLE_TYPES: dict[str, JsonObject] = {
    "str": {"type": "string"},
    "int": {"type": "integer"},
    "float": {"type": "number"},
    "Decimal": {"type": "number"},
    "bool": {"type": "boolean"},
    "None": {"type": "null"},
    "Any": {},
    "object": {},
    "Path": {"type": "string"},
    **{
        name: {"type": "string", "format": format_name}
        for name, format_name in {
            **{"date": "date", "datetime": "date-time", "time": "time", "timedelta": "duration"},
            **{"UUID": "uuid", "EmailStr": "email", "HttpUrl": "uri", "AnyUrl": "uri"},
        }.items()
    },
}
_ARRAY_TYPES = {"list", "sequence", "iterable", "collection", "set", "frozenset", "tuple"}
_MAPPING_TYPES = {"dict", "mapping", "mutablemapping"}
# Agent frameworks inject parameters of these types, so they are not tool arguments.
_CONTEXT_TYPES = {"Context", "RunContext", "RunContextWrapper", "ToolContext"}
_FIELD_KEYWORDS = {
    **{"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"},
    **{"multiple_of": "multipleOf", "min_length": "minLength", "max_length": "maxLength"},
    **{name: name for name in ("description", "title", "pattern", "examples", "default")},
}
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number"}
_MAX_HINT_LENGTH = 1000
_NOT_LITERAL = object()
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Member = tuple[str, ast.expr | None, ast.expr | None]  # name, hint and default


def parse_python_source(source: str) -> Json:
    """Convert the functions in `source` to tools, else its last class, else its literals."""
    if len(source) > MAX_SOURCE_CHARACTERS:
        raise BadInput(f"The Python source exceeds {MAX_SOURCE_CHARACTERS:,} characters.")
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(textwrap.dedent(source.replace("\r\n", "\n")))
        value = _convert_module(module)
        documents.check_nesting(value)
        return value
    except SyntaxError as error:
        line, column = error.lineno or 1, error.offset or 1
        message = f"Invalid Python at line {line}, column {column}: {error.msg}."
        raise BadInput(message, line=line, column=column) from None
    except (RecursionError, MemoryError):
        raise BadInput("The Python source is nested too deeply.") from None
    except BadInput:
        raise
    except ValueError as error:
        raise BadInput(f"Invalid Python: {error}.") from None


def parse_type_hint(hint: str) -> JsonObject:
    """Return the schema for a type hint such as `List[str]`. Raise BadInput if unsupported."""
    if len(hint) > _MAX_HINT_LENGTH:
        raise BadInput(f"The type hint exceeds {_MAX_HINT_LENGTH:,} characters.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return _ToolSchemaBuilder({}).convert_hint(ast.parse(hint, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError, BadInput):
        raise BadInput(f"Expected a JSON-compatible Python type, got {hint[:60]!r}.") from None


def _convert_module(module: ast.Module) -> Json:
    functions = [node for node in module.body if isinstance(node, _Function)]
    classes = [node for node in module.body if isinstance(node, ast.ClassDef)]
    declared: dict[str, ast.ClassDef | ast.expr] = {**_collect_assignments(module)}
    declared |= {node.name: node for node in classes}
    if public := [node for node in functions if not node.name.startswith("_")] or functions:
        return [
            _ToolSchemaBuilder(declared).convert_function(node) for node in public[: MAX_TOOLS + 1]
        ]
    if classes:
        return [_ToolSchemaBuilder(declared).convert_model(classes[-1])]
    values = [
        _parse_literal(n.value) for n in module.body if isinstance(n, ast.Assign | ast.AnnAssign)
    ]
    if values := [value for value in values if isinstance(value, dict | list)]:
        return values[0] if len(values) == 1 else values
    raise BadInput("The Python source defines no function, class or literal list of tools.")


class _ToolSchemaBuilder:
    """Builds one tool's schema. Referenced classes and type aliases are added to `$defs`."""

    def __init__(self, declarations: dict[str, ast.ClassDef | ast.expr]) -> None:
        self._declarations = declarations
        self._field_cache: dict[ast.ClassDef, dict[str, _Member]] = {}
        self._definitions: JsonObject = {}

    def convert_function(self, node: _Function) -> JsonObject:
        positional = [*node.args.posonlyargs, *node.args.args]
        padding = [None] * (len(positional) - len(node.args.defaults))
        defaults = [*padding, *node.args.defaults, *node.args.kw_defaults]
        members = [
            (argument.arg, argument.annotation, default)
            for argument, default in zip(
                [*positional, *node.args.kwonlyargs], defaults, strict=True
            )
            if argument.arg not in ("self", "cls")
            and _get_name(argument.annotation) not in _CONTEXT_TYPES
        ]
        description, descriptions = parse_docstring(ast.get_docstring(node) or "")
        return self._build_tool(node.name, description, self._build_object(members, descriptions))

    def convert_model(self, node: ast.ClassDef) -> JsonObject:
        schema = self._convert_class(node)
        return self._build_tool(node.name, schema.pop("description", ""), schema)

    def _build_tool(self, name: str, description: str, schema: JsonObject) -> JsonObject:
        if self._definitions:
            schema["$defs"] = self._definitions
        return {"name": name, "description": description, "parameters": schema}

    def _build_object(self, members: list[_Member], descriptions: dict[str, str]) -> JsonObject:
        properties, required = {}, []
        for name, hint, default in members:
            schema = properties[name] = self.convert_hint(hint)
            if descriptions.get(name):
                schema["description"] = descriptions[name]
            optional = default is not None or _get_name(hint) == "NotRequired"
            if isinstance(default, ast.Call) and _get_name(default) in ("Field", "field"):
                _apply_field(schema, default)
                optional = _has_default(default)
            elif default and (value := self._resolve_value(default)) is not _NOT_LITERAL:
                schema["default"] = value
            if not (optional or "default" in schema):
                required.append(name)
        return {"type": "object", "properties": properties, "required": required}

    def convert_hint(self, hint: ast.expr | None) -> JsonObject:
        match hint:
            case None:
                return {}
            case ast.Constant(value=str(text)):
                return self.convert_hint(ast.copy_location(ast.parse(text, mode="eval").body, hint))
            case ast.BinOp(left, ast.BitOr(), right):
                return _build_union([self.convert_hint(left), self.convert_hint(right)])
        name = _get_name(hint)
        subscript = hint.slice if isinstance(hint, ast.Subscript) else ast.Tuple([])
        arguments = subscript.elts if isinstance(subscript, ast.Tuple) else [subscript]
        if declaration := self._declarations.get(name):
            return self._build_reference(name, declaration)
        if name in _SIMPLE_TYPES:
            return dict(_SIMPLE_TYPES[name])
        if name.lower() in _ARRAY_TYPES:
            return self._build_array(name.lower(), arguments)
        if name.lower() in _MAPPING_TYPES:
            values = self.convert_hint(arguments[-1]) if arguments else {}
            return {"type": "object"} | ({"additionalProperties": values} if values else {})
        if arguments and name in ("Optional", "Union"):
            null = [{"type": "null"}] if name == "Optional" else []
            return _build_union([*map(self.convert_hint, arguments), *null])
        if arguments and name == "Literal":
            return self._build_enum(arguments)
        if arguments and name in ("Annotated", "Required", "NotRequired"):
            schema = self.convert_hint(arguments[0])
            for extra in arguments[1:]:
                if isinstance(extra, ast.Call):
                    _apply_field(schema, extra)
                elif isinstance(text := _parse_literal(extra), str):
                    schema["description"] = text
            return schema
        raise _build_source_error(
            hint, f"the type {ast.unparse(hint)[:60]} is unknown. Paste its class too"
        )

    def _build_array(self, name: str, arguments: list[ast.expr]) -> JsonObject:
        is_variadic = any(isinstance(a, ast.Constant) and a.value is ... for a in arguments)
        if name == "tuple" and arguments and not is_variadic:
            first, *others = items = [self.convert_hint(argument) for argument in arguments]
            shape = {"items": first} if all(i == first for i in others) else {"prefixItems": items}
            return {"type": "array", **shape, "minItems": len(items), "maxItems": len(items)}
        unique = {"uniqueItems": True} if name.endswith("set") else {}
        return {
            "type": "array",
            "items": self.convert_hint(arguments[0] if arguments else None),
        } | unique

    def _build_enum(self, nodes: list[ast.expr]) -> JsonObject:
        values = [self._resolve_value(node) for node in nodes]
        if _NOT_LITERAL in values:
            raise _build_source_error(
                nodes[values.index(_NOT_LITERAL)], "an Enum or Literal value must be a literal"
            )
        names = {_TYPE_NAMES.get(type(value)) for value in values}
        return ({"type": names.pop()} if len(names) == 1 and all(names) else {}) | {"enum": values}

    def _resolve_value(self, node: ast.expr) -> Json:
        """Return the value of a literal or of an enum member."""
        if isinstance(node, ast.Attribute):
            owner = self._declarations.get(_get_name(node.value))
            if isinstance(owner, ast.ClassDef):
                return _parse_literal(_collect_assignments(owner).get(node.attr))
        return _parse_literal(node)

    def _build_reference(self, name: str, declaration: ast.ClassDef | ast.expr) -> JsonObject:
        if name not in self._definitions:
            self._definitions[name] = {}  # a placeholder, for recursive types
            self._definitions[name] = (
                self._convert_class(declaration)
                if isinstance(declaration, ast.ClassDef)
                else self.convert_hint(declaration)
            )
        return {"$ref": "#" + json_pointer.append_key("/$defs", name)}

    def _convert_class(self, node: ast.ClassDef) -> JsonObject:
        description, descriptions = parse_docstring(ast.get_docstring(node) or "")
        if any(_get_name(base).endswith("Enum") for base in node.bases):
            schema = self._build_enum(list(_collect_assignments(node).values()))
        else:
            schema = self._build_object(list(self._collect_fields(node).values()), descriptions)
            if any(k.arg == "total" and _parse_literal(k.value) is False for k in node.keywords):
                schema["required"] = [
                    name
                    for name, hint, _ in self._collect_fields(node).values()
                    if _get_name(hint) == "Required"
                ]
        return schema | ({"description": description} if description else {})

    def _collect_fields(self, node: ast.ClassDef) -> dict[str, _Member]:
        if node not in self._field_cache:
            fields: dict[str, _Member] = {}
            self._field_cache[node] = fields
            for base in node.bases:
                if isinstance(parent := self._declarations.get(_get_name(base)), ast.ClassDef):
                    fields |= self._collect_fields(parent)
            for statement in node.body:
                if (
                    isinstance(statement, ast.AnnAssign)
                    and _get_name(statement.annotation) != "ClassVar"
                ):
                    fields[_get_name(statement.target)] = (
                        _get_name(statement.target),
                        statement.annotation,
                        statement.value,
                    )
        return self._field_cache[node]


def _collect_assignments(scope: ast.Module | ast.ClassDef) -> dict[str, ast.expr]:
    """Return the assignments in `scope`. In a StrEnum, `auto()` is the lowercase member name."""
    assignments = {}
    is_str_enum = "StrEnum" in map(_get_name, getattr(scope, "bases", ()))
    for statement in scope.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            name = _get_name(
                statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            )
            is_auto = is_str_enum and _get_name(statement.value) == "auto"
            assignments[name] = ast.Constant(name.lower()) if is_auto else statement.value
    return assignments


def _get_name(node: ast.expr | None) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Subscript(value=inner) | ast.Call(func=inner):
            return _get_name(inner)
        case ast.Constant(value=None):
            return "None"
    return ""


def _parse_literal(node: ast.expr | None) -> Json:
    with suppress(ValueError, TypeError, OverflowError):
        return json_text.loads(json_text.dumps(ast.literal_eval(node or ast.Name(""))))
    return _NOT_LITERAL


def _build_union(schemas: list[JsonObject]) -> JsonObject:
    branches = [b for s in schemas for b in (s["anyOf"] if list(s) == ["anyOf"] else [s])]
    return {"anyOf": branches} if len(branches) > 1 else branches[0]


def _apply_field(schema: JsonObject, call: ast.Call) -> None:
    """Copy the constraints of a pydantic `Field` or dataclass `field` call into `schema`."""
    arguments = {keyword.arg: keyword.value for keyword in call.keywords}
    if call.args and _get_name(call) == "Field":
        arguments["default"] = call.args[0]
    for name, keyword in _FIELD_KEYWORDS.items():
        if (value := _parse_literal(arguments.get(name))) is not _NOT_LITERAL:
            is_array = any(s.get("type") == "array" for s in (schema, *schema.get("anyOf", ())))
            schema[keyword.replace("Length", "Items") if is_array else keyword] = value


def _has_default(call: ast.Call) -> bool:
    defaults = [
        *call.args[:1],
        *(k.value for k in call.keywords if str(k.arg).startswith("default")),
    ]
    return any(not (isinstance(node, ast.Constant) and node.value is ...) for node in defaults)


def parse_docstring(text: str) -> tuple[str, dict[str, str]]:
    """Return the docstring's description, and the parameter descriptions by name."""
    try:
        parsed = docstring_parser.parse(text)
    except (docstring_parser.ParseError, IndexError):
        return text, {}
    descriptions = {
        param.arg_name: " ".join((param.description or "").split()) for param in parsed.params
    }
    return (parsed.description or "").strip(), descriptions


def _build_source_error(node: ast.expr, cause: str) -> BadInput:
    line, column = node.lineno, node.col_offset + 1
    return BadInput(f"At line {line}, column {column}: {cause}.", line=line, column=column)
