"""Parses a column of dates in the formats that scripts and spreadsheets write."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from workspace.common.errors import BadInput

_NUMERIC_DATE_PATTERN = re.compile(r"(\d{1,4})([./-]) ?(\d{1,2})\2 ?(\d{1,4})(?!\d)")
_TIME_PATTERN = re.compile(r"[ ,]+\d\d?:\d\d.*")
_MONTH_NAME_FORMATS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_UNIX_EPOCH = date(1970, 1, 1)
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_MAX_CACHED_DATES = 10_000  # dates repeat, but caching unique timestamps only wastes memory


class DateColumnParser:
    """Parses one column. Its unambiguous dates determine the day/month order of the others."""

    def __init__(self) -> None:
        self._cache: dict[str, date | str | None] = {}
        self._day_first: set[bool] = set()
        self._ambiguous_dates: dict[str, tuple[int, date, date]] = {}

    def parse_date(self, cell: str, line: int) -> date | str | None:
        """Return the UTC date, or ambiguous text to pass to `resolve_date` after the last row."""
        if cell in self._cache:
            return self._cache[cell]
        try:
            day = self._parse_cell(cell.strip(), line) if cell.strip() else None
        except (ValueError, OverflowError):
            raise ValueError(f'"{cell[:40]}" is not a date. Use YYYY-MM-DD') from None
        if len(self._cache) < _MAX_CACHED_DATES:
            self._cache[cell] = day
        return day

    def resolve_date(self, day: date | str | None) -> date | None:
        if not isinstance(day, str):
            return day
        line, day_first, month_first = self._ambiguous_dates[day]
        if len(self._day_first) != 1:
            raise BadInput(
                f'Line {line}: "{day}" could be {day_first} or {month_first}. Use YYYY-MM-DD.',
                line=line,
            )
        return day_first if True in self._day_first else month_first

    def _parse_cell(self, cell: str, line: int) -> date | str:
        if re.fullmatch(r"\d{9,13}([.,]\d+)?", cell):
            seconds = float(cell.replace(",", "."))
            return _UNIX_EPOCH + timedelta(seconds // (86_400 if seconds < 1e11 else 86_400_000))
        if re.fullmatch(r"\d{5}([.,]\d+)?", cell):
            return _SPREADSHEET_EPOCH + timedelta(int(cell[:5]))
        with suppress(ValueError):
            timestamp = datetime.fromisoformat(cell)
            return (timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp).date()
        if match := _NUMERIC_DATE_PATTERN.match(cell):
            return self._parse_numeric_date(match, line)
        words = " ".join(re.findall(r"\w+", _TIME_PATTERN.sub("", cell)))
        for date_format in _MONTH_NAME_FORMATS:
            with suppress(ValueError):
                return datetime.strptime(words, date_format).date()
        raise ValueError(cell)

    def _parse_numeric_date(self, match: re.Match[str], line: int) -> date | str:
        first, second, third = int(match[1]), int(match[3]), int(match[4])
        if first > 31:
            return date(first, second, third)
        year = third if third > 99 else 2000 + third
        if match[2] == "." or first == second:
            return date(year, second, first)
        if max(first, second) > 12:
            self._day_first.add(first > 12)
            return date(year, min(first, second), max(first, second))
        candidates = line, date(year, second, first), date(year, first, second)
        self._ambiguous_dates.setdefault(match[0], candidates)
        return match[0]
