"""Parses spreadsheet CSV exports: detects the delimiter and skips lines above the header."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

from workspace.common.errors import BadInput

_DELIMITERS = ",;\t|"
_MAX_HEADER_LINE = 50  # the header must be within this many lines

# This setting is process-wide. The file size limit already bounds the cell size.
csv.field_size_limit(2**31 - 1)

CsvRows: TypeAlias = Iterator[tuple[int, list[str]]]  # (starting line number, cells)


@dataclass(frozen=True, slots=True)
class CsvTable:
    header: list[str]
    header_line: int
    delimiter: str
    rows: CsvRows


def parse_table(text: str, is_header: Callable[[list[str]], bool]) -> CsvTable | None:
    """Find the header and delimiter that satisfy `is_header`. Return None if no line does."""
    lines = io.StringIO(text, newline="")
    for line_number, line in enumerate(islice(lines, _MAX_HEADER_LINE), 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if is_header(header := [cell.strip() for cell in cells]):
                return CsvTable(
                    header, line_number, delimiter, _iter_rows(lines, delimiter, line_number)
                )
    return None


def _iter_rows(lines: Iterable[str], delimiter: str, header_line: int) -> CsvRows:
    # Without `strict`, an unclosed quote would consume the rest of the file.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for row in reader:
            yield line, row
            line = header_line + reader.line_num + 1
    except csv.Error:
        cause = 'a quoted cell is not terminated correctly. Inside quotes, write " as "".'
        raise BadInput(f"Line {line}: {cause}", line=line) from None
