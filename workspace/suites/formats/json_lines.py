"""Parse JSON Lines, with one object per line."""

import re

from workspace.common import documents
from workspace.common.errors import BadInput
from workspace.common.json_text import Json
from workspace.suites.definition import LocatedValue


def parse_json_lines(name: str, source: bytes | str) -> list[LocatedValue]:
    with LocatedValue(None, name).locate_errors():
        text = documents.decode_text(source)
    # Not `splitlines`, which also splits at characters that JSON text may hold.
    lines = enumerate(re.split(r"\r\n?|\n", text), 1)
    entries = [_parse_line(name, line_number, line) for line_number, line in lines if line.strip()]
    if not entries:
        raise BadInput(f"{name}: the file is empty.")
    return entries


def locate_at_line(value: Json, name: str, line_number: int) -> LocatedValue:
    return LocatedValue(value, name, lambda pointer: line_number)


def _parse_line(name: str, line_number: int, line: str) -> LocatedValue:
    try:
        value = documents.load_json(line)
    except BadInput as error:
        cause = str(error).replace("at line 1, ", "at ")
        raise BadInput(
            f"{name}, line {line_number}: {cause} Each line must be a JSON object.",
            line=line_number,
        ) from None
    if not isinstance(value, dict):
        raise BadInput(f"{name}, line {line_number}: expected a JSON object.", line=line_number)
    return locate_at_line(value, name, line_number)
