"""Parse cases from CSV or TSV, one case per row."""

import re
from contextlib import suppress

from workspace.common import csv_text, documents, json_pointer
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject
from workspace.llm.schema.validation import find_problems
from workspace.llm.types import Tool
from workspace.spec.models import parse_spec
from workspace.suites.definition import LocatedValue
from workspace.suites.formats.json_lines import locate_at_line

TEXT_COLUMNS = ("name", "category", "notes", "system", "prompt")
JSON_COLUMNS = ("tools", "expect")
COLUMNS = (*TEXT_COLUMNS, "tool", "arguments", *JSON_COLUMNS)
ARGUMENT_PREFIX = "arguments."
_THOUSANDS_PATTERN = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def parse_csv_cases(name: str, source: bytes | str, defaults: JsonObject) -> list[LocatedValue]:
    with LocatedValue(None, name).locate_errors():
        table = csv_text.parse_table(documents.decode_text(source), _is_header)
        if table is None:
            raise BadInput(f"no header row has a `prompt` column. Columns: {', '.join(COLUMNS)}.")
        rows = list(table.rows)
    header = [_normalize_heading(cell) for cell in table.header]
    with locate_at_line(None, name, table.header_line).locate_errors():
        _validate_header(header)
    tools = parse_spec({"tools": defaults.get("tools", [])}).neutral_tools
    cases = []
    for line_number, raw_cells in rows:
        row = [cell.replace("\r\n", "\n").strip() for cell in raw_cells]
        # Concatenated exports repeat the header row.
        if any(row) and [_normalize_heading(cell) for cell in row] != header:
            with locate_at_line(None, name, line_number).locate_errors():
                case = _build_case(_map_cells_to_columns(header, row), tools, table.delimiter)
            cases.append(locate_at_line(case, name, line_number))
    if not cases:
        raise BadInput(f"{name}: the file has no data rows below the header.")
    return cases


def _is_header(cells: list[str]) -> bool:
    return "prompt" in map(_normalize_heading, cells)


def _normalize_heading(cell: str) -> str:
    # The argument name after the dot is not lowercased.
    column, dot, argument = cell.partition(".")
    return column.lower() + dot + argument


def _validate_header(header: list[str]) -> None:
    for column in filter(None, header):
        if column not in COLUMNS and not column.startswith(ARGUMENT_PREFIX):
            column_names = ", ".join(COLUMNS)
            raise BadInput(
                f'unknown column "{column}"; use {column_names} or {ARGUMENT_PREFIX}NAME.'
            )
        if header.count(column) > 1:
            raise BadInput(f'the column "{column}" appears twice.')


def _map_cells_to_columns(header: list[str], row: list[str]) -> dict[str, str]:
    for index, cell in enumerate(row):
        if cell and not (index < len(header) and header[index]):
            advice = "If it is part of the previous cell, put that cell in double quotes"
            raise BadInput(f'cell {index + 1}, "{cell[:40]}", has no column header. {advice}.')
    # An empty `tool` means "no call", so a row that omits the cell is rejected, not padded.
    if "tool" in header[len(row) :]:
        raise BadInput("the row has no `tool` cell. To expect no call, add an empty cell.")
    return dict.fromkeys(header, "") | dict(zip(header, row, strict=False))


def _build_case(cells: dict[str, str], tools: tuple[Tool, ...], delimiter: str) -> JsonObject:
    case: JsonObject = {key: cells[key] for key in TEXT_COLUMNS if cells.get(key)}
    case |= {key: _parse_json_cell(key, cells[key]) for key in JSON_COLUMNS if cells.get(key)}
    argument_cells = {
        key: cell for key, cell in cells.items() if key.startswith(ARGUMENT_PREFIX) and cell
    }
    if not cells.get("tool"):
        if argument_cells or cells.get("arguments"):
            raise BadInput("the row has arguments, but `tool` is empty.", pointer="/tool")
        return case | {"expect": case.get("expect", [])} if "tool" in cells else case
    if "expect" in case:
        raise BadInput("set either `tool` or `expect`, not both.", pointer="/expect")
    if "tools" in case:
        tools = parse_spec({"tools": case["tools"]}).neutral_tools
    tool = next((tool for tool in tools if tool.name == cells["tool"]), None)
    if tool is None:
        raise BadInput(f'the suite defines no tool named "{cells["tool"]}".', pointer="/tool")
    call: JsonObject = {"name": tool.name}
    if any(column == "arguments" or column.startswith(ARGUMENT_PREFIX) for column in cells):
        call["arguments"] = {}  # An empty cell means an absent argument, even if all are empty.
    if cells.get("arguments"):
        call["arguments"] = _parse_json_cell("arguments", cells["arguments"])
        if not isinstance(call["arguments"], dict):
            raise BadInput(
                f"`arguments` must be a JSON object, got {cells['arguments'][:40]}.",
                pointer="/arguments",
            )
    for column, cell in argument_cells.items():
        argument = _resolve_argument_name(tool, column)
        value = call["arguments"][argument] = _parse_argument_cell(tool, argument, cell)
        # Locales with a semicolon delimiter usually use a period as the thousands separator.
        if (
            type(value) is float
            and _THOUSANDS_PATTERN.fullmatch(cell)
            and (delimiter == ";" or not value % 1)
        ):
            cause = f'"{cell}" is ambiguous: write {cell.replace(".", "")} or {cell}0.'
            raise BadInput(cause, pointer=json_pointer.append_key("", column))
    return case | {"expect": [call]}


def _parse_json_cell(column: str, cell: str) -> Json:
    try:
        return documents.load_json(cell)
    except BadInput as error:
        cause = str(error).partition(": ")[2] or str(error)
        raise BadInput(f"`{column}` must be valid JSON: {cause}", pointer=f"/{column}") from None


def _resolve_argument_name(tool: Tool, column: str) -> str:
    argument_name = column.removeprefix(ARGUMENT_PREFIX)
    declared = tool.parameters.get("properties", [argument_name])
    matches = (
        [argument_name]
        if argument_name in declared
        else [name for name in declared if name.lower() == argument_name.lower()]
    )
    if len(matches) != 1:
        cause = f'{tool.name} has no argument "{argument_name}".'
        raise BadInput(cause, pointer=json_pointer.append_key("", column))
    return matches[0]


def _parse_argument_cell(tool: Tool, argument: str, cell: str) -> Json:
    """Return `cell` as a string if `argument`'s schema allows that, and otherwise as JSON."""
    if cell.startswith('{"$'):
        return _parse_json_cell(ARGUMENT_PREFIX + argument, cell)
    candidates: list[Json] = [cell]
    with suppress(BadInput):
        json_source = cell.lower() if cell.lower() in ("true", "false") else cell
        candidates.append(documents.load_json(json_source))
    pointer_prefix = json_pointer.append_key("", argument) + "/"
    for value in candidates:
        all_problems = find_problems(tool.parameters, {argument: value})
        argument_problems = [
            problem for problem in all_problems if f"{problem.pointer}/".startswith(pointer_prefix)
        ]
        if not argument_problems:
            return value
    reason = argument_problems[0].message.rstrip(".")
    cause = f'"{cell[:40]}" violates the schema of {tool.name}: {reason}.'
    raise BadInput(cause, pointer=json_pointer.append_key("", ARGUMENT_PREFIX + argument))
